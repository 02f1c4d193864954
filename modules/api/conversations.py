"""The latest conversations of the responses route, which `previous_response_id` goes on from."""

from collections.abc import Sequence

from ..core.messages import Message


class Conversations:
    """The oldest give way, by number or by size. The newest is always kept."""

    def __init__(self, most: int = 200, most_bytes: int = 200 * 10**6) -> None:
        self._most, self._most_bytes = most, most_bytes
        self._kept: dict[str, Sequence[Message]] = {}
        self._sizes: dict[str, int] = {}

    def get(self, response: str) -> Sequence[Message] | None:
        return self._kept.get(response)

    def keep(self, response: str, messages: Sequence[Message]) -> None:
        size = sum(len(m.text) + sum(len(each.data) for each in m.pictures) for m in messages)
        for oldest in list(self._kept):
            fits = sum(self._sizes.values()) + size <= self._most_bytes
            if fits and len(self._kept) < self._most:
                break
            del self._kept[oldest], self._sizes[oldest]
        self._kept[response], self._sizes[response] = messages, size
