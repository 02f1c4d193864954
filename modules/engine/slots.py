"""The record of what each of a back end's cache slots holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .reply import Reply


@dataclass
class Slot:
    index: int
    tokens: list[int] = field(default_factory=list)
    reply: Reply | None = None


def shared_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(first), len(second)))
