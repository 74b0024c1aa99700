"""A mask of the entries to use, from a file or an array."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.types import Shape, Values
from multiway._data.axes import Axes
from multiway.io._arrays.mode_order import arrangement, pair_modes
from multiway.io._formats.files import InputError, existing
from multiway.io._formats.nifti import same_space
from multiway.io._formats.stored import Stored, distinct, list_arrays
from multiway.io._formats.variables import open_variables

MaskSource = str | os.PathLike[str] | Values


def read_mask(
    mask: MaskSource,
    data: Path,
    shape: Shape,
    space: Mapping[str, Any] | None,
    axes: Axes | None = None,
) -> Values:
    """Return booleans of the sample's shape: true where the mask is neither zero nor NaN."""
    if isinstance(mask, str | os.PathLike):
        path = existing(mask)
        with open_variables(path) as variables:
            stored = _only_match(f"The mask {path}", variables, data, shape, axes)
            values = np.asarray(stored.load(path))
        mask_axes = _comparable_axes(stored, axes)
        is_placed = space is not None and "space" in stored.facts
        is_alike = space and is_placed and same_space(space, stored.facts["space"])
        if is_alike and _fits(stored, shape):
            mask_axes = None
        elif is_placed and mask_axes is None:
            raise InputError(
                f"The mask {path} is not in the space of {data}: their affines differ. "
                "Resample the mask (--mask) to the images."
            )
        if axes and mask_axes:
            # --axes may have renamed the samples' modes, so match other names by their labels.
            names = {axis.name for axis in axes}
            mask_axes = tuple(
                axis if axis.name in names else replace(axis, name=None) for axis in mask_axes
            )
            order = arrangement(axes, mask_axes, str(data), f"the mask {path}")
            values = order.apply(values.reshape(1, *stored.shape[: len(mask_axes)]))[0]
            _only_match(f"The mask {path}", {"": Stored.of(values)}, data, shape)
    else:
        values = _only_match("The mask", {"": Stored.of(np.asarray(mask))}, data, shape).read()
    inside: Values = (np.nan_to_num(values) != 0).reshape(shape)
    if not inside.any():
        raise InputError(
            f"The mask (--mask) keeps nothing of {data}. Give one that is not zero everywhere."
        )
    return inside


def _comparable_axes(stored: Stored, axes: Axes | None) -> Axes | None:
    """Return the axes of a mask that has modes like these, apart from last ones of size 1."""
    if not (axes and stored.axes) or len(stored.shape) < len(axes):
        return None
    leading, is_single = stored.axes[: len(axes)], set(stored.shape[len(axes) :]) <= {1}
    return leading if is_single and pair_modes(axes, leading)[1] else None


def _fits(stored: Stored, shape: Shape) -> bool:
    return [n for n in stored.shape if n != 1] == [n for n in shape if n != 1]


def _only_match(
    what: str, variables: dict[str, Stored], data: Path, shape: Shape, axes: Axes | None = None
) -> Stored:
    usable = [stored for stored in distinct(variables).values() if stored.is_real]
    matches = [
        stored
        for stored in usable
        if not stored.part and (_fits(stored, shape) or _comparable_axes(stored, axes))
    ]
    if len(matches) != 1:
        raise InputError(
            f"{what} holds {list_arrays(variables)}, but the samples of {data} have shape {shape}. "
            "Give a mask (--mask) with one array of that shape."
        )
    return matches[0]
