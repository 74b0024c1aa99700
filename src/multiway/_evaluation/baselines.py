"""The flat models that tensor models are measured against, from scikit-learn's solvers."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import check_scoring, get_scorer
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from multiway._base import memory
from multiway._base.scikit import BaseEstimator, ClassifierMixin, RegressorMixin
from multiway._base.types import Floats, Values
from multiway._data import blocks
from multiway._data.covariates import Basis, Covariates
from multiway._data.multiblock import split_blocks
from multiway._data.samples import Samples
from multiway._data.wrapping import in_place, on_one_scale, wrap
from multiway._design.mapped import HeldDesign
from multiway._design.streamed import kernel_coordinates
from multiway._design.unpenalised import Unpenalised
from multiway._fitting.folds import make_folds
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold, Sweep, Trial, resample, scores_of
from multiway._fitting.scoring import Link, Scoring, squeezed
from multiway._fitting.search import defined_scores
from multiway._fitting.targets import ClassWeight, DataTerm
from multiway._fitting.task import CLASSIFICATION, REGRESSION, Task
from multiway._objective.losses import Loss
from multiway._objective.named_losses import LOSSES
from multiway._solvers.priors import newton
from multiway._solvers.priors.features import Components, EntryMatrix

POISSON_SCORE = "neg_mean_poisson_deviance"
NO_FLAT_MODELS = (
    f"X is not in memory, so flat models are left out: they need at most {blocks.LARGEST_GRAM:,} "
    "samples, no more samples than entries, and memory for their inner products."
)

# For samples of unit mean square length, from a nearly constant model to a nearly unpenalised one.
_INVERSE_PENALTIES = np.logspace(-2, 6, 17)
# PoissonRegressor's alpha is set against the mean loss, and the others' against the sum.
_POISSON_PENALTY = 0.01
# Covariates are stretched until their inverse penalty is this. More would only slow the solvers.
_UNPENALISED = 100.0
# The coordinates, their decomposition, and a fold's copies of its components.
_FLAT_COPIES = 8
_COORDINATES: weakref.WeakKeyDictionary[Samples, Samples] = weakref.WeakKeyDictionary()
_TOL, _MAX_ITER = 1e-4, 50
# With more components, iterations are quicker than factorising the Hessian.
_MOST_FACTORED = 300
# Once the held-out loss is this many times its least, weaker penalties only overfit more.
_OVERFITTED = 1.25


class _FlatAttributes(BaseEstimator):
    task: ClassVar[Task]

    pca_: Any
    scale_: float
    basis_: Basis
    inverse_penalty_: float
    model_: Any


@dataclass(eq=False, repr=False, kw_only=True)
class Flat(_FlatAttributes):
    """A cross-validated ridge-penalised model of the flattened samples.

    It is fitted to their principal components. With all of them kept, that is the same model, and
    much faster when entries outnumber samples. `variance` keeps only that share, and 0 leaves the
    covariates alone.
    """

    variance: float | None = None
    cv: Any = 5
    scoring: Scoring = None

    def solver(self, inverse_penalty: float) -> Any:
        """Return scikit-learn's estimator."""
        raise NotImplementedError

    def loss(self) -> type[Loss] | None:
        """Return the same loss among ours, if there is one."""
        return None

    def fit(
        self, X: Values, y: Values, *, groups: object = None, covariates: object = None
    ) -> Self:
        observed = Observations.read(wrap(X), y, self.task, covariates=covariates)
        if self.variance != 0:
            with np.errstate(invalid="ignore"):
                self.pca_ = PCA(self.variance, svd_solver="full").fit(_flatten(X))
            self.scale_ = np.sqrt(self.pca_.explained_variance_.sum()) or 1.0
        self.basis_ = Basis.of(observed.info.covariates.encoded, centre=True)
        features = self._features(X, covariates)
        self.inverse_penalty_ = _INVERSE_PENALTIES[0]
        if self.variance != 0:
            folds = make_folds(self.cv, observed.for_tuning(groups, self.cv)).usable
            sweep = self._sweep(features, observed.y)
            scores = scores_of(resample([sweep], folds, batch_size=len(folds)))
            means = defined_scores(scores, self.scoring).mean(axis=1)
            self.inverse_penalty_ = _INVERSE_PENALTIES[np.nanargmax(means)]
        features = self.stretched(features, self.inverse_penalty_)
        self.model_ = self.solver(self.inverse_penalty_).fit(features, observed.y)
        return self

    def predict(self, X: Values, *, covariates: object = None) -> Values:
        return np.asarray(self.model_.predict(self._inputs(X, covariates)))

    def stretched(self, features: Floats, inverse_penalty: float) -> Floats:
        """Free the covariates' columns from the penalty."""
        is_covariate = np.arange(features.shape[1]) < len(self.basis_.columns)
        return features * np.where(
            is_covariate, math.sqrt(max(_UNPENALISED / inverse_penalty, 1)), 1
        )

    def _sweep(self, features: Floats, y: Values) -> Sweep:
        weights, loss = np.ones(len(y)), self.loss()
        class_weight = getattr(self, "class_weight", None)
        if class_weight is not None:
            weights = compute_sample_weight(class_weight, y)
        if loss is None or callable(self.scoring):
            return _ColdSweep(self, features, y, weights)
        covariates, components = np.split(features, [len(self.basis_.columns)], axis=1)
        is_summed = not loss.needs_positive_targets
        penalties = (1.0 if is_summed else _POISSON_PENALTY) / _INVERSE_PENALTIES
        return FlatPath(
            DataTerm(loss), components, covariates, y, weights, penalties, is_summed, self.scoring
        )

    def _inputs(self, X: Values, covariates: object) -> Floats:
        return self.stretched(self._features(X, covariates), self.inverse_penalty_)

    def _features(self, X: Values, covariates: object) -> Floats:
        """Return an orthonormal basis of the covariates, and then the principal components."""
        components = np.zeros((len(X), 1))
        if self.variance != 0:
            components = self.pca_.transform(_flatten(X)) / self.scale_
        columns = self.basis_.transform(Covariates.read(covariates, len(X)).encoded)
        return np.hstack([columns, components])


class FlatRidge(RegressorMixin, Flat):
    task = REGRESSION

    def solver(self, inverse_penalty: float) -> Any:
        if self.scoring == POISSON_SCORE:
            return PoissonRegressor(
                alpha=_POISSON_PENALTY / inverse_penalty, solver="newton-cholesky"
            )
        return Ridge(1 / inverse_penalty)

    def loss(self) -> type[Loss]:
        return LOSSES["poisson" if self.scoring == POISSON_SCORE else "squared"]


@dataclass(eq=False, repr=False, kw_only=True)
class _FlatClassifier(ClassifierMixin, Flat):
    task = CLASSIFICATION
    class_weight: ClassWeight = None

    @property
    def classes_(self) -> Values:
        return np.asarray(self.model_.classes_)

    def decision_function(self, X: Values, *, covariates: object = None) -> Floats:
        return np.asarray(self.model_.decision_function(self._inputs(X, covariates)))


class FlatLogistic(_FlatClassifier):
    def solver(self, inverse_penalty: float) -> Any:
        # At its default tolerance, a weakly penalised fit stops far from the optimum.
        options = {"tol": 1e-7, "max_iter": 2000, "class_weight": self.class_weight}
        return LogisticRegression(C=inverse_penalty, **options)

    def loss(self) -> type[Loss]:
        return LOSSES["logistic"]

    def predict_proba(self, X: Values, *, covariates: object = None) -> Floats:
        return np.asarray(self.model_.predict_proba(self._inputs(X, covariates)))


class FlatSVM(_FlatClassifier):
    def solver(self, inverse_penalty: float) -> Any:
        # liblinear penalises the intercept, which a large constant feature nearly undoes.
        options = {"dual": False, "intercept_scaling": 10, "class_weight": self.class_weight}
        return LinearSVC(C=inverse_penalty, **options)


@dataclass(frozen=True)
class _ColdSweep:
    """Fits scikit-learn's estimator anew at each penalty. The default score is its own."""

    flat: Flat
    features: Floats
    y: Values
    weights: Floats

    def __len__(self) -> int:
        return len(_INVERSE_PENALTIES)

    def trials(self, folds: Sequence[Fold]) -> Iterator[list[Trial]]:
        for strength in _INVERSE_PENALTIES:
            features = self.flat.stretched(self.features, strength)
            yield [Trial(self._score(strength, features, fold)) for fold in folds]

    def _score(self, strength: float, features: Floats, fold: Fold) -> float:
        flat, rows = self.flat, fold.validation
        model = flat.solver(strength).fit(features[fold.train], self.y[fold.train])
        if flat.scoring is None:
            return float(model.score(features[rows], self.y[rows], self.weights[rows]))
        return float(check_scoring(model, flat.scoring)(model, features[rows], self.y[rows]))


def suits_flat_models(X: object) -> bool:
    """Tell whether they are quick to fit, and make no copy of X that was not there."""
    samples = in_place(X)
    if samples is None or samples.in_memory:
        return True
    largest = min(blocks.LARGEST_GRAM, math.prod(samples.shape[1:]))
    return len(samples) <= largest and memory.fits(_flat_bytes(samples))


def flat_view(X: Samples) -> Samples:
    """Return short vectors at the same distances as the samples, unless these are such already.

    Types of channel get their own scales, as in the tensor models.
    A ridge-penalised model of some of them is that of those samples, so one set serves all folds.
    """
    scaled = _blocks_on_one_scale if X.labelling.blocks else on_one_scale
    if X.in_memory and len(X) ** 2 > X.size:
        return scaled(X)
    if X not in _COORDINATES:
        _COORDINATES[X] = wrap(_coordinates(scaled(X)))
    return _COORDINATES[X]


def _blocks_on_one_scale(X: Samples) -> Samples:
    """Give the gaps their entry's mean, and each block the same total variance."""
    parts = []
    for block in split_blocks(np.asanyarray(X.unwrapped())).values():
        values = np.ma.masked_invalid(_flatten(block))
        centred = (values - values.mean(axis=0)).filled(0.0)
        parts.append(centred / (np.linalg.norm(centred) or 1.0))
    return wrap(np.hstack(parts))


def _coordinates(X: Samples) -> Floats:
    task = f"A flat model of X, of shape {X.shape},"
    memory.require(_flat_bytes(X), task, "Leave out flat, pca, pls, lda and svm.")
    if len(X) ** 2 > X.size:
        return _flatten(X.loaded())
    return kernel_coordinates(X, blocks.PANEL // 2)


def _flat_bytes(X: Samples) -> float:
    return 8.0 * _FLAT_COPIES * len(X) * min(len(X), math.prod(X.shape[1:]))


def _flatten(X: Values) -> Floats:
    return np.asarray(X, dtype=np.float64).reshape(len(X), -1)


@dataclass(frozen=True)
class FlatPath:
    """Scores the penalties by warm starts along their path. `resample` must give it all the folds.

    The fits have the optimum of scikit-learn's, which take several times as long from a cold start.
    """

    term: DataTerm
    features: Floats
    covariates: Floats
    y: Values
    weights: Floats
    penalties: Floats
    """Decreasing weights of half the squared coefficients."""
    is_summed: bool
    """Whether they are set against the sum of the losses, or their mean."""
    scoring: str | None

    def __len__(self) -> int:
        return len(self.penalties)

    def trials(self, folds: Sequence[Fold]) -> Iterator[list[Trial]]:
        paths, least = [self._scores(fold) for fold in folds], np.inf
        is_over = False
        for _ in self.penalties:
            scores = [np.nan if is_over else next(path) for path in paths]
            loss = -sum(scores)
            least = min(least, loss)
            is_over |= self.scoring is None and loss > _OVERFITTED * least
            yield list(map(Trial, scores))

    def _scores(self, fold: Fold) -> Iterator[float]:
        weights, rows = fold.weights(self.weights), fold.validation
        shares, total = weights / weights.sum(), weights.sum() if self.is_summed else 1.0
        task = self.term.task
        loss, classes = self.term.encode(task, self.y, shares), task.classes(self.y)
        columns = np.vstack([np.ones(len(shares)), self.covariates.T])
        unpenalised = Unpenalised(shares[None, None], columns)
        kind = Components if self.features.shape[1] > _MOST_FACTORED else EntryMatrix
        features = kind(HeldDesign(self.features), (), unpenalised, self.features.T)
        offsets = np.zeros((loss.n_outputs, len(columns)))
        offsets[:, :1] = loss.constant_fit(unpenalised.weights)[0]
        fit, link = newton.RidgeFit.null(features, offsets), Link(self.term.loss, classes)
        for penalty in self.penalties:
            alpha = np.full((loss.n_outputs, 1), max(penalty / total / features.size**2, 1e-14))
            fit = newton.minimise(features, loss, alpha, fit, _TOL, _MAX_ITER)
            if self.scoring is None:
                losses = loss.value(fit.z[None])[0, 0, rows]
                yield -float(np.average(losses, weights=self.weights[rows]))
            else:
                z = squeezed(fit.z[:, rows].T)
                yield float(get_scorer(self.scoring)(link, z, self.y[rows]))
