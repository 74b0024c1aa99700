"""Brain images as labelled samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from multiway._base.types import Floats, Shape, Values
from multiway._data.axes import Axes, Axis

# NIfTI's codes for metres and micrometres, in the lower three bits of `xyzt_units`.
_MILLIMETRES = {1: 1e3, 3: 1e-3}


def affine_axes(affine: Floats, shape: Shape, spatial_unit: int) -> Axes | None:
    """Return the axes of images with this affine, unless it is degenerate.

    Each is named x, y or z after the scanner's axis that it lies closest to, and points the same
    way. The labels of an image that is stored flipped therefore fall.
    """
    from nibabel import io_orientation

    in_mm = affine[:3] * _MILLIMETRES.get(spatial_unit, 1.0)
    if not np.isfinite(in_mm).all() or np.linalg.matrix_rank(in_mm[:, :3]) < 3:
        return None
    nearest, signs = io_orientation(affine).T  # type: ignore[no-untyped-call]
    steps = signs * np.linalg.norm(in_mm[:, :3], axis=0)
    directions = in_mm[:, :3] / steps
    starts = np.linalg.solve(directions, in_mm[:, 3])
    return tuple(
        Axis("xyz"[int(nearest[k])], starts[k] + steps[k] * np.arange(size), "mm", directions[:, k])
        if k < 3
        else Axis()
        for k, size in enumerate(shape)
    )


def from_image(image: Any) -> tuple[Values, Axes | None]:
    """Return the values of nibabel's image, and an axis for each of their dimensions."""
    values, header = np.asarray(image.dataobj), image.header
    if getattr(image, "affine", None) is None:
        return values, None
    unit = int(header["xyzt_units"]) & 0b111 if "xyzt_units" in header else 0
    return values, affine_axes(image.affine, values.shape, unit)
