"""Scoring any estimator at each position: the plain loop, and what a quicker way must give."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from multiway._base.progress import Progress
from multiway._base.types import Floats, Values
from multiway._base.warnings import recorded
from multiway._estimators.pipelines import steps_of, unwrap
from multiway._evaluation.along.batch import Batch
from multiway._evaluation.along.windows import Windows
from multiway._evaluation.contenders import without_X
from multiway._evaluation.cross_validation import CrossValidation
from multiway._evaluation.held_out import CHANCE, Contender, HeldOutPredictions, note_of
from multiway._evaluation.judge import Judge, score_of_part
from multiway._evaluation.metrics import BEST_AT_TRUTH, Metric, metric_of
from multiway._evaluation.people import People
from multiway._fitting.task import CONCORDANCE


class Scores(NamedTuple):
    """Each array has the positions, or pairs of them, on its last axes."""

    values: Floats
    low: Floats
    high: Floats
    by_subject: Floats
    """With the subjects first."""
    effects: Floats
    """The same, by the measure that is tested."""

    @classmethod
    def joined(cls, parts: Iterable[Scores], shape: Sequence[int]) -> Scores:
        arrays = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        return cls(*(array.reshape(*array.shape[:-1], *shape) for array in arrays))

    def diagonal(self) -> Scores:
        return Scores(*(np.linalg.diagonal(array).copy() for array in self))


class Baseline(NamedTuple):
    """What is scored without X: by the covariates and the offset, or else by chance."""

    chance: float
    score: float
    effects: Floats


@dataclass
class Decoder:
    """Fits a clone of the estimator to each position of each fold."""

    validation: CrossValidation
    estimator: Any
    windows: Windows
    people: People | None
    generalise: bool
    _warned: Counter[str] = field(default_factory=Counter)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.windows.size,) * (1 + self.generalise)

    @property
    def judge(self) -> Judge:
        return Judge(self.validation, Contender(self.estimator))

    @cached_property
    def tested(self) -> Metric | None:
        """The measure of a subject's effect. By others, such as F1, noise beats any constant."""
        scoring = self.validation.scoring
        if scoring not in (*BEST_AT_TRUTH, CONCORDANCE):
            scoring = self.validation.with_default_for([self.judge.contender]).scoring
        return metric_of(scoring)

    def fit_notes(self) -> list[str]:
        """Return the warnings of the fits, in brief."""
        size = self.windows.size
        return [f"At {count} of {size} positions: {note}" for note, count in self._warned.items()]

    def describe(self) -> str:
        return f"a {type(unwrap(self.estimator)[1]).__name__}"

    def scores(self) -> Scores:
        shown = bool(self.validation.verbose)
        parts = []
        with Progress(self.windows.size, "Positions", show=shown, unit="position") as bar:
            for row in self._rows(self.validation):
                parts += [self.measure(held, self.judge.metric) for held in row]
                notes = map(note_of, row[0].warnings)
                self._warned.update(dict.fromkeys(filter(None, notes), 1))
                bar.advance()
        return Scores.joined(parts, self.shape)

    def baseline(self) -> Baseline:
        blind = replace(self.validation.without_samples(), preprocessing=None, verbose=0)
        judge, metric, tested = self.judge, self.judge.metric, self.tested
        has_terms = bool(blind.observed.info.covariates.alone)
        contender = without_X(blind.observed, unwrap(self.estimator)[1]) if has_terms else CHANCE
        with recorded():
            (held,) = blind.run([contender], "")
        chance = (
            judge.score(held, metric.of_constant()) if metric else judge.lead(held, None).chance
        )
        if has_terms:
            return Baseline(chance, judge.score(held, metric), self._by_subject(held, tested))
        return Baseline(chance, chance, self._by_subject(held, tested and tested.of_constant()))

    def statistics(self, labellings: Sequence[Values], scores: Scores) -> Floats:
        """Return `(labellings, parts, *shape)`, which is higher where X tells more.

        The first labelling is the true one, with these `scores`. The parts are the subjects, if
        there are several, and else there is one.
        """
        is_by_subject = self.people is not None and len(self.people) > 1
        results = [scores.effects if is_by_subject else scores.values[None]]
        shown, judge = bool(self.validation.verbose), self.judge
        with Progress(len(labellings) - 1, "Permutations", show=shown, unit="shuffle") as bar:
            for y in labellings[1:]:
                with recorded():
                    cells: Any = [
                        self._by_subject(held, self.tested)
                        if is_by_subject
                        else [judge.score(held, judge.metric)]
                        for row in self._rows(self.validation.with_targets(y))
                        for held in row
                    ]
                results.append(np.reshape(np.transpose(cells), (-1, *self.shape)))
                bar.advance()
        return np.nan_to_num(results)

    def measure(self, held: HeldOutPredictions, metric: Metric | None) -> Scores:
        """Score one position's predictions, or a batch of them, as `evaluate` does."""
        lead = self.judge.lead(held, metric)
        values, low, high = map(np.atleast_1d, (lead.value, *lead.interval))
        by_subject = effects = self._by_subject(held, metric).reshape(-1, len(values))
        if not isinstance(held.predictions, Batch):
            effects = self._by_subject(held, self.tested).reshape(-1, 1)
        return Scores(values, low, high, by_subject, effects)

    def _by_subject(self, held: HeldOutPredictions, metric: Metric | None) -> Floats:
        if self.people is None:
            return np.empty(0)
        codes = self.people.codes[held.rows]
        parts = (np.flatnonzero(codes == subject) for subject in range(len(self.people)))
        scores = [score_of_part(held, rows, metric) if len(rows) else np.nan for rows in parts]
        return np.array(np.broadcast_arrays(*scores))

    def _rows(self, validation: CrossValidation) -> Iterator[list[HeldOutPredictions]]:
        """Yield what each position's models say there or, to generalise, at every position."""
        folds = list(map(validation.preprocess, validation.splits))
        validation = replace(validation, splits=folds, preprocessing=None, verbose=0)
        first = steps_of(self.estimator)[0]
        # Other libraries' steps may want a matrix for each sample, as ours do.
        is_scikit = type(first).__module__.startswith("sklearn.")
        flatten = is_scikit and not isinstance(first, FunctionTransformer)
        views = [partial(self.windows.at, k, flatten=flatten) for k in range(self.windows.size)]
        for view in views:
            others = views if self.generalise else ()
            yield validation.run([Contender(self.estimator, view=view, test_views=others)], "")
