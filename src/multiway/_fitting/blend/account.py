"""What a blend chose, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from multiway._fitting.blend.members import Member
from multiway._solvers.priors.geometry import SCALINGS, Geometry

_PRIORS = {
    "low_rank": "reweighted towards low rank",
    "sparse_low_rank": "reweighted towards low rank and few entries",
}


def describe(rows: Sequence[dict[str, Any]], mode_names: Sequence[str] = ()) -> str:
    """Say what most of the weight of `blend_` does: each setting is its weighted median."""
    members, weights = [Member.of(row) for row in rows], [row["weight"] for row in rows]

    def median(values: list[Any]) -> Any:
        return np.quantile(values, 0.5, axis=0, method="inverted_cdf", weights=weights).tolist()

    geometry = Geometry(
        SCALINGS[median([SCALINGS.index(member.geometry.scaling) for member in members])],
        median([member.geometry.whitening for member in members]),
        median([member.geometry.smoothing for member in members]),
    )
    phrases = geometry.phrases(mode_names) or ["samples as given"]
    if median([int(member.prior in _PRIORS) for member in members]):
        shares = {
            name: sum(row["weight"] for row in rows if row["prior"] == name) for name in _PRIORS
        }
        phrases.append(_PRIORS[max(shares, key=shares.__getitem__)])
    return ", ".join(phrases)


def describe_ranks(ranks: Sequence[int]) -> str:
    *others, last = map(str, ranks)
    return f"ranks {', '.join(others)} and {last}" if others else f"rank {last}"
