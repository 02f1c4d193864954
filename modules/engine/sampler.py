"""The one sampler. A setting is a field of Sampling and a function here."""

import math
import secrets
from collections.abc import Sequence

import numpy as np

from ..core.errors import EngineError
from ..core.settings import Sampling
from .backend import Logits
from .candidates import Candidates, largest, nucleus

_BAN = -100
# Below this, dividing by the temperature could overflow, and the choice is all but certain.
_GREEDY_BELOW = 1e-4


def logit_bias(logits: Logits, settings: Sampling, _history: Sequence[int]) -> None:
    for token, bias in settings.logit_bias.items():
        logits[token] += -math.inf if bias <= _BAN else bias


def penalties(logits: Logits, settings: Sampling, history: Sequence[int]) -> None:
    scale = settings.repetition_penalty
    if scale == 1 and not settings.presence_penalty and not settings.frequency_penalty:
        return
    seen, counts = np.unique(history[-settings.repetition_penalty_range :], return_counts=True)
    seen, counts = (
        each[: np.searchsorted(seen, len(logits))] for each in (seen, counts)
    )  # No pictures.
    scaled = np.where(logits[seen] > 0, logits[seen] / scale, logits[seen] * scale)
    logits[seen] = scaled - settings.presence_penalty - settings.frequency_penalty * counts


def top_k(pool: Candidates, settings: Sampling) -> Candidates:
    if settings.temperature < _GREEDY_BELOW:
        return pool.keep(np.array([pool.logits.argmax()]))
    if not 0 < settings.top_k < len(pool):
        return pool
    return pool.keep(largest(pool.logits, settings.top_k))


def temperature(pool: Candidates, settings: Sampling) -> Candidates:
    if settings.temperature == 1 or len(pool) == 1:
        return pool
    return Candidates(pool.ids, pool.logits / settings.temperature)


def top_p(pool: Candidates, settings: Sampling) -> Candidates:
    if settings.top_p == 1:
        return pool
    return pool.keep(nucleus(pool.logits, pool.weights(), settings.top_p))


def typical_p(pool: Candidates, settings: Sampling) -> Candidates:
    if settings.typical_p == 1:
        return pool
    pool = pool.keep(np.flatnonzero(np.isfinite(pool.logits)))
    weights = pool.weights()
    # Surprise differs from the entropy by as much as a logit differs from the expected logit.
    expected = (weights * pool.logits).sum() / weights.sum()
    return pool.keep(nucleus(-np.abs(pool.logits - expected), weights, settings.typical_p))


def min_p(pool: Candidates, settings: Sampling) -> Candidates:
    if not settings.min_p:
        return pool
    return pool.keep((pool.logits >= pool.peak() + math.log(settings.min_p)).nonzero()[0])


ADJUSTMENTS = (logit_bias, penalties)
# text-generation-webui's order, so that its presets mean the same here. Top-k and temperature
# commute, so top-k goes before these and spares the rest the whole vocabulary.
FILTERS = (temperature, top_p, typical_p, min_p)


class Sampler:
    """Draws one reply's tokens, using one random number for each."""

    def __init__(self, settings: Sampling, vocabulary_size: int) -> None:
        self.seed = secrets.randbits(32) if settings.seed < 0 else settings.seed
        self._settings = settings
        self._random = np.random.default_rng(self.seed)
        self._all_ids = np.arange(vocabulary_size)

    def sample(self, logits: Logits, history: Sequence[int]) -> int:
        return self.candidates(logits, history).draw(self._random.random())

    def candidates(self, logits: Logits, history: Sequence[int]) -> Candidates:
        """What the settings leave to choose from. It writes to `logits`."""
        for adjust in ADJUSTMENTS:
            adjust(logits, self._settings, history)
        pool = top_k(Candidates(self._all_ids, logits), self._settings)
        if not (len(pool) and math.isfinite(pool.peak())):
            raise EngineError(
                "The model gave no usable score for any token. Check the logit bias; if there is "
                "none, its weights are damaged or overflow on this device, so try it on the CPU."
            )
        for narrow in FILTERS:
            pool = narrow(pool, self._settings)
        return pool
