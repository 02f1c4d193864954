"""What a reply is made of: any number of Reading, Thought and Text events, then one Finished."""

from dataclasses import dataclass
from enum import StrEnum

from .requests import Tokens


@dataclass(frozen=True)
class Reading:
    """The model has read `done` of the prompt's `total` tokens."""

    done: int
    total: int


@dataclass(frozen=True)
class Text:
    """More of the reply. It is never empty, and never taken back."""

    text: str


@dataclass(frozen=True)
class Thought:
    """More of the reasoning that comes before the reply."""

    text: str


class StopReason(StrEnum):
    END = "end"
    STOP_STRING = "stop_string"
    LENGTH = "length"
    WINDOW = "window"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Finished:
    """The receipt. `tokens` is all that was drawn; `drafted_tokens` of them took no extra step."""

    reason: StopReason
    tokens: Tokens
    prompt_tokens: int
    cached_tokens: int
    seed: int
    first_token_seconds: float
    tokens_per_second: float
    drafted_tokens: int = 0


Event = Reading | Thought | Text | Finished
