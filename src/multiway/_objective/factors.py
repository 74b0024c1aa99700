"""What solvers know of coefficients made of factors, and the products that families share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from multiway._algebra.arrays import Array, on_host
from multiway._base.types import Floats, Shape
from multiway._data import blocks

Random: TypeAlias = np.random.RandomState | np.random.Generator

# Up to this many vectors, a product each with a cached tile beats a matrix product, which first
# repacks the tile.
_FEW_VECTORS = 4
# BLAS multiplies this many rows by a vector at once.
_LEAST_ROWS = 4
# In a smaller matrix, the calls cost more than the repacking.
_LEAST_ENTRIES = 2**12


@dataclass(frozen=True)
class Factors:
    """One `(n_k, r_k)` matrix per mode, which turn a sample into features, and a head.

    The head is `(outputs, n_features)` and turns features into the linear predictor. It is the
    output factor of a CP model (ones, and fixed, for one output) or a Tucker model's flat core.
    """

    modes: list[Floats]
    head: Floats

    def ravel(self) -> Floats:
        return np.concatenate([matrix.T.ravel() for matrix in self.modes] + [self.head.ravel()])

    def like(self, vector: Floats) -> Factors:
        """Invert `ravel`, for a vector that starts with the entries of factors of these shapes."""
        modes, start = [], 0
        for matrix in self.modes:
            modes.append(vector[start : start + matrix.size].reshape(matrix.shape[::-1]).T)
            start += matrix.size
        return Factors(modes, vector[start : start + self.head.size].reshape(self.head.shape))


class Family(ABC):
    """Tensors `(outputs, *shape)` of bounded rank.

    A *partial* is a sample contracted with all factors but one. Features and all their first
    derivatives follow from the partials, so one pass over X serves a whole Newton step.
    """

    shape: Shape
    n_outputs: int
    head_is_free: bool

    @property
    def degree(self) -> int:
        """How many penalised factors multiply."""
        return len(self.shape) + self.head_is_free

    @abstractmethod
    def partials(self, samples: Floats, modes: Sequence[Floats]) -> list[Floats]:
        """Contract flat `(n, entries)` samples; each result has the samples first."""

    @abstractmethod
    def features(self, partial: Floats, mode: int, matrix: Floats, at: Factors) -> Floats:
        """Return `(n, n_features)`: a mode's partial contracted with a matrix for that mode."""

    @abstractmethod
    def gradients(self, partial: Floats, mode: int, weights: Floats, at: Factors) -> Floats:
        """Return `(n, r_k, n_k)`: each sample's gradient of its features times `weights`."""

    @abstractmethod
    def gradient(self, partial: Floats, mode: int, weights: Floats, at: Factors) -> Floats:
        """Return the sum of `gradients` over the samples, without forming them."""

    @abstractmethod
    def tensor(self, factors: Factors) -> Floats:
        """Return the coefficients, `(outputs, *shape)`."""

    @abstractmethod
    def balance(self, factors: Factors) -> Factors:
        """Return factors of the same tensor with a penalty that is no larger."""

    @abstractmethod
    def prune(self, factors: Factors, least: float) -> Factors | None:
        """Drop the parts of balanced factors whose squared size is below `least`."""

    @abstractmethod
    def spare_rank(self, factors: Factors | None) -> int:
        """Return how many rank-one terms may still be added."""

    @abstractmethod
    def admissible(self, factors: Factors | None, direction: Floats) -> Floats:
        """Return the part of an `(outputs, *shape)` tensor along which the factors can grow."""

    @abstractmethod
    def add(self, factors: Factors | None, weight: float, vectors: Sequence[Floats]) -> Factors:
        """Add `weight` times the outer product of unit vectors, the outputs' first."""

    @abstractmethod
    def random(self, rng: Random) -> Factors:
        """Return Gaussian factors of full rank."""

    @abstractmethod
    def normal_form(self, factors: Factors | None) -> tuple[Floats, list[Floats]]:
        """Return the weights or core, and the factors at full rank with the outputs' first."""


def contract_middle(tensor: Array, vectors: Array) -> Array:
    """Contract `(before, size, after)` with `(rank, size)`, into `(before, rank, after)`."""
    if _is_few(tensor, vectors, tensor.shape[1] * tensor.shape[2]):
        return (vectors[:, None, :] @ tensor[:, None, :, :])[:, :, 0, :]
    return vectors @ tensor


def contract_last(rows: Array, vectors: Array) -> Array:
    """Contract `(n_rows, size)` with `(rank, size)`, into `(rank, n_rows)`."""
    (n_rows, size), rank = rows.shape, vectors.shape[0]
    if not _is_few(rows, vectors, n_rows * size):
        return vectors @ rows.T
    height = _LEAST_ROWS * max(1, blocks.CACHE // (2 * _LEAST_ROWS * size))
    whole, columns = n_rows - n_rows % height, np.ascontiguousarray(vectors)[:, :, None]
    tiles = rows[:whole].reshape(-1, 1, height, size) @ columns
    return np.hstack([tiles.swapaxes(0, 1).reshape(rank, whole), (rows[whole:] @ columns)[:, :, 0]])


def _is_few(tensor: Array, vectors: Array, entries: int) -> bool:
    """Tell whether matrices of so many entries are best multiplied by one vector at a time."""
    return on_host(tensor) and vectors.shape[0] <= _FEW_VECTORS and entries >= _LEAST_ENTRIES


def split_product(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return the two matrices of least total square whose product is `left @ right.T`."""
    basis, triangle = np.linalg.qr(left)
    u, values, vt = np.linalg.svd(triangle @ right.T, full_matrices=False)
    missing = ((0, 0), (0, left.shape[1] - len(values)))
    root = np.sqrt(values)
    return np.pad(basis @ u * root, missing), np.pad(vt.T * root, missing)
