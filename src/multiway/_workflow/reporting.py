"""Showing a model that is fitted already: `report` and `inspect`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from multiway._base.names import split_names
from multiway._base.threads import single_threaded_blas
from multiway._base.warnings import warn
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.comparison import Comparison
from multiway._evaluation.evaluation import Evaluation
from multiway._workflow import folder, relevance
from multiway._workflow.outputs import Outputs, Result, write_all, write_coefficients
from multiway._workflow.records import (
    Record,
    evaluation_record,
    held_out,
    open_model,
    plain,
    run_record,
    saved_record,
    score_record,
    with_intervals,
    with_origins,
)
from multiway._workflow.write_up import WriteUp
from multiway.inspection import Stability, covariate_effects, mode_spectra
from multiway.inspection._model import features, final_estimator
from multiway.io._study.dataset import Dataset

_BASELINES = ("flat", "pca", "pls", "npls", "lda", "svm", "averaged", "covariates", "chance")


@single_threaded_blas
def report(
    model: BaseEstimator | str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    evaluation: Evaluation | Comparison | None = None,
    X: ArrayLike | Dataset | None = None,
    y: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    covariates: object = None,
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
    X : array-like, or the result of `io.read_dataset`, optional
        Samples as the model's `fit` took them, for the activation pattern. A data set also brings
        its description, `y`, `groups` and `covariates`.
    y, groups : array-like, optional
        Those of X. With `y`, covariates' effects get intervals, and `results` has significance.
    covariates : array-like, data frame or dict of columns, optional
        Those of X, if the model has any.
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
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path}: a report is a web page, so end its name in .html.")
    if X is None and not (y is None and groups is None):
        raise ValueError("y and groups belong to X; give it too.")
    if results is not None:
        folder.check(Path(results))
    run: Record = {}
    if isinstance(model, str | os.PathLike):
        model, run, _ = open_model(Path(model))
    names, n_modes = (
        split_names(mode_names, unique=False),
        len(final_estimator(model).sample_shape_),
    )
    if len(names) not in (0, n_modes):
        raise ValueError(f"mode_names has {len(names)} names, but the model has {n_modes} modes.")

    record = saved_record(model, run or run_record(None, []), names)
    is_adjusted = bool(unwrap(model)[1].covariate_levels_)
    samples: Any = X
    if isinstance(X, Dataset):
        record.setdefault("data", plain(X.description))
        samples, y, groups = X.X, X.y if y is None else y, X.groups if groups is None else groups
        if covariates is None and is_adjusted:
            covariates = X.covariates
    if samples is not None:
        # Samples that do not suit the model are an error, not a missing figure.
        features(model, samples, groups)
    write_up = WriteUp(
        record=record,
        model=model,
        X=samples,
        covariates=covariates,
        groups=groups,
        stability=None if stability is None else lambda: stability,
        has_folder=results is not None,
    )
    if evaluation is not None:
        _add_score(write_up, evaluation)
        found = write_up.evaluation
        # The evaluation may be of other samples than these.
        if isinstance(X, Dataset) and found is not None and np.array_equal(found.y, X.y):
            write_up.origins = X.origins
            with_origins(record, X.origins)
    design: dict[str, Any] = {"groups": groups, "covariates": covariates}
    if y is not None and is_adjusted:
        effects = covariate_effects(model, samples, y, **design)
        record["model"] = plain(with_intervals(record["model"], effects))
    if results is not None:
        if y is not None:
            write_up.tests = relevance.find(model, samples, y, **design)
            record["significance"] = relevance.summed_up(write_up.tests, record["model"])
        write_up.write_folder(Path(results))
    write_up.write_page(Path(path))


def _add_score(write_up: WriteUp, given: Evaluation | Comparison) -> None:
    """Put a score in place of any that a model file brought, whose folds were others."""
    write_up.record.pop("validation", None)
    if isinstance(given, Evaluation):
        write_up.evaluation, score = given, evaluation_record(given)
    else:
        candidates = [name for name in given.models if name not in _BASELINES] or given.models
        write_up.comparison, write_up.evaluation = given, held_out(given, candidates[0])
        score = score_record(given, candidates[0], write_up.evaluation)
        score |= {"n_candidates": len(candidates)} if len(candidates) > 1 else {}
    write_up.record["score"] = plain(score)


def inspect(path: Path, outputs: Outputs) -> Result:
    """Return the record that a model file keeps, with the spectra, and repeat its warnings."""
    outputs.check([path])
    model, run, reading = open_model(path)
    outputs.check_model(model, reading)
    record = saved_record(model, run, ())
    record["spectra"] = [
        {"mode": own.mode, "name": name, "rank": own.rank, "values": plain(own.values[: own.rank])}
        for own, name in zip(mode_spectra(model), record["model"]["mode_names"], strict=True)
    ]
    for line in record["warnings"]:
        warn(line)
    return write_all(
        record,
        (outputs.coefficients, partial(write_coefficients, model, reading)),
        (outputs.report, WriteUp(record=record, model=model).write_page),
    )
