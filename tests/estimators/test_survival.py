"""Survival times: the Cox model against scikit-survival, and its place among the other tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import multiway
from multiway import TensorRegressor, TensorSurvival, compare, evaluate, inspection, survival_target
from multiway._fitting.concordance import concordance
from multiway.preprocessing import TensorScaler

pytestmark = pytest.mark.filterwarnings("ignore:The coefficients are zero")


def study(n=160, signal=0.6, seed=0):
    """Times are rounded up, so many are tied. Age has a log hazard ratio of 0.8."""
    rng = np.random.default_rng(seed)
    X, age = rng.normal(size=(n, 3, 4)), rng.normal(size=(n, 1))
    z = signal * X[:, 1].sum(axis=1) + 0.8 * age[:, 0]
    time, end = np.ceil(10 * rng.exponential(np.exp(-z))), np.ceil(rng.exponential(25, n))
    return X, survival_target(np.minimum(time, end), time <= end), age


def test_without_a_penalty_it_is_scikit_survivals_model():
    X, y, age = study()
    columns, nothing = np.hstack([age, X[:, 1]]), np.zeros((len(y), 2))
    ours = TensorSurvival().fit(nothing, y, covariates=columns)
    theirs = CoxPHSurvivalAnalysis().fit(columns, y)
    assert_allclose(ours.covariate_coef_, theirs.coef_, rtol=1e-6)
    times = [1, 4.5, 20, y["time"].max()]
    curves = [curve(times) for curve in theirs.predict_survival_function(columns)]
    assert_allclose(
        ours.predict_survival_function(nothing, times, covariates=columns), curves, atol=1e-6
    )
    assert ours.score(nothing, y, covariates=columns) == pytest.approx(theirs.score(columns, y))


def test_with_many_samples_the_coefficients_are_near_the_unpenalised_ones():
    X, y, _ = study(1500, seed=1)
    theirs = CoxPHSurvivalAnalysis().fit(X[:, 1], y).coef_
    assert_allclose(TensorSurvival().fit(X[:, 1], y).coef_, theirs, rtol=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_harrells_c_is_scikit_survivals_under_ties_of_times_and_of_risks(seed):
    rng, y = np.random.default_rng(seed), study(70, seed=seed)[1]
    risk, counts = rng.integers(3 + 20 * seed, size=70), rng.integers(3, size=70)
    expected = concordance_index_censored(y["event"], y["time"], risk)[0]
    assert concordance(y["time"], y["event"], risk) == pytest.approx(expected)
    repeated = (np.repeat(column, counts) for column in (y["time"], y["event"], risk))
    assert concordance(y["time"], y["event"], risk, counts) == pytest.approx(concordance(*repeated))


def test_weights_act_as_repeated_rows():
    _, y, age = study(60)
    counts, nothing = np.arange(60) % 3, np.zeros((60, 2))
    weighted = TensorSurvival().fit(nothing, y, counts, covariates=age)
    rows = np.repeat(np.arange(60), counts)
    repeated = TensorSurvival().fit(nothing[rows], y[rows], covariates=age[rows])
    assert_allclose(weighted.covariate_coef_, repeated.covariate_coef_, rtol=1e-7)
    assert_allclose(weighted.baseline_hazard_, repeated.baseline_hazard_, rtol=1e-6)


def test_only_the_order_of_times_matters_and_y_may_come_in_any_usual_form():
    X, y, _ = study()
    risks = TensorSurvival().fit(X, y).predict(X)
    assert abs(risks.mean()) < 1e-9
    for other in (
        Surv.from_arrays(y["event"], y["time"] ** 2, "died", "days"),
        pd.DataFrame({"time": y["time"], "event": y["event"].astype(int)}),
    ):
        assert_allclose(
            TensorSurvival().fit(1e3 * X + 7, other).predict(1e3 * X + 7), risks, atol=1e-5
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y["time"], "structured array"),
        (lambda y: survival_target(y["time"], 0 * y["time"]), "no event at all"),
        (lambda y: survival_target(y["time"] - 2, y["event"]), "negative time, first in sample"),
        (lambda y: survival_target(y["time"], 1 + y["event"]), "neither 0 nor 1"),
        (lambda y: survival_target(np.ones(len(y)), np.ones(len(y))), "no order to fit"),
        (lambda y: pd.DataFrame({"a": y["time"], "b": 1 * y["event"]}), "which marks the events"),
    ],
)
def test_bad_targets_are_refused_by_name(change, message):
    X, y, _ = study(40)
    with pytest.raises(ValueError, match=message):
        TensorSurvival().fit(X, change(y))


def test_a_regressor_refuses_censored_times_and_curves_end_with_the_follow_up():
    X, y, _ = study()
    with pytest.raises(ValueError, match="Use TensorSurvival"):
        TensorRegressor().fit(X, y)
    with pytest.raises(ValueError, match="longest follow-up"):
        TensorSurvival().fit(X, y).predict_survival_function(X, [y["time"].max() + 1])


def test_it_works_in_scikit_learn_and_comes_back_from_a_file(tmp_path):
    X, y, _ = study()
    pipeline = make_pipeline(TensorScaler(), TensorSurvival(scoring="concordance"))
    search = GridSearchCV(pipeline, {"tensorsurvival__cv": [3, 4]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.65
    model = pickle.loads(pickle.dumps(search.best_estimator_))
    multiway.save(model, tmp_path / "cox.npz")
    expected = model[-1].predict_survival_function(model[0].transform(X), [5, 10])
    assert_allclose(
        multiway.load(tmp_path / "cox.npz").predict_survival_function(X, [5, 10]), expected
    )


def test_the_held_out_score_is_of_all_the_folds_and_beats_the_covariates():
    X, y, age = study()
    result = compare(X, y, covariates=age, groups=np.arange(160) // 2, verbose=0)
    assert set(result.models) == {"default", "flat", "covariates", "chance"}
    ours = result.evaluation("default", X, permutations=19)
    expected = concordance_index_censored(y["event"], y["time"], ours.predictions)[0]
    assert (ours.score, ours.chance, ours.p_value) == (pytest.approx(expected), 0.5, 0.05)
    assert ours.interval[0] < ours.score < ours.interval[1]
    assert ours.score > result.evaluation("covariates").score + 0.08
    assert (ours.folds[::2] == ours.folds[1::2]).all()
    measures = multiway.score_predictions(y, ours.predictions)
    assert measures["concordance"].value == pytest.approx(expected)


def test_another_librarys_scores_are_pooled_from_their_training_means():
    X, y, _ = study()
    near, far = (evaluate(CoxPHSurvivalAnalysis(), X[:, 1] + shift, y).score for shift in (0, 20))
    assert near == pytest.approx(far)


def test_the_signal_and_the_hazard_ratio_are_found():
    X, y, age = study(300)
    model = TensorSurvival().fit(X, y, covariates=age)
    test = inspection.significance(model, X, y, mode=0, covariates=age, permutations=99)
    assert np.flatnonzero(test.p_values <= 0.05).tolist() == [1]
    (effect,) = inspection.covariate_effects(model, X, y, covariates=age)
    oracle = CoxPHSurvivalAnalysis().fit(np.hstack([age, X[:, 1]]), y).coef_[0]
    assert oracle - 0.3 < effect["low"] < oracle < effect["high"] < oracle + 0.3
    refits = inspection.stability(model, X, y, covariates=age, n_resamples=3, random_state=0)
    assert refits.coef_cosines.min() > 0.9
