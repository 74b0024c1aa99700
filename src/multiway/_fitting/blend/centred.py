"""The training data as the members of a blend see them, and their features under a prior."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from multiway._algebra.maps import Step
from multiway._base import memory
from multiway._base.types import Floats, Indices
from multiway._data import blocks
from multiway._data.axes import is_scale, mode_names
from multiway._data.device import placed
from multiway._data.samples import Samples
from multiway._design.choice import REMEDY
from multiway._design.layout import find_layout
from multiway._design.mapped import mapped_design, working_bytes
from multiway._design.streamed import StreamedDesign
from multiway._design.unpenalised import Unpenalised
from multiway._fitting.blend.fitter import Fitter
from multiway._fitting.blend.target import Method, Target
from multiway._fitting.fit import Fit, Model
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import effective_count
from multiway._fitting.training import TrainingData
from multiway._solvers.priors.features import FeatureMaker, Features, feature_maker
from multiway._solvers.priors.geometry import Geometry, ModeCovariances
from multiway._solvers.priors.newton import RidgeFit
from multiway._solvers.priors.reweighting import REWEIGHTINGS
from multiway._solvers.priors.subspace import (
    Diagonalised,
    Pilot,
    Subspace,
    distinct_outputs,
    proposed,
    residual_sums,
)

# The memory check allows for this many tensors of the coefficients' size: one for each member on
# each fold, and working space.
_TENSORS = 100
# The modes' covariances come from a pilot of at least this many samples.
_LEAST_PILOT = 4
# This many of the pilot samples are tested for symmetry and evenness.
_FEW = 16
# Below this `_evenness`, a few components dwarf the rest, which then need float64 and less penalty.
_DOMINATED = 1e-4
_LEAST_ALPHA = 1e-8
# Up to this side, a Gram matrix is quicker than subspaces. It serves all the outputs at once, so
# more of them raise the side, as far as the second number.
_GRAM_SIDE, _MOST_GRAM_SIDE = 300, 1000


class Unseen(NamedTuple):
    """What X adds to the predictor of some samples, by fits that have not seen them.

    A fit follows its own samples too closely for a baseline to be estimated beside it.
    """

    rows: Indices
    values: Floats


class CentredData:
    """The training data as all members see them: centred, near unit size, and measured."""

    def __init__(self, observed: Observations, model: Model) -> None:
        self._device = model.device
        axes = observed.X.labelling.axes or ()
        self.mode_names = mode_names(axes)
        self.data = data = TrainingData(observed, model.term, self._make_design)
        self.whole, weights = data.whole.unpenalised, data.weights
        variances = data.entry_variances.reshape(self._design.sample_shape)
        # Centring leaves a constant entry with rounding errors, which must not get a coefficient.
        varies = variances > (1e-13 * self._design.centre) ** 2
        self.factors = varies / np.sqrt(np.mean(variances * varies) or 1.0)
        order = np.random.default_rng(0).permutation(len(weights))
        rows = order[: max(_LEAST_PILOT, blocks.PANEL // 4 // variances.size)]
        few = self._design.samples.take(np.sort(order[: min(len(rows), _FEW)])).loaded()
        evenness = _evenness((few - self._design.centre) * self.factors)
        self.X = mapped_design(
            self._design,
            self.factors,
            precise=evenness < _DOMINATED,
            may_round=self._design.is_rough_in_each_entry(variances * varies),
        )
        side = _GRAM_SIDE * data.loss.n_free_outputs**0.25
        side = _MOST_GRAM_SIDE if evenness < _DOMINATED else min(side, _MOST_GRAM_SIDE)
        has_few_entries = self.X.n_entries <= side and math.prod(self.X.shape) < blocks.PANEL
        self.has_closed_form = len(weights) <= side or has_few_entries
        self._makers: dict[Geometry, FeatureMaker] = {}
        self._sums: dict[tuple[Unpenalised, ...], list[Floats]] = {}

        mirror = find_layout(few).mirror or ()
        alone = [(k,) for k, size in enumerate(variances.shape) if size > 1 and k not in mirror]
        self.mode_sets: list[tuple[int, ...]] = [*alone, mirror] if mirror else [*alone]
        """The modes, with those in which the samples are symmetric as one set."""
        pilot = self.X.rows(np.sort(rows))[np.argsort(np.argsort(rows))]
        pilot *= np.sqrt(weights[rows] / weights[rows].mean()).reshape(-1, *[1] * variances.ndim)
        on_a_scale = [k for k, axis in enumerate(axes) if is_scale(axis)]
        self.covariances = ModeCovariances(variances * self.factors**2, pilot, on_a_scale)
        target = Target.of(data, effective_count(self.copies, weights))
        least_alpha = _LEAST_ALPHA * min(1.0, evenness / _DOMINATED)
        self.fitter = Fitter(target, model.tol, model.max_iter, least_alpha)

    def _make_design(self, X: Samples, weights: Floats | None, n_outputs: int) -> StreamedDesign:
        working = working_bytes(X.shape) + 4.0 * _TENSORS * n_outputs * (X.size / len(X) + len(X))
        memory.require(working, f"Fitting X of shape {X.shape}", REMEDY)
        self._design = StreamedDesign(placed(X, self._device, working), weights)
        return self._design

    @cached_property
    def copies(self) -> Indices:
        """A number for each distinct sample. A repeated one adds weight, but no evidence."""
        loss = self.data.loss
        # Samples count as equal if their length, one projection, targets and covariates are.
        lengths = self._design.squared_norms
        direction = np.random.default_rng(0).normal(size=(1, *self.X.shape[1:]))
        along = self._design.forward((direction * self.factors)[None])[0, 0]
        marks = np.vstack([along / (np.abs(along).max() or 1.0), lengths / (lengths.max() or 1.0)])
        marks = np.vstack([marks.round(9), loss.target[0] / (np.abs(loss.target).max() or 1.0)])
        marks = np.vstack([marks.round(9), self.data.observed.info.covariates.encoded.T])
        return np.unique(marks, axis=1, return_inverse=True)[1].ravel()

    def features(self, geometry: Geometry, folds: Sequence[Unpenalised]) -> Sequence[Features]:
        """Return each fold's features in a geometry."""
        steps = self.covariances.steps(geometry)
        if not self.has_closed_form:
            return self._subspaces([self._diagonalised(steps)] * len(folds), folds)
        if geometry not in self._makers:
            self._makers[geometry] = feature_maker(self.X, steps)
        return list(map(self._makers[geometry], folds))

    def reweighted(
        self, geometry: Geometry, prior: str, features: Sequence[Features], fits: Sequence[RidgeFit]
    ) -> Sequence[Features]:
        """Return each fold's features under the prior that its own least-squares fit suggests."""
        steps, learnt = self.covariances.steps(geometry), []
        for fold, fit in zip(features, fits, strict=True):
            beta = self.fitter.predictor(fold, Method.LEAST_SQUARES, fit).beta
            coef = fold.expansion(beta).tensors(undone=len(steps))
            coef /= np.abs(coef).max() or 1.0
            learnt.append([*steps, *REWEIGHTINGS[prior](coef, self.covariances.modes)])
        folds = [fold.unpenalised for fold in features]
        if not self.has_closed_form:
            return self._subspaces(list(map(self._diagonalised, learnt)), folds)
        return [feature_maker(self.X, each)(fold) for each, fold in zip(learnt, folds, strict=True)]

    def _diagonalised(self, steps: Sequence[Step]) -> Diagonalised:
        return Diagonalised(steps, self._pilot, self.X.shape[0])

    @cached_property
    def _pilot(self) -> Pilot:
        return Pilot.of(self.covariances.pilot)

    def _subspaces(
        self, priors: Sequence[Diagonalised], folds: Sequence[Unpenalised]
    ) -> list[Subspace]:
        X = self.X.for_iterations()
        if tuple(folds) not in self._sums:
            y = self.fitter.target.stand_in.target
            residuals = np.vstack([fold.remove(y) for fold in folds])
            self._sums[*folds] = residual_sums(X, folds, residuals[:, distinct_outputs(residuals)])
        empty = [Subspace(X, *pair) for pair in zip(priors, folds, strict=True)]
        return proposed(empty, self._sums[*folds])

    def linear_fit(
        self,
        coef: Floats,
        offsets: Floats,
        gain: float,
        unpenalised: Unpenalised,
        unseen: Unseen | None = None,
    ) -> Fit:
        """Convert coefficients and offsets that give `z` to the user's units."""
        target = self.fitter.target
        coef = gain * coef.astype(np.float64) * self.factors
        products = self._design.forward(coef[None])
        offsets = gain * offsets - unpenalised.coefficients(products)[0]
        offsets[:, :1] += target.base
        fit = self.data.linear_fit((coef.T * target.units.T).T, target.units * offsets)
        if not target.loss.is_separable:
            z = products + unpenalised.predict(offsets)
            if unseen is not None:
                rows, values = unseen
                z[..., rows] += values - unpenalised.remove(products)[..., rows]
            fit = self.data.with_baseline(fit, z, unpenalised.weights)
        return fit


def _evenness(samples: Floats) -> float:
    """Return the median variance of the samples' principal components, over the largest."""
    squares = np.linalg.svdvals(samples.reshape(len(samples), -1).T) ** 2
    return float(np.median(squares) / (squares[0] or 1.0))
