"""Derivatives against finite differences, and the paper's blocks against CVXPY."""

import warnings

import cvxpy as cp
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from multiway._estimators.linear import model_of
from multiway._objective.surface import Surface
from multiway._solvers.factored.damped_newton import Descent
from tests import oracle
from tests.helpers import assert_close, estimator, every_pair, observations


def random_point(task, family, shape=(3, 4, 2), **options):
    X, y = oracle.make_data(task, shape)
    owner = estimator(task, family=family, **options)
    (model,) = model_of(owner).paths(observations(task, X, y), [2])
    surface = Surface(model.structure.family, model.data.whole, 0.05, 1.0)
    return surface.at(
        model.structure.family.random(np.random.default_rng(0)), surface.null_offsets
    ), y


@pytest.mark.parametrize("family", ["CP", "Tucker"])
@pytest.mark.parametrize("task", ["squared", "multinomial"])
@pytest.mark.parametrize("shape", [(3, 4), (3, 4, 2), (2, 3, 2, 3)])
def test_the_jacobian(family, task, shape):
    point, _ = random_point(task, family, shape)
    rng = np.random.default_rng(1)
    step, values = rng.normal(size=point.x.size) * point.free, rng.normal(size=point.z.shape)
    slope = (point.moved(1e-6 * step).z - point.moved(-1e-6 * step).z) / 2e-6
    assert_close(point.apply(step), slope, 1e-6)
    assert_close(point.adjoint(values) @ step, np.vdot(values, point.apply(step)), 1e-10)
    assert_close(point.rows(values, point.free).sum(0), point.adjoint(values)[point.free], 1e-10)


@pytest.mark.parametrize("family", ["CP", "Tucker"])
@pytest.mark.parametrize("block", [0, 1, 2])
def test_a_hinge_block_is_solved_exactly(family, block):
    point, y = random_point("logistic", family, loss="hinge")
    chosen = np.isin(point.owner, (block, point.owner.max()))
    descent = Descent(point, chosen)
    descent.run(1e-9, 500)
    step = descent.step

    move = cp.Variable(point.x.size)
    z = point.z[0, 0] + point.rows(np.ones_like(point.z), chosen) @ move[chosen]
    hinge = cp.sum(cp.pos(1 - cp.multiply(2 * y - 1, z))) / len(y)
    program = cp.Problem(
        cp.Minimize(hinge + point.ridge @ (point.x + move) ** 2 / 2), [move[~chosen] == 0]
    )
    best = program.solve(solver=cp.CLARABEL)
    assert program.status == cp.OPTIMAL
    move.value = step
    assert_close(program.objective.value, best, 1e-7)


@every_pair(family=["CP", "Tucker"], task=["logistic", "multinomial"], loss=["logistic", "hinge"])
def test_block_relaxation_never_rises(family, task, loss):
    X, y = oracle.make_data(task, n_samples=60)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        objectives = [
            estimator(task, family=family, loss=loss, solver="alternating", max_iter=sweeps)
            .fit(X, y)
            .objective_
            for sweeps in range(1, 5)
        ]
    assert (np.diff(objectives) <= 0).all()
    assert objectives[-1] < objectives[0]


def test_the_svm_on_matrices_reaches_the_convex_optimum():
    X, y = oracle.make_data("logistic", (4, 5), 60)
    model = estimator("logistic", 4, family="CP", loss="hinge", alpha=0.03, tol=1e-8).fit(X, y)
    coef = cp.Variable((4, 5))
    z = X.reshape(60, -1) @ cp.vec(coef, order="C") + cp.Variable()
    hinge = cp.sum(cp.pos(1 - cp.multiply(2 * y - 1, z))) / 60
    program = cp.Problem(cp.Minimize(hinge + 0.03 * cp.normNuc(coef)))
    assert_close(model.objective_, program.solve(solver=cp.CLARABEL), 1e-6)
    assert program.status == cp.OPTIMAL
