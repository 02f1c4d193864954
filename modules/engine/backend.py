"""The seam between the decode loop and a library that runs models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..core.models import ModelInfo
from ..core.progress import OnProgress
from ..core.settings import LoadOptions

Logits = NDArray[np.float32]


@dataclass(frozen=True)
class Chunk:
    """Tokens to append to a slot's cache at `position`, with logits for the last few of them."""

    slot: int
    position: int
    tokens: Sequence[int]
    logits_wanted: int


class Tokenizer(Protocol):
    """Safe to call from any thread, also during a forward pass."""

    def encode(self, text: str, *, literal: bool) -> list[int]:
        """The tokens of `text` with none added. If `literal`, none of them is a control token."""

    def piece(self, token: int) -> bytes:
        """What `token` adds to a text: perhaps part of a character, and nothing if it controls."""


class Runner(Protocol):
    """A model and its cache. It knows how long each slot is, but not which tokens are in it."""

    def forward(self, chunks: Sequence[Chunk]) -> Logits:
        """One row for each wanted logit, in order. The caller may write to them until next time."""

    def truncate(self, slot: int, length: int) -> int:
        """Cut a slot to `length` tokens and return how many it really kept, which may be fewer."""


@dataclass(frozen=True)
class Backend:
    info: ModelInfo
    tokenizer: Tokenizer
    runner: Runner


BackendFactory = Callable[[Path, LoadOptions, OnProgress], Backend]
