"""Samples so far from the rest that they alone would decide a fit, as if in another unit."""

from __future__ import annotations

import math

import numpy as np

from multiway._base.names import first_few
from multiway._base.types import Floats, Indices
from multiway._base.warnings import LeftOutSamplesWarning, warn
from multiway._data import blocks, products
from multiway._data.samples import Samples
from multiway._fitting.observations import Observations
from multiway._solvers.priors import constants

# The median sample is that of so many, or as few as the first number if they are large.
_FOR_MEDIAN = (5, 19)


def without_far_samples(observed: Observations) -> Observations:
    """Return the observations with no weight on far samples, and name these in a warning.

    A sample is kept if its target accounts for its size: a class may be that large throughout, and
    a large number may have a large cause.
    """
    given = observed.info.sample_weight
    weights = np.ones(len(observed.y)) if given is None else given.copy()
    rows = np.flatnonzero(weights)
    sizes, y = _over_usual(_distances(observed.X, rows)), observed.y[rows]
    if not np.isfinite(sizes).all() or sizes.max() <= constants.FAR:
        return observed
    if observed.task.has_classes:
        expected = np.empty(len(y))
        for label in np.unique(y):
            expected[y == label] = np.quantile(sizes[y == label], 0.5, method="lower")
    else:
        targets = y.reshape(len(y), -1).T
        expected = np.max([_over_usual(np.abs(each - np.median(each))) for each in targets], axis=0)
    far = rows[sizes > constants.FAR * np.maximum(expected, 1.0)]
    if not len(far):
        return observed
    named = first_few(far)
    which = f"sample {named}, which is" if len(far) == 1 else f"samples {named}, which are"
    warn(
        f"The fit leaves out {which} over {constants.FAR:g} times as far from the median sample as "
        "most (counting from 0). Check the unit, such as volts against microvolts, and look for a "
        "wild entry.",
        LeftOutSamplesWarning,
    )
    weights[far] = 0
    return observed.with_info(sample_weight=weights)


def _distances(X: Samples, rows: Indices) -> Floats:
    count = np.clip(blocks.PANEL // 4 // math.prod(X.shape[1:]), *_FOR_MEDIAN)
    few = X.take(np.sort(np.random.default_rng(0).permutation(rows)[:count])).loaded()
    with np.errstate(over="ignore", invalid="ignore"):
        median = np.median(few.reshape(len(few), -1).astype(np.float64), axis=0)
        return np.sqrt(X.collect(products.squared_distances, median)[0][rows], dtype=np.float64)


def _over_usual(distances: Floats) -> Floats:
    """Divide by the upper quartile. If that is zero, as in sparse data, the rest are infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(distances == 0, 0.0, distances / np.quantile(distances, 0.75))
