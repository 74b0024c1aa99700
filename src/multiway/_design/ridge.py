"""Ridge systems, solved on the shorter side of X."""

from __future__ import annotations

import math
from typing import Protocol

from multiway._algebra.arrays import Array, cast_like, each, in_double, namespace, ratio
from multiway._algebra.inverses import (
    KRYLOV_MEMORY,
    FixedInverse,
    Inverse,
    KrylovInverse,
    SpectralInverse,
)
from multiway._base.types import Shape
from multiway._data import blocks
from multiway._design.base import RidgeSystem
from multiway._design.layout import FlatLayout
from multiway._design.unpenalised import Unpenalised

# What the splitting solver holds at its peak, in vectors as long as its state.
_STATE_COPIES = 40
# A Gram matrix, its projections, its eigenvectors and the workspace that finds them.
_GRAM_COPIES = 5
_SINGLE_PRECISION_FROM = 400


class Matrix(Protocol):
    """The centred samples as the rows of a matrix."""

    n_samples: int
    layout: FlatLayout

    @property
    def is_rough(self) -> bool:
        """Whether `rough_product` does work in float32."""

    def rough_product(self, vectors: Array, *, transposed: bool) -> Array:
        """Multiply `(batch, outputs, n)` by the matrix or its transpose, to float32 precision."""

    def sample_gram(self, roots: Array | None) -> Array | None:
        """Return the rows' inner products, with each problem's columns multiplied by `roots`."""

    def entry_gram(self, unpenalised: Unpenalised) -> Array:
        """Return the weighted inner products of what the unpenalised terms leave of the columns."""


def problem_bytes(shape: Shape, n_outputs: int) -> float:
    """Return the memory that one trace-norm problem takes, beside an X of this shape."""
    n_samples, size = shape[0], math.prod(shape[1:])
    n_modes = sum(length > 1 for length in shape[1:])
    n_blocks = max(1, n_modes - (n_modes == 2 and n_outputs == 1))
    side = min(n_samples, size)
    rank = side if side <= blocks.LARGEST_GRAM else max(KRYLOV_MEMORY, 8 * n_outputs)
    state = n_outputs * (n_blocks * size + n_samples)
    return 8.0 * (_STATE_COPIES * state + _GRAM_COPIES * side * rank)


def ridge_system(matrix: Matrix, unpenalised: Unpenalised, profile: Array | None) -> RidgeSystem:
    roots, layout = None, matrix.layout
    if profile is not None:
        xp = namespace(profile)
        roots = xp.sqrt(layout.pack(profile) / layout.pack(xp.ones_like(profile)))
    kind = _SampleSystem if matrix.n_samples <= layout.n_columns else _EntrySystem
    return kind(matrix, unpenalised, roots)


class _System:
    def __init__(self, matrix: Matrix, unpenalised: Unpenalised, roots: Array | None) -> None:
        self._matrix = matrix
        self._unpenalised = unpenalised
        self._roots = 1.0 if roots is None else roots
        self._root = namespace(unpenalised.weights).sqrt(unpenalised.weights)
        self._inverse_root = ratio(1.0, self._root)
        small = min(matrix.n_samples, matrix.layout.n_columns) <= blocks.LARGEST_GRAM
        gram = self._gram(roots) if small else None
        self._inverse: Inverse = KrylovInverse()
        if gram is not None and roots is not None:
            self._inverse = FixedInverse(gram)
        elif gram is not None:
            single = matrix.is_rough and gram.shape[1] >= _SINGLE_PRECISION_FROM
            self._inverse = SpectralInverse(gram, single=single)

    def _gram(self, roots: Array | None) -> Array | None:
        raise NotImplementedError

    def _misfit(self, columns: Array, target: Array | float) -> Array:
        predicted = self._matrix.rough_product(columns, transposed=True)
        return self._unpenalised.remove(target - in_double(predicted))

    def _gradient(self, residual: Array) -> Array:
        return self._matrix.rough_product(self._unpenalised.weights * residual, transposed=False)


class _SampleSystem(_System):
    """For fewer samples than entries."""

    def _gram(self, roots: Array | None) -> Array | None:
        kernel = self._matrix.sample_gram(roots)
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
        layout = self._matrix.layout
        misfit = self._root * self._misfit(layout.pack(start), target)
        solved = self._inverse(cast_like(misfit, start), gain, self._times_gram)
        weighted = cast_like(solved * self._root, start)
        gradient = self._matrix.rough_product(weighted, transposed=False)
        return solved * self._inverse_root, layout.unpack(gradient)


class _EntrySystem(_System):
    """For more samples than entries."""

    def _gram(self, roots: Array | None) -> Array:
        gram = self._matrix.entry_gram(self._unpenalised)
        if roots is not None:
            gram *= roots * roots.mT
        return gram

    def _times_gram(self, rows: Array) -> Array:
        return -self._roots * self._gradient(self._misfit(rows * self._roots, 0.0))

    def solve(self, start: Array, target: Array, gain: Array) -> tuple[Array, Array]:
        layout = self._matrix.layout
        columns, roots, gain = in_double(layout.pack(start)), self._roots, each(gain, target)
        gradient = self._gradient(self._unpenalised.remove(target))
        coef = roots * self._inverse(
            columns / roots + gain * roots * gradient, gain, self._times_gram
        )
        return self._misfit(coef, target), layout.unpack((coef - columns) / (gain * roots**2))
