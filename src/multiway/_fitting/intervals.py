"""Prediction intervals, from the errors of the folds' fits on their validation samples."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from multiway._base.types import Floats, Indices
from multiway._data import products
from multiway._fitting.resampling import Fold, effective_count
from multiway._fitting.training import TrainingData
from multiway._objective.losses import Loss

_MOST_ERRORS = 1000
# A search keeps every candidate's held-out predictions until it has chosen one. For each fold and
# candidate it keeps about this many numbers, but those of at least this many samples.
_HELD_NUMBERS, _LEAST_ROWS = 2**14, 20
# The errors are those of the best of many candidates, which flatters it. By simulation, that
# matters below the first number of distinct samples, and no widening mends it below the second.
_ENOUGH_DISTINCT, _LEAST_DISTINCT = 16, 4
_PROJECTIONS = 16


class HeldOutErrors(NamedTuple):
    sizes: Floats
    """`(count, outputs)`, sorted."""
    n_groups: int
    """Without groups, each sample is one."""
    group_share: Floats | float
    """The share of each output's errors that a group's samples have in common."""
    n_distinct: float
    """How many unrelated samples X is worth. Groups whose own samples are alike count once."""

    @classmethod
    def of(cls, fitted: Mapping[str, Any]) -> HeldOutErrors:
        """Read the attributes that an estimator has from `held_out_errors`."""
        sizes = fitted["held_out_errors_"]
        n_groups = min(fitted.get("n_held_out_groups_", len(sizes)), len(sizes))
        # Where it is not known how much the groups differ, each counts as a single sample.
        share = fitted.get("held_out_group_share_", 1.0)
        return cls(sizes, n_groups, share, fitted.get("n_held_out_distinct_", n_groups))


def judged_rows(fold: Fold, n_outputs: int) -> Indices:
    """Return the fold's validation samples or, of very many, an evenly spaced part."""
    most = min(max(_HELD_NUMBERS // n_outputs, _LEAST_ROWS), _MOST_ERRORS)
    return fold.validation[:: math.ceil(len(fold.validation) / most)]


def held_out_errors(
    data: TrainingData, rows: Sequence[Indices], z: Sequence[Floats]
) -> dict[str, Any]:
    """Return details of a `Fit` from each fold's `(outputs, rows)` held-out linear predictor.

    The errors become quantiles of equal weight, as many as the effective number of samples.
    Without weights, repeats or unequal groups, those are the sorted errors themselves. Each group
    counts once, since a new group is as likely to resemble any of them. Only numbers have any.
    """
    if not data.observed.task.is_numeric:
        return {}
    held, loss = np.concatenate(rows), data.term.loss
    shifted = data.user_predictor(np.concatenate(z, axis=1), held)
    with np.errstate(over="ignore"):
        predicted = _stabilised(loss.inverse_link(shifted.T), loss)
    errors = _stabilised(data.observed.y[held].reshape(len(held), -1), loss) - predicted
    weights, grouping = data.weights[held], data.observed.info.grouping
    # A single group is tuned on blocks of itself, which tell nothing of another.
    groups = grouping.units if grouping.given is None else grouping.groups
    groups = grouping.given if groups is None else groups
    details: dict[str, Any] = {}
    if groups is not None:
        _, index, sizes = np.unique(groups[held], return_inverse=True, return_counts=True)
        weights = weights / sizes[index]
        details["n_held_out_groups"] = len(sizes)
        # Groups may differ in the sign of their errors, or in their size.
        spreads = np.abs(errors) - np.average(np.abs(errors), axis=0, weights=weights)
        common = (_common_share(values, index, weights) for values in (errors, spreads))
        details["held_out_group_share"] = np.maximum(*common)
        if len(sizes) < _ENOUGH_DISTINCT:
            details["n_held_out_distinct"] = _count_distinct(data, held, index, weights)
    weights = weights / weights.sum()
    count = min(round(effective_count(held, weights)), _MOST_ERRORS)
    shares = (np.arange(count) + 0.5) / count
    quantiles = np.quantile(np.abs(errors), shares, axis=0, method="inverted_cdf", weights=weights)
    return details | {"held_out_errors": np.ascontiguousarray(quantiles)}


def _common_share(values: Floats, index: Indices, weights: Floats) -> Floats:
    """Return the share of each column's mean square that lies in the means of the groups."""
    sums = np.zeros((index.max() + 1, values.shape[1]))
    # A column that is all zero, or infinite, tells nothing, and counts as wholly common.
    with np.errstate(invalid="ignore", over="ignore"):
        np.add.at(sums, index, weights[:, None] * values)
        between = (1 / np.bincount(index, weights)) @ sums**2
        return np.asarray(np.fmin(between / (weights @ values**2), 1.0))


def _count_distinct(data: TrainingData, held: Indices, index: Indices, weights: Floats) -> float:
    """Return `HeldOutErrors.n_distinct`, from how far the groups differ in random views of X."""
    X = data.observed.X.for_numpy()
    directions = np.random.default_rng(0).normal(size=(_PROJECTIONS, X.size // len(X)))
    views = X.collect(products.forward, directions)[0][held]
    views = views - np.average(views, axis=0, weights=weights)
    share = max(_common_share(views, index, weights).mean(), 1 / len(held))
    return float(min((index.max() + 1) / share, len(held)))


def interval(
    predicted: Floats, errors: HeldOutErrors, level: float, loss: type[Loss]
) -> tuple[Floats, Floats]:
    """Return the bounds around predictions."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9 for 90%; got {level!r}.")
    if errors.n_groups < 2 or errors.n_distinct < _LEAST_DISTINCT:
        raise ValueError(
            f"This model was tuned on {errors.n_groups} held-out group(s), or samples if it had no "
            "groups, and so few cannot show how far off it will be on a new one. For prediction "
            f"intervals, fit it again with at least {_LEAST_DISTINCT} groups or samples."
        )
    reach = _reach(errors.sizes, errors.n_groups, errors.group_share, float(level))
    reach = reach.reshape(predicted.shape[1:])
    reach = reach * math.sqrt(max(_ENOUGH_DISTINCT / errors.n_distinct, 1))
    centre = _stabilised(predicted, loss)
    if loss.needs_positive_targets:
        return np.maximum(centre - reach, 0) ** 2, (centre + reach) ** 2
    return centre - reach, centre + reach


def _stabilised(values: Floats, loss: type[Loss]) -> Floats:
    """Take the square root of counts, whose variance otherwise grows with their mean."""
    return np.sqrt(values) if loss.needs_positive_targets else values


def _reach(errors: Floats, n_groups: int, group_share: Floats | float, level: float) -> Floats:
    """Return the size that a share `level` of the errors in new groups stay within."""
    if round((n_groups + 1) * level, 9) <= n_groups:
        # The more of their errors the samples of a group share, the fewer they count for.
        n_independent = n_groups / np.maximum(group_share, n_groups / len(errors))
        return _conformal_quantile(errors, n_independent, level)
    # A new group is too likely to be worse than all of so few. So what a group has in common gets
    # Student's quantile, and the rest gets the normal one (Banerjee's bound).
    between, within = stdtrit(n_groups - 1, (1 + level) / 2), ndtri((1 + level) / 2)
    factor = group_share * between**2 + (1 - group_share) * within**2
    normal = np.sqrt(factor * np.mean(errors**2, axis=0))
    return np.asarray(np.maximum(normal, _conformal_quantile(errors, len(errors), level)))


def _conformal_quantile(errors: Floats, n_independent: Floats | float, level: float) -> Floats:
    """A new error is as likely to take any of the `n_independent + 1` places among the others."""
    count = len(errors)
    ranks = np.ceil(np.round(count * level * (1 + 1 / n_independent), 9))
    chosen = errors[np.clip(ranks, 1, count).astype(int) - 1, np.arange(errors.shape[1])]
    # Beyond the largest error, the tail is taken to be exponential, which is longer than normal.
    return np.asarray(chosen * max(1.0, -math.log1p(-level) / math.log(count + 1)))
