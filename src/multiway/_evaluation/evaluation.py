"""The result of evaluating one model, and how it follows from held-out predictions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from multiway._base.types import Floats, Indices, Shape, Values
from multiway._evaluation.held_out import FoldScorer, HeldOutPredictions, brief
from multiway._evaluation.intervals import quantile
from multiway._evaluation.measures import (
    Measure,
    are_unequal,
    mean_measure,
    measure,
    measures_table,
)
from multiway._evaluation.metrics import Metric, Predictions, metric_of, usual_metrics
from multiway._evaluation.procedure import subjects
from multiway._fitting.resampling import Fold
from multiway._fitting.scoring import Scoring

_FEW_GROUPS = 5


class GroupScore(NamedTuple):
    """A group's score, which is NaN if its samples do not define one, and their number."""

    score: float
    n_samples: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation:
    """How well a model predicts samples that it has not seen. It prints as a table.

    Attributes
    ----------
    score : float
        Of all the held-out predictions together; with `within`, the mean over the subjects. For a
        scoring function that needs the model itself, the mean of `fold_scores`.
    interval : (float, float)
        A 95% interval for the score on new groups, or with `within` for the mean over new subjects.
    chance : float
        The score of the best constant guess.
    task, scoring : str
    measures : dict of Measure
        "accuracy", "balanced_accuracy" and "roc_auc"; or "r2", "rmse" and "bias" for each target.
    by_group : dict of (score, n_samples)
        For each group or, with `within`, for each subject.
    fold_scores : ndarray of shape (n_folds,)
    y, predictions : ndarray of shape (n_samples, ...)
        In the samples' order. A sample that several folds hold out has its first prediction, and
        one that none does has NaN or None.
    probabilities, decisions : ndarray or None
        From `predict_proba` and `decision_function`, for `classes`.
    classes, groups, within : ndarray or None
    folds : ndarray of shape (n_samples,)
        The fold that made each prediction, or -1.
    p_value, smallest_p : float or None
        From the permutations, if there were any, and the least that they could have given.
    n_permutations : int
        Fewer than were asked for if there are no more, or to make equal blocks.
    null_scores : ndarray
        The scores of the shuffles that were refitted; empty if any refit was stopped early.
    test : str or None
        How the p-value was found, in words for a paper.
    notes : tuple of str
        What to know before quoting the score, and the warnings of the fits.

    Examples
    --------
    >>> from multiway import TraceNormRegressor, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> result = evaluate(TraceNormRegressor(), X, X[:, 0].sum(axis=1))
    >>> result.chance < result.interval[0] < result.score
    True
    """

    score: float
    interval: tuple[float, float]
    chance: float
    task: str
    scoring: str
    measures: dict[str, Measure]
    by_group: dict[Any, GroupScore]
    fold_scores: Floats
    y: Values
    predictions: Values
    probabilities: Floats | None
    decisions: Floats | None
    classes: Values | None
    groups: Values | None
    within: Values | None
    folds: Indices
    p_value: float | None
    smallest_p: float | None
    n_permutations: int
    null_scores: Floats
    test: str | None
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        head = f"{self.task.capitalize()} of {len(self.y)} samples"
        if self.by_group:
            count = len(self.by_group)
            head += f" in {count} groups" if self.within is None else f" within {count} subjects"
        own = Measure(self.score, self.interval, self.chance, self.p_value)
        several = self.task == "regression" and self.y[0].size > 1
        rows = {f"mean {self.scoring}" if several else self.scoring: own}
        rows |= {name: other for name, other in self.measures.items() if name not in rows}
        lines = [f"{head}, {len(self.fold_scores)} folds", measures_table(rows)]
        return "\n\n".join([*lines, "\n".join(filter(None, [self.test, *self.notes]))]).rstrip()


@dataclass(frozen=True)
class Judge:
    """Scores the held-out predictions of one set of samples, whatever their labels."""

    scoring: Scoring
    y: Values
    target_shape: Shape
    groups: Values | None
    within: Values | None
    is_adjusted: bool
    chance: float
    """A constant's mean score over the folds, if the scoring needs a model."""

    @classmethod
    def of(cls, scorer: FoldScorer, splits: Sequence[Fold]) -> Judge:
        observed, chance = scorer.observed, []
        if metric_of(scorer.scoring) is None:
            # A scoring function may ask of a model what a constant cannot give.
            with suppress(AttributeError, TypeError, ValueError):
                (trials,) = replace(scorer, estimator=None, view=None).trials(splits)
                chance = [trial.score for trial in trials if not np.isnan(trial.score)]
        return cls(
            scorer.scoring,
            observed.y,
            observed.target_shape,
            observed.info.groups,
            scorer.observed.info.within,
            bool(observed.info.covariates.levels),
            float(np.mean(chance)) if chance else np.nan,
        )

    def score(self, held: HeldOutPredictions, metric: Metric | None) -> float:
        if metric is None:
            return float(np.nanmean(held.scores))
        return float(np.mean([metric(part) for part in self._parts(held)]))

    def evaluation(self, held: HeldOutPredictions) -> Evaluation:
        pooled, metric = held.predictions, metric_of(self.scoring)
        measures = {name: self._measure(held, own) for name, own in usual_metrics(pooled).items()}
        main = self._over_folds(held) if metric is None else self._measure(held, metric)
        name = self.scoring if isinstance(self.scoring, str) else "score"
        if np.isnan(main.value):
            where = "" if self.within is None else " of some subject"
            raise ValueError(
                f"The {name} is undefined (NaN) on the held-out samples{where}. Is y constant?"
            )
        seen, first = np.unique(held.rows, return_index=True)
        folds = np.full(len(self.y), -1)
        folds[seen] = held.folds[first]

        def in_order(values: Values | None) -> Any:
            if values is None or len(seen) == len(folds):
                return None if values is None else values[first]
            is_label = values is pooled.values and pooled.classes is not None
            whole = np.full((len(folds), *values.shape[1:]), None if is_label else np.nan)
            whole[seen] = values[first]
            return whole

        shape = (len(folds), *(self.target_shape or self.y.shape[1:]))
        result = Evaluation(
            score=main.value,
            interval=main.interval,
            chance=main.chance,
            task="regression" if pooled.classes is None else "classification",
            scoring=name,
            measures=measures,
            by_group=self._by_group(held, metric),
            fold_scores=held.scores,
            y=self.y.reshape(shape),
            predictions=in_order(pooled.values).reshape(shape),
            probabilities=in_order(pooled.probabilities),
            decisions=in_order(pooled.decisions),
            classes=pooled.classes,
            groups=self.groups,
            within=self.within,
            folds=folds,
            p_value=None,
            smallest_p=None,
            n_permutations=0,
            null_scores=np.empty(0),
            test=None,
            notes=(),
        )
        warned = dict.fromkeys(
            f"{brief(each)}." for each in held.warnings if type(each) is not UndefinedMetricWarning
        )
        return replace(result, notes=(*self._notes(result), *warned))

    def _parts(self, held: HeldOutPredictions) -> list[Predictions]:
        within = None if self.within is None else self.within[held.rows]
        return [held.predictions.take(rows) for rows in subjects(within, len(held.rows))]

    def _measure(self, held: HeldOutPredictions, metric: Metric) -> Measure:
        if len(parts := self._parts(held)) > 1:
            return mean_measure(metric, parts)
        clusters = held.rows if self.groups is None else self.groups[held.rows]
        # Holding a sample out again adds no trials.
        repeats = len(held.rows) / len(np.unique(held.rows))
        return measure(metric, held.predictions, clusters, held.folds, repeats)

    def _over_folds(self, held: HeldOutPredictions) -> Measure:
        """Return the folds' mean, with the corrected interval of Nadeau and Bengio (2003)."""
        scores = held.scores[~np.isnan(held.scores)]
        if not len(scores):
            return Measure(np.nan, (np.nan, np.nan), np.nan)
        mean, half = float(scores.mean()), np.nan
        if len(scores) > 1:
            test_share = np.mean([len(own.validation) / len(own.train) for own in held.splits])
            variance = (1 / len(scores) + test_share) * scores.var(ddof=1)
            half = float(quantile(len(scores)) * np.sqrt(variance))
        return Measure(mean, (mean - half, mean + half), self.chance)

    def _by_group(self, held: HeldOutPredictions, metric: Metric | None) -> dict[Any, GroupScore]:
        labels = self.groups if self.within is None else self.within
        if labels is None:
            return {}
        found, labels = {}, labels[held.rows]
        for rows in subjects(labels, len(labels)):
            if metric is not None:
                score = float(metric(held.predictions.take(rows)))
            else:
                # Only folds have scores then, so a group needs folds to itself.
                own = np.unique(held.folds[rows])
                is_alone = np.isin(held.folds, own).sum() == len(rows)
                score = float(held.scores[own].mean()) if is_alone else np.nan
            found[labels[rows].tolist()[0]] = GroupScore(score, len(np.unique(held.rows[rows])))
        return found

    def _notes(self, result: Evaluation) -> list[str]:
        notes = []
        if result.classes is not None and are_unequal(self.y):
            share = result.measures["accuracy"].chance
            fitting = " or ".join(name for name in result.measures if name != "accuracy")
            notes.append(
                f"The classes are unequal: always guessing the commonest has an accuracy of "
                f"{share:.3f}. Go by {fitting}."
            )
        if result.score <= result.chance:
            notes.append(f"The {result.scoring} is no better than that of a constant guess.")
        if self.is_adjusted:
            notes.append(
                "The score includes what the covariates predict, and chance does not. "
                "Permutations, or a comparison with the covariates alone, tell whether X adds more."
            )
        if 1 < len(result.by_group) < _FEW_GROUPS:
            kind = "groups" if self.within is None else "subjects"
            notes.append(
                f"The interval rests on only {len(result.by_group)} {kind}, so it is wide."
            )
        if n_unseen := int(np.sum(result.folds < 0)):
            notes.append(f"{n_unseen} samples were never held out, and have no prediction.")
        return notes
