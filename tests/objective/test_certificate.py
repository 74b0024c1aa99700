import numpy as np
import pytest

from multiway._algebra.spectral import shrink
from multiway._estimators.linear import model_of
from multiway._fitting.convex import ConvexPath
from multiway._objective.certificate import certify
from tests import oracle
from tests.helpers import estimator, observations


@pytest.mark.parametrize("norm", ["latent", "overlapped"])
@pytest.mark.parametrize("task", oracle.TASKS)
def test_any_guess_gives_a_feasible_dual_point(task, norm):
    rng = np.random.default_rng(0)
    X, y = oracle.make_data(task, (2, 3, 2))
    model = model_of(estimator(task, norm=norm))
    data = model.prepare(observations(task, X, y))
    penalty, null = ConvexPath(model, data).penalty, data.whole.null
    best = oracle.optimum(task, X, y, norm, 0.1)
    for noise in (0.01, 0.3, 30):
        blocks = noise * rng.normal(size=(3, *null.gradient.shape))
        estimate = penalty.estimate([shrink(b, 2 + k, np.zeros(1)) for k, b in enumerate(blocks)])
        guess = null.residual + noise * rng.normal(size=null.z.shape)
        found = certify(data.whole, penalty, 0.1, estimate, null.z, guess, list(blocks))
        r = found.residual[0].T
        np.testing.assert_allclose(r.mean(axis=0), 0, atol=1e-13 * max(1, noise))
        assert found.bound[0] <= best <= found.objective[0]
        if norm == "latent" and found.bound[0]:
            gradient = np.tensordot(r.T, X, 1) / len(X)
            scale = 0.1 / max(np.linalg.norm(oracle.unfold(gradient, k, 3), 2) for k in range(3))
            assert found.bound[0] == pytest.approx(
                oracle.dual_objective(task, y, min(scale, 1) * r)
            )
