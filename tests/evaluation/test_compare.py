from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import multiway
from multiway import CPRegressor, TraceNormRegressorCV, compare, evaluate
from multiway._evaluation import baselines
from multiway._evaluation.baselines import FlatRidge
from multiway._fitting.task import infer_task
from multiway.preprocessing import FrameSampler
from tests import oracle

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


def low_rank(n_samples=90, shape=(3, 6, 7)):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, *shape))
    coef = np.einsum("i,j,k->ijk", *(rng.normal(size=size) for size in X.shape[1:]))
    return X, np.tensordot(X, coef, 3) + 0.1 * rng.normal(size=n_samples)


def test_the_whole_table(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    X, y = low_rank(40, (2, 3, 4))
    result = compare(X, np.where(y > 0, "a", "b"), cv=2, inner_cv=2, average_mode=0)
    assert "Comparing" in capsys.readouterr().err
    named = "scaled_latent latent scaled_overlapped overlapped mode_0 mode_1 mode_2 mode_wise"
    others = "default cp tucker flat pca lda svm averaged chance"
    assert set(result.models) == {"stack", *named.split(), *others.split()}
    frame = result.to_frame()
    assert frame["score"].is_monotonic_decreasing
    assert frame.loc[result.best, "tied"]
    assert len(frame.loc["latent", "ranks"]) == 3
    assert frame.loc["flat", "ranks"] is None
    assert all(name in str(result) for name in result.models)


def test_scores_are_those_of_nested_cross_validation():
    X, y = low_rank()
    result = compare(X, y, models=["flat", "mode_1", ("cp", CPRegressor(1))], verbose=0)
    model = TraceNormRegressorCV(15, norm=1, cv=3)
    np.testing.assert_allclose(result.scores[1], cross_val_score(model, X, y, cv=KFold(5)))
    assert result.models == ("cp", "mode_1", "flat")
    assert "flat" not in result.tied


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
def test_a_model_has_the_score_that_evaluate_gives_it(scoring):
    """The target drifts, so the mean of the folds' R squared is far below that of them all."""
    X, y = np.random.default_rng(0).normal(size=(60, 4)), np.linspace(0, 6, 60)
    X[:, 0] += y
    options = {"scoring": scoring, "cv": KFold(5)}
    alone = evaluate(Ridge(), X, y, **options)
    result = compare(X, y, models=[("ridge", Ridge()), "chance"], verbose=0, **options)
    assert result.models == ("ridge", "chance")
    first, second = result.to_records()
    assert (first["score"], first["low"], first["high"]) == (alone.score, *alone.interval)
    assert second["score"] == alone.chance
    assert str(result.evaluation("ridge")) == str(alone)
    if scoring == "r2":
        assert first["mean"] < -1 < 0 < first["score"]
        assert f"{alone.score:.3f}  {alone.interval[0]:.3f} to" in str(result)
        assert f"{first['mean']:.3f}" not in str(result)


def test_accuracies_get_the_corrected_t_test_of_nadeau_and_bengio():
    X = np.random.default_rng(0).normal(size=(100, 20))
    models = {"ridge": RidgeClassifier(), "tree": DecisionTreeClassifier(random_state=0)}
    result = compare(X, X.sum(axis=1) > 0, models=models, verbose=0)
    t = stats.ttest_rel(*result.scores).statistic / np.sqrt(1 + 5 / 4)
    assert result.p_values[1] == pytest.approx(2 * stats.t.sf(t, 4))


def test_r2_is_tested_by_a_jackknife_of_the_score_itself():
    X, y = low_rank(60, (2, 2, 2))
    X = X.reshape(60, -1)
    result = compare(X, y, models={"light": Ridge(10), "heavy": Ridge(100)}, verbose=0)
    light, heavy = result.evaluations.values()
    kept = [light.folds != fold for fold in range(5)]
    gaps = [
        r2_score(y[k], light.predictions[k]) - r2_score(y[k], heavy.predictions[k]) for k in kept
    ]
    t = (light.score - heavy.score) / np.sqrt(4 * np.var(gaps) * (1 + 5 / 4))
    assert result.p_values[1] == pytest.approx(2 * stats.t.sf(t, 4))


def test_subjects_with_models_of_their_own_are_the_units_of_the_test():
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 2
    X[:, 0] += 0.8 * y
    models = [("ridge", RidgeClassifier()), "chance"]
    result = compare(X, y, within=np.arange(400) // 40, models=models, verbose=0)
    scores = [subject.score for subject in result.evaluation("ridge").by_group.values()]
    assert result.p_values[1] == pytest.approx(stats.ttest_1samp(scores, 0.5).pvalue)


def test_folds_of_one_sample_are_compared_by_the_r2_of_them_all():
    X, y = low_rank(20, (2, 1, 2))
    models = [("ridge", Ridge()), "chance"]
    result = compare(X.reshape(20, -1), y, models=models, cv=LeaveOneOut(), verbose=0)
    assert result.evaluation().score == pytest.approx(r2_score(y, result.evaluation().predictions))
    assert result.tied == ("ridge",)
    assert not result.notes


def test_chance_makes_one_guess_for_all_the_groups():
    person = np.arange(40) // 4
    options = {"groups": person, "models": "chance", "scoring": "accuracy", "verbose": 0}
    result = compare(np.zeros((40, 1)), person < 6, **options)
    assert [row.score for row in result.evaluation().by_group.values()] == [1] * 6 + [0] * 4
    assert result.evaluation().score == 0.6


def test_a_scoring_function_ranks_the_models_on_the_same_folds():
    def scoring(model, X, y):
        """Give the first fold the most, and the worse model no score on the others."""
        is_first, is_worse = X[0, 0] == 0, model.alpha == 2
        return np.nan if is_worse and not is_first else 10.0 * is_first - is_worse

    X = np.arange(20.0)[:, None]
    result = compare(X, X[:, 0] / 3, models={"a": Ridge(1), "b": Ridge(2)}, scoring=scoring)
    assert [(row["model"], row["score"]) for row in result.to_records()] == [("a", 10), ("b", 9)]
    assert "4 folds are left out" in str(result)


def test_folds_of_one_sample_do_not_make_medians_differ():
    """Two models that see one of two equally telling entries are equally good."""
    models = {
        f"entry {k}": make_pipeline(FunctionTransformer(lambda X, k=k: X[:, [k]]), Ridge())
        for k in range(2)
    }
    options = {"scoring": "neg_median_absolute_error", "cv": LeaveOneOut(), "verbose": 0}
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(40, 3))
        assert compare(X, X.sum(axis=1), models=models, **options).p_values[1] > 0.05


def test_a_subject_without_a_score_is_named_and_costs_the_others_nothing():
    X, subject = np.random.default_rng(0).normal(size=(90, 2)), np.repeat(list("abc"), 30)
    y = np.where(subject == "b", 1.5, X.sum(axis=1))
    result = compare(X, y, within=subject, models=[("ridge", Ridge()), "chance"], verbose=0)
    others = evaluate(Ridge(), X[subject != "b"], y[subject != "b"], within=subject[subject != "b"])
    scored = result.evaluation("ridge")
    assert (scored.score, scored.interval) == (others.score, others.interval)
    assert "as for a constant target: b." in str(scored)
    assert result.tied == ("ridge",)


def test_the_flat_model_is_ridge_on_the_entries():
    X, y = low_rank()
    model = FlatRidge().fit(1e-6 * X[:60], y[:60])
    alpha = model.model_.alpha * (model.scale_ / 1e-6) ** 2
    plain = Ridge(alpha).fit(X[:60].reshape(60, -1), y[:60])
    np.testing.assert_allclose(model.predict(1e-6 * X[60:]), plain.predict(X[60:].reshape(30, -1)))


class Spy(TransformerMixin, BaseEstimator):
    seen: ClassVar = []

    def fit(self, X, y=None):
        self.seen.append(set(X[:, 0, 0]))
        return self

    def transform(self, X):
        return X


class GroupSpy(DummyClassifier):
    def fit(self, X, y, groups=None):
        np.testing.assert_array_equal(X[:, 0, 0], groups)
        return super().fit(X, y)


def test_preprocessing_and_tuning_never_see_the_held_out_group():
    X, y = oracle.make_data("logistic", (2, 3), 60)
    X[:, 0, 0] = groups = np.arange(60) % 3
    compare(X, y, groups=groups, preprocessing=Spy(), models={"spy": GroupSpy()}, verbose=0)
    assert sorted(map(sorted, Spy.seen)) == [[0, 1], [0, 2], [1, 2]]


def test_clips_of_different_lengths():
    rng = np.random.default_rng(0)
    y = np.arange(24) % 2
    clips = [rng.normal(size=(6, 6, 5 + i)) + label for i, label in enumerate(y)]
    result = compare(clips, y, preprocessing=FrameSampler(3, 4), models="latent", cv=2, verbose=0)
    assert result.scores.min() == 1


def test_parallel_jobs_change_nothing():
    X, y = oracle.make_data("multi_target")
    one, two = (compare(X, y, models=["mode_0", "pca"], cv=2, n_jobs=n, verbose=0) for n in (1, 2))
    np.testing.assert_allclose(one.scores, two.scores)


def test_a_single_split_tells_nothing_apart():
    models = [("cp", CPRegressor(1)), "chance"]
    result = compare(*low_rank(), models=models, cv=ShuffleSplit(1, random_state=0))
    assert result.tied == ("cp", "chance")


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b", "c"], "classification"),
        ([True, False], "classification"),
        (pd.Series([1, 2, 1, 2], dtype=object), "classification"),
        ([-1.0, 1.0, 1.0, -1.0], "classification"),
        (np.arange(142) // 2 + 1, "classification"),
        (np.arange(142) // 2 + 20, "regression"),
        ([0.5, 1.5, 0.5, 1.5], "regression"),
        (np.ones((8, 2)), "regression"),
    ],
)
def test_the_task_is_inferred(y, task):
    assert infer_task(y).name == task


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["svm"]}, "'scaled_latent'.*got 'svm'"),
        ({"models": []}, "empty"),
        ({"models": ["cp", "cp"]}, "twice"),
        ({"average_mode": 3}, "average_mode"),
        ({"task": "ranking"}, "'regression'"),
        ({"groups": np.zeros(90)}, "at least two"),
        ({"groups": [1, 2]}, "groups has 2"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        compare(*low_rank(), **options)


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("as_step", [False, True])
def test_a_mask_may_hide_nan(mapped, as_step, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2, 3))
    y, X[:, 1, 1] = X[:, 0, 0].copy(), np.nan
    mask, model = multiway.preprocessing.Mask(np.isfinite(X[0])), multiway.TraceNormRegressor()
    if mapped:
        np.save(tmp_path / "x.npy", X)
        X = np.load(tmp_path / "x.npy", mmap_mode="r")
    options = {"models": {"own": make_pipeline(mask, model)}}
    if not as_step:
        options = {"models": {"own": model}, "preprocessing": mask}
    assert compare(X, y, cv=2, **options).scores.min() > 0.9


def test_the_svm_refuses_a_score_of_probabilities():
    with pytest.raises(ValueError, match="predict_proba, which this model lacks"):
        compare(np.eye(20), np.arange(20) % 2, models=["svm"], scoring="neg_log_loss")


@pytest.mark.parametrize(
    ("kind", "scoring", "options"),
    [
        ("FlatRidge", "r2", {}),
        ("FlatRidge", "neg_mean_poisson_deviance", {}),
        ("FlatLogistic", "neg_log_loss", {}),
        ("FlatLogistic", "neg_log_loss", {"class_weight": {0: 1, 1: 3, 2: 1}}),
    ],
)
def test_the_flat_path_chooses_as_cold_fits_of_scikit_learn_do(kind, scoring, options, monkeypatch):
    rng = np.random.default_rng(0)
    X, age = rng.normal(size=(90, 4, 5)), rng.normal(size=(90, 1))
    y = np.digitize(X[:, 0].sum(axis=1) + age[:, 0] + rng.normal(size=90), [-1, 1])
    kind = getattr(baselines, kind)
    warm = kind(cv=3, scoring=scoring, **options).fit(X, y, covariates=age)
    monkeypatch.setattr(kind, "loss", lambda self: None)
    cold = kind(cv=3, scoring=scoring, **options).fit(X, y, covariates=age)
    assert 0.1 < warm.inverse_penalty_ == cold.inverse_penalty_ < 1e4
