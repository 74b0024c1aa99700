"""The folds' validation samples, and the evidence that they give."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from multiway._base.types import Floats, Indices
from multiway._design.unpenalised import Unpenalised
from multiway._fitting.blend.target import Method, Target
from multiway._fitting.resampling import Fold, effective_count

_FEW_GROUPS = 3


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
        self.target, self.folds, self._whole, self._all_clusters = target, folds, whole, clusters
        self._copies, weights = copies, whole.weights[0, 0]
        trained = (fold.weights(weights) for fold in folds)
        self.training = [Unpenalised(w[None, None] / w.sum(), whole.columns) for w in trained]
        rows = np.concatenate([fold.validation for fold in folds])
        self.weights = weights[rows] / weights[rows].sum()
        self._truth = target.of_samples(rows)
        self._clusters = np.unique(clusters[rows], return_inverse=True)[1]
        self.n_effective = effective_count(copies[rows], self.weights)
        self.n_clusters = int(self._clusters.max()) + 1

    @property
    def has_few_groups(self) -> bool:
        """Whether each fold learns from one or two groups, and so cannot see how groups vary."""
        return self.n_clusters <= _FEW_GROUPS < self.n_effective / 2

    def take(self, rows: Indices, most_folds: int) -> HeldOut | None:
        """Return the first folds within these sorted rows, unless none is left."""
        parts = [
            [np.searchsorted(rows, part[np.isin(part, rows)]) for part in (f.train, f.validation)]
            for f in self.folds
        ]
        folds = [Fold(train, held) for train, held in parts if len(train) and len(held)]
        weights = self._whole.weights[:, :, rows]
        whole = Unpenalised(weights / weights.sum(), self._whole.columns[:, rows])
        target, numbers = (
            self.target.of_samples(rows),
            (self._copies[rows], self._all_clusters[rows]),
        )
        return HeldOut(target, folds[:most_folds], whole, *numbers) if folds else None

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
