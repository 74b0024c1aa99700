"""Ways to apply `(I + gain * G)^-1`, for one positive semidefinite G."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from multiway._algebra.arrays import (
    Array,
    cast_like,
    each,
    identity,
    in_double,
    in_single_precision,
    inner,
    namespace,
    ratio,
    zeros,
)
from multiway._algebra.matmul import matmul

KRYLOV_MEMORY = 256
_ACCURACY = 0.05
_MAX_STEPS = 50


class Inverse(Protocol):
    def __call__(self, rows: Array, gain: Array, times: Callable[[Array], Array]) -> Array:
        """Solve for `(batch, outputs, n)` right-hand sides; `times` multiplies such rows by G."""


class SpectralInverse:
    """By one eigendecomposition: exact, or in float32 for such rows or if `single` is set."""

    def __init__(self, gram: Array, *, single: bool = False) -> None:
        xp = namespace(gram)
        values, vectors = xp.linalg.eigh(gram)
        self._vectors = xp.astype(vectors, xp.float32) if single else vectors
        self._values = xp.maximum(values, 0.0)[:, None, :]

    def __call__(self, rows: Array, gain: Array, times: Callable[[Array], Array]) -> Array:
        vectors = self._vectors if rows.dtype == self._values.dtype else self._single
        kept = cast_like(1 / (1 + each(gain, rows) * self._values), vectors)

        def solve(rows: Array) -> Array:
            return matmul(matmul(rows, vectors) * kept, vectors.mT)

        return solve(rows) if vectors.dtype == rows.dtype else in_single_precision(solve, rows)

    @cached_property
    def _single(self) -> Array:
        xp = namespace(self._vectors)
        return xp.astype(self._vectors, xp.float32, copy=False)


class FixedInverse:
    """By inverting the matrix in the first call, for a gain that is the same in every call."""

    def __init__(self, gram: Array) -> None:
        self._matrix, self._is_inverted = gram, False

    def __call__(self, rows: Array, gain: Array, times: Callable[[Array], Array]) -> Array:
        if not self._is_inverted:
            one = identity(rows.shape[2], self._matrix)
            system = one + each(gain, rows) * self._matrix
            self._matrix = namespace(rows).linalg.solve(system, one[None, ...])
            self._is_inverted = True
        return in_double(rows) @ self._matrix


class KrylovInverse:
    """Approximate, within a subspace that grows by the residuals and is kept from call to call.

    The error is a small share of the change since the last call, so it vanishes as an iteration
    settles. The subspace soon holds G's leading eigenvectors, and then needs few new products.
    """

    def __init__(self) -> None:
        self._last: tuple[Array, Array] | None = None

    def __call__(self, rows: Array, gain: Array, times: Callable[[Array], Array]) -> Array:
        xp, gain, rows = namespace(rows), each(gain, rows), in_double(rows)
        if self._last is None:
            self._last = (xp.zeros_like(rows), xp.zeros_like(rows))
            self._basis = self._images = xp.zeros_like(rows[:, :1, :])
            self._projected = zeros((rows.shape[0], 1, 1), rows)
            self._typical = zeros((rows.shape[0],), rows)
        last_rows, solution = self._last
        last = solution
        for step in range(_MAX_STEPS + 1):
            size = self._basis.shape[1]
            system = xp.eye(size, dtype=rows.dtype, device=rows.device) + gain * self._projected
            mix = xp.linalg.solve(system, self._basis @ rows.mT).mT
            solution = mix @ self._basis
            rest = rows - solution - gain * (mix @ self._images)
            # Squared lengths, in the metric of the system.
            error = inner(rest, rest) / (1 + gain[:, 0, 0] * self._typical)
            whole = inner(solution, rows)
            change = abs(inner(solution - last, rows - last_rows))
            allowed = _ACCURACY**2 * xp.minimum(whole, change) + 1e-14 * whole
            if step == _MAX_STEPS or xp.all(error <= allowed):
                break
            if size + rows.shape[1] > max(KRYLOV_MEMORY, 8 * rows.shape[1]):
                self._halve(mix)
            self._extend(rest, times)
        self._last = (rows, solution)
        return solution

    def _extend(self, rows: Array, times: Callable[[Array], Array]) -> None:
        xp = namespace(rows)
        new = _orthonormal(rows, self._basis)
        images = times(new)
        cross, corner = images @ self._basis.mT, images @ new.mT
        self._projected = xp.concat(
            [
                xp.concat([self._projected, cross.mT], axis=2),
                xp.concat([cross, (corner + corner.mT) / 2], axis=2),
            ],
            axis=1,
        )
        self._basis = xp.concat([self._basis, new], axis=1)
        self._images = xp.concat([self._images, images], axis=1)
        self._typical = ratio(inner(new, images), inner(new, new))

    def _halve(self, mix: Array) -> None:
        """Keep the directions in which G is largest, and the solution."""
        xp = namespace(mix)
        leading = xp.linalg.eigh(self._projected)[1].mT[:, mix.shape[2] // 2 :, :]
        kept = xp.concat([leading, _orthonormal(mix, leading)], axis=1)
        self._basis, self._images = kept @ self._basis, kept @ self._images
        self._projected = kept @ self._projected @ kept.mT


def _orthonormal(rows: Array, against: Array) -> Array:
    """Return orthonormal rows for what these add to orthonormal others; the rest are zero."""
    xp = namespace(rows)
    for _ in range(2):
        size = each(inner(rows, rows), rows)
        rows = rows - (rows @ against.mT) @ against
        squares, vectors = xp.linalg.eigh(rows @ rows.mT)
        squares = squares[:, :, None]
        lengths = xp.sqrt(xp.where(squares > 1e-14 * size, squares, 0.0))
        rows = (vectors.mT @ rows) * ratio(1.0, lengths)
    return rows
