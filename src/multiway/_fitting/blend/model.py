"""A blend whose every choice is made, and its fit to all the samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from multiway._base.scikit import ConvergenceWarning
from multiway._base.types import Shape
from multiway._base.warnings import warn
from multiway._fitting.blend.centred import CentredData, Unseen
from multiway._fitting.blend.far_samples import without_far_samples
from multiway._fitting.blend.members import Member, describe, describe_ranks
from multiway._fitting.blend.target import Method
from multiway._fitting.blend.truncation import Truncation, multilinear_rank
from multiway._fitting.fit import Fit, Model
from multiway._fitting.observations import Observations
from multiway._solvers.priors.features import Features
from multiway._solvers.priors.geometry import Geometry
from multiway._solvers.priors.newton import RidgeFit
from multiway._solvers.priors.subspace import Subspace


@dataclass(frozen=True, kw_only=True)
class Blend(Model):
    """The weighted mean of members, cut to `rank_limits`. Before the search it has neither."""

    blend: Sequence[dict[str, Any]] = ()
    """A row for each member, as in `blend_`."""
    rank_limits: Shape = ()

    def fit(self, observed: Observations) -> Fit:
        return self.fit_centred(CentredData(without_far_samples(observed), self))

    def fit_centred(self, centred: CentredData, unseen: Unseen | None = None) -> Fit:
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
        linear = centred.linear_fit(coef, offsets, 1.0, centred.whole, unseen)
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
        self._features: dict[object, Features] = {
            (): centred.features(geometry, [centred.whole])[0]
        }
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
            features, fit = self.fit(prior, earlier)
            (self._features[learnt],) = self._centred.reweighted(
                self._geometry, prior, [features], [fit]
            )
        key = learnt, alphas[-1], method
        if key not in self._fits:
            alpha = np.array(alphas[-1])
            self._fits[key] = self._centred.fitter.solve(self._features[learnt], method, alpha)
            if isinstance(self._features[learnt], Subspace):
                self._features[learnt] = self._fits[key][0]
        return self._fits[key]
