"""The record's section on the score, from an evaluation or a comparison."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from multiway._evaluation.along.result import EvaluationAlong, answers
from multiway._evaluation.results import (
    Comparison,
    Evaluation,
    fold_statistics,
    model_scores,
    warning_notes,
)
from multiway._fitting.task import are_unequal
from multiway._report.record import Along, DominantError, GroupRow, Origins, Rival, Score, ViewScore

# Among fewer samples, one often makes most of the error by chance.
_FEW_SAMPLES = 20
# Such a sample is worth a look if its error alone takes this much from R squared.
_NOTABLE = 0.05
# Rare classes count as neglected if they are predicted for under this share of their number.
_NEGLECT = 0.25


def of_evaluation(evaluation: Evaluation, origins: Origins) -> Score:
    mean, std = fold_statistics(evaluation)
    score = Score(
        metric=evaluation.scoring,
        model="model",
        value=evaluation.score,
        interval=evaluation.interval,
        interval_over=evaluation.interval_over,
        chance=evaluation.chance,
        n_folds=len(evaluation.fold_scores),
        mean=mean,
        std=std,
        p_value=evaluation.p_value,
        smallest_p=evaluation.smallest_p,
        n_permutations=evaluation.n_permutations,
        test=evaluation.test,
        measures=evaluation.measures,
        is_levelled=evaluation.is_levelled,
        within_subjects=evaluation.within is not None,
        by_group=[
            GroupRow(group=group, score=value, n_samples=count)
            for group, (value, count) in evaluation.by_group.items()
        ],
        by_view=[
            ViewScore(block=block, view=view, score=value, n_samples=count)
            for (block, view), (value, count) in evaluation.by_view.items()
        ],
        cautions=list(evaluation.notes),
        without_X=evaluation.without_X or Score.without_X,
    )
    if evaluation.task == "survival":
        return score
    if evaluation.classes is None:
        return replace(score, dominant_errors=_dominant_errors(evaluation, origins))
    if are_unequal(evaluation.y):
        return replace(score, unequal_classes=True, commonest_prediction=_neglect(evaluation))
    return score


def of_comparison(
    comparison: Comparison, model: str, origins: Origins, *, n_candidates: int = 0
) -> Score:
    """Describe one of the models, with the others beside it."""
    others = {name: other for name, other in comparison.evaluations.items() if name != model}
    score = of_evaluation(comparison.evaluations[model], origins)
    p_values = comparison.paired_p_values[comparison.models.index(model)].tolist()
    return replace(
        score,
        model=model,
        against={
            name: p for name, p in zip(comparison.models, p_values, strict=True) if name != model
        },
        rivals_by_target=_rivals_by_target(comparison, model),
        paired_over="subjects" if score.interval_over == "subjects" else "folds",
        models=model_scores(comparison),
        notes=[*comparison.left_out, *warning_notes(others)],
        n_candidates=n_candidates,
    )


def _rivals_by_target(comparison: Comparison, model: str) -> list[list[Rival]]:
    if comparison.target_p_values is None:
        return []
    by_target = []
    for k, p_values in enumerate(comparison.target_p_values[:, comparison.models.index(model)]):
        rivals = []
        for name, p_value in zip(comparison.models, p_values.tolist(), strict=True):
            r2 = comparison.evaluations[name].measures["r2"]
            value, low, high = (float(each[k]) for each in (r2.value, *r2.interval))
            rivals.append(Rival(model=name, value=value, interval=(low, high), p_value=p_value))
        by_target.append([rival for rival in rivals if rival.model not in (model, "chance")])
    return by_target


def of_along(result: EvaluationAlong) -> Along:
    curve, axis = result.curve, result.axis
    return Along(
        mode=str(axis.name),
        unit=axis.unit,
        metric=curve.scoring,
        positions=list(range(len(curve.scores))) if axis.labels is None else axis.labels.tolist(),
        scores=curve.scores.tolist(),
        intervals=list(map(tuple, curve.intervals.tolist())),
        p_values=None if curve.p_values is None else curve.p_values.tolist(),
        chance=curve.chance,
        baseline=curve.baseline,
        width=curve.width,
        model=curve.model,
        is_ordered=curve.is_ordered,
        across_subjects=curve.across_subjects,
        answers=answers(result),
        test=curve.test,
        test_of_pairs=None if result is curve else result.test,
        is_generalised=result is not curve,
        notes=list(result.notes),
    )


def _dominant_errors(evaluation: Evaluation, origins: Origins) -> list[DominantError]:
    (held_out,) = np.nonzero(evaluation.folds >= 0)
    if len(held_out) < _FEW_SAMPLES:
        return []
    y = evaluation.y[held_out].reshape(len(held_out), -1).T
    predictions = evaluation.predictions[held_out].reshape(len(held_out), -1).T
    dominant = []
    for target, errors in enumerate((predictions - y) ** 2):
        worst = errors.argmax()
        others = np.delete(y[target], worst)
        is_most = 2 * errors[worst] > errors.sum()
        if is_most and np.ptp(others) and errors[worst] > _NOTABLE * len(errors) * y[target].var():
            dominant.append(
                DominantError.at(
                    held_out[worst],
                    origins,
                    target=target,
                    share=errors[worst] / errors.sum(),
                    r2_of_others=1 - np.delete(errors, worst).mean() / others.var(),
                )
            )
    return sorted(dominant, key=lambda error: -error.share)


def _neglect(evaluation: Evaluation) -> float | None:
    """Return how often the commonest class is predicted, if the others hardly ever are."""
    labels, counts = np.unique(evaluation.y, return_counts=True)
    share = np.mean(evaluation.predictions[evaluation.folds >= 0] == labels[counts.argmax()])
    return float(share) if 1 - share < _NEGLECT * (1 - counts.max() / counts.sum()) else None
