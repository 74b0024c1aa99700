"""The commands that fit models to labelled samples: fit, compare and the demo."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline

import multiway
from multiway._base.warnings import (
    LeftOutSamplesWarning,
    NoSignalWarning,
    noted,
    recorded,
    warn,
    withheld,
)
from multiway._data.axes import Axis
from multiway._data.labelled import Labelling, labelled
from multiway._data.multiblock import blocks_of
from multiway._estimators.pipelines import unwrap
from multiway._fitting.grouping.decision import Grouping
from multiway._fitting.task import CLASSIFICATION
from multiway._report import describe_model, describe_score
from multiway._report.model_record import ModelSummary, Preparation
from multiway._report.paths import without_folders
from multiway._report.record import Record, plain
from multiway._report.standing import finds_signal
from multiway._report.summary import headline
from multiway._report.write_up import WriteUp
from multiway._workflow import log, scoring, verbosity
from multiway._workflow.choices import ModelChoice
from multiway._workflow.cores import on_all_cores
from multiway._workflow.locating import Located, locate
from multiway._workflow.options import AlongOptions, FoldOptions, ModelOptions
from multiway._workflow.outputs import Outputs, Result, write_all, write_coefficients
from multiway._workflow.overlap import remembered, without_people
from multiway._workflow.scoring import Shuffles
from multiway._workflow.shown import Shown
from multiway._workflow.study import Run, Study, opened
from multiway._workflow.unusual import fitted_detector, name_left_out, unusual_samples
from multiway.inspection import covariate_effects
from multiway.io._study.dataset import Dataset, describe_labels
from multiway.preprocessing import TensorImputer

_DEMO_SAMPLES = 300
_UNTESTED, _WHOLE = Shuffles(), AlongOptions()


def fit(
    study: Study,
    model: ModelOptions,
    outputs: Outputs,
    *,
    score: bool = True,
    shuffles: Shuffles = _UNTESTED,
    along: AlongOptions = _WHOLE,
) -> Result[Record]:
    """Tune and fit on all the samples, score the same on held-out folds, and write the outputs."""
    source, choice = study.source, ModelChoice(model, has_blocks=bool(study.source.block))
    has_folds = score or along.along is not None
    if along.along is not None and source.block:
        raise ValueError("--along is for a mode of a single X, and cannot go with --block.")
    if not has_folds and (shuffles.count or source.within):
        flag = "--permutations" if shuffles.count else "--within"
        raise ValueError(f"{flag} is about the score, so it cannot go with --no-score.")
    if choice.family == "stack":
        outputs.check_stack()
    files = outputs.check(source.paths)
    if choice.task and not source.task and (choice.task == "ordinal" or not source.classes):
        study = replace(study, source=replace(source, task=choice.task))
    with opened(study, files) as run:
        if not has_folds and study.folds.folds != FoldOptions.folds:
            warn("--folds has no effect with --no-score. The tuning's folds are --inner-folds.")
        if not (outputs.n_resamples or outputs.results or shuffles.count or along.along):
            _warn_of_seed(study.folds)
        if source.within and (outputs.model or outputs.coefficients):
            warn(
                f"The score is of a model for each {source.within}, but the model that is "
                "written is fitted to them all. To save one subject's, fit that subject's samples "
                "alone."
            )
        return _fit_and_write(run, choice, outputs, shuffles, score=score, along=along)


def demo(report: Path | None, *, command: str | None = None) -> Result[Record]:
    """Fit handwritten digits."""
    from sklearn.datasets import load_digits

    outputs = Outputs(report=report)
    outputs.check([])
    digits = load_digits()
    X, y = digits.images[:_DEMO_SAMPLES], digits.target[:_DEMO_SAMPLES]
    description: dict[str, Any] = describe_labels(y, CLASSIFICATION, "digits") | {
        "file": "sklearn.datasets.load_digits()",
        "how": [f"The first {len(y)} of the UCI handwritten digits that scikit-learn ships."],
        "sample_shape": list(X.shape[1:]),
    }
    X = labelled(X, Labelling((Axis("row"), Axis("column"))))
    data = Dataset(X=X, y=y, task="classification", description=description, reading={})
    with noted() as warned:
        run = Run(data, None, FoldOptions(), None, command, warned)
        return _fit_and_write(run, ModelChoice(ModelOptions()), outputs, _UNTESTED)


def compare(
    study: Study,
    *,
    models: Sequence[str] | None = None,
    average_mode: int | None = None,
    report: Path | None = None,
) -> Result[Record]:
    """Score tensor models and flat baselines on the same folds."""
    files = Outputs(report=report).check(study.source.paths)
    with opened(study, files) as run:
        _warn_of_seed(study.folds)
        log.info(f"Comparing on {headline(run.summary)}")
        comparison = scoring.compare_on(
            run, models=models, average_mode=average_mode, device=run.device
        )
        score = describe_score.of_comparison(
            comparison, comparison.best, run.data.origins, n_candidates=len(comparison.models)
        )
        record = run.record(
            run.folds.inner_folds,
            score=score,
            preparation=_preparation(run),
            untested="multiway fit does that.",
        )
        write_up = WriteUp(record=record, comparison=comparison, evaluation=comparison.evaluation())
        return write_all(record, (report, write_up.write_page))


def _preparation(run: Run) -> Preparation:
    """Describe the steps, of which each fold has fitted its own."""
    with recorded():
        steps = _preprocessed(run)[0]
    return describe_model.of_steps(
        unwrap(run.data.attach(make_pipeline(*steps, BaseEstimator())))[0]
    )


def _warn_of_seed(folds: FoldOptions) -> None:
    if folds.seed != FoldOptions.seed and not folds.shuffle:
        warn("--seed has no effect without --shuffle: the folds are not random.")


def _fit_and_write(
    run: Run,
    choice: ModelChoice,
    outputs: Outputs,
    shuffles: Shuffles,
    *,
    score: bool = True,
    along: AlongOptions = _WHOLE,
) -> Result[Record]:
    data, estimator = run.data, choice.build(run.data, run.folds, run.device, impute=run.impute)
    # This comes first, so that a mode which the samples lack is refused at once.
    curve = scoring.score_along(run, estimator, along, shuffles)
    start = time.perf_counter()
    with withheld(NoSignalWarning, LeftOutSamplesWarning) as warned:
        model, complete = _fit(run, clone(estimator), outputs)
    seconds = time.perf_counter() - start
    left_out = name_left_out(warned, data.origins)
    summary = replace(describe_model.of_model(model), seconds=seconds)
    detector = None if blocks_of(data.X) else fitted_detector(complete, run.grouping)
    del complete

    comparison = None
    if score:
        with on_all_cores(run, seconds) as with_jobs:
            comparison = scoring.score(with_jobs, choice, estimator, summary.sample_shape, shuffles)

    def shown(groups: Grouping) -> Shown:
        return Shown.of(model, data.X, data.y, **run.design | {"groups": groups}).without(left_out)

    if comparison and data.covariates:
        groups = run.grouping if data.within is None else replace(run.grouping, groups=data.within)
        summary = _with_effects(shown(groups), summary)
    held_out = None
    if comparison is not None:
        held_out = describe_score.of_comparison(comparison, choice.family, data.origins)
    record = run.record(
        estimator.cv,
        score=held_out,
        along=curve and describe_score.of_along(curve),
        model=summary,
        unusual=unusual_samples(detector, left_out, held_out, data.origins),
    )
    for warning in warned:
        # The tuning's own folds are weaker evidence than the score, so they may only agree with it.
        if isinstance(warning, NoSignalWarning) and not finds_signal(record):
            warn(warning)
    drawn = shown(run.grouping)
    located = Located(untested="--no-score leaves that out too.")
    if score or outputs.results:
        is_asked = bool(outputs.results or shuffles.count)
        located = locate(drawn, record, is_asked=is_asked, seed=run.folds.seed)
    record = located.added_to(record)
    metadata = {"run": plain(without_folders(without_people(record))), "reading": data.reading}
    metadata |= {"outliers": detector} if detector else {}
    metadata |= remembered(data) if outputs.model else {}
    write_up = WriteUp(
        record=record,
        model=drawn.model,
        X=drawn.X,
        covariates=drawn.covariates,
        origins=data.origins,
        stability=_stability(run, drawn, outputs.n_resamples),
        comparison=comparison,
        evaluation=comparison.evaluation(choice.family) if comparison else None,
        along=curve,
        tests=located.tests,
        has_folder=outputs.results is not None,
    )
    return write_all(
        record,
        (outputs.model, partial(multiway.save, model, metadata=metadata)),
        (outputs.coefficients, partial(write_coefficients, model, data.reading)),
        (outputs.report, write_up.write_page),
        results=(outputs.results, write_up.write_folder),
    )


def _preprocessed(run: Run) -> tuple[list[Any], Any, Any]:
    """Return the steps fitted to all the samples, their result, and X as read but without gaps."""
    X: Any = run.data.X
    steps, complete = [], X
    if run.steps is not None:
        first, last = unwrap(clone(run.steps))
        steps = [*first, last]
    for step in steps:
        X = step.fit_transform(X, run.data.y)
        complete = X if isinstance(step, TensorImputer) else complete
    return steps, X, complete


def _fit(run: Run, estimator: BaseEstimator, outputs: Outputs) -> tuple[BaseEstimator, Any]:
    """Return the whole fitted model, and the samples as they were read but without gaps."""
    data, (steps, X, complete) = run.data, _preprocessed(run)
    model = make_pipeline(*steps, estimator) if steps else estimator
    outputs.check_model(model, data.reading)
    log.info(f"Tuning on {headline(run.summary)}")
    estimator.set_params(verbose=verbosity(), n_jobs=run.folds.jobs)
    # The model keeps the names of y's columns, for its figures and its tables.
    names = run.summary.targets
    y = labelled(data.y, Labelling((Axis("target", np.array(names)),))) if names else data.y
    estimator.fit(X, y, **run.design)
    estimator.set_params(verbose=0, n_jobs=None)
    return data.attach(model), complete


def _with_effects(shown: Shown, summary: ModelSummary) -> ModelSummary:
    log.info("Estimating the covariates' effects")
    try:
        effects = covariate_effects(shown.model, shown.X, shown.y, **shown.design)
    except (ValueError, MemoryError) as error:
        warn(f"The covariates' effects have no intervals. {error}")
        return summary
    return describe_model.with_intervals(summary, effects)


def _stability(run: Run, shown: Shown, n_resamples: int) -> partial[Any] | None:
    """Return the resampling that the report will run, if it was asked for."""
    if not n_resamples:
        return None
    return partial(
        multiway.inspection.stability,
        shown.model,
        shown.X,
        shown.y,
        n_resamples=n_resamples,
        random_state=run.folds.seed,
        n_jobs=run.folds.jobs,
        **shown.design,
    )
