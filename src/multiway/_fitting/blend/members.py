"""The members of a blend: their choices, in rows and in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multiway._base.types import Floats
from multiway._fitting.blend.target import Method
from multiway._solvers.priors.geometry import SCALINGS, Geometry

FLAT = "flat"
# What a description calls each prior that is learnt.
_PRIORS = {
    "low_rank": "reweighted towards low rank",
    "sparse_low_rank": "reweighted towards low rank and few entries",
}


@dataclass(frozen=True)
class Member:
    """One ridge regression of a blend, with every choice that is needed to fit it again."""

    geometry: Geometry
    prior: str = FLAT
    """Or one of `REWEIGHTINGS`."""
    method: Method = Method.LEAST_SQUARES
    """Of the last fit. The earlier ones, which only learn the prior, are least squares."""
    alphas: tuple[tuple[float, ...], ...] = ()
    """For each fit in turn, one for all outputs or one for each."""
    gain: float = 1.0

    def followed_by(self, alpha: Floats) -> Member:
        """Add the alpha of one more fit."""
        return replace(self, alphas=(*self.alphas, tuple(alpha.tolist())))

    def as_row(self) -> dict[str, Any]:
        """Return its part of a row of `blend_`."""
        geometry = self.geometry
        return {
            "prior": self.prior,
            "scaling": geometry.scaling,
            "mode_whitening": list(geometry.whitening),
            "mode_smoothing": list(geometry.smoothing),
            "method": self.method.value,
            "alphas": list(map(list, self.alphas)),
            "gain": self.gain,
        }

    def as_params(self, mode_names: Sequence[str]) -> dict[str, Any]:
        """Return its item of `cv_results_["params"]`."""
        return {
            "prior": self.prior,
            "geometry": ", ".join(self.geometry.phrases(mode_names)) or "plain",
            "method": self.method.value,
            "alpha": float(np.exp(np.mean(np.log(self.alphas[-1])))),
            "steps": float(len(self.alphas) - 1),
        }

    @classmethod
    def of(cls, row: dict[str, Any]) -> Member:
        modes = tuple(row["mode_whitening"]), tuple(row["mode_smoothing"])
        geometry, alphas = Geometry(row["scaling"], *modes), tuple(map(tuple, row["alphas"]))
        return cls(geometry, row["prior"], Method(row["method"]), alphas, row["gain"])


def describe(rows: Sequence[dict[str, Any]], mode_names: Sequence[str]) -> str:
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
