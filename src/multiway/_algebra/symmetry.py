"""Tensors that equal their mirror image in two axes, as covariances and connectomes do."""

from __future__ import annotations

import itertools
from typing import TypeAlias

import numpy as np

from multiway._algebra.arrays import Array, namespace
from multiway._algebra.tensors import swap
from multiway._base.types import Floats, Shape

Pair: TypeAlias = tuple[int, int]
"""Two axes, or two modes."""


def square_pairs(shape: Shape) -> list[Pair]:
    """Return the pairs of axes in which a tensor of this shape could be symmetric."""
    pairs = itertools.combinations(range(len(shape)), 2)
    return [(first, second) for first, second in pairs if shape[first] == shape[second] > 1]


def is_symmetric(tensor: Array, axes: Pair, tol: float, scale: Array | float | None = None) -> bool:
    """Tell whether every entry is within `tol * (abs(entry) + scale)` of its mirror image.

    NaN agrees with anything. `scale` allows for entries near zero, whose error is that of the
    terms that cancelled in them. By default it is the largest entry off the diagonal, so that a
    large diagonal hides no asymmetry, and a diagonal alone does not count as symmetric.
    """
    if scale is None:
        scale = float(np.nan_to_num(np.abs(upper_triangle(tensor, axes))).max(initial=0))
        if scale == 0:
            return False
    difference = abs(tensor - swap(tensor, *axes))
    return not namespace(tensor).any(difference > tol * (abs(tensor) + scale))


def upper_triangle(tensor: Floats, axes: Pair) -> Floats:
    """Replace two axes by a last one, which lists the entries above their diagonal."""
    rows, columns = np.triu_indices(tensor.shape[axes[0]], 1)
    return np.moveaxis(tensor, axes, (-2, -1))[..., rows, columns]


def symmetric_part(tensor: Array, axes: Pair | None = (-2, -1)) -> Array:
    """Average a tensor with its mirror image, which it then equals bit for bit. None leaves it."""
    return tensor if axes is None else (tensor + swap(tensor, *axes)) / 2
