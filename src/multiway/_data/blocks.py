"""How much of X is handled at once, in entries. Every block size derives from these."""

from __future__ import annotations

import math
from collections.abc import Iterator

from multiway._algebra.arrays import row_blocks
from multiway._base.types import Shape

CACHE = 2**17
"""A tile that stays in the processor's cache while it is converted and multiplied."""
BLOCK = 2**19
"""Whole samples for a step that takes many calls, whose cost is then spread over them."""
BATCH = 2**21
"""The work of folds that advance together on a CPU."""
PANEL = 2**24
"""One read from a file, one upload, or the work of folds that advance together on a GPU."""
LARGE = 2**26
"""The most that is held at once, or copied, only to save time."""
LARGEST_GRAM = 3000
"""The side of the largest Gram matrix that is formed and decomposed."""


def sample_blocks(shape: Shape) -> Iterator[slice]:
    """Cut samples into runs, so that a step's temporary arrays do not grow with the data set."""
    return row_blocks(shape[0], math.prod(shape[1:]), BLOCK // 2)
