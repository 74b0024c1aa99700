import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import ShuffleSplit, cross_val_score

import multiway
from multiway import TensorClassifier, TensorRegressor, TensorStackClassifier, TensorStackRegressor
from multiway._base import memory

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


def rhythms(n=160, seed=0):
    """Each class is a frequency, in a random phase and a random mix of the channels."""
    rng, times = np.random.default_rng(seed), np.arange(128) / 64
    y = np.resize([9, 14], n)
    waves = np.sin(2 * np.pi * y[:, None, None] * times + rng.uniform(0, 7, (n, 1, 1)))
    X = 0.5 * rng.normal(size=(n, 4, 1)) * waves + rng.normal(size=(n, 4, 128))
    coords = {"channel": ["Fz", "Cz", "Pz", "Oz"], "time": ("time", times, {"units": "s"})}
    return xr.DataArray(X, dims=["trial", "channel", "time"], coords=coords), y


def two_blocks(n=300, seed=0):
    rng = np.random.default_rng(seed)
    X = {"scan": rng.normal(size=(n, 3, 4)), "blood": rng.normal(size=(n, 5))}
    return X, X["scan"][:, 0, 0] + X["blood"][:, 1] + 0.3 * rng.normal(size=n)


def part(X, rows):
    return {name: block[rows] for name, block in X.items()}


def test_rhythms_are_found_named_and_calibrated():
    (X, y), (new, truth) = rhythms(), rhythms(600, 1)
    model = TensorStackClassifier().fit(X, y)
    assert model.estimators_["X", "linear"].score(new, truth) < 0.6 < 0.88 < model.score(new, truth)
    assert "the signal is in the power at 9 and 14 Hz" in model.description_
    assert model.weights_.keys() == model.scores_.keys() == model.estimators_.keys()
    assert sum(model.weights_.values()) == pytest.approx(1)
    assert model.scores_["X", "spectrum"] > model.scores_["X", "linear"] + 0.25
    confidence = model.predict_proba(new).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(new, truth), abs=0.05)
    shuffled = new.transpose("trial", "time", "channel").sel(channel=["Oz", "Fz", "Cz", "Pz"])
    np.testing.assert_allclose(model.predict_proba(shuffled), model.predict_proba(new), atol=1e-9)


def test_coupling_is_found_between_the_right_channels():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(240, 6, 64)), np.resize([-1, 1], 240)
    X[:, 4] = 0.9 * X[:, 4] + 0.44 * y[:, None] * X[:, 1]
    model = TensorStackClassifier().fit(X[:120], y[:120])
    assert model.score(X[120:], y[120:]) > 0.95
    assert model.signals_["X", "covariance"].endswith("mode 0, index 1 and 4")


def test_a_shape_is_found_at_any_time():
    rng, times = np.random.default_rng(0), np.arange(80)
    y, places = np.resize([-1, 1], 300), rng.uniform(5, 75, size=(300, 1))
    spike = np.exp(-((times - places) ** 2))
    X = 0.1 * rng.normal(size=(300, 80)) + 3 * y[:, None] * (spike - spike.mean(axis=1)[:, None])
    model = TensorStackClassifier(["linear", "shapes"]).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.95
    assert model.weights_["X", "shapes"] > 0.7


def test_the_kernel_finds_a_bend_in_the_relevant_entry():
    X = np.random.default_rng(0).normal(size=(500, 5, 6))
    y = np.tanh(4 * X[:, 2, 3])
    model = TensorStackRegressor().fit(X[:200], y[:200])
    linear = model.estimators_["X", "linear"].score(X[200:], y[200:])
    assert model.score(X[200:], y[200:]) > linear + 0.1
    assert model.estimators_["X", "kernel"].score(X[200:], y[200:]) > 0.9


def test_the_linear_view_is_the_default_model():
    X, y = rhythms(60)
    groups, age = np.arange(60) // 6, np.linspace(0, 1, 60) + (y == 9)
    default = TensorClassifier().fit(X, y, groups=groups, covariates=age)
    stack = TensorStackClassifier().fit(X, y, groups=groups, covariates=age)
    np.testing.assert_array_equal(stack.estimators_["X", "linear"].coef_, default.coef_)
    alone = TensorStackClassifier("linear").fit(X, y, groups=groups, covariates=age)
    expected = default.predict_proba(X, covariates=age)
    np.testing.assert_allclose(alone.predict_proba(X, covariates=age), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_noise_gets_no_confidence(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(560, 4, 40)).cumsum(axis=2), np.resize([0, 1], 560)
    model = TensorStackClassifier().fit(X[:60], y[:60])
    assert log_loss(y[60:], model.predict_proba(X[60:])) < 0.85


def test_predictions_are_free_of_units():
    X, y = rhythms(60)
    first, second = (TensorStackClassifier().fit(X * k, y).predict_proba(X * k) for k in (1, 1e-13))
    np.testing.assert_allclose(first, second, atol=0.01)


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
def test_several_targets_with_covariates_and_intervals(loss):
    rng = np.random.default_rng(0)
    X, site = rng.normal(size=(700, 3, 32)), rng.choice(["a", "b"], 700)
    X[:, 0] *= np.exp(0.4 * rng.normal(size=(700, 1)))
    rates = np.exp(2 + np.log(X[:, 0].std(axis=1)) + 0.5 * (site == "a"))
    Y, train, test = rng.poisson(np.c_[rates, 2 * rates]), slice(300), slice(300, None)
    model = TensorStackRegressor(loss=loss).fit(
        X[train], Y[train], covariates={"site": site[train]}
    )
    assert model.score(X[test], Y[test], covariates={"site": site[test]}) > 0.6
    lower, upper = model.predict_interval(X[test], covariates={"site": site[test]})
    assert np.mean((lower <= Y[test]) & (Y[test] <= upper)) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("more", [0, 0.7])
def test_blocks_that_know_different_things_add_up(more):
    X, y = two_blocks(600)
    y += more * X["blood"][:, 1]
    model = TensorStackRegressor().fit(part(X, slice(300)), y[:300])
    assert model.score(part(X, slice(300, None)), y[300:]) > 0.94


def test_a_block_of_noise_does_no_harm():
    X, y = two_blocks(600)
    y -= X["blood"][:, 1]
    scores = [
        TensorStackRegressor()
        .fit(part(own, slice(100)), y[:100])
        .score(part(own, slice(100, None)), y[100:])
        for own in (X, {"scan": X["scan"]})
    ]
    assert scores[0] > scores[1] - 0.01


def test_a_sample_that_lacks_a_block_gets_the_other_and_wider_bounds():
    X, y = two_blocks(900)
    model, new = TensorStackRegressor().fit(part(X, slice(300)), y[:300]), part(X, slice(300, None))
    new["blood"][::2] = np.nan
    new["scan"][0, 2, 3] = np.nan
    lower, upper = model.predict_interval(new)
    holds = (lower <= y[300:]) & (y[300:] <= upper)
    np.testing.assert_allclose([holds[::2].mean(), holds[1::2].mean()], 0.9, atol=0.05)
    assert np.mean((model.predict(new) - y[300:])[::2] ** 2) < 1.3
    with pytest.warns(multiway.MultiwayWarning, match="X lacks blood"):
        np.testing.assert_allclose(
            model.predict({"scan": new["scan"]})[::2], model.predict(new)[::2]
        )


def test_a_block_that_one_class_mostly_lacks_keeps_the_priors():
    rng = np.random.default_rng(0)
    y = np.resize(["a", "b", "c"], 300)
    X = {"all": rng.normal(size=(300, 4)), "some": rng.normal(size=(300, 4))}
    X["some"][(y == "c") | ((y == "b") & (np.arange(300) > 90))] = np.nan
    new = {name: rng.normal(size=(200, 4)) for name in X}
    chances = TensorStackClassifier().fit(X, y).predict_proba(new)
    np.testing.assert_allclose(chances.mean(axis=0), 1 / 3, atol=0.07)


def test_blocks_are_paired_by_id():
    X, y = two_blocks(80)
    ids = pd.Index([f"P{k}" for k in range(80)], name="subject")
    scan = xr.DataArray(X["scan"], dims=["subject", "a", "b"], coords={"subject": ids})
    blood, order = pd.DataFrame(X["blood"], ids), np.random.default_rng(0).permutation(80)
    X["blood"][order[70:]] = np.nan
    expected = TensorStackRegressor().fit(X, y).predict(X)
    named = {"blood": blood.iloc[order[:70]], "scan": scan}
    model = TensorStackRegressor().fit(named, pd.Series(y, ids).iloc[::-1])
    np.testing.assert_allclose(model.predict(named), expected, atol=1e-3)
    partial = {"blood": blood.iloc[:60], "scan": scan[20:]}
    with pytest.raises(ValueError, match="No block of X has all the 80 samples"):
        clone(model).fit(partial, y)
    assert (
        len(clone(model).fit({"blood": blood.iloc[:60].dropna(), "scan": scan}, y).predict(named))
        == 80
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X | {"blood": X["blood"][1:]}, "'blood' has 39 samples, but 'scan' has 40"),
        (lambda X: X | {"blood": X["blood"][:, 0]}, r"'blood' has shape \(40,\)"),
        (lambda X: X | {"blood": X["blood"].astype(str)}, "'blood' must be an array of real"),
        (lambda X: X | {"blood": X["blood"] * np.inf}, "'blood' cannot be fitted. X contains inf"),
        (lambda X: {k: np.r_[v[:1] * np.nan, v[1:]] for k, v in X.items()}, "Sample 0 .* no value"),
        (lambda X: {}, "needs blocks with names"),
    ],
)
def test_bad_blocks_are_named(change, message):
    X, y = two_blocks(40)
    with pytest.raises(ValueError, match=message):
        TensorStackRegressor().fit(change(X), y)


def test_what_does_not_suit_is_refused():
    X, y = two_blocks(40)
    model = TensorStackRegressor().fit(X, y)
    with pytest.raises(ValueError, match="X has the block 'urine'"):
        model.predict(X | {"urine": X["blood"]})
    with pytest.raises(ValueError, match="must be a dict"):
        model.predict(X["scan"])
    with pytest.raises(ValueError, match=r"In the block 'scan'.*shape \(4, 3\)"):
        model.predict(X | {"scan": X["scan"].mT})
    with pytest.raises(ValueError, match="TensorRegressor cannot take"):
        TensorRegressor().fit(X, y)
    with pytest.raises(ValueError, match="views must be 'auto' or some of"):
        TensorStackRegressor(["power"]).fit(X, y)
    with pytest.raises(ValueError, match="loss='hinge'"):
        TensorStackClassifier(loss="hinge").fit(X, y > 0)
    with pytest.raises(TypeError, match="estimators_"):
        multiway.inspection.activation_pattern(model, X)


def test_a_view_that_would_not_fit_in_memory_is_left_out(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 120, 40)).cumsum(axis=2), rng.normal(size=60)
    monkeypatch.setattr(memory, "available", lambda: 3e7)
    with pytest.warns(
        multiway.MultiwayWarning, match="'covariance' of X is left out for lack of mem"
    ):
        model = TensorStackRegressor(["linear", "covariance"]).fit(X, y)
    assert list(model.weights_) == [("X", "linear")]
    assert "covariance is left out" in model.description_


@pytest.mark.parametrize("task", ["classes", "numbers"])
def test_compare_takes_the_default_model_from_the_stack(task):
    X, y = rhythms(80)
    y = y + np.linspace(0, 30, 80) if task == "numbers" else y
    default = TensorRegressor() if task == "numbers" else TensorClassifier()
    design = {"groups": np.arange(80) // 10, "covariates": np.cos(np.arange(80))}
    both = multiway.compare(X, y, models=["default", "stack"], verbose=0, **design)
    alone, shared = multiway.evaluate(default, X, y, **design), both.evaluation("default")
    np.testing.assert_allclose(shared.predictions, alone.predictions, atol=1e-9)
    assert (shared.ranks, shared.fit_notes) == (alone.ranks, alone.fit_notes)
    assert both.evaluation("stack").by_view["X", "linear"].score == pytest.approx(alone.score)


def test_evaluate_scores_each_block_on_the_samples_that_have_it():
    X, y = two_blocks(100)
    X["blood"][:30] = np.nan
    result = multiway.evaluate(TensorStackRegressor(), X, y)
    assert result.by_view["blood", "all"].n_samples == 70
    assert result.score > result.by_view["scan", "all"].score + 0.15
    assert {"stack", "flat"} <= set(multiway.compare(X, y, verbose=0).tied)


def test_a_saved_stack_predicts_the_same(tmp_path):
    X, y = rhythms(60)
    for samples in (X, {"eeg": X, "age": np.arange(60.0)[:, None] % 7}):
        model = TensorStackClassifier().fit(samples, y)
        multiway.save(model, tmp_path / "model.npz")
        loaded = multiway.load(tmp_path / "model.npz")
        np.testing.assert_array_equal(loaded.predict_proba(samples), model.predict_proba(samples))
        assert (loaded.weights_, loaded.description_) == (model.weights_, model.description_)
    pattern = multiway.inspection.activation_pattern(loaded.estimators_["eeg", "covariance"], X)
    assert [axis.name for axis in pattern.axes] == ["band", "channel", "channel_2"]


def test_scikit_learn_can_cross_validate_it():
    X, y = rhythms(80)
    model = TensorStackClassifier(cv=ShuffleSplit(3, test_size=0.3), scoring="roc_auc")
    assert cross_val_score(model, X.values, y, cv=2).mean() > 0.65


def test_having_a_block_is_no_evidence():
    rng = np.random.default_rng(0)
    y = rng.normal(size=900)
    X = {
        "scan": rng.normal(size=(900, 5)) + np.outer(y, np.eye(5)[0]),
        "noise": rng.normal(size=(900, 4)),
    }
    train = part(X, np.arange(200))
    train["noise"][y[:200] < 0] = np.nan
    assert (
        TensorStackRegressor().fit(train, y[:200]).score(part(X, slice(200, None)), y[200:]) > 0.4
    )


def test_no_signal_is_named_in_noise():
    noise = (np.random.default_rng(seed).normal(size=(60, 4, 64)) for seed in range(10))
    assert sum(bool(TensorStackClassifier().fit(X, np.arange(60) % 2).signals_) for X in noise) <= 1


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_product([range(1, 21), ["pre", "post"]], names=["subject", "session"]),
        pd.RangeIndex(1, 41, name="eid"),
        pd.date_range("2020-01-01", periods=40, name="day"),
        pd.Index(range(100, 140)),
    ],
)
def test_any_index_of_ids_pairs_the_blocks(index):
    rng = np.random.default_rng(0)
    first, second = (pd.DataFrame(rng.normal(size=(40, 3)), index) for _ in range(2))
    X = {"a": first, "b": second.iloc[rng.permutation(40)]}
    assert TensorStackRegressor("linear").fit(X, second[0].to_numpy()).scores_["b", "linear"] > 0.99


def test_row_numbers_out_of_order_are_no_safe_guess():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)))
    with pytest.raises(ValueError, match="If they are in the same order"):
        TensorStackRegressor().fit({"a": frame, "b": frame.iloc[::-1]}, frame[0])
