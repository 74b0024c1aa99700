"""Samples held in memory."""

from __future__ import annotations

import math
from functools import cached_property, partial

from multiway._algebra.arrays import (
    Array,
    in_single_precision,
    length,
    namespace,
    on_host,
    row_blocks,
    zeros,
)
from multiway._algebra.matmul import matmul
from multiway._base import memory
from multiway._base.types import Indices
from multiway._data import blocks
from multiway._data.device import free_bytes
from multiway._design.base import Design
from multiway._design.layout import find_layout
from multiway._design.ridge import problem_bytes
from multiway._design.unpenalised import Unpenalised

# Up to this many vectors, one pass each beats a matrix product, which first repacks X.
_FEW_VECTORS = 5


class DenseDesign(Design):
    """A centred float64 copy of X and, if X is large, a float32 one for the iterations.

    `centre_weights` sum to one; without them X is not centred.
    """

    def __init__(self, X: Array, centre_weights: Array | None = None) -> None:
        xp = namespace(X)
        self.n_samples = X.shape[0]
        self.sample_shape = tuple(X.shape[1:])
        self.layout = find_layout(X)
        matrix = xp.empty((X.shape[0], self.layout.n_columns), dtype=xp.float64, device=X.device)
        for rows in row_blocks(self.n_samples, math.prod(self.sample_shape)):
            block = xp.astype(X[rows, ...], xp.float64, copy=False)
            matrix[rows, :] = self.layout.pack(block[None, ...])[0, ...]
        centre = xp.zeros_like(matrix[0, :])
        if centre_weights is not None:
            # Subtract one sample before averaging, so that a constant entry centres to exactly 0.
            centre += matrix[int(xp.argmax(centre_weights)), :]
            matrix -= centre
            mean = centre_weights @ matrix
            matrix -= mean
            centre += mean
        self.matrix = matrix
        self.squared_norms = xp.vecdot(matrix, matrix)
        self.in_memory = on_host(X)
        self.centre = self.layout.unpack(centre[None, None, :])[0, 0, ...]

    def batch_size(self, n_problems: int, n_outputs: int, n_jobs: int) -> int:
        n_samples, n_columns = self.matrix.shape
        state = n_outputs * (n_samples + n_columns)
        if not on_host(self.matrix):
            best = blocks.PANEL // state
        else:
            # Batches save Python's overhead and the repacking of X, until they outgrow the cache.
            best = blocks.BLOCK // state
            # Split the problems among jobs only if products are large: otherwise Python's overhead
            # dominates, and a part takes nearly as long as the whole.
            if n_outputs * n_samples * n_columns >= blocks.BATCH:
                best = min(best, math.ceil(n_problems / n_jobs))
        bytes_each = n_jobs * problem_bytes((n_samples, *self.sample_shape), n_outputs)
        return memory.how_many(
            min(n_problems, max(1, best)), bytes_each, partial(free_bytes, self.matrix)
        )

    def entry_variances(self, weights: Array) -> Array:
        squares = zeros((self.layout.n_columns,), self.matrix)
        for rows in row_blocks(*self.matrix.shape):
            squares += weights[rows] @ self.matrix[rows, :] ** 2
        return squares

    def sample_gram(self, roots: Array | None) -> Array:
        if roots is None:
            return self.kernel[None, ...]
        kernel = zeros((roots.shape[0], self.n_samples, self.n_samples), self.matrix)
        column_size = self.n_samples * roots.shape[0]
        for columns in row_blocks(self.layout.n_columns, column_size, blocks.CACHE):
            block = self.matrix[:, columns] * roots[:, :, columns]
            kernel += block @ block.mT
        return kernel

    def entry_gram(self, unpenalised: Unpenalised) -> Array:
        matrix = self.matrix
        root = namespace(matrix).sqrt(unpenalised.weights)
        explained = unpenalised.coefficients(matrix.mT)
        n_samples, n_columns = matrix.shape
        gram = zeros((root.shape[0], n_columns, n_columns), matrix)
        budget = min(blocks.BLOCK, n_samples * n_columns // 8) // root.shape[0]
        for rows in row_blocks(n_samples, n_columns, max(budget, n_columns**2)):
            block = matrix[rows, :].mT - explained @ unpenalised.columns[:, rows]
            block *= root[:, :, rows]
            gram += matmul(block, block.mT)
        return gram

    def rows(self, chosen: Indices) -> Array:
        return self.layout.unpack(self.matrix[None, chosen])[0, ...]

    def row_factor(self) -> Array:
        """Return F with `F F' = X X'` and at most as many columns as rows."""
        if self.n_samples > self.layout.n_columns:
            return self.matrix
        xp = namespace(self.matrix)
        values, vectors = xp.linalg.eigh(self.kernel)
        return vectors * xp.sqrt(xp.maximum(values, 0.0))

    @cached_property
    def kernel(self) -> Array:
        """The inner products of all pairs of samples, which every fold shares."""
        return matmul(self.matrix, self.matrix.mT)

    @property
    def is_rough(self) -> bool:
        # A smaller X stays in cache, where converting the vectors would cost more than it saves.
        return math.prod(self.matrix.shape) >= 2 * blocks.CACHE

    def product(self, vectors: Array, *, transposed: bool, rough: bool = False) -> Array:
        if not rough or (vectors.dtype == self.matrix.dtype and not self.is_rough):
            return _times(vectors, self.matrix.mT if transposed else self.matrix)
        matrix, scale = self._single
        multiply = partial(_times, matrix=matrix.mT if transposed else matrix)
        return in_single_precision(multiply, vectors, scale)

    @cached_property
    def _single(self) -> tuple[Array, float]:
        xp = namespace(self.matrix)
        scale = float(length(self.matrix[None, ...])[0]) or 1.0
        single = xp.empty_like(self.matrix, dtype=xp.float32)
        for rows in row_blocks(*self.matrix.shape):
            single[rows, :] = xp.astype(self.matrix[rows, :] / scale, xp.float32)
        return single, scale


def _times(vectors: Array, matrix: Array) -> Array:
    """Multiply `(batch, outputs, n)` by `(n, k)`."""
    xp = namespace(vectors)
    count = vectors.shape[0] * vectors.shape[1]
    stack = (count, 1, -1) if count <= _FEW_VECTORS and on_host(vectors) else (count, -1)
    return xp.reshape(matmul(xp.reshape(vectors, stack), matrix), (*vectors.shape[:2], -1))
