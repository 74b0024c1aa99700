"""When weights and patterns are taken per standard deviation, and what they then are."""

import mne
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline

from multiway import CPRegressor, TensorRegressor, TraceNormRegressor
from multiway._data.axes import Axis, unknown_axes
from multiway.inspection import (
    activation_pattern,
    mode_patterns,
    mode_spectra,
    to_frame,
)
from multiway.inspection._scales import uneven_modes, weight_scales
from multiway.inspection._spectra import cp_terms
from multiway.preprocessing import Log, TensorImputer, TensorScaler
from tests.helpers import real_data

RNG = np.random.default_rng(0)
STANDARD = RNG.normal(size=(200, 5, 6))
Y = STANDARD[:, 2].sum(axis=1) + RNG.normal(size=200)
UNITS = np.array([1e3, 30, 1, 5, 1e-3])[:, None]
X = STANDARD * UNITS
NOISE = RNG.normal(size=(100, 16, 16))
PLACES = np.arange(16) - 7.5


def modes_of(samples, axes=None):
    return uneven_modes(samples.std(axis=0), axes or unknown_axes(samples.ndim - 1))


@pytest.fixture(scope="module")
def model():
    return TensorRegressor().fit(X, Y)


@pytest.mark.parametrize(
    "units",
    [
        np.r_[np.ones(15), 1e-3],
        np.r_[1e3, np.ones(15)],
        np.repeat([1e-13, 1e-11, 1e-5], [4, 8, 4]),
        np.geomspace(1, 1e8, 16),
    ],
)
def test_units_are_found_along_any_mode(units):
    assert modes_of(NOISE * units) == [1]
    assert modes_of(NOISE[:, 0] * units) == [0]
    assert modes_of((NOISE + NOISE.mT) * np.outer(units, units)) == [0, 1]


@pytest.mark.parametrize(
    "envelope",
    [
        np.linspace(1, 4, 16),
        np.exp(-((PLACES / 4) ** 2)),
        np.exp(-(PLACES**2 + PLACES[:, None] ** 2) / 16),
        np.where(np.hypot(PLACES, PLACES[:, None]) < 6, 1, 1e-6),
        np.pad(np.ones((14, 14)), 1, constant_values=1e-6),
        np.pad(np.ones((12, 12)), 2),
    ],
)
def test_spectra_and_dark_borders_are_in_one_unit(envelope):
    assert modes_of(NOISE * envelope) == []


def test_handwritten_digits_are_in_one_unit():
    assert modes_of(load_digits().images) == []


def test_what_an_axis_says_comes_first():
    jumps, slopes = NOISE[:, 0] * np.repeat([1, 100], 8), NOISE[:, 0] * np.geomspace(1, 100, 16)
    names = [f"m{k}" for k in range(16)]
    assert modes_of(jumps, (Axis("emission", np.arange(16), "nm"),)) == []
    assert modes_of(jumps, (Axis("channel", names, types=np.full(16, "eeg")),)) == []
    assert (modes_of(slopes), modes_of(slopes, (Axis("marker", names),))) == ([], [0])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("clinical/pbc", [0]),
        ("fields/beijing_pm25", [0]),
        ("fields/hydraulic_rig", [0]),
        ("fields/coil20", []),
        ("fields/eeg_finger_movements", []),
        ("laboratory/mixture", []),
        ("laboratory/fish_oil", []),
        ("sugar", []),
    ],
)
def test_real_samples(name, expected):
    sd = np.nanstd(np.load(real_data(f"{name}.npz"))["X"].astype(float), axis=0)
    assert uneven_modes(sd, unknown_axes(sd.ndim)) == expected


def test_tables_keep_their_columns_and_add_those_per_sd(model):
    sd, pattern = X.std(axis=0), activation_pattern(model, X)
    weights, patterns = to_frame(model, X=X), to_frame(pattern)
    assert list(weights) == ["mode_0", "mode_1", "coefficient", "sd", "coefficient_per_sd"]
    assert_allclose(weights["coefficient"], model.coef_.ravel())
    assert_allclose(weights["coefficient_per_sd"], (model.coef_ * sd).ravel())
    z = model.predict(X)
    slopes = np.tensordot(z - z.mean(), X, 1) / len(z) / z.var()
    assert_allclose(patterns["pattern"], slopes.ravel())
    assert_allclose(patterns["pattern_per_sd"], (slopes / sd).ravel())
    assert "sd" not in to_frame(model)
    assert "sd" not in to_frame(pattern, per_sd=False)


def test_arithmetic_that_changes_a_patterns_unit_is_not_scaled_again(model):
    pattern = activation_pattern(model, X)
    assert "sd" not in to_frame(pattern / X.std(axis=0))
    assert "sd" in to_frame(-pattern * (pattern > 0))
    with pytest.raises(ValueError, match="does not know its standard deviations"):
        to_frame(2 * pattern, per_sd=True)
    with pytest.raises(ValueError, match="give X"):
        to_frame(model, per_sd=True)
    with pytest.raises(ValueError, match="True, False or 'auto'"):
        to_frame(pattern, per_sd="yes")


def test_a_nearly_constant_entry_is_not_blown_up(model):
    samples = X.copy()
    samples[:, 0, 0], samples[:, 1, 1] = 7 + 1e-6 * Y, 3.0
    shown = to_frame(activation_pattern(model, samples))["pattern_per_sd"].abs()
    assert max(shown[0], shown[7]) < 1e-3 * shown.max()


def test_a_dead_channel_beside_another_type_is_not_blown_up():
    units = np.array([1e-5, 1e-11, 1e-5, 1e-13, 1e-13])[:, None]
    info = mne.create_info(5, 100.0, ["eeg"] * 3 + ["mag"] * 2)
    epochs = mne.EpochsArray(STANDARD * units, info, verbose="error")
    fitted = TraceNormRegressor().fit(epochs, STANDARD[:, 3].sum(axis=1))
    shown = to_frame(activation_pattern(fitted, epochs))["pattern_per_sd"].abs()
    sizes = shown.to_numpy().reshape(5, 6).mean(axis=1)
    assert sizes.argmax() == 3
    assert sizes[1] < 1e-3 * sizes[3]


def test_components_do_not_depend_on_the_units():
    """The same predictor, written in two sets of units."""
    found = []
    for units in (UNITS, UNITS[::-1]):
        fitted, samples = CPRegressor(2, random_state=0).fit(STANDARD, Y), STANDARD * units
        fitted.coef_, fitted.peak_range_ = fitted.coef_ / units, None
        fitted.factors_[0] = fitted.factors_[0] / units
        spectra = mode_spectra(fitted, X=samples)
        weights, factors = cp_terms(fitted, weight_scales(fitted, samples))
        patterns = [mode_patterns(fitted, samples, mode) for mode in (0, 1)]
        found.append([*(each.vectors for each in spectra), weights, *factors, *patterns])
    for first, second in zip(*found, strict=True):
        assert_allclose(first, second, atol=1e-8)
    assert found[0][0][:, 0].argmax() == found[0][-2][:, 0].argmax() == 2


def test_a_model_without_samples_uses_the_scales_that_it_holds(model):
    sd, regressor = X.std(axis=0), TensorRegressor()
    for step in (TensorImputer(), TensorScaler(per_entry=True)):
        scales = weight_scales(make_pipeline(step, regressor).fit(X, Y))
        assert scales.per_sd
        assert_allclose(scales.sd, sd, rtol=0.25)
    assert "raw units" in weight_scales(model).note
    logged = make_pipeline(TensorImputer(), Log(), regressor).fit(np.exp(STANDARD), Y)
    assert weight_scales(logged).sd is None


def test_units_are_named_where_they_are_known():
    epochs = mne.EpochsArray(1e-5 * STANDARD, mne.create_info(5, 100.0, "eeg"), verbose="error")
    assert weight_scales(TraceNormRegressor().fit(epochs, Y)).unit == "units of y per V"
    spectra = xr.DataArray(STANDARD[:, 0], dims=("sample", "wavelength"))
    scales = weight_scales(TraceNormRegressor(loss="poisson").fit(spectra, Y**2))
    assert (scales.unit, scales.note) == ("log count per unit of X", "")
