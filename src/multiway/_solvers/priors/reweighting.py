"""Priors that are learnt from a fit: they favour its own subspaces, or its own large entries.

A trace norm is a ridge penalty under the best covariance of each mode, and the lasso is one under
the best variance of each entry. So fitting and reweighting in turn moves towards those penalties;
with the larger powers used here, towards their less biased, concave relatives.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from multiway._algebra import maps
from multiway._algebra.maps import Factors, Step
from multiway._base.types import Floats
from multiway._solvers.priors import constants


def low_rank(coef: Floats, modes: list[int]) -> list[Step]:
    """Return the map of samples for `(outputs, *sample_shape)` coefficients of unit size."""
    steps = []
    for mode in modes:
        values, vectors = maps.principal_axes(coef, mode)
        shares = values * len(vectors) / (values.sum() or 1.0)
        steps.append(maps.stretch(mode, vectors, (1 + shares / constants.RECOVERY) ** 0.25))
    return steps


def sparse_low_rank(coef: Floats, modes: list[int]) -> list[Step]:
    """Like `low_rank`, but also favour entries that are large, and that lie in large slices."""
    squares = np.mean(coef**2, axis=0)
    squares /= squares.mean() or 1.0
    factors = (squares + constants.RECOVERY) ** (constants.SPARSITY / 2)
    for mode in modes:
        others = tuple(axis for axis in range(squares.ndim) if axis != mode)
        of_slices = squares.mean(axis=others, keepdims=True)
        factors *= (of_slices + constants.RECOVERY) ** constants.SPARSITY
    return [Factors(factors), *low_rank(coef, modes)]


REWEIGHTINGS: dict[str, Callable[[Floats, list[int]], list[Step]]] = {
    prior.__name__: prior for prior in (low_rank, sparse_low_rank)
}
