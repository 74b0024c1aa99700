"""The baseline of brain-computer interfaces: scikit-learn's LDA with Ledoit-Wolf shrinkage."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from multiway._base.scikit import BaseEstimator, ClassifierMixin
from multiway._base.types import Floats, Values
from multiway._data.covariates import Basis, Covariates
from multiway._data.wrapping import wrap
from multiway._fitting.grouping.sets import centred_within, codes_of
from multiway._fitting.observations import Observations
from multiway._fitting.targets import ClassWeight, class_factors
from multiway._fitting.task import CLASSIFICATION

# Added to variances of about one, so that what is constant within the classes separates them.
_LEAST_VARIANCE = 1e-10


class _LDAAttributes(ClassifierMixin, BaseEstimator):
    basis_: Basis
    mean_: Floats
    scale_: float
    effects_: Floats
    shrinkage_: float
    model_: Any


@dataclass(eq=False, repr=False, kw_only=True)
class ShrinkageLDA(_LDAAttributes):
    """LDA of the flattened samples, whose pooled covariance is shrunk towards a multiple of I.

    X may be the short vectors of `flat_view`. Given the `n_entries` of the samples that they stand
    for, the model is that of those samples. Covariates are features that are not shrunk, and
    `class_weight` multiplies the classes' prior probabilities.
    """

    n_entries: int
    class_weight: ClassWeight = None

    @property
    def classes_(self) -> Values:
        return np.asarray(self.model_.classes_)

    def fit(self, X: Values, y: Values, *, covariates: object = None) -> Self:
        observed = Observations.read(wrap(X), y, CLASSIFICATION, covariates=covariates)
        labels = codes_of(observed.y)
        self.basis_ = Basis.of(observed.info.covariates.encoded, centre=True)
        flat = np.asarray(X, dtype=np.float64).reshape(len(labels), -1)
        self.mean_ = flat[0] + np.mean(flat - flat[0], axis=0)
        self.scale_ = float(np.sqrt(np.mean((flat - self.mean_) ** 2))) or 1.0
        columns = centred_within(self.basis_.columns.T, labels)
        left = centred_within((flat - self.mean_) / self.scale_, labels)
        # Less these effects, X is uncorrelated with the covariates within the classes.
        gram = columns.T @ columns + _LEAST_VARIANCE * len(labels) * np.eye(columns.shape[1])
        self.effects_ = np.asarray(np.linalg.solve(gram, columns.T @ left))
        self.shrinkage_, variance = _ledoit_wolf(left - columns @ self.effects_, self.n_entries)
        factors = class_factors(observed.y, np.ones(len(labels)), self.class_weight)
        # A class of weight zero has no finite score, which scorers would refuse.
        priors = np.maximum(np.bincount(labels, factors) / factors.sum(), np.finfo(float).tiny)
        shrunk = _ShrunkCovariance(columns.shape[1], self.shrinkage_, variance)
        self.model_ = LinearDiscriminantAnalysis("lsqr", priors=priors, covariance_estimator=shrunk)
        self.model_.fit(self._features(X, covariates), observed.y)
        return self

    def predict(self, X: Values, *, covariates: object = None) -> Values:
        return np.asarray(self.model_.predict(self._features(X, covariates)))

    def predict_proba(self, X: Values, *, covariates: object = None) -> Floats:
        return np.asarray(self.model_.predict_proba(self._features(X, covariates)))

    def decision_function(self, X: Values, *, covariates: object = None) -> Floats:
        return np.asarray(self.model_.decision_function(self._features(X, covariates)))

    def _features(self, X: Values, covariates: object) -> Floats:
        columns = self.basis_.transform(Covariates.read(covariates, len(X)).encoded)
        entries = (np.asarray(X).reshape(len(X), -1) - self.mean_) / self.scale_
        return np.hstack([columns, entries - columns @ self.effects_])


@dataclass
class _ShrunkCovariance:
    """One class's covariance, for scikit-learn to average. The covariates come first."""

    n_covariates: int
    shrinkage: float
    variance: float

    def fit(self, X: Floats) -> Self:
        centred, first = X - X.mean(axis=0), self.n_covariates
        covariance = centred.T @ centred / len(X)
        covariance[:first, first:] = covariance[first:, :first] = 0
        covariance[first:, first:] *= 1 - self.shrinkage
        added = (np.arange(X.shape[1]) >= first) * self.shrinkage * self.variance
        covariance[np.diag_indices_from(covariance)] += added + _LEAST_VARIANCE
        self.covariance_ = covariance
        return self


def _ledoit_wolf(residuals: Floats, n_entries: int) -> tuple[float, float]:
    """Return the shrinkage of Ledoit and Wolf (2004), and the mean variance of the entries.

    scikit-learn's function would take the number of entries from the short vectors.
    """
    count, lengths = len(residuals), np.sum(residuals**2, axis=1)
    squares = np.sum((residuals.T @ residuals / count) ** 2)
    variance = lengths.mean() / n_entries
    error, distance = (np.mean(lengths**2) - squares) / count, squares - n_entries * variance**2
    return (float(np.clip(error / distance, 0, 1)) if distance > 0 else 1.0), float(variance)
