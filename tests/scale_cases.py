"""Models and data that every way of holding X is tested on."""

import numpy as np
import pytest
from sklearn.base import clone

import multiway
from tests import oracle
from tests.helpers import assert_close

TIGHT = {"tol": 1e-8}
MODELS = {
    "latent": ("logistic", multiway.TraceNormClassifier(**TIGHT)),
    "overlapped": ("multi_target", multiway.TraceNormRegressor(norm="overlapped", **TIGHT)),
    "multinomial": ("multinomial", multiway.TraceNormClassifier(ridge=0.1, **TIGHT)),
    "sparse": ("squared", multiway.TraceNormRegressor(l1_ratio=0.3, loss="huber", **TIGHT)),
    "hinge": ("logistic", multiway.TraceNormClassifier(loss="hinge", ridge=0.1, **TIGHT)),
    "counts": ("logistic", multiway.TraceNormRegressor(loss="poisson", **TIGHT)),
    "cv": ("logistic", multiway.TraceNormClassifierCV(4, eps=0.1, scoring="roc_auc", **TIGHT)),
    "cp": ("squared", multiway.CPRegressor(**TIGHT)),
    "tucker": ("multinomial", multiway.TuckerClassifier(**TIGHT)),
    "cp cv": ("squared", multiway.CPRegressorCV((1, 4), alphas=2, eps=0.1, cv=2, **TIGHT)),
}
SIZES = {"wide": ((5, 4, 3), 30), "tall": ((3, 2, 3), 60)}
CASES = [(name, list(SIZES)[index % 2]) for index, name in enumerate(MODELS)]


def data(name, size):
    X, y = oracle.make_data(MODELS[name][0], *SIZES[size])
    covariates = np.random.default_rng(1).normal(size=(len(X), 1))
    return (X + 3).astype(np.float32), y, covariates


def assert_same_fit(name, size, convert, **parameters):
    """Fit and predict from `convert(X)`, and compare with the same from memory."""
    X, y, covariates = data(name, size)
    model = MODELS[name][1]
    expected = clone(model).fit(X, y, covariates=covariates)
    found = clone(model).set_params(**parameters).fit(held := convert(X), y, covariates=covariates)
    assert found.alpha_ == pytest.approx(expected.alpha_, rel=1e-6)
    gaps = [getattr(each, "dual_gap_", 1e-6 * each.objective_) for each in (found, expected)]
    assert gaps[0] <= 1e-6 * found.objective_
    assert found.objective_ == pytest.approx(expected.objective_, abs=sum(gaps), rel=1e-9)
    assert type(found.coef_) is np.ndarray
    assert_close(found.coef_, expected.coef_, 1e-2)
    predict = getattr(found, "decision_function", found.predict)
    assert_close(predict(held, covariates=covariates), predict(X, covariates=covariates), 1e-12)
    if hasattr(expected, "cv_results_"):
        scores = [each.cv_results_["mean_test_score"] for each in (found, expected)]
        assert_close(*scores, 1e-2)


def assert_same_default_model(convert, **parameters):
    """Fit `convert(X)`, with samples and entries enough for subspaces, and compare with memory."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(340, 16, 20)).astype(np.float32).cumsum(axis=2)
    y = X[:, :2, 5].sum(axis=1) - X[:, :2, 12].sum(axis=1) + rng.normal(size=340) > 0
    expected = multiway.TensorClassifier(cv=2).fit(X, y)
    model = multiway.TensorClassifier(cv=2, **parameters).fit(convert(X), y)
    assert model.n_iter_ > 1
    assert model.description_ == expected.description_
    assert_close(model.coef_, expected.coef_, 1e-2)
