"""The services of one running server or command, built and closed together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.paths import Paths
from ..loaders import LOADERS, Loader
from ..store.chats import ChatStore
from ..store.database import Database
from ..store.inherited import InheritedOptions, inherited_sampling
from ..store.notebook import NotebookStore
from ..store.preferences import PreferenceStore
from ..store.presets import Presets
from .chat import ChatService
from .choices import SamplingChoices
from .downloads import Downloads
from .load import Load
from .model_settings import ModelSettings
from .models import ModelHost
from .notebook import NotebookService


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
        preferences = PreferenceStore(database)
        self.models = models = ModelHost(paths, preferences, loaders)
        self.settings = ModelSettings(preferences, options, flags.load)
        self.downloads = Downloads(paths.models)
        self.choices = SamplingChoices(preferences, presets, flags.sampling, sampling)
        self.chat = ChatService(ChatStore(database), models, self.choices)
        self.notebook = NotebookService(NotebookStore(database), models, self.choices)

    def load(self, name_or_path: str, *, afresh: bool = False) -> Load:
        """`afresh` forgets what earlier failures taught, and so tries the fastest settings."""
        file = self.models.find(name_or_path)
        if afresh:
            self.models.lessons.forget(file.name)
        return self.models.load(file, self.settings.for_load(file.name))

    def get_starter(self) -> None:
        self.downloads.start_starter(self.models.loaders, lambda path: self.load(str(path)))

    def stop_work(self) -> None:
        """End every reply, with its text saved, and free the model."""
        jobs = [*self.chat.jobs(), *filter(None, [self.notebook.writing])]
        for job in jobs:
            job.stop()
        for job in jobs:
            job.wait(timeout=0.5)
        self.models.unload()
        for job in jobs:
            job.wait()

    def close(self) -> None:
        self.stop_work()
        self._database.close()
