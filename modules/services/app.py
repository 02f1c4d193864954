"""The services of one running server, built and closed together."""

from collections.abc import Mapping
from typing import Any

from ..core.paths import Paths
from ..core.settings import LoadOptions
from ..store.chats import ChatStore
from ..store.database import Database
from ..store.notebook import NotebookStore
from ..store.preferences import PreferenceStore
from ..store.presets import Presets
from .chat import ChatService
from .choices import Choices, SamplingChoices
from .downloads import Downloads
from .models import Load, ModelHost
from .notebook import NotebookService


class Services:
    """`options` and `loader` are for the next load: the flags at first, then the page's choice."""

    def __init__(
        self,
        paths: Paths,
        models: ModelHost,
        load_flags: Mapping[str, Any],
        sampling_flags: Mapping[str, Any],
        loader: str | None = None,
    ) -> None:
        self._database = database = Database(paths.database)
        preferences = PreferenceStore(database)
        # The other options suit one model, and could keep the next from loading.
        lasting = {"cache_ram", "cache_disk"}
        self.options = Choices(preferences, "load", LoadOptions(), load_flags, lasting)
        self.loader = loader
        self.models = models
        self.downloads = Downloads(paths.models)
        self.choices = SamplingChoices(preferences, Presets(paths.preset_folders), sampling_flags)
        self.chat = ChatService(ChatStore(database), models, self.choices)
        self.notebook = NotebookService(NotebookStore(database), models, self.choices)

    def load(self, name_or_path: str) -> Load:
        file = self.models.shelf.find(name_or_path)
        return self.models.load(file, self.options.current, self.loader)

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
