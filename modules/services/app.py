"""The services of one running server or command, built and closed together."""

import contextlib
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ..core.errors import ConflictError, InglenookError, StoreError
from ..core.paths import Paths
from ..library.convert import convert
from ..loaders import LOADERS, Loader
from ..store.chats import ChatStore
from ..store.database import Database
from ..store.files import FileStore
from ..store.inherited import InheritedOptions, inherited_sampling
from ..store.notebook import NotebookStore
from ..store.preferences import PreferenceStore
from ..store.presets import Presets
from .chat import ChatService
from .choices import SamplingChoices
from .converting import conversion
from .downloads import Downloads
from .jobs import Jobs
from .load import Load
from .loaded import LoadedModel
from .model_settings import ModelSettings
from .models import ModelHost
from .notebook import NotebookService
from .writing import Writing

_LAST_MODEL = "last model"


@dataclass(frozen=True)
class Flags:
    """What the command line set."""

    load: Mapping[str, Any] = field(default_factory=dict)
    sampling: Mapping[str, Any] = field(default_factory=dict)
    settings_file: Path | None = None


class Services:
    """A `guest` is a command that may run beside a server. `remarks` are for whoever started it."""

    def __init__(
        self,
        paths: Paths,
        flags: Flags = Flags(),
        loaders: Sequence[Loader] = LOADERS,
        *,
        guest: bool = False,
    ) -> None:
        presets = Presets(paths.preset_folders)
        sampling, remarks = (
            ({}, []) if guest else inherited_sampling(paths, flags.settings_file, presets)
        )
        options = InheritedOptions(paths)
        self.remarks = [*remarks, *options.remarks]
        self.paths = paths
        self._database = database = Database(paths.database, guest=guest)
        self._preferences = preferences = PreferenceStore(database)
        self._is_guest = guest
        self._closing = threading.Event()
        self.models = models = ModelHost(paths, preferences, loaders)
        self.settings = ModelSettings(preferences, options, flags.load)
        self.jobs = Jobs()
        self.downloads = Downloads(paths, models, self.jobs)
        self.choices = SamplingChoices(preferences, presets, flags.sampling, sampling)
        self.chat = ChatService(ChatStore(database), FileStore(database), models, self.choices)
        self.notebook = NotebookService(NotebookStore(database), models, self.choices)

    def load(self, name_or_path: str, *, afresh: bool = False, wait: bool = False) -> Load:
        """`afresh` forgets what earlier failures taught, and so tries the fastest settings."""
        file = self.models.find(name_or_path)
        if afresh:
            self.models.lessons.forget(file.name)
        load = self.models.load(file, self.settings.for_load(file.name), wait=wait)
        name = file.name if file.name in self.models.shelf else str(file.path)

        def remember(outcome: Future[LoadedModel]) -> None:
            if not (self._is_guest or outcome.exception()):
                self._remember(name)

        load.outcome.add_done_callback(remember)
        return load

    def switch(self, name: str, *, afresh: bool, replies: Literal["ask", "wait", "stop"]) -> None:
        """Load from the page, where `replies` says what is to become of any that are running."""
        file = self.models.find(name)
        self.models.recipe(
            file, self.settings.of(file.name)
        )  # Stop nothing for one that cannot load.
        running = self.models.replying or any(not job.draft.done for job in self._writings())
        if running and replies == "ask":
            raise ConflictError("A reply is still being written.")
        if replies == "stop":
            self._stop_replies()
        self.load(name, afresh=afresh, wait=replies == "wait")

    def load_last(self) -> None:
        """It is struck off until it has loaded, so one that hangs the machine is not retried."""
        if name := self._preferences.get(_LAST_MODEL, None):
            self._remember(None)
            try:
                self.load(name)
            except InglenookError as error:
                self.remarks.append(f"The last model was not loaded: {error}")

    def unload(self) -> None:
        self._remember(None)
        self.models.unload()

    def delete(self, name: str) -> None:
        in_use = self.models.status().name == name
        self.models.shelf.delete(name)
        if in_use:
            self.unload()

    def get_starter(self) -> None:
        self.downloads.start_starter(lambda path: self.load(str(path)))

    def convert(self, name: str, number_type: str) -> None:
        wanted = conversion(self.models.shelf, self.paths, name, number_type)
        self.jobs.start(
            wanted.target.name,
            lambda job: convert(replace(wanted, cancel=job.cancel), self.paths.cache, job.report),
        )

    def rest_when_idle(self, seconds: float) -> None:
        def watch() -> None:
            while not self._closing.wait(self.models.rest_if_idle(seconds)):
                pass

        threading.Thread(target=watch, name="idle timeout", daemon=True).start()

    def _writings(self) -> list[Writing]:
        return [*self.chat.jobs(), *filter(None, [self.notebook.writing])]

    def _stop_replies(self) -> list[Writing]:
        """Those of the page, which then end as if Stop had been pressed."""
        jobs = self._writings()
        for job in jobs:
            job.stop()
        for job in jobs:
            job.wait(timeout=0.5)
        return jobs

    def stop_work(self) -> None:
        """End every reply, with its text saved, and free the model."""
        jobs = self._stop_replies()
        self.models.unload()
        for job in jobs:
            job.wait()

    def close(self) -> None:
        self._closing.set()
        self.stop_work()
        self.jobs.close()
        self._database.close()

    def _remember(self, name: str | None) -> None:
        with contextlib.suppress(StoreError):
            self._preferences.set(_LAST_MODEL, name)
