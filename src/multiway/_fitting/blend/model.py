"""A blend whose every choice is made, and its fit to all the samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from multiway._base import memory
from multiway._base.scikit import ConvergenceWarning
from multiway._base.types import Floats, Indices, Shape
from multiway._base.warnings import warn
from multiway._data import blocks
from multiway._data.axes import mode_names
from multiway._data.device import placed
from multiway._data.samples import Samples
from multiway._design.layout import find_layout
from multiway._design.mapped import mapped_design, working_bytes
from multiway._design.streamed import StreamedDesign
from multiway._design.unpenalised import Unpenalised
from multiway._fitting.blend.members import Fitter, Member, describe, describe_ranks
from multiway._fitting.blend.target import Method, Target
from multiway._fitting.blend.truncation import Truncation, multilinear_rank
from multiway._fitting.fit import Fit, Model
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import effective_count
from multiway._fitting.training import TrainingData
from multiway._solvers.priors.features import MOST_DECOMPOSED, FeatureMaker, Features, feature_maker
from multiway._solvers.priors.geometry import Geometry, ModeCovariances
from multiway._solvers.priors.newton import RidgeFit
from multiway._solvers.priors.reweighting import REWEIGHTINGS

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


class CentredData:
    """The training data as all members see them: centred, near unit size, and measured."""

    def __init__(self, observed: Observations, model: Model) -> None:
        self._device = model.device
        self.mode_names = mode_names(observed.X.labelling.axes or ())
        self.data = data = TrainingData(observed, model.term, self._make_design)
        self.whole, weights = data.whole.unpenalised, data.weights
        variances = data.entry_variances.reshape(self._design.sample_shape)
        # Centring leaves a constant entry with rounding errors, which must not get a coefficient.
        varies = variances > (1e-13 * self._design.centre) ** 2
        self.factors = varies / np.sqrt(np.mean(variances * varies) or 1.0)
        order = np.random.default_rng(0).permutation(len(weights))
        rows = np.sort(order[: max(_LEAST_PILOT, blocks.PANEL // 4 // variances.size)])
        few = self._design.samples.take(np.sort(order[: min(len(rows), _FEW)])).loaded()
        evenness = _evenness((few - self._design.centre) * self.factors)
        self.X = mapped_design(
            self._design,
            self.factors,
            precise=evenness < _DOMINATED,
            may_round=self._design.is_rough_in_each_entry(variances * varies),
        )
        self._makers: dict[Geometry, FeatureMaker] = {}

        mirror = find_layout(few).mirror or ()
        alone = [(k,) for k, size in enumerate(variances.shape) if size > 1 and k not in mirror]
        self.mode_sets: list[tuple[int, ...]] = [*alone, mirror] if mirror else [*alone]
        """The modes, with those in which the samples are symmetric as one set."""
        pilot = self.X.rows(rows)
        pilot *= np.sqrt(weights[rows] / weights[rows].sum()).reshape(-1, *[1] * variances.ndim)
        self.covariances = ModeCovariances(variances * self.factors**2, pilot)
        target = Target.of(data, effective_count(self.copies, weights))
        least_alpha = _LEAST_ALPHA * min(1.0, evenness / _DOMINATED)
        self.fitter = Fitter(target, model.tol, model.max_iter, least_alpha)

    def _make_design(self, X: Samples, weights: Floats | None, n_outputs: int) -> StreamedDesign:
        working = working_bytes(X.shape) + 4.0 * _TENSORS * n_outputs * (X.size / len(X) + len(X))
        remedy = "Use smaller samples, by cropping or averaging, or fewer classes or targets."
        memory.require(working, f"Fitting X of shape {X.shape}", remedy)
        self._design = StreamedDesign(placed(X, self._device, working), weights)
        return self._design

    @cached_property
    def copies(self) -> Indices:
        """A number for each distinct sample. A repeated one adds weight, but no evidence."""
        loss = self.data.loss
        # Samples count as equal if their length, one random projection and their targets are.
        lengths = self._design.squared_norms
        direction = np.random.default_rng(0).normal(size=(1, *self.X.shape[1:]))
        along = self._design.forward((direction * self.factors)[None])[0, 0]
        marks = np.vstack([along / (np.abs(along).max() or 1.0), lengths / (lengths.max() or 1.0)])
        marks = np.vstack([marks.round(9), loss.target[0] / (np.abs(loss.target).max() or 1.0)])
        return np.unique(marks.round(9), axis=1, return_inverse=True)[1].ravel()

    def features(self, geometry: Geometry) -> FeatureMaker:
        """Return what gives a fold's features in a geometry."""
        maker = self._makers.get(geometry)
        if maker is None:
            maker = feature_maker(self.X, self.covariances.steps(geometry))
            if self.X.shape[0] <= MOST_DECOMPOSED:
                self._makers[geometry] = maker
        return maker

    def reweighted(
        self, geometry: Geometry, prior: str, features: Features, fit: RidgeFit
    ) -> Features:
        """Return a fold's features under the prior that its last least-squares fit suggests."""
        steps = self.covariances.steps(geometry)
        beta = self.fitter.predictor(features, Method.LEAST_SQUARES, fit).beta
        coef = features.expansion(beta).tensors(undone=len(steps))
        learnt = REWEIGHTINGS[prior](coef / (np.abs(coef).max() or 1.0), self.covariances.modes)
        return feature_maker(self.X, [*steps, *learnt])(features.unpenalised)

    def linear_fit(
        self, coef: Floats, offsets: Floats, gain: float, unpenalised: Unpenalised
    ) -> Fit:
        """Convert coefficients and offsets that give `z` to the user's units."""
        target = self.fitter.target
        coef = gain * coef.astype(np.float64) * self.factors
        offsets = gain * offsets - unpenalised.coefficients(self._design.forward(coef[None]))[0]
        offsets[:, :1] += target.base
        return self.data.linear_fit((coef.T * target.units.T).T, target.units * offsets)


def _evenness(samples: Floats) -> float:
    """Return the median variance of the samples' principal components, over the largest."""
    squares = np.linalg.svdvals(samples.reshape(len(samples), -1).T) ** 2
    return float(np.median(squares) / (squares[0] or 1.0))


@dataclass(frozen=True, kw_only=True)
class Blend(Model):
    """The weighted mean of members, cut to `rank_limits`. Before the search it has neither."""

    blend: Sequence[dict[str, Any]] = ()
    """A row for each member, as in `blend_`."""
    rank_limits: Shape = ()

    def fit(self, observed: Observations) -> Fit:
        return self.fit_centred(CentredData(observed, self))

    def fit_centred(self, centred: CentredData) -> Fit:
        fitter, target = centred.fitter, centred.fitter.target
        coef = np.zeros((len(target.units), *centred.X.shape[1:]))
        offsets, unconverged = np.zeros_like(target.null_offsets), 0
        rows: list[dict[str, Any]] = []
        for row, (member, features, fit) in zip(self.blend, self._fits(centred), strict=True):
            predictor, share = fitter.predictor(features, member.method, fit), row["weight"]
            coef += share * member.gain * features.expansion(predictor.beta).tensors()
            offsets += share * member.gain * predictor.offsets
            rows.append(row | {"n_iter": fit.n_iter})
            unconverged += not fit.converged
        if unconverged and centred.data.whole.has_signal:
            warn(
                f"{unconverged} of the blend's {len(rows)} members did not converge within "
                f"max_iter={self.max_iter}. The best fits so far are kept; raise "
                "max_iter or tol.",
                ConvergenceWarning,
            )
        centred.data.warn_if_degenerate(is_scaled=True)
        coef = Truncation(coef, centred.covariances)(self.rank_limits)
        coef *= centred.data.whole.has_signal
        linear = centred.linear_fit(coef, offsets, 1.0, centred.whole)
        ranks = multilinear_rank(coef * (centred.factors > 0), centred.covariances)
        return linear.adding(
            n_iter=rows[0]["n_iter"],
            blend=rows,
            rank_limits=self.rank_limits,
            ranks=ranks,
            description=f"{describe(rows, centred.mode_names)}; {describe_ranks(ranks)}",
        )

    def _fits(self, centred: CentredData) -> list[tuple[Member, Features, RidgeFit]]:
        """Fit each member. Those that begin alike share their first steps."""
        members, fits = [Member.of(row) for row in self.blend], {}
        for geometry in dict.fromkeys(member.geometry for member in members):
            steps = _SharedSteps(centred, geometry)
            for member in (member for member in members if member.geometry == geometry):
                fits[member] = (member, *steps.fit(member.prior, member.alphas, member.method))
        return [fits[member] for member in members]


class _SharedSteps:
    """Fits to all the samples in one geometry, each of them made once."""

    def __init__(self, centred: CentredData, geometry: Geometry) -> None:
        self._centred, self._geometry = centred, geometry
        self._features: dict[object, Features] = {(): centred.features(geometry)(centred.whole)}
        self._fits: dict[object, tuple[Features, RidgeFit]] = {}

    def fit(
        self,
        prior: str,
        alphas: tuple[tuple[float, ...], ...],
        method: Method = Method.LEAST_SQUARES,
    ) -> tuple[Features, RidgeFit]:
        """Fit at the last alpha, under the prior that least squares learnt at the earlier ones."""
        earlier = alphas[:-1]
        # Every prior starts from the same features.
        learnt = (prior, earlier) if earlier else ()
        if learnt not in self._features:
            last = self.fit(prior, earlier)
            self._features[learnt] = self._centred.reweighted(self._geometry, prior, *last)
        key = learnt, alphas[-1], method
        if key not in self._fits:
            features = self._features[learnt]
            if method is Method.NEWTON:
                features = features.explicit()
            fit = self._centred.fitter.fit(features, method, np.array(alphas[-1]))
            self._fits[key] = features, fit
        return self._fits[key]
