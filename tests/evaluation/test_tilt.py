"""Holding out a group neither sinks the score nor lets the held-out labels raise it."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    LeaveOneGroupOut,
    LeaveOneOut,
    TimeSeriesSplit,
    cross_val_predict,
)

from multiway import evaluate

PERSON = np.repeat(np.arange(6), 5)


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (PERSON % 2, {"groups": PERSON}),
        (np.arange(30) < 9, {"cv": LeaveOneOut()}),
        (np.arange(30) < 15, {"cv": LeaveOneOut()}),
        (np.arange(60) % 9 == 0, {}),
        (np.arange(27) // 9, {"groups": np.arange(27) // 3, "cv": LeaveOneGroupOut()}),
        (np.tile(PERSON % 2, 2), {"groups": np.tile(PERSON, 2), "within": np.arange(60) // 30}),
    ],
)
def test_a_model_of_the_class_shares_scores_at_chance(y, options):
    result = evaluate(DummyClassifier(), noise(0, len(y), 2), y, scoring="neg_log_loss", **options)
    assert result.is_levelled
    assert result.score == pytest.approx(result.chance, abs=0.002)
    for name in ("accuracy", "balanced_accuracy", "roc_auc"):
        assert result.measures[name].value == pytest.approx(result.measures[name].chance)


def test_shuffles_are_levelled_too():
    options = {"groups": PERSON, "scoring": "roc_auc", "permutations": 5}
    result = evaluate(DummyClassifier(), noise(0, 30, 2), PERSON % 2, **options)
    assert result.null_scores.tolist() == [0.5] * 5


@pytest.mark.parametrize(
    "model",
    [
        RidgeClassifier(),
        RidgeClassifier(fit_intercept=False),
        LogisticRegression(C=1e-4, class_weight="balanced"),
    ],
)
def test_noise_scores_at_chance_whether_or_not_a_model_follows_the_tilt(model):
    options = {"groups": PERSON, "scoring": "roc_auc"}
    scores = [evaluate(model, noise(k, 30, 300), PERSON % 2, **options).score for k in range(8)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.1)


def test_an_effect_survives_sites_with_opposite_shares():
    site = np.repeat([0, 1], 300)
    y = (np.arange(600) % 10 == 0) != site
    X = noise(0, 600, 1) + 0.8 * y[:, None]
    result = evaluate(LinearDiscriminantAnalysis(), X, y, groups=site, scoring="roc_auc")
    assert result.score == pytest.approx(0.714, abs=0.05)


@pytest.mark.parametrize("options", [{"groups": PERSON}, {"cv": LeaveOneOut()}])
def test_a_mean_scores_at_chance_and_a_perfect_model_stays_perfect(options):
    y = noise(1, 6, 2)[PERSON] * [1, 100]
    assert evaluate(DummyRegressor(), y, y, **options).score == pytest.approx(0, abs=1e-12)
    assert evaluate(LinearRegression(), y, y, **options).score == pytest.approx(1)


@pytest.mark.parametrize(
    "model", [Ridge(1e6, fit_intercept=False), KernelRidge(kernel="rbf", gamma=9)]
)
def test_a_model_that_ignores_its_training_mean_gains_nothing(model):
    y = noise(1, 6)[PERSON]
    result = evaluate(model, noise(0, 30, 20), y - y.mean(), groups=PERSON)
    assert result.is_levelled
    assert result.score == pytest.approx(0, abs=1e-3)


def test_a_forecast_learns_nothing_of_the_later_mean():
    y = np.arange(30.0)
    result = evaluate(DummyRegressor(), y[:, None], y, cv=TimeSeriesSplit(2))
    assert result.predictions[10:].tolist() == [4.5] * 10 + [9.5] * 10


def test_stratified_folds_keep_all_their_samples():
    X, y = noise(0, 28, 3), np.arange(28) % 4
    result = evaluate(RidgeClassifier(), X, y)
    expected = cross_val_predict(RidgeClassifier(), X, y, method="decision_function")
    np.testing.assert_allclose(result.decisions, expected)
