"""Prediction intervals, from the errors of the folds' fits on their validation samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import stdtrit

from multiway._base.types import Floats, Indices
from multiway._base.warnings import warn
from multiway._fitting.resampling import Fold, effective_count
from multiway._fitting.training import TrainingData
from multiway._objective.losses import Loss

_MOST_ERRORS = 1000
# A search keeps every candidate's held-out predictions until it has chosen one. For each fold and
# candidate it keeps about this many numbers, but those of at least this many samples.
_HELD_NUMBERS, _LEAST_ROWS = 2**14, 20


def judged_rows(fold: Fold, n_outputs: int) -> Indices:
    """Return the fold's validation samples or, of very many, an evenly spaced part."""
    most = min(max(_HELD_NUMBERS // n_outputs, _LEAST_ROWS), _MOST_ERRORS)
    return fold.validation[:: math.ceil(len(fold.validation) / most)]


def held_out_errors(
    data: TrainingData, rows: Sequence[Indices], z: Sequence[Floats]
) -> dict[str, Any]:
    """Return details of a `Fit` from each fold's `(outputs, rows)` held-out linear predictor.

    The errors become quantiles of equal weight, as many as the effective number of samples.
    Without weights or repeats, those are the sorted errors themselves. Classes have none.
    """
    if data.observed.task.has_classes:
        return {}
    held, loss = np.concatenate(rows), data.term.loss
    shifted = np.concatenate(z, axis=1) + data.shift @ data.columns[:, held]
    with np.errstate(over="ignore"):
        predicted = _stabilised(loss.inverse_link(shifted.T), loss)
    errors = np.abs(_stabilised(data.observed.y[held].reshape(len(held), -1), loss) - predicted)
    weights = data.weights[held] / data.weights[held].sum()
    count = min(round(effective_count(held, weights)), _MOST_ERRORS)
    shares = (np.arange(count) + 0.5) / count
    quantiles = np.quantile(errors, shares, axis=0, method="inverted_cdf", weights=weights)
    groups = data.observed.info.groups
    return {
        "held_out_errors": np.ascontiguousarray(quantiles),
        "n_held_out_groups": None if groups is None else len(np.unique(groups[held])),
    }


def interval(
    predicted: Floats, errors: Floats, n_groups: int | None, level: float, loss: type[Loss]
) -> tuple[Floats, Floats]:
    """Return the bounds around predictions, given the sorted `(count, outputs)` errors."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9 for 90%; got {level!r}.")
    reach = _conformal_quantile(errors, n_groups, float(level)).reshape(predicted.shape[1:])
    centre = _stabilised(predicted, loss)
    if loss.needs_positive_targets:
        return np.maximum(centre - reach, 0) ** 2, (centre + reach) ** 2
    return centre - reach, centre + reach


def _stabilised(values: Floats, loss: type[Loss]) -> Floats:
    """Take the square root of counts, whose variance otherwise grows with their mean."""
    return np.sqrt(values) if loss.needs_positive_targets else values


def _conformal_quantile(errors: Floats, n_groups: int | None, level: float) -> Floats:
    """A new error is as likely to take any of the `count + 1` places among the held-out ones."""
    count, needed = len(errors), math.ceil(round(level / (1 - level), 6))
    asked = f"A {100 * level:g}% interval needs the errors of {needed} held-out"
    if count < needed:
        reached = count / (count + 1)
        warn(
            f"{asked} samples, and the model has {count}, which support {reached:.1%} at most. "
            "These bounds assume normal errors beyond that. Lower the level, or fit more samples."
        )
        wanted, known = stdtrit(count, (1 + np.array([level, reached])) / 2)
        return np.asarray(errors[-1] * wanted / known)
    if n_groups is not None and n_groups < needed:
        warn(
            f"{asked} groups to hold for a new group, and the model has {n_groups}. A new group's "
            "samples may fall outside these bounds far more often."
        )
    rank = math.ceil(round((count + 1) * level, 9))
    return np.asarray(errors[min(max(rank, 1), count) - 1])
