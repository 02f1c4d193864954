"""Holds the one loaded model: loading, unloading, and loading it again after a crash."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..core.errors import InglenookError, NoModelError
from ..core.models import ModelFile
from ..core.paths import Paths
from ..core.plan import Plan, Wish
from ..core.progress import Progress
from ..core.requests import Request
from ..core.settings import LoadOptions
from ..engine.state_files import remove_owned
from ..hardware.power import on_battery
from ..hardware.probe import probe_machine
from ..library.shelf import Shelf
from ..loaders import LOADERS, Loader, pick_loader
from ..store.preferences import PreferenceStore
from .lessons import Lessons
from .load import Load
from .loaded import LoadedModel
from .recipe import Recipe
from .surveys import Surveys


@dataclass(frozen=True)
class ModelStatus:
    """With a `name`, exactly one of the rest is set, but a model that died has a problem too."""

    name: str | None = None
    loading: Progress | None = None
    model: LoadedModel | None = None
    problem: str | None = None


class ModelHost:
    def __init__(
        self, paths: Paths, preferences: PreferenceStore, loaders: Sequence[Loader] = LOADERS
    ) -> None:
        self.shelf = Shelf(paths.models)
        self.loaders = loaders
        self.lessons = Lessons(preferences)
        self.surveys = Surveys()
        self._prompt_cache = paths.prompt_cache
        self._lock = threading.Lock()
        self._current: Load | None = None

    def find(self, name_or_path: str) -> ModelFile:
        """A model that was loaded by its path is then known by its name, too."""
        load = self._current
        if load and load.name == name_or_path and name_or_path not in self.shelf:
            return replace(self.shelf.find(str(load.recipe.wish.model.path)), name=load.name)
        return self.shelf.find(name_or_path)

    def load(self, file: ModelFile, options: LoadOptions) -> Load:
        """Start loading. The old model goes first, as two seldom fit in memory."""
        recipe = self.recipe(file, options)
        with self._lock:
            return self._replace(recipe)

    def recipe(self, file: ModelFile, options: LoadOptions) -> Recipe:
        loader, draft = pick_loader(file, options.loader, self.loaders), None
        if options.model_draft:
            draft = self.shelf.find(options.model_draft)
            pick_loader(draft, loader.name, self.loaders)
            options = options.changed({"model_draft": str(draft.path.absolute())})
        return Recipe(loader, Wish(file, options, draft))

    def preview(self, file: ModelFile, options: LoadOptions) -> Plan:
        """The plan that `load` would follow, once the model in use has given back its memory."""
        recipe, load = self.recipe(file, options), self._current
        holding = load if load and not load.failed else None
        machine = holding.machine if holding else probe_machine()
        model = self.status().model
        build = self.surveys.recent(recipe.loader, model.info.placement.gpu_bytes if model else 0)
        lesson = self.lessons.recall(recipe, machine)
        return recipe.plan(machine, build, lesson if lesson.holds(machine, build) else None)

    def unload(self) -> None:
        with self._lock:
            self._close()

    def expect(self) -> Load:
        """The model that will answer, which may still be loading. One that died is restarted."""
        with self._lock:
            if not self._current:
                raise NoModelError(
                    "No model is loaded. Load one in the Models tab, or start with --model."
                )
            if self._current.failed:
                problem = self._current.outcome.exception()
                raise NoModelError(f"No model is loaded. {problem}")
            load = self._current
            return self._replace(load.recipe, after=load) if load.died else load

    def ready(self) -> LoadedModel:
        return self.expect().outcome.result()

    def read_ahead(self, make_request: Callable[[LoadedModel], Request]) -> None:
        """Have a prompt that may soon be sent read now, if that costs nobody anything."""
        model = self.status().model
        if model and not model.info.encoder_decoder and not on_battery():
            with contextlib.suppress(InglenookError):  # Sending it will say what is wrong.
                model.engine.submit(replace(make_request(model), read_only=True))

    def forget(self, owner: str) -> None:
        """Remove what any model, loaded or not, has cached for a chat."""
        with self._lock:  # A worker that is closing may be writing it right now.
            if self._current:
                self._current.forget(owner)
        remove_owned(self._prompt_cache, owner)

    def status(self) -> ModelStatus:
        if not (load := self._current):
            return ModelStatus()
        if not load.outcome.done():
            return ModelStatus(load.name, loading=load.progress)
        if error := load.outcome.exception():
            return ModelStatus(load.name, problem=str(error))
        model = load.outcome.result()
        death = model.engine.failure
        return ModelStatus(load.name, model=model, problem=str(death) if death else None)

    def _replace(self, recipe: Recipe, after: Load | None = None) -> Load:
        self._close()
        self._current = Load(recipe, self._prompt_cache, self.lessons, self.surveys, after)
        return self._current

    def _close(self) -> None:
        load, self._current = self._current, None
        if load:
            load.close()
