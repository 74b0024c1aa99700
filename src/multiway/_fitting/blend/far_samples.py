"""Samples so far from the rest that they alone would decide a fit, as if in another unit."""

from __future__ import annotations

import math

import numpy as np
from scipy.stats import hypergeom

from multiway._algebra.arrays import Flags
from multiway._base.names import first_few
from multiway._base.types import Floats, Indices
from multiway._base.warnings import LeftOutSamplesWarning, warn
from multiway._data import blocks, products
from multiway._data.samples import Samples
from multiway._fitting.grouping.sets import codes_of
from multiway._fitting.observations import Observations
from multiway._solvers.priors import constants

# The median sample is that of so many, or as few as the first number if they are large.
_FOR_MEDIAN = (5, 19)
# Far samples belong to a class if they would so seldom gather in it by chance.
_BY_CHANCE = 0.01


def without_far_samples(observed: Observations) -> Observations:
    """Return the observations with no weight on far samples, and name these in a warning."""
    far, given = far_rows(observed), observed.info.sample_weight
    if not len(far):
        return observed
    which = f"sample{'s' * (len(far) > 1)} {first_few(far)}, counting from 0"
    warning = LeftOutSamplesWarning(left_out_text(which))
    warning.rows = far.tolist()
    warn(warning)
    weights = np.ones(len(observed.y)) if given is None else given.copy()
    weights[far] = 0
    return observed.with_info(sample_weight=weights)


def far_rows(observed: Observations) -> Indices:
    """Return the far samples, unless the study accounts for their size.

    A large number may have a large cause, and a class or a site may be that far out.
    """
    weights = observed.info.sample_weight
    rows = np.arange(len(observed.y)) if weights is None else np.flatnonzero(weights)
    sizes, y = _over_usual(_distances(observed.X, rows)), observed.y[rows]
    if not np.isfinite(sizes).all() or sizes.max() <= constants.FAR:
        return rows[:0]
    is_far = sizes > constants.FAR
    if not observed.task.has_classes:
        for target in observed.task.columns(y).T:
            errors = np.abs(target - np.median(target))
            # The mean stands in where most targets are equal, as counts of zero are.
            is_far &= sizes * (np.quantile(errors, 0.75) or errors.mean()) >= constants.FAR * errors
    return rows[is_far] if is_far.any() and not _are_explained(is_far, observed, rows) else rows[:0]


def left_out_text(which: str) -> str:
    return (
        f"The fit leaves out {which}, for lying over {constants.FAR:g} times as far from the "
        "median sample as most. Check the unit, such as volts against microvolts, and look for a "
        "wild entry."
    )


def _are_explained(is_far: Flags, observed: Observations, rows: Indices) -> bool:
    """Tell whether far samples are a kind of their own: of one class, site or group of two."""
    info = observed.info.take(rows)
    columns = np.column_stack([np.ones(len(rows)), info.covariates.encoded])
    left = is_far - columns @ np.linalg.lstsq(columns, is_far)[0]
    if left.var() < is_far.var() / 2 and is_far.sum() > 1:
        return True
    groups = info.grouping.groups
    if groups is not None:
        codes = codes_of(groups)
        # One group alone, or with the remains of another, could not be tuned on as the user asked.
        if np.sum(2 * np.bincount(codes, is_far) < np.bincount(codes)) < 2:
            return True
    if not observed.task.has_classes:
        return False
    codes = codes_of(observed.y[rows])
    counts, sizes = np.bincount(codes, is_far), np.bincount(codes)
    chances = hypergeom.sf(counts - 1, len(codes), sizes, is_far.sum())
    return bool(chances.min() * len(sizes) < _BY_CHANCE or np.any(counts == sizes))


def _distances(X: Samples, rows: Indices) -> Floats:
    n_few = np.clip(blocks.PANEL // 4 // math.prod(X.shape[1:]), *_FOR_MEDIAN)
    few = X.take(np.sort(np.random.default_rng(0).permutation(rows)[:n_few])).loaded()
    with np.errstate(over="ignore", invalid="ignore"):
        median = np.median(few.reshape(len(few), -1).astype(np.float64), axis=0)
        return np.sqrt(X.collect(products.squared_distances, median)[0][rows], dtype=np.float64)


def _over_usual(distances: Floats) -> Floats:
    """Divide by the upper quartile. If that is zero, as in sparse data, the rest are infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(distances == 0, 0.0, distances / np.quantile(distances, 0.75))
