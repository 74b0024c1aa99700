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
from multiway._objective.label_losses import Logistic
from multiway._objective.named_losses import LOSSES
from multiway._objective.number_losses import Squared
from multiway._solvers.priors import features, newton, subspace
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


@pytest.mark.parametrize("form", ["kernel", "few entries", "components", "streamed kernel"])
@pytest.mark.parametrize("is_logistic", [False, True])
def test_each_form_reaches_the_optimum(form, is_logistic, monkeypatch):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40, *((3, 4) if form in ("few entries", "components") else (6, 8))))
    y, weights = X[:, 0, 0] + rng.normal(size=40) + 0.5, rng.integers(0, 3, 40) / 1.0
    weights /= weights.sum()
    if form == "components":
        monkeypatch.setattr(features, "EntryMatrix", features.Components)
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
    if not is_logistic:
        _, z = own.least_squares(y[None] - y @ weights, np.array([1.0, 0.01]))
        assert_close(z[1, 0] + y @ weights, expected, 1e-9)

    own, alpha = own.explicit(), np.array([[0.01]])
    start = newton.RidgeFit.null(own, np.zeros((1, 1)))
    fit = newton.minimise(own, loss, alpha, start, 1e-14, 50)
    assert_close(fit.z[0], expected, 1e-4)
    products = design.forward(own.expansion(fit.beta).tensors())
    through_x = own.unpenalised.remove(products)[0] + fit.offsets
    assert_close(through_x, fit.z, 1e-8)


@pytest.mark.parametrize(("size", "count"), [(7, 7), (7, 2), (300, 20)])
def test_a_rotation_puts_the_vectors_first_and_keeps_lengths(size, count):
    vectors = np.linalg.qr(RNG.normal(size=(size, count))).Q
    X, rotation = RNG.normal(size=(3, size, 2)), maps.rotation(0, vectors)
    assert_close(abs(rotation(X)[:, :count]), abs(vectors.T @ X), 1e-10)
    assert_close(rotation.transposed()(rotation(X)), X, 1e-10)


@pytest.mark.parametrize("shape", [(6, 8), (300,), (2, 300)])
def test_widened_subspaces_reach_each_folds_optimum(shape):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(60, *shape)).cumsum(axis=-1), np.full(60, 1 / 60)
    y = rng.normal(size=(2, 60)) + X.reshape(60, -1)[:, 3]
    design = mapped_design(StreamedDesign(wrap(X), weights), np.ones(shape), precise=True)
    steps = [maps.smoother(len(shape) - 1, shape[-1], 1.5)]
    prior = subspace.Diagonalised(steps, subspace.Pilot.of(design.rows(np.arange(60))), 60)
    trained = [(np.arange(60) % 3 != k) / 40 for k in range(2)]
    columns = [Unpenalised(each[None, None], np.ones((1, 60))) for each in trained]
    folds = [subspace.Subspace(design, prior, each) for each in columns]
    targets = np.vstack([each.remove(y) for each in columns])
    folds = subspace.proposed(folds, subspace.residual_sums(design, columns, targets))
    alpha = np.full((2, 1), 0.01)
    for _ in range(20):
        fits = [fold.least_squares(t, alpha[0]) for fold, t in zip(folds, targets, strict=True)]
        betas, z = [beta[0] for beta, _ in fits], np.array([fitted[0] for _, fitted in fits])
        coefs = [fold.expansion(beta).tensors() for fold, beta in zip(folds, betas, strict=True)]
        folds = subspace.widened(folds, targets - z, betas, alpha, np.ones((2, 1)))

    flat = maps.applied(steps, X).reshape(60, -1) / prior.size
    for k, fold in enumerate(folds):
        expected = Ridge(0.01).fit(flat, targets[k].T, trained[k]).predict(flat)
        assert_close(z[k], expected.T, 1e-6)
        assert_close(fold.unpenalised.remove(design.forward(coefs[k]))[0], z[k], 1e-9)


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
