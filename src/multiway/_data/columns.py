"""Checks of the arrays that have a row for each sample of X."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from multiway._algebra.arrays import is_foreign, to_numpy
from multiway._base.types import Floats, Shape, Values

_SCALARS = frozenset([bool, int, float, str])


def to_host(values: Any) -> Any:
    """Bring an array on a device, or a Dask array with any mask, to this process.

    So too for those in a list, a tuple or a dict. What holds none is returned as it is.
    """
    if isinstance(values, (list, tuple)):
        if _SCALARS.issuperset(map(type, values)):
            return values
        items = list(map(to_host, values))
        if all(map(operator.is_, items, values)):
            return values
        return items if isinstance(values, list) else tuple(items)
    if isinstance(values, dict):
        pairs = list(values.items())
        moved = to_host(pairs)
        return values if moved is pairs else dict(moved)
    if is_foreign(values):
        array = to_numpy(values)
        return array if array.ndim else array[()]
    return values.compute() if type(values).__module__.startswith("dask.") else values


def is_missing(value: object) -> bool:
    # NaN differs from itself, and pandas' NA compares to NA.
    same: object = value == value
    return value is None or not isinstance(same, (bool, np.bool_)) or not same


def refuse_where(bad: NDArray[np.bool_], name: str, what: str) -> None:
    if bad.any():
        raise ValueError(f"{name} contains {what}, first in sample {np.argwhere(bad)[0][0]}.")


def unmasked_rows(values: object, name: str) -> Any:
    """Return the values on the host, unless some are masked."""
    rows = to_host(values)
    if np.ma.is_masked(rows):
        refuse_where(np.ma.getmaskarray(rows), name, "a masked value")
    return rows


def check_same_length(shape: Shape, n_rows: int, name: str = "y") -> None:
    """Refuse an X whose first axis does not match `name`, pointing to an axis that does."""
    if shape[0] == n_rows:
        return
    message = (
        f"Found inconsistent numbers of samples: X of shape {shape} has {shape[0]}, "
        f"and {name} has {n_rows}."
    )
    axes = [axis for axis, size in enumerate(shape) if size == n_rows]
    if axes:
        message += (
            f" Samples belong on axis 0, but {name} matches axis {' or axis '.join(map(str, axes))}"
            f": use np.moveaxis(X, {axes[-1]}, 0)."
        )
    elif n_rows == 1:
        message += " If X is a single sample, add the sample axis with X[np.newaxis]."
    raise ValueError(message)


def check_sample_weight(sample_weight: object, n_samples: int) -> Floats:
    """Return one finite, non-negative weight per sample; they need not sum to one."""
    if sample_weight is None:
        return np.ones(n_samples)
    weights = np.asarray(unmasked_rows(sample_weight, "sample_weight"), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}; expected ({n_samples},).")
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if bad.size:
        raise ValueError(
            f"sample_weight must be finite and not negative, but sample {bad[0]} "
            f"has {weights[bad[0]]}."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero: at least one must be positive.")
    return weights


def check_groups(groups: object, shape: Shape) -> Values | None:
    """Return one label for each sample of an X of this shape."""
    if groups is None:
        return None
    given = unmasked_rows(groups, "groups")
    if np.ndim(given) == 0 or np.shape(given)[1:] not in ((), (1,)):
        raise ValueError(f"groups must hold one label per sample; got shape {np.shape(given)}.")
    labels: Values = column_or_1d(given)
    check_same_length(shape, len(labels), "groups")
    return labels
