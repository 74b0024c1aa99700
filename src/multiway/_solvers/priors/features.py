"""One fold's mapped samples, as the features of a ridge problem.

They have unit total variance, and are orthogonal to the unpenalised columns, under the fold's
weights. Their coefficients, `beta`, have a row for each output, and the penalty is
`alpha * |beta|^2 / 2`. Predictions are `(outputs, n_samples)`, held-out samples included.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import blas, lapack

from multiway._algebra.maps import Step, applied, transposed
from multiway._algebra.matmul import matmul
from multiway._base.types import Floats
from multiway._data import blocks
from multiway._design.mapped import MappedDesign
from multiway._design.unpenalised import Unpenalised

MOST_DECOMPOSED = 1000
"""With more samples and more entries than this, neither's inner products are formed."""
SLIGHT = 1e-6
"""This share of the mean curvature is added to that of the columns, which may be collinear."""
_PRECONDITIONED_AXES = 200


class Expansion(NamedTuple):
    """Coefficients in a short form, which keeps none of the features that gave them."""

    X: MappedDesign
    steps: Sequence[Step]
    values: Floats
    is_dual: bool
    """Whether `values` weigh the mapped samples, or are the coefficients of their entries."""

    def tensors(self, undone: int = 0) -> Floats:
        """Return the coefficients of X after its first `undone` steps."""
        if self.is_dual:
            mapped = applied(self.steps, self.X.adjoint(self.values))
        else:
            mapped = self.values.reshape(-1, *self.X.shape[1:]).astype(self.X.dtype)
        return applied(transposed(self.steps[undone:]), mapped)


def stacked_tensors(expansions: Sequence[Expansion]) -> Floats:
    """Return the tensors of several folds, which share one pass over X if they share a prior."""
    first = expansions[0]
    if any(fold.steps is not first.steps for fold in expansions):
        return np.array([fold.tensors() for fold in expansions])
    tensors = first._replace(values=np.vstack([fold.values for fold in expansions])).tensors()
    return tensors.reshape(len(expansions), -1, *tensors.shape[1:])


class Features(ABC):
    def __init__(self, X: MappedDesign, steps: Sequence[Step], unpenalised: Unpenalised) -> None:
        self.X, self.steps, self.unpenalised = X, steps, unpenalised
        self.weights = unpenalised.weights[0, 0]
        self.size = 1.0
        """The root of the total variance of the mapped samples."""
        self.least_alpha = 5 * float(np.finfo(X.dtype).eps)
        """A smaller alpha would only fit rounding errors."""

    def expansion(self, beta: Floats) -> Expansion:
        """Return the coefficients that predict as `beta` does."""
        return Expansion(self.X, self.steps, beta / self.size, is_dual=False)

    @abstractmethod
    def explicit(self) -> Explicit:
        """Return the same problem in a form that Newton's method takes."""

    def remove(self, values: Floats) -> Floats:
        """Return what the unpenalised columns cannot explain."""
        explained: Floats = (values @ self.unpenalised.estimator[0]) @ self.unpenalised.columns
        return values - explained

    def _measure(self, variance: float, before: float) -> None:
        """Take the total variance, and what it was before the columns were removed."""
        # Where covariates explain all of X, what is left is rounding, and counts for nothing.
        is_left = variance > 20 * self.least_alpha * before
        self.size = math.sqrt(variance) if is_left else math.inf
        self.least_alpha *= max(before / self.size**2, 1.0)


class ClosedForm(Features):
    """Features whose inner products are at hand."""

    @abstractmethod
    def least_squares(self, target: Floats, alpha: float) -> tuple[Floats, Floats]:
        """Return `beta` and the predictions, for targets that are orthogonal to the columns."""

    @property
    @abstractmethod
    def inner_products(self) -> Floats:
        """The lower triangle of the weighted samples' or features' Gram matrix."""

    def log_determinant(self, alpha: float) -> float:
        """Return that of `I + Gram / alpha`: what the marginal likelihood charges for freedom."""
        return float(np.sum(np.log(_factor(self.inner_products, alpha).diagonal() ** 2 / alpha)))


class Explicit(Features):
    """Features that can be multiplied. A *point* is `beta`, and then the columns' coefficients."""

    n_features: int

    @abstractmethod
    def forward(self, point: Floats) -> Floats: ...

    @abstractmethod
    def adjoint(self, values: Floats) -> Floats:
        """Return the weighted sums of the values against each feature and column."""

    @abstractmethod
    def preconditioner(self, curvature: Floats, alpha: float) -> Callable[[Floats], Floats]:
        """Return what divides by the Hessian, if all outputs have this curvature in each sample."""

    def explicit(self) -> Explicit:
        return self


FeatureMaker: TypeAlias = Callable[[Unpenalised], Features]


def feature_maker(X: MappedDesign, steps: Sequence[Step]) -> FeatureMaker:
    """Do the work on X that all folds share, and return what gives each fold's features."""
    n_samples = X.shape[0]
    if X.n_entries < min(0.7 * n_samples, MOST_DECOMPOSED) and math.prod(X.shape) < blocks.PANEL:
        flat = applied(steps, X.rows(np.arange(n_samples))).reshape(n_samples, -1)
        return partial(EntryMatrix, X, steps, entries=flat.T.astype(np.float64))
    if n_samples > MOST_DECOMPOSED:
        return partial(_Entries, X.for_iterations(), steps)
    return partial(_Kernel, X, steps, kernel=X.kernel(steps))


def _factor(gram: Floats, ridge: Floats | float) -> Floats:
    """Return the Cholesky factor of a lower triangle in Fortran order, plus a diagonal."""
    shifted = gram.copy("F")
    shifted.T.flat[:: len(gram) + 1] += ridge
    factor, failed = lapack.dpotrf(shifted, lower=1, clean=0, overwrite_a=1)
    # Rounding can leave a Gram matrix slightly indefinite.
    return _factor(gram, 10 * ridge + 1e-16) if failed else np.asarray(factor)


def _divided(factor: Floats, rows: Floats) -> Floats:
    return np.asarray(lapack.dpotrs(factor, rows.T, lower=1)[0].T)


class _Kernel(ClosedForm):
    """The samples' inner products. `beta` has a coefficient for each training sample."""

    def __init__(
        self, X: MappedDesign, steps: Sequence[Step], unpenalised: Unpenalised, kernel: Floats
    ) -> None:
        super().__init__(X, steps, unpenalised)
        self._kernel, self._train = kernel, np.flatnonzero(self.weights)
        self._root = root = np.sqrt(self.weights[self._train])
        # Among the weighted training samples, `columns @ estimator.T` projects on the columns.
        self._columns = columns = (unpenalised.columns[:, self._train] * root).T
        self._estimator = estimator = unpenalised.estimator[0, self._train] / root[:, None]
        gram = kernel[self._train].take(self._train, axis=1)
        gram *= root
        gram *= root[:, None]
        before, cross = gram.trace(), gram @ estimator
        cross -= columns @ (estimator.T @ cross / 2)
        self._gram = blas.dsyr2k(-1.0, columns, cross, 1.0, gram.T, lower=1, overwrite_c=1)
        self._measure(self._gram.trace(), before)
        self._gram *= self.size**-2

    def least_squares(self, target: Floats, alpha: float) -> tuple[Floats, Floats]:
        beta = _divided(_factor(self._gram, alpha), target[:, self._train] * self._root)
        return beta, self.remove(self._dual(beta) @ self._kernel)

    @property
    def inner_products(self) -> Floats:
        return np.asarray(self._gram)

    def expansion(self, beta: Floats) -> Expansion:
        return Expansion(self.X, self.steps, self._dual(beta), is_dual=True)

    def explicit(self) -> Explicit:
        """Return the samples' coordinates in an orthonormal basis of the training samples."""
        least = max(self.least_alpha, 1e-11) / len(self._train)
        factor, order, rank, _ = lapack.dpstrf(self._gram, tol=least, lower=1)
        basis = np.zeros((rank, len(self._train)))
        if rank:
            basis[:, order[:rank] - 1] = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=1)[0])
        matrix = self.remove(self._dual(basis) @ self._kernel)
        return _Coordinates(self, basis, matrix)

    def _dual(self, beta: Floats) -> Floats:
        dual = np.zeros((len(beta), len(self.weights)))
        left = beta - (beta @ self._columns) @ self._estimator.T
        dual[:, self._train] = left * (self._root / self.size**2)
        return dual


class _Matrix(Explicit, ClosedForm):
    """A matrix with a row for each feature."""

    def _hold(self, matrix: Floats) -> None:
        self.n_features, self._matrix = len(matrix), np.vstack([matrix, self.unpenalised.columns])

    def least_squares(self, target: Floats, alpha: float) -> tuple[Floats, Floats]:
        beta = _divided(_factor(self._gram, alpha), self.adjoint(target))[:, : self.n_features]
        return beta, beta @ self._matrix[: self.n_features]

    @property
    def inner_products(self) -> Floats:
        return self._gram[: self.n_features, : self.n_features]

    def forward(self, point: Floats) -> Floats:
        return np.asarray(point @ self._matrix)

    def adjoint(self, values: Floats) -> Floats:
        return np.asarray((values * self.weights) @ self._matrix.T)

    def preconditioner(self, curvature: Floats, alpha: float) -> Callable[[Floats], Floats]:
        ridge = np.full(len(self._matrix), alpha)
        ridge[self.n_features :] = least_curvature(curvature @ self.weights, alpha) * SLIGHT
        return partial(_divided, _factor(self._weighted_gram(curvature * self.weights), ridge))

    @cached_property
    def _gram(self) -> Floats:
        return self._weighted_gram(self.weights)

    def _weighted_gram(self, weights: Floats) -> Floats:
        return np.asarray(blas.dsyrk(1.0, (self._matrix * np.sqrt(weights)).T, trans=1, lower=1))


class _Coordinates(_Matrix):
    def __init__(self, kernel: _Kernel, basis: Floats, matrix: Floats) -> None:
        super().__init__(kernel.X, kernel.steps, kernel.unpenalised)
        self.size, self.least_alpha = kernel.size, kernel.least_alpha
        self._kernel, self._basis = kernel, basis
        self._hold(matrix)

    def expansion(self, beta: Floats) -> Expansion:
        return self._kernel.expansion(beta @ self._basis)


class EntryMatrix(_Matrix):
    """The mapped entries, held as `(n_entries, n_samples)`."""

    def __init__(
        self, X: MappedDesign, steps: Sequence[Step], unpenalised: Unpenalised, entries: Floats
    ) -> None:
        super().__init__(X, steps, unpenalised)
        left = self.remove(entries)
        self._measure(*(np.einsum("ij,ij->j", m, m) @ self.weights for m in (left, entries)))
        self._hold(left / self.size)


class _Entries(Explicit):
    """The entries themselves: each product is a pass over X, and nothing of its size is held."""

    def __init__(self, X: MappedDesign, steps: Sequence[Step], unpenalised: Unpenalised) -> None:
        super().__init__(X, steps, unpenalised)
        self.n_features, train = X.n_entries, np.flatnonzero(self.weights)
        count = np.clip(blocks.BATCH // X.n_entries, 2, 2 * _PRECONDITIONED_AXES)
        rows = np.sort(np.random.default_rng(0).permutation(train)[:count])
        pilot = applied(steps, X.rows(rows)).reshape(len(rows), -1).astype(np.float64)
        self._pilot = pilot * np.sqrt(self.weights[rows] / self.weights[rows].sum())[:, None]
        self.size = float(np.linalg.norm(self._pilot)) or 1.0

    def forward(self, point: Floats) -> Floats:
        beta, offsets = np.split(point, [self.n_features], axis=1)
        products = self.X.forward(self.expansion(beta).tensors())
        return self.remove(products) + offsets @ self.unpenalised.columns

    def adjoint(self, values: Floats) -> Floats:
        sums = applied(self.steps, self.X.adjoint(self.weights * self.remove(values)))
        moments = (self.weights * values) @ self.unpenalised.columns.T
        return np.hstack([sums.reshape(len(values), -1) / self.size, moments])

    def preconditioner(self, curvature: Floats, alpha: float) -> Callable[[Floats], Floats]:
        variances, axes = self._leading
        mean = least_curvature(curvature @ self.weights, alpha)
        rest = 1 / (mean * variances[0] + alpha)
        gains = 1 / (mean * variances + alpha) - rest

        def divide(point: Floats) -> Floats:
            beta, offsets = np.split(point, [self.n_features], axis=1)
            return np.hstack([beta * rest + ((beta @ axes.T) * gains) @ axes, offsets / mean])

        return divide

    @cached_property
    def _leading(self) -> tuple[Floats, Floats]:
        """The leading components of a few samples; any others count as the least of those."""
        pilot = self._pilot / self.size
        values, vectors = np.linalg.eigh(matmul(pilot, pilot.T))
        kept = np.flatnonzero(values > 1e-10)
        kept = kept[-max(1, len(pilot) // 2) :]
        if not len(kept):
            return np.ones(1), np.zeros((1, self.n_features))
        return values[kept], matmul((vectors[:, kept] / np.sqrt(values[kept])).T, pilot)


def least_curvature(mean: Floats, alpha: float) -> float:
    """Where the loss is linear in every sample, the penalty is the only scale left."""
    return max(float(mean), 1e-3 * alpha)
