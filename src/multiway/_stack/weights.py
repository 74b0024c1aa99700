"""The members' weights, from their held-out predictions.

A member's *evidence* is its linear predictor less that of a model without X. Arrays of it are
`(members, outputs, samples)`, and zero for the samples that a member has not predicted.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from multiway._algebra.arrays import Flags
from multiway._base.types import Floats, Indices
from multiway._objective.losses import Loss

SHARPNESS = 0.2
"""One set of weights goes as the loss to the power `-SHARPNESS * sqrt(n)`."""
FEW_SAMPLES = 40
"""With so few, the folds often mislead, and the linear view keeps half of the weight regardless."""
CLEAR_SAVING = 4.0
"""One more free number saves under this many n-ths of a loss by chance, 19 times in 20."""
LEAST_WEIGHT = 0.01
"""A member with less is dropped, unless it is the best of a block."""


def by_loss(losses: Floats, n_samples: float) -> Floats:
    """Return weights that favour a small loss, and the more so the less noise it has."""
    losses = np.maximum(losses, 1e-12)
    weights = (losses.min() / losses) ** (SHARPNESS * np.sqrt(n_samples))
    return np.asarray(weights / weights.sum())


def combined(
    evidence: Floats, present: Flags, weights: Floats, blocks: Indices, gains: Floats
) -> Floats:
    """Return each sample's mean evidence, among the members that it has, times its gain."""
    mean, diversity = _mean_and_diversity(evidence, present, weights, blocks)
    return np.asarray(mean * (1 + gains @ diversity))


def _mean_and_diversity(
    evidence: Floats, present: Flags, weights: Floats, blocks: Indices
) -> tuple[Floats, Floats]:
    """Averaging members that know different things dilutes each. `diversity` tells by how much.

    Its rows are the chances that two members, drawn by weight, are different views of one block,
    and of different blocks. So a sample with a single member keeps that member's calibration.
    """
    shares = weights[:, None] * present
    shares /= np.maximum(shares.sum(axis=0), 1e-300)
    same_block = np.sum(((blocks == np.unique(blocks)[:, None]) @ shares) ** 2, axis=0)
    diversity = [same_block - np.sum(shares**2, axis=0), 1 - same_block]
    return np.einsum("mn,mon->on", shares, evidence), np.array(diversity)


@dataclass(frozen=True)
class Evidence:
    """What the members say of held-out samples, and how it is judged."""

    values: Floats
    present: Flags
    """`(members, samples)`."""
    blocks: Indices
    """A number for each member's block."""
    null: Floats
    """`(outputs, samples)`: the linear predictor without X."""
    loss: Loss
    pull: Floats
    """What doubting the labels adds to the loss's gradient, or zero."""
    sample_weights: Floats
    n_samples: float

    def weights(self, is_linear: Flags) -> Floats:
        """Average the weights `by_loss` and those whose mean predicts best."""
        null = self._losses(np.zeros_like(self.null))
        counted = self.present * self.sample_weights
        losses = np.vecdot(np.array(list(map(self._losses, self.values))), counted)
        weights = by_loss(losses / np.maximum(counted @ null, 1e-300), self.n_samples)
        weights = (weights + self._best_mean(weights)) / 2
        same_block = self.blocks == self.blocks[:, None]
        if is_linear.any():
            kept = is_linear * (same_block @ weights)
            weights += (kept / (kept.sum() or 1.0) - weights) / (
                1 + (self.n_samples / FEW_SAMPLES) ** 2
            )
        is_best = weights == (same_block * weights).max(axis=1)
        weights = np.where(is_best, np.maximum(weights, 1e-6), weights * (weights >= LEAST_WEIGHT))
        return np.asarray(weights / weights.sum())

    def gains(self, weights: Floats) -> Floats:
        """Return the two gains of `combined`, which at most turn a mean into a sum."""
        mean, diversity = _mean_and_diversity(self.values, self.present, weights, self.blocks)

        def objective(gains: Floats) -> tuple[float, Floats]:
            value, gradient = self._judged(mean * (1 + gains @ diversity))
            return value, diversity @ np.sum(gradient * mean, axis=0)

        bounds = self._bounds_of_gains
        return np.asarray(
            minimize(objective, np.zeros(2), jac=True, method="SLSQP", bounds=bounds).x
        )

    def rebalanced(self, weights: Floats) -> Floats:
        """Share the weight among the blocks anew, with the gain in view, if that clearly pays.

        The best mean favours the stronger of two blocks, whereas their best sum needs all of both.
        """
        members = self.blocks == np.unique(self.blocks)[:, None]
        if len(members) < 2:
            return weights
        before = members @ weights
        parts = members * weights / before[:, None]

        def objective(point: Floats) -> float:
            gains, shares = point[:2], point[2:] / point[2:].sum()
            mixed = combined(self.values, self.present, shares @ parts, self.blocks, gains)
            # A block of noise says next to nothing, so its share would otherwise be arbitrary.
            moved = float(np.sum((shares - before) ** 2))
            return self._judged(mixed)[0] * (1 + moved / self.n_samples)

        start = np.r_[0.0, 1.0, np.full(len(members), 0.5)]
        bounds = self._bounds_of_gains + [(1e-3, 1)] * len(members)
        best = minimize(objective, start, method="SLSQP", bounds=bounds)
        if best.fun * (1 + CLEAR_SAVING / self.n_samples) < objective(
            np.r_[self.gains(weights), before]
        ):
            return np.asarray(best.x[2:] @ parts / best.x[2:].sum())
        return weights

    @property
    def _bounds_of_gains(self) -> list[tuple[float, float]]:
        return [(0, 1), (0, len(np.unique(self.blocks)))]

    def _best_mean(self, start: Floats) -> Floats:
        def objective(weights: Floats) -> tuple[float, Floats]:
            # A sample whose members all have no weight gets their plain mean.
            weights = weights + 1e-6
            totals = weights @ self.present
            mean = np.tensordot(weights, self.values, 1) / totals
            value, gradient = self._judged(mean)
            gradient /= totals
            return value, np.tensordot(self.values, gradient, 2) - self.present @ np.sum(
                gradient * mean, axis=0
            )

        total = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
        bounds = [(0, 1)] * len(start)
        best = minimize(
            objective, start, jac=True, method="SLSQP", bounds=bounds, constraints=total
        )
        return np.asarray(np.maximum(best.x, 0)) if np.isfinite(best.fun) else start

    def _losses(self, evidence: Floats) -> Floats:
        z = self.null + evidence
        return np.asarray(self.loss.value(z[None])[0, 0] + np.sum(self.pull * z, axis=0))

    def _judged(self, evidence: Floats) -> tuple[float, Floats]:
        """Return the loss as a share of that without X, and its gradient."""
        weights = self.sample_weights / (self._null_loss or 1.0)
        gradient = self.pull - self.loss.residual((self.null + evidence)[None])[0]
        return float(self._losses(evidence) @ weights), gradient * weights

    @cached_property
    def _null_loss(self) -> float:
        return float(self._losses(np.zeros_like(self.null)) @ self.sample_weights)
