"""The bounds against the theorems written out, and against simulation."""

import itertools

import numpy as np
import pytest

from multiway.norms import dual_norm
from multiway.theory import excess_risk_bound, rademacher_complexity, recommend_norm
from tests.oracle import NORMS, mode_weights


def test_bounds_are_the_theorems():
    n, r, m = np.array([4, 10, 12]), np.array([3, 4, 8]), 50
    plain, scaled = np.sqrt(n) + np.sqrt(n.prod() / n), n + np.sqrt(n.prod())
    union = np.sqrt(2 * np.log(3))
    terms = {
        "overlapped": np.sqrt(r).sum() * plain.min(),
        "latent": np.sqrt(r.min()) * (plain.max() + union),
        "scaled_latent": np.sqrt((r / n).min()) * (scaled.max() + np.sqrt(n.max()) * union),
        "scaled_overlapped": np.sqrt(r / n).sum() * scaled.min(),
        1: np.sqrt(r[1]) * plain[1],
    }
    options = {"coef_norm": 3, "lipschitz": 5, "loss_range": 7, "confidence": 0.9}
    for norm, term in terms.items():
        expected = 2 * 3 * 5 * term / np.sqrt(m) + 2 * 7 * np.sqrt(np.log(2 / 0.1) / (2 * m))
        assert excess_risk_bound(n, r, m, norm=norm, **options) == pytest.approx(expected)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("shape", [(6, 6, 6), (4, 10, 10), (30, 2, 3), (3, 3, 4, 2), (5, 8)])
def test_simulated_complexity_is_under_each_theorems_term(norm, shape):
    # With more samples than entries, the draws of one X are nearly independent.
    X = np.random.default_rng(0).normal(size=(500, *shape))
    radii = [c * np.sqrt(2) for c in mode_weights(norm, shape).values()]
    radius = sum(radii) if "overlapped" in str(norm) else min(radii)
    simulated = 2 * radius * rademacher_complexity(X, norm=norm, n_draws=20, random_state=0)
    sharp, paper = (
        excess_risk_bound(shape, [2] * len(shape), len(X), norm=norm, loss_range=0, sharp=sharp)
        for sharp in (True, False)
    )
    assert sharp / 2 < simulated < sharp <= paper


@pytest.mark.parametrize("norm", ["overlapped", "scaled_latent"])
def test_complexity_is_the_mean_over_all_signs(norm):
    X = np.random.default_rng(0).normal(size=(3, 3, 2, 3)) + 1
    sums = np.tensordot(list(itertools.product([-1, 1], repeat=3)), X, 1)
    exact = np.mean([dual_norm(total, norm) for total in sums]) / 3
    estimate = rademacher_complexity(X, norm=norm, n_draws=1000, random_state=0)
    assert estimate == pytest.approx(exact, rel=0.03)


def test_complexity_has_the_units_of_x_and_survives_sums_of_zero():
    X = np.stack([np.arange(12, dtype=np.uint8).reshape(2, 3, 2)] * 2)
    options = {"norm": "overlapped", "n_draws": 10, "random_state": 0}
    value = rademacher_complexity(X, **options)
    assert 0 < value < dual_norm(X[0], "overlapped")
    assert rademacher_complexity(X * 1e-9, **options) * 1e9 == pytest.approx(value, rel=1e-3)


def test_complexity_is_the_same_at_every_call():
    X = np.random.default_rng(0).normal(size=(20, 3, 4))
    assert rademacher_complexity(X) == rademacher_complexity(X)


def test_equal_models_have_equal_bounds():
    matrix = [excess_risk_bound((5, 8), (2, 3), 50, norm=norm) for norm in NORMS]
    assert matrix == pytest.approx([excess_risk_bound((5, 1, 8), (2, 1, 2), 50)] * len(NORMS))
    problem = (4, 5, 6), (2, 3, 4), 50
    alone = excess_risk_bound(*problem, mode_weights=(None, 7, None))
    assert alone == pytest.approx(excess_risk_bound(*problem, norm=1))


@pytest.mark.parametrize(
    ("shape", "ranks", "expected"),
    [
        ((10, 10, 10), (3, 3, 3), "scaled_overlapped"),
        ((10, 10, 10), (3, 5, 8), "scaled_latent"),
        ((4, 10, 10), (3, 4, 8), "scaled_latent"),
        ((4, 10, 10), (1, 8, 8), "latent"),
        ((5, 8), (2, 2), "scaled_latent"),
    ],
)
def test_recommendation(shape, ranks, expected):
    assert recommend_norm(shape, ranks) == expected
    bounds = {n: excess_risk_bound(shape, ranks, 9, norm=n, sharp=True) for n in NORMS[:4]}
    assert bounds[expected] == pytest.approx(min(bounds.values()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": 4}, "shape must be a sequence"),
        ({"shape": (4, 2.5)}, "Each of shape"),
        ({"ranks": (2,)}, "one value per mode"),
        ({"ranks": (0, 2)}, "Each of ranks"),
        ({"ranks": (5, 2)}, "Mode 0 has size 4"),
        ({"n_samples": 0}, "n_samples"),
        ({"norm": "auto"}, "norm must"),
        ({"coef_norm": -1}, "coef_norm"),
        ({"lipschitz": np.inf}, "lipschitz"),
        ({"loss_range": -1}, "loss_range"),
        ({"confidence": 95}, "confidence"),
        ({"sharp": "yes"}, "sharp"),
    ],
)
def test_bad_bound_input(change, message):
    with pytest.raises(ValueError, match=message):
        excess_risk_bound(**{"shape": (4, 5), "ranks": (2, 2), "n_samples": 9} | change)


def test_bad_complexity_input():
    with pytest.raises(ValueError, match="NaN"):
        rademacher_complexity(np.full((3, 2, 2), np.nan))
    with pytest.raises(ValueError, match="n_draws"):
        rademacher_complexity(np.ones((3, 2, 2)), n_draws=0)
