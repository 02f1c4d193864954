"""Downloads as background jobs, one for each source, and the starter model."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import CancelledError, DownloadError, InglenookError, LoadError
from ..core.models import ModelFormat
from ..core.progress import Progress
from ..library.download import Source, download, parse_source
from ..loaders import Loader

STARTER_NAME = "SmolLM2 360M Instruct"
STARTER_BLURB = "A small, openly licensed model that runs on any machine: 0.4 to 0.7 GB."
# The GGUF is half the size and faster. The folder serves where it or its engine is not to be had.
_STARTER_SOURCES = {
    ModelFormat.GGUF: "HuggingFaceTB/SmolLM2-360M-Instruct-GGUF",
    ModelFormat.TRANSFORMERS: "HuggingFaceTB/SmolLM2-360M-Instruct",
}


@dataclass
class Download:
    name: str
    progress: Progress = field(default=Progress("Connecting"))
    problem: str | None = None
    cancel: threading.Event = field(default_factory=threading.Event)


class Downloads:
    """A download is listed while it runs, and after a failure until it is dismissed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._jobs: dict[str, Download] = {}

    def jobs(self) -> list[Download]:
        with self._lock:
            return list(self._jobs.values())

    def start(self, text: str) -> None:
        source = parse_source(text)
        self._start(str(source), [source], lambda _: None)

    def start_starter(self, loaders: Sequence[Loader], then: Callable[[Path], object]) -> None:
        usable = [loader.formats[0] for loader in loaders if not loader.why_missing()]
        if not usable:
            raise LoadError(" ".join(loader.why_missing() or "" for loader in loaders))
        self._start(STARTER_NAME, [parse_source(_STARTER_SOURCES[kind]) for kind in usable], then)

    def dismiss(self, name: str) -> None:
        """Cancel a download, keeping what has arrived for next time, or clear its failure."""
        with self._lock:
            if job := self._jobs.get(name):
                job.cancel.set()
                if job.problem:
                    del self._jobs[name]

    def _start(self, name: str, sources: Sequence[Source], then: Callable[[Path], object]) -> None:
        with self._lock:
            if name not in self._jobs or self._jobs[name].problem:
                job = self._jobs[name] = Download(name)
                threading.Thread(target=self._run, args=(job, sources, then), daemon=True).start()

    def _run(
        self, job: Download, sources: Sequence[Source], then: Callable[[Path], object]
    ) -> None:
        try:
            then(self._first_available(job, sources))
        except CancelledError:
            pass
        except Exception as error:
            if not isinstance(error, InglenookError):
                logging.exception("A download failed")
            job.problem = str(error)
            return
        with self._lock:
            del self._jobs[job.name]

    def _first_available(self, job: Download, sources: Sequence[Source]) -> Path:
        def report(progress: Progress) -> None:
            job.progress = progress

        try:
            return download(sources[0], self._folder, report, job.cancel)
        except DownloadError:
            # Once bytes have come, trying again resumes them; another source would start over.
            if len(sources) == 1 or job.progress.fraction:
                raise
        return self._first_available(job, sources[1:])
