"""The default model is the same wherever X lies, and never holds a large X whole."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from multiway import TensorRegressor
from multiway._data import blocks
from multiway._data.samples import Samples
from tests.design.test_disk import hdf5, mapped
from tests.helpers import assert_close


def scans():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 12, 10))
    X += 2 * gaussian_filter(X, (0, 1, 1))
    y = X.mean(axis=(1, 2))
    return (X + 10).astype(np.float32), y + 0.3 * y.std() * rng.normal(size=60)


def assert_streamed_like_memory(convert, monkeypatch):
    X, y = scans()
    expected = TensorRegressor(cv=2).fit(X, y)
    monkeypatch.setattr("multiway._design.mapped._Streamed.held_if_small", lambda self: self)
    found = TensorRegressor(cv=2).fit(convert(X), y)
    assert "smoothed" in found.description_
    assert found.description_ == expected.description_
    assert_close(found.coef_, expected.coef_, 1e-5)


@pytest.mark.parametrize("store", [mapped, hdf5])
def test_from_disk(store, tmp_path, monkeypatch):
    assert_streamed_like_memory(lambda X: store(X, tmp_path), monkeypatch)


def test_from_a_device(torch, monkeypatch):
    assert_streamed_like_memory(torch.tensor, monkeypatch)


@pytest.mark.torch_or_dask
def test_from_a_cluster(cluster):
    da, distributed = (pytest.importorskip(name) for name in ("dask.array", "distributed"))
    X, y = scans()
    with distributed.Client(cluster):
        found = TensorRegressor(cv=2).fit(da.from_array(X, (30, -1, -1)), y)
    assert_close(found.coef_, TensorRegressor(cv=2).fit(X, y).coef_, 1e-5)


def test_a_large_x_is_read_in_blocks(tmp_path, monkeypatch):
    (X, y), sizes, loaded = scans(), [], Samples.loaded
    monkeypatch.setattr(blocks, "PANEL", X.size // 2)
    monkeypatch.setattr(blocks, "LARGE", X.size // 2)
    expected = TensorRegressor(cv=2).fit(X, y)
    monkeypatch.setattr(Samples, "loaded", lambda self: sizes.append(self.size) or loaded(self))
    assert_close(TensorRegressor(cv=2).fit(mapped(X, tmp_path), y).coef_, expected.coef_, 1e-5)
    assert max(sizes) <= X.size // 8
