"""A covariate's effect is not credited with that of X, and its interval covers it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from multiway import TensorRegressor, TraceNormClassifier, TraceNormRegressor
from multiway._data.wrapping import wrap
from multiway._report import describe_model, summary
from multiway.inspection import _balancing, covariate_effects

pytestmark = pytest.mark.filterwarnings("ignore:On held-out samples")


def through_x(seed, n, shape, tie, group_size=1):
    """Age moves X along the weights by which X acts on y, and has no effect of its own."""
    rng, groups = np.random.default_rng(seed), np.arange(n) // group_size
    age, weights = rng.normal(size=n)[groups], rng.normal(size=shape)
    weights /= np.linalg.norm(weights)
    shared, single = rng.normal(size=(2, n, *shape)) / np.sqrt(2)
    X = shared[groups] + single + tie * np.multiply.outer(age, weights)
    return X, np.tensordot(X, weights) + rng.normal(size=n), age, groups


def effect_of(X, y, age, groups=None):
    given = {"covariates": {"age": age}, "groups": groups}
    model = TensorRegressor(cv=2).fit(X, y, **given)
    return model, covariate_effects(model, X, y, **given)[0]


def test_with_enough_samples_an_effect_is_that_of_least_squares_on_all_of_x():
    X, y, age, _ = through_x(0, 120, (6, 10), 1.5)
    row = effect_of(X, y, age)[1]
    exact = np.linalg.lstsq(np.column_stack([age, np.ones(120), X.reshape(120, -1)]), y)[0][0]
    assert row["effect"] == pytest.approx(exact, abs=1e-3)
    assert row["low"] < 0 < row["high"]
    assert row["tied_to_X"]


@pytest.mark.parametrize(
    ("n", "shape", "group_size", "most"),
    [(60, (5, 10), 1, 2000), (60, (15, 20), 1, 2000), (90, (15, 20), 3, 2000), (90, (3, 4), 1, 40)],
)
def test_balancing_removes_the_bias_of_a_model_that_finds_nothing(
    n, shape, group_size, most, monkeypatch
):
    monkeypatch.setattr(_balancing, "_MOST_SAMPLES", most)
    slopes = []
    for seed in range(40):
        X, y, age, groups = through_x(seed, n, shape, 2, group_size)
        controls, _ = _balancing.control_columns(wrap(X), age[:, None], np.arange(n), groups)
        slopes.append(np.linalg.lstsq(np.column_stack([age, np.ones(n), controls]), y)[0][0])
    # Without the controls it is 2.
    assert abs(np.mean(slopes)) < 0.3


def test_an_effect_that_cannot_be_told_from_that_of_x_is_withheld_with_the_reason():
    model, row = effect_of(*through_x(0, 80, (10, 10), 4)[:3])
    assert np.isnan([row["effect"], row["low"], row["high"]]).all()
    described = describe_model.with_intervals(describe_model.of_model(model, ()), [row])
    assert summary.effect_grid(described, [])[1] == ["age, per unit", "unknown", "none"]
    assert "No interval for age: X varies with it" in summary.effect_caption(described)
    # A saved record may have numbers that were never balanced.
    saved = replace(described.covariates[0], estimate=0.9, low=0.7, high=1.1, withheld=None)
    assert summary.effect_grid(replace(described, covariates=[saved]), [])[1][1] == "unknown"


def test_a_sum_of_entries_has_no_effect_with_x_held_fixed():
    X, y, age, _ = through_x(0, 80, (3, 4), 0)
    given = {"covariates": {"age": age, "total": X.sum(axis=(1, 2))}}
    unrelated, total = covariate_effects(TraceNormRegressor().fit(X, y, **given), X, y, **given)
    assert unrelated["low"] < 0 < unrelated["high"]
    assert np.isnan(total["effect"])


def test_an_unrelated_covariate_is_found_beside_more_entries_than_samples():
    X, y, age, _ = through_x(0, 100, (10, 15), 0)
    row = effect_of(X, y + age, age)[1]
    assert 0 < row["low"] < 1 < row["high"] < 2


@pytest.mark.parametrize("group_size", [1, 2])
def test_neither_the_order_of_samples_nor_the_names_of_groups_matter(group_size):
    X, y, age, groups = through_x(0, 100, (3, 4), 0.5, group_size)
    model, limits = TraceNormClassifier(0.02).fit(X, y > 0, covariates=age), []
    for seed in range(2):
        rows, names = (np.random.default_rng([seed, k]).permutation(100) for k in range(2))
        given = {"covariates": age[rows], "groups": names[groups][rows] if group_size > 1 else None}
        (row,) = covariate_effects(model, X[rows], y[rows] > 0, **given)
        limits.append((row["low"], row["high"]))
    assert limits[0] == pytest.approx(limits[1], abs=1e-3)


def test_an_effect_has_about_the_jackknife_interval_of_least_squares():
    rng, groups = np.random.default_rng(0), np.arange(120) // 20
    X, age = rng.normal(size=(120, 1)), rng.normal(size=120)
    y, given = 1e3 * (X[:, 0] + age + rng.normal(size=120)), {"age": age, "first": groups == 0}
    model = TraceNormRegressor().fit(X, y, covariates=given)
    row, lost = covariate_effects(model, X, y, covariates=given, groups=groups)
    design = np.column_stack([age, groups == 0, X, np.ones(120)])
    slopes = [np.linalg.lstsq(design[groups != k], y[groups != k])[0][0] for k in range(7)]
    half = stats.t.ppf(0.975, 5) * np.sqrt(5 * np.var(slopes[:6]))
    assert row["effect"] == pytest.approx(slopes[6], rel=1e-4)
    # The balance is not redone without each group, so the two jackknives differ a little.
    assert row["high"] - row["effect"] == pytest.approx(half, rel=0.1)
    assert (row["covariate"], row["coefficient"]) == ("age", model.covariate_coef_[0])
    assert not row["tied_to_X"]
    assert np.isnan(lost["low"])
    assert (row["withheld"], lost["withheld"]) == ("", "it rests on one sample or group")


def test_effects_are_named_by_class_and_say_when_x_shares_them():
    X, y = np.random.default_rng(0).normal(size=(90, 4, 6)), np.arange(90) % 3
    X[y == 1, 2, :3] += 1.5
    y, dose = np.array(list("abc"))[y], {"dose": X[:, 2, 0] + X[:, 0, 0]}
    model = TraceNormClassifier(0.02).fit(X, y, covariates=dose)
    rows = covariate_effects(model, X, y, covariates=dose, groups=np.arange(90) // 18)
    assert [row["output"] for row in rows] == list("abc")
    X = X + 2 * dose["dose"][:, None, None]
    model = TraceNormRegressor().fit(X, y := X.sum(axis=(1, 2)), covariates=dose)
    assert covariate_effects(model, X, y, covariates=dose)[0]["tied_to_X"]


def test_a_site_with_one_class_has_no_effect_to_quote():
    X, site = np.random.default_rng(0).normal(size=(60, 3, 4)), np.repeat(["a", "b", "c"], 20)
    y, given = (np.arange(60) % 2 == 0) | (site == "c"), {"covariates": {"site": site}}
    with pytest.warns(UserWarning, match="no finite optimum"):
        model = TraceNormClassifier().fit(X, y, **given)
    mixed, pure = covariate_effects(model, X, y, **given)
    assert "decides some samples' outcome" in pure["withheld"]
    assert mixed["low"] < 0 < mixed["high"]
    assert np.isnan([pure["effect"], pure["low"], pure["high"]]).all()
