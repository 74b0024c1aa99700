"""Cutting a coefficient tensor to a low multilinear rank."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from multiway._algebra import maps
from multiway._algebra.spectral import rank
from multiway._base.types import Floats, Shape
from multiway._solvers.priors.geometry import ModeCovariances


class Truncation:
    """The higher-order SVD of `(outputs, *sample_shape)` coefficients, in the samples' metric.

    What it drops first is what adds least to the predictions, whatever the slices' units.
    """

    def __init__(self, coef: Floats, covariances: ModeCovariances) -> None:
        coef = coef.astype(np.float64)
        self._coef, self._back = coef, covariances.metric(-1)
        self._measured = maps.applied(covariances.metric(1), coef)
        self._axes = {
            mode: maps.principal_axes(self._measured, mode)[1] for mode in covariances.modes
        }

    def __call__(self, ranks: Shape) -> Floats:
        full = full_ranks(self._coef.shape)
        bases = {
            mode: axes[:, : ranks[mode]]
            for mode, axes in self._axes.items()
            if ranks[mode] < full[mode]
        }
        if not bases:
            return self._coef
        down = [maps.ModeMatrix(mode, basis.T) for mode, basis in bases.items()]
        return maps.applied([*down, *maps.transposed(down), *self._back], self._measured)


def multilinear_rank(coef: Floats, covariances: ModeCovariances) -> Shape:
    """Return the ranks, counted where no slice's unit can make its part look like rounding."""
    scaled = covariances.metric(1)[0](coef)[None]
    return tuple(int(rank(scaled, axis)[0]) for axis in range(2, scaled.ndim))


def full_ranks(shape: Shape) -> Shape:
    """Return the ranks that `(outputs, *sample_shape)` coefficients can have."""
    return tuple(min(size, int(np.prod(shape)) // size) for size in shape[1:])


def smallest_ranks(
    full: Shape, sets: Sequence[tuple[int, ...]], will_do: Callable[[Shape], bool]
) -> Shape:
    """Lower the rank of each set of modes in turn, for as long as the ranks will do."""
    ranks = full
    for modes in sorted(sets, key=lambda modes: -full[modes[0]]):

        def with_rank(new: int, ranks: Shape = ranks, modes: tuple[int, ...] = modes) -> Shape:
            return tuple(new if mode in modes else old for mode, old in enumerate(ranks))

        # Doubling finds a rank that will do, and bisection the least.
        failed, enough, most = 0, 1, ranks[modes[0]]
        while enough < most and not will_do(with_rank(enough)):
            failed, enough = enough, min(2 * enough, most)
        while enough - failed > 1:
            middle = (failed + enough) // 2
            is_enough = will_do(with_rank(middle))
            failed, enough = (failed, middle) if is_enough else (middle, enough)
        ranks = with_rank(enough)
    return ranks
