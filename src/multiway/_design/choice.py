"""Choosing how a fit holds X, and refusing one that memory cannot hold."""

from __future__ import annotations

import math

from multiway._algebra.arrays import asarray_like
from multiway._base import memory
from multiway._base.types import Floats
from multiway._data import blocks
from multiway._data.device import placed
from multiway._data.samples import Samples
from multiway._data.wrapping import in_memory
from multiway._design.dense import DenseDesign
from multiway._design.ridge import problem_bytes
from multiway._design.streamed import StreamedDesign

# A centred float64 copy of X, and a float32 one.
_COPY_BYTES = 12.0
REMEDY = "Use smaller samples, by cropping or averaging, or fewer classes or targets."


def convex_design(
    X: Samples, centre_weights: Floats | None, n_outputs: int, device: str | None, needs_copy: bool
) -> DenseDesign | StreamedDesign:
    """Return the design of a trace-norm model. The dual ADMM `needs_copy`, on the host."""
    if needs_copy:
        if device not in (None, "cpu"):
            raise ValueError("solver='dual_admm' runs on the CPU only; use solver='auto'.")
        X = in_memory(X)
    copy, working = _COPY_BYTES * X.size, problem_bytes(X.shape, n_outputs) + _reading_bytes(X)
    X, task = placed(X, device, copy + working), f"Fitting X of shape {X.shape}"
    array = X.device_array
    if array is not None:
        memory.require(copy + working, task, REMEDY, X.free_bytes)
        weights = None if centre_weights is None else asarray_like(centre_weights, array)
        return DenseDesign(array, weights)
    memory.require(working + (copy if needs_copy else 0), task, REMEDY)
    if needs_copy or (X.in_memory and X.size <= 2 * blocks.LARGE and memory.fits(copy + working)):
        return DenseDesign(X.loaded(), centre_weights)
    return StreamedDesign(X, centre_weights)


def factor_design(
    X: Samples, centre_weights: Floats | None, device: str | None, working_bytes: float
) -> StreamedDesign:
    """Return the design of a CP or Tucker model whose solver needs `working_bytes`."""
    working = working_bytes + _reading_bytes(X)
    memory.require(working, f"Fitting X of shape {X.shape}", f"{REMEDY} Lower ranks help too.")
    return StreamedDesign(placed(X, device, working), centre_weights)


def _reading_bytes(X: Samples) -> float:
    """Return the memory that the blocks of one pass over X take."""
    converted = min(X.size, max(blocks.BLOCK, math.prod(X.shape[1:])))
    return 24.0 * converted + (0.0 if X.in_memory else 16.0 * min(X.size, blocks.PANEL))
