"""Getting one model into an engine: survey, plan, try, and step down the ladder if that fails."""

import threading
from concurrent.futures import Future
from pathlib import Path

from ..core.errors import CancelledError, CrashError, LoadError, OutOfGpuMemoryError, OutOfRamError
from ..core.machine import Build
from ..core.plan import Plan
from ..core.progress import Progress
from ..core.settings import flag_for
from ..hardware.ladder import MOST_TRIES, Lesson, changes
from ..hardware.probe import probe_machine
from ..loaders import Engine
from .lessons import Lessons
from .loaded import LoadedModel
from .recipe import Recipe
from .surveys import Surveys

_MENDABLE = (CrashError, OutOfRamError, OutOfGpuMemoryError)


class Load:
    """One model's life in an engine, from the moment that it starts to load in the background.

    `after` is the load of the same recipe whose engine has died.
    """

    def __init__(
        self, recipe: Recipe, cache: Path, lessons: Lessons, surveys: Surveys, after: "Load | None"
    ) -> None:
        self.recipe = recipe
        self.name = recipe.wish.model.name
        self.machine = probe_machine()
        self.progress = Progress(f"Starting {recipe.loader.name}")
        self.outcome: Future[LoadedModel] = Future()
        self._cache = cache
        self._lessons = lessons
        self._surveys = surveys
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._closed = False
        self._build = Build("")
        self._plan: Plan | None = None
        self._is_restart = after is not None
        self._lesson = after._lesson_of_death() if after else lessons.recall(recipe, self.machine)
        threading.Thread(target=self._run, name="load", daemon=True).start()

    @property
    def failed(self) -> bool:
        return self.outcome.done() and self.outcome.exception() is not None

    @property
    def died(self) -> bool:
        return (
            self.outcome.done() and not self.failed and bool(self.outcome.result().engine.failure)
        )

    def forget(self, owner: str) -> None:
        if self._engine:
            self._engine.forget(owner)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._engine:
            self._engine.close()

    def _run(self) -> None:
        try:
            self.outcome.set_result(self._climb_down())
        except Exception as error:
            self.close()
            self.outcome.set_exception(error)

    def _climb_down(self) -> LoadedModel:
        for tries in range(1, MOST_TRIES + 1):
            try:
                return self._try(first=tries == 1)
            except _MENDABLE as error:
                last, safer = error, self._safer(error)
                if not safer:
                    break
                self._lesson = safer
                self.progress = Progress(f"Trying safer settings, as {safer.faults[-1]}")
        raise type(last)(f"{last} {self._advice(last, tries)}")

    def _try(self, *, first: bool) -> LoadedModel:
        loader, wish = self.recipe.loader, self.recipe.wish
        hide_gpus = wish.options.cpu or self._lesson.shuns_gpu
        self._plan = None
        engine = self._start(hide_gpus)
        self._build = engine.survey()
        if not hide_gpus:
            self._surveys.note(loader, self._build)
        if first and not self._lesson.holds(self.machine, self._build):
            self._lesson = Lesson()
        plan = self._plan = self._planned(self._lesson)
        if plan.refusal:
            raise LoadError(plan.refusal)
        engine.load(wish.model.path, plan, self._cache, lambda now: setattr(self, "progress", now))
        self._lessons.keep(self.recipe, self.machine, self._lesson)
        unused = ", ".join(map(flag_for, loader.unused(wish.options)))
        unused = unused and f"{loader.name} has no use for {unused}."
        return LoadedModel(wish.model, loader, plan, engine, self._retreat(plan, first), unused)

    def _start(self, hide_gpus: bool) -> Engine:
        if self._engine:
            self._engine.close()
        with self._lock:
            if self._closed:
                raise CancelledError("Loading was stopped.")
            self._engine = self.recipe.loader.start(hide_gpus=hide_gpus)
            return self._engine

    def _planned(self, lesson: Lesson) -> Plan:
        return self.recipe.plan(self.machine, self._build, lesson)

    def _safer(self, error: Exception) -> Lesson | None:
        """The next rung that this engine has, and that makes a difference."""
        asked, tried = self.recipe.wish.options, self._plan
        for lesson in self._lesson.after(error, asked, tried, self.machine, self._build):
            known = set(lesson.caution) <= self.recipe.loader.options
            if known and not (tried and self._planned(lesson).options == tried.options):
                return lesson
        return None

    def _lesson_of_death(self) -> Lesson:
        """Memory that ran out would do so again. A crash may be chance, until it comes twice."""
        error = self.outcome.result().engine.failure
        if isinstance(error, _MENDABLE) and (self._is_restart or not isinstance(error, CrashError)):
            return self._safer(error) or self._lesson
        return self._lesson

    def _retreat(self, plan: Plan, remembered: bool) -> str:
        if not self._lesson.caution:
            return ""
        given_up = ", ".join(changes(self._planned(Lesson()), plan)) or "CPU only"
        when = "Earlier," if remembered else "On the first try,"
        return (
            f"{when} {self._lesson.faults[0]}, so it runs with safer settings: {given_up}. "
            "To try without them, press Try again in the Models tab, or start with --afresh."
        )

    def _advice(self, error: Exception, tries: int) -> str:
        tried = f"Safer settings failed too, in {tries} tries. " if tries > 1 else ""
        options = self.recipe.wish.options
        risky = ("ctx_size", "n_gpu_layers", "gpu_memory", "tensor_split", "cache_type")
        if flags := [flag_for(name) for name in risky if options.is_set(name)]:
            return f"{tried}Leave out {' and '.join(flags)}, so that Inglenook may choose."
        if isinstance(error, CrashError):
            return f"{tried}Run `doctor`, or try another model."
        return f"{tried}Close other programs, or choose a smaller model or quantisation."
