"""Scoring predictions against the labels that came with the samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multiway._base.names import first_few, name_key, split_names
from multiway._base.types import Indices, Values
from multiway._base.warnings import warn
from multiway._estimators.linear import task_of_model
from multiway._estimators.tensor import TensorSurvival
from multiway._evaluation.measures import measure
from multiway._evaluation.metrics import (
    Predictions,
    decided_at_equal_priors,
    metric_of,
    usual_metrics,
)
from multiway._fitting.task import CONCORDANCE, SURVIVAL, are_unequal, stray_classes
from multiway._report.record import DataSummary, PredictionScore
from multiway.io._arrays.samples import LoadedSamples
from multiway.io._study.columns import EVENTS, read_names
from multiway.io._study.outcomes import is_followed, read_survival
from multiway.io._study.source import Fitted, Source, find_columns
from multiway.io._tables.missing import is_gap, is_missing, real_numbers
from multiway.io._tables.table import Table, candidates, cells, take

_BEFORE_LANDMARK = (
    ", or were not followed beyond the landmark. Their curves, like all, are for a patient who "
    "has reached it without the event."
)


@dataclass(frozen=True)
class Truth:
    """The samples that have labels, and those, of the same kind as the predictions."""

    rows: Indices
    y: Values
    n_seen: int = 0
    """How many others were left out because the model was fitted to them."""
    is_training: bool = False
    """Whether the model was fitted to all of these."""


def true_labels(
    estimator: BaseEstimator,
    samples: LoadedSamples,
    table: Table | None,
    source: Source,
    reading: dict[str, Any],
) -> Truth | None:
    if table is None:
        if source.target:
            raise ValueError("--target names a column of LABELS; give that table after X.")
        return None
    if isinstance(estimator, TensorSurvival):
        return _true_survival(table, source, reading)
    targets = _columns(samples, table, source, reading)
    if not targets:
        return None
    classes = getattr(estimator, "classes_", None)
    names = [] if classes is None else classes.astype(str).tolist()
    missing = {name: is_missing(source, table, name, names) for name in targets}
    rows = np.flatnonzero(~np.any(list(missing.values()), axis=0))
    if len(rows) < len(table):
        marks = {cell for name in targets for cell in cells(table, name)[missing[name]]}
        spelled = " or ".join(sorted(marks))
        warn(f"The score leaves out {len(table) - len(rows)} samples whose label is {spelled}.")
    if not len(rows):
        return None
    table = take(table, rows)
    if classes is None:
        return Truth(rows, np.column_stack([real_numbers(source, table, name) for name in targets]))
    if len(targets) > 1:
        raise ValueError(f"Classes come from one column, but --target names {first_few(targets)}.")
    is_numeric = classes.dtype.kind in "iuf" and table.is_numeric(targets[0])
    given = table.numbers(targets[0]) if is_numeric else read_names(table, targets[0], names)
    matches = given[:, np.newaxis] == classes.astype(float if is_numeric else str)
    known = matches.any(axis=1)
    if not known.all():
        warn(
            f"The score leaves out {np.sum(~known)} samples of classes that the model does not "
            f"have: {first_few(np.unique(given[~known]).tolist())}."
        )
    return Truth(rows[known], classes[matches[known].argmax(axis=1)]) if known.any() else None


def _true_survival(table: Table, source: Source, reading: dict[str, Any]) -> Truth | None:
    """New patients have no outcome yet, so the fit's columns are used only if they are there."""
    known = set(map(name_key, table.columns))
    given = replace(
        source,
        target=source.target or reading.get("target"),
        event=source.event or reading.get("event"),
        fitted=Fitted(),
    )
    names = [*split_names(given.target, whole=table.columns), *split_names(given.event_column)]
    if not (source.target or source.event or (names and known >= set(map(name_key, names)))):
        return None
    if len(names) != 2:
        raise ValueError("To score survival, name the time with --target, and give --event.")
    time, event = find_columns(table, names)
    rows = np.flatnonzero(~(is_gap(source, table, time) | is_gap(source, table, event)))
    if not len(rows):
        return None
    y = read_survival(given, take(table, rows), [time])
    kept = is_followed(given, y)
    if kept.sum() < len(table):
        warn(
            f"The score leaves out {len(table) - kept.sum()} samples that have no outcome"
            + ("." if source.landmark is None else _BEFORE_LANDMARK)
        )
    y = y[kept]
    if len(y) > 1 and SURVIVAL.lacking(y, [y]):
        warn(f"There is no score, as no event ({given.event}) precedes another time. See --event.")
    return None if SURVIVAL.lacking(y, [y]) else Truth(rows[kept], y)


def _columns(
    samples: LoadedSamples, table: Table, source: Source, reading: dict[str, Any]
) -> list[str]:
    if source.target is not None:
        return source.target_columns(table)
    free, fitted = source.free_columns(table), reading.get("columns") or [reading.get("target", "")]
    usable = {*free, *set(table.columns) - set(candidates(table))}
    if usable >= set(fitted):
        return fitted
    if free and not (source.covariates or source.exposure or source.is_long):
        return source.target_columns(table)
    return ["event"] if fitted == [EVENTS] and samples.labels is not None else []


def prediction_score(
    estimator: BaseEstimator,
    predictions: Values,
    output: Callable[[str], Values | None],
    truth: Truth,
    scoring: str | None,
    groups: Values | None,
    data: DataSummary | None,
) -> PredictionScore | None:
    """Return the score with its interval and chance level, and the usual measures beside it.

    `output` returns what a method of the estimator gives for all the samples, if there is one.
    """
    rows, classes = truth.rows, getattr(estimator, "classes_", None)
    values = predictions[rows]
    if values.size != truth.y.size:
        warn("There is no score: the model has several targets, and --target must name each.")
        return None
    values = values.reshape(len(rows), -1) if values.ndim > 2 else values
    task = task_of_model(estimator)
    outputs = map(output, ("predict_proba", "decision_function"))
    chances, decisions = (None if each is None else each[rows] for each in outputs)
    paired = Predictions(task, truth.y.reshape(values.shape), values, classes, chances, decisions)
    # Within one group, the interval can only be for more samples of that group.
    n_groups = 0 if groups is None else len(np.unique(groups[rows]))
    clusters = groups[rows] if groups is not None and n_groups > 1 else np.arange(len(rows))
    trained_on = _training_labels(classes, data)
    if trained_on is not None:
        decided = decided_at_equal_priors(estimator, values, chances, trained_on)
        paired = replace(paired, at_equal_priors=decided, strays=stray_classes(trained_on).tolist())
    name = scoring or _default_scoring(paired, trained_on)
    if (name == CONCORDANCE) != task.is_ranked and not (task.is_ranked and task.has_classes):
        raise ValueError(f"--scoring {name} cannot score {task.scoring_advice(truth.y)}.")
    metric = metric_of(name)
    assert metric is not None
    main = measure(metric, paired, clusters)
    if np.isnan(main.value) and scoring is not None:
        warn(f"--scoring {scoring} does not suit these labels.")
    score = PredictionScore(
        metric=name,
        value=main.value,
        interval=main.interval,
        chance=main.chance,
        n_samples=len(rows),
        n_seen=truth.n_seen,
        n_groups=n_groups if n_groups > 1 else None,
        measures={key: measure(m, paired, clusters) for key, m in usual_metrics(paired).items()},
    )
    if truth.is_training:
        # An interval or a chance level would make it look like evidence.
        return replace(score, is_training=True, interval=None, chance=np.nan, measures={})
    return score


def _training_labels(classes: Values | None, data: DataSummary | None) -> Values | None:
    """Return each class as often as the model was fitted to it, if its record tells."""
    if classes is None or data is None or len(data.classes or ()) != len(classes):
        return None
    assert data.classes is not None
    # Both are in one order, and the record's names are text whatever the labels were.
    return np.repeat(classes, list(data.classes.values()))


def _default_scoring(paired: Predictions, trained_on: Values | None) -> str:
    """Lead as the fit did if its classes were unequal, unless there is only one to score."""
    is_as_fitted = trained_on is not None and are_unequal(trained_on) and len(set(paired.y)) > 1
    labels = trained_on if trained_on is not None and is_as_fitted else paired.y
    return paired.task.default_scoring(labels, can_rank="roc_auc" in usual_metrics(paired))
