"""The one definition of a score: from held-out predictions to an evaluation and to its tests."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from multiway._base.names import first_few
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import NoSignalWarning
from multiway._data.ids import sample_ids
from multiway._evaluation.cross_validation import CrossValidation, subjects
from multiway._evaluation.formatting import adjusted_note, at_chance_note, metric_name
from multiway._evaluation.held_out import CHANCE, Contender, FoldScorer, HeldOutPredictions, note_of
from multiway._evaluation.intervals import quantile
from multiway._evaluation.measures import Measure, mean_measure, measure
from multiway._evaluation.metrics import Metric, Predictions, metric_of, r2_of, usual_metrics
from multiway._evaluation.results import Evaluation, GroupScore
from multiway._fitting.task import SURVIVAL

_FEW_GROUPS = 5
_FEWEST_BLOCKS = 10
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Judge:
    """Scores one model's held-out predictions, whether of the true labels or of shuffled ones."""

    validation: CrossValidation
    contender: Contender
    target: int | None = None
    """One of several, to be judged alone by its R squared."""

    @cached_property
    def metric(self) -> Metric | None:
        """None if the scoring needs the model itself. The score is then the mean over the folds."""
        return metric_of(self.validation.scoring) if self.target is None else r2_of(self.target)

    def score(self, held: HeldOutPredictions, metric: Metric | None) -> float:
        if metric is None:
            return float(np.nanmean(held.scores))
        scores = [metric(part) for part in _where_defined(metric, self._by_subject(held))]
        return float(np.mean(scores))

    def lead(self, held: HeldOutPredictions, metric: Metric | None) -> Measure:
        """Return the score with its interval and its chance level."""
        return self._over_folds(held) if metric is None else self._measure(held, metric)

    def evaluation(self, held: HeldOutPredictions) -> Evaluation:
        observed, scoring = self.validation.observed, self.validation.scoring
        name = scoring if isinstance(scoring, str) else "score"
        main = self.lead(held, self.metric)
        if np.isnan(main.value):
            doubt = "Are there too few events?" if observed.task == SURVIVAL else "Is y constant?"
            raise ValueError(f"The {name} is undefined (NaN) on the held-out samples. {doubt}")
        if self.contender.is_chance:
            main = replace(main, value=main.chance)
        pooled = held.predictions
        measures = {key: self._measure(held, m) for key, m in usual_metrics(pooled).items()}
        by_group = self._by_group(held)
        held_out, first = np.unique(held.rows, return_index=True)
        folds = np.full(len(observed.y), -1)
        folds[held_out] = held.folds[first]

        def in_order(values: Values | None, missing: object = np.nan) -> Any:
            """Give each sample its first prediction."""
            if values is None or len(held_out) == len(folds):
                return None if values is None else values[first]
            whole = np.full((len(folds), *values.shape[1:]), missing)
            whole[held_out] = values[first]
            return whole

        shape = (len(folds), *(observed.target_shape or observed.y.shape[1:]))
        predictions = in_order(pooled.values, None if observed.task.has_classes else np.nan)
        # One fold's tuning may find no signal where the score of all the folds does.
        warned = (each for each in held.warnings if not isinstance(each, NoSignalWarning))
        fit_notes = tuple(dict.fromkeys(filter(None, map(note_of, warned))))
        notes = self._notes(name, main, pooled, by_group, len(folds) - len(held_out))
        ranks = zip(*(trial.ranks or () for trial in held.trials), strict=False)
        return Evaluation(
            score=main.value,
            interval=main.interval,
            interval_over=self._evidence(held),
            chance=main.chance,
            task=observed.task.name,
            scoring=name,
            measures=measures,
            by_group=by_group,
            by_view={
                key: GroupScore(self.score(alone, self.metric), len(np.unique(alone.rows)))
                for key, alone in held.of_views(observed).items()
            },
            fold_scores=held.scores,
            seconds=np.array([trial.seconds for trial in held.trials]),
            ranks=tuple(map(statistics.median_low, ranks)) or None,
            y=observed.y.reshape(shape),
            predictions=predictions.reshape(shape),
            probabilities=in_order(pooled.probabilities),
            decisions=in_order(pooled.decisions),
            classes=pooled.classes,
            groups=observed.info.grouping.groups,
            grouping=observed.info.grouping.reason,
            within=observed.info.within,
            ids=sample_ids(observed.X.labelling.metadata),
            folds=folds,
            is_levelled=any(fold.is_levelled for fold in held.splits),
            without_X=observed.info.covariates.alone,
            notes=(*notes, *fit_notes),
            fit_notes=fit_notes,
        )

    def contributions(self, held: HeldOutPredictions) -> Floats:
        """Return what each subject, or else each fold, adds to the score, as a score of its own.

        A fold's is its jackknife pseudo-value. For an accuracy that is the fold's own accuracy, but
        unlike a fold's R squared or AUC it measures the same thing as the score of all the folds.
        """
        if len(self._by_subject(held)) > 1:
            return np.array([group.score for group in self._by_group(held).values()])
        if self.metric is None or len(held.splits) == 1:
            return held.scores
        metric = self.metric.of_constant() if self.contender.is_chance else self.metric
        # A jackknife of very small parts misjudges scores that move in steps, such as a median.
        # So many small folds are joined into blocks of about the root of the number of samples.
        size = math.isqrt(len(self.validation.observed.y))
        count = min(len(held.splits), max(_FEWEST_BLOCKS, len(held.rows) // size))
        blocks = held.folds % count
        others = (held.predictions.take(np.flatnonzero(blocks != k)) for k in range(count))
        without_each = np.array(list(map(metric, others)))
        return np.asarray(count * metric(held.predictions) - (count - 1) * without_each)

    def _by_subject(self, held: HeldOutPredictions) -> list[Predictions]:
        within = self.validation.observed.info.within
        parts = subjects(None if within is None else within[held.rows], len(held.rows))
        return [held.predictions.take(rows) for rows in parts]

    def _measure(self, held: HeldOutPredictions, metric: Metric) -> Measure:
        by_subject = self._by_subject(held)
        if len(by_subject) > 1:
            return mean_measure(metric, _where_defined(metric, by_subject))
        groups = self.validation.observed.info.groups
        clusters = held.rows if groups is None else groups[held.rows]
        if self._evidence(held) == "folds":
            clusters = held.folds
        # Holding a sample out again adds no trials.
        repeats = len(held.rows) / len(np.unique(held.rows))
        return measure(metric, held.predictions, clusters, held.folds, repeats)

    def _evidence(self, held: HeldOutPredictions) -> str:
        """Name the independent pieces that an interval rests on."""
        info = self.validation.observed.info
        if len(self._by_subject(held)) > 1:
            return "subjects"
        # Neighbours share their errors, so only whole folds are separate evidence.
        if info.grouping.is_series and info.grouping.groups is None and len(held.splits) > 1:
            return "folds"
        return "samples" if info.groups is None else "groups"

    def _over_folds(self, held: HeldOutPredictions) -> Measure:
        """Return the folds' mean, with the corrected interval of Nadeau and Bengio (2003)."""
        scores = held.scores[~np.isnan(held.scores)]
        if not len(scores):
            return Measure(np.nan, (np.nan, np.nan), np.nan)
        mean, half = float(scores.mean()), np.nan
        if len(scores) > 1:
            variance = (1 / len(scores) + _test_share(self.validation)) * scores.var(ddof=1)
            half = float(quantile(len(scores)) * np.sqrt(variance))
        return Measure(mean, (mean - half, mean + half), self._chance_over_folds())

    def _chance_over_folds(self) -> float:
        validation, scores = self.validation, []
        # A scoring function may ask of a model what a constant cannot give.
        with suppress(AttributeError, TypeError, ValueError):
            scorer = FoldScorer(CHANCE, validation.observed, validation.scoring)
            (trials,) = scorer.trials(validation.splits)
            scores = [trial.score for trial in trials if not np.isnan(trial.score)]
        return statistics.fmean(scores) if scores else np.nan

    def _by_group(self, held: HeldOutPredictions) -> dict[Any, GroupScore]:
        info = self.validation.observed.info
        labels = info.grouping.groups if info.within is None else info.within
        if labels is None:
            return {}
        by_group, labels = {}, labels[held.rows]
        for rows in subjects(labels, len(labels)):
            score = float(score_of_part(held, rows, self.metric))
            by_group[labels[rows].tolist()[0]] = GroupScore(score, len(np.unique(held.rows[rows])))
        return by_group

    def _notes(
        self,
        name: str,
        main: Measure,
        pooled: Predictions,
        by_group: dict[Any, GroupScore],
        n_unseen: int,
    ) -> list[str]:
        observed, notes = self.validation.observed, []
        strays = [label for label in pooled.strays if label in pooled.y]
        if strays:
            notes.append(
                f"Class {first_few(map(repr, strays))} is so rare that only accuracy counts it."
            )
        if main.value <= main.chance:
            notes.append(at_chance_note(name))
        covariates = observed.info.covariates
        if covariates.alone and not self.contender.is_chance:
            notes.append(adjusted_note(covariates.alone))
        if not (covariates.is_complete.all() or self.contender.is_chance):
            notes.append(
                f"{np.sum(~covariates.is_complete)} samples lack a covariate, and get its mean in "
                "each training part. What X adds includes whatever it tells of those values."
            )
        n_groups, kind = len(by_group), "groups"
        if observed.info.within is not None:
            unscored = [subject for subject, row in by_group.items() if np.isnan(row.score)]
            n_groups, kind = n_groups - len(unscored), "subjects"
            if unscored:
                notes.append(
                    f"The score leaves out the subjects whose own {metric_name(name)} is "
                    f"undefined, as for a constant target: {first_few(unscored)}."
                )
        if 1 < n_groups < _FEW_GROUPS:
            notes.append(f"The interval rests on only {n_groups} {kind}, so it is wide.")
        notes += self.validation.notes
        if main.value > main.chance:
            notes[:0] = observed.info.grouping.cautions
        if n_unseen and not self.validation.notes:
            notes.append(f"{n_unseen} samples were never held out, and have no prediction.")
        return notes


def score_of_part(held: HeldOutPredictions, rows: Indices, metric: Metric | None) -> Floats:
    """Score some of the held-out predictions, such as those of one group."""
    if metric is not None:
        return metric(held.predictions.take(rows))
    # Only folds have scores then, so a group needs folds to itself.
    folds = np.unique(held.folds[rows])
    is_alone = np.isin(held.folds, folds).sum() == len(rows)
    return np.asarray(held.scores[folds].mean() if is_alone else np.nan)


def p_values_against(
    place: int,
    validation: CrossValidation,
    scores: Sequence[float],
    contributions: Sequence[Floats],
) -> Floats:
    """Test each model's score against that in a place, by a paired t-test of their contributions.

    Folds share training samples, for which Nadeau and Bengio (2003) enlarge the variance. Subjects
    with models of their own share none.
    """
    parts = np.array(contributions)
    differences = (parts[place] - parts)[:, ~np.isnan(parts).any(axis=0)]
    n_parts = differences.shape[1]
    if n_parts < 2:
        return np.full(len(scores), np.nan)
    gaps = np.abs(scores[place] - np.array(scores))
    variance = differences.var(axis=1, ddof=1)
    # Small parts often differ by just the same count of samples, which is no sign of certainty.
    # They get the least variance that such a count can have.
    part_size = sum(len(fold.validation) for fold in validation.splits) / parts.shape[1]
    is_level = variance <= (_ROUNDING * gaps) ** 2
    variance = np.where(is_level, np.maximum(gaps * (1 - gaps), 0) / part_size, variance)
    n_subjects = len(subjects(validation.observed.info.within, len(validation.observed.y)))
    folds_per_part = len(validation.splits) / parts.shape[1]
    overlap = folds_per_part * _test_share(validation) if n_subjects == 1 else 0.0
    error = np.sqrt((1 / n_parts + overlap) * variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gaps == 0, 1.0, 2 * stats.t.sf(gaps / error, n_parts - 1))


def _where_defined(metric: Metric, subjects: list[Predictions]) -> list[Predictions]:
    """Leave out the subjects that have no score, unless none has one."""
    return [part for part in subjects if not np.isnan(metric(part)).all()] or subjects


def _test_share(validation: CrossValidation) -> float:
    """Return the size of a fold's held-out part over that of its training part."""
    return statistics.fmean(len(fold.validation) / len(fold.train) for fold in validation.splits)
