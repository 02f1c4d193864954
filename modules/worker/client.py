"""The parent's side of a worker: an Engine whose every call crosses the wire."""

import itertools
import queue
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..callbacks import Stream
from ..core.errors import CancelledError, EngineError, InglenookError, LoadError
from ..core.events import Reading, Text
from ..core.models import ModelInfo
from ..core.progress import OnProgress, Progress, ignore_progress
from ..core.requests import Request, Span, Tokens
from ..core.settings import LoadOptions
from .process import WorkerProcess
from .wire import Cancel, Command, Failure, Load, Tokenize, Tokenized

Result = TypeVar("Result")


class WorkerEngine:
    info: ModelInfo

    def __init__(self, factory: str, path: Path, options: LoadOptions) -> None:
        self._order = Load(factory, str(path.absolute()), options)
        self._process = WorkerProcess()
        self._calls = itertools.count()
        self._lock = threading.Lock()
        self._listeners: dict[int, Callable[[Any], None]] = {}
        self._ending: InglenookError | None = None
        self._loaded = False
        threading.Thread(target=self._listen, name="worker wire", daemon=True).start()

    @property
    def failure(self) -> InglenookError | None:
        return self._ending

    def load(self, on_progress: OnProgress = ignore_progress) -> None:
        try:
            self.info = self._ask(self._order, ModelInfo, on_progress)
        except BaseException:
            self.close()
            raise
        self._loaded = True

    def tokenize(self, spans: Sequence[Span]) -> Tokens:
        return self._ask(Tokenize(tuple(spans)), Tokenized).tokens

    def submit(self, request: Request) -> Stream:
        self.info.check(request)
        call = next(self._calls)
        stream = Stream(on_cancel=lambda: self._process.wire.send(call, Cancel()))
        self._send(call, request, stream.put)
        return stream

    def resident_bytes(self) -> int:
        return self._process.resident_bytes()

    def close(self) -> None:
        self._end(
            EngineError("The model was unloaded before it finished. Load one and ask again.")
            if self._loaded
            else CancelledError("Loading was stopped.")
        )
        self._process.kill()

    def _ask(
        self, command: Command, result: type[Result], on_progress: OnProgress = ignore_progress
    ) -> Result:
        answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._send(next(self._calls), command, answers.put)
        while isinstance(answer := answers.get(), Progress):
            on_progress(answer)
        if not isinstance(answer, result):
            raise answer
        return answer

    def _send(self, call: int, command: Command, listener: Callable[[Any], None]) -> None:
        with self._lock:
            if self._ending:
                listener(self._ending)
                return
            self._listeners[call] = listener
        self._process.wire.send(call, command)

    def _listen(self) -> None:
        try:
            for call, answer in self._process.wire:
                more_to_come = isinstance(answer, Text | Reading | Progress)
                with self._lock:
                    find = self._listeners.get if more_to_come else self._listeners.pop
                    listener = find(call, None)
                if listener:
                    listener(answer.error() if isinstance(answer, Failure) else answer)
        finally:
            cause = self._process.cause_of_death()
            self._end(
                EngineError(f"The model's process {cause}. The next message loads it again.")
                if self._loaded
                else LoadError(
                    f"While loading, the model's process {cause}. "
                    "Try a smaller window (--ctx-size), a smaller model, or the CPU (--cpu)."
                )
            )

    def _end(self, error: InglenookError) -> None:
        """Fail every open call, and every later one. The first cause stands."""
        with self._lock:
            self._ending = self._ending or error
            listeners, self._listeners = self._listeners, {}
        for listener in listeners.values():
            listener(self._ending)
