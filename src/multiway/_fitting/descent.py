"""Finding the best alpha of a grid without fitting them all."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

# The coarse pass takes alphas at most this factor apart, if the grid has such.
_COARSE = 2.7
# It stops this many steps past the best alpha, once the score has fallen by this share. The best
# must beat the fit without X by as much, since large but useless components may precede a signal.
_PATIENCE, _CLEARLY = 2, 0.03


def places_to_try(alphas: Sequence[float], scores: Mapping[int, float]) -> Iterator[int]:
    """Yield places in a decreasing geometric grid. The caller adds each one's score to `scores`.

    A coarse pass goes down until it is clearly past the best alpha. The last place is where the
    scores around that one put the peak.
    """
    last = len(alphas) - 1
    step = math.log(alphas[0] / alphas[-1]) / max(last, 1)
    stride = max(1, int(math.log(_COARSE) / max(step, 1e-9)))
    for place in [*range(0, last, stride), last]:
        yield place
        best = _best(scores)
        clearly_less = scores[best] - _CLEARLY * abs(scores[best])
        if max(scores[0], scores[place]) < clearly_less and place >= best + _PATIENCE * stride:
            break
    peak = _peak(scores)
    if peak not in scores:
        yield peak


def _best(scores: Mapping[int, float]) -> int:
    """Of equal scores, that of the largest alpha wins."""
    places = sorted(scores)
    return places[np.nan_to_num([scores[place] for place in places], nan=-np.inf).argmax()]


def _peak(scores: Mapping[int, float]) -> int:
    """Return the top of the parabola through the best score and its neighbours.

    At an end of the grid there is only one neighbour, and this is the place halfway to it.
    """
    places = sorted(scores)
    index = places.index(_best(scores))
    around = places[max(index - 1, 0) : index + 2]
    values = np.array([scores[place] for place in around])
    if len(around) < 3 or not np.isfinite(values).all():
        return (around[0] + around[-1]) // 2
    middles, slopes = np.convolve(around, [0.5, 0.5], "valid"), np.diff(values) / np.diff(around)
    return round(float(np.interp(0, -slopes, middles)))
