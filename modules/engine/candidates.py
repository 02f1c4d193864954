"""The tokens still in the running, and ways to rank them without sorting a whole vocabulary."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .backend import Logits

Indices = NDArray[np.intp]

_BLOCK = 256


@dataclass(frozen=True)
class Candidates:
    ids: Indices
    logits: Logits

    def __len__(self) -> int:
        return len(self.ids)

    def keep(self, chosen: Indices) -> Self:
        return type(self)(self.ids[chosen], self.logits[chosen])

    def weights(self) -> Logits:
        """Probabilities, but for a common factor."""
        weights: Logits = np.exp(self.logits - self.logits.max())
        return weights

    def draw(self, uniform: float) -> int:
        """The token that a number from [0, 1) lands on. Blocks spare a long running sum."""
        weights = self.weights()
        starts = np.arange(0, len(weights), _BLOCK)
        block, uniform = _land(np.add.reduceat(weights, starts), uniform)
        offset, _ = _land(weights[starts[block] : starts[block] + _BLOCK], uniform)
        return int(self.ids[starts[block] + offset])


def _land(weights: Logits, uniform: float) -> tuple[int, float]:
    """Which weight `uniform` falls in, never an empty one, and how far into it."""
    edges = np.cumsum(weights, dtype=np.float64)
    point = min(uniform * edges[-1], np.nextafter(edges[-1], 0))
    index = int(edges.searchsorted(point, side="right"))
    return index, (point - (edges[index - 1] if index else 0.0)) / float(weights[index])


def largest(values: Logits, count: int) -> Indices:
    """Where the `count` largest values are, largest first, the earlier of equal ones first."""
    if count * _BLOCK < len(values):
        # `count` blocks each hold a value of at least this floor, so nothing below it is needed.
        peaks = np.maximum.reduceat(values, np.arange(0, len(values), _BLOCK))
        floor = np.partition(peaks, -count)[-count]
    else:
        floor = np.partition(values, -count)[-count] if count < len(values) else -np.inf
    near = np.flatnonzero(values >= floor)
    return near[np.argsort(-values[near], kind="stable")[:count]]


def nucleus(merit: Logits, weights: Logits, share: float) -> Indices:
    """The fewest entries, best `merit` first, whose weights reach `share` of the total."""
    needed = share * float(weights.sum())
    count = 64
    while True:
        best = largest(merit, count)
        reached = np.cumsum(weights[best], dtype=np.float64)
        if reached[-1] >= needed or count >= len(merit):
            return best[: reached.searchsorted(needed) + 1]
        count *= 16
