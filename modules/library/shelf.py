"""The models in a folder, and the one that a user means by a name."""

import difflib
import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import ModelFileError, NotFoundError
from ..core.models import ModelFile
from .gguf import MAGIC
from .hf_folder import has_weights
from .inspection import ProjectorError, inspect_model
from .naming import CONFIG, folder_name, is_gguf, is_projector, part_names
from .signatures import GGML_MAGICS, first_bytes


@dataclass(frozen=True)
class BrokenModel:
    """Something that looks like a model and cannot be loaded."""

    name: str
    path: Path
    problem: str


class Shelf:
    """A model's name is its path below `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __contains__(self, name: str) -> bool:
        return name in self._candidates()

    def entries(self) -> list[ModelFile | BrokenModel]:
        entries: list[ModelFile | BrokenModel] = []
        for name, path in self._candidates().items():
            try:
                entries.append(inspect_model(path, name))
            except ModelFileError as error:
                if not isinstance(error, ProjectorError) and not is_projector(path.name):
                    entries.append(BrokenModel(name, path, str(error)))
        return entries

    def find(self, name_or_path: str) -> ModelFile:
        """Raises NotFoundError if there is no such thing, and ModelFileError if it is broken."""
        wanted = name_or_path.strip()
        candidates = self._candidates()
        repository, _, branch = wanted.partition(":")
        for name in (wanted, f"{wanted}.gguf", folder_name(repository, branch or "main")):
            if name in candidates:
                return inspect_model(candidates[name], name)
        # Path.expanduser raises for a user who does not exist.
        typed = Path(os.path.expanduser(wanted))  # noqa: PTH111
        for path in (self.folder / typed, typed):
            if wanted and os.path.lexists(path):
                return self._inspect_path(Path(os.path.abspath(path)), candidates)  # noqa: PTH100
        raise NotFoundError(self._explain_missing(wanted, list(candidates)))

    def _inspect_path(self, path: Path, candidates: dict[str, Path]) -> ModelFile:
        model = inspect_model(path, _own_name(path))
        real = model.path.resolve()
        listed = (
            name for name, other in candidates.items() if os.path.realpath(other) == str(real)
        )
        return replace(model, name=next(listed, model.name))

    def _explain_missing(self, wanted: str, names: list[str]) -> str:
        by_key = {name.lower().removesuffix(".gguf"): name for name in names}
        key = folder_name(wanted).lower().removesuffix(".gguf")
        close = difflib.get_close_matches(key, by_key, n=1)
        close += [other for other in by_key if key and key in other]
        step = (
            f"Did you mean {by_key[close[0]]}?"
            if close
            else "Download it in the Models tab, or give the path of a GGUF file or model folder."
        )
        return f"There is no model named {wanted!r} in {self.folder}, and no such path. {step}"

    def _candidates(self) -> dict[str, Path]:
        found = {
            _own_name(path)
            if path == self.folder
            else path.relative_to(self.folder).as_posix(): path
            for path in _walk(self.folder)
        }
        return dict(sorted(found.items(), key=lambda item: item[0].lower()))


def _walk(root: Path) -> Iterator[Path]:
    """Breadth first, so a folder that can be reached in two ways gets its shorter name."""
    waiting, seen = deque([root]), set[str]()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
            folders = [path for path in visible if os.path.isdir(path)]  # noqa: PTH112
            models = _models_in(folder, [p for p in visible if p not in folders], folder == root)
        except OSError:
            continue
        yield from models
        # A model's own subfolders hold its duplicates and components.
        if folder not in models:
            waiting += folders


def _models_in(folder: Path, files: list[Path], is_root: bool) -> list[Path]:
    # Any part that is present stands for a split model, the first if it is there.
    ggufs = {part_names(path.name)[0]: path for path in reversed(files) if _looks_like_gguf(path)}
    models = list(ggufs.values())
    configured, weighted = folder / CONFIG in files, has_weights(folder)
    if (configured and weighted) or ((configured or weighted) and not ggufs and not is_root):
        return [folder, *models]
    return models + [path for path in files if path.suffix == ".safetensors"]


def _looks_like_gguf(path: Path) -> bool:
    if is_gguf(path.name):
        return True
    with suppress(OSError, ModelFileError):
        return first_bytes(path).startswith((MAGIC, *GGML_MAGICS))
    return False


def _own_name(path: Path) -> str:
    """The base name, but a Hugging Face cache names its snapshots by commit."""
    repository = path.parent.parent.name
    if path.parent.name == "snapshots" and repository.startswith("models--"):
        return repository.removeprefix("models--").replace("--", "/", 1)
    return part_names(path.name)[0]
