"""Refitting a model to resamples, and finding its components in the refits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state
from tabulate import tabulate

from multiway._base import memory
from multiway._base.parallel import run_tasks
from multiway._base.parameters import check_count
from multiway._base.scikit import ConvergenceWarning
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import recorded, routed, warn
from multiway._data.pairing import pairs_by_id
from multiway._estimators.linear import chosen_model, observations_for, with_fit
from multiway._evaluation.labellings import Labellings
from multiway._fitting.fit import Fit, Model
from multiway._fitting.observations import Observations
from multiway.inspection._model import features, final_estimator
from multiway.inspection._spectra import ModeSpectrum, mode_spectra

_STABLE = 0.7
_ROWS_PER_MODE = 6
_MAX_DRAWS = 1000
# Vectors whose values are within this ratio may trade places or rotate into each other.
_NEAR = 2 / 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability:
    """How much of each component came back in bootstrap refits. It prints as a table.

    Attributes
    ----------
    spectra : tuple of ModeSpectrum
        The components of the model itself.
    similarities : tuple of ndarray of shape (n_resamples, rank)
        For each mode, from 0 (a component is absent from a refit) to 1 (it came back whole).
    chance : tuple of ndarray of shape (rank,)
        For each mode, the similarity that one refit in ten to shuffled targets reaches, or the mean
        similarity to random vectors if that is higher. It is near 1 for a direction that dominates
        X, which any targets would give.
    ranks : ndarray of shape (n_resamples, n_modes)
        The ranks of the refits.
    coef_cosines : ndarray of shape (n_resamples,)
        The cosine between `coef_` and each refit's; 0 if either is zero.
    coef_std : ndarray, shaped like `coef_`
        Each coefficient's standard deviation over the refits.
    n_groups : int or None
        None if single samples were drawn.

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> from multiway.inspection import stability
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> stability(model, X, y, n_resamples=5).coef_std.shape
    (3, 4)
    """

    spectra: tuple[ModeSpectrum, ...]
    similarities: tuple[Floats, ...]
    chance: tuple[Floats, ...]
    ranks: NDArray[np.int_]
    coef_cosines: Floats
    coef_std: Floats
    n_groups: int | None

    def to_records(self) -> list[dict[str, Any]]:
        """Return one dict per component, leaving out modes of size 1.

        The keys are `mode`, `component` (the column of `vectors`), `value`, `median`, `low` and
        `high` (the 10th and 90th percentiles of the similarity), `chance`, and `stable`: whether
        `low` is more than 70% of the way from `chance` to 1, which is a rule of thumb, not a test.
        """
        records = []
        for mode, spectrum in enumerate(self.spectra):
            similarities, chance = self.similarities[mode], self.chance[mode]
            for index in range(spectrum.rank if len(spectrum.vectors) > 1 else 0):
                low, median, high = np.percentile(similarities[:, index], [10, 50, 90]).tolist()
                records.append(
                    {
                        "mode": mode,
                        "component": index,
                        "value": float(spectrum.values[index]),
                        "median": median,
                        "low": low,
                        "high": high,
                        "chance": float(chance[index]),
                        "stable": bool(low - chance[index] > _STABLE * (1 - chance[index])),
                    }
                )
        return records

    def __repr__(self) -> str:
        units = "samples" if self.n_groups is None else f"{self.n_groups} groups"
        title = f"Stability over {len(self.ranks)} bootstrap resamples of the {units}\n"
        records = self.to_records()
        if not records:
            return f"{title}\nThe model has no components."
        rows = [
            [
                self.spectra[row["mode"]].axis.name or row["mode"],
                row["component"],
                f"{row['value']:.3g}",
                f"{row['median']:.2f}",
                f"{row['low']:.2f} to {row['high']:.2f}",
                f"{row['chance']:.2f}",
                "*" * row["stable"],
            ]
            for row in records
            if row["component"] < _ROWS_PER_MODE
        ]
        headers = ("mode", "component", "value", "similarity", "10% to 90%", "chance", "")
        table = tabulate(rows, headers, disable_numparse=True, stralign="right")
        if len(rows) < len(records):
            table += f"\nand {len(records) - len(rows)} weaker, listed by to_records()"
        return (
            f"{title}\n{table}\n\n"
            f"* stable: over {_STABLE:.0%} of the way from chance to 1 in nine refits of ten\n"
            "chance: what one refit in ten to shuffled targets reaches\n"
            f"Median cosine of the coefficients: {np.median(self.coef_cosines):.2f}"
        )


@memory.explains_device_shortage
@single_threaded_blas
@pairs_by_id
def stability(
    model: object,
    X: object,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    covariates: object = None,
    offset: ArrayLike | None = None,
    n_resamples: int = 30,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Stability:
    """Measure how much of each component of a model comes back in bootstrap refits.

    The estimator is refitted at the alpha, norm, rank, `l1_ratio`, `ridge` and `delta` that it has,
    without a new search. A pipeline's earlier steps stay as fitted, so that all refits share one
    set of coordinates.

    A component is a vector of `mode_spectra`. Its similarity to a refit is its squared length in
    the span of the refit's m leading vectors, where m counts the model's values that are at least
    2/3 of the component's own. Signs, order and rotations among near-equal values do not matter.
    As many refits to shuffled targets show what similarity comes by chance.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
    X, y : array-like
        The data that the model was fitted to.
    groups : array-like of shape (n_samples,), optional
        Runs or people, which are then drawn whole. Every resample holds every class.
    covariates : array-like, data frame or dict of columns, optional
        Those that the model was fitted with. A resample may lack a category.
    offset : array-like of shape (n_samples,), optional
        That of the fit, if it had one.
    n_resamples : int, default=30
    random_state : int or RandomState, default=0
        Seeds the resamples and the shuffles.
    n_jobs : int, optional
        The number of refits to run at once. It does not change the result.

    Returns
    -------
    Stability

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> result = stability(model, X, y, n_resamples=5)
    >>> bool(result.similarities[0].min() > 0.99)
    True
    """
    estimator = final_estimator(model)
    n_resamples = check_count("n_resamples", n_resamples, least=2)
    rng = check_random_state(random_state)
    samples = features(model, X, groups)
    observed = observations_for(estimator, samples, y, covariates, groups, offset)
    labels = None if observed.task.is_numeric else observed.task.strata(observed.y)
    bootstrap = Bootstrap(len(observed.y), labels, observed.info.groups)
    # Choose the models here: within `routed`, a warning about them would pass the user's filters.
    draws = [
        (bootstrap.draw(rng), chosen_model(estimator, rng.randint(2**31 - 1)))
        for _ in range(n_resamples)
    ]
    shuffles = Labellings.of(observed, estimator).draw(n_resamples, rng)

    spectra = mode_spectra(model)
    coef = estimator.coef_
    total, squares = np.zeros((2, *coef.shape))
    similarities, ranks, cosines, n_unconverged = [], [], [], 0
    resampled = ((chosen, observed.y, weights) for weights, chosen in draws)
    shuffled = (
        (chosen, labelling, np.ones(len(labelling)))
        for labelling, (_, chosen) in zip(shuffles, draws, strict=True)
    )
    run = partial(run_tasks, _refit, observed, n_jobs=n_jobs, portable=observed.X.in_memory)
    with routed():
        by_chance = [
            list(map(_similarities, spectra, mode_spectra(with_fit(estimator, refit))))
            for refit, _ in run(shuffled)
        ]
        for refit, converged in run(resampled):
            others = mode_spectra(with_fit(estimator, refit))
            similarities.append(list(map(_similarities, spectra, others)))
            ranks.append([other.rank for other in others])
            lengths = np.linalg.norm(coef) * np.linalg.norm(refit.coef)
            cosines.append(np.vdot(coef, refit.coef) / lengths if lengths else 0.0)
            total, squares = total + (refit.coef - coef), squares + (refit.coef - coef) ** 2
            n_unconverged += not converged
    if n_unconverged:
        message = f"{n_unconverged} of {n_resamples} refits reached max_iter; raise it, or tol."
        warn(message, ConvergenceWarning)
    return Stability(
        spectra=spectra,
        similarities=tuple(np.array(rows) for rows in zip(*similarities, strict=True)),
        chance=tuple(map(_chance, spectra, zip(*by_chance, strict=True))),
        ranks=np.array(ranks),
        coef_cosines=np.array(cosines),
        coef_std=np.sqrt(np.maximum(squares - total**2 / n_resamples, 0) / (n_resamples - 1)),
        n_groups=None if observed.info.groups is None else bootstrap.n_units,
    )


def _refit(observed: Observations, model: Model, y: Values, weights: Floats) -> tuple[Fit, bool]:
    """Fit one resample, with weights in place of repeated rows, and tell whether it converged."""
    with recorded() as caught:
        refit = model.fit(replace(observed, y=y).with_info(sample_weight=weights))
    return refit, not any(isinstance(warning, ConvergenceWarning) for warning in caught)


def _chance(spectrum: ModeSpectrum, of_shuffles: tuple[Floats, ...]) -> Floats:
    of_random_vectors = _spans(spectrum) / len(spectrum.vectors)
    return np.asarray(np.maximum(np.percentile(of_shuffles, 90, axis=0), of_random_vectors))


def _spans(spectrum: ModeSpectrum) -> Indices:
    """Count the leading vectors among which each component is sought."""
    values = spectrum.values[: spectrum.rank]
    return np.asarray(np.count_nonzero(values >= _NEAR * values[:, np.newaxis], axis=1))


def _similarities(spectrum: ModeSpectrum, refit: ModeSpectrum) -> Floats:
    counted = np.arange(refit.rank) < _spans(spectrum)[:, np.newaxis]
    squares: Floats = ((spectrum.vectors.T @ refit.vectors) ** 2 * counted).sum(axis=1)
    return squares.clip(max=1.0)


class Bootstrap:
    """Draws units with replacement: groups if there are any, and samples otherwise.

    If no unit holds two classes, units are drawn within each class. One unit fewer is drawn than
    there are, and weighs more for it (Rao and Wu 1988). Otherwise resamples of a few groups would
    vary less than new studies do.
    """

    def __init__(self, n_samples: int, labels: Values | None, groups: Values | None) -> None:
        self._classes = np.zeros(n_samples, np.intp) if labels is None else _codes(labels, "y")
        self._units = np.arange(n_samples) if groups is None else _codes(groups, "groups")
        self.n_units = int(self._units.max()) + 1
        strata = np.zeros(self.n_units, np.intp)
        strata[self._units] = self._classes
        if (strata[self._units] != self._classes).any():
            strata[:] = 0
        self._strata = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
        if len(self._strata) == self.n_units:
            unit = "sample" if groups is None else "group"
            where = " in each class" if self.n_units > 1 else ""
            raise ValueError(f"There is nothing to resample: the data have one {unit}{where}.")

    def draw(self, rng: np.random.RandomState) -> Floats:
        """Return each sample's weight in a resample."""
        for _ in range(_MAX_DRAWS):
            weights = np.zeros(self.n_units)
            for members in self._strata:
                count = max(len(members) - 1, 1)
                np.add.at(weights, rng.choice(members, count), len(members) / count)
            if np.bincount(self._classes, weights[self._units]).all():
                return weights[self._units]
        raise ValueError(
            f"None of {_MAX_DRAWS} resamples of the groups held every class: too many classes "
            "occur in only one or two groups."
        )


def _codes(values: Values, name: str) -> Indices:
    try:
        distinct, codes = np.unique(values, return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} has missing values, or mixes text with numbers.") from None
    if (distinct != distinct).any():
        raise ValueError(f"{name} has missing values (NaN).")
    return codes.ravel()
