"""What comes with each sample beside X and y, as one bundle."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from multiway._base.types import Floats, Indices, Shape, Values
from multiway._data.columns import (
    check_groups,
    check_same_length,
    check_sample_weight,
    is_missing,
    unmasked_rows,
)
from multiway._data.covariates import Covariates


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
