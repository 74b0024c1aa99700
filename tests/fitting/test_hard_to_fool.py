"""Ordinary slips and small studies, which must not lead the default model astray."""

import numpy as np
import pytest

from multiway import TensorClassifier, TensorRegressor
from multiway._base.warnings import LeftOutSamplesWarning
from multiway.metrics import cosine_similarity

pytestmark = [
    pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning"),
    pytest.mark.filterwarnings("error::multiway._base.warnings.LeftOutSamplesWarning"),
]


def linear(n_samples, shape=(5, 6), noise=0.7):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n_samples, *shape))
    return X, X[:, 1, :4].sum(axis=1) + noise * rng.normal(size=n_samples)


def confidence(model, X):
    return model.predict_proba(X).max(axis=1).mean()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("unit", [1e-1, 1e-2, 1e-5])
def test_signal_is_found_in_any_entries_of_a_smaller_unit(share, unit):
    rng, y = np.random.default_rng(0), np.arange(500) % 2
    is_small = rng.random((10, 12)) < share
    X = rng.normal(size=(500, 10, 12)) + 4 * y[:, None, None] * is_small / is_small.sum() ** 0.5
    X *= np.where(is_small, unit, 1)
    assert TensorClassifier().fit(X[:120], y[:120]).score(X[120:], y[120:]) > 0.88


def test_an_entry_that_varied_once_is_not_amplified():
    X, y = linear(600)
    X *= np.logspace(-2, 2, 30).reshape(5, 6)[::-1]
    X[:, 4, 5], X[7, 4, 5], X[100:, 4, 5] = 0, 1e-6, 1
    assert TensorRegressor().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.75


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize(
    ("offset", "rows", "factor"), [(0, [4], 20), (0, [4, 9, 60], 1e6), (50, range(4, 24), 1e-3)]
)
def test_samples_in_another_unit_are_named_and_left_out(has_classes, offset, rows, factor):
    X, y = linear(100)
    model, y = (TensorClassifier(), y > 0) if has_classes else (TensorRegressor(), y)
    X += offset
    expected = model.fit(X, y, sample_weight=~np.isin(np.arange(100), rows)).coef_
    X[rows] *= factor
    with pytest.warns(LeftOutSamplesWarning, match=r"leaves out samples? 4\b"):
        assert cosine_similarity(model.fit(X, y).coef_, expected) > 0.97
    assert np.linalg.norm(model.coef_) == pytest.approx(np.linalg.norm(expected), rel=0.2)


def test_a_wild_entry_is_named_by_the_users_own_row():
    X, y = linear(600)
    X[30, 0, 0] = 9999
    with pytest.warns(LeftOutSamplesWarning, match="sample 30,"):
        model = TensorRegressor().fit(X[:100], y[:100], sample_weight=np.arange(100) > 9)
    assert model.score(X[100:], y[100:]) > 0.8


def test_a_large_sample_is_kept_if_its_target_accounts_for_it():
    X, y = linear(100, noise=0.1)
    X[:5], y[:5] = 30 * X[:5], 30 * np.sign(y[:5]) * 3
    X[:5, 1, :4] = y[:5, None] / 4
    assert TensorRegressor().fit(X, y).score(X, y) > 0.99
    X[:5] = abs(X[:5])
    assert TensorClassifier().fit(X, np.arange(100) < 5).predict(X[:5]).all()


@pytest.mark.parametrize("sizes", [(197, 3), (185, 8, 7), (160, 20, 20)])
def test_a_dominant_group_leaves_probabilities_calibrated(sizes):
    X, y = linear(1200, noise=0.4)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    model = TensorClassifier().fit(X[:200], y[:200] > 0, groups=groups)
    assert confidence(model, X[200:]) == pytest.approx(model.score(X[200:], y[200:] > 0), abs=0.1)


def test_a_dominant_group_does_not_shrink_a_regression():
    X, y = linear(1200)
    model = TensorRegressor().fit(X[:200], y[:200], groups=np.arange(200) < 5)
    assert model.score(X[200:], y[200:]) > 0.85


@pytest.mark.parametrize("n_samples", [8, 12, 15])
def test_a_few_samples_of_noise_give_no_confidence(n_samples):
    rng, y = np.random.default_rng(n_samples), np.arange(n_samples) % 2
    new = rng.normal(size=(300, 4, 7))
    models = (TensorClassifier(cv=4).fit(rng.normal(size=(n_samples, 4, 7)), y) for _ in range(15))
    assert max(confidence(model, new) for model in models) < 0.8


def test_a_dozen_clear_samples_are_still_told_apart():
    y = np.arange(312) % 3 == 0
    X = linear(312)[0] + 3 * y[:, None, None]
    model = TensorClassifier(cv=4).fit(X[:12], y[:12])
    assert model.score(X[12:], y[12:]) > 0.97
    assert confidence(model, X[12:]) > 0.7


def test_a_site_that_lies_far_off_is_kept_if_it_is_a_covariate_or_half_of_the_groups():
    X, y = linear(500, noise=0.3)
    site = 1.0 * (np.arange(500) % 5 == 0)[:, None]
    X += 20 * site[:, :, None]
    model = TensorRegressor().fit(X[:200], y[:200], covariates=site[:200])
    assert model.score(X[200:], y[200:], covariates=site[200:]) > 0.8
    assert TensorRegressor().fit(X, y, groups=site[:, 0]).coef_.any()


def test_bursts_in_one_class_are_signal():
    X, y = linear(600)[0], np.arange(600) % 4 == 0
    X[::12] += 15
    assert TensorClassifier().fit(X[:240], y[:240]).predict(X[240::12]).all()


def test_a_far_sample_is_found_among_targets_that_are_mostly_zero():
    X, y = linear(100)
    y = np.maximum(y - 2, 0)
    X[y.argmax()] *= 1000
    with pytest.warns(LeftOutSamplesWarning, match=f"sample {y.argmax()},"):
        TensorRegressor().fit(X, y)


@pytest.mark.parametrize(("n_patterns", "strength"), [(3, 0.5), (10, 3), (50, 3)])
def test_strong_patterns_across_the_modes_do_not_hide_the_signal(n_patterns, strength):
    (X, y), rng = linear(800, (18, 20)), np.random.default_rng(0)
    amounts = strength * rng.normal(size=(800, n_patterns)) * np.geomspace(1, 0.3, n_patterns)
    X += np.tensordot(amounts, rng.normal(size=(n_patterns, 18, 20)), 1)
    assert TensorRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.5
