"""Columns whose sums follow the curve by which something depends on a covariate."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import BSpline

from multiway._base.types import Floats

_ROUNDING = 1e-8


def spline(covariate: Floats, size: int) -> Floats:
    """Return columns that span a constant and `size` terms: a line, a parabola, or pieces of them.

    The pieces hold equally many values, so they are short where a skewed covariate is crowded.
    """
    values = np.unique(covariate)
    size = min(size, len(values) - 1)
    if not size:
        return np.ones((len(covariate), 1))
    degree = min(size, 2)
    knots = np.pad(np.quantile(values, np.linspace(0, 1, size - degree + 2)), degree, "edge")
    return np.asarray(BSpline.design_matrix(covariate, knots, degree).toarray())


def best_step(covariate: Floats, terms: Floats, residuals: Floats) -> tuple[float, Floats]:
    """Find the threshold that explains most of the residuals of a regression on orthonormal terms.

    Returns the sum of squares that it explains, and a column that is 1 up to the threshold.
    """
    order, n = np.argsort(covariate), len(covariate)
    below = np.arange(1, n + 1)
    # The squared length of each step, less what a constant and the terms already give of it.
    lengths = below * (1 - below / n) - np.sum(terms[order].cumsum(axis=0) ** 2, axis=1)
    is_step = (np.diff(covariate[order], append=covariate.max()) > 0) & (lengths > _ROUNDING * n)
    gains = np.sum(residuals[order].cumsum(axis=0) ** 2, axis=1) / np.where(
        is_step, lengths, np.inf
    )
    return float(gains.max()), (covariate <= covariate[order[gains.argmax()]]).astype(np.float64)
