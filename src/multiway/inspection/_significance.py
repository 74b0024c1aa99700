"""Which entries or slices of X are related to y, with the family-wise error controlled."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from tabulate import tabulate

from multiway._algebra.symmetry import Pair, is_symmetric, square_pairs
from multiway._base import memory
from multiway._base.parameters import check_count
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Values
from multiway._data.axes import Axes, mode_index, unknown_axes
from multiway._data.labelled import Labelling, labelled
from multiway._data.pairing import pairs_by_id
from multiway._data.samples import Samples
from multiway._data.wrapping import wrap
from multiway._estimators.linear import LinearModel
from multiway._estimators.pipelines import unwrap, with_groups
from multiway._evaluation.evaluate import imputes_covariates, task_of
from multiway._evaluation.shuffling import Labellings, ignores_labels
from multiway._fitting.observations import Observations
from multiway.inspection._export import Entries
from multiway.inspection._model import features, model_axes
from multiway.inspection._welch import Welch

_LEVEL = 0.05
_MOST_SHOWN = 10
# Shuffles are scored in single precision. One that comes this near counts against the truth.
_TIED = 1e-3
# The asymmetry that is put down to rounding, as a share of an entry's standard deviation.
_SYMMETRIC = 1e-4
_STATISTICS = {
    "t": "Welch's t",
    "F": "F (the largest square of Welch's t for one target, or for one class against the rest)",
    "z": "z (which sums the entries' Welch statistics)",
}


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
        Welch's t for entries. With several classes or targets, F is the largest square of the t of
        one class against the rest, or of one target. A slice's z says by how many standard
        deviations its entries' statistics exceed those of the shuffles. p also weighs noisy samples
        down and counts each t's degrees of freedom, so a larger t need not have a smaller p.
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
        import pandas

        return pandas.DataFrame(self.to_records())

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
@pairs_by_id
def significance(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    mode: int | str | None = None,
    groups: ArrayLike | None = None,
    covariates: object = None,
    offset: ArrayLike | None = None,
    permutations: int = 999,
    random_state: Any = 0,
) -> Significance:
    """Find the entries, or the channels, regions or times, that carry information about y.

    Each entry is judged by how its mean goes with y beyond the covariates, and each slice by its
    entries. The statistic is Welch's t, so a class may be noisier than the others. The p-values
    are family-wise, by step-down maxima over shuffles of y (Westfall and Young 1993). The model's
    weights are not tested: they also cancel noise, and so can be large where there is no signal.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Fitted or not. It says what y holds, and its transformers give the entries that are tested.
        If any could have learnt from y, they are fitted anew without it. Grades are tested for a
        trend, and survival times by their log-rank scores.
    X, y : array-like
        As the estimator's `fit` takes them.
    mode : int or str, optional
        The number or name of the mode whose slices are tested. By default, every entry is.
    groups : array-like of shape (n_samples,), optional
        Labels are shuffled within each group or, if each has one label, between whole groups,
        whose samples are then averaged.
    covariates : array-like, data frame or dict of columns, optional
        What they explain of X and of y does not count. If the estimator has `impute_covariates`,
        samples that lack one are left out, since a mean would not account for them.
    offset : array-like of shape (n_samples,), optional
        It counts as one more covariate.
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
    imputes = imputes_covariates(estimator)
    observed = Observations.read(
        samples, y, task, covariates=covariates, offset=offset, impute_covariates=imputes
    ).grouped(groups)
    n_given, observed = len(observed.y), observed.with_all_covariates()
    task, samples = observed.task, observed.X
    task.check_learnable(observed.y)
    classes = task.classes(observed.y)
    drawn = Labellings.of(observed, estimator)
    welch = Welch(samples, drawn.parts[0][1], observed.y)
    shuffles = drawn.others(permutations, check_random_state(random_state))

    mirror, tested = _mirror(welch.mixture.reshape(shape)), welch.varies.reshape(shape)
    if mirror is not None and index not in mirror:
        places = np.indices(shape, sparse=True)
        tested = tested & (places[mirror[0]] <= places[mirror[1]])
    if index is None:
        statistic = welch.statistic.reshape(shape)
        p_values = _of_entries(welch, observed.y, shuffles, tested)
        if mirror is not None:
            p_values = np.minimum(p_values, p_values.swapaxes(*mirror))
        name = "t" if welch.n_contrasts == 1 else "F"
    else:
        statistic, p_values = _of_slices(welch, [observed.y, *shuffles], tested, index)
        tested = np.moveaxis(tested, index, 0).reshape(shape[index], -1).sum(axis=1) > 0
        axes, name = (axes[index],), "z"
    positive_class = classes.tolist()[-1] if classes is not None and name == "t" else None
    notes = drawn.notes(len(shuffles))
    if len(samples) < n_given:
        notes.append(f"The test is of the {len(samples)} samples that have every covariate.")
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
            f"step-down maxima of {_STATISTICS[name]} in {drawn.describe(permutations)}. "
            "For p, noisier samples weigh less, and each t is judged by its degrees of freedom."
        ),
        notes=tuple(notes),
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


def _mirror(mixture: Floats) -> Pair | None:
    """Return the two modes in which a random mixture of the samples, and so each, is symmetric."""
    pairs = square_pairs(mixture.shape)
    return next((pair for pair in pairs if is_symmetric(mixture, pair, _SYMMETRIC, 1.0)), None)


def _of_entries(welch: Welch, y: Values, shuffles: list[Values], tested: Values) -> Floats:
    p_values, chosen = np.ones(tested.shape), np.flatnonzero(tested)
    true = np.concatenate([tile[0] for _, _, tile in welch.scores([y], chosen)])
    order = chosen[np.argsort(true, kind="stable")]
    p_values.flat[order] = _step_down(np.sort(true), welch.scores(shuffles, order), len(shuffles))
    return p_values


def _of_slices(
    welch: Welch, labellings: list[Values], tested: Values, mode: int
) -> tuple[Floats, Floats]:
    """Judge each slice by the fourth powers of its entries' z. The true labelling is first.

    Squares would miss one strong entry among many, and the maximum would miss many weak ones.
    """
    slices = np.nonzero(tested)[mode]
    by_slice = np.argsort(slices, kind="stable")
    slices, sums = slices[by_slice], np.zeros((len(labellings), tested.shape[mode]))
    for rows, places, tile in welch.scores(labellings, np.flatnonzero(tested)[by_slice]):
        present, starts = np.unique(slices[places], return_index=True)
        sums[rows, present] += np.add.reduceat(np.square(tile * tile), starts, axis=1)
    sizes = sums**0.25
    # Slices differ in how many independent entries they have, so each is put on its own scale.
    # Leaving out its largest value keeps an effect from widening that, and favours no labelling.
    usual = np.sort(sizes, axis=0)[: max(1, len(sizes) - 1)]
    spread = np.maximum(usual.std(axis=0), _TIED * sizes.max(axis=0))
    z = (sizes - usual.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    p_values, chosen = np.ones(z.shape[1]), np.flatnonzero(spread)
    order = chosen[np.argsort(z[0, chosen], kind="stable")]
    whole = (slice(None), slice(None), z[1:, order])
    p_values[order] = _step_down(z[0, order], [whole], len(z) - 1)
    return z[0], p_values


def _step_down(
    true: Floats, tiles: Iterable[tuple[slice, slice, Floats]], n_shuffles: int
) -> Floats:
    """Compare each of the ascending statistics with the shuffles' maxima up to its place."""
    counts, maxima = np.ones(len(true)), np.full(n_shuffles, -np.inf)
    bars = true - _TIED * np.maximum(np.abs(true), 1)
    for rows, places, tile in tiles:
        # Most shuffles have already passed every statistic of the tile.
        is_open = maxima[rows] < bars[places][-1]
        running = np.maximum.accumulate(tile[is_open], axis=1)
        running = np.maximum(running, maxima[rows][is_open, None])
        counts[places] += np.sum(~is_open) + np.sum(running >= bars[places], axis=0)
        maxima[rows] = np.maximum(maxima[rows], tile.max(axis=1))
    # No p may be below that of a larger statistic.
    return np.maximum.accumulate(counts[::-1] / (n_shuffles + 1))[::-1]
