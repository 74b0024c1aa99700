"""Linear discriminant analysis, from a ridge regression on the indicators of the classes.

With several classes, such a regression hides those that lie between others. Mixing its outputs by
the inverse scatter of its residuals undoes that, and gives exactly the discriminant whose
covariance within classes has the same ridge (Hastie, Buja and Tibshirani 1995).
"""

from __future__ import annotations

import numpy as np

from multiway._base.types import Floats
from multiway._solvers.priors import constants


def discriminant(indicators: Floats, weights: Floats, fitted: Floats) -> tuple[Floats, Floats]:
    """Return matrices and constants such that `matrix @ fitted + constant` scores the classes.

    `fitted` is `(..., n_classes, n_samples)` and `weights` is `(..., 1, n_samples)`. The scores are
    log-likelihoods up to a common factor. Two classes get one score, the second's less the first's.
    """
    weighted, count = indicators * weights, len(indicators)
    shares, identity = np.maximum(weighted.sum(axis=-1, keepdims=True), 1e-12), np.eye(count)
    explained = fitted @ weighted.mT - shares * shares.mT
    scatter = identity * shares - explained
    # The scores keep the scale of the regression, so that one factor suits all folds.
    left = ((scatter / shares).trace(axis1=-2, axis2=-1) - 1) / (count - 1)
    scatter *= (1 - constants.SCATTER_SHRINKAGE) / np.maximum(left, 1e-9)[..., None, None]
    matrix = np.linalg.inv(scatter + constants.SCATTER_SHRINKAGE * identity * shares)
    constant = -np.vecdot(matrix, explained.mT)[..., None] / shares / 2 - matrix @ shares
    if count == 2:
        return np.diff(matrix, axis=-2), np.diff(constant, axis=-2)
    return tuple(part - part.mean(axis=-2, keepdims=True) for part in (matrix, constant))
