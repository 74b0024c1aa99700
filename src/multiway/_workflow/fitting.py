"""The commands that fit models to labelled samples: fit, compare and the demo."""

from __future__ import annotations

import math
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
from multiway._base import memory
from multiway._base.warnings import warn
from multiway._data.axes import Axis
from multiway._data.labelled import Labelling, labelled
from multiway._estimators.pipelines import unwrap
from multiway._workflow import folder, log, relevance, scoring, verbosity
from multiway._workflow.choices import ModelChoice, Validation
from multiway._workflow.outputs import Outputs, Result, write_all, write_coefficients
from multiway._workflow.paths import without_folders
from multiway._workflow.records import (
    Record,
    held_out,
    model_record,
    noted_warnings,
    with_intervals,
)
from multiway._workflow.scoring import Scored, Shuffles
from multiway._workflow.study import Run, Study, opened
from multiway._workflow.summary import headline
from multiway._workflow.write_up import WriteUp
from multiway.inspection import OutlierDetector, covariate_effects
from multiway.io._study.dataset import Dataset, describe_labels
from multiway.preprocessing import TensorImputer

_DEMO_SAMPLES = 300
# For each entry of a large sample: the detector learns from 32 of them, in about five copies.
_DETECTOR_BYTES = 32 * 5 * 8.0
_UNTESTED = Shuffles()


def fit(
    study: Study,
    choice: ModelChoice,
    outputs: Outputs,
    *,
    score: bool = True,
    shuffles: Shuffles = _UNTESTED,
) -> Result:
    """Tune and fit on all the samples, score the same on held-out folds, and write the outputs."""
    source = study.source
    if not score and (shuffles.count or study.source.within):
        flag = "--permutations" if shuffles.count else "--within"
        raise ValueError(f"{flag} is about the score, so it cannot go with --no-score.")
    if outputs.results is not None:
        others = [outputs.model, outputs.report, outputs.coefficients]
        folder.check_beside(outputs.results, source.paths, others)
        folder.check(outputs.results)
    outputs.check(source.paths)
    if choice.task and not (source.task or source.classes):
        study = replace(study, source=replace(source, task=choice.task))
    with opened(study) as run:
        if not score and study.validation.folds != Validation.folds:
            warn("--folds has no effect with --no-score. The tuning's folds are --inner-folds.")
        if not (outputs.n_resamples or outputs.results or shuffles.count):
            _warn_of_seed(study.validation)
        if study.source.within and (outputs.model or outputs.coefficients):
            warn(
                f"The score is of a model for each {study.source.within}, but the model that is "
                "written is fitted to them all. To save one subject's, fit that subject's samples "
                "alone."
            )
        return _fit_and_write(run, choice, outputs, shuffles if score else None)


def demo(report: Path | None, *, command: str | None = None) -> Result:
    """Fit handwritten digits."""
    from sklearn.datasets import load_digits

    outputs = Outputs(report=report)
    outputs.check([])
    digits = load_digits()
    X, y = digits.images[:_DEMO_SAMPLES], digits.target[:_DEMO_SAMPLES]
    description: dict[str, Any] = describe_labels(y, "classification", "digits") | {
        "file": "sklearn.datasets.load_digits()",
        "how": [f"The first {len(y)} of the UCI handwritten digits that scikit-learn ships."],
        "sample_shape": X.shape[1:],
        "in_place": False,
        "covariates": {},
        **dict.fromkeys(("sample_axis", "groups", "n_groups")),
    }
    X = labelled(X, Labelling((Axis("row"), Axis("column"))))
    data = Dataset(X=X, y=y, task="classification", description=description, reading={})
    with noted_warnings() as warned:
        run = Run(data, None, Validation(), None, command, warned)
        return _fit_and_write(run, ModelChoice(), outputs, _UNTESTED)


def compare(
    study: Study,
    *,
    models: Sequence[str] | None = None,
    average_mode: int | None = None,
    report: Path | None = None,
) -> Result:
    """Score tensor models and flat baselines on the same folds."""
    Outputs(report=report).check(study.source.paths)
    with opened(study) as run:
        _warn_of_seed(study.validation)
        log.info(f"Comparing on {headline(run.data.description)}")
        result = scoring.nested_scores(
            run, models=models, average_mode=average_mode, device=run.device
        )
        scored = Scored(result, result.best, held_out(result, result.best))
        record = run.record(score=scored.record() | {"n_candidates": len(result.models)})
        write_up = WriteUp(record=record, comparison=result, evaluation=scored.evaluation)
        return write_all(record, (report, write_up.write_page))


def _warn_of_seed(validation: Validation) -> None:
    if validation.seed != Validation.seed and not validation.shuffle:
        warn("--seed has no effect without --shuffle: the folds are not random.")


def _build(run: Run, choice: ModelChoice) -> BaseEstimator:
    return choice.build(run.data, run.validation).set_params(device=run.device)


def _fit_and_write(
    run: Run, choice: ModelChoice, outputs: Outputs, shuffles: Shuffles | None
) -> Result:
    """Without `shuffles`, the model is not scored."""
    data, estimator = run.data, _build(run, choice)
    start = time.perf_counter()
    model, complete = _fit(run, clone(estimator), outputs)
    described = model_record(model, time.perf_counter() - start)
    detector = _detector(complete, data.groups)
    del complete
    scored = None if shuffles is None else _score(run, choice, estimator, shuffles)
    if scored and data.covariates:
        described = _with_effects(run, model, described)
    tests = []
    if outputs.results or (shuffles and shuffles.count):
        design = {"groups": _strata(run), "covariates": data.covariates}
        tests = relevance.find(model, data.X, data.y, random_state=run.validation.seed, **design)
    record = run.record(
        score=scored and scored.record(),
        model=described,
        significance=relevance.summed_up(tests, described),
        unusual=detector and [{"sample": k, "reason": why} for k, why in detector.unusual_.items()],
    )
    metadata: Record = {"run": without_folders(record), "reading": data.reading}
    metadata |= {"outliers": detector} if detector else {}
    write_up = WriteUp(
        record=record,
        model=model,
        X=data.X,
        covariates=data.covariates,
        origins=data.origins,
        stability=_stability(run, model, outputs.n_resamples),
        comparison=scored.comparison if scored else None,
        evaluation=scored.evaluation if scored else None,
        tests=tests,
        has_folder=outputs.results is not None,
    )
    return write_all(
        record,
        # The other files may lie in that folder.
        (outputs.results, partial(Path.mkdir, exist_ok=True)),
        (outputs.model, partial(multiway.save, model, metadata=metadata)),
        (outputs.coefficients, partial(write_coefficients, model, data.reading)),
        (outputs.report, write_up.write_page),
        (outputs.results, write_up.write_folder),
    )


def _fit(run: Run, estimator: BaseEstimator, outputs: Outputs) -> tuple[BaseEstimator, Any]:
    """Return the whole fitted model, and the samples as they were read but without gaps."""
    data, model = run.data, estimator
    X: Any = data.X
    complete = X
    if run.steps is not None:
        first, last = unwrap(clone(run.steps))
        for step in (*first, last):
            X = step.fit_transform(X, data.y)
            complete = X if isinstance(step, TensorImputer) else complete
        model = make_pipeline(*first, last, estimator)
    outputs.check_model(model, data.reading)
    log.info(f"Tuning on {headline(data.description)}")
    estimator.set_params(verbose=verbosity(), n_jobs=run.validation.jobs)
    # The model keeps the names of y's columns, for its figures and its tables.
    names = data.description.get("targets")
    y = labelled(data.y, Labelling((Axis("target", np.array(names)),))) if names else data.y
    estimator.fit(X, y, groups=data.groups, covariates=data.covariates)
    estimator.set_params(verbose=0, n_jobs=None)
    return data.attach(model), complete


def _detector(X: Any, groups: Any) -> OutlierDetector | None:
    """Return None for samples that differ in shape, or are too few to tell what is ordinary."""
    if isinstance(X, list):
        return None
    try:
        needed = _DETECTOR_BYTES * math.prod(X.shape[1:])
        memory.require(needed, "Learning what is ordinary", "The model is not affected.")
        return OutlierDetector().fit(X, groups=groups)
    except (ValueError, MemoryError) as error:
        warn(f"Unusual samples are not looked for, here or by predict. {error}")
        return None


def _score(
    run: Run, choice: ModelChoice, estimator: BaseEstimator, shuffles: Shuffles
) -> Scored | None:
    """Score and test the model. What cannot be done is a warning, so that the rest is not lost."""
    try:
        scored = scoring.beside_baselines(run, choice, estimator)
    except MemoryError as error:
        warn(f"The model is fitted but has no score, for lack of memory. {error}")
        return None
    except ValueError as error:
        warn(
            "The model is fitted but has no score, which needs enough samples of each class, and "
            f"enough groups, to tune within a fold. {error}"
        )
        return None
    try:
        return scoring.tested(run, scored, shuffles) if shuffles.count else scored
    except (ValueError, MemoryError) as error:
        warn(f"The score has no p-value. {error}")
        return scored


def _with_effects(run: Run, model: BaseEstimator, described: Record) -> Record:
    data = run.data
    log.info("Estimating the covariates' effects")
    groups = data.groups if run.data.within is None else run.data.within
    try:
        effects = covariate_effects(
            model, data.X, data.y, covariates=data.covariates, groups=groups
        )
    except (ValueError, MemoryError) as error:
        warn(f"The covariates' effects have no intervals. {error}")
        return described
    return with_intervals(described, effects)


def _strata(run: Run) -> Any:
    """Return the groups, told apart by subject: two people's first runs are not one."""
    groups = run.data.groups
    if run.data.within is None or groups is None:
        return groups if run.data.within is None else run.data.within
    return np.strings.add(np.strings.add(run.data.within, "/"), groups.astype(str))


def _stability(run: Run, model: BaseEstimator, n_resamples: int) -> partial[Any] | None:
    """Return the resampling that the report will run, if it was asked for."""
    if not n_resamples:
        return None
    return partial(
        multiway.inspection.stability,
        model,
        run.data.X,
        run.data.y,
        groups=run.data.groups,
        covariates=run.data.covariates,
        n_resamples=n_resamples,
        random_state=run.validation.seed,
        n_jobs=run.validation.jobs,
    )
