"""Decide which of a repository's files make up the model that was asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..core.errors import DownloadError
from ..core.models import ModelFormat
from .naming import CONFIG, WEIGHTS, WEIGHTS_INDEX, is_gguf, is_pickle, is_projector, part_names
from .source import Source

# The usual balance of size and quality first, then its neighbours.
_PREFERRED = ("Q4_K_M", "Q4_K_S", "Q4_K_XL", "Q4_0", "IQ4_XS", "Q5_K_M", "Q5_K_S", "Q6_K", "Q8_0")
_COMPANIONS = (
    CONFIG,
    "generation_config.json",
    "*processor_config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "*.model",
    "*.spm",
    "*.tiktoken",
    "chat_template.json",
    "chat_template.jinja",
)


@dataclass(frozen=True)
class RemoteFile:
    """`checksum` is the SHA-256 of a large file, and the Git blob id of a small one."""

    path: str
    size: int
    checksum: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Choice:
    """A split GGUF's files are in order."""

    format: ModelFormat
    files: tuple[RemoteFile, ...]


def choose(source: Source, files: Sequence[RemoteFile]) -> Choice:
    if not (source.file or source.quantisation) and (chosen := _transformers_files(files)):
        return Choice(ModelFormat.TRANSFORMERS, chosen)
    by_path = {file.path: file for file in files}
    parts = part_names(source.file or _best_gguf(source, files))
    if missing := [part for part in parts if part not in by_path]:
        raise DownloadError(
            f"{source.repository} has no file {missing[0]}. Check the repository's page, or "
            "choose another of its models."
        )
    if is_projector(by_path[parts[0]].name):
        raise DownloadError(
            f"{parts[0]} is a vision projector, not a model. Choose the larger GGUF file beside it."
        )
    return Choice(ModelFormat.GGUF, tuple(by_path[part] for part in parts))


def _transformers_files(files: Sequence[RemoteFile]) -> tuple[RemoteFile, ...]:
    top = {file.path: file for file in files if file.path == file.name}
    if CONFIG not in top or not top.keys() & {WEIGHTS, WEIGHTS_INDEX}:
        return ()
    weights = (WEIGHTS,) if WEIGHTS in top else (WEIGHTS_INDEX, "*.safetensors")
    return tuple(
        file
        for name, file in top.items()
        if any(fnmatchcase(name, pattern) for pattern in (*_COMPANIONS, *weights))
        # Mistral publishes the same weights twice, once under this name.
        and not name.startswith("consolidated")
    )


def _best_gguf(source: Source, files: Sequence[RemoteFile]) -> str:
    sizes: dict[str, int] = {}
    for file in files:
        if _is_gguf_model(file.name):
            first = part_names(file.path)[0]
            sizes[first] = sizes.get(first, 0) + file.size
    if not sizes:
        raise DownloadError(_explain_no_gguf(source, files))
    for quantisation in (source.quantisation,) if source.quantisation else _PREFERRED:
        named = re.compile(rf"(?<![a-z0-9]){quantisation}(?!\w)", re.IGNORECASE)
        # Small drafts and heads are published under the same quantisation as their model.
        if matches := [path for path in sizes if named.search(path)]:
            return max(matches, key=sizes.__getitem__)
    if source.quantisation:
        raise DownloadError(
            f"{source.repository} has no {source.quantisation} file. Choose one of these: "
            f"{', '.join(sorted(sizes)[:30])}."
        )
    return min(sizes, key=sizes.__getitem__)


def _is_gguf_model(name: str) -> bool:
    return is_gguf(name) and not is_projector(name) and not name.startswith((".", "imatrix"))


def _explain_no_gguf(source: Source, files: Sequence[RemoteFile]) -> str:
    if source.quantisation:
        return (
            f"{source.repository} has no GGUF files. Leave out :{source.quantisation}, or look "
            "for a repository whose name ends in -GGUF."
        )
    if any(is_pickle(file.name) for file in files):
        return (
            f"{source.repository} has its weights only as PyTorch pickles, which can run code and "
            "are not loaded. Look for a safetensors or GGUF version of it."
        )
    return (
        f"{source.repository} has no usable weights: no GGUF model, and no safetensors with a "
        f"{CONFIG}. Look for a GGUF version of it."
    )
