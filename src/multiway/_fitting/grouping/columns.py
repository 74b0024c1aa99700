"""The column of groups that nobody named, and columns that could stand in for the target."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from multiway._base.types import Floats, Indices, Values
from multiway._data.columns import is_missing
from multiway._data.labelled import EPOCH_LENGTH
from multiway._fitting.grouping import sets
from multiway._fitting.task import Task

_NUMBERED = r"s?([ _.-]?(id|no|nr|num|number|code|name))?"
_PEOPLE = "participant|subject|subj|sub|patient|person|individual|volunteer|speaker|donor|animal"
_SUBJECT = re.compile(f"({_PEOPLE}){_NUMBERED}|id")
_GROUP = re.compile(f"group{_NUMBERED}")
# With few values, these hold a diagnosis or a treatment.
_DOUBTFUL = ("group", "patient", "donor", "animal", "id")
_FEW_VALUES = 4
_RECORDING = re.compile("recording")
_SESSION = re.compile(f"(session|ses|run){_NUMBERED}")
_BATCH = re.compile(
    f"(site|centre|center|scanner|instrument|batch|plate|day|date|session|run|recording){_NUMBERED}"
)
# These describe an event, and not where its epoch comes from.
_OF_EVENTS = ("event", "value", "trial_type", "duration", "onset", "task", EPOCH_LENGTH)
_MISSING = ("", "n/a", "na", "nan")
# A table has many columns, so each must be this unlikely by chance.
_CHANCE = 1e-3
_SHUFFLES = 99
_MOST_BATCHES = 50
_MOST_TESTED = 1000


class GroupColumn(NamedTuple):
    name: str
    labels: Values
    why: str = ""


@dataclass(frozen=True)
class UnusedColumns:
    """What is known of each sample beside its target, as far as its values repeat."""

    labels: dict[str, Values]
    codes: dict[str, Indices]
    y: Values
    task: Task
    subjects: Indices
    """Those that have models of their own; all 0 if there are none."""

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Values],
        y: Values,
        task: Task,
        within: Values | None,
        used: Collection[str] = (),
    ) -> UnusedColumns:
        subjects = np.zeros(len(y), np.intp) if within is None else sets.codes_of(within)
        labels, codes = {}, {}
        for name, column in columns.items():
            if name in used or name.casefold() in _OF_EVENTS or np.shape(column) != (len(y),):
                continue
            filled = _without_gaps(column)
            code = sets.codes_of(filled)
            is_target = y.ndim == 1 and np.array_equal(filled.astype(str), y.astype(str))
            if not (is_target or sets.is_nested(subjects, code)):
                labels[name], codes[name] = filled, code
        return cls(labels, codes, y, task, subjects)

    def groups(self) -> GroupColumn | None:
        """Return the column whose samples are most surely related, if there is one."""
        return self._of_people() or self._of_specimens() or self._of_recordings()

    def _named(self, pattern: re.Pattern[str]) -> list[str]:
        return [
            name
            for name, codes in self.codes.items()
            if pattern.fullmatch(name.casefold().strip())
            and (name.casefold() not in _DOUBTFUL or sets.count(codes) > _FEW_VALUES)
        ]

    def _repeats(self, codes: Indices) -> bool:
        return sets.count(sets.crossed(self.subjects, codes)) < len(codes)

    def _can_hold_out(self, codes: Indices) -> bool:
        classes = sets.codes_of(self.y) if self.task.has_classes else np.zeros_like(codes)
        return self._repeats(codes) and sets.can_hold_out(
            codes, sets.crossed(self.subjects, classes)
        )

    def _of_people(self) -> GroupColumn | None:
        for name in (*self._named(_SUBJECT), *self._named(_GROUP)):
            if self._repeats(self.codes[name]):
                why = "as the column's name suggests"
                is_person = _SUBJECT.fullmatch(name.casefold().strip())
                if is_person and not sets.is_nested(self.codes[name], sets.codes_of(self.y)):
                    why = f"so the score is for new people (--within {name} fits each alone)"
                return GroupColumn(name, self.labels[name], why)
        return None

    def _of_specimens(self) -> GroupColumn | None:
        """Take the coarsest column that never spans two targets, beyond what chance explains."""
        targets = sets.codes_of(self.y)
        fewest = sets.count(targets) if self.task.has_classes else _FEW_VALUES
        for name, codes in sorted(self.codes.items(), key=lambda item: sets.count(item[1])):
            chance = sets.agreement(targets) ** (len(codes) - sets.count(codes))
            is_nested = chance < 50 * _CHANCE and sets.is_nested(codes, targets)
            is_sure = chance < _CHANCE or 2 * sets.count(codes) <= len(codes)
            if is_nested and is_sure and sets.count(codes) > fewest and self._can_hold_out(codes):
                return GroupColumn(name, self.labels[name], "since each has one target")
        return None

    def _of_recordings(self) -> GroupColumn | None:
        names = self._named(_RECORDING)
        # A session that different people share is no recording.
        if not names and not self._named(_SUBJECT):
            names = self._named(_SESSION)
        if not names:
            return None
        labels = self.labels[names[0]]
        if len(names) > 1:
            rows = zip(*(self.labels[name] for name in names), strict=True)
            labels = np.array(["/".join(map(str, row)) for row in rows])
        if not self._can_hold_out(sets.codes_of(labels)):
            return None
        return GroupColumn(",".join(names), labels, "since the samples of each are alike")

    def confounds(self, points: Floats, groups: Values | None) -> list[str]:
        """Name the columns of categories that predict the target, and that X predicts."""
        units = np.arange(len(points)) if groups is None else sets.codes_of(groups)
        names, people = [], self._named(_SUBJECT)
        for name, codes in self.codes.items():
            if sets.is_nested(codes, units):
                continue
            if name in people and sets.is_nested(codes, sets.codes_of(self.y)):
                # X always tells people apart.
                names.append(name)
                continue
            if sets.count(codes) > min(_MOST_BATCHES, len(codes) // 3):
                continue
            # The samples of a group are one piece of evidence, as far as they agree.
            alike = sets.crossed(units, sets.crossed(codes, sets.codes_of(self.y)))
            rows = np.random.default_rng(0).permutation(np.unique(alike, return_index=True)[1])
            rows = rows[:_MOST_TESTED]
            targets = self.task.columns(self.y[rows], self.task.classes(self.y))
            categories = np.eye(sets.count(codes))[codes[rows]]
            if not _predicts(categories, targets):
                continue
            beyond = _residuals(categories, targets)
            if np.allclose(beyond, 0):
                # X cannot show whether this is the target by another name, or each class's site.
                names += [name] if _BATCH.fullmatch(name.casefold().strip()) else []
            elif _are_related(beyond, _residuals(points[rows], targets)):
                names.append(name)
        return names


def _without_gaps(column: Values) -> Values:
    """Give each sample without a value one of its own."""
    values = np.asarray(column)
    gaps = [is_missing(cell) or str(cell).casefold() in _MISSING for cell in values.tolist()]
    if not any(gaps):
        return values.astype(str) if values.dtype == object else values
    return np.where(gaps, [f"sample {row + 1}" for row in range(len(gaps))], values.astype(str))


def _residuals(values: Floats, terms: Floats) -> Floats:
    terms = np.column_stack([np.ones(len(terms)), terms - terms.mean(axis=0)])
    return np.asarray(values - terms @ np.linalg.lstsq(terms, values)[0])


def _predicts(categories: Floats, targets: Floats) -> bool:
    """Test by an analysis of variance of each target."""
    n_samples, n_categories = len(categories), int(categories.any(axis=0).sum())
    if not 1 < n_categories < n_samples:
        return False
    total = np.sum((targets - targets.mean(axis=0)) ** 2, axis=0)
    left = np.sum(_residuals(targets, categories) ** 2, axis=0) + 1e-12 * total + 1e-300
    between, inside = n_categories - 1, n_samples - n_categories
    ratio = np.maximum(total - left, 0) / between / (left / inside)
    return bool(fdtrc(between, inside, ratio).min() * targets.shape[1] < 10 * _CHANCE)


def _are_related(categories: Floats, points: Floats) -> bool:
    """Tell whether their covariance is larger than for every one of some shuffles."""
    points = points / (np.linalg.norm(points, axis=0) + 1e-300)
    random = np.random.default_rng(0)
    shuffles = (random.permutation(categories) for _ in range(_SHUFFLES))
    true = np.linalg.norm(categories.T @ points)
    return all(np.linalg.norm(shuffled.T @ points) < true for shuffled in shuffles)
