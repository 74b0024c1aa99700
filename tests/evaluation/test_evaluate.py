import pickle

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GroupKFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from multiway import (
    TensorClassifier,
    TraceNormClassifier,
    TraceNormRegressor,
    compare,
    evaluate,
    score_predictions,
)
from multiway.preprocessing import TensorScaler


def data(n=60, shape=(3, 4), noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, *shape))
    return X, X.reshape(n, -1)[:, :4].sum(axis=1) + noise * rng.normal(size=n)


def test_classes_are_scored_as_scikit_learn_does():
    X, z = data()
    y, model = np.where(z > np.quantile(z, 0.75), "target", "other"), TraceNormClassifier(0.02)
    result = evaluate(model, X, y, scoring="accuracy")
    predicted = cross_val_predict(model, X, y)
    probabilities = cross_val_predict(model, X, y, method="predict_proba")
    np.testing.assert_array_equal(result.predictions, predicted)
    np.testing.assert_allclose(result.probabilities, probabilities)
    shares = [np.mean(y[result.folds != fold] == "target") for fold in result.folds]
    at_equal_priors = np.where(probabilities[:, 1] > shares, "target", "other")
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, at_equal_priors),
        "roc_auc": metrics.roc_auc_score(y, probabilities[:, 1]),
    }
    assert {name: own.value for name, own in result.measures.items()} == pytest.approx(expected)
    assert result.interval[0] < result.score == expected["accuracy"] < result.interval[1]
    assert result.chance == np.mean(y == "other")
    assert result.p_value is None
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("scoring", ["neg_log_loss", "f1_macro", "roc_auc_ovr"])
def test_named_scorers_see_all_the_predictions(scoring):
    X, z = data()
    y = np.digitize(z, [-1, 1])
    result = evaluate(TraceNormClassifier(0.05), X, y, scoring=scoring, cv=3)
    area = metrics.roc_auc_score(y, result.probabilities, multi_class="ovr")
    expected = {
        "neg_log_loss": -metrics.log_loss(y, result.probabilities),
        "f1_macro": metrics.f1_score(y, result.predictions, average="macro"),
        "roc_auc_ovr": area,
    }
    assert result.score == pytest.approx(expected[scoring])
    assert result.measures["roc_auc"].value == pytest.approx(area)
    assert result.interval[0] < result.score < result.interval[1]


def test_a_scoring_function_gets_the_mean_of_the_folds():
    X, y = data(shape=(5,))
    result = evaluate(Ridge(), X, y, scoring=lambda model, X, y: model.score(X, y))
    assert result.score == pytest.approx(result.fold_scores.mean())
    assert result.chance < result.interval[0] < result.score


def test_targets_count_alike_whatever_their_units():
    X, y = data(shape=(5,))
    Y = np.column_stack([y, X[:, 4] + X[::-1, 0]])
    plain, scaled = (evaluate(Ridge(), X, own) for own in (Y, Y * [1, 1e6]))
    assert scaled.score == pytest.approx(plain.score)
    assert plain.score == pytest.approx(metrics.r2_score(Y, plain.predictions))
    assert scaled.interval == pytest.approx(plain.interval)
    errors = scaled.predictions - scaled.y
    np.testing.assert_allclose(scaled.measures["rmse"].value, np.sqrt(np.mean(errors**2, axis=0)))
    np.testing.assert_allclose(scaled.measures["bias"].value, errors.mean(axis=0))
    assert f"target 1  {scaled.measures['r2'].value[1]:.3f}" in str(scaled)


def test_copies_do_not_narrow_the_interval():
    X, y = data(30, (5,))
    groups = np.arange(30)
    once = evaluate(Ridge(1e-9), X, y, groups=groups)
    folds = [
        (np.flatnonzero(own != k), np.flatnonzero(own == k))
        for own in [once.folds.repeat(4)]
        for k in range(5)
    ]
    copied = Ridge(1e-9), X.repeat(4, axis=0), y.repeat(4)
    grouped = evaluate(*copied, groups=groups.repeat(4), cv=folds)
    assert grouped.interval == pytest.approx(once.interval)
    assert evaluate(*copied, cv=folds).interval == pytest.approx(once.interval)


def test_each_group_has_its_score():
    X, y = data(shape=(5,))
    groups = np.tile(list("abcd"), 15)
    result = evaluate(Ridge(), X, y, groups=groups)
    predicted = cross_val_predict(Ridge(), X, y, groups=groups, cv=GroupKFold(4))
    expected = metrics.r2_score(y[groups == "c"], predicted[groups == "c"])
    assert result.by_group["c"] == pytest.approx((expected, 15))
    assert len(set(zip(groups, result.folds, strict=True))) == 4
    assert "only 4 groups" in str(result)


def test_within_fits_each_subject_alone():
    X, z = data(120, (5,), noise=0.3)
    subject = np.arange(120) % 4
    y = (z > 0) ^ (subject < 2)
    result = evaluate(RidgeClassifier(), X, y, within=subject)
    parts = [(X[subject == k], y[subject == k]) for k in range(4)]
    alone = [evaluate(RidgeClassifier(), *part, scoring="accuracy").score for part in parts]
    assert [own.score for own in result.by_group.values()] == pytest.approx(alone)
    assert result.score == pytest.approx(np.mean(alone))
    assert result.score > 0.8 > evaluate(RidgeClassifier(), X, y).score


def test_folds_that_repeat_or_leave_samples_out():
    X, y = data(shape=(5,))
    repeated = evaluate(Ridge(), X, y, cv=RepeatedKFold(n_repeats=4, random_state=0))
    assert np.ptp(repeated.interval) > 0.8 * np.ptp(evaluate(Ridge(), X, y).interval)
    forward = evaluate(Ridge(), X, y, cv=TimeSeriesSplit(3))
    assert np.isnan(forward.predictions).tolist() == (forward.folds < 0).tolist()
    assert "15 samples were never held out" in str(forward)


def test_an_imputer_is_fitted_within_the_folds():
    X, y = data(shape=(5,))
    X[::7, 2] = np.nan
    model = make_pipeline(SimpleImputer(), Ridge())
    np.testing.assert_allclose(evaluate(model, X, y).predictions, cross_val_predict(model, X, y))
    with pytest.raises(ValueError, match="NaN, first in sample 0"):
        evaluate(Ridge(), X, y)


def test_labelled_samples_score_as_their_values():
    xr = pytest.importorskip("xarray")
    X, y = data()
    labelled = xr.DataArray(X, {"channel": list("abc")}, ["trial", "channel", "time"])
    model = make_pipeline(TensorScaler(), TraceNormRegressor())
    assert evaluate(model, labelled, y, cv=2).score == evaluate(model, X, y, cv=2).score


def test_a_comparison_gives_the_same_evaluation_without_fitting():
    X, z = data()
    model, y = TraceNormClassifier(0.05), z > 0
    given = {"groups": np.arange(60) // 10, "covariates": {"age": z[::-1]}, "cv": 2}
    models = [("ours", model), "flat", "chance"]
    compared = compare(X, y, models=models, preprocessing=TensorScaler(), verbose=0, **given)
    compared = pickle.loads(pickle.dumps(compared))
    direct = evaluate(make_pipeline(TensorScaler(), model), X, y, permutations=3, **given)
    kept = compared.evaluation("ours", X, permutations=3)
    assert str(kept) == str(direct)
    np.testing.assert_array_equal(kept.probabilities, direct.probabilities)
    np.testing.assert_array_equal(kept.null_scores, direct.null_scores)
    np.testing.assert_array_equal(compared.evaluation("flat").folds, direct.folds)
    assert compared.evaluation("chance").score == direct.chance
    with pytest.raises(ValueError, match="give the X"):
        compared.evaluation("ours", permutations=3)
    with pytest.raises(ValueError, match="must be one of"):
        compared.evaluation("cp")


@pytest.mark.parametrize("correct", [61, 80])
def test_new_predictions_get_about_wilsons_interval(correct):
    y = np.arange(80) % 2
    found = score_predictions(y, np.where(np.arange(80) < correct, y, 1 - y))["accuracy"]
    assert found.interval == pytest.approx(
        binomtest(correct, 80).proportion_ci(method="wilson"), abs=0.01
    )
    assert found.chance == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1, 0, 1], [0, 1]), "4 samples, but there are 2"),
        ((["a", "b", "a"], [0, 1, 0]), "both as text"),
        (([0, 1, 2], [0, 1, 2], [0.1, 0.2, 0.3]), "column for each of 3 classes"),
    ],
)
def test_bad_predictions(arguments, message):
    with pytest.raises(ValueError, match=message):
        score_predictions(*arguments)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (RidgeClassifier, {}, "must be a model"),
        (RidgeClassifier(), {"covariates": np.arange(60.0)}, "cannot be adjusted"),
        (RidgeClassifier(), {"permutations": -1}, "permutations"),
        (RidgeClassifier(), {"within": [1, 2]}, "within has 2"),
        (RidgeClassifier(), {"within": np.arange(60) % 2}, "Within 0: y has only one class"),
        (TensorClassifier(), {"groups": np.zeros(60)}, "at least two"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        evaluate(model, data(shape=(5,))[0], np.arange(60) % 2, **options)


def test_shrunken_predictions_do_not_narrow_the_interval_of_r2():
    X, y = np.random.default_rng(0).normal(size=(60, 12)), np.random.default_rng(1).normal(size=60)
    result = evaluate(Ridge(1e6), X, X[:, 0] + 3 * y)
    assert result.chance == 0
    assert result.score < 0 < 0.03 < result.interval[1]


def test_an_r2_that_one_sample_ruins_reads_sensibly():
    X = np.random.default_rng(0).normal(size=(30, 2))
    y = X.sum(axis=1) + np.random.default_rng(1).normal(0, 0.1, 30)
    X[4] += 3
    assert "95% interval too wide to give" in str(evaluate(Ridge(), X, y))


def test_folds_that_differ_by_the_same_count_are_no_proof():
    X, y = np.array([[0.0], [1], [0], [0]] * 2), np.arange(8) % 2
    result = compare(X, y, models=[("ridge", RidgeClassifier()), "chance"], cv=2, verbose=0)
    assert result.scores.tolist() == [[0.75, 0.75], [0.5, 0.5]]
    assert result.tied == ("ridge", "chance")


def test_missing_predictions_are_not_blamed_on_y():
    with pytest.raises(ValueError, match="predictions contain NaN or infinity, first in sample 1"):
        score_predictions([0.5, 1.5, 2.5], [0.5, np.nan, 2.5])
