"""Labellings that are as likely as the true one if X tells nothing more than the covariates."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.utils import get_tags

from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import recorded
from multiway._data.covariates import Basis
from multiway._evaluation.curves import best_step, spline
from multiway._fitting.grouping.sets import centred_within, code_means, codes_of, crossed, spans
from multiway._fitting.observations import Observations
from multiway._fitting.targets import DataTerm
from multiway._fitting.task import CLASSIFICATION, SURVIVAL

# Categories become strata for as long as these keep so many units on average.
_LEAST_STRATUM = 4
# The covariates' curves are made stiffer, down to lines, until each term has so many units.
_UNITS_PER_TERM = 4
_MOST_STEPS = 6
_SWAPS_PER_UNIT = 10
_TRIAL_SWAPS = 5000
_COLLINEAR = 1e-8
_WHOLE_GROUPS = "of whole groups"
_ROUNDING = 1e-9


class Shuffler:
    """Exchanges the labels of *units* within *strata*, and keeps their tie to the covariates.

    Units are the groups that have one label. Any other group is a stratum, whose units are its
    samples or ties. Categorical covariates split the strata further, which is exact. What is left
    of the covariates are the `terms`, for which the tie is kept by a regression.
    """

    def __init__(
        self, observed: Observations, *, counts: bool = False, people: Indices | None = None
    ) -> None:
        """With `people`, no label goes from one to another."""
        if observed.info.grouping.sequence:
            raise ValueError(observed.info.grouping.cautions[0])
        y, covariates = observed.y, observed.info.covariates
        self.unit, strata, self.scheme = _units(observed, people)
        self.first = np.unique(self.unit, return_index=True)[1]
        """A sample of each unit."""
        self._y, self._task = y[self.first], observed.task
        self._is_discrete = counts or not observed.task.is_numeric
        for name, column in covariates.columns.items():
            levels, codes = np.unique(column, return_inverse=True)
            is_category = covariates.levels[name] is not None or len(levels) == 2
            if is_category and np.array_equal(codes, codes[self.first][self.unit]):
                finer = crossed(strata, codes[self.first])
                strata = finer if _LEAST_STRATUM * (finer.max() + 1) <= len(finer) else strata
        self.strata: Indices = strata
        self.terms = self._terms(covariates.with_offset)
        """`(n_units, n_terms)`: orthonormal columns that sum to zero in each stratum."""
        self.freedom = len(strata) - int(strata.max()) - 1 - self.terms.shape[1]
        is_swapped = self.terms.size and self._is_discrete
        self.shifts = observed.info.grouping.is_series and not is_swapped
        """Whether the labels only move round in a circle, which keeps neighbours together."""
        if self.shifts:
            self.scheme += ", as circular shifts since neighbours are alike"

    def means(self, values: Floats) -> Floats:
        """Average the rows of each unit's samples."""
        return code_means(values, self.unit)

    def residuals(self, values: Floats) -> Floats:
        """Return what the strata and the terms cannot explain of a row for each unit."""
        centred = centred_within(values, self.strata)
        return np.asarray(centred - self.terms @ (self.terms.T @ centred))

    def targets(self, y: Values) -> Floats:
        """Return a labelling as numbers, `(n_units, n_outputs)`. Two classes need one column."""
        return self._task.columns(y[self.first], self._task.classes(self._y))

    def draw(self, count: int, random: np.random.RandomState) -> list[Values]:
        """Return labellings at random. They may repeat."""
        if not self.terms.size:
            drawn = [self._y[self._order(random)] for _ in range(count)]
        elif self._task == SURVIVAL:
            drawn = list(self._y[self._orders_by_risk(count, random)])
        elif self._is_discrete:
            drawn = list(self._y[self._balanced_orders(count, random)])
        else:
            drawn = [self._with_residuals_in(self._order(random)) for _ in range(count)]
        return [labels[self.unit] for labels in drawn]

    def others(self) -> list[Values]:
        """Return every labelling but the true one. Without `terms`, all are equally likely."""
        members = [np.flatnonzero(self.strata == k) for k in range(self.strata.max() + 1)]
        places = np.argsort(np.concatenate(members))
        example = np.unique(self._codes, return_index=True)[1]
        choices = (_arrangements(Counter(self._codes[units].tolist())) for units in members)
        every = (np.concatenate(parts)[places] for parts in itertools.product(*choices))
        return [
            self._y[example[codes]][self.unit] for codes in every if (codes != self._codes).any()
        ]

    @cached_property
    def n_labellings(self) -> int:
        """How many distinct ones there are, the true one included."""
        if self.shifts:
            return math.prod(np.bincount(self.strata).tolist())
        moves_residuals = self.terms.size and not self._is_discrete
        codes = np.arange(len(self._y)) if moves_residuals else self._codes
        alike = Counter(zip(self.strata.tolist(), codes.tolist(), strict=True)).values()
        orders = math.prod(map(math.factorial, np.bincount(self.strata).tolist()))
        return orders // math.prod(map(math.factorial, alike))

    @cached_property
    def n_renamings(self) -> int:
        """How many of them only rename the true classes, and so score as well as the true one."""
        if self._task != CLASSIFICATION or self.terms.size or self.shifts:
            return 1
        counts = np.zeros((self._codes.max() + 1, self.strata.max() + 1), np.intp)
        np.add.at(counts, (self._codes, self.strata), 1)
        return math.prod(map(math.factorial, Counter(map(bytes, counts)).values()))

    @cached_property
    def _codes(self) -> Indices:
        return codes_of(self._y)

    def _terms(self, covariates: Floats) -> Floats:
        """Give each covariate as supple a curve as the units can afford, and y's jumps a step.

        Whatever curve is missed stays in both X and y, and passes for a relation between them.
        """
        if not covariates.size:
            return np.zeros((len(self.strata), 0))
        freedom = len(self.strata) - int(self.strata.max()) - 1
        # What a spline misses must shrink as a study grows, and can detect less and less.
        for size in range(2 + round(freedom ** (1 / 3)), 0, -1):
            curves = self.means(np.hstack([spline(column, size) for column in covariates.T]))
            if _UNITS_PER_TERM * self._orthonormal(curves).shape[1] <= freedom:
                break
        return self._orthonormal(np.column_stack([curves, *self._steps(self.means(covariates))]))

    def _steps(self, covariates: Floats) -> list[Floats]:
        """Return the thresholds, such as an age limit, at which y jumps. Splines miss those."""
        y, n_units = self.targets(self._y[self.unit]), len(self._y)
        y = centred_within(Basis.of(y, centre=True).columns.T, self.strata)
        parabolas = [spline(column, 2) for column in covariates.T]
        steps: list[Floats] = []
        # With more, steps would single out the members of a rare class one by one.
        n_uncommon = n_units - np.bincount(self._codes).max()
        while len(steps) < min(_MOST_STEPS, n_uncommon // (2 * _UNITS_PER_TERM)):
            terms = self._orthonormal(np.column_stack([*parabolas, *steps]))
            left = y - terms @ (terms.T @ y)
            best = (best_step(column, terms, left) for column in covariates.T)
            gain, step = max(best, key=lambda pair: pair[0])
            # Noise alone seldom gains so much at any of the thresholds.
            if gain <= 1.5 * math.log(n_units) * np.sum(left**2) / n_units + _ROUNDING:
                break
            steps.append(step)
        return steps

    def _orthonormal(self, columns: Floats) -> Floats:
        centred = centred_within(columns, self.strata)
        terms, sizes, _ = np.linalg.svd(centred, full_matrices=False)
        return np.asarray(terms[:, sizes > _COLLINEAR * math.sqrt(len(columns))])

    def _order(self, random: np.random.RandomState) -> Indices:
        if self.scheme == _WHOLE_GROUPS and not self.strata.any():
            return random.permutation(len(self.strata))
        order = np.empty_like(self.strata)
        if self.shifts:
            in_turn = np.argsort(self.first)
            for stratum in range(self.strata.max() + 1):
                units = in_turn[self.strata[in_turn] == stratum]
                order[units] = np.roll(units, random.randint(len(units)))
            return order
        shuffled = np.argsort(self.strata + random.random_sample(len(order)))
        order[np.argsort(self.strata, kind="stable")] = shuffled
        return order

    def _with_residuals_in(self, order: Indices) -> Floats:
        """Exchange only what the covariates leave unexplained (Freedman and Lane 1983).

        The new residuals are made unrelated to the covariates and as large as the true ones, so
        that the covariates alone explain every labelling equally well.
        """
        y = self._y.reshape(len(order), -1)
        true = self.residuals(y)
        moved = self.residuals(true[order])
        size, wanted = np.linalg.norm(moved, axis=0), np.linalg.norm(true, axis=0)
        moved *= wanted / np.where(size > 0, size, 1.0)
        return np.asarray(y - true + moved).reshape(self._y.shape)

    def _orders_by_risk(self, count: int, random: np.random.RandomState) -> Indices:
        """Exchange survival times among a few neighbours in the risk that the terms predict.

        No sums keep the tie of a Cox model, whose baseline is as free as the times themselves.
        """
        risks = DataTerm(SURVIVAL.default_loss).regress(SURVIVAL, self._y, self.terms)[1].z.ravel()
        by_risk = np.lexsort((risks, self.strata))
        sets = crossed(self.strata[by_risk], np.arange(len(risks)) // _LEAST_STRATUM)
        orders = np.empty((count, len(risks)), np.intp)
        for order in orders:
            order[by_risk] = by_risk[np.lexsort((random.random_sample(len(risks)), sets))]
        return orders

    def _balanced_orders(self, count: int, random: np.random.RandomState) -> Indices:
        """Swap labels in pairs, while their sums against the terms stay near the true sums.

        Under a logistic or Poisson regression on the terms, labellings with the same sums are
        equally likely, whatever its coefficients. Exactly the same sums would allow no swap, so we
        condition on the sums plus noise, and the fitted coefficients weigh the small differences.
        One Metropolis chain leaves the true labels, and all others start where it ends, which
        makes them exchangeable however slowly they mix (Besag and Clifford 1989).
        """
        y, n_units = self._task.as_plain(self._y)[0].columns(self._y), len(self._y)
        terms = self.terms * math.sqrt(n_units)
        coefficients = self._coefficients(terms, y)
        # Half the mean square change that one swap makes: any less, and few swaps would be taken.
        variance = 2 * terms.shape[1] * float(y.var(axis=0).sum()) or 1.0
        if self._task.is_numeric:
            variance = _variance_for_counts(terms, y, coefficients)
        noise = random.normal(0, math.sqrt(variance), (terms.shape[1], y.shape[1]))
        by_stratum, sizes = np.argsort(self.strata, kind="stable"), np.bincount(self.strata)
        starts = np.cumsum(sizes) - sizes

        orders = np.arange(n_units)[None]
        excess = (noise - variance * coefficients)[None]
        for n_chains in (1, count):
            orders, excess = orders.repeat(n_chains, axis=0), excess.repeat(n_chains, axis=0)
            chains = np.arange(n_chains)
            for _ in range(_SWAPS_PER_UNIT * n_units):
                first, second, chance = random.random_sample((3, n_chains))
                i = (first * n_units).astype(np.intp)
                stratum = self.strata[i]
                j = by_stratum[starts[stratum] + (second * sizes[stratum]).astype(np.intp)]
                at_i, at_j = orders[chains, i], orders[chains, j]
                change = (terms[i] - terms[j])[:, :, None] * (y[at_j] - y[at_i])[:, None]
                cost = np.einsum("ctk,ctk->c", change, excess + change / 2) / variance
                taken = np.log1p(-chance) <= -cost
                excess += change * taken[:, None, None]
                orders[chains, i] = np.where(taken, at_j, at_i)
                orders[chains, j] = np.where(taken, at_i, at_j)
        return orders

    def _coefficients(self, terms: Floats, y: Floats) -> Floats:
        """Regress the labels on the terms, with the means of the strata standing in for those."""
        usual, count = code_means(y, self.strata)[self.strata], terms.shape[1]
        with recorded():
            if self._task.has_classes:
                # A real penalty would loosen a tie that is nearly perfect, as that of a diagnosis
                # to the score that defines it, and the true labels would then beat every shuffle.
                fit = LogisticRegression(C=1e4).fit(np.hstack([terms, usual]), self._codes)
                return np.asarray(fit.coef_[:, :count].T)
            features = np.hstack([terms, np.log(usual + 0.1)])
            fits = [PoissonRegressor(alpha=1e-4).fit(features, counts) for counts in y.T]
        return np.column_stack([fit.coef_[:count] for fit in fits])


def _variance_for_counts(terms: Floats, y: Floats, coefficients: Floats) -> float:
    """Return a tenth of the mean square change of the sums, in the swaps that are likely.

    Most swaps of unequal counts are out of the question. Noise as large as those would let shuffles
    stray further from the regression than the true counts do, and so be harder to predict.
    """
    i, j = np.random.default_rng(0).integers(len(y), size=(2, _TRIAL_SWAPS))
    of_terms, of_y = terms[i] - terms[j], y[j] - y[i]
    chances = np.exp(np.minimum(np.sum(of_terms @ coefficients * of_y, axis=1), 0))
    squares = np.sum(of_terms**2, axis=1) * np.sum(of_y**2, axis=1)
    return float(np.average(squares, weights=chances + _ROUNDING)) / 10 or 1.0


def _units(observed: Observations, people: Indices | None) -> tuple[Indices, Indices, str]:
    """Return each sample's unit, each unit's stratum, and the name of that scheme."""
    grouping, alone = observed.info.grouping, np.arange(len(observed.y))
    people = np.zeros_like(alone) if people is None else codes_of(people)
    if grouping.units is None:
        return alone, people, "of samples"
    labels, groups = codes_of(observed.y), crossed(codes_of(grouping.units), people)
    ties = crossed(groups, alone if grouping.ties is None else grouping.ties)
    is_mixed = spans(groups, labels) > 1
    inner = np.where(spans(ties, labels) > 1, alone, np.unique(ties, return_index=True)[1][ties])
    units = codes_of(np.where(is_mixed, len(alone) + inner, groups))
    strata = crossed(np.where(is_mixed, groups + 1, 0), people)
    strata = strata[np.unique(units, return_index=True)[1]]
    if grouping.groups is None:
        return units, strata, "of samples, with those that belong together as one"
    if is_mixed.any() and not is_mixed.all():
        return units, strata, "within groups, and of whole groups that have one label"
    return units, strata, "within groups" if is_mixed.any() else _WHOLE_GROUPS


def _arrangements(counts: Counter[int]) -> Iterator[Indices]:
    """Yield each distinct order of these items."""
    (code, count), *rest = counts.items()
    if not rest:
        yield np.full(count, code)
        return
    for others in _arrangements(Counter(dict(rest))):
        for places in itertools.combinations(range(counts.total()), len(others)):
            order = np.full(counts.total(), code)
            order[list(places)] = others
            yield order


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
