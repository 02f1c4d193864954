"""The notebook: one raw text, which the model continues in place."""

import threading

from ..callbacks import Stream
from ..core.errors import ConflictError
from ..core.text import well_formed
from ..store.notebook import Document, NotebookStore
from .choices import SamplingChoices
from .loaded import LoadedModel
from .models import ModelHost
from .writing import Draft, Writing

_OWNER = "notebook"


class NotebookService:
    def __init__(self, store: NotebookStore, models: ModelHost, choices: SamplingChoices) -> None:
        self.writing: Writing | None = None
        self._store = store
        self._models = models
        self._choices = choices
        self._lock = threading.Lock()
        self._continued = Document("", 0)

    def read(self) -> tuple[Document, bool]:
        """The text, and whether `writing` is adding to it; if so, the text is without its draft."""
        with self._lock:
            return (self._continued, True) if self._busy() else (self._store.read(), False)

    def save(self, text: str, replacing: int) -> Document:
        with self._lock:
            saved = self._save(text, replacing)
        sampling = self._choices.current
        self._models.read_ahead(lambda model: model.continuation(saved.text, sampling, _OWNER))
        return saved

    def generate(self, text: str, replacing: int) -> Document:
        """Save the text and start to continue it. Returns it as saved."""
        load, sampling = self._models.expect(), self._choices.current
        with self._lock:
            prompt = stored = self._continued = self._save(text, replacing)
            joint = ""

            def begin(model: LoadedModel) -> Stream:
                nonlocal joint
                # Such a model answers its input, and does not run on from it.
                joint = "\n" if model.info.encoder_decoder else ""
                return model.engine.submit(model.continuation(prompt.text, sampling, _OWNER))

            def save(draft: Draft) -> None:
                nonlocal stored
                if draft.text:
                    stored = self._store.save(prompt.text + joint + draft.text, stored.revision)

            self.writing = Writing(load, begin, save)
            self.writing.start()
        return prompt

    def stop(self) -> None:
        if self.writing:
            self.writing.stop()

    def _busy(self) -> bool:
        return self.writing is not None and not self.writing.draft.done

    def _save(self, text: str, replacing: int) -> Document:
        if self._busy():
            raise ConflictError("The model is writing in the notebook. Choose what to keep.")
        return self._store.save(well_formed(text), replacing)
