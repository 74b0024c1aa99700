"""The shuffles of a test: drawing them for each subject, and saying what they can show."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from sklearn.utils import get_tags

from multiway._base.types import Floats, Indices, Values
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.cross_validation import subjects
from multiway._evaluation.shuffling import Shuffler
from multiway._fitting.observations import Observations

_LEVEL = 0.05
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Labellings:
    """The rows of each subject, or all the rows, with what shuffles their labels."""

    parts: list[tuple[Indices, Shuffler]]
    is_adjusted: bool

    @classmethod
    def of(cls, observed: Observations, estimator: object) -> Labellings:
        last, within = unwrap(estimator)[1], observed.info.within
        # Counts with other residuals could be negative.
        are_counts = hasattr(last, "__sklearn_tags__") and get_tags(last).target_tags.positive_only
        parts = [
            (rows, Shuffler(observed if within is None else observed.take(rows), counts=are_counts))
            for rows in subjects(within, len(observed.y))
        ]
        return cls(parts, bool(observed.info.covariates.levels))

    def draw(self, count: int, random: np.random.RandomState) -> list[Values]:
        """Return labellings at random. They may repeat."""
        places = np.argsort(np.concatenate([rows for rows, _ in self.parts]))
        drawn = [shuffler.draw(count, random) for _, shuffler in self.parts]
        return [np.concatenate(parts)[places] for parts in zip(*drawn, strict=True)]

    def others(self, count: int, random: np.random.RandomState) -> list[Values]:
        """Return every labelling but the true one if `count` allows, and otherwise draw them."""
        return self.parts[0][1].others() if self.can_list(count) else self.draw(count, random)

    def can_list(self, count: int) -> bool:
        """Tell whether so many shuffles are enough to try every labelling once."""
        is_plain = len(self.parts) == 1 and not self.parts[0][1].terms.size
        return is_plain and self._n_distinct <= count + 1

    @property
    def scheme(self) -> str:
        return " or ".join(dict.fromkeys(shuffler.scheme for _, shuffler in self.parts))

    def describe(self, count: int) -> str:
        what = self.scheme if self.scheme.startswith("within") else f"of {self.scheme}"
        how_many = f"all {self._n_distinct - 1} other" if self.can_list(count) else count
        subject = " in each subject" if len(self.parts) > 1 else ""
        tie = ", which keep the tie of y to the covariates" if self.is_adjusted else ""
        return f"{how_many} shuffles {what}{subject}{tie}"

    def smallest_p(self, count: int) -> float:
        """Return the p-value that a perfect model can expect from so many shuffles."""
        renamings = math.prod(shuffler.n_renamings for _, shuffler in self.parts)
        return max(1 / (count + 1), renamings / self._n_distinct)

    def notes(self, count: int) -> list[str]:
        """Say so if the design, or the number of shuffles, keeps p from being small."""
        smallest = self.smallest_p(count)
        if smallest > 1 / (count + 1) or self._n_distinct <= count + 1:
            never = f", and no result can be significant at {_LEVEL}" if smallest > _LEVEL else ""
            return [
                f"The labels can be arranged in only {self._n_distinct} ways, so p cannot be "
                f"expected below {smallest:.2g}{never}."
            ]
        if smallest > _LEVEL:
            return [f"With {count} permutations p cannot be below {smallest:.2g}; ask for more."]
        return []

    @property
    def _n_distinct(self) -> int:
        return math.prod(shuffler.n_labellings for _, shuffler in self.parts)


def at_least(values: Floats, bar: Floats) -> Values:
    """Compare so that ties, and scores that are undefined, count against the true labelling."""
    return np.asarray(~(values < bar - _ROUNDING * np.abs(bar)))


def against_majority(p_value: float, scoring: object, score: float, chance: float) -> float:
    """Keep an accuracy that the commonest class alone would reach from being significant.

    A model that overfits shuffled labels scores below that, so beating its shuffles is not enough.
    """
    return max(p_value, 0.5) if scoring == "accuracy" and score <= chance + 1e-12 else p_value


def ignores_labels(step: object) -> bool:
    """Tell whether a transformer is known to learn nothing from y."""
    return type(step).__module__.startswith("multiway.") and not get_tags(step).target_tags.required
