"""Labelled samples through estimators, pipelines, folds and model files."""

import warnings

import mne
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import multiway
from multiway import CPRegressor, TensorRegressor, TraceNormRegressor
from multiway.preprocessing import (
    BandCovariances,
    FrameSampler,
    Mask,
    Morlet,
    TangentSpace,
    TensorScaler,
)

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning"),
]

NAMES = ["Fz", "Cz", "Pz", "Oz"]
VALUES = np.random.default_rng(0).normal(size=(40, 4, 32))
Y = VALUES[:, 2, 10:14].sum(axis=1)
TIMES = np.arange(-8, 24) / 64
X = xr.DataArray(
    VALUES,
    {"channel": NAMES, "time": ("time", TIMES, {"units": "s"})},
    ("trial", "channel", "time"),
)
MODELS = {
    "trace norm": TraceNormRegressor(),
    "default": TensorRegressor(cv=2),
    "cp": CPRegressor(1, random_state=0),
    "scaled": make_pipeline(Mask(np.ones((4, 32))), TensorScaler(), TraceNormRegressor()),
    "bands": make_pipeline(BandCovariances(64, (8, 20)), TangentSpace(), TraceNormRegressor()),
    "morlet": make_pipeline(Morlet(64, [12, 20], decim=8), TraceNormRegressor()),
}


def epochs(values=VALUES, names=NAMES, types="eeg", tmin=-0.125):
    return mne.EpochsArray(values, mne.create_info(names, 64.0, types), tmin=tmin, verbose="error")


@pytest.fixture(params=MODELS, scope="module")
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.npz"
    multiway.save(clone(MODELS[request.param]).fit(X, Y), path)
    return multiway.load(path)


def test_any_order_gives_the_predictions_of_a_plain_fit(model):
    # Only from its unit does the default model know that this time axis may be smoothed.
    expected = (
        clone(model).fit(X if isinstance(model, TensorRegressor) else VALUES, Y).predict(VALUES)
    )
    turned = X.isel(channel=[2, 0, 3, 1]).transpose("trial", "time", "channel")
    for given in (VALUES, X, turned, list(turned), epochs(VALUES[:, ::-1], NAMES[::-1])):
        found = model.predict(given)
        assert type(found) is np.ndarray
        assert_allclose(found, expected, atol=1e-6)


def test_other_windows_and_channels_are_refused(model):
    with pytest.raises(ValueError, match=r"0 to 0\.484375 s.*-0\.125 to"):
        model.predict(epochs(tmin=0))
    with pytest.raises(ValueError, match="lacks Oz"):
        model.predict(X[:, :3])


@pytest.mark.parametrize("factor", [1e-6, 1e6])
@pytest.mark.parametrize("given", [X, VALUES], ids=["labelled", "plain"])
def test_another_unit_warns_once(model, factor, given):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(factor * given)
    assert ["far from those of the fit" in str(each.message) for each in caught] == [True]


def test_each_step_describes_its_output():
    bands = clone(MODELS["bands"]).fit(X, Y)[-1].axes_
    assert [(axis.name, axis.labels.tolist()) for axis in bands] == [
        ("band", ["8-20 Hz"]),
        ("channel", NAMES),
        ("channel_2", NAMES),
    ]
    _, frequency, time = clone(MODELS["morlet"]).fit(epochs(), Y)[-1].axes_
    assert (frequency.unit, frequency.labels.tolist()) == ("Hz", [12, 20])
    assert (time.unit, time.labels.tolist()) == ("s", TIMES[::8].tolist())
    clips = xr.DataArray(VALUES.reshape(40, 4, 4, 8), dims=("clip", "y", "x", "time"))
    sampler = FrameSampler(2, 3).fit(clips)
    assert_allclose(
        sampler.transform(clips.transpose("clip", "time", "x", "y")), sampler.transform(clips)
    )


def test_a_refit_to_a_plain_array_forgets_the_axes():
    assert TraceNormRegressor().fit(X, Y).fit(VALUES, Y).axes_ is None


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(VALUES[:, :, 11], columns=NAMES)
    for model in (TraceNormRegressor(), make_pipeline(TensorScaler(), TraceNormRegressor())):
        assert_allclose(model.fit(frame, Y).predict(frame[NAMES[::-1]]), model.predict(frame))
        with pytest.raises(ValueError, match="lacks Oz"):
            model.predict(frame[NAMES[:3]])


def test_a_labelled_mask_is_put_in_the_order_of_the_samples():
    mask = (X.channel == "Fz") & (X.time > 0)
    found = Mask(mask.isel(channel=[3, 2, 1, 0]).T).fit(X).mask_
    assert np.array_equal(found, mask)


def test_power_from_mne():
    power = epochs().compute_tfr("morlet", [12.0, 20.0], n_cycles=2, decim=8, verbose="error")
    model = TraceNormRegressor().fit(power, Y)
    assert [axis.name for axis in model.axes_] == ["channel", "frequency", "time"]
    assert_allclose(
        model.predict(power.copy().reorder_channels(NAMES[::-1])), model.predict(power.data)
    )
    spectrum = epochs().compute_psd(verbose="error")
    assert [axis.unit for axis in TensorScaler().fit(spectrum).axes_] == [None, "Hz"]
    options = {"models": {"own": model}, "cv": 2, "verbose": 0, "preprocessing": TensorScaler()}
    found, plain = (multiway.compare(own, Y, **options).scores for own in (power, power.data))
    assert_allclose(found, plain)


@pytest.mark.parametrize("given", [X, epochs()], ids=["xarray", "mne"])
def test_folds_keep_the_axes(given):
    def score(model, X, y):
        last = model[-1] if hasattr(model, "steps") else model
        return float(last.axes_[1].labels.tolist() == NAMES and len(model.predict(X)) == 20)

    bands = MODELS["bands"]
    assert cross_val_score(bands, given, Y, cv=2, scoring=score).tolist() == [1, 1]
    for steps, model in ((None, bands), (bands[:-1], bands[-1])):
        result = multiway.compare(
            given, Y, models={"own": model}, preprocessing=steps, cv=2, scoring=score, verbose=0
        )
        assert result.scores.tolist() == [[1, 1]]


def test_the_mode_to_average_may_be_named():
    options = {"models": ["averaged"], "cv": 2, "inner_cv": 2, "verbose": 0}
    named, counted = (
        multiway.compare(X[..., 9:14], Y, average_mode=k, **options) for k in ("time", 1)
    )
    assert_allclose(named.scores, counted.scores)


def test_other_and_bad_channels_are_named():
    mixed = epochs(types=["eeg", "eog", "eeg", "stim"])
    with pytest.warns(UserWarning, match="left out: Cz, Oz"):
        model = TraceNormRegressor().fit(mixed, Y)
    assert_allclose(model.predict(mixed), model.predict(VALUES[:, ::2]))
    mixed.info["bads"] = ["Pz"]
    with pytest.raises(ValueError, match="Pz as bad, and they cannot be interpolated"):
        model.predict(mixed)


def test_the_scaler_gives_meg_and_eeg_each_its_own_scale(tmp_path):
    units = np.array([1e-5, 1e-5, 1e-13, 1e-13])[:, np.newaxis]
    mixed = epochs(VALUES[..., 10:14] * units, types=["eeg", "eeg", "mag", "mag"])
    model = make_pipeline(TensorScaler(), TraceNormRegressor()).fit(mixed[:30], Y[:30])
    assert_allclose(model[0].scale_ / units, 1, rtol=0.2)
    assert len(np.unique(model[0].scale_)) == 2
    multiway.save(model, tmp_path / "model.npz")
    assert multiway.load(tmp_path / "model.npz").score(mixed[30:], Y[30:]) > 0.95


def test_what_holds_no_samples_is_refused():
    with pytest.raises(TypeError, match="give one of its arrays"):
        TraceNormRegressor().fit(xr.Dataset({"a": X}), Y)
    with pytest.raises(TypeError, match="has no epochs"):
        TraceNormRegressor().fit(epochs().average(), Y)


def test_epochs_must_have_the_rate_and_the_layout_that_a_step_expects():
    for step in (BandCovariances(100), Morlet(100, [20])):
        with pytest.raises(ValueError, match=r"100 Hz, but.*64 Hz"):
            step.fit(X)
        with pytest.raises(ValueError, match="time comes last"):
            step.fit(X.transpose("trial", "time", "channel"))
    with pytest.warns(UserWarning, match="The epochs span"):
        BandCovariances(64).fit(X).transform(X[..., :30])


@pytest.mark.parametrize("name", ["trace norm", "scaled"])
def test_samples_on_disk_are_checked_for_their_unit_too(name):
    model = clone(MODELS[name]).fit(zarr.array(VALUES), Y)
    with pytest.warns(UserWarning, match="far from those of the fit"):
        model.predict(zarr.array(1e6 * VALUES))
