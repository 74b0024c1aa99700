"""Finding the target among the entries of X, where a model would only copy it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from multiway._base.types import Floats, Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes, label_key

# A copy may have passed through float32, or through text with six digits.
_SAME = 1e-5
_BY_CHANCE = 0.01
_COLUMNS = "among its columns"


def check_target_is_apart(
    source: object, X: Any, axes: Axes | None, y: Values, names: Sequence[str], *, refuse_copy: bool
) -> None:
    """Refuse a column of X that has a target's name or, with `refuse_copy`, its values.

    The same goes for a whole slice, such as a channel of labels. Any other copy gets a warning.
    """
    labels = axes[0].labels if axes and len(axes) == 1 else None
    headings = () if labels is None else set(map(label_key, labels.astype(str).tolist()))
    for name, column in zip(names, y.reshape(len(y), -1).T, strict=True):
        title = f"(column {name})" if name.isdecimal() else name
        copies = _copies(X, column)
        place = _whole_slice(copies) if copies.any() else None
        is_named = label_key(name) in headings and not name.isdecimal()
        remedy = "so a model would only copy it. Save the samples without that."
        if is_named or (place and refuse_copy):
            raise ValueError(f"{source} has the target {title} {place or _COLUMNS}, {remedy}")
        if copies.any():
            entry = tuple(np.argwhere(copies)[0].tolist())
            warn(f"{source} has the target {title} {place or f'at entry {entry}'}, {remedy}")


def _copies(X: Any, target: Values) -> Values:
    """Flag the entries that equal the target in every sample, unless chance would explain that."""
    none = np.zeros(X.shape[1:], bool)
    try:
        y: Floats = target.astype(np.float64)
    except ValueError:
        return none
    values, first_rows, counts = np.unique(y, return_index=True, return_counts=True)
    places = np.arange(none.size)
    # Samples with different targets come first, so that ordinary X is cleared by two of them.
    for row in (*first_rows, *range(len(y))):
        entries = np.asarray(X[row]).ravel()[places]
        places = places[np.abs(entries - y[row]) <= _SAME * np.ptp(values)]
        if not len(places):
            return none
    # Among many entries that are all 0 or 1, one may well match the classes of a few samples.
    n_alike = np.isin(np.asarray(X[0]), values).sum()
    if len(values) < 2 or n_alike * np.prod((counts / len(y)) ** counts) > _BY_CHANCE:
        return none
    return np.isin(np.arange(none.size), places).reshape(none.shape)


def _whole_slice(copies: Values) -> str | None:
    """Say where a column of vectors, or a slice of tensors, holds nothing but copies."""
    for mode, size in enumerate(copies.shape):
        whole = np.flatnonzero(np.moveaxis(copies, mode, 0).reshape(size, -1).all(axis=1))
        if len(whole) and size == copies.size:
            return f"{_COLUMNS}, as number {whole[0] + 1}"
        if len(whole):
            return f"at index {whole[0]} of mode {mode}"
    return None
