"""Which entries or slices of X are related to y, with the family-wise error controlled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from tabulate import tabulate

from multiway._algebra.arrays import row_blocks
from multiway._algebra.symmetry import Pair, is_symmetric, square_pairs
from multiway._base import memory
from multiway._base.extras import require
from multiway._base.parameters import check_count
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices, Values
from multiway._data import blocks, products
from multiway._data.axes import Axes, mode_index, unknown_axes
from multiway._data.labelled import Labelling, labelled
from multiway._data.samples import Samples
from multiway._data.wrapping import wrap
from multiway._estimators.linear import LinearModel
from multiway._estimators.pipelines import unwrap, with_groups
from multiway._evaluation.evaluate import task_of
from multiway._evaluation.shuffling import Labellings, Shuffler, at_least, ignores_labels
from multiway._fitting.observations import Observations
from multiway.inspection._export import Entries
from multiway.inspection._model import features, model_axes

_LEVEL = 0.05
_MOST_SHOWN = 10
# If groups and covariates leave less than this share of a variance, what is left is rounding.
_LEFT = 1e-10
# The asymmetry that is put down to rounding, as a share of an entry's standard deviation.
_SYMMETRIC = 1e-4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Significance:
    """A family-wise test of each entry or slice. It prints the strongest of those that pass.

    Attributes
    ----------
    statistic, p_values : ndarray of the sample's shape, or (n_k,) for slices
        The chance that any unrelated entry or slice has `p_values <= 0.05` is at most 5%.
        `to_xarray` and `to_frame` find their labels.
    tested : ndarray of bool, of the same shape
        False for what never varies, whose p is 1, and for the lower triangle of symmetric samples,
        which repeats the upper.
    axes : tuple of Axis
        One for each dimension of these.
    mode : int or None
        The mode whose slices were tested.
    statistic_name : {"t", "F", "z"}
        t for entries, or F with several classes or targets. A slice's z says by how many standard
        deviations its entries' correlations exceed those of the shuffles.
    positive_class : label or None
        The class in which an entry with a positive t is higher.
    n_permutations : int
    smallest_p : float
        The least p that the design and the number of permutations allow.
    test : str
        How the p-values were found, in words for a paper.
    notes : tuple of str

    Examples
    --------
    >>> from multiway import TensorRegressor
    >>> from multiway.inspection import significance
    >>> X = np.random.default_rng(0).normal(size=(50, 3, 4))
    >>> best = significance(TensorRegressor(), X, X[:, 1].sum(axis=1), mode=0).to_records()[0]
    >>> best["mode_0"], best["p_value"]
    (1, 0.001)
    """

    statistic: Floats
    p_values: Floats
    tested: Values
    axes: Axes
    mode: int | None
    statistic_name: str
    positive_class: object
    n_permutations: int
    smallest_p: float
    test: str
    notes: tuple[str, ...]

    def to_records(self) -> list[dict[str, Any]]:
        """Return a dict for each test, the strongest first: its labels, `statistic`, `p_value`."""
        return self._records(None)

    def to_frame(self) -> Any:
        """Return `to_records` as a pandas data frame."""
        return require("pandas", "pandas", "to_frame").DataFrame(self.to_records())

    def _records(self, count: int | None) -> list[dict[str, Any]]:
        statistic, p_values = np.asarray(self.statistic), np.asarray(self.p_values)
        strength, axes = np.abs(statistic), self.axes
        if self.mode is not None:
            strength = statistic
            axes = (replace(axes[0], name=axes[0].name or f"mode_{self.mode}"),)
        order = np.lexsort((-strength[self.tested], p_values[self.tested]))[:count]
        tensors = {"statistic": statistic, "p_value": p_values}
        entries = Entries(statistic, axes, "statistic")
        columns = entries.table(np.flatnonzero(self.tested)[order], tensors)
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def __repr__(self) -> str:
        count = int(np.sum(np.asarray(self.p_values)[self.tested] <= _LEVEL))
        what = "entries" if self.mode is None else "slices"
        parts = [f"{count} of {self.tested.sum()} {what} are related to y at p <= {_LEVEL}"]
        rows = self._records(min(count, _MOST_SHOWN))
        if rows:
            headers = [*list(rows[0])[:-2], self.statistic_name, "p"]
            cells = [
                [*labels, f"{statistic:.2f}", f"{p:.3g}"]
                for *labels, statistic, p in map(dict.values, rows)
            ]
            parts.append(tabulate(cells, headers, disable_numparse=True))
        return "\n\n".join([*parts, "\n".join([self.test, *self.notes])])


@memory.explains_device_shortage
@single_threaded_blas
def significance(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    mode: int | str | None = None,
    groups: ArrayLike | None = None,
    covariates: object = None,
    permutations: int = 999,
    random_state: Any = 0,
) -> Significance:
    """Find the entries, or the channels, regions or times, that carry information about y.

    Each entry is judged by its own correlation with y beyond the covariates, and each slice by
    those of its entries. The p-values are family-wise, by step-down maxima over shuffles of y
    (Westfall and Young 1993). The model's weights are not tested: they also cancel noise, and so
    can be large where there is no signal.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Fitted or not. It says whether y holds classes, and its transformers give the entries that
        are tested. If any could have learnt from y, they are fitted anew without it.
    X, y : array-like
        As the estimator's `fit` takes them.
    mode : int or str, optional
        The number or name of the mode whose slices are tested. By default, every entry is.
    groups : array-like of shape (n_samples,), optional
        Labels are shuffled within each group or, if each has one label, between whole groups,
        whose samples are then averaged.
    covariates : array-like, data frame or dict of columns, optional
        What they explain of X and of y does not count.
    permutations : int, default=999
        The smallest possible p is `1 / (permutations + 1)`.
    random_state : int or RandomState, default=0

    Returns
    -------
    Significance

    Examples
    --------
    >>> from multiway import TensorClassifier
    >>> X, y = np.random.default_rng(0).normal(size=(80, 6, 10)), np.arange(80) % 2
    >>> X[y == 1, 4] += 0.6
    >>> result = significance(TensorClassifier(), X, y, mode=0)
    >>> np.flatnonzero(result.p_values <= 0.05).tolist()
    [4]
    """
    permutations = check_count("permutations", permutations)
    task = task_of(estimator, y)
    samples = _features(estimator, X, groups)
    shape = samples.shape[1:]
    axes = samples.labelling.axes or unknown_axes(len(shape))
    index = None if mode is None else mode_index(axes, mode)
    observed = Observations.read(samples, y, task, covariates=covariates).grouped(groups)
    task.check_learnable(observed.y)
    classes = task.classes(observed.y)
    drawn = Labellings.of(observed, estimator)
    correlations = _Correlations(samples, drawn.parts[0][1], observed.y)
    shuffles = drawn.others(permutations, check_random_state(random_state))

    mirror, tested = correlations.mirror(), correlations.varies.reshape(shape)
    if mirror is not None and index not in mirror:
        places = np.indices(shape, sparse=True)
        tested = tested & (places[mirror[0]] <= places[mirror[1]])
    if index is None:
        statistic, p_values = _of_entries(correlations, observed.y, shuffles, tested)
        if mirror is not None:
            p_values = np.minimum(p_values, p_values.swapaxes(*mirror))
        name = "t" if correlations.width == 1 else "F"
    else:
        statistic, p_values = _of_slices(correlations, [observed.y, *shuffles], tested, index)
        tested = np.moveaxis(tested, index, 0).reshape(shape[index], -1).sum(axis=1) > 0
        axes, name = (axes[index],), "z"
    positive_class = classes.tolist()[1] if classes is not None and name == "t" else None
    return Significance(
        statistic=labelled(statistic, Labelling(axes)),
        p_values=labelled(p_values, Labelling(axes)),
        tested=tested,
        axes=axes,
        mode=index,
        statistic_name=name,
        positive_class=positive_class,
        n_permutations=len(shuffles),
        smallest_p=drawn.smallest_p(len(shuffles)),
        test=(
            f"p is family-wise over {tested.sum()} {'entries' if index is None else 'slices'}, by "
            f"step-down maxima of {name} in {drawn.describe(permutations)}."
        ),
        notes=tuple(drawn.notes(len(shuffles))),
    )


def _features(estimator: Any, X: Any, groups: object) -> Samples:
    """Return X as the last step sees it, through steps that know nothing of y."""
    steps, last = unwrap(estimator)
    if isinstance(last, LinearModel) and hasattr(last, "coef_") and all(map(ignores_labels, steps)):
        samples = features(estimator, X, groups)
        axes = last.axes_ or samples.labelling.axes or model_axes(estimator)
        return samples.labelled(Labelling(axes))
    for step in steps:
        try:
            X = with_groups(clone(step).fit_transform, groups, X)
        except (TypeError, ValueError) as error:
            if ignores_labels(step):
                raise
            raise ValueError(
                f"{type(step).__name__} could not be fitted without y. Entries that were made from "
                f"the labels cannot be tested against them; leave such a step out. {error}"
            ) from error
    return wrap(X).for_numpy()


class _Correlations:
    """Each entry's correlation with any labelling, beyond the shuffles' strata and covariates."""

    def __init__(self, X: Samples, shuffler: Shuffler, y: Values) -> None:
        self._shuffler = shuffler
        self._share = 1 / np.bincount(shuffler.unit)[shuffler.unit]
        self.freedom = shuffler.freedom
        if self.freedom < 2:
            raise ValueError(
                f"{len(shuffler.first)} samples or whole groups are too few for a test with these "
                "groups and covariates."
            )
        # More directions of y than this would explain any entry almost wholly.
        self.width = min(shuffler.targets(y).shape[1], self.freedom // 2)
        self.width = int(self._directions(y).any(axis=0).sum())
        if not self.width:
            raise ValueError("y is constant, or the covariates explain all of it.")
        # Subtract one sample, so that a constant entry is exactly 0.
        with np.errstate(invalid="ignore"):
            self._X = X.scaled(X[0].astype(np.float64))
            total, left = self._sums_of_squares()
        if not np.isfinite(total).all():
            X.require_finite()
        self.varies = left > _LEFT * total
        if not self.varies.any():
            raise ValueError("X is constant, or the groups and covariates explain all of it.")
        self._lengths = np.sqrt(np.where(self.varies, left, np.inf))

    def __call__(self, labellings: list[Values]) -> Floats:
        """Return `(n_labellings, n_entries)`: with several outputs, the multiple correlations."""
        correlations = self._products(np.hstack([self._directions(y) for y in labellings]))
        correlations /= self._lengths
        if self.width == 1:
            return correlations
        by_labelling = correlations.reshape(len(labellings), self.width, -1)
        return np.asarray(np.linalg.norm(by_labelling, axis=1))

    def in_batches(self, labellings: list[Values]) -> Iterator[Floats]:
        """Yield the absolute correlations of some labellings at a time."""
        size = self.width * len(self._lengths)
        entries = 2 * blocks.BATCH if size < blocks.CACHE else blocks.PANEL
        for rows in row_blocks(len(labellings), size, entries):
            yield np.abs(self(labellings[rows]))

    def mirror(self) -> Pair | None:
        """Return the two modes in which the samples are symmetric, if there are any."""
        # A random mixture of the samples is symmetric only if they all are.
        mixture = np.random.default_rng(0).normal(size=(len(self._shuffler.first), 1))
        mixed = (self._products(mixture) / self._lengths).reshape(self._X.shape[1:])
        pairs = square_pairs(mixed.shape)
        return next((pair for pair in pairs if is_symmetric(mixed, pair, _SYMMETRIC, 1.0)), None)

    def _directions(self, y: Values) -> Floats:
        """Return `width` orthonormal columns that span the outputs; any left over are zero."""
        targets = self._shuffler.targets(y)
        left = self._shuffler.residuals(targets)
        lengths = np.linalg.norm(left, axis=0)
        spread = np.linalg.norm(targets - targets[0], axis=0)
        left /= np.where((spread > 0) & (lengths**2 > _LEFT * spread**2), lengths, np.inf)
        if left.shape[1] == 1:
            return left
        vectors, sizes, _ = np.linalg.svd(left, full_matrices=False)
        return np.asarray((vectors * (sizes**2 > _LEFT))[:, : self.width])

    def _products(self, columns: Floats) -> Floats:
        """Multiply columns with a row for each unit by the units' mean samples."""
        return self._X.total(products.adjoint, columns[self._shuffler.unit].T * self._share)

    def _sums_of_squares(self) -> tuple[Floats, Floats]:
        """Return each entry's sum of squares, and what the strata and covariates leave of it."""
        shuffler, size = self._shuffler, self._X.size // len(self._X)

        def of_means(codes: Indices) -> Floats:
            total, counts = np.zeros(size), np.bincount(codes)
            for rows in row_blocks(len(counts), size + len(self._X), blocks.PANEL):
                members = codes[:, None] == np.arange(len(counts))[rows]
                total += np.sum(self._products(members / np.sqrt(counts[rows])) ** 2, axis=0)
            return total

        if len(shuffler.first) < len(self._X):
            total = of_means(np.arange(len(shuffler.first)))
        else:
            total = self._X.total(products.squared_deviations, self._share, np.zeros(size))
        left = total - of_means(shuffler.strata)
        if shuffler.terms.size:
            left -= np.sum(self._products(shuffler.terms) ** 2, axis=0)
        return total, left


def _of_entries(
    correlations: _Correlations, y: Values, shuffles: list[Values], tested: Values
) -> tuple[Floats, Floats]:
    true, p_values, chosen = correlations([y])[0], np.ones(tested.shape), np.flatnonzero(tested)
    order = chosen[np.argsort(np.abs(true[chosen]), kind="stable")]
    batches = (batch.take(order, axis=1) for batch in correlations.in_batches(shuffles))
    p_values.flat[order] = _step_down(np.abs(true[order]), batches)
    width = correlations.width
    t = true * np.sqrt((correlations.freedom - width) / np.maximum(1 - true**2, 1e-15))
    return (t if width == 1 else t**2 / width).reshape(tested.shape), p_values


def _of_slices(
    correlations: _Correlations, labellings: list[Values], tested: Values, mode: int
) -> tuple[Floats, Floats]:
    """Judge each slice by the fourth powers of its correlations. The true labelling is first.

    Squares would miss one strong entry among many, and the maximum would miss many weak ones.
    """
    others = tuple(1 + k for k in range(tested.ndim) if k != mode)
    sums = [
        np.sum(np.square(batch * batch).reshape(-1, *tested.shape) * tested, axis=others)
        for batch in correlations.in_batches(labellings)
    ]
    sizes = np.vstack(sums) ** 0.25
    # Slices differ in how many independent entries they have, so each is put on its own scale.
    # Leaving out its largest value keeps an effect from widening that, and favours no labelling.
    usual = np.sort(sizes, axis=0)[: max(1, len(sizes) - 1)]
    spread = np.maximum(usual.std(axis=0), 1e-6 * sizes.max(axis=0))
    z = (sizes - usual.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    p_values, chosen = np.ones(z.shape[1]), np.flatnonzero(spread)
    order = chosen[np.argsort(z[0, chosen], kind="stable")]
    p_values[order] = _step_down(z[0, order], [z[1:, order]])
    return z[0], p_values


def _step_down(true: Floats, batches: Iterable[Floats]) -> Floats:
    """Compare each of the ascending statistics with the shuffles' maxima up to its place."""
    counts, n_labellings = np.ones(len(true)), 1
    for batch in batches:
        counts += at_least(np.maximum.accumulate(batch, axis=1), true).sum(axis=0)
        n_labellings += len(batch)
    # No p may be below that of a larger statistic.
    return np.maximum.accumulate(counts[::-1] / n_labellings)[::-1]
