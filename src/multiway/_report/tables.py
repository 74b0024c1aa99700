"""A run's results as tidy tables, with a row for each observation and labels from the axes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multiway._base.types import Values
from multiway._data.axes import Axis
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.along.result import EvaluationAlong, columns_of
from multiway._evaluation.formatting import MeasureRow, measure_rows
from multiway._evaluation.results import Evaluation
from multiway._report import summary
from multiway._report.model_record import StackSummary
from multiway._report.record import Record, Score, plain
from multiway.inspection import Significance, activation_pattern, mode_spectra
from multiway.inspection._export import Entries, entries_of, scaled_entries
from multiway.inspection._model import model_axes
from multiway.inspection._scales import Scales, weight_scales
from multiway.inspection._spectra import cp_terms
from multiway.plot._held_out import confusion_counts

MOST_ROWS = 100_000
"""A table of more entries keeps the largest, and an array beside it has them all."""


@dataclass(frozen=True)
class Table:
    name: str
    about: str
    columns: dict[str, list[Any]]
    arrays: Mapping[str, Values] | None = None
    """All the values, if the table has only some."""


def of_record(record: Record) -> Iterator[Table]:
    """Yield the tables that need neither the model nor its predictions."""
    if record.score:
        yield from _of_score(record.score, record.target_names)
    if isinstance(record.model, StackSummary):
        alone = {(row.block, row.view): row for row in record.score.by_view} if record.score else {}
        rows = [
            {"score": None, "n_samples": None}
            | plain(alone.get((view.block, view.view), {}))
            | plain(view)
            for view in record.model.views
        ]
        keys = ["block", "view", "weight", "score", "n_samples", "signal"]
        about = (
            "Each view's weight, and its held-out score alone. The tables of entries are of "
            f"{record.model.name_of(record.model.shown)}."
        )
        yield Table("views", about, _columns(rows, keys))
    if record.model and record.model.covariates:
        effects = [
            plain(term) | {"output": output, "coefficient": term.effect}
            for output, term in summary.effects_by_output(record.model, record.target_names)
        ]
        keys = ["name", "category", "reference", "output", "estimate", "low", "high", "tied_to_X"]
        keys += ["coefficient", "withheld"]
        about = "Effects with 95% intervals, and the model's own coefficients."
        if summary.has_hazard_ratios(record.model):
            ratios = ["hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"]
            keys += ratios
            for row, term in zip(effects, record.model.covariates, strict=True):
                row |= dict(zip(ratios, summary.hazard_ratios(term), strict=True))
        scale = summary.effect_scale(record.model)
        yield Table("covariates", f"{about} {scale}", _columns(effects, keys))
    if record.unusual:
        columns = _columns(plain(record.unusual))
        # After a shuffle, or with rows left out, a sample's index is not the user's.
        del columns["sample"]
        yield Table("unusual_samples", "Samples that are unlike the others.", columns)


def _of_score(score: Score, targets: Sequence[str]) -> Iterator[Table]:
    unknown = (np.nan, np.nan)
    measures = measure_rows(score.measures, targets)
    if not any(row.measure == score.metric and not row.target for row in measures):
        low, high = score.interval or unknown
        main = MeasureRow(score.metric, None, score.value, low, high, score.chance, score.p_value)
        measures.insert(0, main)
    about = "The model's held-out measures, with 95% intervals and chance levels."
    yield Table("scores", about, _columns([row._asdict() for row in measures]))
    if score.models:
        models = [
            plain(row) | dict(zip(("low", "high"), row.interval or unknown, strict=True))
            for row in score.models
        ]
        keys = ["model", "value", "low", "high", "p_value"]
        about = f"Each model's {score.metric} with its 95% interval, and p against the best one."
        yield Table("comparison", about, _columns(models, keys))
        folds = [
            {"model": row.model, "fold": fold, "score": value}
            for row in score.models
            for fold, value in enumerate(row.scores)
        ]
        columns = {key: plain([row[key] for row in folds]) for key in folds[0]}
        yield Table("fold_scores", f"The {score.metric} on each fold, if it has one.", columns)
    if score.by_group:
        about = f"The {score.metric} of each group."
        yield Table("group_scores", about, _columns(plain(score.by_group)))


def of_evaluation(
    evaluation: Evaluation, targets: Sequence[str], samples: Mapping[str, Values]
) -> Iterator[Table]:
    """Yield the held-out predictions, after the columns that tell the samples apart."""
    count = len(evaluation.y)
    known = {
        **samples,
        "within": evaluation.within,
        "group": evaluation.groups,
        "fold": evaluation.folds,
    }
    columns = {name: column for name, column in known.items() if column is not None}
    width = evaluation.y[0].size if evaluation.classes is None else 1
    columns = {name: np.repeat(column, width) for name, column in columns.items()}
    if width > 1:
        columns["target"] = np.tile(targets if len(targets) == width else range(width), count)
    y = evaluation.y
    columns |= (
        {name: y[name] for name in y.dtype.names} if y.dtype.names else {"observed": y.ravel()}
    )
    columns["prediction"] = evaluation.predictions.ravel()
    if evaluation.task == "ordinal" and evaluation.decisions is not None:
        columns["decision"] = evaluation.decisions
    if evaluation.classes is not None:
        scores, kind = evaluation.probabilities, "probability"
        if scores is None:
            scores, kind = evaluation.decisions, "decision"
        if scores is not None:
            each = scores.reshape(count, -1).T
            labels = evaluation.classes.tolist()[-len(each) :]
            columns |= {
                f"{kind}_{label}": column for label, column in zip(labels, each, strict=True)
            }
    about = "Each sample's prediction, by the model of the fold that held it out."
    yield Table("predictions", about, plain(columns))
    if evaluation.classes is not None:
        true, predicted = np.meshgrid(evaluation.classes, evaluation.classes, indexing="ij")
        cells = {"observed": true, "prediction": predicted, "count": confusion_counts(evaluation)}
        about = "How often each class was predicted as each other."
        yield Table("confusion", about, plain({key: grid.ravel() for key, grid in cells.items()}))


def of_along(result: EvaluationAlong) -> Iterator[Table]:
    """Yield the curve, each subject's, and any matrix of generalisation."""
    curve, axis = result.curve, result.axis
    unit = f" Positions are in {axis.unit}." if axis.unit else ""
    of_p = "p is family-wise" + ", and that of the cluster" * result.is_ordered
    tested = f" {of_p}." * (result.p_values is not None)
    columns = plain(columns_of(curve))
    about = f"The held-out {result.scoring} at each position, with its 95% interval."
    yield Table("scores_along", about + tested + unit, columns)
    if len(curve.by_subject) > 1:
        name = next(iter(columns))
        each = {
            "subject": np.repeat(list(curve.by_subject), len(curve.scores)),
            name: columns[name] * len(curve.by_subject),
            "score": np.concatenate(list(curve.by_subject.values())),
        }
        about = f"Each subject's {result.scoring} at each position."
        yield Table("subject_scores_along", about + unit, plain(each))
    if result is not curve:
        about = f"The {result.scoring} of each position's model at every position."
        yield Table("generalisation", about + tested + unit, plain(columns_of(result)))


def scales_for(model: BaseEstimator, X: object, groups: object) -> Scales:
    """Return the scales of the weights: those that the model holds, if X cannot be used."""
    # The figure of the pattern reports what went wrong.
    with suppress(ValueError, MemoryError):
        return weight_scales(model, X, groups)
    return weight_scales(model)


def of_model(
    model: BaseEstimator,
    names: Sequence[str],
    targets: Sequence[str],
    X: object,
    design: dict[str, object],
) -> Iterator[Table]:
    """Yield the weights, the factors and, given X and its `design`, the activation pattern."""
    scales = scales_for(model, X, design.get("groups"))
    weights = scaled_entries(model, scales)
    if weights.has_outputs and len(targets) == len(weights.values):
        weights = replace(weights, outputs=np.array(targets))
    about = "The weight of each entry, with any scaling undone."
    yield of_entries("coefficients", about, weights, names)
    if X is not None:
        with suppress(ValueError, MemoryError):
            pattern = entries_of(activation_pattern(model, X, **design))
            about = "The activation pattern: how each entry varies with the model's output."
            yield of_entries("pattern", about, replace(pattern, outputs=weights.outputs), names)
    yield of_factors(model, scales, names)


def of_entries(name: str, about: str, entries: Entries, names: Sequence[str]) -> Table:
    """Return a table of a value for each entry."""
    if entries.scales is not None:
        about += f" It is in {entries.scales.chosen(False).unit}."
        if entries.scales.per_sd:
            how = "over" if entries.scales.of_pattern else "times"
            about += (
                f" The entries differ in scale, so compare and rank by {entries.meaning}_per_sd: "
                f"{entries.meaning} {how} sd, the entry's standard deviation."
            )
    if entries.positive_class is not None:
        about += f" Positive values go with the class {entries.positive_class}."
    return _tensor_table(name, about, _named(entries, names), entries.columns, entries.strength)


def of_factors(model: BaseEstimator, scales: Scales, names: Sequence[str]) -> Table:
    """Return each mode's vectors: a CP model's terms, and otherwise the singular vectors."""
    estimator, axes = unwrap(model)[1], model_axes(model)
    modes, labels = list(names), [axis.labels for axis in axes]
    if hasattr(estimator, "weights_"):
        weights, factors = cp_terms(estimator, scales)
        parts = [(factor, weights) for factor in factors]
        about = "The CP factors. A component's vectors multiply to one term, times its weight."
        entries = entries_of(model)
        if entries.has_outputs:
            modes, labels = [entries.output_name, *modes], [entries.outputs, *labels]
    else:
        spectra = mode_spectra(model, X=scales)
        parts = [(mode.vectors, mode.values[: mode.rank]) for mode in spectra]
        about = (
            "Each mode's singular vectors, whose sign is arbitrary; weight is the singular value."
        )
    about = f"{about} {scales.note}".strip()
    keys = ("mode", "component", "weight", "label", "loading")
    columns: dict[str, list[Any]] = {key: [] for key in keys}
    is_cut = False
    for mode, mode_labels, (vectors, weights) in zip(modes, labels, parts, strict=True):
        size = len(vectors)
        count = min(len(weights), max(1, MOST_ROWS // len(modes) // size))
        is_cut |= count < len(weights)
        columns["mode"] += [mode] * (size * count)
        columns["component"] += np.repeat(np.arange(count), size).tolist()
        columns["weight"] += np.repeat(weights[:count], size).tolist()
        columns["label"] += (
            list(range(size)) if mode_labels is None else mode_labels.tolist()
        ) * count
        columns["loading"] += vectors[:, :count].T.ravel().tolist()
    return Table("factors", about + " Long modes have only their leading ones." * is_cut, columns)


def of_significance(tests: Sequence[Significance], names: Sequence[str]) -> Iterator[Table]:
    """Yield the tests of the entries, and those of the modes' slices together."""
    slices = []
    for test in tests:
        if test.mode is not None:
            keys = ("label", "z", "p_value")
            rows = (dict(zip(keys, row.values(), strict=True)) for row in test.to_records())
            slices += [{"mode": names[test.mode]} | row for row in rows]
            continue
        statistic = np.asarray(test.statistic)
        about = f"Each entry's relation to the target. {test.test}"
        if test.positive_class is not None:
            about += f" A positive t is higher in the class {test.positive_class}."
        entries = _named(Entries(statistic, test.axes, test.statistic_name), names)
        values = {test.statistic_name: statistic, "p_value": np.asarray(test.p_values)}
        strength = np.where(test.tested, np.abs(statistic), np.nan)
        yield _tensor_table("significance", about, entries, values, strength)
        if len(test.by_subject) > 1:
            yield _of_subjects(test, names)
    if slices:
        about = "Each slice's relation to the target. p is family-wise within its mode."
        yield Table("significance_by_mode", about, _columns(slices))


def _of_subjects(test: Significance, names: Sequence[str]) -> Table:
    first = _named(entries_of(next(iter(test.by_subject.values()))), names)
    axes = [Axis(first.output_name, first.outputs)] * first.has_outputs + list(first.axes)
    values, subjects = np.array(list(test.by_subject.values())), np.array(list(test.by_subject))
    entries = Entries(values, tuple(axes), "effect", "subject", subjects, first.positive_class)
    about = "Each entry's slope on the target within each subject, in standard deviations of both."
    return of_entries("subject_patterns", about, entries, [axis.name or "" for axis in axes])


def _named(entries: Entries, names: Sequence[str]) -> Entries:
    """Call the modes as the report does. Those without a name become mode_0 and so on."""
    axes = [
        axis if name == f"mode {mode}" else replace(axis, name=name)
        for mode, (axis, name) in enumerate(zip(entries.axes, names, strict=True))
    ]
    return replace(entries, axes=tuple(axes))


def _tensor_table(
    name: str, about: str, entries: Entries, values: dict[str, Values], strength: Values
) -> Table:
    """Return a row for each entry whose strength is not NaN, or for the strongest of too many."""
    kept, arrays = np.flatnonzero(~np.isnan(strength)), None
    if len(kept) > MOST_ROWS:
        about += f" Only the {MOST_ROWS:,} largest of {len(kept):,} are listed."
        strongest = np.argsort(-np.ravel(strength)[kept], kind="stable")[:MOST_ROWS]
        kept, arrays = np.sort(kept[strongest]), values
    columns, axes = entries.table(kept, values), entries.named_axes(values)
    units = [f"{mode} is in {axis.unit}" for mode, axis in axes.items() if axis.unit]
    about += f" Of the columns, {', '.join(units)}." if units else ""
    return Table(name, about, {key: column.tolist() for key, column in columns.items()}, arrays)


def _columns(rows: Sequence[dict[str, Any]], keys: Sequence[str] = ()) -> dict[str, list[Any]]:
    """Return the columns that hold anything."""
    columns = {key: plain([row[key] for row in rows]) for key in keys or rows[0]}
    return {key: cells for key, cells in columns.items() if any(c is not None for c in cells)}
