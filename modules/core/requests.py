"""What is asked of a model."""

from dataclasses import dataclass
from enum import StrEnum

from .settings import Sampling

Tokens = tuple[int, ...]


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"


@dataclass(frozen=True)
class Message:
    role: Role
    text: str


@dataclass(frozen=True)
class Span:
    """A stretch of a prompt. In a literal one, what looks like a control token stays text."""

    text: str
    literal: bool = False


@dataclass(frozen=True)
class Request:
    """Continue these tokens.

    `new_text` says that the reply stands alone, as a chat turn does, rather than running on from
    the prompt. It then loses the space that SentencePiece puts before a first word.
    """

    prompt: Tokens
    sampling: Sampling
    new_text: bool = False
