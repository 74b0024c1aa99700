"""Entries that no sample has, such as those outside the brain, and the ragged edge around them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from scipy import ndimage

from multiway._base.types import Floats, Values
from multiway._data.samples import Samples

# A person's own brain mask may have a few holes, such as where the signal drops out.
_HOLES = 1e-3
# An edge that leaves less of what the samples have on average is not an edge.
_LEAST_KEPT = 0.5
# A diagonal means nothing if each of its entries lacks this share more than any other entry does.
_DIAGONAL = 0.1


@dataclass(frozen=True)
class Foreground:
    """The entries to use."""

    inside: Values
    n_absent: int
    """The number that were left out because no sample has them."""
    n_edge: int = 0
    """And because some samples end before them."""
    edge_fill: Floats | None = None
    """The mean sample, if every sample has all that is inside and there is an edge."""


def find_foreground(
    samples: Samples, within: Values | None = None, *, trim_edge: bool = True
) -> Foreground:
    """Leave out the entries that are NaN or infinite in every sample, or not `within` a mask.

    `trim_edge` also leaves out those that only some lack, provided that all such gaps border on
    the rest. Scattered gaps stay as they are, and so does the edge if there are any.
    """
    samples, shape = samples.for_numpy(), samples.shape[1:]
    within = np.ones(shape, bool) if within is None else within
    counts, sums = samples.total(_counts_and_sums, np.ones(len(samples))).reshape(2, *shape)
    counts[_lost_diagonals(counts / len(samples))] = 0
    present, complete = within & (counts > 0), within & (counts == len(samples))
    if not present.any():
        return Foreground(within, 0)
    n_absent, n_edge = int(np.sum(within & ~present)), int(np.sum(present & ~complete))
    # A diagonal or a single slice has no edge, so a gap beside it is like any other.
    is_thick = ndimage.binary_erosion(~present, border_value=1).any()
    keeps_enough = complete.sum() >= _LEAST_KEPT * counts[present].sum() / len(samples)
    is_edge = trim_edge and is_thick and keeps_enough
    if is_edge and n_edge:
        is_edge = samples.collect(partial(_lack_only_edges, present))[0].all()
    if not is_edge:
        return Foreground(present, n_absent)
    return Foreground(complete, n_absent, n_edge, np.where(complete, sums / len(samples), 0))


def with_edges_filled(block: Values, inside: Values, fill: Floats) -> Values:
    """Return a copy of the samples in which those that end early are continued by `fill`."""
    result = np.array(block, order="C")
    for sample in result:
        gaps = inside & ~np.isfinite(sample)
        if 0 < 2 * gaps.sum() <= inside.sum() and _is_edge(gaps, inside):
            sample[gaps] = fill[gaps]
    return result


def _lost_diagonals(shares: Floats) -> Values:
    """Flag the diagonal of Fisher's z, where rounding leaves 18 in place of some infinities."""
    places, lost = np.indices(shares.shape, sparse=True), np.zeros(shares.shape, bool)
    for first, second in combinations(range(shares.ndim), 2):
        if shares.shape[first] == shares.shape[second] > 1:
            diagonal: Values = np.broadcast_to(places[first] == places[second], shares.shape)
            others = shares[~diagonal & (shares > 0)]
            if shares[diagonal].max() < others.min(initial=1) - _DIAGONAL:
                lost |= diagonal
    return lost


def _counts_and_sums(panel: Values, weights: Floats) -> Floats:
    result = np.zeros((2, panel.shape[1]))
    # A subset of the samples is given as weights of 0 and 1.
    for row in np.flatnonzero(weights):
        is_finite = np.isfinite(panel[row])
        result[0] += weights[row] * is_finite
        result[1] += weights[row] * np.where(is_finite, panel[row], 0)
    return result


def _lack_only_edges(inside: Values, panel: Values) -> list[Values]:
    gaps = (inside & ~np.isfinite(sample).reshape(inside.shape) for sample in panel)
    return [np.array([_is_edge(each, inside) for each in gaps])]


def _is_edge(gaps: Values, inside: Values) -> bool:
    """Tell whether a sample's gaps can be reached from outside without crossing its values."""
    reached = ndimage.binary_propagation(~inside, mask=gaps | ~inside)
    return bool(np.sum(gaps & ~reached) <= _HOLES * inside.sum())
