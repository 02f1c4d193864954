"""Incremental detokenization: from token bytes to text deltas, ending at a stop string."""

import codecs
import re
from collections.abc import Iterable

from ...core.generation.events import ReasoningDelta, TextDelta
from ...core.generation.requests import ReasoningMarkers
from ...core.generation.tools import CallStarts
from ...core.text import start_of_open_match
from .reasoning import Parsed, ReasoningParser


class Detokenizer:
    """Buffers incomplete characters, and text that may begin a reasoning marker or a stop string.

    The text does not depend on how the bytes are split into pieces: it ends before the stop string
    that would be complete first if they came one by one. Stop strings are ignored in reasoning
    and in tool calls.
    """

    def __init__(
        self,
        stops: Iterable[str],
        markers: ReasoningMarkers | None = None,
        calls: CallStarts | None = None,
        *,
        drop_first_space: bool = False,
    ) -> None:
        self.stop_string: str | None = None
        self._stops = [stop for stop in stops if stop]
        self._parser = ReasoningParser(markers, calls) if markers or calls else None
        self._after_marker = _after_marker(markers) if markers and markers.repeats else None
        self._drop_space = drop_first_space
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._buffer = ""

    @property
    def in_reasoning(self) -> bool:
        return self._parser is not None and self._parser.in_reasoning

    def feed(self, piece: bytes) -> list[ReasoningDelta | TextDelta]:
        if self._drop_space and piece:
            piece, self._drop_space = piece.removeprefix(b" "), False
        text = self._decoder.decode(piece)
        if not self._parser:
            return self._deltas(Parsed(answer=text))
        # A remote model's piece can hold an answer and then more reasoning. A stop string in that
        # answer must be seen first.
        parts = self._after_marker.split(text) if self._after_marker else [text]
        return [delta for part in parts for delta in self._deltas(self._parser.feed(part))]

    def flush(self) -> list[ReasoningDelta | TextDelta]:
        """Release the buffered text at the end. An incomplete character is dropped."""
        return self._deltas(self._parser.flush() if self._parser else Parsed(), is_last=True)

    def _deltas(self, parsed: Parsed, *, is_last: bool = False) -> list[ReasoningDelta | TextDelta]:
        if self.stop_string:
            return []
        answer = self._until_stop(parsed.answer)
        if (parsed.calls or is_last) and not self.stop_string:
            answer, self._buffer = answer + self._buffer + parsed.calls, ""
        deltas = (ReasoningDelta(parsed.reasoning), TextDelta(answer))
        return [each for each in deltas if each.text]

    def _until_stop(self, delta: str) -> str:
        text = self._buffer + delta
        hits = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if hits:
            end, start = min(hits)
            self.stop_string, self._buffer = text[start:end], ""
            return text[:start]
        safe = min((start_of_open_match(text, stop) for stop in self._stops), default=len(text))
        self._buffer = text[safe:]
        return text[:safe]


def _after_marker(markers: ReasoningMarkers) -> re.Pattern[str]:
    return re.compile(f"(?<={re.escape(markers.opening)})|(?<={re.escape(markers.closing)})")
