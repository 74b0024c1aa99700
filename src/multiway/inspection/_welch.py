"""Welch's t between each entry of X and any labelling, beyond strata and covariates.

A *contrast* is what the strata and covariates leave of one class's indicator, or of one target. Its
products with an entry are summed, and the variance of that sum is estimated from the products
themselves, apart for the units on each side of zero. For two classes this is Welch's test. It does
not assume, as a correlation does, that all units are equally noisy.

That is not yet enough for shuffles, which mix noisy units with quiet ones: such a mixture gives t
lighter tails than the true labelling has. So labellings are compared after each unit is divided by
its noise level. No label is used for that, and so a test that was exact stays so.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import polygamma

from multiway._algebra.arrays import row_blocks
from multiway._base.types import Floats, Indices, Values
from multiway._data import blocks
from multiway._data.samples import Samples
from multiway._evaluation.people import People
from multiway._evaluation.shuffling import Shuffler
from multiway._fitting.grouping.sets import code_means

# If groups and covariates leave less than this share of a variance, what is left is rounding.
_LEFT = 1e-10
# So many contrasts and entries are worked on together, which keeps their sums in the cache.
_CONTRASTS, _ENTRIES = 128, 256
# Between these squares of t, a numeric target's relation to an entry ceases to count as noise.
_EVIDENT = (6.0, 10.0)
# The noise about a line is at least this share of the whole, below which it would be rounding.
_LEAST_ABOUT_LINE = 1e-4
_MOST_LEVERAGE = 0.99


class Welch:
    """The true labelling's `statistic`, t or F, for every flat entry, and the z of any other."""

    def __init__(self, X: Samples, shuffler: Shuffler, y: Values, *, is_numeric: bool) -> None:
        self._X, self._shuffler, n_units = X, shuffler, len(shuffler.first)
        if shuffler.freedom < 2:
            raise ValueError(
                f"{n_units} samples or whole groups are too few for a test with these groups and "
                "covariates."
            )
        contrasts = self._contrasts(y)
        if not contrasts.any():
            raise ValueError("y is constant, or the covariates explain all of it.")
        self.n_contrasts = contrasts.shape[1]
        # The share of the units' noise that is still in their residuals.
        kept = shuffler.freedom / (n_units - 1)
        self._sides = partial(_SidesOfLine if is_numeric else _Sides, kept=kept)

        random, sides = np.random.default_rng(0), self._sides(contrasts.T)
        mixing, partners = random.normal(size=n_units), np.roll(np.arange(n_units), n_units // 2)
        parts, squares, products = [], np.zeros(n_units), np.zeros(n_units)
        for _, tiles in self._slabs(np.arange(X.size // len(X))):
            for tile in tiles:
                parts.append((sides.t(tile), tile.any(axis=0), mixing @ tile))
                squares += np.vecdot(tile, tile)
                products += np.vecdot(tile, tile[partners])
        t, self.varies, self.mixture = map(np.hstack, zip(*parts, strict=True))
        """`mixture` is a random sum of the samples, in standard units."""
        if not self.varies.any():
            raise ValueError("X is constant, or the groups and covariates explain all of it.")
        self.statistic: Floats = t[0] if len(t) == 1 else np.max(t**2, axis=0)
        self._levelling = _Levelling(_noise_levels(squares, products, partners), shuffler)

    def scores(
        self, labellings: list[Values], entries: Indices
    ) -> Iterator[tuple[slice, slice, Floats]]:
        """Yield places among the labellings, places among the entries, and the z of those.

        Each labelling meets the entries in the order given. The largest z of its contrasts counts.
        """
        levelling = self._levelling
        for first, exact in self._slabs(entries):
            tiles = [levelling.residuals(levelling.weights * tile) for tile in exact]
            for rows in row_blocks(len(labellings), self.n_contrasts, _CONTRASTS):
                contrasts = np.hstack([self._contrasts(y) for y in labellings[rows]])
                sides, start = self._sides(levelling.residuals(contrasts).T), first
                for tile in tiles:
                    z = sides.z(tile).reshape(-1, self.n_contrasts, tile.shape[1])
                    yield rows, slice(start, start + tile.shape[1]), z.max(axis=1)
                    start += tile.shape[1]

    def effects(self, y: Values, people: People) -> tuple[Floats, Floats]:
        """Return each subject's slope of each entry on each contrast, and its z.

        Both are `(n_subjects, n_contrasts, n_entries)`. The slope is in standard deviations of
        both, so that it reads as a correlation. For z, noisier units weigh less, and the noise is
        that of all the subjects together.
        """
        levelling, contrasts = self._levelling, self._contrasts(y)
        subject = people.codes[self._shuffler.first]
        members = [np.flatnonzero(subject == k) for k in range(len(people))]
        levelled = levelling.residuals(contrasts)
        slopes, z = [], []
        for _, tiles in self._slabs(np.arange(len(self.varies))):
            for tile in tiles:
                slopes.append([_slopes(contrasts[rows], tile[rows], 1.0) for rows in members])
                noise = levelling.residuals(levelling.weights * tile)
                variances = np.sum(noise**2, axis=0) / self._shuffler.freedom
                noise /= np.sqrt(np.where(variances > 0, variances, np.inf))
                z.append([_slopes(levelled[rows], noise[rows], 0.5) for rows in members])
        return np.concatenate(slopes, axis=2), np.concatenate(z, axis=2)

    def _contrasts(self, y: Values) -> Floats:
        """Return `(n_units, n_contrasts)`: of length 1, or 0 if the covariates explain all."""
        left = self._standardised(self._shuffler.targets(y))
        most = self._shuffler.freedom // 2
        if left.shape[1] > most:
            # The leading components stand in for very many targets.
            vectors, sizes, _ = np.linalg.svd(left, full_matrices=False)
            left = (vectors * (sizes**2 > _LEFT))[:, :most]
        return left

    def _standardised(self, values: Floats) -> Floats:
        # Subtract one unit, so that a constant is exactly 0.
        shifted = values - values[0]
        left = self._shuffler.residuals(shifted)
        squares = np.einsum("uk,uk->k", left, left)
        varies = squares > _LEFT * np.einsum("uk,uk->k", shifted, shifted)
        return np.asarray(left / np.sqrt(np.where(varies, squares, np.inf)))

    def _slabs(self, entries: Indices) -> Iterator[tuple[int, Iterator[Floats]]]:
        """Yield the place of a slab's first entry, and its tiles. Each slab is one pass over X."""
        most = blocks.PANEL if self._X.in_memory else blocks.LARGE
        for places in row_blocks(len(entries), len(self._X), most):
            (slab,) = self._X.collect(partial(_take, entries[places]))
            if not np.isfinite(slab).all():
                self._X.require_finite()
            yield places.start, self._tiles(slab)

    def _tiles(self, slab: Values) -> Iterator[Floats]:
        for columns in row_blocks(slab.shape[1], 1, _ENTRIES):
            shifted = np.subtract(slab[:, columns], slab[0, columns], dtype=np.float64)
            yield self._standardised(self._shuffler.means(shifted))


class Flips:
    """The t of the subjects' effects under any signs, in the form of `Welch.scores`.

    Its variance is halfway between the one that the effects show and that of noise. An effect in
    one subject stays small however strong it is, but a few that agree by chance are not certain.
    """

    def __init__(self, z: Floats) -> None:
        self._z, self._squares = z, np.sum(z**2, axis=0)

    def scores(
        self, labellings: list[Values], entries: Indices
    ) -> Iterator[tuple[slice, slice, Floats]]:
        signs, count = np.array(labellings, self._z.dtype), len(self._z)
        for places in row_blocks(len(entries), 1, _ENTRIES):
            chosen = entries[places]
            shared = np.tensordot(signs, self._z[..., chosen], axes=1) ** 2 / count
            variances = np.maximum(self._squares[:, chosen] - shared, 0) / (count - 1)
            yield slice(None), places, np.sqrt(np.max(2 * shared / (variances + 1), axis=1))


def _slopes(contrasts: Floats, tile: Floats, power: float) -> Floats:
    """Divide their products by a power of the contrasts' sums of squares, or give 0."""
    squares = np.sum(contrasts**2, axis=0)
    return np.asarray(
        contrasts.T @ tile / np.where(squares > _LEFT, squares, np.inf)[:, None] ** power
    )


def _noise_levels(squares: Floats, products: Floats, partners: Indices) -> Floats:
    """Return each unit's noise over all the entries, shrunk as far as chance explains its spread.

    It takes the units' inner products with themselves and with a partner each.
    """
    is_left = squares > _LEFT * squares.mean()
    squares = np.where(is_left, squares, squares.mean())
    # The squared cosine of two units is about one over the number of independent entries.
    cosine = np.mean(products**2 / (squares * squares[partners]))
    by_chance = polygamma(1, 0.5 / max(float(cosine), _LEFT))
    logarithms = np.log(squares / squares.mean())
    trust = 1 - by_chance / np.maximum(by_chance, logarithms[is_left].var())
    return np.asarray(np.exp(trust * logarithms / 2))


class _Levelling:
    """Weighted least squares on the strata and the terms, for units of known noise levels."""

    def __init__(self, levels: Floats, shuffler: Shuffler) -> None:
        self.weights, self._strata = 1 / levels[:, None], shuffler.strata
        self._shares = self.weights / code_means(self.weights**2, self._strata)[self._strata]
        self._terms = np.linalg.qr(self._centred(self.weights * shuffler.terms))[0]

    def residuals(self, weighted: Floats) -> Floats:
        """Return them in single precision, which halves the time of the work that follows."""
        centred = self._centred(weighted)
        return np.asarray(centred - self._terms @ (self._terms.T @ centred), np.float32)

    def _centred(self, weighted: Floats) -> Floats:
        usual = code_means(self.weights * weighted, self._strata)[self._strata]
        return np.asarray(weighted - self._shares * usual)


def _take(entries: Indices, panel: Values) -> list[Values]:
    return [panel.take(entries, axis=1)]


class _Sides:
    """The positive and the negative part of some contrasts. Work is in their precision."""

    def __init__(self, contrasts: Floats, kept: float) -> None:
        kind, signs = contrasts.dtype, np.array([1, -1])[:, None, None]
        members = signs * contrasts > _LEFT
        counts = members.sum(axis=2, keepdims=True)
        freedom = kept * np.maximum(counts - 1, 1)
        # A lone unit has no spread about its mean, so its distance from the others' stands in.
        centring = (counts > 1) / np.maximum(counts, 1)
        # Centring a little less keeps a variance above rounding if the classes are wholly apart.
        centring *= (1 - 1000 * float(np.finfo(kind).eps)) * counts / freedom
        weights = contrasts * members
        self._weights = np.vstack(weights)
        self._squares = np.vstack(weights**2 * counts / freedom).astype(kind)
        self._centring, self._freedom = centring.astype(kind), freedom.astype(kind)

    def t(self, tile: Floats) -> Floats:
        """Return `(n_contrasts, n_entries)` for residuals of `(n_units, n_entries)`."""
        total, variances = self._moments(tile)
        return np.asarray(total / np.sqrt(variances[0] + variances[1]))

    def z(self, tile: Floats) -> Floats:
        """Return the absolute normal deviates that are as unlikely as each t.

        The t of a small noisy class has heavier tails than those of shuffles, which share its
        samples out. Satterthwaite's degrees of freedom put them on one scale, by the approximation
        of Wallace (1959).
        """
        total, variances = self._moments(tile)
        variance = variances[0] + variances[1]
        share = variances[0] / variance
        inverse_freedom = share**2 / self._freedom[0] + (1 - share) ** 2 / self._freedom[1]
        inverse_freedom = np.minimum(inverse_freedom, 1)
        logarithm = np.log1p(total**2 / variance * inverse_freedom)
        return np.asarray(np.sqrt((1 / inverse_freedom - 0.5) * logarithm))

    def _moments(self, tile: Floats) -> tuple[Floats, Floats]:
        """Return the sum of the products, and the variance that each side adds to it."""
        sums = (self._weights @ tile).reshape(2, -1, tile.shape[1])
        variances = (self._squares @ tile**2).reshape(sums.shape)
        variances -= self._centring * sums**2
        return sums[0] + sums[1], np.maximum(variances, _LEFT**2, out=variances)


class _SidesOfLine(_Sides):
    """For a numeric target, an evident relation is judged by the noise about its line.

    The products of a target with an entry that follows it vary, so `_Sides` takes the relation
    itself for noise: a perfect one among 30 samples would have a t of only 4. Yet a line follows
    a few far and noisy samples too, which gives false findings. So it is trusted only as far as
    the first t shows it.
    """

    def __init__(self, contrasts: Floats, kept: float) -> None:
        super().__init__(contrasts, kept)
        weights, lengths = self._weights, np.sum(contrasts**2, axis=1, keepdims=True)
        self._inverse_lengths = np.tile(1 / np.maximum(lengths, _LEFT), (2, 1))
        # A far target draws the line to itself, so its residual is enlarged, as in HC3.
        leverages = np.minimum(weights**2 * self._inverse_lengths, _MOST_LEVERAGE)
        self._second = weights**2 / (kept * (1 - leverages) ** 2)
        self._third = self._second * weights
        self._fourth = np.sum(self._third * weights, axis=1, keepdims=True)

    def _moments(self, tile: Floats) -> tuple[Floats, Floats]:
        total, variances = super()._moments(tile)
        trust = (total**2 / (variances[0] + variances[1]) - _EVIDENT[0]) / np.ptp(_EVIDENT).item()
        slopes = np.tile(total, (2, 1)) * self._inverse_lengths
        about_line = self._second @ tile**2
        about_line -= slopes * (2 * (self._third @ tile) - slopes * self._fourth)
        about_line = np.maximum(about_line.reshape(variances.shape), _LEAST_ABOUT_LINE * variances)
        trust = np.clip(trust, 0, 1)
        return total, (1 - trust) * variances + trust * about_line
