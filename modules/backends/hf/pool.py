"""One attention cache for all slots, in cells that any slot may take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...engine.backend import State

# A static cache costs by its length, so it starts at this many cells and doubles.
FIRST_BUCKET = 1024
# Cell 0 takes the tokens that pad a step.
SCRATCH = 0
_FREE = -1


def tag(slot: int, position: int) -> int:
    """One number for both: a token sees the tags from its slot's first up to its own."""
    return (slot << 32) + position


@dataclass
class Layer:
    """Keys and values, each as (heads, cells, width). `reach` is a sliding window, if any."""

    keys: torch.Tensor
    values: torch.Tensor
    reach: int | None


class CellPool:
    def __init__(self, samples: Sequence[Layer], window: int, kind: str) -> None:
        self.kind = kind
        self.layers = [Layer(s.keys[:, :0], s.values[:, :0], s.reach) for s in samples]
        self.tags = torch.empty(0, dtype=torch.int64, device=samples[0].keys.device)
        self._limit = -(-(window + 1) // 64) * 64
        self._free = np.zeros(0, bool)
        self._cells: dict[int, list[int]] = {}
        self._grow(min(FIRST_BUCKET, self._limit))
        self._free[SCRATCH] = False

    def __len__(self) -> int:
        return len(self._free)

    def cells(self, slot: int) -> list[int]:
        return self._cells.setdefault(slot, [])

    def take(self, slot: int, count: int) -> list[int]:
        """The lowest free cells, so that attention need look through few."""
        while len(free := np.flatnonzero(self._free)) < count:
            assert len(self) < self._limit, "The scheduler promised to stay within the window."
            self._grow(min(2 * len(self), self._limit))
        self._free[free[:count]] = False
        taken: list[int] = free[:count].tolist()
        self.cells(slot).extend(taken)
        return taken

    def remove(self, slot: int, start: int, end: int | None = None) -> None:
        if gone := self.cells(slot)[start:end]:
            del self.cells(slot)[start:end]
            self._free[gone] = True
            self.tags[self.index(gone)] = _FREE

    def index(self, cells: Sequence[int]) -> torch.Tensor:
        return torch.tensor(cells, dtype=torch.int64, device=self.tags.device)

    def save(self, slot: int) -> State:
        cells = self.index(self.cells(slot))
        state = np.empty(len(cells) * self._cell_bytes(), np.uint8)
        for tensor, part in self._parts(state):
            part.copy_(tensor.index_select(1, cells))
        return state

    def restore(self, slot: int, state: State) -> bool:
        count, rest = divmod(len(state), self._cell_bytes())
        if rest:
            return False
        cells = self.index(self.take(slot, count))
        for tensor, part in self._parts(state):
            tensor.index_copy_(1, cells, part.to(tensor.device))
        self.tags[cells] = tag(slot, 0) + torch.arange(count, device=cells.device)
        return True

    def _tensors(self) -> list[torch.Tensor]:
        return [tensor for layer in self.layers for tensor in (layer.keys, layer.values)]

    def _cell_bytes(self) -> int:
        return sum(int(tensor.nbytes) // len(self) for tensor in self._tensors())

    def _parts(self, state: State) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each tensor of the pool, with the view of `state` that holds its copy."""
        tensors, count = self._tensors(), len(state) // self._cell_bytes()
        parts = torch.from_numpy(state).split([t.nbytes // len(self) * count for t in tensors])
        return [
            (tensor, part.view(tensor.dtype).view(len(tensor), count, tensor.shape[2]))
            for tensor, part in zip(tensors, parts, strict=True)
        ]

    def _grow(self, size: int) -> None:
        more = size - len(self)
        for layer in self.layers:
            layer.keys = torch.nn.functional.pad(layer.keys, (0, 0, 0, more)).contiguous()
            layer.values = torch.nn.functional.pad(layer.values, (0, 0, 0, more)).contiguous()
        self.tags = torch.nn.functional.pad(self.tags, (0, more), value=_FREE)
        self._free = np.concatenate([self._free, np.ones(more, bool)])
