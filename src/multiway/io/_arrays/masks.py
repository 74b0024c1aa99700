"""A mask of the entries to use, from a file or an array."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.types import Shape, Values
from multiway._data.axes import Axes
from multiway.io._arrays.mode_order import arrangement, pair_modes
from multiway.io._formats.files import InputError, existing
from multiway.io._formats.stored import Stored, distinct, list_arrays
from multiway.io._formats.variables import open_variables

MaskSource = str | os.PathLike[str] | Values


def read_mask(mask: MaskSource, data: Path, shape: Shape, space: Any, axes: Axes | None) -> Values:
    """Return booleans of the sample's shape: true where the mask is neither zero nor NaN."""
    if isinstance(mask, str | os.PathLike):
        what = f"The mask {existing(mask)}"
        values = _from_file(Path(mask), data, shape, space, axes)
    else:
        what, values = "The mask", np.asarray(mask)
    _only_match(what, {"": Stored.of(values)}, data, shape)
    inside: Values = (np.nan_to_num(values) != 0).reshape(shape)
    if not inside.any():
        raise InputError(
            f"The mask (--mask) keeps nothing of {data}. Give one that is not zero everywhere."
        )
    return inside


def _from_file(path: Path, data: Path, shape: Shape, space: Any, axes: Axes | None) -> Values:
    """Return the file's array, in the order of the samples' axes."""
    with open_variables(path) as variables:
        stored = _only_match(f"The mask {path}", variables, data, shape, axes)
        values = np.asarray(stored.load(path))
    mask_axes, mask_space = _comparable_axes(stored, axes), stored.facts.get("space")
    if space and mask_space:
        if np.allclose(space["affine"], mask_space["affine"], atol=1e-3) and _fits(stored, shape):
            return values
        if mask_axes is None:
            raise InputError(
                f"The mask {path} is not in the space of {data}: their affines differ. "
                "Resample the mask (--mask) to the images."
            )
    if not (axes and mask_axes):
        return values
    # --axes may have renamed the samples' modes, so match other names by their labels.
    names = {axis.name for axis in axes}
    mask_axes = tuple(a if a.name in names else replace(a, name=None) for a in mask_axes)
    order = arrangement(axes, mask_axes, str(data), f"the mask {path}")
    return np.asarray(order.apply(values.reshape(1, *stored.shape[: len(mask_axes)]))[0])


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
