"""A strong covariate must predict shuffled times and counts as well as the true ones."""

import numpy as np

from multiway import survival_target
from multiway._data.wrapping import wrap
from multiway._evaluation.shuffling import Shuffler
from multiway._fitting.observations import Observations
from multiway._fitting.task import REGRESSION, SURVIVAL

N = 100


def leads(task, draw, score):
    """Return how far the true outcome's score is above its shuffles', in each of some studies."""
    rng, gaps = np.random.default_rng(0), []
    for seed in range(15):
        age = rng.normal(size=N)
        observed = Observations.read(wrap(np.zeros((N, 1))), draw(rng, age), task, covariates=age)
        shuffles = Shuffler(observed, counts=task.is_numeric).draw(19, np.random.RandomState(seed))
        assert np.mean([y != observed.y for y in shuffles]) > 0.3
        gaps.append(score(observed.y, age) - np.mean([score(y, age) for y in shuffles]))
    return gaps


def test_shuffled_survival_times_keep_their_tie():
    def draw(rng, age):
        time, end = rng.exponential(np.exp(-1.5 * age)), rng.exponential(2 * np.exp(0.45 * age))
        return survival_target(np.minimum(time, end), time < end)

    gaps = leads(SURVIVAL, draw, lambda y, age: SURVIVAL.concordance(y, age, None))
    assert abs(np.mean(gaps)) < 0.006


def test_shuffled_counts_keep_their_tie():
    gaps = leads(
        REGRESSION,
        lambda rng, age: rng.poisson(np.exp(1.25 * age)),
        lambda y, age: np.corrcoef(y, np.exp(1.25 * age))[0, 1] ** 2,
    )
    assert abs(np.mean(gaps)) < 0.005
