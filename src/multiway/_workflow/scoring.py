"""The held-out score of a run's model beside its baselines, and the test of that score."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import BaseEstimator

import multiway
from multiway._base.warnings import warn
from multiway._evaluation.baselines import NO_FLAT_MODELS, suits_flat_models
from multiway._evaluation.comparison import Comparison
from multiway._evaluation.evaluation import Evaluation
from multiway._workflow import log, verbosity
from multiway._workflow.choices import ModelChoice
from multiway._workflow.records import Record, held_out, score_record
from multiway._workflow.study import Run

# Predicting the mean has an R squared below this only if the folds' targets differ a lot.
_DRIFT = -1 / 3


@dataclass(frozen=True)
class Shuffles:
    """How many permutations test the score, as in `evaluate`."""

    count: int = 0
    refit_all: bool = False

    def __post_init__(self) -> None:
        if self.refit_all and not self.count:
            raise ValueError("--refit-all has no effect without --permutations.")


@dataclass(frozen=True)
class Scored:
    """A comparison, and the model in it that the user asked for."""

    comparison: Comparison
    model: str
    evaluation: Evaluation | None

    def record(self) -> Record:
        return score_record(self.comparison, self.model, self.evaluation)


def beside_baselines(run: Run, choice: ModelChoice, estimator: BaseEstimator) -> Scored:
    """Score the estimator and the baselines, which weight the classes as it does."""
    log.info("Scoring on held-out folds, tuning anew within each")
    class_weight = choice.parameters.get("class_weight")
    if class_weight and run.validation.scoring is None:
        run = replace(run, validation=replace(run.validation, scoring="balanced_accuracy"))
    baselines = ["covariates", "chance"] if run.data.covariates else ["chance"]
    if suits_flat_models(run.data.X):
        baselines.insert(0, "flat")
    else:
        warn(NO_FLAT_MODELS)
    models = [(choice.family, estimator), *baselines]
    result = nested_scores(run, models=models, class_weight=class_weight)
    return Scored(result, choice.family, held_out(result, choice.family))


def tested(run: Run, scored: Scored, shuffles: Shuffles) -> Scored:
    """Add the p-value. Only the shuffles are fitted: the true labels' folds are there already."""
    log.info(f"Testing the score against {shuffles.count} shuffles of the labels")
    found = scored.comparison.evaluation(
        scored.model,
        run.data.X,
        permutations=shuffles.count,
        refit_all=shuffles.refit_all,
        random_state=run.validation.seed,
        n_jobs=run.validation.jobs,
        verbose=verbosity(),
    )
    notes = tuple(note.replace("refit_all=True", "--refit-all") for note in found.notes)
    return replace(scored, evaluation=replace(found, notes=notes))


def nested_scores(run: Run, **options: Any) -> Comparison:
    """Score models on folds that neither their tuning nor the transformers have seen."""
    data, validation = run.data, run.validation
    X: Any = data.X
    result = multiway.compare(
        X,
        data.y,
        groups=data.groups,
        covariates=data.covariates,
        task=data.task,
        preprocessing=run.steps,
        cv=validation.folds,
        inner_cv=validation.inner_folds,
        scoring=validation.scoring,
        within=run.data.within,
        n_jobs=validation.jobs,
        verbose=verbosity(),
        **options,
    )
    in_blocks = data.groups is None and not validation.shuffle
    chance = result.scores[result.models.index("chance")] if "chance" in result.models else None
    if in_blocks and result.scoring == "r2" and chance is not None and chance.mean() < _DRIFT:
        warn(
            "The target drifts along the rows, and folds are blocks of consecutive rows, so even "
            "the mean predicts badly. That is fair if the rows are in time order; if they are "
            "merely sorted, add --shuffle."
        )
    return result
