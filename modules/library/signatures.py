"""Tell what a file really is from its first bytes."""

from pathlib import Path

from ..core.errors import ModelFileError
from ..core.progress import format_bytes

GGML_MAGICS = (b"lmgg", b"fmgg", b"tjgg")


def first_bytes(path: Path) -> bytes:
    # Opening a pipe would wait for ever.
    if not path.is_file():
        raise ModelFileError(f"{path} is not an ordinary file. Choose a model file or folder.")
    with path.open("rb") as file:
        return file.read(256)


def refuse_stand_in(path: Path) -> None:
    """Raise if this is one of the things that a failed download leaves under a model's name."""
    start = first_bytes(path)
    if not start:
        raise ModelFileError(f"{path.name} is empty. Download it again.")
    if start.startswith(b"version https://git-lfs"):
        raise ModelFileError(
            f"{path.name} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its "
            "folder, or download the model in the Models tab."
        )
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise ModelFileError(
            f"{path.name} is a web page, not a model. Use the page's download link, or paste its "
            "address in the Models tab."
        )


def refuse_cut(path: Path, expected_bytes: int) -> None:
    if (size := path.stat().st_size) < expected_bytes:
        expected, actual = format_bytes(expected_bytes), format_bytes(size)
        if expected == actual:
            expected, actual = f"{expected_bytes:,} bytes", f"{size:,} bytes"
        raise ModelFileError(
            f"{path.name} is incomplete: it should be {expected} but is {actual}. Download it "
            "again, or wait if it is still being copied."
        )


def explain_other(path: Path) -> str:
    """What to say of a file that was picked as the model and is not GGUF."""
    start = first_bytes(path)
    if start.startswith(GGML_MAGICS):
        return (
            f"{path.name} is in the old GGML format, which llama.cpp no longer reads. Download a "
            "GGUF version of this model."
        )
    if start[8:10] == b'{"':
        return (
            f"{path.name} is a safetensors file, which holds only weights. Choose a folder that "
            "has it together with the model's config.json and tokenizer."
        )
    if start.startswith((b"PK\x03\x04", b"\x80\x02")):
        return (
            f"{path.name} is a zip archive or a PyTorch pickle, not a model that can be loaded. "
            "Unpack it, or download a GGUF or safetensors version."
        )
    return f"{path.name} is not a model. Choose a GGUF file or a transformers model folder."
