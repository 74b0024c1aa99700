"""Passes over float32 samples in float32 give the fit that float64 gives."""

import numpy as np
import pytest
from sklearn.base import clone

from multiway import CPClassifier, CPRegressor, TuckerRegressor
from multiway._design.streamed import StreamedDesign
from multiway._objective.factors import contract_last, contract_middle
from tests.helpers import assert_close


@pytest.fixture
def passes(monkeypatch):
    """Whether each contraction of X was rough."""
    log, contract = [], StreamedDesign.contract

    def logged(*arguments, rough):
        log.append(rough)
        return contract(*arguments, rough=rough)

    monkeypatch.setattr(StreamedDesign, "contract", logged)
    return log


def planted(noise=0.1):
    rng = np.random.default_rng(0)
    coef = np.einsum("ir,jr,kr->ijk", *rng.normal(size=(3, 10, 2)))
    X = rng.standard_normal((300, 10, 10, 10), np.float32)
    return X, np.tensordot(X, coef / np.linalg.norm(coef), 3) + noise * rng.normal(size=len(X))


CASES = {
    "cp": (CPRegressor(2), 0.1, lambda X, y: (X, y)),
    "tucker": (TuckerRegressor(2), 0.1, lambda X, y: (X, y)),
    "matrices": (CPRegressor(1), 0.1, lambda X, y: (X.reshape(-1, 10, 100), y)),
    "tight tol": (CPRegressor(2, tol=1e-12), 0.1, lambda X, y: (X, y)),
    "no noise, and a mean": (CPRegressor(2, alpha=1e-8), 0.0, lambda X, y: (X + 25, y)),
    "units": (CPRegressor(2), 0.1, lambda X, y: (1e-13 * X, 1e60 * y)),
    "integers": (CPRegressor(2), 0.1, lambda X, y: ((100 * X).astype(np.int16), y)),
    "hinge": (CPClassifier(1, loss="hinge"), 0.1, lambda X, y: (X, y > 0)),
    "alternating": (CPRegressor(2, solver="alternating"), 0.1, lambda X, y: (X, y)),
}


@pytest.mark.parametrize("case", CASES)
def test_rough_passes_reach_the_same_objective(case, passes):
    model, noise, change = CASES[case]
    X, y = change(*planted(noise))
    expected = clone(model).fit(X.astype(np.float64), y)
    assert not any(passes)
    found = clone(model).fit(X, y)
    assert any(passes)
    assert not passes[-1]
    assert found.objective_ == pytest.approx(expected.objective_, rel=2 * model.tol, abs=0)
    assert np.linalg.norm(found.coef_ - expected.coef_) < 1e-2 * np.linalg.norm(expected.coef_)


def test_a_default_fit_needs_few_exact_passes(passes):
    CPRegressor(2).fit(*planted())
    assert passes.count(False) <= 3 < passes.count(True)


@pytest.mark.parametrize("change", [lambda X: X + 1e4, lambda X: (1e8 * X).astype(np.int32)])
def test_samples_that_float32_would_blur_are_read_exactly(change, passes):
    X, y = planted()
    CPRegressor(2).fit(change(X), y)
    assert set(passes) == {False}


@pytest.mark.parametrize("rank", [1, 3, 5])
@pytest.mark.parametrize("shape", [(2, 5, 7), (3, 67, 701), (1, 3, 40_000), (2, 9001, 9)])
def test_contractions_in_tiles(shape, rank):
    rng = np.random.default_rng(0)
    tensor = rng.normal(size=shape)
    middle, last = (rng.normal(size=(size, rank)).T for size in shape[1:])
    rows = tensor.reshape(-1, shape[2])
    assert_close(contract_middle(tensor, middle), middle @ tensor, 1e-12)
    assert_close(contract_last(rows, last), last @ rows.T, 1e-12)
