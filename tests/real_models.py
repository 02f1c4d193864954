"""Small real models, fetched and converted once for each machine."""

from pathlib import Path

from filelock import FileLock

from modules.core.paths import cache_dir
from modules.core.progress import ignore_progress
from modules.library.convert import convert
from modules.library.inspection import inspect_model
from modules.library.llama_source import VERSION

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE = "distilbert/distilgpt2"
SEQ2SEQ = "google/flan-t5-small"

NEEDED = (
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "tokenizer*",
    "special_tokens_map.json",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "chat_template.*",
)


def folder(repo):
    """The model's snapshot in the Hugging Face cache."""
    from huggingface_hub import snapshot_download

    # A snapshot's folder exists from its first file on, so a note says when it was finished.
    note = _kept(repo, ".snapshot")
    if not (note.exists() and Path(note.read_text(), "model.safetensors").exists()):
        note.write_text(snapshot_download(repo, allow_patterns=list(NEEDED)))
    return Path(note.read_text())


def gguf(repo, number_type="q8_0"):
    """The model as a GGUF file, made by our own `convert`."""
    target = _kept(repo, f"-{number_type}.gguf")
    with FileLock(f"{target}.lock"):
        if not target.exists():
            source = inspect_model(folder(repo), repo)
            convert(source, target, number_type, cache_dir(), ignore_progress)
    return target


def _kept(repo, suffix):
    home = cache_dir() / f"test-models-{VERSION}"
    home.mkdir(parents=True, exist_ok=True)
    return home / (repo.split("/")[1] + suffix)
