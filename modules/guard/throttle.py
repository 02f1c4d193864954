"""Slowing down whoever guesses at a secret."""

import time
from collections.abc import Callable

_FREE_TRIES = 5
_FIRST_WAIT, _LONGEST_WAIT = 1, 60
_FORGOTTEN_AFTER = 900
_MOST_CLIENTS = 10_000


class Throttle:
    """Success forgives nothing, or a client's good key would let it guess at the admin's."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._failures: dict[str, tuple[int, float]] = {}

    def wait_for(self, client: str) -> float:
        """The seconds until a secret of this client's will be looked at."""
        count, last = self._failures.get(client, (0, 0.0))
        if count < _FREE_TRIES:
            return 0
        wait = min(_FIRST_WAIT << min(count - _FREE_TRIES, 10), _LONGEST_WAIT)
        return max(0.0, last + wait - self._clock())

    def failed(self, client: str) -> None:
        count, last = self._failures.pop(client, (0, 0.0))
        now = self._clock()
        self._failures[client] = (1 if now - last > _FORGOTTEN_AFTER else count + 1), now
        if len(self._failures) > _MOST_CLIENTS:
            del self._failures[next(iter(self._failures))]
