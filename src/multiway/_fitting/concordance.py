"""How often scores put pairs of samples in their true order: Harrell's C, for times and grades."""

from __future__ import annotations

import numpy as np

from multiway._base.types import Floats, Indices, Values


def concordance(time: Floats, event: Values, risk: Floats, weights: Floats | None = None) -> float:
    """Return the share of comparable pairs in which the earlier event has the higher risk.

    An event is comparable with every later time, and with one censored at the same time. Equal
    risks count half, and a pair weighs the product of its weights. NaN if no pair is comparable.
    """
    order = np.lexsort((~event, time))
    time, event = time[order], event[order]
    ranks = np.unique(risk, return_inverse=True)[1][order]
    weights = np.ones(len(time)) if weights is None else weights[order]
    # Each event is compared with all the samples from its `start` on.
    events = np.flatnonzero(event)
    starts = events[np.searchsorted(time[events], time[events], side="right") - 1] + 1
    later = np.append(weights[::-1].cumsum()[::-1], 0)[starts]
    if not weights[events] @ later:
        return np.nan
    wins = _weight_from(starts, ranks[events], ranks, weights) / 2
    # A lower rank agrees with ours down to some bit, which we have and it lacks.
    for bit in range(int(ranks.max()).bit_length()):
        ours = ranks[events] >> bit
        wins += (ours & 1) * _weight_from(starts, ours - 1, ranks >> bit, weights)
    return float(np.clip(weights[events] @ wins / (weights[events] @ later), 0, 1))


def _weight_from(starts: Indices, wanted: Indices, keys: Indices, weights: Floats) -> Floats:
    """Return, for each start, the weight of the samples from there on that have its wanted key."""
    count, order = len(keys), np.argsort(keys, kind="stable")
    places, totals = keys[order] * count + order, np.append(0, weights[order].cumsum())
    first, last = np.searchsorted(places, [wanted * count + starts, (wanted + 1) * count])
    return np.asarray(totals[last] - totals[first])
