"""Samples on disk give the fit of those in memory, and are never loaded whole."""

import tracemalloc

import h5py
import numpy as np
import pytest
import zarr
from sklearn.base import clone

import multiway
from multiway._data import blocks
from tests.helpers import assert_close, every_value
from tests.scale_cases import CASES, assert_same_fit, data

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


def mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def fortran(X, folder):
    return mapped(np.asfortranarray(X).astype(X.dtype.newbyteorder(">")), folder)


def hdf5(X, folder):
    with h5py.File(folder / "X.h5", "w") as file:
        file.create_dataset("X", data=X, chunks=(7, 2, *X.shape[2:]))
    return h5py.File(folder / "X.h5")["X"]


def unchunked_hdf5(X, folder):
    return h5py.File(folder / "X.h5", "w").create_dataset("X", data=X)


def zarr_array(X, folder):
    return zarr.create_array(folder / "X.zarr", data=X, chunks=(25, *X.shape[1:]), compressors=None)


STORES = (mapped, fortran, hdf5, zarr_array)


@pytest.mark.parametrize(("name", "size"), CASES)
def test_every_model_from_a_memory_map(name, size, tmp_path):
    assert_same_fit(name, size, lambda X: mapped(X, tmp_path))


@every_value(store=STORES[1:], name=["counts", "cp", "latent"], size=["tall", "wide", "wide"])
def test_every_store_in_several_blocks(store, name, size, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "PANEL", 400)
    assert_same_fit(name, size, lambda X: store(X, tmp_path))


@every_value(
    store=[unchunked_hdf5, mapped],
    model=[
        multiway.TraceNormRegressorCV(2, norm=0, eps=0.5, cv=2, scoring="r2", tol=0.01),
        multiway.CPRegressorCV((1,), alphas=1, cv=2, n_init=1, tol=0.1),
    ],
)
def test_nothing_near_the_size_of_x_is_allocated(store, model, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "PANEL", 2**19)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 36, 36, 36), dtype=np.float32)
    y = rng.normal(size=len(X))
    X[:, :4, :4, :4] += y[:, None, None, None]
    stored = store(X, tmp_path)
    tracemalloc.start()
    score = clone(model).fit(stored, y).score(stored, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score > 0.5
    assert peak < 0.5 * X.nbytes


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("kind", [multiway.TraceNormRegressor, multiway.CPRegressor])
def test_a_missing_value_is_named(kind, store, tmp_path):
    X, y, _ = data("cp", "wide")
    model = kind().fit(X, y)
    X[17, 1, 2, 0] = np.nan
    stored = store(X, tmp_path)
    for use in (model.predict, lambda X: kind().fit(X, y)):
        with pytest.raises(ValueError, match=r"NaN, first in sample 17 at entry \(1, 2, 0\)"):
            use(stored)


def test_a_large_mean_costs_float32_no_accuracy(tmp_path):
    X, y, _ = data("cp", "wide")
    X += 1e4
    model = multiway.TraceNormRegressor(tol=1e-8)
    assert_close(clone(model).fit(mapped(X, tmp_path), y).coef_, model.fit(X, y).coef_, 1e-3)


def test_integers_are_read_in_place(tmp_path):
    X, y, _ = data("cp", "tall")
    X = (20 * X).astype(np.int16)
    model = multiway.TraceNormRegressor(tol=1e-8)
    assert_close(clone(model).fit(hdf5(X, tmp_path), y).coef_, model.fit(X, y).coef_, 1e-3)


def test_jobs_share_an_open_file(tmp_path):
    assert_same_fit("cp cv", "tall", lambda X: hdf5(X, tmp_path), n_jobs=2)
