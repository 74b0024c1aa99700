import numpy as np
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneGroupOut,
    cross_validate,
    permutation_test_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    parametrize_with_checks,
)

import multiway
from multiway.preprocessing import TensorScaler
from tests import oracle

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


# The checks are about the interface, so short searches and loose fits serve.
QUICK = {"alphas": 2, "eps": 0.03, "cv": 2, "tol": 0.01}


@parametrize_with_checks(
    [
        multiway.TraceNormRegressor(),
        multiway.TraceNormClassifier(),
        multiway.TensorRegressor(cv=2),
        multiway.TensorClassifier(cv=2),
        multiway.TensorStackRegressor(cv=2),
        multiway.TensorStackClassifier(cv=2),
        multiway.TraceNormRegressorCV(norm="latent", **QUICK),
        multiway.TraceNormClassifierCV(norm="latent", **QUICK),
        multiway.CPRegressor(),
        multiway.CPClassifier(),
        multiway.TuckerRegressor(),
        multiway.TuckerClassifier(tol=0.01),
        multiway.CPRegressorCV((1, 2), **QUICK),
        multiway.CPClassifierCV((2,), **QUICK),
        multiway.TuckerRegressorCV((1,), **QUICK),
        multiway.TuckerClassifierCV((2,), **QUICK),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


OPTIONS = [
    multiway.TraceNormRegressor(solver="dual_admm"),
    multiway.TraceNormRegressor(loss="huber", tol=0.01),
    multiway.TraceNormRegressor(loss="poisson", tol=0.01),
    multiway.TraceNormRegressor(l1_ratio=0.5, ridge=0.1),
    multiway.TraceNormClassifier(solver="dual_admm", tol=0.01),
    multiway.TraceNormClassifier(loss="hinge", tol=0.01),
    multiway.CPRegressor(solver="alternating"),
    multiway.CPRegressor(1, loss="poisson", tol=0.01),
    multiway.CPClassifier(loss="hinge", tol=0.01),
    multiway.TuckerRegressor(1, loss="huber", tol=0.01),
]


@pytest.mark.parametrize("model", OPTIONS, ids=repr)
def test_what_another_loss_penalty_or_solver_could_break(model):
    """Weights, several outputs and a single feature."""
    check_sample_weight_equivalence_on_dense_data(type(model).__name__, clone(model))

    X = np.random.default_rng(0).normal(size=(30, 4))
    y = X[:, :3].argmax(axis=1) if is_classifier(model) else np.exp(np.outer(X[:, 0], [0.5, 0.3]))
    fitted = clone(model).fit(X, y)
    assert fitted.predict(X).shape == y.shape
    assert fitted.score(X, y) > 0.7
    assert fitted.n_iter_ >= 1
    assert clone(model).fit(X[:, :1], y).predict(X[:, :1]).shape == y.shape


def test_meta_estimators_take_tensors():
    X, y = oracle.make_data("logistic", n_samples=150)
    pipeline = make_pipeline(TensorScaler(), multiway.TraceNormClassifier())
    grid = GridSearchCV(pipeline, {"tracenormclassifier__norm": ["latent", 1]}, cv=3).fit(X, y)
    assert grid.best_score_ > 0.75
    assert CalibratedClassifierCV(pipeline, cv=3).fit(X, y).score(X, y) > 0.8
    assert permutation_test_score(pipeline, X, y, cv=2, n_permutations=9)[2] == 0.1


def test_groups_are_routed_to_the_inner_folds():
    X, y = oracle.make_data("squared", n_samples=80)
    with sklearn.config_context(enable_metadata_routing=True):
        model = multiway.TraceNormRegressorCV(2, cv=LeaveOneGroupOut()).set_fit_request(groups=True)
        found = cross_validate(
            model,
            X,
            y,
            cv=LeaveOneGroupOut(),
            params={"groups": np.arange(80) % 4},
            return_estimator=True,
        )
    columns = found["estimator"][0].cv_results_
    assert sum(name.startswith("split") for name in columns) == 3
