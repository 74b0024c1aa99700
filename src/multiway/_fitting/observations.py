"""The user's samples with their targets and all else that comes with them, checked once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multiway._base.parameters import is_integer
from multiway._base.types import Floats, Indices, Shape, Values
from multiway._data.columns import (
    check_groups,
    check_same_length,
    check_sample_weight,
    is_missing,
    unmasked_rows,
)
from multiway._data.covariates import Covariates
from multiway._data.samples import Samples
from multiway._fitting.grouping.decision import UNGROUPED, Grouping, group_samples, says_none
from multiway._fitting.grouping.sets import codes_of, count, spans
from multiway._fitting.task import Task


@dataclass(frozen=True)
class SampleInfo:
    """Checked columns with a row for each sample. Those that were not given are None."""

    covariates: Covariates
    """Never None, but it may have no columns."""
    sample_weight: Floats | None = None
    grouping: Grouping = UNGROUPED
    within: Values | None = None
    """The subject of each sample, if each subject has folds and models of its own."""

    @classmethod
    def read(
        cls,
        shape: Shape,
        *,
        sample_weight: object = None,
        covariates: object = None,
        offset: object = None,
        impute_covariates: bool = False,
        within: object = None,
    ) -> SampleInfo:
        """Check what the user gave with an X of this shape."""
        weights = None if sample_weight is None else check_sample_weight(sample_weight, shape[0])
        return cls(
            sample_weight=weights,
            covariates=Covariates.read(
                covariates, shape[0], offset, impute=impute_covariates, weights=weights
            ),
            within=_check_within(within, shape),
        )

    @property
    def groups(self) -> Values | None:
        """Samples with one label stay on one side of every split."""
        return self.grouping.units

    def take(self, rows: Indices) -> SampleInfo:
        columns = {name: column for name, column in vars(self).items() if column is not None}
        return SampleInfo(**{name: column[rows] for name, column in columns.items()})


def _check_within(within: object, shape: Shape) -> Values | None:
    if within is None:
        return None
    labels = np.asarray(unmasked_rows(within, "within"))
    if labels.ndim != 1:
        raise ValueError(f"within must hold one label per sample; got shape {labels.shape}.")
    check_same_length(shape, len(labels), "within")
    missing = [row for row, label in enumerate(labels) if is_missing(label)]
    if missing:
        raise ValueError(f"within has a missing label, first in sample {missing[0]}.")
    return labels


@dataclass(frozen=True)
class Observations:
    """Everything that has a row for each sample."""

    X: Samples
    y: Values
    """The user's own labels or numbers; a tensor of targets is flattened."""
    task: Task
    info: SampleInfo
    target_shape: Shape
    """The shape of one sample's targets, if they have several axes."""

    @classmethod
    def read(cls, X: Samples, y: object, task: Task, **info: Any) -> Observations:
        """Check y, and the keywords of `SampleInfo.read`. The samples are not yet `grouped`."""
        task, values = task.for_targets(y), task.as_array(y)
        check_same_length(X.shape, len(values))
        values = task.check(values)
        target_shape = values.shape[1:] if values.ndim > 2 else ()
        if target_shape:
            values = values.reshape(len(X), -1)
        return cls(X, values, task, SampleInfo.read(X.shape, **info), target_shape)

    def grouped(self, groups: object, cv: object = None, raw: object = None) -> Observations:
        """Decide which samples belong together, unless `groups` is such a decision already.

        `raw` is the samples before preprocessing, if X only stands in for them.
        """
        if isinstance(groups, Grouping):
            return self.with_info(grouping=groups)
        grouping = group_samples(
            self.X if raw is None else raw,
            self.y,
            self.task,
            groups if says_none(groups) else check_groups(groups, self.X.shape),
            self.X.labelling.metadata,
            within=self.info.within,
            covariates=self.info.covariates.levels,
            has_splitter=not (cv is None or is_integer(cv)),
        )
        return self.with_info(grouping=grouping)

    def for_tuning(self, groups: object, cv: object) -> Observations:
        """Group the samples that have weight. Too few groups or ties give way to blocks."""
        weights, n_samples = self.info.sample_weight, len(self.y)
        rows = np.arange(n_samples) if weights is None else np.flatnonzero(weights)
        if len(rows) == n_samples or isinstance(groups, Grouping) or says_none(groups):
            grouping = self.grouped(groups, cv).info.grouping
        else:
            given = check_groups(groups, self.X.shape)
            weighted = self.take(rows).grouped(None if given is None else given[rows], cv)
            # No fold uses the others, so they may share the groups of any sample.
            places = np.searchsorted(rows, np.arange(n_samples)) % len(rows)
            grouping = replace(weighted.info.grouping[places], given=given)
        if not self._can_hold_out(grouping.groups, rows):
            grouping = replace(grouping, groups=None)
        if not self._can_hold_out(grouping.ties, rows):
            grouping = replace(grouping, ties=None)
        return self.with_info(grouping=grouping)

    def _can_hold_out(self, sets: Values | None, rows: Indices) -> bool:
        if sets is None:
            return False
        codes, y = codes_of(sets[rows]), self.y[rows]
        if not self.task.has_classes:
            return count(codes if self.task.is_numeric else codes[y["event"]]) > 1
        # It takes two classes that each have a set to learn from and another to score.
        return count(y[spans(codes_of(y), codes) > 1]) > 1

    def take(self, rows: Indices) -> Observations:
        return replace(self, X=self.X.take(rows), y=self.y[rows], info=self.info.take(rows))

    def with_all_covariates(self) -> Observations:
        """Leave out the samples for which a mean stands in. It would not adjust for anything."""
        is_complete = self.info.covariates.is_complete
        if not is_complete.any():
            raise ValueError("No sample has every covariate. Leave out one that many lack.")
        return self if is_complete.all() else self.take(np.flatnonzero(is_complete))

    def with_info(self, **checked: Any) -> Observations:
        """Return the same samples, with these fields of `info` replaced."""
        return replace(self, info=replace(self.info, **checked))
