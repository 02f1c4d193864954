"""A reply as a background job: it outlives its tab, and is saved as it grows."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..callbacks import Stream
from ..core.errors import InglenookError
from ..core.events import Event, Finished, Odds, Reading, Rewritten, Text, Thought
from ..core.progress import Progress
from .load import Load
from .loaded import LoadedModel

_SAVE_EVERY_SECONDS = 0.5


@dataclass(frozen=True)
class Draft:
    """A reply so far. Once `done`, it has `finished`, or a `problem`, or was stopped unbegun."""

    text: str = ""
    thought: str = ""
    thought_seconds: float = 0.0
    odds: tuple[Odds, ...] = ()
    waiting: Progress | None = None
    finished: Finished | None = None
    problem: str | None = None
    done: bool = False


class Writing:
    """`begin` asks the model once it has loaded; `save` gets drafts, the last of them done."""

    def __init__(
        self,
        load: Load,
        begin: Callable[[LoadedModel], Stream],
        save: Callable[[Draft], None],
        draft: Draft = Draft(),
    ) -> None:
        self.draft = self._start = draft
        self._load = load
        self._begin = begin
        self._save = save
        self._stream: Stream | None = None
        self._thinking_since: float | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="writing", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._stream:
            self._stream.cancel()

    def wait(self, timeout: float | None = None) -> None:
        self._thread.join(timeout)

    def _run(self) -> None:
        try:
            while not self._load.outcome.done():
                progress = replace(self._load.progress, label=f"Loading {self._load.name}")
                self.draft = replace(self.draft, waiting=progress)
                if self._stopped.wait(0.05):
                    return
            self.draft = replace(self.draft, waiting=None)
            self._follow(self._begin(self._load.outcome.result()))
        except InglenookError as error:
            self.draft = replace(self.draft, problem=str(error))
        except Exception as error:
            logging.exception("A reply failed")
            self.draft = replace(self.draft, problem=f"Inglenook failed: {error!r}. Try again.")
        finally:
            self._conclude(replace(self.draft, waiting=None, done=True))

    def _follow(self, stream: Stream) -> None:
        self._stream = stream
        if self._stopped.is_set():
            stream.cancel()
        due = 0.0
        with stream:
            for event in stream:
                self.draft = self._with(event)
                # What has come is saved on time, even if nothing more comes for a while.
                if isinstance(event, Text | Thought | Odds) and (
                    (left := due - time.monotonic()) <= 0 or not stream.wait(left)
                ):
                    self._save(self.draft)
                    due = time.monotonic() + _SAVE_EVERY_SECONDS

    def _with(self, event: Event) -> Draft:
        draft = replace(self.draft, waiting=None)
        match event:
            case Reading(done, total):
                return replace(draft, waiting=Progress("Reading the prompt", done / total))
            case Thought(text):
                now = time.monotonic()
                self._thinking_since = self._thinking_since or now - draft.thought_seconds
                seconds = round(now - self._thinking_since, 1)
                return replace(draft, thought=draft.thought + text, thought_seconds=seconds)
            case Text(text):
                return replace(draft, text=draft.text + text)
            case Rewritten(text):
                return replace(draft, text=self._start.text + text)
            case Odds():
                return replace(draft, odds=(*draft.odds, event))
            case Finished():
                return replace(draft, finished=event)
        return draft

    def _conclude(self, last: Draft) -> None:
        """Save first, so that whoever sees a draft done finds it stored."""
        try:
            self._save(last)
        except InglenookError as error:
            last = replace(last, problem=str(error))
        self.draft = last
