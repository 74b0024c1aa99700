import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

from multiway import (
    CPRegressorCV,
    TraceNormClassifier,
    TraceNormRegressor,
    TraceNormRegressorCV,
    TuckerRegressorCV,
)
from multiway._data.wrapping import wrap
from multiway._estimators.linear import chosen_model, observations_for
from multiway.inspection import stability
from multiway.inspection._stability import Bootstrap
from multiway.preprocessing import TensorScaler

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 12, 10))
NOISE = RNG.normal(size=200)
Y = 2 * X[:, 0, 0] + 2 * X[:, 1, 1] + NOISE


def test_equal_planted_components_are_stable_and_noise_is_not():
    model = TraceNormRegressor(0.2).fit(X, Y)
    result = stability(model, X, Y, n_resamples=12, random_state=0)
    records = result.to_records()
    assert len(records) > 4
    assert all(record["stable"] == (record["component"] < 2) for record in records)
    assert (result.chance[0][:2] >= 2 / 12).all()
    assert (result.chance[0][:2] < 0.5).all()
    assert np.median(result.coef_cosines) > 0.9
    assert result.coef_std[0, 0] == pytest.approx(200**-0.5, rel=0.8)
    assert repr(result).count("*") == 5


def test_a_fit_to_noise_has_no_stable_component():
    model = TraceNormRegressor(0.2).fit(X, NOISE)
    records = stability(model, X, NOISE, n_resamples=12, random_state=0).to_records()
    assert records
    assert not any(record["stable"] for record in records)


def test_the_default_seed_is_that_of_the_command_line():
    model = TraceNormRegressor(0.2).fit(X, Y)
    first, second, zero, other = (
        stability(model, X, Y, n_resamples=2, **seed).coef_cosines.tolist()
        for seed in ({}, {}, {"random_state": 0}, {"random_state": 1})
    )
    assert first == second == zero != other


def test_groups_expose_what_one_group_supplies():
    groups = np.arange(200) // 40
    samples = X.copy()
    samples[:, 0, 0] = 3 * np.sign(X[:, 0, 0]) * (groups == 0)
    y = samples[:, 0, 0]
    model = TraceNormRegressor(0.3).fit(samples, y)
    alone, grouped = (
        stability(model, samples, y, groups=each, n_resamples=20, random_state=0)
        for each in (None, groups)
    )
    assert alone.to_records()[0]["stable"]
    assert not grouped.to_records()[0]["stable"]
    assert "5 groups" in repr(grouped)


@pytest.mark.parametrize(
    "model",
    [
        TraceNormRegressorCV(4, norm=(0, 1), cv=2, mode_weights=(2, 1)),
        CPRegressorCV((1, 2), alphas=[0.1, 0.3], cv=2, fit_intercept=False),
        TuckerRegressorCV((1, 2), alphas=[0.1], cv=2),
        TraceNormRegressor(),
    ],
)
def test_refits_repeat_the_chosen_model(model):
    observed = observations_for(model.fit(X, Y), wrap(X), Y, None)
    refit = chosen_model(model, 0).fit(observed.with_info(sample_weight=np.full(len(X), 3.0)))
    assert "cv_results" not in refit.details
    assert refit.details["alpha"] == model.alpha_
    assert refit.coef == pytest.approx(model.coef_, abs=1e-6)


@pytest.mark.parametrize("labels", [np.arange(24) // 20, np.arange(24) == 1])
def test_resamples_keep_groups_whole_and_classes_present(labels):
    bootstrap, rng = Bootstrap(24, labels, np.repeat(list("abcdef"), 4)), np.random.RandomState(0)
    draws = np.array([bootstrap.draw(rng) for _ in range(30)])
    assert not np.ptp(draws.reshape(30, 6, 4), axis=2).any()
    assert draws[:, labels == 1].any(axis=1).all()
    np.testing.assert_allclose(draws.sum(axis=1), 24)
    assert len(np.unique(draws, axis=0)) > 10


def test_a_seed_fixes_the_result():
    y = np.array(["low", "mid", "high"])[np.digitize(Y, [-1, 1])]
    model = make_pipeline(TensorScaler(), TraceNormClassifier(0.05, norm=0)).fit(X, y)
    first = stability(model, X, y, n_resamples=3, random_state=1)
    second = stability(model, X, list(y), n_resamples=3, random_state=1)
    assert first.to_records() == second.to_records()
    assert first.coef_std.shape == (3, 12, 10)


def test_zero_coefficients_have_no_components():
    result = stability(TraceNormRegressor(1e3).fit(X, Y), X, Y, n_resamples=2, random_state=0)
    assert "no components" in repr(result)
    assert not result.coef_cosines.any()


@pytest.mark.parametrize("n_groups", [2, 3, 4])
def test_resamples_of_few_groups_vary_as_new_studies_would(n_groups):
    values, rng = np.arange(n_groups) ** 2, np.random.RandomState(0)
    bootstrap = Bootstrap(n_groups, None, np.arange(n_groups))
    means = [np.average(values, weights=bootstrap.draw(rng)) for _ in range(2000)]
    assert np.var(means) == pytest.approx(values.var(ddof=1) / n_groups, rel=0.1)


def test_a_direction_that_dominates_x_gets_no_star():
    samples = 0.05 * X + X[:, :1, :1] * np.outer(np.hanning(12), np.hanning(10))
    y = NOISE + 0.1 * X[:, 0, 0]
    model = TraceNormRegressor(0.05, norm=0).fit(samples, y)
    first, *_ = records = stability(model, samples, y, random_state=0).to_records()
    assert min(first["median"], first["chance"]) > 0.9
    assert not any(record["stable"] for record in records)


def test_refits_that_do_not_converge_warn():
    model = TraceNormRegressor(0.2).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="2 of 2 refits"):
        stability(model.set_params(max_iter=1), X, Y, n_resamples=2, random_state=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[1:] > 0}, "inconsistent numbers"),
        ({"y": np.arange(200) % 3}, "y has the classes"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"groups": np.ones(200)}, "one group"),
        ({"groups": Y > 0}, "one group in each class"),
        ({"groups": np.where(Y > 0, np.nan, 1)}, "missing"),
        ({"groups": X[:, 0]}, "one label per sample"),
        ({"n_resamples": 1}, "n_resamples"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        stability(TraceNormClassifier(1.0).fit(X, Y > 0), X, **{"y": Y > 0} | change)
