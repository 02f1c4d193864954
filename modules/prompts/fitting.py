"""Making a long chat fit the window by leaving out whole old turns."""

import bisect
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..core.models import ModelInfo
from ..core.requests import Message, Role, Tokens

_REPLY_ROOM = 1024


@dataclass(frozen=True)
class Fitted:
    """`dropped` counts the messages after the system prompt that the model does not see."""

    tokens: Tokens
    dropped: int


def fit_chat(
    messages: Sequence[Message], build: Callable[[Sequence[Message]], Tokens], info: ModelInfo
) -> Fitted:
    """Keep the system prompt and as many late turns as leave room for a reply.

    The last turn always stays, even if it is too long by itself; the engine then says so.
    """
    system = next((n for n, m in enumerate(messages) if m.role is not Role.SYSTEM), len(messages))
    later = range(system + 1, len(messages))
    starts = [system, *(n for n in later if messages[n].role is Role.USER)]

    @functools.cache
    def starting_at(start: int) -> Fitted:
        return Fitted(build([*messages[:system], *messages[start:]]), start - system)

    def fits(start: int) -> bool:
        room = info.room_after(len(starting_at(start).tokens))
        return room >= min(_REPLY_ROOM, max(1, info.window // 4))

    first = 0 if fits(system) else bisect.bisect_left(starts, True, hi=len(starts) - 1, key=fits)
    return starting_at(starts[first])
