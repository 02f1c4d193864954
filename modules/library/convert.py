"""Turn a transformers folder into a GGUF file with llama.cpp's own converter."""

import os
import re
import subprocess
import sys
from collections import deque
from pathlib import Path
from tempfile import TemporaryDirectory

from ..core.errors import ConvertError, DownloadError
from ..core.models import ModelFile, ModelFormat
from ..core.progress import OnProgress, Progress
from .gguf_types import NUMBER_TYPES
from .llama_source import fetch_source
from .placing import place

# The converter asks transformers to trust the code that comes with some tokenizers. transformers
# runs such code only from a copy in its modules folder, so it gets one that cannot exist.
_NO_MODULES = f"{os.devnull}/remote-code"
_WRITTEN = re.compile(r"Writing: +(\d+)%")
_FULL_DISK = "the disk is full. Make room, or choose another place for the file."
_UNSUPPORTED = "It can still run as it is, on transformers."
_CAUSES = (
    (
        r"No module named '(\w+)",
        "the converter needs the Python package {0}. Install it, then try again.",
    ),
    (r"Model (\S+) is not supported", f"llama.cpp does not know {{0}} models. {_UNSUPPORTED}"),
    (r"pre-tokenizer was not recognized", f"llama.cpp does not know its tokenizer. {_UNSUPPORTED}"),
    (
        rf"{_NO_MODULES}|contains custom code",
        "it needs its own Python code, which is never run. Download a GGUF version instead.",
    ),
    # The last is how NumPy reports a short write.
    (r"No space left|quota exceeded|\d+ requested and \d+ written", _FULL_DISK),
)


def convert(
    source: ModelFile, target: Path, number_type: str, cache: Path, on_progress: OnProgress
) -> Path:
    """Write `target`, which appears only once it is whole and never replaces a file."""
    if source.format is ModelFormat.GGUF:
        raise ConvertError(f"{source.name} is a GGUF model already. Load it as it is.")
    if number_type not in NUMBER_TYPES:
        raise ConvertError(
            f"{number_type!r} is not a number type. Choose one of {', '.join(NUMBER_TYPES)}."
        )
    if os.path.lexists(target):
        raise ConvertError(f"{target} exists already. Remove it, or choose another name.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".converting-", dir=target.parent) as scratch:
            staged = Path(scratch, "model.gguf").absolute()
            script = fetch_source(cache, on_progress) / "convert_hf_to_gguf.py"
            command = [sys.executable, str(script), str(source.path.absolute())]
            command += [f"--outfile={staged}", f"--outtype={number_type}"]
            _run([*command, f"--model-name={source.name}"], source.name, on_progress)
            place(staged, target)
    except DownloadError as error:
        raise ConvertError(str(error)) from None
    except OSError as error:
        raise ConvertError(
            f"{target} could not be written: {error.strerror}. Choose another place for it."
        ) from None
    return target


def _run(command: list[str], name: str, on_progress: OnProgress) -> None:
    on_progress(Progress(f"Reading {name}"))
    last_lines = deque[str](maxlen=100)
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ
        | {"HF_MODULES_CACHE": _NO_MODULES, "HF_HUB_OFFLINE": "1", "PYTHONUTF8": "1"},
        encoding="utf-8",
        errors="replace",
    ) as child:
        try:
            for line in child.stdout or ():
                if written := _WRITTEN.match(line):
                    on_progress(Progress(f"Converting {name}", int(written[1]) / 100))
                elif line.strip():
                    last_lines.append(line)
        except BaseException:
            child.kill()
            child.wait()
            raise
    if child.returncode:
        cause = explain_failure("".join(last_lines), child.returncode)
        raise ConvertError(f"{name} could not be converted: {cause}")


def explain_failure(output: str, exit_code: int) -> str:
    """The cause and the next step, from the end of what the converter printed."""
    if exit_code < 0:
        return "the converter was killed, most often for lack of memory. Free some and try again."
    # Earlier lines may hold warnings about trouble that the converter got past.
    ending = output.rpartition("Traceback (most recent call last)")[2]
    for pattern, cause in _CAUSES:
        if found := re.search(pattern, ending):
            return cause.format(*found.groups())
    last_line = ending.strip().rpartition("\n")[2]
    return f'the converter stopped with "{last_line:.300}". Download a GGUF version instead.'
