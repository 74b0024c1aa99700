"""Metrics with their intervals and chance levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices, Values
from multiway._data.columns import check_groups, to_host
from multiway._data.pairing import pairs_by_id
from multiway._data.wrapping import wrap
from multiway._evaluation.intervals import (
    SHARED_TRAINING,
    Scale,
    fisher_interval,
    interval,
    jackknife,
    on_scale,
)
from multiway._evaluation.metrics import Metric, Predictions, usual_metrics
from multiway._fitting.grouping.sets import codes_of
from multiway._fitting.observations import Observations
from multiway._fitting.task import REGRESSION, SURVIVAL, Grades, infer_task


@dataclass(frozen=True, eq=False)
class Measure:
    """One metric of some predictions. With several targets, each number is an array over them.

    Attributes
    ----------
    value : float
    interval : (float, float)
        At 95%. NaN if there are too few groups to tell.
    chance : float
        The value for the best constant guess: the commonest class, or the mean.
    p_value : float or None
        From permutations, if `evaluate` made any; for classes only.

    Examples
    --------
    >>> from multiway import score_predictions
    >>> score_predictions([1.0, 2.5, 4.0], [1.5, 3.0, 4.5])["bias"].value
    0.5
    """

    value: Any
    interval: tuple[Any, Any]
    chance: Any
    p_value: float | None = None


@single_threaded_blas
@pairs_by_id
def score_predictions(
    y: ArrayLike,
    predictions: ArrayLike,
    scores: ArrayLike | None = None,
    *,
    classes: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    task: str | None = None,
) -> dict[str, Measure]:
    """Measure one model's predictions of new samples, with 95% intervals and chance levels.

    Parameters
    ----------
    y, predictions : array-like of shape (n_samples,) or (n_samples, ...)
    scores : array-like of shape (n_samples,) or (n_samples, n_classes), optional
        From `predict_proba` or `decision_function`, for the area under the ROC curve.
    classes : array-like, optional
        The model's `classes_`. By default, those in y and the predictions.
    groups : array-like of shape (n_samples,), optional
        People or runs, whose samples then count as one piece of evidence.
    task : {"classification", "regression", "ordinal", "survival"}, optional
        By default classification if there are `classes` or `scores`, and otherwise as in `compare`.
        For "ordinal", `classes` gives the order. For survival, the predictions are risk scores.

    Returns
    -------
    dict of Measure
        "accuracy", "balanced_accuracy" and, with `scores`, "roc_auc"; or "r2", "rmse" and "bias".
        Grades have "concordance" in place of "roc_auc", and survival times have only that.

    Examples
    --------
    >>> measures = score_predictions(["no"] * 8 + ["yes"] * 2, ["no"] * 10)
    >>> measures["accuracy"].value, measures["accuracy"].chance
    (0.8, 0.8)
    """
    if task is None and (classes is not None or scores is not None):
        task = "classification"
    kind, given = infer_task(to_host(y), task).for_targets(y), np.asarray(to_host(predictions))
    if task is None and kind != SURVIVAL and given.dtype.kind == "f":
        kind = infer_task(given)
    if isinstance(kind, Grades) and classes is not None:
        kind = Grades(tuple(np.asarray(to_host(classes)).tolist()))
    y = kind.as_array(y) if kind == SURVIVAL else np.asarray(to_host(y))
    if len(y) != len(given):
        raise ValueError(f"y has {len(y)} samples, but there are {len(given)} predictions.")
    if given.dtype.kind == "f" and not np.isfinite(given).all():
        first = np.argwhere(~np.isfinite(given))[0, 0]
        raise ValueError(f"The predictions contain NaN or infinity, first in sample {first}.")
    stand_in = wrap(np.zeros((len(y), 1)))
    truth = Observations.read(stand_in, y, kind).y
    values = Observations.read(stand_in, given, kind if kind.has_classes else REGRESSION).y
    if truth.size != values.size:
        raise ValueError(f"y has shape {y.shape}, but the predictions have {given.shape}.")
    paired = Predictions(kind, truth, values.reshape(truth.shape))
    if kind.has_classes:
        paired = _with_classes(paired, scores, classes)
    labels = check_groups(groups, stand_in.shape)
    clusters = np.arange(len(y)) if labels is None else codes_of(labels)
    return {
        name: measure(metric, paired, clusters) for name, metric in usual_metrics(paired).items()
    }


def _with_classes(paired: Predictions, scores: object, classes: object) -> Predictions:
    y, values = paired.y, paired.values
    if isinstance(y[0], str) != isinstance(values[0], str):
        raise ValueError(
            f"y has labels such as {y.tolist()[0]!r}, and the predictions such as "
            f"{values.tolist()[0]!r}. Give both as text, or both as numbers."
        )
    known = (
        paired.task.classes(np.concatenate([y, values])) if classes is None else to_host(classes)
    )
    known = np.asarray(known)
    if scores is None:
        return replace(paired, classes=known)
    ranking = np.asarray(to_host(scores), dtype=np.float64)
    is_one_score = ranking.shape == y.shape and (len(known) == 2 or paired.task.is_ranked)
    if ranking.shape != (len(y), len(known)) and not is_one_score:
        raise ValueError(
            f"scores has shape {ranking.shape}, but needs a row for each of {len(y)} samples and "
            f"a column for each of {len(known)} classes. Give the model's classes_ as classes."
        )
    if paired.task.is_ranked and not is_one_score:
        return replace(paired, classes=known, probabilities=ranking)
    return replace(paired, classes=known, decisions=ranking)


def measure(
    metric: Metric,
    predictions: Predictions,
    clusters: Values,
    folds: Indices | None = None,
    repeats: float = 1.0,
) -> Measure:
    """Measure all the predictions: `repeats` of each sample, held out by these `folds` if any."""

    def statistic(rows: Indices) -> Floats:
        return on_scale(metric(predictions.take(rows)), metric.scale)

    value, inflation = metric(predictions), 1.0 if folds is None else SHARED_TRAINING
    variance, n_parts = jackknife(statistic, clusters)
    if folds is not None:
        # Tuning gives some folds a better model than others, which single samples do not show.
        between = jackknife(statistic, folds)[0]
        variance = np.where(between > variance, between, variance)
    n_trials = _n_trials(metric, predictions) / (inflation * repeats)
    ends = interval(value, inflation * variance, n_parts, metric.scale, n_trials)
    if folds is not None and metric.scale is Scale.BELOW_ONE and predictions.classes is None:
        # Where a relation looks weak by chance, tuning shrinks the predictions, and they vary too
        # little for the jackknife to show that other samples would have given a better model.
        effects = np.squeeze([_design_effect(each, clusters) for each in predictions.each()])
        n_pairs = len(clusters) / (inflation * np.maximum(repeats, effects))
        low, high = fisher_interval(value, n_pairs)
        ends = np.minimum(ends[0], low), np.maximum(ends[1], high)
    return _plain(value, ends, metric(predictions.constant()))


def mean_measure(metric: Metric, parts: Sequence[Predictions]) -> Measure:
    """Average over subjects, each of which has its own models and so is independent of the rest."""
    values = np.array([metric(part) for part in parts])
    value = values.mean(axis=0)
    variance, n_parts = jackknife(
        lambda rows: on_scale(values[rows].mean(axis=0), metric.scale), np.arange(len(parts))
    )
    n_trials = sum(_n_trials(metric, part) for part in parts)
    ends = interval(value, variance, n_parts, metric.scale, n_trials)
    return _plain(value, ends, np.mean([metric(part.constant()) for part in parts], axis=0))


def _design_effect(predictions: Predictions, clusters: Values) -> float:
    """Return how many samples of a cluster tell as much of a correlation as one that is alone."""
    y, values = (column - column.mean(axis=0) for column in (predictions.y, predictions.values))
    products = (y * values - np.mean(y * values, axis=0)).reshape(len(y), -1)
    sums = np.zeros_like(products)
    np.add.at(sums, codes_of(clusters), products)
    together, apart = np.sum(sums**2, axis=0), np.sum(products**2, axis=0)
    return float(np.mean(together / np.where(apart > 0, apart, 1)))


def _n_trials(metric: Metric, predictions: Predictions) -> float:
    if predictions.task == SURVIVAL:
        # Each sample is in many pairs, but a few events limit them as a rare class limits an AUC.
        return min(2 * len(predictions.y), 4 * int(predictions.y["event"].sum()))
    if not metric.by_class:
        return len(predictions.y)
    counts = np.unique(predictions.without_strays().y, return_counts=True)[1]
    return float(len(counts) ** 2 / np.sum(1 / counts))


def _plain(value: Floats, ends: tuple[Floats, Floats], chance: Floats) -> Measure:
    """Return Python's floats for one target, and vectors for several."""
    estimate, low, high, constant = (
        np.ravel(numbers) if np.size(numbers) > 1 else np.asarray(numbers).item()
        for numbers in (value, *ends, chance)
    )
    return Measure(estimate, (low, high), constant)
