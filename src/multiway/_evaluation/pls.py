"""The baselines of chemometrics: unfolded PLS from scikit-learn, and multiway PLS from TensorLy."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import get_scorer

from multiway._base import memory
from multiway._base.scikit import BaseEstimator, RegressorMixin
from multiway._base.types import Floats, Values
from multiway._data.covariates import Basis, Covariates
from multiway._data.wrapping import wrap
from multiway._fitting.folds import make_folds
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold, Trial, resample, scores_of
from multiway._fitting.scoring import Scoring
from multiway._fitting.search import defined_scores
from multiway._fitting.task import REGRESSION

MOST_COMPONENTS = 20
# Squared sizes below this share of the whole are rounding error.
_ROUNDING = 1e-13
# The samples in float64, their residuals, and the library's copy with its temporaries.
_COPIES = 5


class _PLSAttributes(RegressorMixin, BaseEstimator):
    n_components_: int
    calibration_: _Calibration


@dataclass(eq=False, repr=False, kw_only=True)
class UnfoldedPLS(_PLSAttributes):
    """PLS of the flattened samples, with the number of components chosen by cross-validation.

    Entries are centred and not scaled. Targets are standardised, so that they count alike.
    """

    cv: Any = 5
    scoring: Scoring = None

    def decompose(self, X: Floats, Y: Floats, n_components: int) -> Any:
        """Return the library's model of centred samples and targets."""
        with warnings.catch_warnings():
            # Once y is fitted exactly, later components are zero, as they should be.
            warnings.filterwarnings("ignore", "y residual is constant")
            return PLSRegression(n_components, scale=False).fit(X.reshape(len(X), -1), Y)

    def terms(self, model: Any, X: Floats) -> tuple[Floats, Floats]:
        """Return scores and loadings, whose first k columns give what k components predict."""
        return model.transform(X.reshape(len(X), -1)), model.y_loadings_

    def fit(
        self, X: Values, y: Values, *, groups: object = None, covariates: object = None
    ) -> Self:
        observed = Observations.read(wrap(X), y, REGRESSION, covariates=covariates)
        observed = observed.for_tuning(groups, self.cv)
        task = f"PLS of X, of shape {observed.X.shape},"
        memory.require(8.0 * _COPIES * observed.X.size, task, "Leave it out of the models.")
        scores = scores_of(resample([_Sweep(self, observed)], make_folds(self.cv, observed).usable))
        self.n_components_ = int(np.nanargmax(defined_scores(scores, self.scoring).mean(axis=1)))
        self.calibration_ = _Calibration(self, observed, self.n_components_)
        return self

    def predict(self, X: Values, *, covariates: object = None) -> Floats:
        return self.calibration_.predictions(X, Covariates.read(covariates, len(X)))[-1]


class MultiwayPLS(UnfoldedPLS):
    """PLS whose weights have rank one in each component (Bro 1996)."""

    def decompose(self, X: Floats, Y: Floats, n_components: int) -> Any:
        import tensorly
        from tensorly.regression import CP_PLSR

        with tensorly.backend_context("numpy", local_threadsafe=True):
            # Its tolerance is absolute, on a vector with a standardised target for each sample.
            return CP_PLSR(n_components, tol=1e-3 * np.sqrt(len(X))).fit(_squeezed(X), Y)

    def terms(self, model: Any, X: Floats) -> tuple[Floats, Floats]:
        import tensorly

        with tensorly.backend_context("numpy", local_threadsafe=True):
            # `coef_` is upper triangular, so no column depends on a later component.
            return model.transform(_squeezed(X)) @ model.coef_, model.Y_factors[1]


class _Calibration:
    """One fit, which predicts with any number of its components.

    PLS relates what the covariates leave of X to what they leave of y, so they go unpenalised.
    """

    def __init__(self, method: UnfoldedPLS, observed: Observations, n_components: int) -> None:
        self._method, self._n_components = method, n_components
        self._target_shape = observed.y.shape[1:]
        self._basis = Basis.of(observed.info.covariates.encoded, centre=True)
        columns = self._columns(observed.info.covariates)
        self._x_effects, X, x_squares = _regressed(observed.X.loaded(), columns)
        self._y_effects, Y, y_squares = _regressed(observed.y, columns)
        self._varies = np.sum(Y**2, axis=0) > _ROUNDING * y_squares
        self._x_scale = np.sqrt(x_squares.sum() / len(X)) or 1.0
        self._y_scale = Y[:, self._varies].std(axis=0)
        X /= self._x_scale
        # Past the rank of X, both libraries would divide by rounding error.
        squares = np.linalg.eigvalsh(X @ X.T if len(X) < X.shape[1] else X.T @ X)
        rank = int(np.sum(squares > _ROUNDING * len(X)))
        self._model = None
        if min(n_components, rank) and self._varies.any():
            X, Y = X.reshape(observed.X.shape), Y[:, self._varies] / self._y_scale
            self._model = method.decompose(X, Y, min(n_components, rank))

    def predictions(self, X: Values, covariates: Covariates) -> list[Floats]:
        """Return the predictions of no component, of one, and so on."""
        X, columns = np.asarray(X), self._columns(covariates)
        steps = np.zeros((1 + self._n_components, len(X), len(self._varies)))
        steps[0] = columns @ self._y_effects
        if self._model is not None:
            left = (X - (columns @ self._x_effects).reshape(X.shape)) / self._x_scale
            scores, loadings = self._method.terms(self._model, left)
            terms = np.einsum("nk,tk,t->knt", scores, loadings, self._y_scale)
            steps[1 : 1 + len(terms), :, self._varies] = terms
        return list(steps.cumsum(axis=0).reshape(len(steps), len(X), *self._target_shape))

    def standardised(self, errors: Floats) -> Floats:
        """Return errors in the units in which the targets count alike."""
        return np.asarray(errors.reshape(len(errors), -1)[:, self._varies] / self._y_scale)

    def _columns(self, covariates: Covariates) -> Floats:
        coordinates = self._basis.transform(covariates.encoded)
        return np.column_stack([np.ones(len(coordinates)), coordinates])


@dataclass(frozen=True)
class _Sweep:
    """Scores each number of components, from one fit to each fold."""

    method: UnfoldedPLS
    observed: Observations

    def __len__(self) -> int:
        return 1 + MOST_COMPONENTS

    def trials(self, folds: Sequence[Fold]) -> Iterator[list[Trial]]:
        for scores in zip(*map(self._scores, folds), strict=True):
            yield list(map(Trial, scores))

    def _scores(self, fold: Fold) -> Iterator[float]:
        train, held = self.observed.take(fold.train), self.observed.take(fold.validation)
        calibration, X = _Calibration(self.method, train, MOST_COMPONENTS), held.X.loaded()
        scoring = self.method.scoring
        for count, predicted in enumerate(calibration.predictions(X, held.info.covariates)):
            if scoring is None:
                yield -float(np.sum(calibration.standardised(predicted - held.y) ** 2)) / len(X)
            else:
                model = _Truncated(calibration, held.info.covariates, count, X, predicted)
                yield float(get_scorer(scoring)(model, X, held.y))


@dataclass(eq=False, repr=False)
class _Truncated(RegressorMixin, BaseEstimator):
    """To a scorer, the model of the first components, for samples with these covariates."""

    calibration: _Calibration
    covariates: Covariates
    n_components: int
    held: Values
    predicted: Floats
    """For the samples `held`, which are nearly always what a scorer asks about."""

    def predict(self, X: Values) -> Floats:
        if X is self.held:
            return self.predicted
        return self.calibration.predictions(X, self.covariates)[self.n_components]


def _regressed(values: Values, columns: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the effects of orthonormal columns, the residuals, and the squares about the mean."""
    flat = values.reshape(len(values), -1)
    # Subtract one sample first, so that a constant column centres to exactly 0.
    left = np.subtract(flat, flat[0], dtype=np.float64)
    effects = columns.T @ left / len(left)
    left -= columns @ effects
    squares = np.einsum("ij,ij->j", left, left) + len(left) * np.sum(effects[1:] ** 2, axis=0)
    effects[0] += flat[0]
    return effects, left, squares


def _squeezed(X: Floats) -> Floats:
    return X.reshape(len(X), *(size for size in X.shape[1:] if size > 1))
