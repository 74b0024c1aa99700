"""One member of a blend: tuning it on the folds, and fitting it again to all the samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from multiway._base.types import Floats
from multiway._fitting.blend.goal import Goal
from multiway._fitting.blend.held_out import HeldOut
from multiway._solvers.priors import newton
from multiway._solvers.priors.features import ClosedForm, Features
from multiway._solvers.priors.geometry import Geometry
from multiway._solvers.priors.newton import RidgeFit

FLAT = "flat"
# As shares of the mapped samples' total variance.
ALPHAS: Floats = np.logspace(1, -24, 26, base=4, dtype=np.float64)
# The search for alpha ends where a step gains under this share of the held-out loss.
_SETTLED = 1e-3
# A fold's fit is only scored, so its tolerance is this many times the final fit's.
_ROUGH = 30
# Above this share of a constant's loss, the loss hardly tells which way a better alpha lies.
_LITTLE_LEARNT = 0.9


@dataclass(frozen=True)
class Member:
    """All that is needed to fit it again."""

    geometry: Geometry
    prior: str = FLAT
    """Or one of `REWEIGHTINGS`."""
    exact: bool = False
    """As in `Goal`. The fits that only serve to learn the prior never are."""
    alphas: tuple[tuple[float, ...], ...] = ()
    """For each fit in turn, one for all outputs or one for each."""
    gain: float = 1.0

    def followed_by(self, tuned: Tuned) -> Member:
        """Add the alpha of one more fit."""
        return replace(self, alphas=(*self.alphas, tuple(tuned.alpha.tolist())))

    def as_row(self) -> dict[str, Any]:
        """Return its part of a row of `blend_`."""
        geometry = self.geometry
        return {
            "prior": self.prior,
            "scaling": geometry.scaling,
            "mode_whitening": list(geometry.whitening),
            "mode_smoothing": list(geometry.smoothing),
            "method": "newton" if self.exact else "least_squares",
            "alphas": [list(own) for own in self.alphas],
            "gain": self.gain,
        }

    def as_params(self) -> dict[str, Any]:
        """Return its item of `cv_results_["params"]`."""
        return {
            "prior": self.prior,
            "geometry": str(self.geometry),
            "method": "newton" if self.exact else "least_squares",
            "alpha": float(np.exp(np.mean(np.log(self.alphas[-1])))),
            "steps": float(len(self.alphas) - 1),
        }

    @classmethod
    def of(cls, row: dict[str, Any]) -> Member:
        modes = tuple(row["mode_whitening"]), tuple(row["mode_smoothing"])
        geometry, alphas = Geometry(row["scaling"], *modes), tuple(map(tuple, row["alphas"]))
        return cls(geometry, row["prior"], row["method"] == "newton", alphas, row["gain"])


class Predictor(NamedTuple):
    """What gives `z` from one fold's features; while tuning, for several alphas."""

    beta: Floats
    offsets: Floats
    z: Floats


@dataclass(frozen=True)
class Tuned:
    """A prior at its best alpha, on every fold."""

    features: Sequence[Features]
    fits: Sequence[RidgeFit]
    """Before `Goal.head`."""
    exact: bool
    alpha: Floats
    gain: float
    loss: float


@dataclass(frozen=True)
class Fitter:
    """Fits features to a goal."""

    goal: Goal
    tol: float
    max_iter: int
    least_alpha: float

    def tune(
        self,
        features: Sequence[Features],
        held: HeldOut,
        exact: bool,
        near: Tuned | None = None,
        *,
        fixed: int | None = None,
    ) -> Tuned:
        """Choose alpha, by going from that of `near` for as long as the held-out loss falls.

        A `fixed` place in `ALPHAS` is only fitted and judged.
        """
        features = [own.explicit() for own in features] if exact else features
        count = self._n_alphas(features[0])
        stride = 2 if exact and self.goal.has_classes else 1
        start = count // 3 if near is None else int(np.sum(near.alpha.max() < ALPHAS))
        # Without a closed form a smaller alpha is much slower, so it waits until it promises more.
        steps = (-stride, 0, stride) if isinstance(features[0], ClosedForm) else (-stride, 0)
        wanted = {min(start, count - 1) + step for step in steps}
        is_lost = near is None or (not exact and near.loss > _LITTLE_LEARNT * held.null_loss)
        if is_lost and isinstance(features[0], ClosedForm):
            wanted = set(range(0, count, 2))
        allowed = set(range(count)) if fixed is None else {fixed}
        wanted = wanted if fixed is None else allowed
        guess = near.gain if near is not None and near.exact == exact else 0.0
        rough = replace(self, tol=_ROUGH * self.tol)
        weights = np.array([own.weights for own in features])
        fits: dict[int, list[RidgeFit]] = {}
        losses: dict[int, Floats] = {}
        gains: dict[int, float] = {}
        while rungs := sorted((wanted & allowed).difference(fits)):
            for rung in rungs:
                starts = fits.get(rung - stride) or fits.get(rung + stride) or []
                pairs = zip_longest(features, starts)
                fits[rung] = [rough.fit(own, exact, ALPHAS[[rung]], start) for own, start in pairs]
            fitted = np.array([[fit.z for fit in fits[rung]] for rung in rungs])
            matrices, constants = self.goal.head(exact, weights[:, None], fitted)
            z = held.gather(list(np.swapaxes(matrices @ fitted + constants, 0, 1)))
            found, each = held.judge(exact, z, guess)
            gains.update(zip(rungs, found.tolist(), strict=True))
            losses.update(zip(rungs, each @ held.weights, strict=True))
            best, wanted = _best_and_next(losses, stride)
            guess = gains[best[0]]
        chosen = [_by_output([fits[rung][k] for rung in best]) for k in range(len(features))]
        loss = sum(losses[rung][output] for output, rung in enumerate(best))
        return Tuned(features, chosen, exact, ALPHAS[best], guess, float(loss))

    def likeliest(self, features: ClosedForm, n_samples: float) -> int:
        """Return the place in `ALPHAS` at which least squares has the most marginal likelihood."""
        target, freedom = (
            self.goal.stand_in.target[0],
            n_samples - len(features.unpenalised.columns),
        )

        def cost(rung: int) -> float:
            z = self.fit(features, False, ALPHAS[[rung]]).z
            unexplained = max(float(np.sum((target * (target - z)) @ features.weights)), 1e-300)
            return float(freedom * np.log(unexplained)) + features.log_determinant(ALPHAS[rung])

        return min(range(self._n_alphas(features)), key=cost)

    def _n_alphas(self, features: Features) -> int:
        return max(1, int(np.sum(max(self.least_alpha, features.least_alpha) <= ALPHAS)))

    def fit(
        self, features: Features, exact: bool, alpha: Floats, start: RidgeFit | None = None
    ) -> RidgeFit:
        """Fit at one alpha, or one for each output. An exact fit needs explicit features."""
        loss, offsets = self.goal.loss, self.goal.null_offsets
        if not exact:
            loss = self.goal.stand_in
            offsets = loss.target[0] @ features.unpenalised.estimator[0]
        if not exact and isinstance(features, ClosedForm):
            null, fits = offsets @ features.unpenalised.columns, {}
            for own in set(alpha.tolist()):
                beta, z = features.least_squares(loss.target[0] - null, own)
                fits[own] = RidgeFit(beta, offsets, z + null)
            return _by_output([fits[own] for own in alpha.tolist()])
        features, weight = features.explicit(), self._weight(exact, alpha)
        if start is None:
            start = RidgeFit.null(features, offsets)
        return newton.minimise(features, loss, weight, start, self.tol, self.max_iter)

    def predictor(self, features: Features, exact: bool, fit: RidgeFit) -> Predictor:
        """Return what a fit predicts, before its gain."""
        matrix, constant = self.goal.head(exact, features.weights[None], fit.z)
        offsets = matrix @ fit.offsets
        offsets[:, :1] += constant
        return Predictor(matrix @ fit.beta, offsets, matrix @ fit.z + constant)

    def _weight(self, exact: bool, alpha: Floats) -> Floats:
        """Return the weight of each output's penalty, `(outputs, 1)`."""
        scale = self.goal.curvature if exact else np.ones((self.goal.stand_in.n_outputs, 1))
        return scale * alpha.reshape(-1, 1)


def _best_and_next(losses: dict[int, Floats], stride: int) -> tuple[list[int], set[int]]:
    """Return each output's best place in `ALPHAS`, and the neighbours that may be better still."""
    rungs = sorted(losses)
    table, wanted = np.array([losses[rung] for rung in rungs]), set()
    # Of equal losses, the largest alpha wins, whatever the rounding.
    best = [rungs[k] for k in np.argmax(table <= (1 + 1e-9) * table.min(axis=0), axis=0)]
    for output, rung in enumerate(best):
        for step in (-stride, stride):
            before = losses.get(rung - step)
            if before is None or losses[rung][output] < (1 - _SETTLED) * before[output]:
                wanted.add(rung + step)
    return best, wanted


def _by_output(fits: Sequence[RidgeFit]) -> RidgeFit:
    """Take each output from its own fit."""
    if all(fit is fits[0] for fit in fits):
        return fits[0]
    beta, offsets, z = (
        np.array([getattr(fit, name)[output] for output, fit in enumerate(fits)])
        for name in ("beta", "offsets", "z")
    )
    return RidgeFit(beta, offsets, z, max(f.n_iter for f in fits), all(f.converged for f in fits))
