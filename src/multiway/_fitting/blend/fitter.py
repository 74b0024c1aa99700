"""Fitting one prior on every fold, and choosing its alpha."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from multiway._base.types import Floats
from multiway._fitting.blend.target import HeldOut, Method, Target
from multiway._objective.losses import Loss
from multiway._solvers.priors import constants, newton
from multiway._solvers.priors.features import Features
from multiway._solvers.priors.newton import RidgeFit
from multiway._solvers.priors.subspace import Subspace, widened

# A fold's fit is only scored, so its tolerance is this many times the final fit's.
_ROUGH = 30
# A fit that keeps over this share of a constant's loss is a poor guide to the next fit's alpha.
_LITTLE_LEARNT = 0.98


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
    """Fits features to the target. A *rung* is a position in `constants.ALPHAS`."""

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
        only: Floats | None = None,
    ) -> TunedMember:
        """Choose alpha, by going from that of `near` for as long as the held-out loss falls.

        `features` has an item for each fold. Subspaces are taken as they are. A given alpha is
        `only` fitted and judged.
        """
        if method is Method.NEWTON:
            features = [fold.explicit() for fold in features]
        stride = 2 if method is Method.NEWTON and self.target.has_indicators else 1
        allowed = self._rungs(features[0])
        if only is not None:
            allowed = allowed[: 1 + _rung(only)][-1:]
        if near is None or (
            method is Method.LEAST_SQUARES and near.loss > _LITTLE_LEARNT * held.null_loss
        ):
            wanted = set(allowed[::2])
        else:
            start = min(_rung(near.alpha), allowed[-1])
            wanted = {start - stride, start, start + stride}
        gain = near.gain if near is not None and near.method is method else 0.0
        rough = replace(self, tol=_ROUGH * self.tol)
        weights = np.array([fold.weights for fold in features])
        fits: dict[int, Sequence[RidgeFit]] = {}
        losses: dict[int, Floats] = {}
        gains: dict[int, float] = {}
        while rungs := sorted(wanted.intersection(allowed).difference(fits)):
            starts = fits.get(rungs[0] - stride) or fits.get(rungs[0] + stride) or []
            alphas, pairs = constants.ALPHAS[rungs, None], zip_longest(features, starts)
            paths = [rough._path(fold, method, alphas, start) for fold, start in pairs]
            fits.update(zip(rungs, zip(*paths, strict=True), strict=True))
            fitted = np.array([[fit.z for fit in fits[rung]] for rung in rungs])
            matrices, offsets = self.target.head(method, weights[:, None], fitted)
            z = held.gather(list(np.swapaxes(matrices @ fitted + offsets, 0, 1)))
            new_gains, sample_losses = held.judge(method, z, gain)
            gains.update(zip(rungs, new_gains.tolist(), strict=True))
            losses.update(zip(rungs, sample_losses @ held.weights, strict=True))
            best, wanted = _best_and_next(losses, stride)
            gain = gains[best[0]]
        chosen = [_by_output([fits[rung][k] for rung in best]) for k in range(len(features))]
        loss = sum(losses[rung][output] for output, rung in enumerate(best))
        return TunedMember(features, chosen, method, constants.ALPHAS[best], gain, float(loss))

    def settled(
        self, tuned: TunedMember, held: HeldOut, rival: TunedMember | None = None
    ) -> TunedMember:
        """Widen any subspaces until they hold the optimum at the alpha that is best within them.

        Those that lack the signal prefer a large alpha, at which widening adds nothing. So least
        squares also tries a small one: that of a `rival` that does better or, with none, the least.
        """
        if not isinstance(tuned.features[0], Subspace):
            return tuned
        tuned = self._at_best_alpha(tuned, held)
        if tuned.method is Method.NEWTON or (rival is not None and tuned.loss <= rival.loss):
            return tuned
        least = constants.ALPHAS[[self._rungs(tuned.features[0])[-1]]]
        alpha, rough = least if rival is None else rival.alpha, replace(self, tol=_ROUGH * self.tol)
        if _rung(alpha) <= _rung(tuned.alpha) + 1:
            return tuned
        fits = [self._path(fold, tuned.method, alpha[None])[0] for fold in tuned.features]
        features, _ = rough._widen(tuned.features, fits, tuned.method, alpha)
        return self._at_best_alpha(self.tune(features, held, tuned.method), held)

    def _at_best_alpha(self, tuned: TunedMember, held: HeldOut) -> TunedMember:
        rough, solved = replace(self, tol=_ROUGH * self.tol), set()
        while tuple(tuned.alpha) not in solved:
            solved.add(tuple(tuned.alpha))
            features, _ = rough._widen(tuned.features, tuned.fits, tuned.method, tuned.alpha)
            tuned = self.tune(features, held, tuned.method, tuned)
        return tuned

    def _rungs(self, features: Features) -> range:
        least = max(self.least_alpha, features.least_alpha)
        return range(max(1, int(np.sum(least <= constants.ALPHAS))))

    def solve(self, features: Features, method: Method, alpha: Floats) -> tuple[Features, RidgeFit]:
        """Fit at one alpha, or one for each output, and return the features of the fit with it."""
        if method is Method.NEWTON:
            features = features.explicit()
        (fit,) = self._path(features, method, alpha[None])
        if isinstance(features, Subspace):
            (features,), (fit,) = self._widen([features], [fit], method, alpha)
        return features, fit

    def predictor(self, features: Features, method: Method, fit: RidgeFit) -> RidgeFit:
        """Return the coefficients and offsets that give `z`, before the gain."""
        matrix, constant = self.target.head(method, features.weights[None], fit.z)
        offsets = matrix @ fit.offsets
        offsets[:, :1] += constant
        return RidgeFit(matrix @ fit.beta, offsets, matrix @ fit.z + constant)

    def _path(
        self, features: Features, method: Method, alphas: Floats, start: RidgeFit | None = None
    ) -> list[RidgeFit]:
        """Fit each row of `(n_fits, 1 or outputs)` alphas in turn."""
        loss, curvature = self._problem(method)
        if method is Method.LEAST_SQUARES:
            return _least_squares(features, loss.target[0], alphas)
        features = features.explicit()
        fits = [start or RidgeFit.null(features, self.target.null_offsets)]
        for alpha in alphas:
            penalty = curvature * alpha[:, None]
            fits += [newton.minimise(features, loss, penalty, fits[-1], self.tol, self.max_iter)]
        return fits[1:]

    def _problem(self, method: Method) -> tuple[Loss, Floats]:
        """Return the loss, and the `(outputs, 1)` factors that make a penalty of alpha."""
        if method is Method.NEWTON:
            return self.target.loss, self.target.curvature
        return self.target.stand_in, np.ones((self.target.stand_in.n_outputs, 1))

    def _widen(
        self, folds: Sequence[Any], fits: Sequence[RidgeFit], method: Method, alpha: Floats
    ) -> tuple[Sequence[Features], list[RidgeFit]]:
        """Widen the folds' subspaces until a step gains under `tol` of their objective."""
        loss, curvature = self._problem(method)
        alphas = np.broadcast_to(alpha[:, None], curvature.shape)

        def objective() -> float:
            return sum(
                float(fold.weights @ loss.at(fit.z[None], fold.unpenalised.weights).value[0, 0])
                + float(np.sum(alphas * curvature * fit.beta**2)) / 2
                for fold, fit in zip(folds, fits, strict=True)
            )

        value, n_iter, converged = objective(), 0, False
        while n_iter < self.max_iter and not converged:
            n_iter += 1
            pairs = zip(folds, fits, strict=True)
            residuals = np.array([fit.residual_under(loss, fold.weights) for fold, fit in pairs])
            folds = widened(folds, residuals, [fit.beta for fit in fits], alphas, curvature)
            pairs = zip(folds, fits, strict=True)
            fits = [
                self._path(fold, method, alpha[None], fit.within(fold))[0] for fold, fit in pairs
            ]
            before, value = value, objective()
            converged = before - value <= self.tol * value
        return folds, [replace(fit, n_iter=n_iter, converged=converged) for fit in fits]


def _rung(alpha: Floats) -> int:
    return int(np.sum(alpha.max() < constants.ALPHAS))


def _least_squares(features: Features, y: Floats, alphas: Floats) -> list[RidgeFit]:
    """Fit each row of `(n_fits, 1 or outputs)` alphas."""
    if alphas.shape[1] > 1:
        return [_with_own_alphas(features, y, row) for row in alphas]
    offsets = y @ features.unpenalised.estimator[0]
    null = offsets @ features.unpenalised.columns
    betas, z = features.least_squares(y - null, alphas[:, 0])
    return [RidgeFit(beta, offsets, fitted) for beta, fitted in zip(betas, z + null, strict=True)]


def _with_own_alphas(features: Features, y: Floats, alphas: Floats) -> RidgeFit:
    distinct, places = np.unique(alphas, return_inverse=True)
    fits = _least_squares(features, y, distinct[:, None])
    return _by_output([fits[place] for place in places])


def _best_and_next(losses: dict[int, Floats], stride: int) -> tuple[list[int], set[int]]:
    """Return each output's best rung, and the neighbours that may be better still."""
    rungs = sorted(losses)
    table, wanted = np.array([losses[rung] for rung in rungs]), set()
    # Of nearly equal losses the largest alpha wins, which leads off the plateau of tiny alphas.
    best = [rungs[k] for k in np.argmax(table <= (1 + constants.TIE) * table.min(axis=0), axis=0)]
    for output, rung in enumerate(best):
        wanted.add(rung - stride)
        before = losses.get(rung - stride)
        if before is None or losses[rung][output] < (1 - constants.SETTLED) * before[output]:
            wanted.add(rung + stride)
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
