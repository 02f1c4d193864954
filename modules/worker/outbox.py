"""Events on their way to the parent. A fast reply's text is gathered into fewer, longer ones."""

import time

from ..core.errors import InglenookError
from ..core.events import Event, Text
from .wire import Answer, Command, Failure, Wire

# Each event wakes the server and its client, which take cores and caches from the model. The eye
# needs no more than this, and a reply's first text and its end never wait.
GATHER_SECONDS = 0.06


class Outbox:
    def __init__(self, wire: Wire[Answer, Command]) -> None:
        self._wire = wire
        self._texts: dict[int, str] = {}
        self._speaking: set[int] = set()
        self._urgent: list[tuple[int, Answer]] = []
        self._sent_at = 0.0

    def put(self, call: int, event: Event | InglenookError) -> None:
        if isinstance(event, Text) and call in self._speaking:
            self._texts[call] = self._texts.get(call, "") + event.text
            return
        if isinstance(event, Text):
            self._speaking.add(call)
        else:
            self._speaking.discard(call)
        if text := self._texts.pop(call, ""):
            self._urgent.append((call, Text(text)))
        self._urgent.append(
            (call, Failure.of(event) if isinstance(event, InglenookError) else event)
        )

    def send_due(self) -> None:
        now = time.monotonic()
        if self._urgent or now - self._sent_at >= GATHER_SECONDS:
            for call, answer in (*self._urgent, *((c, Text(t)) for c, t in self._texts.items())):
                self._wire.send(call, answer)
            self._urgent, self._texts, self._sent_at = [], {}, now
