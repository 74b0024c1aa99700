"""What the members predict, and how their predictions are judged on the folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from multiway._base.types import Floats, Indices
from multiway._design.unpenalised import Unpenalised
from multiway._fitting.resampling import Fold, effective_count
from multiway._fitting.training import TrainingData
from multiway._objective.losses import Loss
from multiway._objective.number_losses import Squared
from multiway._solvers.priors import constants
from multiway._solvers.priors.discriminant import discriminant

# These bound the search for the gain that calibrates a member.
_MOST_NEWTON_STEPS = 15
_LEAST_GAIN = 1e-3


class Method(StrEnum):
    """How a member is fitted."""

    LEAST_SQUARES = "least_squares"
    """Ridge regression on `Target.stand_in`, usually in closed form."""
    NEWTON = "newton"
    """Newton's method on the loss itself."""


@dataclass(frozen=True)
class Target:
    """The loss that the blend serves, with a stand-in for it that least squares can fit.

    Members predict `z`, and the model's linear predictor is `units * (base + gain * z)`.
    """

    loss: Loss
    """Of the targets in `units`."""
    stand_in: Loss
    """Squared errors of the classes' indicators, or of the residuals of the fit without X."""
    has_indicators: bool
    """Whether it is the former. They can stand in neither for grades nor beside an offset."""
    units: Floats
    """`(outputs, 1)`: each target's spread, so that targets in different units count alike."""
    base: Floats
    """`(outputs, 1)`: the log-odds of the classes' shares, or zero."""
    null_offsets: Floats
    curvature: Floats
    """`(outputs, 1)`: the loss's mean curvature without X, which sets the scale of alpha."""
    methods: Sequence[Method]
    """Those that members of the blend may have. The blend itself is judged as the first."""
    label_smoothing: float
    """The chance of a wrong label that calibration assumes, so that it never gives certainty."""

    @classmethod
    def of(cls, data: TrainingData, n_effective: float) -> Target:
        task, loss, weights = data.observed.task, data.loss, data.weights
        null = data.whole.smooth.null
        spreads = np.where(data.target_spreads > 0, data.target_spreads, 1.0)
        stand_in = null.residual / spreads
        units, base = np.ones_like(spreads), np.zeros_like(spreads)
        methods = [Method.LEAST_SQUARES if loss.is_quadratic else Method.NEWTON]
        curvature = null.hessian.diagonal[0] @ weights[:, None]
        if loss.is_shift_invariant:
            loss, units = loss.in_units(spreads), spreads
        has_offset = data.observed.info.covariates.offset is not None
        has_indicators = task.has_classes and loss.is_separable and not has_offset
        if has_indicators:
            stand_in, curvature = task.encode(data.observed.y)[None], curvature.mean()
            # Least squares on the indicators gives a linear discriminant. That needs an intercept,
            # and its scores are log-odds, so the loss must be one of log-odds too.
            if loss.gives_probabilities and data.term.fit_intercept:
                base, methods = loss.constant_fit(weights[None, None])[0], list(Method)
        return cls(
            loss=loss,
            stand_in=Squared(stand_in),
            has_indicators=has_indicators,
            units=units,
            base=base,
            null_offsets=null.offsets[0] / units,
            curvature=np.maximum(np.ones_like(spreads) * curvature, 1e-3 * null.curvature),
            methods=methods,
            label_smoothing=max(
                1 / (n_effective + stand_in.shape[1]),
                1 / (1 + (n_effective / constants.TOO_FEW) ** 2),
            ),
        )

    def of_samples(self, rows: Indices) -> Target:
        return replace(self, loss=self.loss.of(rows), stand_in=self.stand_in.of(rows))

    def is_discriminant(self, method: Method) -> bool:
        return self.has_indicators and method is Method.LEAST_SQUARES

    def is_calibrated(self, method: Method) -> bool:
        return self.is_discriminant(method) or (
            self.has_indicators and self.loss.gives_probabilities
        )

    def head(self, method: Method, weights: Floats, fitted: Floats) -> tuple[Floats, Floats]:
        """Return the matrices and constants that turn `(..., outputs, samples)` fits into `z`."""
        if self.is_discriminant(method):
            return discriminant(self.stand_in.target[0], weights, fitted)
        if not self.loss.is_separable:
            # The loss leaves a constant free, which must be the same in all the folds.
            return np.eye(1), -np.sum(weights * fitted, axis=-1, keepdims=True)
        return np.eye(len(self.base)), -self.base

    def judge(
        self, method: Method, z: Floats, weights: Floats, guess: float
    ) -> tuple[Floats, Floats]:
        """Return each candidate's best gain and its losses, `(candidates, 1 or outputs, samples)`.

        Outputs with separate losses may have separate alphas. The search for a gain starts at
        `guess`.
        """
        if self.is_calibrated(method):
            return self._calibrated(z, weights, guess)
        if method is Method.NEWTON:
            return np.ones(len(z)), self.loss.held_out(z, weights)
        return np.ones(len(z)), (z - self.stand_in.target) ** 2 / 2

    def _calibrated(self, z: Floats, weights: Floats, guess: float) -> tuple[Floats, Floats]:
        """Minimise the log-loss over one factor, which scales all that X and covariates add."""
        labels, base, doubt = self.stand_in.target[0], self.base, self.label_smoothing
        labels = ((1 - doubt) * labels + doubt / len(labels))[-z.shape[1] :]
        true, squares = np.einsum("acn,cn->an", z, labels), z * z

        def moments(gains: Floats) -> tuple[Floats, Floats, Floats]:
            """Return the logarithm of the total odds, and the mean and mean square of z."""
            scores = gains[:, None, None] * z
            scores += base
            if z.shape[1] == 1:
                total = np.logaddexp(0, scores[:, 0])
                chance = np.exp(scores[:, 0] - total)
                return total, chance * z[:, 0], chance * squares[:, 0]
            top = scores.max(axis=1)
            scores -= top[:, None]
            # Lower scores would change nothing, and their exponentials are slow.
            odds = np.exp(np.maximum(scores, -50, out=scores), out=scores)
            total = odds.sum(axis=1)
            first, second = (
                np.einsum("acn,acn->an", odds, power) / total for power in (z, squares)
            )
            return np.log(total) + top, first, second

        gains = np.full(len(z), max(guess, _LEAST_GAIN))
        total, mean, square = moments(gains)
        for _ in range(_MOST_NEWTON_STEPS):
            step = ((true - mean) @ weights) / ((square - mean**2) @ weights + 1e-12)
            # Newton's method overshoots when the gain is too large, so it falls to a third at most.
            moved = np.maximum(gains + step, np.maximum(gains / 3, _LEAST_GAIN))
            if (np.abs(moved - gains) <= 0.03 * gains).all():
                break
            gains = moved
            total, mean, square = moments(gains)
        return gains, (total - gains[:, None] * true - base[:, 0] @ labels)[:, None]


class HeldOut:
    """Held-out values have the validation samples of each fold in turn on their last axis.

    `copies` and `clusters` give each sample a number. Equal samples share their number in `copies`.
    A cluster is one piece of evidence: a group or, without groups, a sample and its copies.
    """

    def __init__(
        self,
        target: Target,
        folds: Sequence[Fold],
        whole: Unpenalised,
        copies: Indices,
        clusters: Indices,
    ) -> None:
        self.target, self.folds, weights = target, folds, whole.weights[0, 0]
        trained = (fold.weights(weights) for fold in folds)
        self.training = [Unpenalised(w[None, None] / w.sum(), whole.columns) for w in trained]
        self.rows = rows = np.concatenate([fold.validation for fold in folds])
        self.weights = weights[rows] / weights[rows].sum()
        self._truth = target.of_samples(rows)
        self._clusters = np.unique(clusters[rows], return_inverse=True)[1]
        self.n_effective = effective_count(copies[rows], self.weights)
        self.n_clusters = int(self._clusters.max()) + 1

    def gather(self, values: Sequence[Floats]) -> Floats:
        """Join the held-out parts of each fold's values for all the samples."""
        pairs = zip(values, self.folds, strict=True)
        return np.concatenate([array[..., fold.validation] for array, fold in pairs], axis=-1)

    def judge(self, method: Method, z: Floats, guess: float = 0.0) -> tuple[Floats, Floats]:
        """As `Target.judge`, for held-out values."""
        return self._truth.judge(method, z, self.weights, guess)

    @cached_property
    def null_loss(self) -> float:
        """The loss that least squares is judged by, where it predicts nothing."""
        z = np.zeros((1, len(self.target.base), len(self.weights)))
        return float(np.sum(self.judge(Method.LEAST_SQUARES, z)[1] @ self.weights))

    def mean_and_error(self, losses: Floats) -> tuple[float, float]:
        """Return the mean of each sample's loss, and its standard error."""
        mean = float(losses @ self.weights)
        totals = np.bincount(self._clusters, (losses - mean) * self.weights)
        return mean, float(np.linalg.norm(totals))
