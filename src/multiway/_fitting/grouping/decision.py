"""The one function that decides which samples belong together, and its answer."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from multiway._base.types import Floats, Indices, Values
from multiway._fitting.grouping import sets
from multiway._fitting.grouping.columns import GroupColumn, UnusedColumns
from multiway._fitting.grouping.replicates import copies, replicates, sketch
from multiway._fitting.grouping.timing import Timeline, is_series, overlaps
from multiway._fitting.task import Task

NONE = "none"
"""As `groups`, the user's word that the samples are unrelated."""
INDEPENDENT = "independent"
"""A column by which X carries that word."""
NONE_FOUND = "none found"
SEQUENTIAL = (
    "The classes were recorded one after the other, so a drift of the signal would tell them apart "
    "too. The result may show only that, so it gets no p-value."
)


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
    is_series: bool = False
    """Whether neighbouring samples are alike, so that a shuffle must keep their order."""
    reason: str = NONE_FOUND
    """What was decided, and why, in a line."""
    cautions: tuple[str, ...] = ()
    """What could explain a score beside the target, and cannot be settled from the data."""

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
    is_independent = says_none(groups) or (groups is None and INDEPENDENT in columns)
    infers = not (is_independent or has_splitter)
    unused = UnusedColumns.of(columns, y, task, within, covariates)
    given = None
    if groups is not None and not is_independent:
        given = groups if isinstance(groups, GroupColumn) else GroupColumn("groups", groups)
    column = given or (unused.groups() if infers else None)

    points, timeline, targets = sketch(X), Timeline.of(columns), sets.codes_of(y)
    classes = targets if task.has_classes else None
    kinds = {} if points is None else _alike(points, classes, only_copies=is_independent)
    starts, cautions = None, []
    if timeline is not None:
        if timeline.has_overlap:
            starts, kinds["overlapping epochs"] = timeline.starts, timeline.chains()
        stretches = timeline.stretches(targets)
        if stretches is not None:
            if task.has_classes and timeline.is_sequential(stretches, targets, unused.subjects):
                cautions = [SEQUENTIAL]
            elif infers:
                kinds["stretches of one target"] = stretches
    kinds = {kind: codes for kind, codes in kinds.items() if sets.count(codes) < len(y)}
    ties = reduce(sets.joined, kinds.values()) if kinds else None
    labels = None if column is None else column.labels
    if labels is not None and ties is not None and within is None:
        labels = _joined(labels, ties)
    grouping = Grouping(None if given is None else given.labels, labels, ties, starts)

    if points is not None and not is_independent:
        cautions = cautions or list(map(_confound, unused.confounds(points, grouping.units)))
        grouping = replace(grouping, is_series=_is_series(grouping, points, unused))
    if column is not None:
        reasons = _with_groups(grouping, column, kinds)
    else:
        reasons = ["none, as asked" if is_independent else NONE_FOUND, *_never_split(kinds)]
        if starts is not None:
            reasons.append("no training epoch overlaps a held-out one")
        elif not (task.has_classes or has_splitter) and sets.is_sorted(y):
            reasons.append("the rows are sorted by the target, so they are dealt out in turn")
    return replace(grouping, reason="; ".join(reasons), cautions=tuple(cautions))


def _alike(points: Floats, classes: Indices | None, *, only_copies: bool) -> dict[str, Indices]:
    same = copies(points)
    if same is None:
        return {}
    if only_copies:
        return {"copies": same}
    first = np.unique(same, return_index=True)[1]
    near = replicates(points[first], None if classes is None else classes[first])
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


def _confound(name: str) -> str:
    return (
        f"The column {name} predicts the target, and X predicts {name}, so the score may measure "
        f"only that. To find out, hold it out (--groups {name}) or adjust for it (--covariates "
        f"{name})."
    )


def _with_groups(grouping: Grouping, column: GroupColumn, kinds: dict[str, Indices]) -> list[str]:
    place = f"column {column.name}" if column.name.isdecimal() else column.name
    codes = sets.codes_of(column.labels)
    reasons = [f"{sets.count(codes)} in {place}, held out whole{column.why and ', '}{column.why}"]
    if grouping.groups is not None and sets.count(grouping.groups) < sets.count(codes):
        reasons.append(f"groups that share samples are joined, into {sets.count(grouping.groups)}")
    # Ties within a group are held out with it.
    across = {kind: ties for kind, ties in kinds.items() if not sets.is_nested(ties, codes)}
    return reasons + _never_split(across)


def _never_split(kinds: dict[str, Indices]) -> list[str]:
    counts = {kind: np.sum(np.bincount(ties) > 1) for kind, ties in kinds.items()}
    return [f"{kind} are never split ({n} set{'s' * int(n > 1)})" for kind, n in counts.items()]
