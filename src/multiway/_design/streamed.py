"""Samples read where they lie, a few at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from multiway._algebra.arrays import Array, in_single_precision, row_blocks
from multiway._base import memory
from multiway._base.types import Floats, Indices
from multiway._data import blocks, products
from multiway._data.samples import Samples
from multiway._design.base import Design
from multiway._design.layout import FlatLayout
from multiway._design.ridge import problem_bytes
from multiway._design.unpenalised import Unpenalised

# Products are in float32 only if the mean is at most this many times the spread, because centring
# afterwards loses that many times the precision.
_MOST_OFFSET = 30.0
# Smaller entries of a unit matrix add nothing in float32, and their products are slow subnormals.
_NEGLIGIBLE = 1e-12


class StreamedDesign(Design):
    """The user's own samples, converted tile by tile and centred after each product.

    `centre_weights` sum to one; without them X is not centred.
    """

    def __init__(self, X: Samples, centre_weights: Array | None = None) -> None:
        self.samples = X.contiguous()
        self.in_memory = X.in_memory
        self.n_samples = len(X)
        self.sample_shape = X.shape[1:]
        self.layout = FlatLayout(self.sample_shape)
        self._centre = np.zeros(self.layout.n_columns)
        if centre_weights is not None:
            self._centre = self.samples.total(products.adjoint, centre_weights[None])[0]
        self.centre = self._centre.reshape(self.sample_shape)
        (self.squared_norms,) = self.samples.collect(products.squared_distances, self._centre)

    def batch_size(self, n_problems: int, n_outputs: int, n_jobs: int) -> int:
        # The problems of a batch share each pass over X.
        best = blocks.BATCH // (n_outputs * (self.layout.n_columns + self.n_samples))
        bytes_each = n_jobs * problem_bytes(self.samples.shape, n_outputs)
        return memory.how_many(min(n_problems, max(1, best)), bytes_each)

    def entry_variances(self, weights: Array) -> Array:
        return self.samples.total(products.squared_deviations, weights, self._centre)

    def contract(
        self, linear_map: Callable[..., list[Array]], by: Sequence[Array], *, rough: bool = False
    ) -> list[Array]:
        """Join `linear_map(samples, by)` along axis 0, over blocks of flat samples.

        Result k is linear in each matrix of `by` but the k-th. A `rough` pass is in float32.
        """
        work = partial(products.mapped, linear_map)
        if rough:
            sizes = [float(np.linalg.norm(matrix)) or 1.0 for matrix in by]
            units = (matrix / size for matrix, size in zip(by, sizes, strict=True))
            singles: list[Array] = [
                np.where(abs(unit) < _NEGLIGIBLE, 0, unit).astype(np.float32) for unit in units
            ]
            results = self.samples.collect(work, *singles)
            for index, result in enumerate(results):
                result *= math.prod(sizes[:index] + sizes[index + 1 :])
        else:
            results = self.samples.collect(work, *by)
        for result, centre in zip(results, linear_map(self._centre[None], by), strict=True):
            result -= centre
        return results

    def rows(self, chosen: Indices) -> Array:
        return self.samples.take(chosen).loaded() - self.centre

    def sample_gram(self, roots: Array | None) -> Array | None:
        kernels = [self._kernel]
        if roots is not None:
            kernels = [self.samples.kernel(self._centre, root[0]) for root in roots]
        return None if kernels[0] is None else np.stack(kernels)  # type: ignore[arg-type]

    def entry_gram(self, unpenalised: Unpenalised) -> Array:
        weights, columns = unpenalised.weights, unpenalised.columns
        gram = self.samples.total(products.gram, weights[:, 0], self._centre)
        moments = self.product(weights * columns, transposed=False)
        explained = self.product(unpenalised.estimator.mT, transposed=False)
        gram -= moments.mT @ explained
        return gram

    @cached_property
    def _kernel(self) -> Array | None:
        return self.samples.kernel(self._centre)

    @cached_property
    def is_rough(self) -> bool:
        spread = math.sqrt(self.squared_norms.mean())
        near_zero = np.linalg.norm(self._centre) < _MOST_OFFSET * spread
        return bool(self.samples.dtype.itemsize <= 4 and near_zero and 1e-15 < spread < 1e15)

    def is_rough_in_each_entry(self, variances: Array) -> bool:
        """Tell whether `is_rough` would hold however the entries that vary were scaled."""
        near_zero = np.abs(self.centre) < _MOST_OFFSET * np.sqrt(variances)
        return self.is_rough and bool(np.all(near_zero | (variances == 0)))

    @property
    def contracts_roughly(self) -> bool:
        """Whether passes in float32 suit X, and save time."""
        # A smaller X stays in cache, where converting it costs next to nothing.
        large = self.samples.size >= 2 * blocks.CACHE
        return large and self.is_rough and np.can_cast(self.samples.dtype, np.float32)

    def product(self, vectors: Array, *, transposed: bool, rough: bool = False) -> Array:
        def multiply(vectors: Array) -> Array:
            rows = vectors.reshape(-1, vectors.shape[2])
            if transposed:
                product = self.samples.collect(products.forward, rows)[0].T
            else:
                product = self.samples.total(products.adjoint, rows)
            return product.reshape(*vectors.shape[:2], -1)

        rough = rough and self.is_rough
        product = in_single_precision(multiply, vectors) if rough else multiply(vectors)
        if transposed:
            return product - (vectors @ self._centre)[..., None]
        product -= vectors.sum(axis=2, keepdims=True) * self._centre
        return product


def kernel_coordinates(X: Samples, block_entries: int) -> Floats:
    """Return as many coordinates as there are samples, which keep their centred inner products.

    Where X cannot give those itself, it is multiplied by blocks of so many of its own entries.
    """
    centre = X.total(products.adjoint, np.full((1, len(X)), 1 / len(X)))[0]
    kernel = X.kernel(centre)
    if kernel is None:
        runs = row_blocks(len(X), len(centre), block_entries)
        centred = (X.read(rows).reshape(-1, len(centre)) - centre for rows in runs)
        kernel = np.hstack([X.collect(products.forward, run)[0] for run in centred])
        kernel -= kernel.mean(axis=0)
    variances, axes = np.linalg.eigh(kernel)
    return np.asarray(axes * np.sqrt(np.maximum(variances, 0)))
