"""What a model file's name says, on disk and on the hub alike."""

import re

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"

_PART = re.compile(r"(.+)-\d{5}-of-(?!00000)(\d{5})(\.gguf)", re.IGNORECASE)


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def is_projector(name: str) -> bool:
    return "mmproj" in name.lower()


def is_pickle(name: str) -> bool:
    return name.endswith((".pt", ".pth")) or (name.endswith(".bin") and "pytorch_model" in name)


def part_names(name: str) -> list[str]:
    """Every part of the split GGUF that `name` belongs to, in order; else `name` alone."""
    if not (match := _PART.fullmatch(name)):
        return [name]
    stem, count, suffix = match.groups()
    return [f"{stem}-{part:05}-of-{count}{suffix}" for part in range(1, int(count) + 1)]


def folder_name(repository: str, branch: str = "main") -> str:
    """The folder that a transformers repository is downloaded to."""
    return (repository if branch == "main" else f"{repository}_{branch}").replace("/", "_")
