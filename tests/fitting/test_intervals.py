"""Intervals are quantiles of honest held-out errors, and hold what they promise."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import multiway
from multiway._estimators.pipelines import chained
from multiway._estimators.predictors import check_intervals
from multiway.preprocessing import Mask, TensorImputer, TensorScaler
from multiway.preprocessing._mask import with_mask
from tests.helpers import real_data

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 3, 4))
SIGNAL = X[:, 0, :2].sum(axis=1)
NOISE = RNG.normal(size=(3000, 2))
Y = SIGNAL + NOISE[:, 0]
LATENT = partial(multiway.TraceNormRegressorCV, 5, norm="latent")
MODELS = {
    "default": multiway.TensorRegressor,
    "latent": LATENT,
    "cp": partial(multiway.CPRegressorCV, [1], alphas=3),
    "tucker": partial(multiway.TuckerRegressorCV, [1], alphas=3),
}


def held(bounds, y):
    return np.mean((bounds[0] <= y) & (y <= bounds[1]), axis=0)


@pytest.mark.parametrize("name", MODELS)
def test_coverage_with_covariates_and_targets_in_other_units(name):
    age, units = 10 * X[::-1, 2, :1], np.array([1, 1e-3 if name == "default" else 0.3])
    y = units * (SIGNAL[:, None] + NOISE + age + 100)
    model = MODELS[name]().fit(X[:1000], y[:1000], covariates=age[:1000])
    lower, upper = model.predict_interval(X[1000:], covariates=age[1000:])
    assert_allclose(held((lower, upper), y[1000:]), 0.9, atol=0.03)
    assert_allclose((upper - lower) / units, 2 * 1.645, rtol=0.12)
    assert_allclose((upper + lower) / 2, model.predict(X[1000:], covariates=age[1000:]))


def test_the_bound_is_the_conformal_quantile_of_errors_on_new_groups():
    groups, x, y = np.arange(99) // 3, X[:99], Y[:99]
    model = LATENT(tol=1e-9).fit(x, y, groups=groups)
    single = multiway.TraceNormRegressor(model.alpha_, norm="latent", tol=1e-9)
    errors = np.sort(np.abs(y - cross_val_predict(single, x, y, groups=groups, cv=GroupKFold(5))))
    assert_allclose(model.held_out_errors_[:, 0], errors, atol=1e-3)
    # The errors count for something between 99 samples and 33 groups.
    reach = model.predict_interval(x, 0.8)[1] - model.predict(x)
    rank = int(np.ceil(99 * 0.8 * (1 + model.held_out_group_share_[0] / 33)))
    assert 80 <= rank <= 82
    assert_allclose(reach, errors[rank - 1], atol=1e-3)


def test_groups_widen_intervals_that_would_fail_on_a_new_group():
    groups = np.arange(1500) % 300
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 8, 8))[groups] + 0.1 * rng.normal(size=(1500, 8, 8))
    y = rng.normal(size=300)[groups]
    old = groups < 40
    mixed = multiway.TensorRegressor().fit(x[old], y[old], groups="none")
    apart = multiway.TensorRegressor().fit(x[old], y[old], groups=groups[old])
    assert held(mixed.predict_interval(x[~old]), y[~old]) < 0.3
    assert held(apart.predict_interval(x[~old]), y[~old]) > 0.8


@pytest.mark.parametrize("name", ["default", "latent"])
def test_counts_get_wider_bounds_where_they_are_larger(name):
    y = np.random.default_rng(0).poisson(np.exp(2 + SIGNAL / 2))
    bounds = MODELS[name](loss="poisson").fit(X[:1000], y[:1000]).predict_interval(X)
    assert bounds[0].min() >= 0
    for part in (SIGNAL < -0.5, SIGNAL > 0.5):
        assert held(np.array(bounds)[:, part], y[part]) == pytest.approx(0.9, abs=0.05)


def test_tensor_targets_keep_their_shape():
    lower, upper = multiway.TensorRegressor().fit(X[:50], X[:50, :2, :3]).predict_interval(X[:7])
    assert lower.shape == upper.shape == (7, 2, 3)


def test_samples_without_weight_leave_no_errors():
    wild, weights = np.where(np.arange(100) < 80, Y[:100], 1e6), 1.0 * (np.arange(100) < 80)
    found = LATENT().fit(X[:100], wild, weights).held_out_errors_
    assert_allclose(found, LATENT().fit(X[:80], Y[:80]).held_out_errors_)


def few_groups(seed, sizes, apart, apart_in_x=0):
    """Return a model of some groups, and samples of 300 new ones."""
    rng, n = np.random.default_rng(seed), sum(sizes)
    groups = np.repeat(np.arange(len(sizes) + 300), sizes + [1] * 300)
    single, shared = rng.normal(size=(2, len(groups), 2, 3))
    x = (single + apart_in_x * shared[groups]) / np.hypot(1, apart_in_x)
    errors = apart * rng.normal(size=len(x))[groups] + rng.normal(size=len(x))
    y = x[:, 0].sum(axis=1) + errors / np.hypot(1, apart)
    return multiway.TensorRegressor().fit(x[:n], y[:n], groups=groups[:n]), x[n:], y[n:]


@pytest.mark.filterwarnings("ignore:On held-out samples")
@pytest.mark.parametrize(
    ("sizes", "apart", "apart_in_x", "widest"),
    [
        ([20] * 3, 4, 0, 2.5),
        ([20] * 3, 0, 0, 1.25),
        ([3] * 30, 1e9, 1e9, 1.25),
        ([30] + [1] * 40, 1, 0, 1.25),
        ([1] * 8, 0, 0, 3),
    ],
)
def test_few_groups_get_the_level_and_little_more_if_alike(sizes, apart, apart_in_x, widest):
    shares, widths = [], []
    # Coverage varies most from one study to the next if they are tiny.
    for seed in range(30 if sum(sizes) > 10 else 150):
        model, x, y = few_groups(seed, sizes, apart, apart_in_x)
        lower, upper = model.predict_interval(x)
        shares.append(held((lower, upper), y))
        widths.append((upper[0] - lower[0]) / (2 * 1.645))
    assert np.mean(shares) > 0.86
    assert np.median(widths) < widest


@pytest.mark.filterwarnings("ignore:On held-out samples")
def test_three_groups_that_differ_in_x_are_refused():
    model, x, _ = few_groups(0, [10] * 3, 1, apart_in_x=10)
    with pytest.raises(ValueError, match="at least 4 groups"):
        model.predict_interval(x)


def test_a_saved_model_that_only_counted_its_groups_assumes_that_they_differ():
    model, x, _ = few_groups(0, [20] * 5, 0)
    upper = model.predict_interval(x)[1]
    del model.held_out_group_share_, model.n_held_out_distinct_
    assert np.all(model.predict_interval(x)[1] > upper)
    model.n_held_out_groups_ = 3
    with pytest.raises(ValueError, match="3 held-out group"):
        model.predict_interval(x)


def test_large_groups_are_held_out_until_there_are_enough():
    model = multiway.TensorRegressor().fit(X, Y, groups=np.arange(3000) // 1000)
    assert model.n_held_out_groups_ == 3


def test_a_level_beyond_the_largest_error_reaches_beyond_it():
    model = LATENT().fit(X[:30], Y[:30])
    bounds = model.predict_interval(X[30:], 0.99)
    assert np.all(bounds[1] - model.predict(X[30:]) > model.held_out_errors_.max())
    assert held(bounds, Y[30:]) > 0.98


@pytest.mark.parametrize("level", [0, 1, 90, np.nan, "0.9"])
def test_a_level_is_a_share(level):
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        LATENT().fit(X[:30], Y[:30]).predict_interval(X[:1], level)


@pytest.mark.parametrize("steps", [[], [TensorImputer(), TensorScaler()]])
@pytest.mark.parametrize("masked", [False, True])
def test_pipelines_and_their_files(steps, masked, tmp_path):
    x, last, mask = X[:40], LATENT(), np.arange(12).reshape(3, 4) < 11
    seen = Mask(mask).fit_transform(x) if masked else x
    model = (chained(make_pipeline(*steps, last).steps) if steps else last).fit(seen, Y[:40])
    expected = last.predict_interval(model[:-1].transform(seen) if steps else seen, 0.8)
    model = with_mask(model, mask) if masked else model
    assert_array_equal(model.predict_interval(x, 0.8), expected)
    multiway.save(model, tmp_path / "model.npz")
    assert_array_equal(multiway.load(tmp_path / "model.npz").predict_interval(x, 0.8), expected)


def test_models_without_held_out_errors_say_why():
    old = multiway.load(Path(__file__).parents[1] / "released/files/models/mask.npz")
    for model, message in [
        (old, "earlier release"),
        (multiway.TraceNormRegressor().fit(X[:30], Y[:30]), "holds no samples out"),
        (multiway.TraceNormClassifier().fit(X[:30], Y[:30] > 0), "predicts classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            check_intervals(model)
    with pytest.raises(ValueError, match="earlier release"):
        old.predict_interval(np.ones((1, *old.sample_shape_)))


def test_four_analytes_from_spectra_with_gaps():
    data = np.load(real_data("gaps/dorrit_eem.npz"))
    x, y, new = data["X"][:, ::5], data["y"], np.arange(27) % 4 == 1
    model = make_pipeline(TensorImputer(), multiway.TensorRegressor()).fit(x[~new], y[~new])
    lower, upper = chained(model.steps).predict_interval(x[new])
    assert held((lower, upper), y[new]).mean() > 0.8
    assert np.all(upper - lower < np.ptp(y, axis=0))
