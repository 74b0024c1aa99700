"""The default model along a mode: a ridge regression at each position, all solved together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from multiway._algebra.arrays import row_blocks
from multiway._base import memory
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import recorded
from multiway._data import blocks
from multiway._estimators.pipelines import unwrap
from multiway._estimators.tensor import DEFAULT_MODELS
from multiway._evaluation.along.batch import Batch
from multiway._evaluation.along.decoder import Decoder, Scores
from multiway._evaluation.along.ridges import Ridges
from multiway._evaluation.cross_validation import CrossValidation, outer_folds
from multiway._evaluation.held_out import HeldOutPredictions, targets_of_study
from multiway._evaluation.metrics import metric_of
from multiway._evaluation.tilt import towards_mean
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold, Predicted
from multiway._fitting.task import CLASSIFICATION, CONCORDANCE, stray_classes
from multiway.preprocessing import TensorImputer, TensorScaler

_PLAIN_LOSSES = ("logistic", "squared", "ordinal", "cox")
# The windows of the training part, their principal axes, and those of every held-out part.
_COPIES = 5
_OF_LABELS = ("accuracy", "balanced_accuracy")


def suits_ridges(estimator: Any, validation: CrossValidation) -> bool:
    """Tell whether this is the default model, with no setting that a ridge would ignore."""
    (steps, last), observed = unwrap(estimator), validation.observed
    weights = (None, "balanced") if observed.task == CLASSIFICATION else (None,)
    return (
        type(last) in DEFAULT_MODELS
        and all(isinstance(step, TensorScaler | TensorImputer) for step in steps)
        and last.loss in _PLAIN_LOSSES
        and last.fit_intercept
        and getattr(last, "class_weight", None) in weights
        and observed.info.covariates.offset is None
        and metric_of(validation.scoring) is not None
        and (validation.scoring == CONCORDANCE or not observed.task.is_ranked)
    )


class RidgeDecoder(Decoder):
    """Classes get the discriminant of the same penalty, and any other target least squares."""

    def describe(self) -> str:
        if self.validation.observed.task == CLASSIFICATION:
            return "a ridge-penalised linear discriminant"
        return "a ridge regression"

    def scores(self) -> Scores:
        validation, size = self.validation, self.windows.size
        observed, folds, metric = validation.observed, validation.splits, self.judge.metric
        assert metric is not None
        memory.require(
            8.0 * _COPIES * self.windows.width * validation.model_input.size,
            f"Scoring each position along {self.windows.axis.name}",
            "Use a smaller width, or fewer positions or entries.",
        )
        is_balanced = getattr(unwrap(self.estimator)[1], "class_weight", None) == "balanced"
        models = [_Models.of(self._ridges(fold, for_test=False), observed, fold) for fold in folds]
        rows = np.concatenate([fold.validation for fold in folds])
        numbers = np.repeat(np.arange(len(folds)), [len(fold.validation) for fold in folds])
        per_position = len(rows) * models[0].weights.shape[2] * math.prod(self.shape[1:])
        parts = []
        for trained in row_blocks(size, per_position, blocks.BATCH):
            said = [
                each.predicted(trained, self.generalise, validation.scoring, is_balanced)
                for each in models
            ]
            batch = Batch.of(observed, rows, Predicted.joined(said))
            held = HeldOutPredictions(folds, (), rows, numbers, batch)
            parts.append(self.measure(held, batch.metric(metric, validation.scoring)))
        return Scores.joined(parts, self.shape)

    def covariances(self, targets: Floats, parts: Indices) -> Floats:
        """Return how the held-out predictions go with the targets, in standard errors.

        `targets` are `(n_samples, outputs, labellings)`, and the result is as in `statistics`, for
        the samples of each number in `parts`. Unlike a score, this needs no intercept, so a fold
        that suits one labelling suits them all. Its error is estimated from the products
        themselves.
        """
        size, count, n_parts = self.windows.size, targets.shape[2], parts.max() + 1
        memory.require(
            12.0 * count * n_parts * math.prod(self.shape),
            "Testing every pair of positions",
            "Use fewer permutations or fewer positions, as by a lower sampling rate.",
        )
        sums: Values = np.zeros((count, n_parts, *self.shape), np.float32)
        squares = np.zeros((count, n_parts, size), np.float32)
        with recorded():
            # Levelling leaves out samples by their true class, which the shuffles do not share.
            folds = outer_folds(self.validation.cv, self.validation.observed)[0]
        for fold in folds:
            ridges = self._ridges(fold, for_test=True)
            axes, test = ridges.axes.astype(np.float32), ridges.test.astype(np.float32)
            scores, of_fold = test @ axes, parts[fold.validation]
            longest = max(test.shape[1], axes.shape[2], max(test.shape[2], size) * self.generalise)
            for chosen in row_blocks(count, size * longest * targets.shape[1], blocks.BATCH):
                trained, tested = ridges.centred(
                    targets[fold.train, :, chosen], targets[fold.validation, :, chosen]
                )
                coefficients = ridges.fit(trained)[0]
                for part in np.unique(of_fold[of_fold >= 0]):
                    rows = np.flatnonzero(of_fold == part)
                    held = tested[rows]
                    products = _products(scores[:, rows], coefficients, held)
                    squares[chosen, part] += np.einsum("tnl,tnl->lt", products, products)
                    if self.generalise:
                        sums[chosen, part] += _crossed(axes, coefficients, test[:, rows], held)
                    else:
                        sums[chosen, part] += products.sum(axis=1).T
        errors = np.sqrt(np.where(squares > 0, squares, np.inf))
        sums /= errors[..., None] if self.generalise else errors
        return sums

    def _ridges(self, fold: Fold, *, for_test: bool) -> Ridges:
        observed = self.validation.observed
        return Ridges(observed, self.validation.preprocess(fold), self.windows, for_test=for_test)


def _products(scores: Values, coefficients: Values, held: Values) -> Floats:
    """Return `(positions, samples, labellings)`: predictions times targets, over all outputs."""
    products = scores @ coefficients[:, :, 0]
    products *= held[:, 0]
    for output in range(1, held.shape[1]):
        products += scores @ coefficients[:, :, output] * held[:, output]
    return products


def _crossed(axes: Values, coefficients: Values, test: Values, held: Values) -> Floats:
    """Return the sums of those products for each labelling, trained and tested position."""
    size, count = len(axes), held.shape[2]
    weights = (axes @ coefficients.reshape(size, axes.shape[2], -1)).reshape(size, -1, count)
    effects = (test.mT @ held.reshape(len(held), -1)).reshape(size, -1, count)
    by_labelling = [np.ascontiguousarray(each.transpose(2, 0, 1)) for each in (weights, effects)]
    return np.asarray(by_labelling[0] @ by_labelling[1].mT)


@dataclass(frozen=True)
class _Models:
    """One fold's model at each position, with the held-out samples."""

    observed: Observations
    test: Floats
    weights: Floats
    """`(positions, entries, outputs)`."""
    offsets: Floats
    """`(positions, n_test, outputs)`: the intercept, and the covariates' term."""
    spreads: Floats
    """`(positions,)`: of the score that ranks the samples, in the training part."""
    trained_on: Values

    @classmethod
    def of(cls, ridges: Ridges, observed: Observations, fold: Fold) -> _Models:
        task, y = observed.task, observed.y[fold.train]
        classes = task.classes(observed.y)
        has_classes = task == CLASSIFICATION
        targets = (y[:, None] == classes) * 1.0 if has_classes else task.columns(y, classes)
        means = targets.mean(axis=0)
        of_train, of_test = ridges.covariates
        effects = of_train.T @ (targets - means) / len(y)
        left = targets - means - of_train @ effects
        # Two classes tell no more than one column does.
        is_pair = has_classes and targets.shape[1] == 2
        spreads = np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 1.0)
        coefficients, kept = ridges.fit((left / spreads)[:, is_pair:, None])
        coefficients = np.repeat(coefficients[..., 0], 1 + is_pair, axis=2) * spreads
        coefficients[..., :is_pair] *= -1

        weights = ridges.axes @ coefficients
        offsets = np.broadcast_to(of_test @ effects, (len(weights), len(of_test), len(means)))
        fitted = ridges.train @ coefficients + of_train @ effects
        if has_classes:
            optimism = (kept.sum(axis=(1, 2)) + of_train.shape[1] + 1) / len(y)
            mixing, intercepts = _discriminants(targets, fitted, optimism)
            weights, offsets = weights @ mixing, offsets @ mixing + intercepts
            fitted = np.diff(fitted @ mixing)
        elif task.is_numeric:
            offsets = offsets + means
            if fold.is_levelled:
                study = task.columns(targets_of_study(observed, fold))
                zero = np.zeros((1, len(means)))
                moves = [towards_mean(zero, targets, each + means, study) for each in fitted]
                offsets += moves
        spreads = fitted[..., 0].std(axis=1)
        return cls(observed, ridges.test, weights, offsets, np.where(spreads > 0, spreads, 1.0), y)

    def predicted(
        self, trained: slice, everywhere: bool, scoring: object, is_balanced: bool
    ) -> Predicted:
        """Return what these positions' models say there, or at every position."""
        y, task = self.observed.y, self.observed.task
        weights, offsets, classes = self.weights[trained], self.offsets[trained], task.classes(y)
        only_ranks = task.is_ranked or (scoring == "roc_auc" and weights.shape[2] == 2)
        if only_ranks:
            # Folds shrink their predictions unequally, which would blur a ranking of them all.
            contrast = np.array([-1.0, 1.0])[-weights.shape[2] :, None]
            contrast = contrast / self.spreads[trained, None, None]
            weights, offsets = weights @ contrast, offsets @ contrast
        # Single precision is enough for a ranking, and sorts faster.
        kind: Any = np.float32 if only_ranks else np.float64
        test, weights, offsets = (a.astype(kind, copy=False) for a in (self.test, weights, offsets))
        if everywhere:
            by_sample = np.ascontiguousarray(test.transpose(1, 2, 0))
            z = np.ascontiguousarray(weights.transpose(2, 0, 1)) @ by_sample[:, None]
            z += offsets.transpose(1, 2, 0)[..., None]
        else:
            z = (test[trained] @ weights + offsets).transpose(1, 2, 0)
        z = z.reshape(*z.shape[:2], -1)
        if classes is None:
            return Predicted(z.reshape(len(z), *y.shape[1:], -1), None, None)
        if only_ranks:
            return Predicted(np.broadcast_to(classes[:1], z[:, 0].shape), None, z[:, 0])
        shares = np.mean(self.trained_on[:, None] == classes, axis=0)[:, None]
        is_learnt = (shares > 0) & ~np.isin(classes, stray_classes(self.trained_on))[:, None]
        at_equal_priors = classes[np.where(is_learnt, z, -np.inf).argmax(axis=1)]
        priors = np.maximum(shares > 0 if is_balanced else shares, np.finfo(float).tiny)
        z = z + np.log(priors)
        probabilities = None if scoring in _OF_LABELS else softmax(z, axis=1)
        return Predicted(classes[z.argmax(axis=1)], probabilities, None, at_equal_priors)


def _discriminants(members: Floats, fitted: Floats, optimism: Floats) -> Sequence[Floats]:
    """Return the matrices and intercepts that turn fitted indicators into log-likelihoods.

    By Woodbury's identity, a regression on the classes' indicators gives the linear discriminant
    with the same penalty (Hastie, Buja and Tibshirani 1995). The fit flatters the classes'
    separation by about its share of the degrees of freedom, so that is added to their spread.
    """
    counts = members.sum(axis=0)
    inverse_shares = len(members) / np.where(counts > 0, counts, np.inf)
    separation = (members * inverse_shares).T @ fitted * inverse_shares / len(members)
    explained = counts[:, None] / len(members) * separation
    mixing = np.linalg.inv((1 + optimism[:, None, None]) * np.eye(len(counts)) - explained)
    intercepts = -np.linalg.diagonal(separation @ mixing)[:, None] / 2
    return inverse_shares[:, None] * mixing, intercepts
