"""Matrix products that use several cores when they are large."""

from __future__ import annotations

import numpy as np

from multiway._algebra.arrays import Array, on_host, row_blocks
from multiway._base import threads

# Work is counted in multiplications. A part gets at least this many, which take over half a
# millisecond: a shorter one does not repay waking a thread.
_LEAST_WORK = 2**26
# Reading an entry from memory takes about as long as this many multiplications.
_READING = 8


def matmul(left: Array, right: Array) -> Array:
    """Return `left @ right`, for matrices or stacks of them.

    The product is cut along its longest side, so that each part reads its own share of the largest
    operand. The parts of `X @ X.T` stay symmetric products, which take half the work.
    """
    if threads.allowed() == 1 or not on_host(left):
        return left @ right
    (n_rows, n_inner), n_columns = left.shape[-2:], right.shape[-1]
    shortest, middle, longest = sorted((n_rows, n_inner, n_columns))
    n_products = left.size // max(1, n_rows * n_inner)
    work = n_products * longest * middle * (shortest + _READING)
    n_parts = min(threads.allowed(), work // _LEAST_WORK)
    if longest == n_inner:
        # Each part gives a whole result, and together these must not outgrow the operand.
        n_parts = min(n_parts, longest // max(1, shortest))
    if n_parts < 2:
        return left @ right
    cuts = list(row_blocks(longest, 1, -(-longest // n_parts)))
    if longest == n_inner:
        total, *terms = threads.map_parts(lambda cut: left[..., cut] @ right[..., cut, :], cuts)
        for term in terms:
            total += term
        return total
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    result = np.empty((*stack, n_rows, n_columns), np.result_type(left, right))

    def fill(cut: slice) -> None:
        if longest == n_rows:
            np.matmul(left[..., cut, :], right, out=result[..., cut, :])
        else:
            np.matmul(left, right[..., cut], out=result[..., cut])

    threads.map_parts(fill, cuts)
    return result
