"""Download a model into the models folder, where it appears only when whole and verified."""

import errno
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import DownloadError, ModelFileError
from ..core.models import ModelFormat
from ..core.paths import under
from ..core.progress import OnProgress, Progress, format_bytes
from .background import in_background
from .choosing import RemoteFile, choose
from .inspection import inspect_model
from .naming import folder_name
from .placing import place
from .source import Source, parse_source
from .transfer import Read, Transfer, is_copy, size_on_disk

__all__ = ["Source", "download", "parse_source"]


def download(
    source: Source, folder: Path, on_progress: OnProgress, cancel: threading.Event
) -> Path:
    """The model's path: `folder/org_repo`, or a GGUF file directly in `folder`.

    After a DownloadError or a CancelledError, the same call resumes.
    """
    home = under(folder, folder_name(source.repository, source.branch))
    if not (source.file or source.quantisation):
        with suppress(ModelFileError):
            return inspect_model(home, home.name).path

    # Importing huggingface_hub is slow, and most starts download nothing.
    from .hub import Repository

    on_progress(Progress(f"Looking up {source.repository}"))
    repository = Repository(source)
    listed = [file for file in in_background(repository.files, cancel) if file]
    choice = choose(source, listed)
    for file in choice.files:
        under(folder, file.path)
    job = _Job(folder, repository.read, on_progress, cancel)
    try:
        if choice.format is ModelFormat.GGUF:
            return job.gguf(choice.files)
        return job.model_folder(choice.files, home)
    except FileExistsError as error:
        raise _in_the_way(error.filename) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DownloadError(
                f"The disk that holds {folder} is full. Make room, then start the download "
                "again: it resumes where it stopped."
            ) from None
        raise DownloadError(
            f"The model cannot be saved in {folder}: {error.strerror}. Check that folder, or "
            "choose another with --model-dir."
        ) from None


class _Job:
    def __init__(
        self, folder: Path, read: Read, on_progress: OnProgress, cancel: threading.Event
    ) -> None:
        self._folder = folder
        self._read = read
        self._on_progress = on_progress
        self._cancel = cancel

    def gguf(self, parts: tuple[RemoteFile, ...]) -> Path:
        targets = {part: under(self._folder, part.name) for part in parts}
        first = targets[parts[0]]
        if needed := [part for part in parts if not self._is_there(part, targets[part])]:
            with self._staging(first) as staging:
                # The first part, which is the one that gets loaded, appears last.
                for part, staged in reversed(self._fetch(needed, staging, first.name).items()):
                    place(staged, targets[part])
        return first

    def model_folder(self, files: tuple[RemoteFile, ...], home: Path) -> Path:
        with suppress(OSError):
            home.rmdir()
        if os.path.lexists(home):
            raise _in_the_way(home)
        with self._staging(home) as staging:
            fetched = self._fetch(list(files), staging, home.name)
            whole = staging / "whole"
            whole.mkdir(exist_ok=True)
            for file, staged in fetched.items():
                staged.replace(under(whole, file.path))
            place(whole, home)
        return home

    def _is_there(self, file: RemoteFile, target: Path) -> bool:
        if not os.path.lexists(target):
            return False
        self._on_progress(Progress(f"Checking the {target.name} that is already here"))
        if not is_copy(target, file, self._cancel):
            raise _in_the_way(target)
        return True

    def _fetch(self, files: list[RemoteFile], staging: Path, name: str) -> dict[RemoteFile, Path]:
        # With the checksum in its name, a file that changed on the hub is not resumed.
        staged = {file: under(staging, f"{file.checksum}-{file.name}") for file in files}
        total = sum(file.size for file in files)
        needed = total - sum(size_on_disk(path) for path in staged.values())
        if needed > (free := shutil.disk_usage(staging).free):
            raise DownloadError(
                f"{name} needs {format_bytes(needed)}, but the disk that holds {self._folder} has "
                f"only {format_bytes(free)} free. Make room, or choose a smaller model."
            )
        transfer = Transfer(name, total, self._read, self._on_progress, self._cancel)
        for file, path in staged.items():
            transfer.fetch(file, path)
        return staged

    @contextmanager
    def _staging(self, target: Path) -> Iterator[Path]:
        """A hidden folder beside `target`, held by one download and kept until that succeeds."""
        staging = self._folder / f".downloading-{target.name}"
        staging.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(staging / "lock", blocking=False):
                yield staging
        except Timeout:
            raise DownloadError(
                f"{target.name} is being downloaded already. Wait for it."
            ) from None
        shutil.rmtree(staging, ignore_errors=True)


def _in_the_way(path: Path | str) -> DownloadError:
    return DownloadError(
        f"{path} exists already and is not this model, or not all of it. Move or delete it, then "
        "start the download again."
    )
