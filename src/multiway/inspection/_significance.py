"""Which entries or slices of X are related to y, with the family-wise error controlled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_random_state
from tabulate import tabulate

from multiway._base import memory
from multiway._base.parameters import check_count, check_flag
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Values
from multiway._data.axes import Axes, mode_index, unknown_axes
from multiway._data.labelled import Labelling, labelled
from multiway._data.pairing import pairs_by_id
from multiway._data.samples import Samples
from multiway._data.wrapping import as_given, wrap
from multiway._estimators.linear import LinearModel
from multiway._estimators.pipelines import unwrap, with_groups
from multiway._evaluation.evaluate import imputes_covariates, task_of
from multiway._evaluation.formatting import LEVEL
from multiway._evaluation.people import People
from multiway._evaluation.shuffling import ignores_labels
from multiway._fitting.observations import Observations
from multiway.inspection._entry_test import EntryTest
from multiway.inspection._export import Entries
from multiway.inspection._model import features, model_axes
from multiway.preprocessing import Recentre, TensorImputer, TensorScaler
from multiway.preprocessing._imputer import gap_counts, with_nan

_MOST_SHOWN = 10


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
    by_subject : dict of ndarray, shaped like `coef_`
        Each subject's own pattern: the slope of each entry on the target in their samples alone,
        with both in standard deviations. Empty without subjects in whom the target varies.
    across_subjects : bool
        Whether the test is of those effects across the subjects. t is then their one-sample t.
    subjects : {"subjects", "groups"}
        What the text calls them. Groups without a telling name may be runs.
    n_permutations : int
    against : str
        What those are, such as "999 shuffles of whole groups".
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
    by_subject: dict[Any, Floats]
    across_subjects: bool
    subjects: str
    n_permutations: int
    against: str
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
        count = int(np.sum(np.asarray(self.p_values)[self.tested] <= LEVEL))
        what = "entries" if self.mode is None else "slices"
        parts = [f"{count} of {self.tested.sum()} {what} are related to y at p <= {LEVEL}"]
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
    within: ArrayLike | None = None,
    across_subjects: bool = True,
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

    If y varies within subjects, they are the evidence. With six or more, each one's effect is
    tested across them by flipping signs. With fewer, labels are shuffled within each, a finding
    must remain without any one of them, and it holds for these people only.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Fitted or not. It says what y holds, and its transformers give the entries that are tested.
        If any could have learnt from y, they are fitted anew without it. `Recentre` is skipped,
        since it mixes the channels. For a last `TensorImputer`, gaps in memory get the mean of
        their entry instead, which lends it nothing from the others. Grades are tested for a trend,
        and survival times by their log-rank scores.
    X, y : array-like
        As the estimator's `fit` takes them.
    mode : int or str, optional
        The number or name of the mode whose slices are tested. By default, every entry is.
    groups : array-like of shape (n_samples,), optional
        If each has one label, labels are shuffled between whole groups, whose samples are then
        averaged. Otherwise they count as subjects, unless X's metadata or `within` name other
        subjects, or show that the groups are runs, sessions or sites.
    within : array-like of shape (n_samples,), optional
        The subject of each sample.
    across_subjects : bool, default=True
        False only shuffles labels within each group and subject. Give it if the groups are the
        runs of one person, since it then finds more.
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
    samples, of_gaps = tested_samples(estimator, X, within if groups is None else groups)
    axes = samples.labelling.axes or unknown_axes(samples.ndim - 1)
    index = None if mode is None else mode_index(axes, mode)
    observed = Observations.read(
        samples,
        y,
        task,
        covariates=covariates,
        offset=offset,
        impute_covariates=imputes_covariates(estimator),
        within=within,
    ).grouped(groups)
    n_given, observed = len(observed.y), observed.with_all_covariates()
    observed.task.check_learnable(observed.y)
    people = None
    if check_flag("across_subjects", across_subjects):
        people = People.of(observed.info.grouping, observed.y)
    strata = observed.info.within if people is None else people.codes
    test = EntryTest(observed.with_info(within=None), estimator, strata, index)

    random = check_random_state(random_state)
    patterns, z = (None, None) if people is None else test.welch.effects(observed.y, people)
    if people is not None and z is not None and people.can_flip:
        outcome = test.across(people, z, permutations, random)
    elif people is not None and len(people) > 1:
        outcome = test.without_each(people, permutations, random)
    else:
        outcome = test.by_shuffles(permutations, random)

    notes = outcome.notes + of_gaps + (people.notes() if people else [])
    if len(observed.y) < n_given:
        notes.append(f"The test is of the {len(observed.y)} samples that have every covariate.")
    classes, labelling = observed.task.classes(observed.y), Labelling(axes)
    if index is not None:
        labelling = Labelling((axes[index],))
    is_signed = classes is not None and test.statistic_name == "t"
    return Significance(
        statistic=labelled(outcome.statistic, labelling),
        p_values=labelled(outcome.p_values, labelling),
        tested=test.tested,
        axes=labelling.axes or (),
        mode=index,
        statistic_name=test.statistic_name,
        positive_class=classes.tolist()[-1] if classes is not None and is_signed else None,
        by_subject={} if people is None else _by_subject(people, patterns, observed, axes),
        across_subjects=people is not None and people.can_flip,
        subjects=people.noun if people else "subjects",
        n_permutations=outcome.n_permutations,
        against=outcome.against,
        smallest_p=outcome.smallest_p,
        test=outcome.text,
        notes=tuple(notes),
    )


def _by_subject(
    people: People, patterns: Any, observed: Observations, axes: Axes
) -> dict[Any, Any]:
    """Label each subject's `(n_contrasts, n_entries)` as an activation pattern is labelled."""
    shape, classes = observed.X.shape[1:], observed.task.classes(observed.y)
    entries = Entries(np.empty(shape), axes, "standardised effect")
    if patterns.shape[1] > 1:
        shape, name = (patterns.shape[1], *shape), "target" if classes is None else "class"
        # Very many outputs are replaced by their leading components, which have no names.
        is_each = patterns.shape[1] == observed.task.n_outputs(observed.y)
        entries = replace(entries, output_name=name, outputs=classes) if is_each else entries
    elif classes is not None:
        entries = replace(entries, positive_class=classes.tolist()[-1])
    return {
        name: replace(entries, values=pattern.reshape(shape)).as_array()
        for name, pattern in zip(people.names, patterns, strict=True)
    }


def tested_samples(estimator: Any, X: Any, groups: object) -> tuple[Samples, list[str]]:
    """Return X as the last step sees it, through steps that know nothing of y, and any notes.

    Recentring and imputation would lend one entry's effect to the others, so they are avoided.
    """
    steps, last = unwrap(estimator)
    is_fitted = isinstance(last, LinearModel) and hasattr(last, "coef_")
    notes = []
    for place, step in enumerate(steps):
        if isinstance(step, TensorImputer):
            X, note = _before_imputing(X, steps[place + 1 :])
            notes += [note] if note else []
        if isinstance(step, Recentre):
            # The later steps were fitted to its result.
            is_fitted = False
        elif is_fitted and ignores_labels(step):
            X = with_groups(step.transform, groups, X)
        else:
            is_fitted, X = False, _fitted_without_y(step, X, groups)
    if not is_fitted:
        return wrap(X).for_numpy(), notes
    samples = features(last, X)
    axes = last.axes_ or samples.labelling.axes or model_axes(estimator)
    return samples.labelled(Labelling(axes, samples.labelling.metadata)), notes


def _before_imputing(X: Any, later_steps: list[Any]) -> tuple[Any, str | None]:
    """Give each gap the mean of its entry, which is related to nothing, and say what was done.

    Before a step such as a derivative, a mean would leave edges, so the imputer is left to it.
    """
    samples = wrap(with_nan(X), finite=False).for_numpy()
    if not gap_counts(samples).any():
        return X, None
    if not (samples.in_memory and all(isinstance(step, TensorScaler) for step in later_steps)):
        return X, "An entry with missing values may owe its result to those it was imputed from."
    values = samples.loaded()
    is_seen = ~np.isnan(values)
    totals = np.sum(values, axis=0, where=is_seen, dtype=np.float64)
    means = (totals / np.maximum(is_seen.sum(axis=0), 1)).astype(values.dtype)
    filled = as_given(np.where(is_seen, values, means), samples)
    return filled, "In this test, a missing value counts as the mean of its entry."


def _fitted_without_y(step: Any, X: Any, groups: object) -> Any:
    try:
        return with_groups(clone(step).fit_transform, groups, X)
    except (TypeError, ValueError) as error:
        if ignores_labels(step):
            raise
        raise ValueError(
            f"{type(step).__name__} could not be fitted without y. Entries that were made from "
            f"the labels cannot be tested against them; leave such a step out. {error}"
        ) from error
