"""What solvers may ask of the samples."""

from __future__ import annotations

from abc import ABC, abstractmethod

from multiway._algebra.arrays import Array
from multiway._base.types import Indices, Shape
from multiway._design.layout import FlatLayout
from multiway._design.unpenalised import Unpenalised


class Design(ABC):
    """The centred samples as the rows of a matrix, and as a linear map.

    The map takes coefficients `(batch, outputs, *sample_shape)` to predictions
    `(batch, outputs, n_samples)`. Every problem of a batch shares X and has its own weights.

    Products are in float64, unless they may be `rough` and float32 suits X.
    """

    n_samples: int
    sample_shape: Shape
    layout: FlatLayout
    centre: Array
    """The sample that was subtracted from all, to protect precision; zero without an intercept."""
    squared_norms: Array
    """Each centred sample's sum of squares."""
    in_memory: bool
    """Whether NumPy holds the samples: not if X is on disk, a GPU or a cluster."""

    def forward(self, coef: Array, *, rough: bool = False) -> Array:
        """Return the inner products `<coef, X_i>`."""
        return self.product(self.layout.pack(coef), transposed=True, rough=rough)

    def adjoint(self, values: Array, *, rough: bool = False) -> Array:
        """Return `sum_i values_i X_i`."""
        return self.layout.unpack(self.product(values, transposed=False, rough=rough))

    @abstractmethod
    def product(self, vectors: Array, *, transposed: bool, rough: bool = False) -> Array:
        """Multiply `(batch, outputs, n)` by the matrix or its transpose."""

    @property
    @abstractmethod
    def is_rough(self) -> bool:
        """Whether float32 suits X."""

    @abstractmethod
    def rows(self, chosen: Indices) -> Array:
        """Return some centred samples, as a NumPy array."""

    @abstractmethod
    def sample_gram(self, roots: Array | None) -> Array | None:
        """Return the rows' inner products, with each problem's columns multiplied by `roots`."""

    @abstractmethod
    def entry_gram(self, unpenalised: Unpenalised) -> Array:
        """Return the weighted inner products of what the unpenalised terms leave of the columns."""

    @abstractmethod
    def entry_variances(self, weights: Array) -> Array:
        """Return the weighted mean squares of the distinct entries, about the centre."""

    @abstractmethod
    def batch_size(self, n_problems: int, n_outputs: int, n_jobs: int) -> int:
        """Return how many of the problems each job best advances together, as memory allows."""
