"""One Douglas-Rachford iteration: its variables, their steps, and the map itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from multiway._algebra.arrays import Array, each, flat, in_double, length, namespace, ratio
from multiway._algebra.spectral import Shrunk
from multiway._design.ridge import RidgeSystem, ridge_system
from multiway._objective.penalties import Penalty
from multiway._objective.problem import Problem

_LEAST_STIFFNESS = 1e-3
_STIFFNESS_CHANGE = 30.0
_RELAXATION = 1.5


@dataclass(frozen=True)
class Point:
    """Primal variables with their duals: blocks with multipliers, the predictor with residuals."""

    blocks: list[Array]
    multipliers: list[Array]
    z: Array
    residual: Array

    def widened(self, n_blocks: int) -> Point:
        """Append latent blocks of zeros. At the optimum, all share one multiplier."""
        more = n_blocks - len(self.blocks)
        blocks = self.blocks + more * [namespace(self.z).zeros_like(self.blocks[0])]
        return Point(blocks, self.multipliers + more * self.multipliers[-1:], self.z, self.residual)


@dataclass(frozen=True)
class Steps:
    """One step per problem for each block, and one for the loss."""

    blocks: list[Array]
    loss: Array
    stiffness: Array | float = 1.0
    """Each sample's loss step is `loss / stiffness`."""
    profile: Array | None = None
    """Multiplies the first block's step, entry by entry."""

    @classmethod
    def initial(cls, problem: Problem, penalty: Penalty) -> Steps:
        """Return the steps of an exact line search from the null fit."""
        null, unpenalised = problem.null, problem.unpenalised
        ones = [namespace(null.z).ones_like(null.curvature)] * len(penalty.terms)
        moved = unpenalised.length(unpenalised.remove(problem.design.forward(null.gradient)))
        gain = ratio(length(null.gradient), moved, 1.0) ** 2 / null.curvature
        gain = gain / (1 + gain * problem.ridge_weight)
        return cls([gain / penalty.gain(ones)] * len(ones), 1 / null.curvature)

    def balanced(self, problem: Problem, penalty: Penalty, point: Point) -> Steps:
        """Return steps that weigh primal and dual variables alike, but none below these."""
        xp, unpenalised = namespace(self.loss), problem.unpenalised
        blocks = map(in_double, penalty.steps(point.blocks, point.multipliers))
        loss = problem.loss.step(point.z, point.residual, unpenalised)
        stiffness = problem.loss.stiffness(point.z, point.residual)
        return Steps(
            list(map(xp.maximum, blocks, self.blocks)),
            xp.maximum(loss, self.loss),
            1.0 if stiffness is None else stiffness,
            penalty.profile(point.blocks, point.multipliers),
        )

    @property
    def samples_alike(self) -> bool:
        return isinstance(self.stiffness, float)

    @property
    def uniform(self) -> bool:
        return self.samples_alike and self.profile is None

    def towards(self, other: Steps) -> Steps:
        """Move to `other`, by at most tenfold, unless all steps are within twofold of it."""
        xp = namespace(self.loss)
        current = xp.stack([*self.blocks, self.loss])
        factors = xp.stack([*other.blocks, other.loss]) / current
        if other.uniform and not xp.any((factors > 2) | (factors < 0.5)):
            return self
        *blocks, loss = xp.unstack(current * xp.minimum(xp.maximum(factors, 0.1), 10.0))
        return replace(other, blocks=blocks, loss=loss)

    def per_sample(self, problem: Problem, before: Point, point: Point) -> Steps:
        """Give each sample, as its loss step, one over the curvature it met between two points."""
        xp = namespace(self.loss)
        moved = xp.linalg.vector_norm(point.z - before.z, axis=1, keepdims=True)
        turned = xp.linalg.vector_norm(point.residual - before.residual, axis=1, keepdims=True)
        current = self.stiffness / each(self.loss, moved)
        curvature = xp.maximum(ratio(turned, moved, current), current / _STIFFNESS_CHANGE)
        curvature = xp.minimum(curvature, current * _STIFFNESS_CHANGE)
        mean = problem.mean(curvature)
        stiffness = xp.maximum(curvature / each(mean, moved), _LEAST_STIFFNESS)
        return replace(self, loss=1 / mean, stiffness=stiffness)


class Anchor(NamedTuple):
    """Coefficients with their predictor, and residuals with their gradient, exact in float64."""

    coef: Array
    z: Array
    residual: Array
    gradient: Array


class Iterate(NamedTuple):
    """The results of one iteration."""

    inputs: list[Array]
    """Those of the proximal maps: one for each term, and then that of the loss."""
    shrunk: list[Shrunk]
    z: Array
    misfit: Array
    """The projection's residuals less the anchor's, times the loss's step."""
    move: Array
    """What is added to the state."""


class Iteration:
    """Maps a state, which lays all variables out in one vector for each problem, to its move.

    The variables are scaled so that the map is non-expansive, and the state has about unit length.
    State and blocks are in float32 if `single` is set. All that depends only on the steps is
    computed once.
    """

    def __init__(
        self,
        problem: Problem,
        penalty: Penalty,
        alpha: float,
        steps: Steps,
        system: RidgeSystem,
        anchor: Anchor,
        *,
        single: bool,
    ) -> None:
        xp = self._xp = namespace(steps.loss)
        null, self._dtype = problem.null, xp.float32 if single else xp.float64
        self.steps, self._problem, self._penalty, self._system = steps, problem, penalty, system
        block_steps = [each(step, null.gradient) for step in steps.blocks]
        self._thresholds = [alpha * step for step in steps.blocks]
        if steps.profile is not None:
            block_steps[0] = block_steps[0] * steps.profile
            self._thresholds[0] = alpha * block_steps[0]
        self._block_steps = list(map(self._cast, block_steps))
        self._loss_step = each(steps.loss, null.z) / steps.stiffness

        self._shapes = [null.gradient.shape] * len(block_steps) + [null.z.shape]
        unit = xp.where(null.objective > 0, null.objective, 1.0)
        squares = [*(1 / step for step in block_steps), problem.weights / self._loss_step]
        self._scales = [xp.sqrt(square / each(unit, square)) for square in squares]
        self._inverses = [self._cast(ratio(1.0, scale)) for scale in self._scales]
        self._move_scales = [self._cast(_RELAXATION * scale) for scale in self._scales]

        self._gain = penalty.gain(block_steps)
        # The ridge term draws the projection towards zero, and shortens its step.
        self._kept = 1 / (1 + each(problem.ridge_weight, null.gradient) * self._gain)
        self._per_change = self._cast(self._kept / each(steps.loss, null.gradient))
        self._shortened_gain = self._kept * self._gain
        if steps.profile is None:
            self._strength = flat(self._shortened_gain)[:, 0] / steps.loss
        else:
            # A gain that varies by entry is part of the system.
            self._strength = 1 / steps.loss
        if not steps.uniform:
            profile = None if steps.profile is None else self._shortened_gain
            stiffened = problem.unpenalised.times(steps.stiffness)
            self._system = ridge_system(problem.design, stiffened, profile)
        self.anchor_at(anchor)

    def anchor_at(self, anchor: Anchor) -> None:
        """Solve only for the difference from this point, so that rounding shrinks as it nears."""
        self._residual, self._z_shift = anchor.residual, self._loss_step * anchor.residual
        self._net = self._cast(self._kept * anchor.gradient)
        self._start = self._cast(self._shortened_gain * anchor.gradient - anchor.coef)
        self._z = anchor.z

    def state(self, point: Point) -> Array:
        """Return the vector whose proximal maps give back `point`, if it is optimal."""
        triples = zip(point.blocks, point.multipliers, self._block_steps, strict=True)
        parts = [self._cast(block) + step * self._cast(dual) for block, dual, step in triples]
        parts.append(self._cast(point.z - self._loss_step * point.residual))
        return self._packed(parts, list(map(self._cast, self._scales)))

    def point(self, iterate: Iterate) -> Point:
        """Return the results of the proximal maps, with their dual variables."""
        *inputs, loss_input = iterate.inputs
        blocks = [block.tensor for block in iterate.shrunk]
        triples = zip(inputs, blocks, self._block_steps, strict=True)
        multipliers = [(given - block) / step for given, block, step in triples]
        return Point(blocks, multipliers, iterate.z, (iterate.z - loss_input) / self._loss_step)

    def residual(self, iterate: Iterate) -> Array:
        """Return the projection's residuals. The anchor must not have moved since."""
        return self._residual + iterate.misfit / self._loss_step

    def __call__(self, state: Array, z: Array, last: Sequence[Shrunk]) -> Iterate:
        """Apply the proximal maps, helped by their last results, then reflect and project."""
        penalty, steps = self._penalty, self._block_steps
        *inputs, loss_input = self._unpacked(state)
        loss_input = in_double(loss_input)
        shrunk = penalty.prox(inputs, self._thresholds, last)
        z = self._problem.loss.prox(loss_input, self._loss_step, z)

        # The projection is on the set where the blocks predict z, which is a ridge regression.
        reflected = [2 * block.tensor - given for block, given in zip(shrunk, inputs, strict=True)]
        merged = penalty.merge(reflected, steps)
        start, net, change = merged + self._start, self._net, z - loss_input - self._z_shift
        if self._problem.ridge:
            drawn = self._cast(self._kept * each(self._problem.ridge_weight, net))
            drawn = drawn * penalty.symmetrise(merged)
            start, net = start - self._cast(self._gain) * drawn, net - drawn
        misfit, gradient = self._system.solve(start, z - self._z + change, self._strength)
        net = net + self._xp.reshape(self._cast(gradient), net.shape) * self._per_change
        projected = penalty.spread(reflected, steps, merged, net)

        moves = [new - block.tensor for new, block in zip(projected, shrunk, strict=True)]
        move = self._packed([*moves, self._cast(change - misfit)], self._move_scales)
        return Iterate([*inputs, loss_input], shrunk, z, misfit, move)

    def _cast(self, array: Array) -> Array:
        return self._xp.astype(array, self._dtype, copy=False)

    def _packed(self, parts: Sequence[Array], scales: Sequence[Array]) -> Array:
        """Join the parts, which are overwritten."""
        for part, scale in zip(parts, scales, strict=True):
            part *= scale
        return self._xp.concat([flat(part) for part in parts], axis=1)

    def _unpacked(self, state: Array) -> list[Array]:
        parts, start = [], 0
        for shape, inverse in zip(self._shapes, self._inverses, strict=True):
            end = start + math.prod(shape[1:])
            parts.append(self._xp.reshape(state[:, start:end], shape) * inverse)
            start = end
        return parts
