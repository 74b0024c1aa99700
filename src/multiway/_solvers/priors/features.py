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
from numpy.typing import DTypeLike
from scipy.linalg import blas, lapack

from multiway._algebra.maps import Step, applied, transposed
from multiway._base.types import Floats
from multiway._design.mapped import MappedDesign
from multiway._design.unpenalised import Unpenalised

SLIGHT = 1e-6
"""This share of the mean curvature is added to that of the columns, which may be collinear."""
# Above this alpha, a factor in the precision of X loses no more than its inner products have lost.
_WELL_POSED = 1e-4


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
    def least_squares(self, target: Floats, alphas: Floats) -> tuple[Floats, Floats]:
        """Return `beta` and the predictions at each alpha. Targets are free of the columns."""

    @abstractmethod
    def explicit(self) -> Matrix:
        """Return the same problem in the form that Newton's method takes."""

    def _measure(self, variance: float, before: float) -> None:
        """Take the total variance, and what it was before the columns were removed."""
        # Where covariates explain all of X, what is left is rounding, and counts for nothing.
        is_left = variance > 20 * self.least_alpha * before
        self.size = math.sqrt(variance) if is_left else math.inf
        self.least_alpha *= max(before / self.size**2, 1.0)


FeatureMaker: TypeAlias = Callable[[Unpenalised], Features]


def feature_maker(X: MappedDesign, steps: Sequence[Step]) -> FeatureMaker:
    """Do the work on X that all folds share, and return what gives each fold's features."""
    n_samples = X.shape[0]
    if X.n_entries < 0.7 * n_samples:
        flat = applied(steps, X.rows(np.arange(n_samples))).reshape(n_samples, -1)
        return partial(EntryMatrix, X, steps, entries=flat.T.astype(np.float64))
    return partial(_Kernel, X, steps, kernel=X.kernel(steps))


def _factor(gram: Floats, ridge: Floats | float, dtype: DTypeLike = np.float64) -> Floats:
    """Return the Cholesky factor of a lower triangle, plus a diagonal."""
    shifted = gram.astype(dtype, order="F")
    shifted.T.flat[:: len(gram) + 1] += ridge
    factorise = lapack.spotrf if shifted.dtype == np.float32 else lapack.dpotrf
    factor, failed = factorise(shifted, lower=1, clean=0, overwrite_a=1)
    # Rounding can leave a Gram matrix slightly indefinite.
    return _factor(gram, 10 * ridge + 1e-16) if failed else np.asarray(factor)


def _divided(factor: Floats, rows: Floats) -> Floats:
    solve = lapack.spotrs if factor.dtype == np.float32 else lapack.dpotrs
    return np.asarray(solve(factor, rows.T, lower=1)[0].T, np.float64)


def _times(stack: Floats, matrix: Floats) -> Floats:
    """Multiply a stack of matrices in one product, which reads `matrix` only once."""
    rows = stack.reshape(len(stack) * stack.shape[1], len(matrix))
    return np.asarray(rows @ matrix).reshape(*stack.shape[:2], -1)


def _subtract_product(matrix: Floats, left: Floats, right: Floats) -> None:
    """Subtract `left @ right` from a matrix in C order, without a temporary copy."""
    blas.dgemm(-1.0, right.T, left.T, 1.0, matrix.T, overwrite_c=1)


class _Kernel(Features):
    """The samples' inner products. `beta` has a coefficient for each training sample."""

    def __init__(
        self, X: MappedDesign, steps: Sequence[Step], unpenalised: Unpenalised, kernel: Floats
    ) -> None:
        super().__init__(X, steps, unpenalised)
        self._train = train = np.flatnonzero(self.weights)
        self._root = root = np.sqrt(self.weights[train])
        # Among the weighted training samples, `columns @ estimator.T` projects on the columns.
        self._columns = columns = (unpenalised.columns[:, train] * root).T
        self._estimator = estimator = unpenalised.estimator[0, train] / root[:, None]
        rows = kernel[train]
        rows *= root[:, None]
        _subtract_product(rows, estimator, columns.T @ rows)
        _subtract_product(rows, rows @ unpenalised.estimator[0], unpenalised.columns)
        self._measure(root @ rows[np.arange(len(train)), train], self.weights @ kernel.diagonal())
        rows *= self.size**-2
        self._predictions = rows
        """What each coefficient adds to the prediction of each sample."""
        self._gram = rows.take(train, axis=1).T
        self._gram *= root[:, None]

    def least_squares(self, target: Floats, alphas: Floats) -> tuple[Floats, Floats]:
        rows, betas = target[:, self._train] * self._root, []
        for alpha in alphas.tolist():
            dtype = self.X.dtype if alpha > _WELL_POSED else np.float64
            betas.append(_divided(_factor(self._gram, alpha, dtype), rows))
        beta = np.array(betas)
        return beta, _times(beta, self._predictions)

    def expansion(self, beta: Floats) -> Expansion:
        return Expansion(self.X, self.steps, self._dual(beta), is_dual=True)

    def explicit(self) -> Matrix:
        """Return the samples' coordinates in an orthonormal basis of the training samples."""
        least = max(self.least_alpha, 1e-11) / len(self._train)
        factor, order, rank, _ = lapack.dpstrf(self._gram, tol=least, lower=1)
        basis = np.zeros((rank, len(self._train)))
        if rank:
            basis[:, order[:rank] - 1] = np.tril(lapack.dtrtri(factor[:rank, :rank], lower=1)[0])
        return _Coordinates(self, basis, basis @ self._predictions)

    def _dual(self, beta: Floats) -> Floats:
        dual = np.zeros((len(beta), len(self.weights)))
        left = beta - (beta @ self._columns) @ self._estimator.T
        dual[:, self._train] = left * (self._root / self.size**2)
        return dual


class Matrix(Features):
    """A row for each feature. A *point* is `beta`, and then the columns' coefficients."""

    has_exact_preconditioner = True
    """Whether, for one output, it is the Hessian itself."""

    def _hold(self, matrix: Floats) -> None:
        self.n_features, self._matrix = len(matrix), np.vstack([matrix, self.unpenalised.columns])

    def least_squares(self, target: Floats, alphas: Floats) -> tuple[Floats, Floats]:
        sums = self.adjoint(target)
        points = np.array([_divided(_factor(self._gram, alpha), sums) for alpha in alphas.tolist()])
        beta = points[..., : self.n_features]
        return beta, _times(beta, self._matrix[: self.n_features])

    def explicit(self) -> Matrix:
        return self

    def forward(self, point: Floats) -> Floats:
        return np.asarray(point @ self._matrix)

    def adjoint(self, values: Floats) -> Floats:
        """Return the weighted sums of the values against each feature and column."""
        return np.asarray((values * self.weights) @ self._matrix.T)

    def preconditioner(self, curvature: Floats, alpha: float) -> Callable[[Floats], Floats]:
        """Return what divides by the Hessian, if all outputs have this curvature in each sample."""
        gram = self._weighted_gram(curvature * self.weights)
        return partial(_divided, _factor(gram, self._ridge(curvature, alpha)))

    def _ridge(self, curvature: Floats, alpha: float) -> Floats:
        ridge = np.full(len(self._matrix), alpha)
        ridge[self.n_features :] = least_curvature(curvature @ self.weights, alpha) * SLIGHT
        return ridge

    @cached_property
    def _gram(self) -> Floats:
        return self._weighted_gram(self.weights)

    def _weighted_gram(self, weights: Floats) -> Floats:
        return np.asarray(blas.dsyrk(1.0, (self._matrix * np.sqrt(weights)).T, trans=1, lower=1))


class _Coordinates(Matrix):
    def __init__(self, kernel: _Kernel, basis: Floats, matrix: Floats) -> None:
        super().__init__(kernel.X, kernel.steps, kernel.unpenalised)
        self.size, self.least_alpha = kernel.size, kernel.least_alpha
        self._kernel, self._basis = kernel, basis
        self._hold(matrix)

    def expansion(self, beta: Floats) -> Expansion:
        return self._kernel.expansion(beta @ self._basis)


class EntryMatrix(Matrix):
    """The mapped entries, held as `(n_entries, n_samples)`."""

    def __init__(
        self, X: MappedDesign, steps: Sequence[Step], unpenalised: Unpenalised, entries: Floats
    ) -> None:
        super().__init__(X, steps, unpenalised)
        left = unpenalised.remove(entries)[0]
        self._measure(*(np.einsum("ij,ij->j", m, m) @ self.weights for m in (left, entries)))
        self._hold(left / self.size)


class Components(EntryMatrix):
    """Principal components. They hardly correlate, so the Hessian's diagonal preconditions it."""

    has_exact_preconditioner = False

    def preconditioner(self, curvature: Floats, alpha: float) -> Callable[[Floats], Floats]:
        diagonal = self._squares @ (curvature * self.weights) + self._ridge(curvature, alpha)
        return lambda point: point / diagonal

    @cached_property
    def _squares(self) -> Floats:
        return np.asarray(self._matrix**2)


def least_curvature(mean: Floats, alpha: float) -> float:
    """Where the loss is linear in every sample, the penalty is the only scale left."""
    return max(float(mean), 1e-3 * alpha)
