"""The services of one running server, built and closed together."""

from collections.abc import Mapping
from typing import Any

from ..core.paths import Paths
from ..core.settings import LoadOptions
from ..library.shelf import Shelf
from ..store.chats import ChatStore
from ..store.database import Database
from ..store.notebook import NotebookStore
from ..store.preferences import PreferenceStore
from ..store.presets import Presets
from .chat import ChatService
from .choices import SamplingChoices
from .downloads import Downloads
from .models import Load, ModelHost
from .notebook import NotebookService


class Services:
    """`options` and `loader` are for the next load: the flags at first, then the page's choice."""

    def __init__(
        self,
        paths: Paths,
        models: ModelHost,
        options: LoadOptions,
        sampling_flags: Mapping[str, Any],
        loader: str | None = None,
    ) -> None:
        self._database = database = Database(paths.database)
        self.options = options
        self.loader = loader
        self.models = models
        self.shelf = Shelf(paths.models)
        self.downloads = Downloads(paths.models)
        presets = Presets(paths.preset_folders)
        self.choices = SamplingChoices(PreferenceStore(database), presets, sampling_flags)
        self.chat = ChatService(ChatStore(database), models, self.choices)
        self.notebook = NotebookService(NotebookStore(database), models, self.choices)

    def load(self, name_or_path: str) -> Load:
        return self.models.load(self.shelf.find(name_or_path), self.options, self.loader)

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
