"""The services of one running server or command, built and closed together."""

import contextlib
import secrets
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ..core.errors import ConflictError, InglenookError, StoreError
from ..core.models import USUAL_EMBEDDING_MODEL
from ..core.paths import Paths
from ..library.convert import convert
from ..library.remote import RemoteServer
from ..loaders import LOADERS, Loader
from ..store.characters import CharacterStore
from ..store.database import Database
from ..store.inherited import Inherited, InheritedOptions, inherited_settings
from ..store.notebook import NotebookStore
from ..store.preferences import PreferenceStore
from ..store.presets import Presets
from ..store.templates import Templates
from .aides import Aides
from .archives import Archives
from .briefing import Briefer
from .characters import CharacterService
from .chat import ChatService
from .chat_list import ChatList
from .choices import SamplingChoices
from .converting import conversion
from .downloads import Downloads
from .extensions import ExtensionService
from .jobs import Jobs
from .load import Load
from .loaded import LoadedModel
from .model_settings import ModelSettings
from .models import ModelHost
from .moving import Moving
from .notebook import NotebookService
from .replies import Replies
from .writing import Writing

_LAST_MODEL = "last model"
_SHELF_FRESH_SECONDS = 5


@dataclass(frozen=True)
class Flags:
    """What the command line set."""

    load: Mapping[str, Any] = field(default_factory=dict)
    sampling: Mapping[str, Any] = field(default_factory=dict)
    settings_file: Path | None = None
    character: str = ""
    extensions: Sequence[str] = ()
    remote: tuple[str, str] = ("", "")
    embedding_model: str = USUAL_EMBEDDING_MODEL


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
        inherited = inherited_settings(paths, flags.settings_file, presets)
        address, key = flags.remote if flags.remote[0] else inherited.remote
        inherited = Inherited() if guest else inherited
        options = InheritedOptions(paths)
        self.remarks = [*inherited.remarks, *options.remarks]
        self.paths = paths
        self.embedding_model = flags.embedding_model
        self._switching = threading.Lock()
        self._shelved: tuple[float, dict[str, bool]] = (0.0, {})
        self._database = database = Database(paths.database, guest=guest)
        self._preferences = preferences = PreferenceStore(database)
        self._is_guest = guest
        self._closing = threading.Event()
        self.models = models = ModelHost(
            paths, preferences, loaders, RemoteServer(address, key) if address else None
        )
        self.settings = ModelSettings(preferences, options, flags.load)
        self.jobs = Jobs()
        self.downloads = Downloads(paths, models, self.jobs)
        self.choices = SamplingChoices(preferences, presets, flags.sampling, inherited.sampling)
        self.aides = Aides(paths.models)
        self.extensions = ExtensionService(paths, preferences, self.aides, inherited.params, self)
        notebooks = NotebookStore(database)
        self.notebook = NotebookService(notebooks, models, self.choices, self.extensions)

        self.characters = CharacterService(CharacterStore(database), preferences, inherited.persona)
        self.archives = archives = Archives(database)
        templates = Templates(paths.template_folders)
        self.briefer = briefer = Briefer(archives, self.characters, templates, self.choices)
        self.replies = replies = Replies(archives, briefer, self.extensions)
        usual = inherited.setup | self._playing(inherited.character), self._playing(flags.character)
        self.chats = ChatList(archives, briefer, replies, models, preferences, *usual)
        self.chat = ChatService(archives, self.chats, briefer, replies, models)
        self.moving = Moving(archives.saved, self.characters, presets, templates, notebooks)
        if not guest:
            self.remarks += self.extensions.start(flags.extensions, inherited.extensions)
            with contextlib.suppress(
                StoreError
            ):  # A full disk must not keep chats from being read.
                self.chats.sweep()

    def load(
        self,
        name_or_path: str,
        *,
        afresh: bool = False,
        wait: bool = False,
        values: Mapping[str, Any] = {},
    ) -> Load:
        """`afresh` forgets what earlier failures taught, and so tries the fastest settings."""
        file = self.models.find(name_or_path)
        if afresh:
            self.models.lessons.forget(file.name)
        load = self.models.load(file, self.settings.for_load(file.name).changed(values), wait=wait)
        name = file.name if file.name in self.models.shelf else str(file.path)

        def remember(outcome: Future[LoadedModel]) -> None:
            if not (self._is_guest or outcome.exception()):
                self._remember(name)

        load.outcome.add_done_callback(remember)
        return load

    def serve(self, name: str) -> Load:
        """The model that is to answer a client: the one it names, if that is on the shelf."""
        with self._switching:
            now = self.models.status()
            is_there = now.name == name and bool(now.model or now.loading or now.resting)
            if name and not is_there and self._is_shelved(name):
                return self.load(name, wait=True)
        return self.models.expect()

    def own_secret(self) -> str:
        """It is made once for each data folder."""
        if not (secret := self._preferences.get("secret", "")):
            secret = secrets.token_urlsafe(18)
            with contextlib.suppress(StoreError):
                self._preferences.set("secret", secret)
        return str(secret)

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

    def _is_shelved(self, name: str) -> bool:
        """Most clients send a name that means nothing here, and a search of the disk is slow."""
        if time.monotonic() - self._shelved[0] > _SHELF_FRESH_SECONDS:
            self._shelved = time.monotonic(), {}
        known = self._shelved[1]
        if name not in known:
            known[name] = name in self.models.shelf
        return known[name]

    def _playing(self, name: str) -> dict[str, str]:
        if character := self.characters.store.named(name):
            return {"character": character}
        if name:
            self.remarks.append(f"There is no character {name!r} yet. `import` takes in its file.")
        return {}

    def _writings(self) -> list[Writing]:
        return [*self.replies.jobs().values(), *self.notebook.writings()]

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
        self.aides.close()
        for job in jobs:
            job.wait(timeout=10)  # An extension's hook may never return.

    def close(self) -> None:
        self._closing.set()
        self.stop_work()
        self.jobs.close()
        self.archives.close()
        self._database.close()

    def _remember(self, name: str | None) -> None:
        with contextlib.suppress(StoreError):
            self._preferences.set(_LAST_MODEL, name)
