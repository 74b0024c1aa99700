"""Models of symmetric samples, such as connectomes and covariances."""

from __future__ import annotations

import itertools

import numpy as np

from multiway._base.types import Floats
from multiway._data.axes import Axis
from multiway.inspection._export import Entries, stacked

# An iterative solver leaves about this share of asymmetry at most.
_ASYMMETRY = 1e-3


def mirrored_modes(entries: Entries) -> tuple[int, int] | None:
    """Return two modes along which the values are symmetric, unless their labels differ."""
    order = len(entries.axes)
    for first, second in itertools.combinations(range(order), 2):
        matrices = stacked(entries.values, order, (first, second))
        rows, columns = matrices.shape[1:]
        if rows != columns or not _may_be_alike(entries.axes[first], entries.axes[second]):
            continue
        # A large diagonal is no sign of symmetry.
        upper, lower = (own[:, *np.triu_indices(rows, 1)] for own in (matrices, matrices.mT))
        if np.linalg.norm(upper - lower) < _ASYMMETRY * np.linalg.norm(upper):
            return first, second
    return None


def signed_components(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """Return vectors for the span of these singular vectors, and each one's `v @ W @ v`.

    Singular vectors mix eigenvectors whose values differ only in sign, so one matrix gets its own.
    """
    if len(matrices) == 1:
        values, own = np.linalg.eigh(matrices[0])
        vectors = own[:, np.argsort(-np.abs(values), kind="stable")[: vectors.shape[1]]]
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])])
    return vectors, (matrices @ vectors * vectors).sum(axis=1)


def _may_be_alike(first: Axis, second: Axis) -> bool:
    if first.labels is None or second.labels is None:
        return True
    # A symmetric blob in a brain image is no matrix of edges.
    return first.direction is None and np.array_equal(first.labels, second.labels)
