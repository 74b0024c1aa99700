"""Columns that keep X's effect out of the covariates' effects, in a regression on both.

A penalised model finds only part of X's effect. If X varies with a covariate, however weakly, the
rest is credited to that covariate. So each covariate is replaced by an instrument: what is left of
it once it is balanced against every entry of X, as in double machine learning.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import orth
from scipy.optimize import brentq

from multiway._base.types import Floats, Indices
from multiway._data import blocks, products
from multiway._data.covariates import Basis
from multiway._data.samples import Samples
from multiway._design.streamed import kernel_coordinates

# More samples are balanced in parts, since the work grows as the cube of their number.
_MOST_SAMPLES = 2000
# Least squares on more directions than this, for each sample, would cost too much precision.
_MOST_EXACT = 2 / 3
# Inner products know a direction only to about the square root of the rounding.
_NEGLIGIBLE = 1e-6


def control_columns(
    X: Samples, covariates: Floats, order: Indices, clusters: Indices
) -> tuple[Floats, bool]:
    """Return the columns, and whether they balance X exactly.

    They are the part of the covariates that the instruments miss, so a regression that includes
    them judges the covariates by the instruments alone. Parts are dealt out in this `order`.
    """
    columns = Basis.of(covariates, centre=True).columns.T
    instruments, is_exact = np.empty_like(columns), True
    n_parts = math.ceil(len(X) / _MOST_SAMPLES)
    for part in range(n_parts):
        rows = np.sort(order[part::n_parts])
        coordinates = _coordinates(X.take(rows) if n_parts > 1 else X)
        centred = columns[rows] - columns[rows].mean(axis=0)
        instruments[rows], is_balanced = _instruments(coordinates, centred, clusters[rows])
        is_exact &= is_balanced
    missed = columns - instruments @ np.linalg.lstsq(instruments, columns)[0]
    controls, sizes, _ = np.linalg.svd(missed, full_matrices=False)
    return controls[:, sizes > _NEGLIGIBLE * math.sqrt(len(X))], is_exact


def determined_by(X: Samples, covariates: Floats, n_clusters: int) -> Indices:
    """Return the covariates that are linear in X, as its mean is, unless anything would be."""
    rows = np.arange(0, len(X), math.ceil(len(X) / _MOST_SAMPLES))
    if X.size // len(X) + covariates.shape[1] >= min(n_clusters, len(rows)):
        return np.arange(0)
    joined = np.hstack([covariates[rows], _coordinates(X.take(rows))])
    alone = Basis.of(covariates[rows], centre=True).involved
    involved = Basis.of(joined, centre=True).involved
    return np.setdiff1d(involved[involved < covariates.shape[1]], alone)


def _coordinates(X: Samples) -> Floats:
    """Return the centred samples in no more coordinates than there are samples."""
    n_samples, n_entries = len(X), X.size // len(X)
    if n_entries > n_samples:
        return kernel_coordinates(X, blocks.LARGE)
    centre = X.total(products.adjoint, np.full((1, n_samples), 1 / n_samples))[0]
    return np.asarray(np.reshape(X, (n_samples, -1)) - centre)


def _instruments(coordinates: Floats, covariates: Floats, clusters: Indices) -> tuple[Floats, bool]:
    """Return the covariates, changed so that X does not vary with them, and whether exactly."""
    span = orth(covariates, _NEGLIGIBLE)
    unrelated = coordinates - span @ (span.T @ coordinates)
    samples, sizes, axes = np.linalg.svd(unrelated, full_matrices=False)
    least = _NEGLIGIBLE * np.linalg.norm(coordinates)
    samples, axes, sizes = samples[:, sizes > least], axes[sizes > least], sizes[sizes > least]
    slopes = coordinates.T @ covariates
    # X cannot be balanced along a direction in which it varies with the covariates alone.
    beyond = slopes - axes.T @ (axes @ slopes)
    is_exact = bool(
        len(sizes) <= _MOST_EXACT * (len(span) - span.shape[1] - 1)
        and np.linalg.norm(beyond) <= least * np.linalg.norm(covariates)
    )
    shares = np.ones_like(sizes)
    if not is_exact and len(sizes) > 1:
        shares = _ridge_shares(sizes**2)
        shares *= _enlargement((samples * shares) @ samples.T, span, clusters)
    return covariates - (samples * shares / sizes) @ (axes @ slopes), is_exact


def _ridge_shares(variances: Floats) -> Floats:
    """Return the share of least squares along each direction, for a ridge that keeps half."""

    def kept(log_ridge: float) -> Floats:
        return np.asarray(variances / (variances + np.exp(log_ridge)))

    ends = np.log([variances.min() / 2, 2 * variances.max()])
    return kept(brentq(lambda log_ridge: kept(log_ridge).mean() - 0.5, *ends))


def _enlargement(hat: Floats, span: Floats, clusters: Indices) -> float:
    """Return the factor that undoes a ridge's shrinkage, on average over what a model misses.

    If the ridge keeps a share h of each of the population's directions, that is
    `sum(h) / sum(h**2)`. The first sum is the trace of the hat matrix. The second shows in how
    much each sample's fit draws on other clusters, since only that carries over to new ones.
    """
    together = clusters[:, None] == clusters
    if together.all():
        return 1.0
    # Taking out the mean and the covariates ties all the samples together, which is no evidence.
    projector = np.eye(len(hat)) - 1 / len(hat) - span @ span.T
    trace, n_free = hat.trace(), projector.trace()
    drawn = hat - trace / n_free * projector
    drawn -= projector @ (drawn * together) @ projector
    held_out = trace / (trace - np.sum(hat[together] ** 2))
    variance = np.mean(drawn[~together] ** 2) * (len(hat) * held_out) ** 2
    # As for any ridge, this variance of a held-out fit is `squares / (1 - squares / n)`.
    squares = variance / (1 + variance / n_free)
    return max(1.0, float(trace / max(squares, _NEGLIGIBLE)))
