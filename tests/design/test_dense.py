import tracemalloc

import numpy as np
import pytest

from multiway._design.dense import DenseDesign
from multiway._design.ridge import ridge_system
from multiway._design.unpenalised import Unpenalised
from tests import oracle
from tests.helpers import assert_close, estimator


@pytest.mark.parametrize("n_samples", [8, 60])
@pytest.mark.parametrize("symmetric", [False, True])
def test_products_and_ridge_system_match_plain_algebra(n_samples, symmetric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, 3, 2, 3))
    X = X + X.swapaxes(1, 3) if symmetric else X
    design, flat = DenseDesign(X), X.reshape(n_samples, -1)
    assert design.layout.mirror == ((0, 2) if symmetric else None)
    start, target = rng.normal(size=(1, 1, 3, 2, 3)), rng.normal(size=(1, 1, n_samples))
    assert_close(design.forward(start).ravel(), flat @ start.ravel(), 1e-13)
    assert_close(design.adjoint(target).ravel(), target.ravel() @ flat, 1e-13)

    weights = rng.dirichlet(np.ones(n_samples))
    system = ridge_system(design, Unpenalised(weights[None, None], np.ones((1, n_samples))))
    residual, gradient = system.solve(start, target, np.array([0.7]))
    assert weights @ residual.ravel() == pytest.approx(0, abs=1e-13)
    assert_close(gradient.ravel(), (weights * residual.ravel()) @ flat, 1e-12)
    assert np.ptp((target - residual).ravel() - flat @ (start + 0.7 * gradient).ravel()) < 1e-12


def test_one_slightly_asymmetric_sample_is_noticed():
    X, _ = oracle.make_data("squared", (30, 30), 200, symmetric=True)
    X[-1, 0, 1] += 1e-10
    assert DenseDesign(X).layout.mirror is None


@pytest.mark.parametrize(("shape", "n_samples"), [((5, 4), 30000), ((100, 60), 200)])
def test_no_square_matrix_on_the_longer_side(shape, n_samples):
    X, y = oracle.make_data("squared", shape, n_samples)
    model = estimator("squared")
    tracemalloc.start()
    model.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    state = 8 * (X[0].size + n_samples)
    assert peak < 2 * X.nbytes + 45 * state + 4 * 8 * min(n_samples, X[0].size) ** 2
