"""The default solver on another array library, and on batches of problems."""

import array_api_strict
import numpy as np
import pytest

from multiway._design.dense import DenseDesign
from multiway._design.unpenalised import Unpenalised
from multiway._objective.label_losses import Hinge, Logistic, Multinomial
from multiway._objective.named_norms import build_penalty
from multiway._objective.number_losses import Huber, Poisson, Squared
from multiway._objective.problem import Problem
from multiway._objective.sparse import with_l1
from multiway._solvers.convex import splitting
from tests import oracle
from tests.helpers import estimator, every_pair, every_value

ALPHAS = [0.1, 0.02]


def solve(task, X, y, weights, norm, convert, tol=1e-8):
    target = oracle.as_matrix(task, y).T[None].astype(float)
    kind = {"logistic": Logistic, "multinomial": Multinomial}.get(task, Squared)
    weights = weights / weights.sum(axis=1, keepdims=True)
    problem = Problem(
        DenseDesign(convert(X), convert(weights[0])),
        kind(convert(2 * target - 1 if task == "logistic" else target)),
        Unpenalised(convert(weights[:, None]), convert(np.ones((1, len(X))))),
    )
    penalty = build_penalty(norm, None, X.shape[1:], target.shape[1])
    return list(splitting.solve_path(problem, penalty, ALPHAS, tol=tol, max_iter=2000))


@pytest.mark.parametrize(
    ("task", "shape", "n_samples", "norm"),
    [
        ("squared", (9, 2, 2), 12, "overlapped"),
        ("multi_target", (2, 3, 2), 30, "scaled_latent"),
        ("logistic", (2, 3, 3), 30, "scaled_latent"),
        ("multinomial", (2, 3, 3), 10, "overlapped"),
        ("logistic", (10, 30, 25), 40, "overlapped"),
    ],
)
def test_array_api_strict_on_a_device_that_numpy_cannot_read(task, shape, n_samples, norm):
    X, y = oracle.make_data(task, shape, n_samples, symmetric=shape[1:] == (3, 3))
    weights = np.ones((1, n_samples))
    device = array_api_strict.Device("device1")
    strict = solve(
        task, X, y, weights, norm, lambda a: array_api_strict.asarray(a, device=device), 1e-6
    )
    for found, alpha in zip(strict, ALPHAS, strict=True):
        assert found.coef.device == device
        assert bool(found.converged[0])
        expected = estimator(task, alpha, norm=norm, tol=1e-8).fit(X, y).objective_
        assert float(found.objective[0]) == pytest.approx(expected, rel=2e-6)


@every_value(kind=[Hinge, Huber, Poisson], n_samples=[14, 40])
def test_every_term_in_a_batch_on_array_api_strict(kind, n_samples):
    X, y = oracle.make_data("logistic", (2, 3, 3), n_samples)
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(n_samples), (2, 1))
    columns = np.vstack([np.ones(n_samples), rng.normal(size=n_samples)])
    target = (y if kind is Poisson else 2 * y - 1)[None, None].astype(float)
    penalty = with_l1(build_penalty("latent", None, X.shape[1:]), 0.3, 2)

    def objectives(convert, weights):
        loss = kind(convert(target), *[convert(np.full((1, 1, 1), 0.5))] * (kind is Huber))
        unpenalised = Unpenalised(convert(weights), convert(columns))
        problem = Problem(DenseDesign(convert(X)), loss, unpenalised, ridge=0.1)
        (found,) = splitting.solve_path(problem, penalty, [0.03], tol=1e-6, max_iter=2000)
        return [float(value) for value in found.objective]

    device = array_api_strict.Device("device1")
    batch = objectives(lambda a: array_api_strict.asarray(a, device=device), weights)
    alone = [objectives(np.asarray, own[None])[0] for own in weights]
    assert batch == pytest.approx(alone, rel=2e-6)


@every_pair(task=oracle.TASKS, norm=["overlapped", "scaled_latent"], n_samples=[15, 60])
def test_a_batch_equals_its_members_alone(task, norm, n_samples):
    X, y = oracle.make_data(task, n_samples=n_samples)
    weights = np.random.default_rng(0).integers(0, 3, (2, n_samples)).astype(float)
    weights[:, :8] += 1
    for found, alpha in zip(solve(task, X, y, weights, norm, np.asarray), ALPHAS, strict=True):
        for objective, own in zip(found.objective, weights, strict=True):
            kept = own > 0
            alone = estimator(task, alpha, norm=norm, tol=1e-8).fit(X[kept], y[kept], own[kept])
            assert objective == pytest.approx(alone.objective_, rel=2e-8)
