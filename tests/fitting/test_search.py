import joblib
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, ShuffleSplit

from multiway import AlphaGridWarning, TraceNormClassifierCV, TraceNormRegressorCV
from tests import oracle
from tests.helpers import estimator

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.mark.parametrize(
    ("task", "scoring", "theirs", "factor"),
    [
        ("squared", None, "neg_mean_squared_error", 0.5),
        ("multi_target", "r2", "r2", 1),
        ("logistic", None, "neg_log_loss", 1),
        ("logistic", "roc_auc", "roc_auc", 1),
        ("multinomial", None, "neg_log_loss", 1),
        ("multinomial", "accuracy", "accuracy", 1),
    ],
)
def test_equals_a_grid_search(task, scoring, theirs, factor):
    solver = "dual_admm" if scoring == "r2" else "auto"
    X, y = oracle.make_data(task, (2, 3, 2), 90)
    alphas, norms = [0.1, 0.02], ("latent", 2)
    options = {"cv": 2, "scoring": scoring, "tol": 1e-9, "solver": solver}
    ours = estimator(task, alphas, cross_validated=True, norm=norms, **options).fit(X, y)
    grid = [{"norm": [norm], "alpha": alphas, "l1_ratio": [0], "ridge": [0]} for norm in norms]
    search = GridSearchCV(estimator(task, tol=1e-9), grid, cv=2, scoring=theirs).fit(X, y)
    assert ours.cv_results_["params"] == search.cv_results_["params"]
    for column in ("split1_test_score", "mean_test_score", "std_test_score"):
        expected = factor * search.cv_results_[column]
        np.testing.assert_allclose(ours.cv_results_[column], expected, atol=1e-3)
    best = {name: getattr(ours, f"{name}_") for name in grid[0]}
    chosen = ours.cv_results_["params"].index(best)
    assert search.cv_results_["mean_test_score"][chosen] == pytest.approx(search.best_score_, 1e-3)
    assert ours.best_score_ == ours.cv_results_["mean_test_score"].max()
    alone = estimator(task, ours.alpha_, norm=ours.norm_, tol=1e-9).fit(X, y)
    np.testing.assert_allclose(ours.coef_, alone.coef_, atol=1e-3)


def test_mode_wise_cv_finds_the_low_rank_mode():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 5, 5, 5))
    coef = np.einsum("j,ik->ijk", rng.normal(size=5), rng.normal(size=(5, 5)))
    model = TraceNormRegressorCV(10, norm=(0, 1, 2)).fit(X, np.tensordot(X, coef, 3))
    assert model.norm_ == 1


@pytest.mark.parametrize(
    ("shape", "solver", "expected"),
    [
        ((3, 4), "auto", ["scaled_latent"]),
        ((2, 2, 2), "auto", ["scaled_latent", "scaled_overlapped", 0, 1, 2]),
        ((2, 1, 3, 2), "dual_admm", ["scaled_latent", "latent", 0, 2, 3]),
    ],
)
def test_auto_tries_each_distinct_norm_once(shape, solver, expected):
    model = TraceNormRegressorCV(2, norm="auto", eps=0.1, cv=2, solver=solver)
    model.fit(*oracle.make_data("squared", shape))
    assert model.cv_results_["param_norm"][::2].tolist() == expected


@pytest.mark.parametrize("task", ["squared", "logistic"])
@pytest.mark.parametrize("n_groups", [3, 10])
def test_no_group_is_on_both_sides(task, n_groups):
    X, y = oracle.make_data(task, n_samples=60)
    groups = np.arange(60) % n_groups
    X[:, 0, 0, 0] = groups
    held_out = []

    def spy(model, X, y):
        held_out.append(X[:, 0, 0, 0].astype(int))
        return 0.0

    estimator(task, [0.1], cross_validated=True, scoring=spy).fit(X, y, groups=groups.astype(str))
    assert len(held_out) == min(5, n_groups)
    for fold in held_out:
        assert len(fold) == np.isin(groups, fold).sum()


def test_validation_is_weighted_and_sees_only_its_own_samples():
    cv = ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0)
    X, y = oracle.make_data("squared", n_samples=60)
    weights = np.random.default_rng(0).uniform(0.1, 3, 60)
    train, test = next(cv.split(X))
    alone = estimator("squared", 0.05, tol=1e-10).fit(X[train], y[train], weights[train])
    expected = np.average((alone.predict(X[test]) - y[test]) ** 2, weights=weights[test])
    for scoring, factor in [(None, -2), ("neg_mean_squared_error", -1)]:
        model = TraceNormRegressorCV([0.05], cv=cv.split(X), scoring=scoring, tol=1e-10)
        score = model.fit(X, y, weights).cv_results_["split0_test_score"][0]
        assert factor * score == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_folds_give_the_same_result_and_show_progress(backend, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    X, y = oracle.make_data("logistic", (4, 40, 40), 40)
    X += 0.1 * y[:, None, None, None]
    options = {"norm": ("latent", "overlapped", 0), "eps": 0.1, "cv": 2}
    serial = TraceNormClassifierCV(2, **options).fit(X, y)
    assert not capsys.readouterr().err
    with joblib.parallel_config(backend):
        parallel = TraceNormClassifierCV(2, **options, n_jobs=2, verbose=1).fit(X, y)
    assert "Folds" in capsys.readouterr().err
    np.testing.assert_array_equal(
        parallel.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"]
    )


def test_the_ends_of_the_grid_are_reported(recwarn):
    X, y = oracle.make_data("squared", n_samples=100)
    TraceNormRegressorCV([1, 0.03, 1e-5]).fit(X, y)
    assert not recwarn.list
    with pytest.warns(AlphaGridWarning, match="small end"):
        TraceNormRegressorCV(3, norm="latent", eps=0.5).fit(X, y)
    with pytest.warns(AlphaGridWarning, match="large end.*larger"):
        TraceNormRegressorCV([0.03, 1e-6]).fit(X[:30], y[:30])
    with pytest.warns(AlphaGridWarning, match="all coefficients are zero"):
        TraceNormRegressorCV(2, norm="latent").fit(X[:30], y[30:60])


def test_a_stray_label_costs_tuning_no_fold():
    X, y = oracle.make_data("logistic")
    labels = np.array(["left", "right"])[y]
    labels[0] = "blink"
    model = TraceNormClassifierCV(4).fit(X, labels)
    assert np.isfinite(model.cv_results_["split4_test_score"]).all()
    with pytest.raises(ValueError, match="no sample of class 0, 1"):
        TraceNormClassifierCV(4, cv=GroupKFold(2)).fit(X, y, groups=y)


def test_unconverged_folds_warn_once():
    with pytest.warns(ConvergenceWarning) as caught:
        model = TraceNormRegressorCV(5, norm="latent", max_iter=2).fit(*oracle.make_data("squared"))
    assert sum("of 25 fits" in str(warning.message) for warning in caught) == 1
    assert model.cv_results_["max_relative_gap"].max() > 1e-4


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    ("options", "groups", "message"),
    [
        ({"cv": 1}, None, "at least 2"),
        ({"cv": KFold(2), "alphas": [0.1, 0]}, None, "cannot be certified"),
        ({"alphas": 0.1}, None, "a count or a sequence"),
        ({"eps": 2}, None, "below 1"),
        ({"norm": ()}, None, "norm is an empty"),
        ({"scoring": ["r2"]}, None, "scorer's name"),
        ({"cv": LeaveOneOut(), "scoring": "r2", "alphas": 2}, None, "undefined"),
        ({}, [1, 2], "groups has 2"),
    ],
)
def test_bad_parameters(options, groups, message):
    with pytest.raises(ValueError, match=message):
        TraceNormRegressorCV(**options).fit(*oracle.make_data("squared"), groups=groups)
