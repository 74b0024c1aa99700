import tracemalloc
from functools import reduce

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import multiway
from multiway._data.samples import Samples
from multiway._solvers import gaps as gap_model
from multiway.inspection import activation_pattern
from multiway.preprocessing import TensorImputer, TensorScaler
from tests.helpers import real_data


def smooth(n_samples=60, shape=(5, 20), seed=0):
    """Return samples that are correlated along every mode, and a copy with a fifth hidden."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, *shape))
    for axis, size in enumerate(shape, 1):
        places = np.linspace(0, 2, size)
        blur = np.exp(-((places[:, None] - places) ** 2)) / np.sqrt(size)
        X = np.moveaxis(np.tensordot(blur, X, (1, axis)), 0, axis)
    X = X / X.std() + 3 + 0.02 * rng.normal(size=X.shape)
    return X, np.where(rng.random(X.shape) < 0.2, np.nan, X)


def error(filled, X, holed):
    """Return the RMSE at the gaps, where the mean would give about 1."""
    return np.sqrt(np.mean((filled - X)[np.isnan(holed)] ** 2))


@parametrize_with_checks([TensorImputer()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(12,), (5, 20), (4, 1, 5, 6), (300, 3)])
def test_scattered_gaps_are_filled_and_the_rest_is_untouched(shape):
    X, holed = smooth(shape=shape)
    holed.flags.writeable = False
    filled = TensorImputer().fit(holed[:40]).transform(holed)
    assert_array_equal(filled[~np.isnan(holed)], X[~np.isnan(holed)])
    assert error(filled[40:], X[40:], holed[40:]) < 0.2


@pytest.mark.parametrize("longest", [4, 100])
def test_the_fill_is_the_conditional_mean(longest, monkeypatch):
    monkeypatch.setattr(gap_model, "LONGEST_MODE", longest)
    monkeypatch.setattr(gap_model, "RANK", 3)
    _, holed = smooth(shape=(7, 3, 6))
    model = TensorImputer().fit(holed)
    factors = []
    for vectors, values in zip(model.eigenvectors_, model.eigenvalues_, strict=True):
        leading = vectors * (values[: vectors.shape[1]] - values[-1]) @ vectors.T
        factors.append(leading + values[-1] * np.eye(len(vectors)))
    full = reduce(np.kron, factors) + gap_model._NOISE * np.eye(126)
    z, found = (
        ((own - model.mean_) / model.scale_).ravel()
        for own in (holed[0], model.transform(holed)[0])
    )
    gaps = np.isnan(z)
    expected = full[gaps][:, ~gaps] @ np.linalg.solve(full[~gaps][:, ~gaps], z[~gaps])
    assert_allclose(found[gaps], expected, atol=0.01)


def test_whole_slices_and_a_region_that_no_sample_has():
    X, _ = smooth(shape=(8, 20))
    X += 100 * np.arange(8)[:, None]
    holed = X.copy()
    holed[np.arange(60), np.arange(60) % 8] = np.nan
    assert error(TensorImputer().fit_transform(holed), X, holed) < 0.25
    holed = np.where(np.eye(8, 20, 3) + np.eye(8, 20, 4), np.nan, X)
    assert error(TensorImputer().fit_transform(holed), X, holed) < 0.3


def test_a_slice_that_no_sample_has_is_constant_and_named():
    X, holed = smooth()
    holed[:, 2] = np.nan
    with pytest.warns(UserWarning, match="Mode 0 has no value in any sample at index 2"):
        model = TensorImputer().fit(holed)
    filled = model.transform(holed)
    assert not np.ptp(filled[:, 2], axis=0).any()
    holed[:, 2] = 1e6 * X[:, 2]
    assert_array_equal(model.transform(holed)[:, :2], filled[:, :2])


def test_noise_is_filled_no_worse_than_by_the_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 60, 3))
    holed = np.where(rng.random((40, 60, 1)) < 0.2, np.nan, X)
    assert error(TensorImputer().fit_transform(holed), X, holed) < 1.08


@pytest.mark.parametrize("shape", [(5, 1), (1, 20)])
def test_units_and_offsets_of_channels_do_not_matter(shape):
    _, holed = smooth()
    holed[:, 1, 7] = np.nan
    units = np.logspace(-12, 6, max(shape)).reshape(shape)
    found = TensorImputer().fit_transform(units * (holed + 1000)) / units - 1000
    expected = TensorImputer().fit_transform(holed)
    assert_allclose(found[:, 1, 7], expected[:, 1, 7], atol=0.2)
    found[:, 1, 7] = expected[:, 1, 7]
    assert_allclose(found, expected, atol=1e-3)


def test_symmetric_samples_stay_symmetric():
    X, holed = smooth(shape=(2, 6, 6))
    X = X + X.mT
    holed = np.where(np.isnan(holed) | np.eye(6, dtype=bool), np.nan, X)
    filled = TensorImputer().fit_transform(holed)
    assert_array_equal(filled, filled.mT)
    assert_array_equal(filled[~np.isnan(holed.mT)], X[~np.isnan(holed.mT)])
    assert TensorImputer().fit(smooth(shape=(6, 6))[1]).symmetric_modes_ is None


def test_a_fill_does_not_depend_on_the_batch():
    _, holed = smooth()
    model = TensorImputer().fit(holed)
    holed[0] *= 1e6
    assert_allclose(model.transform(holed[3:4]), model.transform(holed)[3:4], atol=1e-6)


@pytest.mark.parametrize("n_samples", [1, 2, 3, 10])
def test_few_samples_and_constant_entries(n_samples):
    X = np.full((n_samples, 3, 4), 0.1)
    X[:, 0] = np.random.default_rng(0).normal(size=(n_samples, 4))
    X[0, :2, 1] = np.nan
    filled = TensorImputer().fit_transform(X)
    assert np.isfinite(filled).all()
    assert_allclose(filled[:, 1:], 0.1)


def test_an_empty_sample_is_named_and_gets_the_mean():
    _, holed = smooth()
    holed[7] = np.nan
    model = TensorImputer().fit(holed)
    assert_array_equal(model.mean_, TensorImputer().fit(np.delete(holed, 7, 0)).mean_)
    with pytest.warns(UserWarning, match="Nothing is observed in sample 7 of 60"):
        assert_array_equal(model.transform(holed)[7], model.mean_)
    with pytest.raises(ValueError, match="NaN everywhere"):
        model.fit(holed[7:8])


@pytest.mark.parametrize("container", [np.ma.array, list])
def test_masked_entries_are_gaps(container):
    X, holed = smooth()
    whole = np.round(100 * X).astype(np.int16)
    found = TensorImputer().fit_transform(container(np.ma.array(whole, mask=np.isnan(holed))))
    assert_array_equal(found, TensorImputer().fit_transform(np.round(100 * holed)))


@pytest.mark.parametrize("method", ["fit", "transform"])
def test_infinity_is_refused(method):
    _, holed = smooth()
    model = TensorImputer().fit(holed)
    holed[4, 3, 2] = -np.inf
    with pytest.raises(ValueError, match=r"infinity, first in sample 4 at entry \(3, 2\)"):
        getattr(model, method)(holed)


def test_without_it_nan_is_refused_by_its_name():
    X, holed = smooth()
    with pytest.raises(ValueError, match=r"NaN, first in sample 0.*TensorImputer \(--impute"):
        multiway.TraceNormRegressor().fit(holed, X[:, 0, 0])


def test_axes_are_kept_and_matched():
    given = xr.DataArray(smooth()[1], dims=("trial", "site", "time"), coords={"site": [*"abcde"]})
    model = TensorImputer().fit(given)
    found = model.transform(given[:, ::-1].transpose("trial", "time", "site"))
    assert [axis.name for axis in found.axes] == ["site", "time"]
    assert_array_equal(found, model.transform(given))


def test_a_pipeline_is_saved_without_samples_and_has_patterns(tmp_path):
    X, holed = smooth(61)
    y = X[:, 1, 4:9].sum(axis=1)
    model = make_pipeline(TensorImputer(), TensorScaler(), multiway.TraceNormRegressor())
    multiway.save(model.fit(holed, y), tmp_path / "model.npz")
    assert_array_equal(multiway.load(tmp_path / "model.npz").predict(holed), model.predict(holed))
    with np.load(tmp_path / "model.npz") as arrays:
        assert not any(61 in array.shape for array in arrays.values())
    assert_allclose(activation_pattern(model, holed), activation_pattern(model[1:], X), atol=0.01)


def store(kind, X, folder):
    if kind == "hdf5":
        return h5py.File(folder / "x.h5", "w").create_dataset("X", data=X)
    if kind == "zarr":
        return zarr.create_array(folder / "x.zarr", data=X, chunks=(16, *X.shape[1:]))
    np.save(folder / "x.npy", X)
    return np.load(folder / "x.npy", mmap_mode="r")


@pytest.mark.parametrize("kind", ["map", "hdf5", "zarr"])
def test_samples_on_disk_give_the_same_result(kind, tmp_path, monkeypatch):
    X, holed = smooth()
    holed, y = holed.astype(np.float32), X[:, 1, 4:9].sum(axis=1)
    options = {"preprocessing": TensorImputer(), "models": "flat", "cv": 2, "verbose": 0}
    expected, scores = TensorImputer().fit_transform(holed), multiway.compare(holed, y, **options)
    assert scores.scores.min() > 0.99
    stored = store(kind, holed, tmp_path)
    monkeypatch.setattr("multiway._data.blocks.PANEL", 3200)
    monkeypatch.setattr("multiway._data.blocks.LARGE", 2000)
    monkeypatch.setattr(Samples, "__array__", lambda *_, **__: pytest.fail("X was loaded"))
    found = TensorImputer().fit_transform(stored)
    assert not found.in_memory
    assert found.dtype == np.float32
    assert_allclose(found[:], expected, atol=1e-4)
    assert_allclose(multiway.compare(stored, y, **options).scores, scores.scores, atol=1e-4)


def test_memory_does_not_grow_with_x(tmp_path, monkeypatch):
    stored = store("hdf5", smooth(3000)[1], tmp_path)
    for name in ("CACHE", "PANEL"):
        monkeypatch.setattr(f"multiway._data.blocks.{name}", 8000)
    tracemalloc.start()
    TensorImputer().fit_transform(stored)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored.nbytes / 2


def test_real_time_series():
    X = np.load(real_data("fields/knee_muscle_forces.npz"))["X"].astype(float)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    by_mean = error(np.nanmean(holed, axis=0), X, holed)
    assert error(TensorImputer().fit_transform(holed), X, holed) < 0.3 * by_mean


def test_missed_visits():
    data = np.load(real_data("gaps/shao2019_clr.npz"))
    model = make_pipeline(TensorImputer(), multiway.TensorClassifier(cv=3))
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(model, data["X"], data["y"], cv=folds, scoring="roc_auc").mean() > 0.85


@pytest.mark.parametrize("n_samples", [12, 60, 400])
@pytest.mark.parametrize("slip", ["entry", "code", "sample", "small channel"])
def test_wild_values_spoil_no_other_sample(slip, n_samples):
    X, holed = smooth(n_samples)
    units = np.logspace(0, 6 * (slip == "small channel"), 5)[:, None]
    holed[0], is_gap = X[0], np.isnan(holed[1:])

    def error():
        filled = TensorImputer().fit_transform(holed * units) / units
        assert_allclose(filled[0], holed[0])
        return np.std((filled - X)[1:][is_gap])

    clean = error()
    if slip == "sample":
        holed[0] *= 1000
    else:
        holed[0, 0, : 6 if slip == "code" else 1] = -9999 if slip == "code" else 300
    assert error() < 1.5 * clean


def test_sparse_events_are_learnt():
    rng = np.random.default_rng(0)
    spikes = (rng.random((300, 8, 1)) < 0.05) * rng.uniform(1, 2, (300, 8, 1))
    X = spikes * np.hanning(12)[1:-1] + 0.01 * rng.normal(size=(300, 8, 10))
    gaps = rng.random(X.shape) < 0.1
    assert np.std((TensorImputer().fit_transform(np.where(gaps, np.nan, X)) - X)[gaps]) < 0.02
