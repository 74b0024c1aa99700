"""Every model is adjusted alike, and chance is a fair baseline."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from multiway import TraceNormRegressor, compare
from multiway._evaluation.baselines import FlatLogistic
from multiway.preprocessing import TensorScaler

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3, 4))
AGE = RNG.normal(50, 10, 60)
SITE = np.repeat(["a", "b", "c"], 20)
Y = 0.3 * AGE + X[:, 0, 0] + (SITE == "b") + 0.1 * RNG.normal(size=60)
QUICK = {"cv": 2, "inner_cv": 2, "verbose": 0}


def means(*data, **options):
    result = compare(*data, **QUICK | options)
    return dict(zip(result.models, result.scores.mean(axis=1), strict=True))


def test_all_models_are_adjusted_under_a_named_scorer():
    own = ("own", make_pipeline(TensorScaler(), TraceNormRegressor()))
    models = ["latent", "flat", own, "covariates", "chance"]
    found = means(X, Y - (SITE == "b"), covariates=AGE, models=models, scoring="r2")
    assert min(found["latent"], found["flat"], found["own"]) > 0.99
    alone = cross_val_score(LinearRegression(), AGE[:, None], Y - (SITE == "b"), cv=2).mean()
    assert found["covariates"] == pytest.approx(alone, abs=1e-3)
    assert found["chance"] <= 0


def test_flat_covariates_are_practically_unpenalised():
    labels = AGE + RNG.normal(0, 10, 60) > 50
    flat = FlatLogistic(cv=2).fit(0 * X, labels, covariates=1e-6 * AGE[:, None])
    found = flat.predict_proba(X, covariates=1e-6 * AGE[:, None])
    free = LogisticRegression(C=1e9).fit(AGE[:, None], labels)
    np.testing.assert_allclose(found, free.predict_proba(AGE[:, None]), atol=2e-3)


def test_a_held_out_site_is_scored_whatever_its_name():
    options = {"groups": SITE, "cv": 3, "models": ["covariates", ("own", TraceNormRegressor())]}
    first, renamed = (
        means(X, Y, covariates={"age": AGE, "site": site}, **options)
        for site in (SITE, np.where(SITE == "a", "z", SITE))
    )
    assert first == pytest.approx(renamed, abs=1e-4)


def test_a_model_that_cannot_be_adjusted_is_refused():
    with pytest.raises(ValueError, match="Ridge cannot be adjusted"):
        compare(X, Y, covariates=AGE, models={"ridge": Ridge()})


def test_tensor_targets_keep_their_shape():
    own = ("own", TraceNormRegressor(low_rank_outputs=True))
    result = compare(X, X[:, :2, :2], models=[own, "pca", "chance"], **QUICK)
    assert result.best == "own"
    assert len(result.ranks[0]) == 4


def test_chance_is_one_over_the_number_of_balanced_classes():
    labels, groups = np.arange(54) // 6, np.arange(54) // 3
    assert means(X[:54], labels, groups=groups, models="chance", cv=5) == {
        "chance": pytest.approx(1 / 9)
    }
