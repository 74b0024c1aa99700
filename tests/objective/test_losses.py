import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from multiway._objective.label_losses import Logistic, Multinomial
from multiway._objective.number_losses import Huber, Poisson, Squared

KINDS = [Squared, Huber, Poisson, Logistic, Multinomial]


def make(kind, rng, size=1.0):
    labels = rng.integers(0, 4, 50)
    target = {
        Squared: rng.normal(size=(2, 50)),
        Huber: rng.normal(size=(2, 50)),
        Poisson: rng.poisson(2, size=(2, 50)).astype(float),
        Logistic: np.where(labels[None] > 1, 1.0, -1.0),
        Multinomial: np.eye(4)[:, labels],
    }[kind][None]
    z = size * rng.normal(size=target.shape)
    if kind is Huber:
        return kind(target, np.full((1, 2, 1), 0.7)), z
    return kind(target), np.minimum(z, 5) if kind is Poisson else z


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 999), log_step=st.integers(-2, 8), log_size=st.integers(-1, 4))
def test_prox_finds_a_planted_point_from_afar(kind, seed, log_step, log_size):
    rng = np.random.default_rng(seed)
    loss, z = make(kind, rng, 10.0**log_size)
    step = np.full((1, 1, 1), 10.0**log_step)
    point = z - step * loss.residual(z)
    once = loss.prox(point, step, 10.0**log_size * rng.normal(size=z.shape))
    np.testing.assert_allclose(once, z, atol=1e-3)
    np.testing.assert_allclose(loss.prox(point, step, once), z, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_derivatives_and_conjugate(kind):
    rng = np.random.default_rng(0)
    loss, z = make(kind, rng)
    dz, r = 1e-6 * rng.normal(size=z.shape), loss.residual(z)
    slope = (loss.value(z + dz) - loss.value(z - dz)) / 2
    np.testing.assert_allclose(slope, -(r * dz).sum(axis=1, keepdims=True), atol=1e-13)
    second_order = (loss.residual(z - dz) - loss.residual(z + dz)) / 2
    np.testing.assert_allclose(loss.curvature(r).times(dz), second_order, atol=1e-13)
    young = loss.value(z) + (r * z).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(loss.dual_value(r), young, atol=1e-12)
