"""Ridge problems too large for a Gram matrix, solved within a few well-chosen directions.

Each mode of the mapped samples is rotated to its principal axes. That leaves the penalty as it is,
and the entries nearly uncorrelated, so that ridge regression is nearly the *formula*
`gradient / (variance + alpha)`. Its solutions at a few alphas span the first subspace, which is
enough to compare priors. Each further step adds the formula's correction of the current fit, as
preconditioned conjugate gradients would. But within a subspace every alpha and every loss can be
fitted without touching X, and one pair of passes over X widens the subspaces of all the folds.

Strong patterns that are no products over the modes, such as artefacts, would stall those steps. So
the first subspace holds them, and the formula is that of what they leave.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from multiway._algebra import maps
from multiway._algebra.maps import Step, applied, transposed
from multiway._algebra.matmul import matmul
from multiway._base import memory
from multiway._base.types import Floats
from multiway._design.mapped import MappedDesign
from multiway._design.unpenalised import Unpenalised
from multiway._solvers.priors.features import Expansion, Matrix

_FIRST_ALPHAS = 4
# The principal axes come from this many samples, and the variances along them from so many others.
_FOR_AXES, _FOR_VARIANCES = 24, 40
# Patterns are sought in this many samples. They spoil the formula if the median component of the
# standardised, rotated samples has under this share of the mean variance. A strong one has this
# many times the variance of the median component.
_FOR_PATTERNS, _SPOILT, _STRONG = 200, 0.3, 10
# A direction is dropped if the others leave under this share of its squared length.
_DEPENDENT = 1e-9


class Pilot(NamedTuple):
    """A few samples, split into the strong patterns that spoil the formula, and the rest."""

    rest: Floats
    patterns: Floats
    """Principal components, each as large as it is in a typical sample. There may be none."""

    @classmethod
    def of(cls, samples: Floats) -> Pilot:
        whole, few = cls(samples, samples[:0]), samples[-_FOR_PATTERNS:]
        plain = Diagonalised((), whole, len(samples))
        rotated = applied(plain.whole_map, few).reshape(len(few), -1)
        spreads = np.sqrt(plain.variances + 1e-12).astype(few.dtype)
        left = maps.principal_axes((rotated / spreads)[None], 0)[0][: min(rotated.shape)]
        if np.median(left) >= _SPOILT * left.mean():
            return whole
        flat = few.reshape(rotated.shape).astype(np.float64)
        squares, vectors = maps.principal_axes(flat[None], 0)
        is_strong = squares > max(_STRONG * np.median(squares[: len(left)]), 1e-12 * squares[0])
        strong = vectors[:, is_strong]
        patterns = strong.T @ flat
        rest = (flat - strong @ patterns).reshape(few.shape).astype(few.dtype)
        return cls(rest, patterns.reshape(-1, *few.shape[1:]).astype(few.dtype) / len(few) ** 0.5)


class Diagonalised:
    """A map of the samples, with the rotations after which their entries hardly correlate."""

    def __init__(self, steps: Sequence[Step], pilot: Pilot, n_samples: int) -> None:
        few = applied(maps.merged(steps), pilot.rest[::2][:_FOR_AXES])
        modes = (mode for mode, size in enumerate(few.shape[1:]) if size > 1)
        self.steps, self.rotations = steps, [_principal_rotation(few, mode) for mode in modes]
        self.whole_map = maps.merged([*steps, *self.rotations])
        others = pilot.rest[1::2][:_FOR_VARIANCES]
        rotated = applied(self.whole_map, others).reshape(len(others), -1)
        squares = np.einsum("ij,ij->j", rotated, rotated).astype(np.float64) / len(others)
        self.patterns = rotated[:0]
        if len(pilot.patterns):
            self.patterns = applied(self.whole_map, pilot.patterns).reshape(-1, len(squares))
        self.size = math.sqrt(squares.sum() + np.vdot(self.patterns, self.patterns)) or 1.0
        self.variances = squares / self.size**2
        descending = np.sort(self.variances)[::-1]
        # What the samples are too few to learn acts on the rest as a further penalty.
        tails = np.cumsum(descending[::-1])[::-1][:n_samples]
        self.unlearnt = float(np.min(tails / (n_samples - np.arange(len(tails)))))
        ranks = np.geomspace(1, len(tails), _FIRST_ALPHAS).astype(int) - 1
        self.first_alphas = descending[ranks] + 1e-12

    def formula(self, gradient: Floats, alpha: Floats) -> Floats:
        """Return about the step of ridge regression, for rotated `(outputs, entries)` gradients."""
        return np.asarray(gradient / (self.variances + (alpha + self.unlearnt)))


def _principal_rotation(tensors: Floats, mode: int) -> Step:
    columns = maps.fibres(tensors, mode)
    if len(columns) > maps.LONG_MODE:
        columns = columns[:, :: math.ceil(2 * columns.shape[1] / maps.LONG_MODE)]
    return maps.rotation(mode, maps.principal_axes(columns[None], 0)[1])


class Subspace(Matrix):
    """A fold's features along orthonormal directions among the rotated entries."""

    def __init__(self, X: MappedDesign, prior: Diagonalised, unpenalised: Unpenalised) -> None:
        super().__init__(X, prior.steps, unpenalised)
        self.prior, self.size = prior, prior.size
        self._basis = np.empty((0, X.n_entries), X.dtype)
        self._hold(np.empty((0, X.shape[0])))

    def expansion(self, beta: Floats) -> Expansion:
        rotated = self._as_tensors(self.along_entries(beta))
        return super().expansion(applied(transposed(self.prior.rotations), rotated))

    def along_entries(self, beta: Floats) -> Floats:
        return np.asarray(beta.astype(self.X.dtype) @ self._basis)

    def mapped(self, sums: Floats) -> Floats:
        """Turn sums of the samples into those of their rotated entries."""
        return applied(self.prior.whole_map, sums).reshape(len(sums), -1) / self.size

    def unmapped(self, directions: Floats) -> Floats:
        """Return the coefficients of the samples that predict as these directions do."""
        return applied(transposed(self.prior.whole_map), self._as_tensors(directions / self.size))

    def new_part(self, directions: Floats) -> Floats:
        """Return an orthonormal basis of what the directions add to this subspace."""
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        directions = (directions / np.where(lengths > 0, lengths, 1.0)).astype(self.X.dtype)
        # The second round mends the rounding errors of the first, and drops what is only those.
        for least in (_DEPENDENT, 0.5):
            directions -= (directions @ self._basis.T) @ self._basis
            precise = directions.astype(np.float64)
            values, vectors = np.linalg.eigh(matmul(precise, precise.T))
            mixing = vectors[:, values > least] / np.sqrt(values[values > least])
            directions = (mixing.T @ precise).astype(self.X.dtype)
        return directions

    def extended(self, directions: Floats, products: Floats) -> Self:
        """Return the wider subspace, given the samples' products with its new directions."""
        wider = copy.copy(self)
        vars(wider).pop("_gram", None)
        wider._basis = np.vstack([self._basis, directions])
        added = self.unpenalised.remove(products)[0]
        wider._hold(np.vstack([self._matrix[: self.n_features], added]))
        return wider

    def _as_tensors(self, rows: Floats) -> Floats:
        return rows.reshape(len(rows), *self.X.shape[1:])


def residual_sums(X: MappedDesign, folds: Sequence[Unpenalised], residuals: Floats) -> list[Floats]:
    """Return each fold's sums of the samples times its residuals, from one pass over X."""
    pairs = zip(folds, residuals, strict=True)
    values = [(fold.weights * fold.remove(residual[None]))[0] for fold, residual in pairs]
    return np.split(X.adjoint(np.vstack(values)), len(folds))


def distinct_outputs(residuals: Floats) -> slice:
    """Choose among `(folds, outputs, samples)` residuals. Those of all the classes sum to zero."""
    is_dependent = np.abs(residuals.sum(axis=1)).max() < 1e-6 * np.abs(residuals).max()
    return slice(int(is_dependent), None)


def proposed(folds: Sequence[Subspace], sums: Sequence[Floats]) -> list[Subspace]:
    """Start from the formula at a few alphas, given the `residual_sums` of the fit without X."""
    if len(folds[0].prior.patterns):
        folds = _extended(folds, [fold.prior.patterns for fold in folds])
    first = [
        fold.prior.formula(fold.mapped(part), fold.prior.first_alphas[:, None, None])
        for fold, part in zip(folds, sums, strict=True)
    ]
    return _extended(folds, first)


def widened(
    folds: Sequence[Subspace],
    residuals: Floats,
    betas: Sequence[Floats],
    alpha: Floats,
    curvature: Floats,
) -> list[Subspace]:
    """Add the formula's step from each fold's fit, whose penalty is `alpha * curvature`."""
    rows = distinct_outputs(residuals)
    sums = residual_sums(folds[0].X, [fold.unpenalised for fold in folds], residuals[:, rows])
    steps = []
    for fold, part, beta in zip(folds, sums, betas, strict=True):
        gradient = fold.mapped(part) - fold.along_entries((alpha * curvature * beta)[rows])
        steps.append(fold.prior.formula(gradient, alpha[rows]))
    return _extended(folds, steps)


def _extended(folds: Sequence[Subspace], directions: Sequence[Floats]) -> list[Subspace]:
    X = folds[0].X
    pairs = zip(folds, directions, strict=True)
    parts = [fold.new_part(rows.reshape(-1, X.n_entries)) for fold, rows in pairs]
    if not any(map(len, parts)):
        return list(folds)
    count = sum(fold.n_features for fold in folds) + sum(map(len, parts))
    memory.require(
        count * (X.dtype.itemsize * X.n_entries + 8.0 * X.shape[0]),
        f"Fitting X of shape {X.shape}",
        "Use smaller samples, or fewer folds, classes or targets.",
    )
    tensors = [fold.unmapped(part) for fold, part in zip(folds, parts, strict=True) if len(part)]
    products = np.split(X.forward(np.vstack(tensors)), np.cumsum(list(map(len, parts)))[:-1])
    return [fold.extended(*new) for fold, *new in zip(folds, parts, products, strict=True)]
