"""Holds the one loaded model: loading, unloading, and loading it again after a crash."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import InglenookError, NoModelError
from ..core.models import ModelFile
from ..core.paths import Paths
from ..core.progress import Progress
from ..core.requests import Request
from ..core.settings import LoadOptions
from ..engine.state_files import remove_owned
from ..hardware.power import on_battery
from ..library.shelf import Shelf
from ..loaders import LOADERS, Loader, pick_loader
from .loaded import LoadedModel


@dataclass(frozen=True)
class ModelStatus:
    """With a `name`, exactly one of the rest is set, but a model that died has a problem too."""

    name: str | None = None
    loading: Progress | None = None
    model: LoadedModel | None = None
    problem: str | None = None


class Load:
    """One model's life in an engine, from the moment that it starts to load in the background."""

    def __init__(self, file: ModelFile, loader: Loader, options: LoadOptions, cache: Path) -> None:
        self.recipe = (file, loader, options)
        self.name = file.name
        self.progress = Progress(f"Starting {loader.name}")
        self.outcome: Future[LoadedModel] = Future()
        self.engine = loader.start(file, options, cache)
        threading.Thread(target=self._run, name="load", daemon=True).start()

    @property
    def failed(self) -> bool:
        return self.outcome.done() and self.outcome.exception() is not None

    @property
    def died(self) -> bool:
        return self.outcome.done() and not self.failed and self.engine.failure is not None

    def _run(self) -> None:
        try:
            self.engine.load(lambda progress: setattr(self, "progress", progress))
            self.outcome.set_result(LoadedModel(*self.recipe, self.engine))
        except Exception as error:
            self.outcome.set_exception(error)


class ModelHost:
    def __init__(self, paths: Paths, loaders: Sequence[Loader] = LOADERS) -> None:
        self.shelf = Shelf(paths.models)
        self._prompt_cache = paths.prompt_cache
        self.loaders = loaders
        self._lock = threading.Lock()
        self._current: Load | None = None

    def load(self, file: ModelFile, options: LoadOptions, loader_name: str | None = None) -> Load:
        """Start loading. The old model goes first, as two seldom fit in memory."""
        loader = pick_loader(file, loader_name, self.loaders)
        if options.model_draft:
            draft = self.shelf.find(options.model_draft)
            pick_loader(draft, loader.name, self.loaders)
            options = options.changed({"model_draft": str(draft.path.absolute())})
        with self._lock:
            return self._replace(file, loader, options)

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
            return self._replace(*self._current.recipe) if self._current.died else self._current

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
                self._current.engine.forget(owner)
        remove_owned(self._prompt_cache, owner)

    def status(self) -> ModelStatus:
        if not (load := self._current):
            return ModelStatus()
        if not load.outcome.done():
            return ModelStatus(load.name, loading=load.progress)
        if error := load.outcome.exception():
            return ModelStatus(load.name, problem=str(error))
        death = load.engine.failure
        problem = str(death) if death else None
        return ModelStatus(load.name, model=load.outcome.result(), problem=problem)

    def _replace(self, file: ModelFile, loader: Loader, options: LoadOptions) -> Load:
        self._close()
        self._current = Load(file, loader, options, self._prompt_cache)
        return self._current

    def _close(self) -> None:
        load, self._current = self._current, None
        if load:
            load.engine.close()
