"""An offset has a coefficient of 1 in every model; a missing covariate gets its training mean."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import multiway
from multiway import TensorRegressor, TraceNormRegressor, compare, evaluate, inspection

RNG = np.random.default_rng(0)
X, OFFSET, AGE = RNG.normal(size=(240, 2, 3)), RNG.normal(size=240), RNG.normal(size=240)
Z = 0.4 * X[:, 0].sum(axis=1) + OFFSET
COUNTS, SIDES = RNG.poisson(np.exp(Z)), Z + RNG.logistic(size=240) > 0


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (TraceNormRegressor(1e-7, loss="poisson", tol=1e-9), COUNTS, sm.families.Poisson()),
        (multiway.CPRegressor(alpha=1e-8, loss="poisson"), COUNTS, sm.families.Poisson()),
        (multiway.TraceNormClassifier(1e-7, tol=1e-9), SIDES, sm.families.Binomial()),
        (TraceNormRegressor(1e-7, tol=1e-9), Z + AGE, sm.families.Gaussian()),
    ],
)
def test_without_a_penalty_it_is_statsmodels_fit(model, y, family):
    design = sm.add_constant(X.reshape(240, -1))
    theirs = sm.GLM(1.0 * y, design, family, offset=OFFSET).fit()
    model.fit(X, y, offset=OFFSET)
    assert_allclose(np.r_[model.intercept_, model.coef_.ravel()], theirs.params, atol=2e-3)
    predict = getattr(model, "predict_proba", model.predict)
    ours = predict(X, offset=OFFSET).reshape(240, -1)[:, -1]
    assert_allclose(ours, theirs.fittedvalues, rtol=0.02, atol=0.01)


@pytest.mark.parametrize("name", ["Tensor", "TensorStack", "TraceNorm", "Tucker"])
def test_a_tuned_model_predicts_counts_in_proportion_to_the_exposure(name):
    kind = getattr(multiway, f"{name}Regressor" + "CV" * (not name.startswith("Tensor")))
    model = kind(loss="poisson").fit(X, COUNTS, offset=OFFSET)
    rates = model.predict(X, offset=0)
    assert_allclose(model.predict(X, offset=OFFSET), rates * np.exp(OFFSET))
    assert np.abs(np.log(rates) - (Z - OFFSET)).mean() < 0.15
    lower, upper = model.predict_interval(X, offset=OFFSET)
    assert 0.85 < np.mean((lower <= COUNTS) & (upper >= COUNTS)) < 0.98


@pytest.mark.parametrize("name", ["TensorClassifier", "TensorStackClassifier"])
def test_a_classifier_takes_one_for_two_classes_only(name):
    model = getattr(multiway, name)().fit(X, SIDES, offset=OFFSET)
    assert np.abs(model.decision_function(X, offset=OFFSET) - Z).mean() < 0.35
    with pytest.raises(ValueError, match="one offset for them all"):
        model.fit(X, np.arange(240) % 3, offset=OFFSET)


def test_an_offset_can_be_neither_forgotten_nor_added_later():
    with pytest.raises(ValueError, match="fitted with an offset"):
        TraceNormRegressor().fit(X, Z, offset=OFFSET).predict(X)
    with pytest.raises(ValueError, match="fitted without one"):
        TraceNormRegressor().fit(X, Z).predict(X, offset=OFFSET)
    with pytest.raises(ValueError, match="exposure of 0, first in sample 3"):
        TraceNormRegressor().fit(X, Z, offset=np.where(np.arange(240) == 3, -np.inf, 0))


def test_the_offset_alone_is_a_baseline_and_is_no_finding_about_X():
    tells_exposure = np.roll(X, 7, axis=0) + OFFSET[:, None, None]
    given = {"offset": OFFSET, "loss": "poisson", "task": "regression", "verbose": 0}
    result = compare(tells_exposure, COUNTS, models=["default", "flat", "covariates"], **given)
    scores = [result.evaluation(name).score for name in ("default", "flat", "covariates")]
    assert max(scores) < scores[2] + 0.03
    assert result.evaluation().without_X == "the offset alone"
    model = TensorRegressor(loss="poisson")
    test = inspection.significance(model, tells_exposure, COUNTS, offset=OFFSET, permutations=99)
    assert test.p_values.min() > 0.05


def people():
    site = np.where(np.arange(240) % 4, "north", "south").astype(object)
    site[5::30] = None
    return pd.DataFrame({"age": np.where(np.arange(240) % 10, AGE, np.nan), "site": site})


def test_a_missing_covariate_is_an_error_unless_it_may_get_its_mean():
    table, y = people(), Z + AGE
    with pytest.raises(ValueError, match=r"'age' is missing, first in sample 0.*impute_covariates"):
        TraceNormRegressor().fit(X, y, covariates=table)
    model = TraceNormRegressor(impute_covariates=True).fit(X, y, covariates=table)
    is_south = (table["site"] == "south").where(table["site"].notna()).astype(float)
    filled = np.column_stack([c.fillna(c.mean()) for c in (table["age"], is_south)])
    by_hand = TraceNormRegressor().fit(X, y, covariates=filled)
    expected = by_hand.predict(X, covariates=filled)
    assert_allclose(model.predict(X, covariates=table), expected)
    assert_allclose(model.predict(X[5:6], covariates=table[5:6]), expected[5:6])
    assert model.n_imputed_ == 32


def test_each_fold_fills_from_its_own_training_part():
    table, y, model = people(), Z + AGE, TraceNormRegressor(impute_covariates=True, tol=1e-9)
    table.loc[200:, "age"] += 5
    train, test = np.arange(180), np.arange(180, 240)
    result = evaluate(model, X, y, covariates=table, cv=[(train, test)])
    model.fit(X[train], y[train], covariates=table[:180])
    assert_allclose(
        result.predictions[test], model.predict(X[test], covariates=table[180:]), atol=1e-5
    )
    assert any("32 samples lack a covariate" in note for note in result.notes)


def test_a_filled_covariate_does_not_pass_for_signal_in_X():
    tells_age, y = X + 2 * AGE[:, None, None], 3 * AGE + OFFSET
    age = {"age": np.where(np.arange(240) % 2, AGE, np.nan)}
    model = TensorRegressor(impute_covariates=True)
    test = inspection.significance(model, tells_age, y, covariates=age, permutations=99)
    assert test.p_values.min() > 0.05
    assert "120 samples that have every covariate" in test.notes[-1]
