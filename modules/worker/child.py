"""The worker's two threads: one owns the model, the other listens to the parent."""

import os
import pkgutil
import queue
import threading
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NoReturn

from ..core.errors import InglenookError, LoadError
from ..core.events import Event, Finished
from ..core.progress import OnProgress
from ..core.requests import Request
from ..engine.backend import Backend, BackendFactory
from ..engine.reply import Reply
from ..engine.scheduler import Scheduler
from .wire import Answer, Cancel, Command, Failure, Load, Tokenize, Tokenized, Wire


class Worker:
    """Holds one model until the parent goes.

    An error that is not ours ends the process: the cache can no longer be trusted, and the parent
    reports the last line of the traceback and starts afresh.
    """

    _backend: Backend

    def __init__(self, wire: Wire[Answer, Command]) -> None:
        self._wire = wire
        self._arrivals: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._replies: dict[int, Reply] = {}

    def run(self) -> None:
        commands = iter(self._wire)
        call, order = next(commands)
        assert isinstance(order, Load)
        threading.Thread(target=self._listen, args=(commands,), daemon=True).start()
        try:
            self._backend = _load(order, partial(self._wire.send, call))
        except InglenookError as error:
            self._wire.send(call, Failure.of(error))
            return
        self._wire.send(call, self._backend.info)
        self._generate(Scheduler(self._backend))

    def _generate(self, scheduler: Scheduler) -> NoReturn:
        while True:
            while not (scheduler.busy and self._arrivals.empty()):
                scheduler.submit(self._arrivals.get())
            scheduler.step()

    def _listen(self, commands: Iterator[tuple[int, Command]]) -> NoReturn:
        try:
            for call, command in commands:
                try:
                    self._obey(call, command)
                except InglenookError as error:
                    self._wire.send(call, Failure.of(error))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        # The parent is gone. Leave at once, even from the middle of a load or a long step.
        os._exit(0)

    def _obey(self, call: int, command: Command) -> None:
        match command:
            case Tokenize(spans):
                encode = self._backend.tokenizer.encode
                tokens = (t for span in spans for t in encode(span.text, literal=span.literal))
                self._wire.send(call, Tokenized(tuple(tokens)))
            case Request():
                self._replies[call] = Reply(command, self._backend, partial(self._emit, call))
                self._arrivals.put(self._replies[call])
            case Cancel() if reply := self._replies.get(call):
                reply.cancelled = True

    def _emit(self, call: int, event: Event | InglenookError) -> None:
        if isinstance(event, Finished | InglenookError):
            del self._replies[call]
        self._wire.send(call, Failure.of(event) if isinstance(event, InglenookError) else event)


def _load(order: Load, on_progress: OnProgress) -> Backend:
    try:
        factory: BackendFactory = pkgutil.resolve_name(order.factory)
    except Exception as error:  # A native library can fail to load in any number of ways.
        raise LoadError(
            f"The engine would not start: {error}. Delete the .venv folder and run the start "
            "script again to reinstall it, or use a model in the other engine's format."
        ) from error
    return factory(Path(order.path), order.options, on_progress)
