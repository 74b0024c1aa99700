"""Scaling and inspecting samples that are not in memory."""

import tracemalloc

import h5py
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from multiway import TraceNormClassifier, inspection
from multiway._data import blocks
from multiway._data.samples import Samples
from multiway.preprocessing import TensorScaler
from tests.helpers import assert_close


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(Samples, "__array__", lambda *_, **__: pytest.fail("X was loaded"))
    X = np.random.default_rng(0).normal(20, 2, size=(30, 4, 5, 3)).astype(np.float32)
    X[::3, 0] += 2
    with h5py.File(tmp_path / "x.h5", "w") as file:
        yield X, file.create_dataset("X", data=X, chunks=(7, 4, 5, 3))


def test_as_from_memory(stored, monkeypatch):
    (X, disk), y, age = stored, np.arange(30) % 3, np.arange(30.0)[:, None]
    model = make_pipeline(TensorScaler(per_entry=True), TraceNormClassifier(tol=1e-7))
    model.fit(X, y, tracenormclassifier__covariates=age)

    def results(samples):
        options = {"covariates": age, "n_resamples": 2, "random_state": 0}
        yield inspection.activation_pattern(model, samples, covariates=age)
        yield inspection.mode_patterns(model, samples, 0, covariates=age)
        yield inspection.stability(model, samples, y, **options).coef_cosines

    expected = list(results(X))
    monkeypatch.setattr(blocks, "PANEL", 250)
    for found, wanted in zip(results(disk), expected, strict=True):
        assert_close(found, wanted, 1e-3)


@pytest.mark.parametrize("per_entry", [False, True])
def test_scaled_view_keeps_float32(stored, per_entry):
    X, disk = stored
    view = TensorScaler(per_entry=per_entry).fit_transform(disk)
    assert view.dtype == view[:].dtype == np.float32
    assert_close(view[:], TensorScaler(per_entry=per_entry).fit_transform(X), 1e-6)


def test_nan_is_named(stored):
    X, disk = stored
    model = TraceNormClassifier().fit(X, np.arange(30) % 3 == 0)
    disk[9, 1, 2, 0] = np.nan
    with pytest.raises(ValueError, match="NaN, first in sample 9"):
        TensorScaler().fit(disk)
    with pytest.raises(ValueError, match="NaN, first in sample 9"):
        inspection.activation_pattern(model, disk)


def test_memory_map_is_never_copied(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((1500, 80, 80), np.float32))
    X = np.load(tmp_path / "x.npy", mmap_mode="r")
    model = make_pipeline(TensorScaler(), TraceNormClassifier()).fit(X[:20], np.arange(20) % 2)
    assert type(model[0].transform(X[:20])) is np.ndarray
    monkeypatch.setattr(blocks, "LARGE", X.nbytes // 8)
    tracemalloc.start()
    try:
        model[0].fit(X)
        inspection.activation_pattern(model, X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 3
