"""`compare` on samples that are not in memory."""

import warnings

import numpy as np
import pytest
from joblib import Parallel, delayed
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from multiway import CPRegressor, TraceNormRegressor, compare
from multiway._base.warnings import MultiwayWarning
from multiway._data.local import LocalSamples
from multiway._data.samples import Samples
from multiway._data.wrapping import wrap
from multiway._evaluation import contenders
from multiway.preprocessing import TensorScaler

QUICK = {"cv": 2, "inner_cv": 2, "verbose": 0}
FLATTEN = FunctionTransformer(lambda X: X.reshape(len(X), -1))


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(50, 1, size=(24, 6, 5)).astype(np.float32)
    np.save(tmp_path / "x.npy", X)
    y = X[:, 0].sum(axis=1) + rng.normal(size=24)
    return X, np.load(tmp_path / "x.npy", mmap_mode="r"), y


def _assert_same(data, **options):
    X, mapped, y = data
    results = (compare(each, y, **QUICK, **options) for each in (mapped, X))
    found, expected = (dict(zip(r.models, r.scores, strict=True)) for r in results)
    for name, scores in expected.items():
        assert found[name] == pytest.approx(scores, abs=2e-3), name


@pytest.mark.parametrize("preprocessing", [None, TensorScaler(per_entry=True)])
def test_scores_equal_those_in_memory(data, monkeypatch, preprocessing):
    monkeypatch.setattr(Samples, "__array__", lambda *_, **__: pytest.fail("X was loaded"))
    own = [("convex", TraceNormRegressor(tol=1e-8)), ("cp", CPRegressor(1, tol=1e-9))]
    models = [*own, "flat", "covariates", "chance", *["averaged"] * (preprocessing is None)]
    options = {"covariates": np.arange(24.0) % 5, "average_mode": 1}
    _assert_same(data, models=models, preprocessing=preprocessing, **options)


def test_flat_model_without_a_kernel(data, monkeypatch):
    monkeypatch.setattr(LocalSamples, "kernel", lambda *_: None)
    _assert_same(data, models=["pca"])


def test_other_libraries_get_arrays(data):
    _assert_same(data, models=[("ridge", make_pipeline(FLATTEN, Ridge()))])
    _assert_same(data, models=[("ridge", Ridge())], preprocessing=FLATTEN)


def test_default_leaves_out_flat_models_that_would_load_x(data, monkeypatch):
    _, mapped, y = data
    monkeypatch.setattr(contenders, "_tensor_models", lambda *_: {})
    result = compare(mapped[:, :2], y, **QUICK)
    assert result.models == ("chance",)
    assert any("flat models are left out" in note for note in result.notes)


def test_threads_keep_their_own_warnings(data):
    class Noisy(DummyRegressor):
        def fit(self, X, y):
            warnings.warn(f"From {self.strategy}", MultiwayWarning, stacklevel=1)
            return super().fit(X, y)

    _, mapped, y = data
    models = {name: Noisy(strategy=name) for name in ("mean", "median")}
    before = warnings.showwarning, list(warnings.filters)
    result = compare(mapped, y, models=models, cv=8, n_jobs=2, verbose=0)
    assert set(result.notes) == {"From mean: mean.", "From median: median."}
    assert (warnings.showwarning, warnings.filters) == before


def test_joblibs_memory_maps_count_as_memory():
    def where(samples):
        return samples.in_memory, type(samples.unwrapped()), type(samples.source)

    (found,) = Parallel(2, max_nbytes=0)([delayed(where)(wrap(np.ones((50, 4))))])
    assert found == (True, np.ndarray, np.memmap)
