"""Ridge systems, solved on the shorter side of X by one of three inverses."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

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
from multiway._base.types import Shape
from multiway._data import blocks
from multiway._design.base import Design
from multiway._design.unpenalised import Unpenalised

# What the splitting solver holds at its peak, in vectors as long as its state.
_STATE_COPIES = 40
# A Gram matrix, its projections, its eigenvectors and the workspace that finds them.
_GRAM_COPIES = 5
# Eigenvectors of this length or more are kept in float32, if that suits X.
_SINGLE_PRECISION_FROM = 400
# The most vectors in a Krylov subspace, unless there are many outputs.
KRYLOV_MEMORY = 256
_KRYLOV_ACCURACY = 0.05
_MAX_KRYLOV_STEPS = 50

Inverse: TypeAlias = Callable[[Array, Array, Callable[[Array], Array]], Array]
"""Applies `(I + gain * G)^-1`, for a Gram matrix G, to `(batch, outputs, n)` rows.

It takes the rows, the gain, and a function that multiplies such rows by G.
"""


def problem_bytes(shape: Shape, n_outputs: int) -> float:
    """Return the memory that one trace-norm problem takes, beside an X of this shape."""
    n_samples, size = shape[0], math.prod(shape[1:])
    n_modes = sum(length > 1 for length in shape[1:])
    n_blocks = max(1, n_modes - (n_modes == 2 and n_outputs == 1))
    side = min(n_samples, size)
    rank = side if side <= blocks.LARGEST_GRAM else max(KRYLOV_MEMORY, 8 * n_outputs)
    state = n_outputs * (n_blocks * size + n_samples)
    return 8.0 * (_STATE_COPIES * state + _GRAM_COPIES * side * rank)


def ridge_system(
    design: Design, unpenalised: Unpenalised, profile: Array | None = None
) -> RidgeSystem:
    """Factorise the ridge problems with these weights and unpenalised terms.

    A `profile`, shaped like one output's coefficients, multiplies the gain of each entry. The
    system must then be solved with one gain throughout.
    """
    roots, layout = None, design.layout
    if profile is not None:
        xp = namespace(profile)
        roots = xp.sqrt(layout.pack(profile) / layout.pack(xp.ones_like(profile)))
    kind = _SampleSystem if design.n_samples <= layout.n_columns else _EntrySystem
    return kind(design, unpenalised, roots)


class RidgeSystem(ABC):
    """A factorisation that solves weighted ridge problems for any strength."""

    def __init__(self, design: Design, unpenalised: Unpenalised, roots: Array | None) -> None:
        self._design = design
        self._unpenalised = unpenalised
        self._roots = 1.0 if roots is None else roots
        self._root = namespace(unpenalised.weights).sqrt(unpenalised.weights)
        self._inverse_root = ratio(1.0, self._root)
        small = min(design.n_samples, design.layout.n_columns) <= blocks.LARGEST_GRAM
        gram = self._gram(roots) if small else None
        self._inverse: Inverse = KrylovInverse()
        if gram is not None and roots is not None:
            self._inverse = FixedInverse(gram)
        elif gram is not None:
            single = design.is_rough and gram.shape[1] >= _SINGLE_PRECISION_FROM
            self._inverse = SpectralInverse(gram, single=single)

    @abstractmethod
    def solve(self, start: Array, target: Array, gain: Array) -> tuple[Array, Array]:
        """Minimise `sum_i w_i |target_i - z_i|^2 + |W - start|^2 / gain` over W and the intercept.

        Return the residuals `r = target - z` and `V = sum_i w_i r_i X_i`; the minimiser is
        `start + gain * V`. Errors may be those of float32, relative to the arguments, so callers
        pass corrections to a point that they know exactly. They may also be a small share of the
        change since the last call.
        """

    @abstractmethod
    def _gram(self, roots: Array | None) -> Array | None: ...

    def _misfit(self, columns: Array, target: Array | float) -> Array:
        predicted = self._design.product(columns, transposed=True, rough=True)
        return self._unpenalised.remove(target - in_double(predicted))

    def _gradient(self, residual: Array) -> Array:
        weighted = self._unpenalised.weights * residual
        return self._design.product(weighted, transposed=False, rough=True)


class _SampleSystem(RidgeSystem):
    """For fewer samples than entries."""

    def _gram(self, roots: Array | None) -> Array | None:
        kernel = self._design.sample_gram(roots)
        if kernel is None:
            return None
        gram = self._unpenalised.remove(self._unpenalised.remove(kernel).mT)
        gram *= self._root
        gram *= self._root.mT
        return gram

    def _times_gram(self, rows: Array) -> Array:
        gradient = self._gradient(self._unpenalised.remove(rows * self._inverse_root))
        return -self._root * self._misfit(gradient * self._roots**2, 0.0)

    def solve(self, start: Array, target: Array, gain: Array) -> tuple[Array, Array]:
        layout = self._design.layout
        misfit = self._root * self._misfit(layout.pack(start), target)
        solved = self._inverse(cast_like(misfit, start), gain, self._times_gram)
        weighted = cast_like(solved * self._root, start)
        gradient = self._design.product(weighted, transposed=False, rough=True)
        return solved * self._inverse_root, layout.unpack(gradient)


class _EntrySystem(RidgeSystem):
    """For more samples than entries."""

    def _gram(self, roots: Array | None) -> Array:
        gram = self._design.entry_gram(self._unpenalised)
        if roots is not None:
            gram *= roots * roots.mT
        return gram

    def _times_gram(self, rows: Array) -> Array:
        return -self._roots * self._gradient(self._misfit(rows * self._roots, 0.0))

    def solve(self, start: Array, target: Array, gain: Array) -> tuple[Array, Array]:
        layout = self._design.layout
        columns, roots, gain = in_double(layout.pack(start)), self._roots, each(gain, target)
        gradient = self._gradient(self._unpenalised.remove(target))
        coef = roots * self._inverse(
            columns / roots + gain * roots * gradient, gain, self._times_gram
        )
        return self._misfit(coef, target), layout.unpack((coef - columns) / (gain * roots**2))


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
        for step in range(_MAX_KRYLOV_STEPS + 1):
            size = self._basis.shape[1]
            system = identity(size, rows) + gain * self._projected
            mix = xp.linalg.solve(system, self._basis @ rows.mT).mT
            solution = mix @ self._basis
            rest = rows - solution - gain * (mix @ self._images)
            # Squared lengths, in the metric of the system.
            error = inner(rest, rest) / (1 + gain[:, 0, 0] * self._typical)
            whole = inner(solution, rows)
            change = abs(inner(solution - last, rows - last_rows))
            allowed = _KRYLOV_ACCURACY**2 * xp.minimum(whole, change) + 1e-14 * whole
            if step == _MAX_KRYLOV_STEPS or xp.all(error <= allowed):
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
        upper = xp.concat([self._projected, cross.mT], axis=2)
        lower = xp.concat([cross, (corner + corner.mT) / 2], axis=2)
        self._projected = xp.concat([upper, lower], axis=1)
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
