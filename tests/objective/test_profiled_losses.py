"""The Cox and ordinal losses, and a loss with an offset, against their own finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from multiway._objective.named_losses import LOSSES
from multiway._objective.offset_loss import OffsetLoss

N = 30


def loss_of(name, rng):
    if name == "cox":
        values = np.array([rng.random(N) < 0.7, rng.integers(8, size=N)], dtype=float)
    else:
        values = np.eye(4 if name == "ordinal" else 2)[
            :, np.arange(N) % (4 if name == "ordinal" else 2)
        ]
    return LOSSES[name].encode(values, np.full(N, 1 / N), None)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("name", ["cox", "ordinal"])
def test_residuals_and_curvature_are_the_derivatives_with_the_baseline_profiled(name, has_offset):
    rng = np.random.default_rng(0)
    loss, (z, change, offset) = loss_of(name, rng), rng.normal(size=(3, 1, 1, N))
    loss = OffsetLoss(loss, offset) if has_offset else loss
    weights = rng.random((1, 1, N)) * (np.arange(N) % 7 > 0)
    weights /= weights.sum()
    change -= np.sum(weights * change)
    here, up, down = (loss.at(z + step * change, weights) for step in (0, 1e-5, -1e-5))
    slope = np.sum(weights * (up.value - down.value)) / 2e-5
    assert slope == pytest.approx(-np.sum(weights * here.residual * change), rel=1e-6)
    bend = weights * (down.residual - up.residual) / 2e-5
    assert_allclose(weights * here.curvature.times(change), bend, atol=1e-7)
    assert_allclose(weights * loss.at(z + 40, weights).value, weights * here.value, atol=1e-10)


@pytest.mark.parametrize("name", ["cox", "ordinal"])
@pytest.mark.parametrize("size", [30, 1e4])
def test_a_wild_predictor_gives_finite_values(name, size):
    rng = np.random.default_rng(1)
    point = loss_of(name, rng).at(size * rng.normal(size=(1, 1, N)), np.full((1, 1, N), 1 / N))
    assert np.isfinite([point.value, point.residual, point.curvature.times(point.value)]).all()


@pytest.mark.parametrize("name", ["logistic", "hinge", "poisson"])
def test_an_offset_keeps_a_loss_equal_to_its_dual_at_the_residuals(name):
    rng = np.random.default_rng(2)
    z, offset = rng.normal(size=(2, 1, 1, N))
    plain = LOSSES[name](rng.poisson(3, z.shape) + 0.0) if name == "poisson" else loss_of(name, rng)
    loss = OffsetLoss(plain, offset)
    residual = loss.residual(z)
    assert_allclose(loss.value(z), loss.dual_value(residual) - residual * z, atol=1e-10)
