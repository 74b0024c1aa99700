"""The one function that decides which samples belong together, and its answer."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from shlex import quote
from typing import Any

import numpy as np

from multiway._base.types import Floats, Indices, Values
from multiway._data.ids import names_people
from multiway._fitting.grouping import sets
from multiway._fitting.grouping.columns import GroupColumn, UnusedColumns
from multiway._fitting.grouping.replicates import copies, replicates, share_targets, sketch
from multiway._fitting.grouping.timing import Timeline, has_trend, is_series, is_sorted, overlaps
from multiway._fitting.task import Task

NONE = "none"
"""As `groups`, the user's word that the samples are unrelated."""
INDEPENDENT = "independent"
"""A column by which X carries that word."""
NONE_FOUND = "none found"
_CLASSES_IN_TURN = "The classes were recorded one after the other"
_CLASSES_SORTED = "The classes come one after the other in the rows, and X drifts along them"
_NUMBERS_IN_TURN = "The rows are sorted by the target, and X drifts along them"


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which samples belong together. Each array has a row for each sample, or is None.

    *Groups* have names: people, runs, specimens. *Ties* are what the samples themselves show:
    copies, replicates, epochs that overlap, and long stretches of one class.
    """

    given: Values | None = None
    """The user's own groups, for their splitters and transformers."""
    groups: Values | None = None
    """Given or taken from a column, and joined where they share ties."""
    ties: Indices | None = None
    starts: Floats | None = None
    """As in `Timeline`, if any epochs overlap."""
    people: Values | None = None
    """Whose each sample is, joined where they share ties. A test of effects takes them as units."""
    names_people: bool = False
    """Whether those are known to be people, and are not only groups that may be."""
    is_series: bool = False
    """Whether neighbouring samples are alike, so that a shuffle must keep their order."""
    is_dealt: bool = False
    """Whether the rows are merely sorted by the target, so that blocks of them would not do."""
    groups_text: str = NONE_FOUND
    ties_text: tuple[str, ...] = ()
    """What the folds heed beside the groups, in clauses."""
    sequence: str | None = None
    """Why the order of recording could explain any result, if it could."""
    confounds: tuple[str, ...] = ()
    """The columns that could."""

    @property
    def reason(self) -> str:
        """What was decided, and why, in a line."""
        return "; ".join([self.groups_text, *self.ties_text])

    @property
    def doubts(self) -> list[str]:
        """What could explain a result beside the target, and cannot be settled from the data."""
        if self.sequence:
            return [f"{self.sequence}, so the result may show only a drift, and gets no p-value."]
        return [
            f"The column {name} predicts the target, and X predicts {name}, so the result may show "
            "only that."
            for name in self.confounds
        ]

    @property
    def cautions(self) -> list[str]:
        """The doubts, each with what the user can do about it."""
        if self.sequence:
            return [f"{self.doubts[0]} If that order is not the true one, give --groups none."]
        return [
            f"{doubt} Hold it out (--groups {name}) or adjust for it (--covariates {name})."
            for doubt, name in zip(self.doubts, map(quote, self.confounds), strict=True)
        ]

    @property
    def units(self) -> Values | None:
        """The pieces of evidence, which a fold, a shuffle or a resample takes whole."""
        return self.ties if self.groups is None else self.groups

    def __getitem__(self, rows: Indices) -> Grouping:
        fields = vars(self).items()
        parts: Any = {name: value[rows] for name, value in fields if isinstance(value, np.ndarray)}
        return replace(self, **parts)

    def untied(self, train: Indices, validation: Indices) -> Indices:
        """Return the training samples that are no ties of the held-out ones."""
        if self.ties is not None:
            train = train[~np.isin(self.ties[train], self.ties[validation])]
        if self.starts is not None:
            train = train[~overlaps(self.starts[train], self.starts[validation])]
        return train


UNGROUPED = Grouping()


def group_samples(
    X: Any,
    y: Values,
    task: Task,
    groups: Any,
    columns: Mapping[str, Values],
    *,
    within: Values | None = None,
    covariates: Collection[str] = (),
    has_splitter: bool = False,
) -> Grouping:
    """Decide from the user's `groups`, the `columns` that came with X, and X itself.

    `groups` are checked labels, a `GroupColumn`, None, or "none". The last overrules every
    judgement, and leaves the facts: copies and overlaps. The user's own splitter overrules what
    columns suggest.
    """
    task, y = task.as_plain(y)
    is_independent = says_none(groups) or (groups is None and INDEPENDENT in columns)
    infers = not (is_independent or has_splitter)
    unused = UnusedColumns.of(columns, y, task, within, covariates)
    given = None
    if groups is not None and not is_independent:
        given = groups if isinstance(groups, GroupColumn) else GroupColumn("groups", groups)
    column = given or (unused.groups() if infers else None)

    points, timeline = sketch(X), Timeline.of(columns)
    kinds = {} if points is None else _alike(points, y, task, only_copies=is_independent)
    starts = sequence = None
    if timeline is not None and timeline.has_overlap:
        starts, kinds["overlapping epochs"] = timeline.starts, timeline.chains()
    targets = sets.codes_of(y)
    stretches = None if timeline is None or is_independent else timeline.stretches(targets)
    if timeline is not None and stretches is not None:
        if task.has_classes and timeline.is_sequential(stretches, targets, unused.subjects):
            sequence = _CLASSES_IN_TURN
        elif infers:
            kinds["stretches of one target"] = stretches
    kinds = {kind: codes for kind, codes in kinds.items() if sets.count(codes) < len(y)}
    ties = reduce(sets.joined, kinds.values()) if kinds else None
    labels = None if column is None else column.labels
    if labels is not None and ties is not None and within is None:
        labels = _joined(labels, ties)
    people = named = within if is_independent else unused.named_people(within)
    if named is None and column is not None:
        named = column.labels if names_people(column.name) else None
        people = unused.possible_people(column)
    if people is not None and ties is not None:
        people = _joined(people, ties)
    grouping = Grouping(None if given is None else given.labels, labels, ties, starts)
    grouping = replace(grouping, people=people, names_people=named is not None)

    if points is not None and not is_independent:
        grouping = replace(
            grouping,
            is_series=_is_series(grouping, points, unused),
            confounds=tuple(unused.confounds(points, grouping.units)),
        )
    if not task.has_classes and starts is None:
        # Dealing out a series would put each sample's neighbours among the training samples.
        if not (grouping.is_series or has_splitter):
            grouping = replace(grouping, is_dealt=is_sorted(y) or has_trend(y))
        elif grouping.is_series and labels is None and is_sorted(y):
            sequence = _NUMBERS_IN_TURN
    if task.has_classes and grouping.is_series and labels is None and starts is None:
        stretches = sets.crossed(unused.subjects, targets)
        if np.count_nonzero(np.diff(stretches)) < sets.count(stretches):
            sequence = sequence or _CLASSES_SORTED
    if column is None:
        text = "none, as asked" if is_independent else NONE_FOUND
    else:
        text = _groups_text(column, has_splitter=has_splitter)
    ties_text = _ties_text(grouping, column, kinds)
    return replace(grouping, groups_text=text, ties_text=tuple(ties_text), sequence=sequence)


def _alike(points: Floats, y: Values, task: Task, *, only_copies: bool) -> dict[str, Indices]:
    same = copies(points)
    if same is None or only_copies:
        return {} if same is None else {"copies": same}
    first = np.unique(same, return_index=True)[1]
    points, targets = points[first], sets.codes_of(y[first])
    near = replicates(points, targets if task.has_classes else None)
    if not task.has_classes and sets.count(near) == len(near) and share_targets(points, y[first]):
        near = targets
    return {"copies": same} | ({"replicates": near[same]} if sets.count(near) < len(near) else {})


def _is_series(grouping: Grouping, points: Floats, unused: UnusedColumns) -> bool:
    """Look within each subject and group, at one sample of each set of ties."""
    rows, series = np.arange(len(points)), unused.subjects
    if grouping.ties is not None:
        rows = np.sort(np.unique(grouping.ties, return_index=True)[1])
    if grouping.groups is not None:
        series = sets.crossed(series, sets.codes_of(grouping.groups))
    targets = unused.task.columns(unused.y)[rows]
    return is_series(points[rows], targets, sets.codes_of(series[rows]))


def says_none(groups: object) -> bool:
    return isinstance(groups, str) and groups.casefold() == NONE


def _joined(labels: Values, ties: Indices) -> Values:
    """Join groups that share ties, such as a recording that is stored under two names.

    If few would be left, they stay apart, and each fold leaves the ties out of its training part.
    """
    merged = sets.joined(sets.codes_of(labels), ties)
    n_left, n_groups = sets.count(merged), sets.count(labels)
    if n_left == n_groups or n_left < max(n_groups / 2, 2):
        return labels
    members = (np.unique(labels[merged == code]).tolist() for code in range(n_left))
    return np.array(["+".join(map(str, names)) for names in members])[merged]


def _groups_text(column: GroupColumn, *, has_splitter: bool) -> str:
    place = f"column {column.name}" if column.name.isdecimal() else column.name
    how = "split as cv says" if has_splitter else "held out whole"
    return ", ".join(filter(None, [f"{sets.count(column.labels)} in {place}", how, column.why]))


def _ties_text(
    grouping: Grouping, column: GroupColumn | None, kinds: dict[str, Indices]
) -> Iterator[str]:
    named = None if column is None else sets.codes_of(column.labels)
    for kind, ties in kinds.items():
        # Ties within a group are held out with it.
        if named is None or not sets.is_nested(ties, named):
            n_sets = np.sum(np.bincount(ties) > 1)
            yield f"{kind} are never split ({n_sets} {'sets' if n_sets > 1 else 'set'})"
    if named is not None and grouping.groups is not None:
        if sets.count(grouping.groups) < sets.count(named):
            yield f"groups that share samples are joined, into {sets.count(grouping.groups)}"
    elif grouping.starts is not None:
        yield "no training epoch overlaps a held-out one"
    elif grouping.is_dealt:
        yield "the target follows the order of the rows, so they are dealt out in turn"
