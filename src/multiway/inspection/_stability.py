"""Refitting a model to resamples, and finding its components in the refits."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from multiway._base import memory
from multiway._base.parallel import run_tasks
from multiway._base.parameters import check_count
from multiway._base.scikit import ConvergenceWarning
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import recorded, routed, warn
from multiway._estimators.linear import chosen_model, observations_for, with_fit
from multiway._fitting.fit import Fit, Model
from multiway._fitting.observations import Observations
from multiway.inspection._model import features, final_estimator
from multiway.inspection._spectra import ModeSpectrum, mode_spectra
from multiway.inspection._stability_result import Stability

_MAX_DRAWS = 1000
# Vectors whose values are within this ratio may trade places or rotate into each other.
_NEAR = 2 / 3
_FEW_GROUPS = 5


@memory.explains_device_shortage
@single_threaded_blas
def stability(
    model: object,
    X: object,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    covariates: object = None,
    n_resamples: int = 30,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Stability:
    """Measure how much of each component of a model comes back in bootstrap refits.

    The estimator is refitted at the alpha, norm, rank, `l1_ratio`, `ridge` and `delta` that it has,
    without a new search. A pipeline's earlier steps stay as fitted, so that all refits share one
    set of coordinates.

    A component is a vector of `mode_spectra`. Its similarity to a refit is its squared length in
    the span of the refit's m leading vectors, where m counts the model's values that are at least
    2/3 of the component's own. Signs, order and rotations among near-equal values do not matter.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
    X, y : array-like
        The data that the model was fitted to.
    groups : array-like of shape (n_samples,), optional
        Runs or people, which are then drawn whole. Every resample holds every class. Fewer than
        five groups bring a warning.
    covariates : array-like, data frame or dict of columns, optional
        Those that the model was fitted with. A resample may lack a category.
    n_resamples : int, default=30
    random_state : int or RandomState, optional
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
    >>> found = stability(model, X, y, n_resamples=5, random_state=0)
    >>> bool(found.similarities[0].min() > 0.99)
    True
    """
    estimator = final_estimator(model)
    n_resamples = check_count("n_resamples", n_resamples, least=2)
    rng = check_random_state(random_state)
    observed = observations_for(estimator, features(model, X, groups), y, covariates, groups)
    labels = observed.y if observed.task.has_classes else None
    bootstrap = Bootstrap(len(observed.y), labels, observed.info.groups)
    if groups is not None and bootstrap.n_units < _FEW_GROUPS:
        warn(f"With {bootstrap.n_units} groups, resamples differ little and overstate stability.")
    draws = [(bootstrap.draw(rng), rng.randint(2**31 - 1)) for _ in range(n_resamples)]

    spectra = mode_spectra(model)
    coef, total, squares = estimator.coef_, *np.zeros((2, *estimator.coef_.shape))
    found, ranks, cosines, n_unconverged = [], [], [], 0
    tasks = ((chosen_model(estimator, seed), counts) for counts, seed in draws)
    with routed():
        refits = run_tasks(_refit, observed, tasks, n_jobs=n_jobs, portable=observed.X.in_memory)
        for refit, converged in refits:
            others = mode_spectra(with_fit(estimator, refit))
            found.append([_similarities(*pair) for pair in zip(spectra, others, strict=True)])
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
        similarities=tuple(np.array(rows) for rows in zip(*found, strict=True)),
        chance=tuple(_spans(spectrum) / len(spectrum.vectors) for spectrum in spectra),
        ranks=np.array(ranks),
        coef_cosines=np.array(cosines),
        coef_std=np.sqrt(np.maximum(squares - total**2 / n_resamples, 0) / (n_resamples - 1)),
        n_groups=None if groups is None else bootstrap.n_units,
    )


def _refit(observed: Observations, model: Model, counts: Indices) -> tuple[Fit, bool]:
    """Fit one resample, with weights in place of repeated rows, and tell whether it converged."""
    with recorded() as caught:
        refit = model.fit(observed.with_info(sample_weight=counts.astype(np.float64)))
    return refit, not any(isinstance(each, ConvergenceWarning) for each in caught)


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

    If no unit holds two classes, units are drawn within each class.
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

    def draw(self, rng: np.random.RandomState) -> Indices:
        """Return how often each sample is drawn."""
        for _ in range(_MAX_DRAWS):
            units = np.concatenate([rng.choice(members, len(members)) for members in self._strata])
            counts = np.bincount(units, minlength=self.n_units)[self._units]
            if np.bincount(self._classes, counts).all():
                return counts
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
