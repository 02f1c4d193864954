"""Shortens tool results that do not fit the context. What is stored does not change."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..core.generation.messages import Message, Role

# No tokenizer packs more characters than this into a token, on average.
_MAX_CHARACTERS_PER_TOKEN = 16
_OLD_RESULT_CHARACTERS = 200


def shorten_tool_results(
    rounds: Sequence[Message], fits: Callable[[Sequence[Message]], bool], context_length: int
) -> list[Message]:
    """Shorten the results of earlier rounds, then drop those rounds, then shorten the last round.

    `rounds` starts with an assistant message that calls tools.
    """
    longest = context_length * _MAX_CHARACTERS_PER_TOKEN
    if fits(whole := _cut_results(rounds, longest)):
        return whole
    starts = [at for at, message in enumerate(rounds) if message.calls]
    earlier, last = rounds[: starts[-1]], rounds[starts[-1] :]
    if not fits(whole_last := _cut_results(last, longest)):
        if any(message.images for message in last) and not fits(_cut_results(last, 0)):
            last = [_without_images(message) for message in last]
        return _cut_results(last, longest_fit(longest, lambda n: fits(_cut_results(last, n))))

    def with_earlier(start: int, length: int) -> list[Message]:
        return _cut_results(earlier[start:], length) + whole_last

    start = starts[bisect.bisect_left(starts, True, key=lambda at: fits(with_earlier(at, 0)))]
    return with_earlier(start, longest_fit(longest, lambda n: fits(with_earlier(start, n))))


def as_old_result(message: Message) -> Message:
    """Only the start of a result stays, and no image. Any other or pinned message is unchanged."""
    if message.pinned:
        return message
    return _without_images(_cut_result(message, _OLD_RESULT_CHARACTERS))


def _without_images(message: Message) -> Message:
    if not ((result := message.result) and message.images):
        return message
    text = f"[The images did not fit the context]\n{result.text}"
    return Message.of(Role.TOOL, replace(result, text=text, images=()))


def longest_fit(limit: int, fits: Callable[[int], bool]) -> int:
    """The largest length up to `limit` that fits, or 0."""
    return bisect.bisect_left(range(1, limit + 1), True, key=lambda length: not fits(length))


def _cut_results(messages: Sequence[Message], length: int) -> list[Message]:
    return [_cut_result(message, length) for message in messages]


def _cut_result(message: Message, length: int) -> Message:
    if not (result := message.result):
        return message
    note = f"[{len(result.text) - length:,} more characters did not fit the context]"
    if len(result.text) <= length + len(note):
        return message
    return Message.of(Role.TOOL, replace(result, text=result.text[:length] + note), *message.images)
