"""The losses of classes."""

from __future__ import annotations

from multiway._algebra.arrays import Array, may_have, on_host, ratio
from multiway._base.types import Floats
from multiway._design.unpenalised import Unpenalised
from multiway._objective.losses import Curvature, Loss, SoftmaxCurvature

_MAX_NEWTON_STEPS = 100
# A sample stops after a Newton step this short, which leaves an error of its square. Proximal maps
# start from their last result, so the error vanishes as the solver settles.
_LAST_STEP = 1e-2
# A GPU takes this many, as asking whether it is done would cost more.
_BLIND_NEWTON_STEPS = 8
# Beyond this many entries, it pays to go on with only the samples that are not done.
_FEW_ENTRIES = 4000


class _LabelLoss(Loss):
    task = "classification"
    unbounded_offsets = "separate the classes, in some samples or in all"

    @classmethod
    def encode(cls, values: Floats, weights: Floats, delta: Floats | None) -> Loss:
        """Give each class targets of -1 and +1. Of two classes, only the second needs them."""
        return cls(2 * (values[1:] if len(values) == 2 else values)[None] - 1)


class Logistic(_LabelLoss):
    """`log(1 + exp(-y z))`, for targets of -1 and +1."""

    predictor = "the log-odds"
    gives_probabilities = True
    suits_dual_admm = True

    @classmethod
    def encode(cls, values: Floats, weights: Floats, delta: Floats | None) -> Loss:
        if len(values) > 2:
            return Multinomial(values[None])
        return super().encode(values, weights, delta)

    def value(self, z: Array) -> Array:
        return self._over_outputs(self.xp.logaddexp(self.xp.zeros_like(z), -self.target * z))

    def residual(self, z: Array) -> Array:
        return self.target * self._miss(self.target * z)

    def dual_value(self, residual: Array) -> Array:
        p = self.target * residual
        hit = -(1 - p) * self.xp.log1p(-self.xp.minimum(p, 1 - 1e-16))
        return self._over_outputs(self._entropy(p) + hit)

    def clip(self, residual: Array) -> Array:
        return self.target * self.xp.minimum(self.xp.maximum(self.target * residual, 0.0), 1.0)

    def curvature(self, residual: Array) -> Curvature:
        p = self.target * residual
        return Curvature(p * (1 - p))

    def prox(self, point: Array, step: Array, guess: Array) -> Array:
        xp = self.xp
        # The margin t solves t = v + step * miss(t). Reflecting where the root is negative leaves
        # a concave equation on t >= 0, on which Newton's method converges from anywhere.
        v = self.target * point
        negative = v < -step / 2
        sign = xp.where(negative, -self.target, self.target)
        v = xp.where(negative, -v - step, v)
        floor = xp.maximum(v, 0.0)
        t = xp.maximum(sign * guess, floor)
        active = xp.ones_like(t)
        for _ in range(_newton_steps(point)):
            odds = xp.exp(-t)
            hit = 1 / (1 + odds)
            shrinkage = step * odds * hit
            change = active * (v + shrinkage - t) / (1 + shrinkage * hit)
            t = xp.maximum(t + change, floor)
            active = xp.astype(xp.abs(change) > _LAST_STEP, t.dtype)
            if not may_have(active > 0):
                break
        return sign * t

    def constant_fit(self, weights: Array) -> Array:
        xp = self.xp
        positive = xp.sum(weights * (1 + self.target), axis=2, keepdims=True)
        negative = xp.sum(weights * (1 - self.target), axis=2, keepdims=True)
        return xp.log(positive / negative)

    def _miss(self, margin: Array) -> Array:
        return 1 / (1 + self.xp.exp(self.xp.minimum(margin, 700.0)))


class Multinomial(_LabelLoss):
    """`logsumexp(z) - z_y`, for one-hot targets."""

    gives_probabilities = True

    @property
    def n_free_outputs(self) -> int:
        # Adding one tensor to every class changes no probability.
        return self.n_outputs - 1

    def value(self, z: Array) -> Array:
        z = z - self.xp.max(z, axis=1, keepdims=True)
        return self.xp.log(self._over_outputs(self.xp.exp(z))) - self._over_outputs(self.target * z)

    def residual(self, z: Array) -> Array:
        return self.target - self._softmax(z)

    def dual_value(self, residual: Array) -> Array:
        return self._over_outputs(self._entropy(self.target - residual))

    def clip(self, residual: Array) -> Array:
        p = self.xp.maximum(self.target - residual, 0.0)
        return self.target - ratio(p, self._over_outputs(p), self.target)

    def curvature(self, residual: Array) -> Curvature:
        return SoftmaxCurvature(self.target - residual)

    def prox(self, point: Array, step: Array, guess: Array) -> Array:
        return self._solve(point + step * self.target, step, guess, _newton_steps(point))

    def _solve(self, goal: Array, step: Array, z: Array, max_steps: int) -> Array:
        """Solve `z + step * softmax(z) = goal`. Sherman-Morrison gives Newton's step."""
        xp = self.xp
        active = xp.ones_like(z[:, :1, :])
        for left in reversed(range(max_steps)):
            logs = z - xp.max(z, axis=1, keepdims=True)
            shrinkage = xp.exp(logs)
            scale = step / self._over_outputs(shrinkage)
            shrinkage *= scale
            inverse = 1 / (1 + shrinkage)
            change = goal - z
            change -= shrinkage
            change *= inverse
            inverse *= shrinkage
            shift = self._over_outputs(shrinkage * change) / self._over_outputs(inverse)
            inverse *= shift
            change += inverse
            size = xp.max(xp.abs(change), axis=1, keepdims=True)
            if may_have(size > 0.5):
                # Once a class's shrinkage passes one it grows exponentially, and Newton's step
                # overshoots: the rest of the step is applied to the shrinkage, not to its log.
                headroom = xp.maximum(-logs - xp.log(scale), 0.0)
                excess = xp.maximum(change - shift - headroom - 1.0, 0.0)
                change += xp.log1p(excess) - excess
            z = z + change * active
            active = active * xp.astype(size > _LAST_STEP, z.dtype)
            if not may_have(active > 0):
                break
            if on_host(z) and z.size > _FEW_ENTRIES and active.mean() < 0.5:
                members, samples = active[:, 0, :].nonzero()
                goal, step, start = (
                    a[members, :, samples].T.copy()[None] for a in (goal, step * active, z)
                )
                z[members, :, samples] = self._solve(goal, step, start, left)[0].T
                break
        return z

    def constant_fit(self, weights: Array) -> Array:
        logs = self.xp.log(self._mean_target(weights))
        return logs - self.xp.mean(logs, axis=1, keepdims=True)

    def _softmax(self, z: Array) -> Array:
        odds = self.xp.exp(z - self.xp.max(z, axis=1, keepdims=True))
        return odds / self._over_outputs(odds)


class Hinge(_LabelLoss):
    """`max(0, 1 - y z)`, for targets of -1 and +1; several outputs are one against the rest."""

    predictor = "the decision score"
    is_smooth = False

    def deviance(self, mean_loss: float, n_samples: int) -> float:
        raise ValueError("The hinge loss is no likelihood, so it has no BIC; cross-validate.")

    def value(self, z: Array) -> Array:
        return self._over_outputs(self.xp.maximum(1 - self.target * z, 0.0))

    def residual(self, z: Array) -> Array:
        return self.xp.where(self.target * z < 1, self.target, 0.0)

    def dual_value(self, residual: Array) -> Array:
        return self._over_outputs(self.target * residual)

    def clip(self, residual: Array) -> Array:
        return self.smooth_relative().clip(residual)

    def curvature(self, residual: Array) -> Curvature:
        """Return one at the kink and zero elsewhere: the curvature of an envelope of width one."""
        p = self.target * residual
        return Curvature(self.xp.astype((p > 0) & (p < 1), p.dtype))

    def slack(self, residual: Array) -> Curvature:
        p = self.target * residual
        return Curvature(p * (1 - p) + 1e-6 * p)

    def typical_curvature(self, residual: Array) -> Array:
        return self.xp.ones_like(residual[:, :1, :])

    def prox(self, point: Array, step: Array, guess: Array) -> Array:
        return point + step * self.envelope_residual(point, step)

    def envelope_residual(self, point: Array, step: Array | float) -> Array:
        return self.clip((self.target - point) / step)

    def constant_fit(self, weights: Array) -> Array:
        return self.xp.sign(self._mean_target(weights))

    def step(self, z: Array, residual: Array, unpenalised: Unpenalised) -> Array:
        return ratio(unpenalised.length(self.target - z), unpenalised.length(residual))

    def stiffness(self, z: Array, residual: Array) -> Array | None:
        if z.shape[1] > 1:
            # Outputs share one step, and each has its own margin.
            return None
        # Samples on the margin get short steps, and those that are far from it long ones.
        p = self.target * self.clip(residual)
        return (self.xp.minimum(p, 1 - p) + 0.1) / (abs(self.target - z) + 0.01)

    def smooth_relative(self) -> Loss:
        return Logistic(self.target)


def _newton_steps(point: Array) -> int:
    return _MAX_NEWTON_STEPS if on_host(point) else _BLIND_NEWTON_STEPS
