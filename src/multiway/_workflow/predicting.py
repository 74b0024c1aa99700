"""Applying a saved model to the samples of a file."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multiway._base.names import Names, first_few, split_names
from multiway._base.types import Indices, Values
from multiway._base.warnings import noted, warn
from multiway._data.covariates import Columns
from multiway._data.labelled import Block
from multiway._data.multiblock import LONE
from multiway._data.wrapping import wrap_like
from multiway._estimators.pipelines import reads_in_place, unwrap
from multiway._estimators.predictors import check_intervals
from multiway._estimators.tensor import TensorSurvival
from multiway._report.record import PredictionRecord
from multiway._report.spreadsheets import check_table_name, write_table
from multiway._workflow import log
from multiway._workflow.choices import check_scorer_name, find_step
from multiway._workflow.guard import unread
from multiway._workflow.hardware import place
from multiway._workflow.outputs import Result, check_paths, write_all
from multiway._workflow.overlap import count_known_groups, groups_of_test_set, without_seen
from multiway._workflow.rereading import as_input, centre_column, read_like
from multiway._workflow.saved import SavedModel
from multiway._workflow.study import warn_of_empty
from multiway._workflow.true_labels import prediction_score, true_labels
from multiway.inspection import OutlierDetector
from multiway.io._arrays.samples import LoadedSamples
from multiway.io._eeg.epocher import Epocher
from multiway.io._study.blocks import block_files
from multiway.io._study.columns import complete_rows, read_names
from multiway.io._study.dataset import PLACES, ids_of
from multiway.io._study.long_flags import is_table
from multiway.io._study.outcomes import read_offset
from multiway.io._study.source import Source, find_columns
from multiway.io._tables.missing import is_gap, is_missing, real_numbers, with_gaps
from multiway.io._tables.table import Table, cells, take
from multiway.preprocessing import Mask, TensorImputer

_MOST_TIMES = 10


@dataclass(frozen=True)
class Request:
    """What is wanted beside the predictions. Each field is the flag of the same name."""

    probabilities: bool = False
    interval: float | None = None
    diagnostics: bool = False
    scoring: str | None = None
    unseen: str = "error"
    times: Names = None

    def check(self, model: BaseEstimator, detector: OutlierDetector | None, path: Path) -> None:
        check_scorer_name(self.scoring)
        if self.probabilities and not hasattr(model, "predict_proba"):
            raise ValueError(f"--probabilities: {path} is not a classifier with the logistic loss.")
        if self.diagnostics and detector is None:
            raise ValueError(
                f"--diagnostics: {path} holds no outlier detector. `multiway fit` saves one, "
                "unless it has several blocks."
            )
        if self.unseen != "error" and not any(unwrap(model)[1].covariate_levels_.values()):
            warn(f"--unseen has no effect: {path} has no categorical covariate.")
        if self.times and not hasattr(model, "predict_survival_function"):
            raise ValueError(f"--times: {path} is not a model of survival.")
        if self.interval is not None:
            try:
                check_intervals(model)
            except ValueError as error:
                raise ValueError(f"--interval does not suit {path}. {error}") from None


def predict(
    path: Path, source: Source, asked: Request, *, out: Path | None = None
) -> Result[PredictionRecord]:
    if out is not None:
        check_paths({"--out": out}, [path, *source.paths])
        check_table_name(out)
    saved = SavedModel.open(path)
    model, reading, detector = saved.model, saved.reading, saved.detector
    steps, estimator = unwrap(model)
    with noted() as warned, unread([("--out", out)] if out else []):
        asked.check(model, detector, path)
        blocks = _fitted_blocks(estimator, source, path)
        source, samples, table, covariates = _read(model, reading, source, path)
        loaders = (type(step).__name__ for step in steps if not reads_in_place(step))
        samples = place(samples, loaded_for=next(loaders, None))
        for sentence in samples.how:
            log.info(sentence)
        X = as_read = untouched = as_input(model, samples, table)
        if blocks:
            X, sentences = source.joined(samples, table, blocks)
            for sentence in sentences:
                log.info(sentence)
        offset = None if table is None else read_offset(source, table)
        options = {"covariates": covariates, "offset": offset, "unseen": asked.unseen}
        if source.is_long and not blocks and find_step(model, TensorImputer) is None:
            _refuse_gaps(samples, source, path, reading.get("mask"))
        try:
            for step in steps:
                given, X = X, step.transform(X)
                if isinstance(step, TensorImputer):
                    _warn_of_empty(step, given, samples)
                as_read = X if isinstance(step, Epocher | Mask | TensorImputer) else as_read
            predictions = estimator.predict(X, **options)
        except ValueError as error:
            has_table = covariates and source.labels and source.labels_given
            also = f" with {source.labels}" if has_table else ""
            raise ValueError(f"{source.x}{also} does not suit {path}. {error}") from None

        names = {"name": samples.names, "event": samples.labels}
        every_row, targets = np.arange(len(predictions)), [reading.get("target", "")]
        columns: dict[str, Any] = ids_of(source, samples, table, every_row, targets)
        columns |= {name: column for name, column in names.items() if column is not None}
        columns |= _by_target("prediction", predictions, reading)
        if asked.interval is not None:
            lower, upper = estimator.predict_interval(X, asked.interval, **options)
            columns |= _by_target("lower", lower, reading) | _by_target("upper", upper, reading)
        if isinstance(estimator, TensorSurvival):
            columns |= _curves(estimator, X, options, asked.times, source.landmark)
        if asked.probabilities:
            chances = zip(estimator.classes_, estimator.predict_proba(X, **options).T, strict=True)
            columns |= {f"probability_{label}": each for label, each in chances}
        if table is not None and (samples.is_study or samples.epocher):
            columns |= _places(table)
        if detector is not None:
            columns |= _diagnose(detector, as_read, samples, asked.diagnostics)
        columns = {name: np.asarray(values).tolist() for name, values in columns.items()}
        truth = true_labels(estimator, samples, table, source, reading)
        if truth is None and asked.scoring is not None and not source.is_long:
            warn("--scoring has no effect without true labels; give a table of them after X.")
        if truth and saved.overlap is not None:
            truth = without_seen(truth, saved.overlap, untouched)
        score = None
        if truth and table is not None:
            output = partial(_output, estimator, X, options)
            groups = groups_of_test_set(table, saved.record.data)
            score = prediction_score(
                estimator, predictions, output, truth, asked.scoring, groups, saved.record.data
            )
            score = score and replace(
                score,
                targets=reading.get("targets") or [],
                n_known_groups=0 if truth.is_training else count_known_groups(saved, table, truth),
            )
    record = PredictionRecord(columns=columns, score=score, warnings=warned)
    return write_all(record, (out, partial(write_table, columns)))


def _curves(
    estimator: TensorSurvival, X: Any, options: dict[str, Any], given: Names, landmark: float | None
) -> dict[str, Values]:
    """Return the chances of survival: at the times given, or at round ones over the follow-up."""
    last = float(estimator.baseline_times_[-1])
    power = 10.0 ** math.floor(math.log10(last / _MOST_TIMES or 1.0))
    step = next(power * k for k in (1, 2, 5, 10) if power * k * _MOST_TIMES >= last)
    try:
        times = (
            list(map(float, split_names(given))) or (step * np.arange(1, last // step + 1)).tolist()
        )
        chances = estimator.predict_survival_function(
            X, np.minimum(times, np.inf if given else last), **options
        )
    except ValueError as error:
        raise ValueError(f"--times {','.join(split_names(given))}: {error}") from None
    origin = "_after_landmark" if landmark else ""
    return {f"survival_{t:g}{origin}": each for t, each in zip(times, chances.T, strict=True)}


def _refuse_gaps(samples: LoadedSamples, source: Source, path: Path, mask: Values | None) -> None:
    n_gaps = np.sum(np.isnan(samples.X) & (True if mask is None else mask))
    if n_gaps:
        raise ValueError(
            f"{source.x} lacks {n_gaps:,} of the values that {path} needs, as from absent visits. "
            "Only a model that was fitted with --impute can fill them."
        )


def _fitted_blocks(estimator: BaseEstimator, source: Source, path: Path) -> dict[str, Block]:
    """Return the blocks of a stack that has several, and refuse any other in the source."""
    imputers, given = getattr(estimator, "imputers_", {}), block_files(source.block)
    needed = [name for name in imputers if name != LONE]
    if imputers and LONE not in imputers:
        raise ValueError(
            f"{path} has no block {LONE} for the first file; give it a dict in Python."
        )
    if given.keys() - needed:
        known = f"it has {first_few(needed)}" if needed else "it was fitted without any"
        raise ValueError(
            f"--block: {path} has no block {first_few(given.keys() - needed)}; {known}."
        )
    return {name: Block(name, step.sample_shape_, step.axes_) for name, step in imputers.items()}


def _warn_of_empty(imputer: TensorImputer, X: object, samples: LoadedSamples) -> None:
    aligned = wrap_like(imputer, X, imputer.sample_shape_, finite=False)
    names = _files(samples)
    warn_of_empty(aligned, imputer.scale_ > 0, {"name": np.array(names)} if names else {})


def _files(samples: LoadedSamples) -> tuple[str, ...] | None:
    """Return the samples' names, unless they are epochs, which share their file's."""
    if samples.long_steps is not None and samples.names is None:
        ((title, ids),) = samples.ids.items()
        return tuple(f"{title} {each}" for each in ids)
    return samples.names if samples.labels is None else None


def _output(
    estimator: BaseEstimator, X: object, options: dict[str, Any], method: str
) -> Values | None:
    return getattr(estimator, method)(X, **options) if hasattr(estimator, method) else None


def _by_target(name: str, values: Values, reading: dict[str, Any]) -> dict[str, Values]:
    titles = reading.get("targets")
    if titles:
        return {f"{name}_{title}": column for title, column in zip(titles, values.T, strict=True)}
    return {"_".join([name, *map(str, k)]): values[:, *k] for k in np.ndindex(values.shape[1:])}


def _places(table: Table) -> dict[str, Values]:
    places: dict[str, Values] = {
        name: cells(table, name) for name in PLACES if name in table.columns
    }
    # A column of the user's may have this name, and hold anything.
    with suppress(KeyError, ValueError):
        places["onset"] = places["onset"].astype(np.float64)
    return places


def _diagnose(
    detector: OutlierDetector, X: Any, samples: LoadedSamples, wanted: bool
) -> dict[str, Any]:
    """Warn of unusual samples, and return the columns that tell of them if they are wanted."""
    if samples.shape != detector.sample_shape_:
        if wanted:
            warn(f"--diagnostics needs samples of the fitted shape, {detector.sample_shape_}.")
        return {}
    reasons = detector.reasons(X)
    rows = [row for row, reason in enumerate(reasons) if reason]
    if rows:
        names = _files(samples)
        listed = first_few(
            (f"{names[k] if names else f'row {k + 1}'} ({reasons[k]})" for k in rows), 5
        )
        warn(
            f"{len(rows)} of {len(reasons)} samples are unlike the training samples, so their "
            f"predictions may be far off: {listed}. About {detector.false_alarms:.0%} of ordinary "
            f"samples are flagged too.{'' if wanted else ' See --diagnostics.'}"
        )
    if not wanted:
        return {}
    distances = {f"distance_{name}": values for name, values in detector.distances(X).items()}
    return {"unusual": list(map(bool, reasons)), **distances, "reason": reasons}


def _read(
    model: BaseEstimator, reading: dict[str, Any], source: Source, path: Path
) -> tuple[Source, LoadedSamples, Table | None, Columns | None]:
    """Read the samples and the model's covariates; the source then names the columns of those."""
    source = replace(
        source,
        missing=reading.get("missing", []) + split_names(source.missing),
        not_missing=reading.get("not_missing", []) + split_names(source.not_missing),
        landmark=reading.get("landmark"),
        exposure=source.exposure or reading.get("exposure"),
    )
    if is_table(source.x) or source.is_folder:
        long = reading.get("long", {})
        source = replace(source, **{name: getattr(source, name) or long[name] for name in long})
    estimator = unwrap(model)[1]
    levels, imputes = estimator.covariate_levels_, hasattr(estimator, "covariate_means_")
    if source.covariates and not levels:
        raise ValueError(f"--covariates: {path} was fitted without any.")
    _check_exposure(estimator, source, path)
    if not (levels or source.exposure):
        if centre_column(model) and source.labels is None:
            # X's own file may have that column. If it has none, the step says so.
            with suppress(ValueError):
                return source, *read_like(model, reading, source.with_own_labels()), None
        return source, *read_like(model, reading, source), None
    terms = [f"the covariates {first_few(levels, 40)}"] * bool(levels)
    terms += [f"the exposure {source.exposure}"] * bool(source.exposure)
    needed = (
        f"{path} was fitted with {' and '.join(terms)}. Give a table with those columns after X, "
        f"and use {'--covariates' if levels else '--exposure'} if it calls them something else."
    )
    source = replace(source, covariates=source.covariates or list(levels)).with_own_labels()
    try:
        samples, table = read_like(model, reading, source)
    except ValueError:
        if source.labels_given:
            raise
        # Any fault in the samples themselves comes first.
        samples, table = read_like(model, reading, replace(source, labels=None))
    if table is None:
        raise ValueError(needed)
    try:
        names = source.covariate_columns(table)
        find_columns(table, source.exposure)
    except ValueError as error:
        raise ValueError(f"{needed} {error}") from None
    if len(names) != len(levels):
        raise ValueError(
            f"--covariates names {len(names)} column(s), but the model has {len(levels)}: "
            f"{first_few(levels, 40)}. Give one for each, in that order."
        )
    if samples.is_study and not imputes:
        # The predictions name their files, so those that are left out shift nothing.
        categories = [level for known in levels.values() for level in known or ()]
        samples, table = _taken(samples, table, complete_rows(source, table, names, categories))
    covariates: Columns = {
        fitted: _covariate(source, table, name, known, imputes=imputes)
        for name, (fitted, known) in zip(names, levels.items(), strict=True)
    }
    return source, samples, table, covariates or None


def _check_exposure(estimator: BaseEstimator, source: Source, path: Path) -> None:
    has_offset = hasattr(estimator, "has_offset_")
    if has_offset and estimator.loss != "poisson":
        raise ValueError(f"{path} has an offset that is no exposure; predict with it in Python.")
    if has_offset != bool(source.exposure):
        fitted = "with one, so name its column" if has_offset else "without one"
        raise ValueError(f"--exposure: {path} was fitted {fitted}.")


def _covariate(
    source: Source, table: Table, name: str, levels: list[str] | None, *, imputes: bool
) -> Values:
    missing = (is_gap if imputes else is_missing)(source, table, name, levels or ())
    if missing.any() and imputes:
        warn(f"{missing.sum()} sample(s) lack the covariate {name}, and get its training mean.")
    elif missing.any():
        texts, path, rows = table.content[name]
        first = int(missing.argmax())
        raise ValueError(
            f"{path}, row {rows[first]}: the covariate {name} is "
            f"{texts[first]}, which means missing, and the model needs it. Fill it in, "
            "or remove that sample."
        )

    def read(filled: Table) -> Values:
        return read_names(filled, name, levels) if levels else real_numbers(source, filled, name)

    return with_gaps(table, name, missing, read)


def _taken(samples: LoadedSamples, table: Table, rows: Indices) -> tuple[LoadedSamples, Table]:
    if len(rows) == len(table):
        return samples, table
    X = [samples.X[row] for row in rows] if samples.shape is None else samples.X[rows]
    names = samples.names and tuple(samples.names[row] for row in rows)
    labels = None if samples.labels is None else samples.labels[rows]
    return replace(samples, X=X, names=names, labels=labels), take(table, rows)
