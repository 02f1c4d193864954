"""From token bytes to text that is safe to show."""

import codecs
from collections.abc import Iterable


class TextStream:
    """Holds back split characters and the possible beginnings of stop strings.

    The text is the same however the bytes are cut: it ends before the stop string that would be
    complete first if they came one by one.
    """

    def __init__(self, stops: Iterable[str], *, drop_first_space: bool = False) -> None:
        self.stopped = False
        self._stops = [stop for stop in stops if stop]
        self._drop_space = drop_first_space
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, piece: bytes) -> str:
        if self._drop_space and piece:
            piece, self._drop_space = piece.removeprefix(b" "), False
        text = self._held + self._decoder.decode(piece)
        hits = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if hits:
            self.stopped, self._held = True, ""
            return text[: min(hits)[1]]
        safe = min((_start_of_open_match(text, stop) for stop in self._stops), default=len(text))
        self._held = text[safe:]
        return text[:safe]

    def flush(self) -> str:
        """Release a near miss at the end. Half a character is no text, and is left out."""
        held, self._held = self._held, ""
        return held


def _start_of_open_match(text: str, stop: str) -> int:
    """Where the longest end of `text` that could still grow into `stop` begins."""
    at = text.find(stop[0], max(0, len(text) - len(stop) + 1))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return at if at >= 0 else len(text)
