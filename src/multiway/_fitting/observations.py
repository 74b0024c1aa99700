"""The user's samples with their targets and all else that comes with them, checked once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from multiway._base.types import Floats, Indices, Shape, Values
from multiway._data.columns import (
    check_groups,
    check_same_length,
    check_sample_weight,
    is_missing,
    refuse_where,
    unmasked_rows,
)
from multiway._data.covariates import Covariates
from multiway._data.samples import Samples
from multiway._fitting.task import Task


@dataclass(frozen=True)
class SampleInfo:
    """Checked columns with a row for each sample. Those that were not given are None."""

    covariates: Covariates
    """Never None, but it may have no columns."""
    sample_weight: Floats | None = None
    groups: Values | None = None
    """Samples with one label stay on one side of every split."""
    within: Values | None = None
    """The subject of each sample, if each subject has folds and models of its own."""

    @classmethod
    def read(
        cls,
        shape: Shape,
        *,
        sample_weight: object = None,
        covariates: object = None,
        groups: object = None,
        within: object = None,
    ) -> SampleInfo:
        """Check what the user gave with an X of this shape."""
        weights = None if sample_weight is None else check_sample_weight(sample_weight, shape[0])
        return cls(
            groups=check_groups(groups, shape),
            sample_weight=weights,
            covariates=Covariates.read(covariates, shape[0]),
            within=_check_within(within, shape),
        )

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
    def read(cls, X: Samples, y: object, task: Task, **info: object) -> Observations:
        """Check y, and the keywords of `SampleInfo.read`."""
        values = _as_array(y)
        check_same_length(X.shape, len(values))
        values = task.check(values)
        target_shape = values.shape[1:] if values.ndim > 2 else ()
        if target_shape:
            values = values.reshape(len(X), -1)
        return cls(X, values, task, SampleInfo.read(X.shape, **info), target_shape)

    def take(self, rows: Indices) -> Observations:
        return replace(self, X=self.X.take(rows), y=self.y[rows], info=self.info.take(rows))

    def with_info(self, **checked: Any) -> Observations:
        """Return the same samples, with these fields of `info` replaced."""
        return replace(self, info=replace(self.info, **checked))


def _as_array(y: object) -> Values:
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    y = unmasked_rows(y, "y")
    if isinstance(y, (list, tuple)) or hasattr(y, "to_numpy") or np.isscalar(y):
        # Converting these directly would turn NaN among strings into a label, and booleans
        # in some pandas columns into numbers.
        items = np.array(y, dtype=object, ndmin=1)
        refuse_where(np.vectorize(is_missing, [bool])(items), "y", "a missing value (NaN)")
        y = np.array(items.tolist())
    values: Values = check_array(
        y, dtype=None, ensure_2d=False, allow_nd=True, ensure_all_finite=False, input_name="y"
    )
    return values
