"""Showing a model that is fitted already: `report` and `inspect`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from multiway._base.names import split_names
from multiway._base.threads import single_threaded_blas
from multiway._base.warnings import warn
from multiway._data.multiblock import join_blocks
from multiway._data.pairing import pairs_by_id
from multiway._evaluation.along.result import EvaluationAlong
from multiway._evaluation.contenders import BASELINES
from multiway._evaluation.results import Comparison, Evaluation
from multiway._report import describe_model, describe_score, folder
from multiway._report.record import DataSummary, Record, Spectrum, from_plain
from multiway._report.write_up import WriteUp
from multiway._workflow.locating import locate
from multiway._workflow.outputs import Outputs, Result, write_all, write_coefficients
from multiway._workflow.saved import SavedModel
from multiway._workflow.shown import Shown
from multiway.inspection import Stability, covariate_effects, mode_spectra
from multiway.inspection._model import features
from multiway.io._study.dataset import Dataset


@single_threaded_blas
@pairs_by_id
def report(
    model: BaseEstimator | str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    evaluation: Evaluation | Comparison | None = None,
    along: EvaluationAlong | None = None,
    X: ArrayLike | Dataset | None = None,
    y: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    covariates: object = None,
    offset: ArrayLike | None = None,
    mode_names: Sequence[str] | None = None,
    stability: Stability | None = None,
    results: str | os.PathLike[str] | None = None,
) -> None:
    """Write a model's report: one HTML page with its score, figures and methods.

    The page loads nothing else, and holds no absolute path.

    Parameters
    ----------
    model : fitted estimator, Pipeline that ends in one, or path of a model file
        A file of `multiway fit` also brings the account of its data, and its score.
    path : str or path
        Ends in `.html`. A previous file is replaced only by a complete one.
    evaluation : Evaluation or Comparison, optional
        The model's held-out scores, from `evaluate` or `compare`. Of a comparison, the best model
        that is no baseline leads the page.
    along : EvaluationAlong, optional
        Adds the score at each position, from `evaluate_along`.
    X : array-like, or the result of `io.read_dataset`, optional
        Samples as the model's `fit` took them, for the activation pattern. A data set also brings
        its description, `y`, `groups`, `covariates` and `offset`.
    y, groups : array-like, optional
        Those of X. With `y`, the report tests where the signal is, and covariates' effects get
        intervals.
    covariates : array-like, data frame or dict of columns, optional
        Those of X, if the model has any.
    offset : array-like, optional
        Likewise. It is needed only with `y`.
    mode_names : sequence of str, optional
        What to call the modes, in place of the names of their axes.
    stability : inspection.Stability, optional
        Adds its figure.
    results : str or path, optional
        A folder for tidy tables, and the figures as PDF and SVG, as from `fit --results`.

    Examples
    --------
    >>> from multiway import TraceNormRegressor, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> report(model, "fit.html", evaluation=evaluate(model, X, y), X=X)
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError("report takes the model first and then the path: report(model, path).")
    if not isinstance(evaluation, Evaluation | Comparison | None):
        kind = type(evaluation).__name__
        raise TypeError(f"evaluation must come from evaluate or compare; got {kind}.")
    if not isinstance(along, EvaluationAlong | None):
        raise TypeError(f"along must come from evaluate_along; got {type(along).__name__}.")
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path}: a report is a web page, so end its name in .html.")
    if X is None and not (y is None and groups is None):
        raise ValueError("y and groups belong to X; give it too.")
    page, place = Path(path), None if results is None else Path(results)
    # The folder has the page anyway.
    is_folders_page = place is not None and folder.name_in(place, page) == folder.PAGE
    outputs = Outputs(report=None if is_folders_page else page, results=place)
    outputs.check(_inputs(model, X))
    names = split_names(mode_names, unique=False)
    if isinstance(model, str | os.PathLike):
        saved = SavedModel.open(Path(model), names)
        model, record = saved.model, saved.record
    else:
        untested = "That needs the samples and their targets, as X and y."
        record = Record(model=describe_model.of_model(model, names), untested=untested)
    if along is not None:
        record = replace(record, along=describe_score.of_along(along))
    summary = record.model
    assert summary is not None

    samples: Any = X
    if isinstance(X, Dataset):
        record = replace(record, data=record.data or from_plain(X.description, DataSummary))
        samples = X.X
        y = X.y if y is None else y
        groups = X.groups if groups is None else groups
        offset = X.offset if offset is None and summary.has_offset else offset
        if covariates is None and summary.covariates:
            covariates = X.covariates
    samples = join_blocks(samples) if isinstance(samples, dict) else samples
    shown = Shown.of(model, samples, y, groups=groups, covariates=covariates, offset=offset)
    if samples is not None:
        # Samples that do not suit the model are an error, not a missing figure.
        features(shown.model, shown.X, shown.groups)
        shown = shown.without(shown.far_rows())
    if y is not None and summary.covariates:
        effects = covariate_effects(shown.model, shown.X, shown.y, **shown.design)
        summary = describe_model.with_intervals(summary, effects)

    write_up = WriteUp(
        record=replace(record, model=summary),
        along=along,
        model=shown.model,
        X=shown.X,
        stability=None if stability is None else lambda: stability,
        has_folder=results is not None,
        groups=shown.groups,
        covariates=shown.covariates,
    )
    if evaluation is not None:
        write_up = _with_score(write_up, evaluation, X if isinstance(X, Dataset) else None)
    if y is not None:
        located = locate(shown, write_up.record, is_asked=results is not None)
        write_up = replace(write_up, record=located.added_to(write_up.record), tests=located.tests)
    write_all(None, (outputs.report, write_up.write_page), results=(place, write_up.write_folder))


def _inputs(model: object, X: object) -> list[Path]:
    """Return the files that a model and a data set were read from. A report may go in a folder."""
    names = [X.description.get(key) for key in ("file", "labels")] if isinstance(X, Dataset) else []
    paths = [Path(name) for name in (model, *names) if isinstance(name, str | os.PathLike)]
    return [path for path in paths if not path.is_dir()]


def _with_score(write_up: WriteUp, given: Evaluation | Comparison, data: Dataset | None) -> WriteUp:
    """Put a score in place of any that a model file brought, whose folds were others."""
    if isinstance(given, Comparison):
        candidates = [name for name in given.models if name not in BASELINES] or given.models
        comparison, evaluation = given, given.evaluations[candidates[0]]
    else:
        comparison, evaluation = None, given
    # The evaluation may be of other samples than these.
    origins = data.origins if data and np.array_equal(evaluation.y, data.y) else {}
    if not origins and evaluation.ids is not None:
        origins = {"sample": np.arange(len(evaluation.y)), "id": evaluation.ids}
    if comparison is None:
        score = describe_score.of_evaluation(evaluation, origins)
    else:
        count = len(candidates) if len(candidates) > 1 else 0
        score = describe_score.of_comparison(comparison, candidates[0], origins, n_candidates=count)
    described = write_up.record.data and _grouped_as(write_up.record.data, evaluation)
    record = replace(write_up.record, data=described, score=score, validation=None)
    return replace(
        write_up, record=record, comparison=comparison, evaluation=evaluation, origins=origins
    )


def _grouped_as(data: DataSummary, evaluation: Evaluation) -> DataSummary:
    """Keep the name of the data's groups only if the evaluation had as many."""
    count = None if evaluation.groups is None else len(np.unique(evaluation.groups))
    name = data.groups if count == data.n_groups else "groups"
    within = None if evaluation.within is None else data.within
    return replace(data, groups=name if count else None, n_groups=count, within=within)


def inspect(path: Path, outputs: Outputs) -> Result[Record]:
    """Return the record that a model file keeps, with the spectra, and repeat its warnings."""
    outputs.check([path])
    saved = SavedModel.open(path)
    model = Shown.of(saved.model).model
    if model is not saved.model:
        outputs.check_stack()
    outputs.check_model(model, saved.reading)
    assert saved.record.model is not None
    spectra = [
        Spectrum(
            mode=each.mode, name=name, rank=each.rank, values=each.values[: each.rank].tolist()
        )
        for each, name in zip(mode_spectra(model), saved.record.model.mode_names, strict=True)
    ]
    record = replace(saved.record, spectra=spectra)
    for line in record.warnings:
        warn(line)
    return write_all(
        record,
        (outputs.coefficients, partial(write_coefficients, model, saved.reading)),
        (outputs.report, WriteUp(record=record, model=model).write_page),
    )
