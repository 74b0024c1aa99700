"""What memory cannot hold is refused at once, or kept out of memory."""

import contextlib
import tracemalloc

import numpy as np
import pytest
import zarr
from sklearn.model_selection import LeaveOneOut

import multiway
from multiway._base import memory
from multiway._data.wrapping import wrap
from multiway._design.choice import convex_design
from multiway._design.streamed import StreamedDesign
from tests.helpers import path
from tests.scale_cases import data


@pytest.fixture
def available(monkeypatch):
    def set_bytes(n_bytes):
        monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
        monkeypatch.setattr(memory, "available", lambda: n_bytes)

    return set_bytes


@pytest.mark.parametrize("kind", [multiway.TraceNormRegressorCV, multiway.TuckerRegressor])
def test_a_fit_that_cannot_fit_is_refused_unread(kind):
    X = zarr.zeros((10, 10_000, 10_000, 10_000), dtype="f4")
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB of memory, and [\d,.]+ GB is"):
        kind().fit(X, np.arange(10.0))


def test_a_transformer_does_not_load_what_cannot_fit():
    X = zarr.zeros((10_000, 10_000, 10_000), dtype="f4")
    with pytest.raises(MemoryError, match=r"Loading all of X.*4,000.0 GB"):
        multiway.preprocessing.TangentSpace().fit(X)


def test_x_is_not_copied_if_there_is_no_room(available):
    X = np.random.default_rng(0).normal(size=(4000, 20, 20))
    available(2 * X.nbytes)
    assert isinstance(convex_design(wrap(X), None, 1, None, False), StreamedDesign)


def test_a_long_path_keeps_its_coefficients_in_a_file(available):
    X, y, _ = data("cp", "wide")
    held = path("squared", X, y, alphas=100)
    available(300_000)
    filed = path("squared", X, y, alphas=100)
    assert held.coefs[0].flags.writeable
    assert not filed.coefs[0].flags.writeable
    np.testing.assert_array_equal(filed.coefs, held.coefs)


def test_a_limit_on_the_process_counts():
    resource = pytest.importorskip("resource")
    if not memory.psutil.LINUX:
        pytest.skip("Only Linux enforces the limit")
    before = resource.getrlimit(resource.RLIMIT_DATA)
    used = memory.psutil.Process().memory_info().data
    resource.setrlimit(resource.RLIMIT_DATA, (used + 10**8, before[1]))
    try:
        assert 0 < memory.available() <= 1.1e8
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


@pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")
@pytest.mark.parametrize(
    ("model", "shape", "n_classes"),
    [
        (multiway.TraceNormClassifierCV(1, norm="latent", cv=LeaveOneOut()), (100, 10, 12), 2),
        (multiway.TraceNormClassifier(norm="overlapped", tol=0.1), (60, 20, 15, 10), 6),
        (multiway.CPClassifier(8, tol=0.1), (400, 150, 4), 3),
        (multiway.TuckerClassifier(5, tol=0.1), (200, 40, 6, 6), 4),
    ],
    ids=["leave one out", "classes", "cp", "tucker"],
)
def test_a_fit_takes_no_more_than_it_asked_for(model, shape, n_classes, available, tmp_path):
    y = np.arange(shape[0]) % n_classes
    X = np.random.default_rng(0).normal(size=shape)
    X[np.arange(len(X)), y] += 1
    np.save(tmp_path / "x.npy", X)
    X, budget = np.load(tmp_path / "x.npy", mmap_mode="r"), 1e6
    tracemalloc.start()
    try:
        while not hasattr(model, "coef_"):
            available(budget := 1.2 * budget)
            with contextlib.suppress(MemoryError):
                model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert budget / 10 < peak < budget
