"""The losses of survival times and of grades, each of which has a baseline beside z.

The baseline is a hazard at each time, or a threshold between each two grades. It is *profiled*: set
to its optimum for the z and the weights at hand. That couples the samples, and makes the loss blind
to a constant added to z. Newton's method can minimise such a loss, but the solvers that need a dual
or a proximal map cannot. They work on the host, and on one problem at a time.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.special import expit, logit

from multiway._algebra.arrays import Array
from multiway._base.types import Floats, Indices
from multiway._design.unpenalised import Unpenalised
from multiway._objective.losses import Curvature, Loss, Point

# The square of a relative risk whose logarithm is this far from zero still fits in float64.
_LARGEST_LOG = 300.0
_MOST_NEWTON_STEPS = 100
# The thresholds have settled once a step would gain less. It is still taken, which squares that.
_SETTLED = 1e-13
_TINY = 1e-300


class ProfiledLoss(Loss):
    """A loss with a baseline. Without weights, all the samples count alike."""

    is_separable = False

    @abstractmethod
    def at(self, z: Array, weights: Array) -> Point: ...

    def value(self, z: Array) -> Array:
        return self.at(z, np.full_like(z, 1 / z.size)).value

    def residual(self, z: Array) -> Array:
        return self.at(z, np.full_like(z, 1 / z.size)).residual

    def held_out(self, z: Floats, weights: Floats) -> Floats:
        return np.vstack([self.at(candidate, weights).value for candidate in z])

    def constant_fit(self, weights: Array) -> Array:
        return np.zeros((1, 1, 1))

    def _needs_separate_samples(self, *_: Array) -> NoReturn:
        raise TypeError(f"The {self.task} loss couples the samples, so it has no dual form.")

    dual_value = clip = curvature = prox = _needs_separate_samples  # type: ignore[assignment]


class _ProfiledCurvature(Curvature):
    """A diagonal Hessian, less the `coupling` by which the baseline follows a change of z.

    A constant change has no curvature, so it is given some: Newton's steps then keep the mean of z.
    """

    is_diagonal = False

    def __init__(
        self, diagonal: Floats, coupling: Callable[[Floats], Floats], weights: Floats
    ) -> None:
        super().__init__(diagonal[None, None])
        self._coupling, self._of_mean = coupling, weights * (weights @ diagonal)

    def times(self, change: Array) -> Array:
        vector = change.ravel()
        return self.diagonal * change - self._coupling(vector) + self._of_mean @ vector

    def without_flats(self) -> Curvature:
        return self

    def _blocks(self, unpenalised: Unpenalised) -> Array:
        products = np.concatenate(list(map(self.times, unpenalised.columns)), axis=1)
        return unpenalised.moments(products)[:, None]


class Cox(ProfiledLoss):
    """Minus the partial log-likelihood of proportional hazards, with Breslow's rule for ties.

    `target` is 1 for an event and 0 for a censored time.
    """

    task = "survival"
    predictor = "the logarithm of the hazard"
    unbounded_offsets = "single out samples that have no event, or the earliest events"

    def __init__(self, target: Array, time: Array) -> None:
        super().__init__(target)
        self._time = time
        self._places = np.unique(time, return_inverse=True)[1].reshape(time.shape)

    @classmethod
    def encode(cls, values: Floats, weights: Floats, delta: Floats | None) -> Loss:
        event, time = values[:, None, None]
        return cls(event, time)

    def at(self, z: Array, weights: Array) -> _RiskSets:
        places = self._places.ravel().astype(np.intp)
        return _RiskSets(self.target.ravel(), places, z.ravel(), weights.ravel())

    def held_out(self, z: Floats, weights: Floats) -> Floats:
        """Return losses whose mean is the likelihood ratio of no predictor to z, for each event.

        The loss itself has a constant that grows with the study, so its ratios would mean nothing.
        """
        excess = super().held_out(z, weights) - super().held_out(np.zeros_like(z[:1]), weights)
        excess /= self.target.ravel() @ weights or 1.0
        mean = excess @ weights[:, None]
        return np.asarray(np.exp(np.minimum(mean, _LARGEST_LOG)) * (1 + excess - mean))

    def baseline(self, z: Floats, weights: Floats) -> dict[str, Any]:
        sets = self.at(z, weights)
        if abs(sets.top) > _LARGEST_LOG:
            raise ValueError(
                f"The log hazard reaches {sets.top:.3g}, too far from 0 for a baseline hazard. If "
                "that is from the offset, subtract a constant from it."
            )
        has_step = sets.hazards > 0
        has_step[-1] = True
        return {
            "baseline_times": np.unique(self._time)[has_step],
            "baseline_hazard": sets.hazards.cumsum()[has_step] * np.exp(-sets.top),
        }


class _RiskSets(Point):
    """The Cox loss at one z. `places` rank the times, and risks are relative to that of `top`."""

    def __init__(self, event: Floats, places: Indices, z: Floats, weights: Floats) -> None:
        self._event, self._places, self._weights = event, places, weights
        self.top = z[weights > 0].max()
        self._log_risks = np.clip(z - self.top, -_LARGEST_LOG, _LARGEST_LOG)
        self._risks = np.exp(self._log_risks)
        self._at_risk = np.maximum(self._over_risk_sets(self._risks), _TINY)
        self.hazards = np.bincount(places, weights * event) / self._at_risk
        self._expected = self._risks * self.hazards.cumsum()[places]

    def _over_risk_sets(self, values: Floats) -> Floats:
        """Return, for each time, the weighted sum over the samples that are still followed."""
        return np.bincount(self._places, self._weights * values)[::-1].cumsum()[::-1]

    @cached_property
    def value(self) -> Array:
        log_hazards = np.log(np.where(self.hazards > 0, self.hazards, 1.0))[self._places]
        return np.asarray(-self.residual - self._event * (self._log_risks + log_hazards))

    @cached_property
    def residual(self) -> Array:
        """The martingale residuals: the events, less the expected ones."""
        return np.asarray(self._event - self._expected)[None, None]

    @cached_property
    def curvature(self) -> Curvature:
        return _ProfiledCurvature(self._expected, self._coupling, self._weights)

    def _coupling(self, change: Floats) -> Floats:
        means = self._over_risk_sets(self._risks * change) / self._at_risk
        return np.asarray(self._risks * (self.hazards * means).cumsum()[self._places])


class Ordinal(ProfiledLoss):
    """The cumulative logit: `P(grade <= k) = expit(threshold_k - z)`. `target` counts from 0."""

    task = "ordinal"
    predictor = "the log-odds of a higher grade"
    unbounded_offsets = "separate the grades, in some samples or in all"
    gives_probabilities = True

    @classmethod
    def encode(cls, values: Floats, weights: Floats, delta: Floats | None) -> Loss:
        return cls(values.argmax(axis=0).astype(np.float64)[None, None])

    def at(self, z: Array, weights: Array) -> _Thresholds:
        return _Thresholds(self.target.ravel(), z.ravel(), weights.ravel())

    def baseline(self, z: Floats, weights: Floats) -> dict[str, Any]:
        return {"thresholds": self.at(z, weights).thresholds}


def grade_losses(thresholds: Floats, z: Floats, grades: Indices) -> Floats:
    """Return minus the log-probability of these grades, in a form that never cancels."""
    edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
    of_widths = -np.log(-np.expm1(-np.diff(edges)))
    too_high, too_low = np.logaddexp(0, z - edges[grades + 1]), np.logaddexp(0, edges[grades] - z)
    return np.asarray(too_high + too_low + of_widths[grades])


class _Thresholds(Point):
    """The ordinal loss at one z. A grade without weight is joined to a neighbour."""

    def __init__(self, grades: Floats, z: Floats, weights: Floats) -> None:
        self._z, self._weights = z, weights
        self._grades = np.searchsorted(np.unique(grades[weights > 0])[:-1], grades)
        self._shares = np.bincount(self._grades, weights)
        # Averaging over a spread of z flattens the logistic curve by about this factor.
        mean = weights @ z
        stretch = np.sqrt(1 + weights @ (z - mean) ** 2 * np.pi / 8)
        self._move_to(mean + stretch * logit(self._shares.cumsum()[:-1] / self._shares.sum()))
        for _ in range(_MOST_NEWTON_STEPS):
            if self._newton_step() < _SETTLED:
                break

    def _move_to(self, thresholds: Floats) -> None:
        self.thresholds = thresholds
        edges = np.concatenate([[-np.inf], thresholds, [np.inf]])
        self._above = expit(self._z - edges[self._grades + 1])
        self._below = expit(edges[self._grades] - self._z)
        """The chances of a higher and of a lower grade than the true one."""
        self._repulsion = 1 / np.expm1(np.minimum(np.diff(edges), _LARGEST_LOG))

    def _by_threshold(self, of_upper: Floats, of_lower: Floats) -> Floats:
        """Sum what the samples add to the thresholds above and below their grades."""
        upper, lower = (np.bincount(self._grades, self._weights * v) for v in (of_upper, of_lower))
        return np.asarray(upper[:-1] + lower[1:])

    def _densities(self) -> tuple[Floats, Floats]:
        return self._above * (1 - self._above), self._below * (1 - self._below)

    def _hessian(self) -> Floats:
        widths = self._shares * self._repulsion * (1 + self._repulsion)
        diagonal = self._by_threshold(*self._densities()) + widths[:-1] + widths[1:]
        beside = np.diag(widths[1:-1], 1)[: len(diagonal), : len(diagonal)]
        return np.diag(diagonal + _SETTLED) - beside - beside.T

    def _newton_step(self) -> float:
        """Improve the thresholds, and return the gain that the step promised."""
        descent = self._by_threshold(self._above, -self._below)
        descent -= np.diff(self._shares * self._repulsion)
        step: Floats = np.linalg.solve(self._hessian(), descent).astype(np.float64)
        gain = float(descent @ step)
        # A step this short cannot overshoot, since each loss's curvature changes more slowly.
        gaps = np.diff(self.thresholds)
        while np.abs(step).max(initial=0) > 0.5 or np.any(np.abs(np.diff(step)) > gaps / 4):
            if np.all(gaps + np.diff(step) > 0) and self._mean_loss(step) < self._mean_loss(0.0):
                break
            step /= 2
        self._move_to(self.thresholds + step)
        return gain

    def _mean_loss(self, step: Floats | float) -> float:
        return float(self._weights @ grade_losses(self.thresholds + step, self._z, self._grades))

    @cached_property
    def value(self) -> Array:
        return grade_losses(self.thresholds, self._z, self._grades)[None, None]

    @cached_property
    def residual(self) -> Array:
        return np.asarray(self._below - self._above)[None, None]

    @cached_property
    def curvature(self) -> Curvature:
        (upper, lower), inverse = self._densities(), np.linalg.inv(self._hessian())

        def coupling(change: Floats) -> Floats:
            moves = inverse @ self._by_threshold(upper * change, lower * change)
            edges = np.concatenate([[0], moves, [0]])
            return np.asarray(upper * edges[self._grades + 1] + lower * edges[self._grades])

        return _ProfiledCurvature(upper + lower, coupling, self._weights)
