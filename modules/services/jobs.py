"""Downloads and conversions as background jobs, which outlive their tab."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from ..core.errors import CancelledError, InglenookError
from ..core.progress import Progress


@dataclass
class Job:
    name: str
    progress: Progress = field(default=Progress("Starting"))
    problem: str | None = None
    cancel: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    def report(self, progress: Progress) -> None:
        self.progress = progress


class Jobs:
    """One for each name. It is listed while it runs, and after a failure until dismissed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[str, Job] = {}

    def listed(self) -> list[Job]:
        with self._lock:
            return list(self._jobs.values())

    def start(self, name: str, work: Callable[[Job], object]) -> None:
        with self._lock:
            if name not in self._jobs or self._jobs[name].problem:
                job = self._jobs[name] = Job(name)
                threading.Thread(target=self._run, args=(job, work), daemon=True).start()

    def dismiss(self, name: str) -> None:
        """Cancel a job, or clear its failure."""
        with self._lock:
            if job := self._jobs.get(name):
                job.cancel.set()
                if job.problem:
                    del self._jobs[name]

    def close(self) -> None:
        """A converter must not outlive us."""
        for job in (jobs := self.listed()):
            job.cancel.set()
        for job in jobs:
            job.ended.wait(timeout=5)

    def _run(self, job: Job, work: Callable[[Job], object]) -> None:
        try:
            work(job)
        except CancelledError:
            pass
        except Exception as error:
            if not isinstance(error, InglenookError):
                logging.exception("A job failed")
            job.problem = str(error)
        if not job.problem:
            with self._lock:
                del self._jobs[job.name]
        job.ended.set()
