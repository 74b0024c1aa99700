"""Block relaxation (Kwon and Sarwate 2021): one factor at a time, each a convex problem."""

from __future__ import annotations

import numpy as np

from multiway._objective.surface import Tangent
from multiway._solvers.factored.damped_newton import Descent

_BLOCK_MAX_ITER = 200


def minimise(point: Tangent, tol: float, max_iter: int) -> tuple[Tangent, int, float]:
    """Sweep over the factors until a sweep gains less than `tol` of the objective."""
    *blocks, offsets = np.unique(point.owner[point.free])
    point = point.exact()
    value = point.objective()
    for n_iter in range(1, max_iter + 1):
        before = value
        for block in blocks:
            descent = Descent(point, np.isin(point.owner, (block, offsets)))
            descent.run(tol / 10, _BLOCK_MAX_ITER)
            moved = point.moved(descent.step)
            trial = moved.objective()
            if trial < value:
                point, value = moved, trial
        shortfall = (before - value) / before
        if shortfall <= tol:
            return point, n_iter, shortfall
    return point, max_iter, shortfall
