import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modules.core.errors import EngineError
from modules.core.settings import Sampling
from modules.engine.candidates import Candidates, largest
from modules.engine.sampler import Sampler


def odds(logits, history=(), **settings):
    pool = Sampler(Sampling(**settings), len(logits)).candidates(np.float32(logits), history)
    probabilities = np.zeros(len(logits))
    probabilities[pool.ids] = pool.weights() / pool.weights().sum()
    return probabilities


@pytest.mark.parametrize("size", [50, 49_153])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"top_k": 40},
        {"top_p": 0.9},
        {"min_p": 0.05},
        {"typical_p": 0.8},
        {"repetition_penalty": 1.3, "temperature": 0.7},
        {"temperature": 1.4, "top_k": 300, "top_p": 0.95, "typical_p": 0.9, "min_p": 0.02},
    ],
    ids=str,
)
def test_the_odds_are_those_of_transformers(settings, size):
    import torch
    import transformers as t

    stages = {
        "repetition_penalty": t.RepetitionPenaltyLogitsProcessor,
        "temperature": t.TemperatureLogitsWarper,
        "top_k": t.TopKLogitsWarper,
        "top_p": t.TopPLogitsWarper,
        "typical_p": t.TypicalLogitsWarper,
        "min_p": t.MinPLogitsWarper,
    }
    logits = np.random.default_rng(size).normal(0, 3, size)
    history = [int(logits.argmax()), int(logits.argmin()), 7, 7]
    scores = torch.tensor(np.float32([logits]))
    for name, stage in stages.items():
        if name in settings:
            scores = stage(settings[name])(torch.tensor([history]), scores)
    assert np.abs(odds(logits, history, **settings) - scores.softmax(-1)[0].numpy()).sum() < 1e-3


def test_presence_and_frequency_look_back_over_the_range():
    settings = {"presence_penalty": 0.5, "frequency_penalty": 1, "repetition_penalty_range": 3}
    assert odds([0, 0, 0], [0, 1, 2, 2], **settings) == pytest.approx(odds([0, -1.5, -2.5]))


def test_bias_shifts_and_bans():
    assert odds([500, 0, 0], logit_bias={0: -100, 1: 1}) == pytest.approx([0, *odds([1, 0])])


@pytest.mark.parametrize(
    "settings", [{"temperature": 0}, {"temperature": 1e-30}, {"top_p": 0}, {"min_p": 1}]
)
def test_the_edges_leave_the_best_token(settings):
    assert odds([1, 3, 2, -np.inf], **settings).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("logits", [[0, np.nan], [-np.inf, -np.inf], [np.inf, 0]])
def test_unusable_logits_are_explained(logits):
    with pytest.raises(EngineError, match="no usable score"):
        odds(logits)


@given(st.integers(0, 99), st.integers(1, 60), st.integers(1, 20_000))
def test_largest_is_a_stable_sort(seed, count, size):
    values = np.random.default_rng(seed).integers(0, 500, size).astype(np.float32)
    assert largest(values, count).tolist() == np.argsort(-values, kind="stable")[:count].tolist()


def test_each_token_gets_its_share_of_the_unit_interval():
    logits = np.full(1000, -np.inf, np.float32)
    logits[[3, 255, 256, 998]] = np.log([0.1, 0.2, 0.3, 0.4])
    pool = Candidates(np.arange(1000), logits)
    drawn = [pool.draw((step + 0.5) / 100) for step in range(100)]
    assert drawn == [3] * 10 + [255] * 20 + [256] * 30 + [998] * 40
    assert (pool.draw(0), pool.draw(np.nextafter(1, 0))) == (3, 998)


def test_a_seed_repeats_and_no_seed_does_not():
    def draw(seed):
        sampler = Sampler(Sampling(seed=seed), 1000)
        return [sampler.sample(np.zeros(1000, np.float32), []) for _ in range(8)], sampler.seed

    tokens, seed = draw(-1)
    assert draw(seed)[0] == tokens != draw(-1)[0]
