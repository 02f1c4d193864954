"""Making a long chat or text fit the window, by leaving out what is oldest."""

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..core.models import ModelInfo
from ..core.pictures import Picture
from ..core.requests import Message, Role, Tokens, shared_prefix

# At about four bytes a token, a large block is a third of a window or so.
_BLOCK_BYTES_PER_WINDOW_TOKEN = 1.5


@dataclass(frozen=True)
class Fitted:
    """`dropped` counts the messages, or a text's tokens, that are left out after `keep` tokens."""

    tokens: Tokens
    keep: int = 0
    dropped: int = 0
    pictures: tuple[Picture, ...] = ()


def fit_text(tokens: Tokens, info: ModelInfo) -> Fitted:
    """Cut in whole blocks, so that the cut stays where it is while the text grows."""
    keep, block = info.kept(len(info.vocabulary.opening)), info.reply_room
    excess = len(tokens) - (info.window - block)
    if excess <= 0 or info.encoder_decoder:
        return Fitted(tokens, keep)
    dropped = -(-excess // block) * block
    return Fitted(tokens[:keep] + tokens[keep + dropped :], keep, dropped)


def fit_chat(
    messages: Sequence[Message],
    build: Callable[[Sequence[Message]], Tokens],
    info: ModelInfo,
    *,
    shifting: bool,
) -> Fitted:
    """Keep the system prompt and as many late turns as leave room for a reply.

    The last turn always stays, even if it is too long by itself; the engine then says so.
    """
    system = next((n for n, m in enumerate(messages) if m.role is not Role.SYSTEM), len(messages))
    later = range(system + 1, len(messages))
    starts = [system, *(n for n in later if messages[n].role is Role.USER)]
    blank = Message(Role.USER, "")

    @functools.cache
    def prompt(start: int) -> Tokens:
        return build([*messages[:system], *messages[start:]])

    def fits(start: int) -> bool:
        return info.room_after(len(prompt(start))) >= info.reply_room

    def fits_whatever_is_typed(start: int) -> bool:
        """Judged without the new message, a cut is known, and read, before that is sent."""
        room = info.room_after(len(prompt(start)))
        if info.reply_room <= room < 1.5 * info.reply_room:
            untyped = build([*messages[:system], *messages[start:-1], blank])
            room = info.room_after(len(untyped))
        return room >= 1.5 * info.reply_room

    start = None
    if not (shifting and info.can_shift):
        # Each cut means reading everything again, so it is made seldom and large.
        start = _first(_block_starts(messages, starts, info), fits_whatever_is_typed)
    if start is None:
        start = _first(starts, fits)
    start = starts[-1] if start is None else start
    keep = shared_prefix(prompt(start), build([*messages[:system], blank])) if shifting else 0
    return Fitted(
        prompt(start), keep, start - system, pictures_in([*messages[:system], *messages[start:]])
    )


def pictures_in(messages: Sequence[Message]) -> tuple[Picture, ...]:
    return tuple({each.key: each for message in messages for each in message.pictures}.values())


def _first(starts: Sequence[int], fits: Callable[[int], bool]) -> int | None:
    at = 0 if fits(starts[0]) else bisect.bisect_left(starts, True, lo=1, key=fits)
    return starts[at] if at < len(starts) else None


def _block_starts(messages: Sequence[Message], starts: Sequence[int], info: ModelInfo) -> list[int]:
    """The first turn of each block. These depend on earlier text alone, so they never move."""
    before = [0, *itertools.accumulate(len(m.text.encode(errors="replace")) + 16 for m in messages)]
    size = info.window * _BLOCK_BYTES_PER_WINDOW_TOKEN
    return [next(block) for _, block in itertools.groupby(starts, lambda n: before[n] // size)]
