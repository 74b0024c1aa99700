"""The members of a blend: their choices, in rows and in words, and tuning them on the folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from multiway._base.types import Floats
from multiway._fitting.blend.target import HeldOut, Method, Target
from multiway._solvers.priors import newton
from multiway._solvers.priors.features import ClosedForm, Features
from multiway._solvers.priors.geometry import SCALINGS, Geometry
from multiway._solvers.priors.newton import RidgeFit

FLAT = "flat"
# The ridge penalties that are tried, as shares of the mapped samples' total variance.
ALPHAS: Floats = np.logspace(1, -24, 26, base=4, dtype=np.float64)
# The search for alpha ends where a step gains under this share of the held-out loss.
_SETTLED = 1e-3
# A fold's fit is only scored, so its tolerance is this many times the final fit's.
_ROUGH = 30
# A fit that keeps over this share of a constant's loss is a poor guide to the next fit's alpha.
_LITTLE_LEARNT = 0.9
# What a description calls each prior that is learnt.
_PRIORS = {
    "low_rank": "reweighted towards low rank",
    "sparse_low_rank": "reweighted towards low rank and few entries",
}


@dataclass(frozen=True)
class Member:
    """One ridge regression of a blend, with every choice that is needed to fit it again."""

    geometry: Geometry
    prior: str = FLAT
    """Or one of `REWEIGHTINGS`."""
    method: Method = Method.LEAST_SQUARES
    """Of the last fit. The earlier ones, which only learn the prior, are least squares."""
    alphas: tuple[tuple[float, ...], ...] = ()
    """For each fit in turn, one for all outputs or one for each."""
    gain: float = 1.0

    def followed_by(self, tuned: TunedMember) -> Member:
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
            "method": self.method.value,
            "alphas": list(map(list, self.alphas)),
            "gain": self.gain,
        }

    def as_params(self, mode_names: Sequence[str]) -> dict[str, Any]:
        """Return its item of `cv_results_["params"]`."""
        return {
            "prior": self.prior,
            "geometry": ", ".join(self.geometry.phrases(mode_names)) or "plain",
            "method": self.method.value,
            "alpha": float(np.exp(np.mean(np.log(self.alphas[-1])))),
            "steps": float(len(self.alphas) - 1),
        }

    @classmethod
    def of(cls, row: dict[str, Any]) -> Member:
        modes = tuple(row["mode_whitening"]), tuple(row["mode_smoothing"])
        geometry, alphas = Geometry(row["scaling"], *modes), tuple(map(tuple, row["alphas"]))
        return cls(geometry, row["prior"], Method(row["method"]), alphas, row["gain"])


@dataclass(frozen=True)
class TunedMember:
    """A prior at its best alpha, on every fold."""

    features: Sequence[Features]
    fits: Sequence[RidgeFit]
    """Before `Target.head`."""
    method: Method
    alpha: Floats
    gain: float
    loss: float


@dataclass(frozen=True)
class Fitter:
    """Fits features to the target. A *rung* is a position in `ALPHAS`."""

    target: Target
    tol: float
    max_iter: int
    least_alpha: float

    def tune(
        self,
        features: Sequence[Features],
        held: HeldOut,
        method: Method,
        near: TunedMember | None = None,
        *,
        fixed_rung: int | None = None,
    ) -> TunedMember:
        """Choose alpha, by going from that of `near` for as long as the held-out loss falls.

        `features` has an item for each fold. A `fixed_rung` is only fitted and judged.
        """
        if method is Method.NEWTON:
            features = [fold.explicit() for fold in features]
        stride = 2 if method is Method.NEWTON and self.target.task.has_classes else 1
        if fixed_rung is None:
            allowed = set(range(self._n_rungs(features[0])))
            wanted = self._first_rungs(features[0], held, method, near, stride)
        else:
            allowed = wanted = {fixed_rung}
        gain = near.gain if near is not None and near.method is method else 0.0
        rough = replace(self, tol=_ROUGH * self.tol)
        weights = np.array([fold.weights for fold in features])
        fits: dict[int, list[RidgeFit]] = {}
        losses: dict[int, Floats] = {}
        gains: dict[int, float] = {}
        while rungs := sorted((wanted & allowed).difference(fits)):
            for rung in rungs:
                starts = fits.get(rung - stride) or fits.get(rung + stride) or []
                pairs = zip_longest(features, starts)
                fits[rung] = [
                    rough.fit(fold, method, ALPHAS[[rung]], start) for fold, start in pairs
                ]
            fitted = np.array([[fit.z for fit in fits[rung]] for rung in rungs])
            matrices, constants = self.target.head(method, weights[:, None], fitted)
            z = held.gather(list(np.swapaxes(matrices @ fitted + constants, 0, 1)))
            new_gains, sample_losses = held.judge(method, z, gain)
            gains.update(zip(rungs, new_gains.tolist(), strict=True))
            losses.update(zip(rungs, sample_losses @ held.weights, strict=True))
            best, wanted = _best_and_next(losses, stride)
            gain = gains[best[0]]
        chosen = [_by_output([fits[rung][k] for rung in best]) for k in range(len(features))]
        loss = sum(losses[rung][output] for output, rung in enumerate(best))
        return TunedMember(features, chosen, method, ALPHAS[best], gain, float(loss))

    def _first_rungs(
        self,
        features: Features,
        held: HeldOut,
        method: Method,
        near: TunedMember | None,
        stride: int,
    ) -> set[int]:
        """Return the rungs around that of `near` or, if that is a poor guide, every second one."""
        count, is_cheap = self._n_rungs(features), isinstance(features, ClosedForm)
        is_poor_guide = near is None or (
            method is Method.LEAST_SQUARES and near.loss > _LITTLE_LEARNT * held.null_loss
        )
        if is_cheap and is_poor_guide:
            return set(range(0, count, 2))
        start = count // 3 if near is None else int(np.sum(near.alpha.max() < ALPHAS))
        # Without a closed form a smaller alpha is much slower, so it waits until it promises more.
        steps = (-stride, 0, stride) if is_cheap else (-stride, 0)
        return {min(start, count - 1) + step for step in steps}

    def likeliest_rung(self, features: ClosedForm, n_samples: float) -> int:
        """Return the rung at which least squares has the greatest marginal likelihood."""
        y = self.target.stand_in.target[0]
        freedom = n_samples - len(features.unpenalised.columns)

        def cost(rung: int) -> float:
            z = self.fit(features, Method.LEAST_SQUARES, ALPHAS[[rung]]).z
            unexplained = max(float(np.sum((y * (y - z)) @ features.weights)), 1e-300)
            return float(freedom * np.log(unexplained)) + features.log_determinant(ALPHAS[rung])

        return min(range(self._n_rungs(features)), key=cost)

    def _n_rungs(self, features: Features) -> int:
        return max(1, int(np.sum(max(self.least_alpha, features.least_alpha) <= ALPHAS)))

    def fit(
        self, features: Features, method: Method, alpha: Floats, start: RidgeFit | None = None
    ) -> RidgeFit:
        """Fit at one alpha, or one for each output. Newton's method needs explicit features."""
        if method is Method.NEWTON:
            loss, offsets, scale = self.target.loss, self.target.null_offsets, self.target.curvature
        else:
            loss = self.target.stand_in
            offsets = loss.target[0] @ features.unpenalised.estimator[0]
            scale = np.ones((loss.n_outputs, 1))
            if isinstance(features, ClosedForm):
                return _least_squares(features, loss.target[0], offsets, alpha.tolist())
        features = features.explicit()
        start = start or RidgeFit.null(features, offsets)
        penalty = scale * alpha.reshape(-1, 1)
        return newton.minimise(features, loss, penalty, start, self.tol, self.max_iter)

    def predictor(self, features: Features, method: Method, fit: RidgeFit) -> RidgeFit:
        """Return the coefficients and offsets that give `z`, before the gain."""
        matrix, constant = self.target.head(method, features.weights[None], fit.z)
        offsets = matrix @ fit.offsets
        offsets[:, :1] += constant
        return RidgeFit(matrix @ fit.beta, offsets, matrix @ fit.z + constant)


def _least_squares(
    features: ClosedForm, y: Floats, offsets: Floats, alphas: list[float]
) -> RidgeFit:
    """Solve once for each distinct alpha. `offsets` are those of the fit without X."""
    null, fits = offsets @ features.unpenalised.columns, {}
    for alpha in set(alphas):
        beta, z = features.least_squares(y - null, alpha)
        fits[alpha] = RidgeFit(beta, offsets, z + null)
    return _by_output([fits[alpha] for alpha in alphas])


def _best_and_next(losses: dict[int, Floats], stride: int) -> tuple[list[int], set[int]]:
    """Return each output's best rung, and the neighbours that may be better still."""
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


def describe(rows: Sequence[dict[str, Any]], mode_names: Sequence[str] = ()) -> str:
    """Say what most of the weight of `blend_` does: each setting is its weighted median."""
    members, weights = [Member.of(row) for row in rows], [row["weight"] for row in rows]

    def median(values: list[Any]) -> Any:
        return np.quantile(values, 0.5, axis=0, method="inverted_cdf", weights=weights).tolist()

    geometry = Geometry(
        SCALINGS[median([SCALINGS.index(member.geometry.scaling) for member in members])],
        median([member.geometry.whitening for member in members]),
        median([member.geometry.smoothing for member in members]),
    )
    phrases = geometry.phrases(mode_names) or ["samples as given"]
    if median([int(member.prior in _PRIORS) for member in members]):
        shares = {
            name: sum(row["weight"] for row in rows if row["prior"] == name) for name in _PRIORS
        }
        phrases.append(_PRIORS[max(shares, key=shares.__getitem__)])
    return ", ".join(phrases)


def describe_ranks(ranks: Sequence[int]) -> str:
    *others, last = map(str, ranks)
    return f"ranks {', '.join(others)} and {last}" if others else f"rank {last}"
