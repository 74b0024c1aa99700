"""The three ways to test entries or slices: by shuffles, across subjects, and without each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from multiway._algebra.symmetry import Pair, is_symmetric, square_pairs
from multiway._base.types import Floats, Values
from multiway._evaluation.family_wise import TIED, by_maxima, step_down
from multiway._evaluation.labellings import Labellings
from multiway._evaluation.people import People
from multiway._fitting.observations import Observations
from multiway.inspection._welch import Flips, Welch

# The asymmetry that is put down to rounding, as a share of an entry's standard deviation.
_SYMMETRIC = 1e-4
_STATISTICS = {
    "t": "Welch's t",
    "F": "F (the largest square of Welch's t for one target, or for one class against the rest)",
    "z": "z (which sums the entries' Welch statistics)",
}


@dataclass(frozen=True)
class Outcome:
    statistic: Floats
    p_values: Floats
    n_permutations: int
    against: str
    smallest_p: float
    text: str
    notes: list[str]


class EntryTest:
    """Tests the slices of a `mode`, or without one the entries. Labels stay within `people`."""

    def __init__(
        self, observed: Observations, estimator: object, people: Values | None, mode: int | None
    ) -> None:
        self._observed, self._estimator, self._mode = observed, estimator, mode
        codes = None if people is None else np.unique(people, return_inverse=True)[1]
        self._drawn = Labellings.of(observed, estimator, codes)
        shuffler = self._drawn.parts[0][1]
        self.welch = Welch(observed.X, shuffler, observed.y, is_numeric=observed.task.is_numeric)
        shape = observed.X.shape[1:]
        self._mirror = _mirror(self.welch.mixture.reshape(shape))
        self._entries = self.welch.varies.reshape(shape)
        if self._mirror is not None and mode not in self._mirror:
            places = np.indices(shape, sparse=True)
            self._entries = self._entries & (places[self._mirror[0]] <= places[self._mirror[1]])
        self.tested, self.statistic_name = (
            self._entries,
            "t" if self.welch.n_contrasts == 1 else "F",
        )
        if mode is not None:
            by_slice = np.moveaxis(self._entries, mode, 0).reshape(shape[mode], -1)
            self.tested, self.statistic_name = by_slice.sum(axis=1) > 0, "z"

    def by_shuffles(self, count: int, random: np.random.RandomState) -> Outcome:
        drawn = self._drawn
        shuffles = drawn.others(count, random)
        labellings = [self._observed.y, *shuffles]
        if self._mode is None:
            statistic = self.welch.statistic.reshape(self.tested.shape)
            p_values = self._of_entries(self.welch, labellings)
        else:
            statistic, p_values = self._of_slices(self.welch, labellings, self._mode)
        text = (
            f"{self._family} {_STATISTICS[self.statistic_name]} in {drawn.describe(count)}. "
            "For p, noisier samples weigh less, and each t is judged by its degrees of freedom."
        )
        n_shuffles = len(shuffles)
        notes = drawn.notes(n_shuffles)
        smallest_p, against = drawn.smallest_p(n_shuffles), drawn.describe(count)
        return Outcome(statistic, p_values, n_shuffles, against, smallest_p, text, notes)

    def without_each(self, people: People, count: int, random: np.random.RandomState) -> Outcome:
        """Give each entry its largest p among the tests that leave out one subject each."""
        outcomes = []
        for subject in range(len(people)):
            rows = np.flatnonzero(people.codes != subject)
            others = self._observed.take(rows)
            test = EntryTest(others, self._estimator, people.codes[rows], self._mode)
            outcomes.append(test.by_shuffles(count, random))
        weakest = max(outcomes, key=lambda outcome: outcome.smallest_p)
        statistic = np.min([outcome.statistic for outcome in outcomes], axis=0)
        if self._mode is None:
            statistic = self.welch.statistic.reshape(self.tested.shape)
        return replace(
            weakest,
            statistic=statistic,
            p_values=np.max([outcome.p_values for outcome in outcomes], axis=0),
            text=f"{weakest.text} The test was run without each of the {people.noun} in turn, "
            "and p is the largest.",
        )

    def across(
        self, people: People, z: Floats, count: int, random: np.random.RandomState
    ) -> Outcome:
        """Test the subjects' effects, which are the `z` of `Welch.effects`, by flipping signs."""
        flips, signs = Flips(z), list(people.flips(count, random))
        if self._mode is None:
            errors = z.std(axis=0, ddof=1, dtype=np.float64) / np.sqrt(len(z))
            means = z.mean(axis=0, dtype=np.float64)
            t = means / np.where(means != 0, np.maximum(errors, TIED * np.abs(means)), 1.0)
            statistic = (t[0] if len(t) == 1 else np.max(t**2, axis=0)).reshape(self.tested.shape)
            p_values = self._of_entries(flips, signs)
        else:
            statistic, p_values = self._of_slices(flips, signs, self._mode)
        how = people.describe_flips(count)
        summed = "" if self._mode is None else "fourth powers of the entries' "
        text = (
            f"{self._family} {summed}t across the {people.noun}, in "
            f"{how}. For p, their variance is moved halfway to that of noise."
        )
        return Outcome(statistic, p_values, len(signs) - 1, how, 1 / len(signs), text, [])

    @property
    def _family(self) -> str:
        what = "entries" if self._mode is None else "slices"
        return f"p is family-wise over {self.tested.sum()} {what}, by step-down maxima of"

    def _of_entries(self, source: Welch | Flips, labellings: list[Values]) -> Floats:
        """The true labelling is first."""
        p_values, chosen = np.ones(self.tested.shape), np.flatnonzero(self.tested)
        true = np.concatenate([tile[0] for _, _, tile in source.scores(labellings[:1], chosen)])
        order, shuffles = chosen[np.argsort(true, kind="stable")], labellings[1:]
        p_values.flat[order] = step_down(
            np.sort(true), source.scores(shuffles, order), len(shuffles)
        )
        if self._mirror is None:
            return p_values
        return np.asarray(np.minimum(p_values, p_values.swapaxes(*self._mirror)))

    def _of_slices(
        self, source: Welch | Flips, labellings: list[Values], mode: int
    ) -> tuple[Floats, Floats]:
        """Judge each slice by the fourth powers of its entries' z. The true labelling is first.

        Squares would miss one strong entry among many, and the maximum would miss many weak ones.
        """
        slices, tested = np.nonzero(self._entries)[mode], self.tested
        by_slice = np.argsort(slices, kind="stable")
        slices, sums = slices[by_slice], np.zeros((len(labellings), len(tested)))
        entries = np.flatnonzero(self._entries)[by_slice]
        for rows, places, tile in source.scores(labellings, entries):
            present, starts = np.unique(slices[places], return_index=True)
            sums[rows, present] += np.add.reduceat(np.square(tile * tile), starts, axis=1)
        sizes = (sums[:, tested] / np.bincount(slices)[np.flatnonzero(tested)]) ** 0.25

        # Slices differ in how many independent entries they have, so each is put on its own scale.
        # Leaving out its largest value keeps an effect from widening that, and favours no shuffle.
        usual = np.sort(sizes, axis=0)[: max(1, len(sizes) - 1)]
        if isinstance(source, Flips):
            # Most flips keep a part of an effect, which would widen the scale of its own slice.
            usual = sizes.ravel()
        spread = np.maximum(usual.std(axis=0), TIED * usual.max(axis=0))
        z = (sizes - usual.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
        statistic, p_values = np.zeros(len(tested)), np.ones(len(tested))
        statistic[tested], p_values[tested] = z[0], by_maxima(z[0], z[1:])
        return statistic, p_values


def _mirror(mixture: Floats) -> Pair | None:
    """Return the two modes in which a random mixture of the samples, and so each, is symmetric."""
    pairs = square_pairs(mixture.shape)
    return next((pair for pair in pairs if is_symmetric(mixture, pair, _SYMMETRIC, 1.0)), None)
