"""The user's samples with their targets, weights, covariates and groups, checked once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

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


@dataclass(frozen=True)
class Observations:
    """Everything that has a row for each sample."""

    X: Samples
    y: Values
    """The user's own labels or numbers; a tensor of targets is flattened."""
    task: str
    target_shape: Shape
    """The shape of one sample's targets, if they have several axes."""
    sample_weight: Floats | None
    covariates: Covariates
    groups: Values | None

    @classmethod
    def read(
        cls,
        X: Samples,
        y: object,
        task: str,
        *,
        sample_weight: object = None,
        covariates: object = None,
        groups: object = None,
    ) -> Observations:
        values = _as_array(y)
        check_same_length(X.shape, len(values))
        values = _labels(values) if task == "classification" else _numbers(values)
        target_shape = values.shape[1:] if values.ndim > 2 else ()
        if (known := check_groups(groups, X.shape)) is not None:
            # With the samples they reach a step's `transform`, to which no scorer passes them.
            metadata = {**X.labelling.metadata, "groups": known}
            X = X.labelled(replace(X.labelling, metadata=metadata))
        return cls(
            X,
            values.reshape(len(X), -1) if target_shape else values,
            task,
            target_shape,
            None if sample_weight is None else check_sample_weight(sample_weight, len(X)),
            Covariates.read(covariates, len(X)),
            known,
        )

    @property
    def has_classes(self) -> bool:
        return self.task == "classification"

    def take(self, rows: Indices) -> Observations:
        return replace(
            self,
            X=self.X.take(rows),
            y=self.y[rows],
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
            covariates=self.covariates.take(rows),
            groups=None if self.groups is None else self.groups[rows],
        )


def check_classes(labels: Values) -> Values:
    """Return the classes among the labels, of which there must be two or more."""
    classes = np.unique(labels)
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}," if len(classes) else "no class"
        raise ValueError(f"y has {found} with positive weight; a classifier needs two or more.")
    return classes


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


def _numbers(y: Values) -> Floats:
    try:
        numbers = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must be numeric for regression; use a classifier. {error}") from None
    if numbers.size == 0:
        raise ValueError(f"y has shape {y.shape}: there are no targets.")
    refuse_where(~np.isfinite(numbers), "y", "NaN or infinity")
    return numbers


def _labels(y: Values) -> Values:
    labels: Values = column_or_1d(y, warn=True)
    if labels.dtype.kind == "f":
        refuse_where(~np.isfinite(labels), "y", "NaN or infinity")
    elif labels.dtype == object:
        refuse_where(np.array(list(map(is_missing, labels))), "y", "a missing label (NaN)")
    check_classification_targets(labels)
    return labels
