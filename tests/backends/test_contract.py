"""What the scheduler relies on, over the scripted back end and both real ones."""

import numpy as np
import pytest

from modules.engine.backend import Chunk
from modules.engine.slots import shared_prefix

KINDS = ("grouped", "sliding", "recurrent")
NAMES = [f"{engine}:{kind}" for engine in ("hf", "gguf") for kind in KINDS]
NAMES += ["scripted:grouped", "scripted:recurrent"]


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@pytest.fixture
def backend(open_backend, name):
    return open_backend(name)


def words(seed, count):
    return np.random.default_rng(seed).integers(3, 250, count).tolist()


def read(backend, tokens, start=0, step=64, slot=0):
    """Put tokens[start:] into a slot, and return the logits after the last."""
    for at in range(start, len(tokens), step):
        wanted = int(at + step >= len(tokens))
        rows = backend.runner.forward([Chunk(slot, at, tokens[at : at + step], wanted)])
        assert len(rows) == wanted
    return rows[0].copy()


def fresh(backend, tokens, step=64):
    assert backend.runner.truncate(0, 0) == 0
    return read(backend, tokens, step=step)


def alike(first, second):
    """Equal but for rounding, measured against the spread of the likely logits."""
    likely = second > second.max() - 50
    return np.abs(first - second).max() < 0.1 * second[likely].std()


def test_logits_are_one_float32_row_for_each_wanted_token(backend):
    backend.runner.truncate(0, 0)
    rows = backend.runner.forward([Chunk(0, 0, words(0, 9), 3)]).copy()
    assert rows.dtype == np.float32
    assert rows.shape == (3, backend.info.vocabulary.size)
    for row, length in zip(rows, (7, 8, 9), strict=True):
        assert alike(row, fresh(backend, words(0, 9)[:length]))


def test_the_tolerance_notices_one_changed_token(backend):
    tokens = words(1, 40)
    assert not alike(fresh(backend, tokens), fresh(backend, [*tokens[:-2], 251, tokens[-1]]))


@pytest.mark.parametrize("step", [1, 7])
def test_chunked_equals_whole(backend, step):
    tokens = words(2, 50)
    assert alike(fresh(backend, tokens, step), fresh(backend, tokens))


@pytest.mark.parametrize(("a", "b"), [(5, 4), (40, 30), (300, 600)])
def test_a_reused_cache_gives_the_logits_of_a_fresh_one(backend, a, b):
    start, first, second = words(3, a), words(4, b), words(5, 3)
    edited = [*start[: a // 2], 251, *start[a // 2 + 1 :], *first]
    prompts = [start + first, start + second, start + second, start + second + second, edited]
    expected = [fresh(backend, prompt) for prompt in prompts]
    held = []
    for prompt, logits in zip(prompts, expected, strict=True):
        shared = shared_prefix(held, prompt[:-1])
        kept = backend.runner.truncate(0, shared)
        assert 0 <= kept <= shared
        assert alike(read(backend, prompt, kept), logits)
        held = prompt


def test_a_cache_can_always_be_extended_and_attention_can_rewind(backend, name):
    fresh(backend, words(6, 12))
    assert backend.runner.truncate(0, 12) == 12
    assert backend.runner.truncate(0, 5) == (0 if name.endswith("recurrent") else 5)
