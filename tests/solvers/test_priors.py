"""The default model's maps and ridge solvers, against dense algebra and scikit-learn."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge

from multiway._algebra import maps
from multiway._data import blocks
from multiway._data.wrapping import wrap
from multiway._design.mapped import mapped_design
from multiway._design.streamed import StreamedDesign
from multiway._design.unpenalised import Unpenalised
from multiway._objective.named_losses import LOSSES, Logistic, Squared
from multiway._solvers.priors import features, newton
from multiway._solvers.priors.discriminant import discriminant
from multiway._solvers.priors.geometry import Geometry, ModeCovariances
from multiway._solvers.priors.reweighting import sparse_low_rank
from tests.helpers import assert_close

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("length", [7, 300])
def test_mapping_coefficients_back_keeps_the_predictions(length):
    X, coef = RNG.normal(size=(30, 5, length)).cumsum(axis=2), RNG.normal(size=(2, 5, length))
    steps = ModeCovariances(X.var(axis=0), X).steps(Geometry("slices", (1.0, 0.5), (0.7, 4.0)))
    steps = [*steps, *sparse_low_rank(coef, [0, 1])]
    expected = np.einsum("iab,oab->io", maps.applied(steps, X), coef)
    found = np.einsum("iab,oab->io", X, maps.applied(maps.transposed(steps), coef))
    assert_close(found, expected, 1e-10)


@pytest.mark.parametrize("size", [6, 300])
def test_smoothing_inverts_the_penalty_on_differences(size):
    differences, X = np.diff(np.eye(size), axis=0), RNG.normal(size=(3, size, 2))
    expected = np.linalg.solve(np.eye(size) + 16 * differences.T @ differences, X)
    assert_close(maps.smoother(0, size, 4.0)(X), expected, 1e-9)


@pytest.mark.parametrize("form", ["kernel", "few entries", "iterative", "streamed kernel"])
@pytest.mark.parametrize("is_logistic", [False, True])
def test_each_form_reaches_the_optimum(form, is_logistic, monkeypatch):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40, *((3, 4) if form == "few entries" else (6, 8))))
    y, weights = X[:, 0, 0] + rng.normal(size=40) + 0.5, rng.integers(0, 3, 40) / 1.0
    weights /= weights.sum()
    if form == "iterative":
        monkeypatch.setattr(features, "MOST_DECOMPOSED", 10)
    if form == "streamed kernel":
        monkeypatch.setattr(blocks, "LARGE", 500)
    steps = [maps.smoother(1, X.shape[2], 1.5)]
    design = mapped_design(StreamedDesign(wrap(X), weights), np.ones(X.shape[1:]), precise=True)
    own = features.feature_maker(design, steps)(Unpenalised(weights[None, None], np.ones((1, 40))))
    flat = maps.applied(steps, X).reshape(40, -1) / own.size
    if is_logistic:
        loss = Logistic(np.sign(y)[None, None])
        peer = LogisticRegression(C=100, tol=1e-12).fit(flat, y > 0, weights)
        expected = peer.decision_function(flat)
    else:
        loss, expected = Squared(y[None, None]), Ridge(0.01).fit(flat, y, weights).predict(flat)
    if not is_logistic and isinstance(own, features.ClosedForm):
        _, z = own.least_squares(y[None] - y @ weights, 0.01)
        assert_close(z[0] + y @ weights, expected, 1e-9)

    own, alpha = own.explicit(), np.array([[0.01]])
    start = newton.RidgeFit.null(own, np.zeros((1, 1)))
    fit = newton.minimise(own, loss, alpha, start, 1e-14, 50)
    assert_close(fit.z[0], expected, 1e-4)
    through_x = own.remove(design.forward(own.expansion(fit.beta).tensors())) + fit.offsets
    assert_close(through_x, fit.z, 1e-8)


@pytest.mark.parametrize("name", ["huber", "poisson", "hinge"])
def test_newton_reaches_the_optimum_of_every_loss(name):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(40, 3, 4)), np.full(40, 1 / 40)
    y = rng.poisson(np.exp(1 + X[:, 0, 0] / 2)).astype(float)
    design = mapped_design(StreamedDesign(wrap(X), weights), np.ones((3, 4)), precise=True)
    columns = Unpenalised(weights[None, None], np.ones((1, 40)))
    entries = features.feature_maker(design, [])(columns).explicit()
    beta, signs = cp.Variable(12), np.where(y > 2, 1.0, -1.0)
    z = X.reshape(40, -1) / entries.size @ beta + cp.Variable()
    values, total = {
        "huber": (y[None], cp.sum(cp.huber(y - z, 1.0)) / 2),
        "poisson": (y[None], cp.sum(cp.exp(z)) - y @ z),
        "hinge": (
            np.array([signs < 0, signs > 0], float),
            cp.sum(cp.pos(1 - cp.multiply(signs, z))),
        ),
    }[name]
    problem = cp.Problem(cp.Minimize(total / 40 + 0.01 * cp.sum_squares(beta) / 2))
    problem.solve(cp.CLARABEL)
    assert problem.status == cp.OPTIMAL

    loss = LOSSES[name].encode(values, weights, np.ones(1) if name == "huber" else None)
    start = newton.RidgeFit.null(entries, np.zeros((1, 1)))
    fit = newton.minimise(entries, loss, np.array([[0.01]]), start, 1e-10, 100)

    def objective(z, beta):
        return weights @ loss.value(z[None, None])[0, 0] + 0.01 * np.sum(beta**2) / 2

    # The hinge takes a fixed number of steps towards its kink.
    tolerance = 0.02 if name == "hinge" else 1e-6
    assert objective(fit.z[0], fit.beta) == pytest.approx(objective(z.value, beta.value), tolerance)


def test_regression_on_indicators_gives_the_discriminant():
    y = np.arange(300) % 4
    X = np.random.default_rng(0).normal(size=(300, 5)) + np.outer(y, [1, 0.5, 0, 0, 0])
    indicators = np.eye(4)[y]
    fitted = Ridge(1e-9).fit(X, indicators).predict(X)
    matrix, constant = discriminant(indicators.T, np.full((1, 300), 1 / 300), fitted.T)
    expected = LinearDiscriminantAnalysis().fit(X, y).predict(X)
    assert np.mean((matrix @ fitted.T + constant).argmax(axis=0) == expected) > 0.98
    assert np.mean(fitted.argmax(axis=1) == expected) < 0.9
