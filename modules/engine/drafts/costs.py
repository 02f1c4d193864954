"""What a step costs on this machine by its number of tokens, and so how long a draft pays."""

import bisect
import statistics
from collections import deque
from collections.abc import Callable, Sequence

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_SAMPLES = 5
_RETRY_EVERY = 500
# The chances are estimates, so a draft must promise more than to break even.
_MARGIN = 1.05


class StepCosts:
    """Costs are in single steps. Medians, since one step can hit a page fault or a busy core."""

    def __init__(self) -> None:
        self._singles: deque[float] = deque(maxlen=_SAMPLES)
        self._samples = {size: deque([_hope(size)], maxlen=_SAMPLES) for size in SIZES}
        self._costs = {size: _hope(size) for size in SIZES}
        self._steps = 0

    @property
    def single_seconds(self) -> float | None:
        return statistics.median(self._singles) if self._singles else None

    def of(self, tokens: int) -> float:
        size = _size(tokens)
        return self._costs[size] * max(1, tokens / size)

    def learn(self, tokens: int, seconds: float, *, drafted: bool) -> None:
        if not drafted:
            self._singles.append(seconds / self.of(tokens))
        elif tokens <= SIZES[-1] and (single := self.single_seconds):
            self._add(_size(tokens), seconds / single)
        self._steps += 1
        # A size that was timed at a bad moment would never be tried again.
        if self._steps % _RETRY_EVERY == 0:
            for size in SIZES:
                self._add(size, _hope(size))

    def _add(self, size: int, cost: float) -> None:
        self._samples[size].append(cost)
        self._costs[size] = max(1, statistics.median(self._samples[size]))


def best_length(
    writers: int, chances: Sequence[float], cost: Callable[[int], float], each: float = 0.0
) -> int:
    """How many of these guesses, likeliest first, give the most tokens for the time.

    `each` is what it costs to make one guess.
    """
    best, best_rate, expected = 0, _MARGIN * writers / cost(writers), float(writers)
    for count, chance in enumerate(chances, start=1):
        expected += chance
        if (rate := expected / (cost(writers + count) + each * count)) > best_rate:
            best, best_rate = count, rate
    return best


def _size(tokens: int) -> int:
    return SIZES[min(bisect.bisect_left(SIZES, tokens), len(SIZES) - 1)]


def _hope(size: int) -> float:
    return 1 + 0.12 * (size - 1)
