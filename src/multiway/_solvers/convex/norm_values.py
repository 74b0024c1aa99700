"""The two norms that have no closed form, each between certified bounds.

Both come from the least penalty over an affine set. For a tensor T of length 1, the latent norm
is the least over blocks that add up to T, and the overlapped dual norm is one over the least on
the plane `<T, W> = 1`. Douglas-Rachford splitting alternates the terms' proximal maps with the
projection on that set. Any point of the set bounds the least value from above, and any normal V
of the set bounds it from below, by `<T, V>` over the dual norm of V.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from multiway._algebra.arrays import Array, each, flat, inner, length, namespace, ratio, zeros
from multiway._objective.penalties import Estimate, TraceNorm
from multiway._solvers.convex.anderson import Anderson

_CHECK_EVERY = 5
_FIRST_ROUND = 10
# Late in a latent solve the error lies in small singular values, which need shorter steps.
_LATENT_STEP_DECAY = 0.75


@dataclass(frozen=True)
class Bounds:
    """Values between which each problem's answer lies."""

    lower: Array
    upper: Array

    def within(self, tol: float) -> bool:
        """Tell whether every answer is known to this relative tolerance."""
        return bool(namespace(self.lower).all(self.lower >= (1 - tol) * self.upper))


def single_term_norms(penalty: TraceNorm, tensors: Array) -> Array:
    """Return `(terms, batch)` values: each term, taken of the whole tensor."""
    values = [term.value(tensors) for term in penalty.terms]
    return namespace(tensors).stack(values)


def latent_norm(penalty: TraceNorm, units: Array, tol: float, max_iter: int) -> Bounds:
    """Bound a latent norm of tensors of length 1."""

    def in_one_block(tensors: Array) -> Array:
        return namespace(units).min(single_term_norms(penalty, tensors), axis=0)

    def clipped(gradient: Array) -> Array:
        # Clipping one unfolding's singular values raises no other's, and loses less than scaling.
        ones = namespace(units).ones_like(length(units))
        for term in penalty.terms:
            gradient = gradient - term.prox(gradient, ones).tensor
        return gradient

    return _least_penalty(
        penalty,
        units,
        offset=lambda coef: units - coef,
        repaired=lambda estimate: estimate.norm + in_one_block(units - estimate.coef),
        normal=clipped,
        upper=in_one_block(units),
        decay=_LATENT_STEP_DECAY,
        tol=tol,
        max_iter=max_iter,
    )


def overlapped_dual_norm(penalty: TraceNorm, units: Array, tol: float, max_iter: int) -> Bounds:
    """Bound the dual of an overlapped norm, at tensors of length 1."""
    upper = namespace(units).sum(single_term_norms(penalty, units), axis=0)
    least = _least_penalty(
        penalty,
        units,
        offset=lambda coef: units * each(1 - inner(units, coef), units),
        repaired=lambda estimate: ratio(estimate.norm, inner(units, estimate.coef), upper),
        normal=lambda gradient: gradient,
        upper=upper,
        decay=0.0,
        tol=tol,
        max_iter=max_iter,
    )
    return Bounds(1 / least.upper, 1 / least.lower)


def _least_penalty(
    penalty: TraceNorm,
    units: Array,
    *,
    offset: Callable[[Array], Array],
    repaired: Callable[[Estimate], Array],
    normal: Callable[[Array], Array],
    upper: Array,
    decay: float,
    tol: float,
    max_iter: int,
) -> Bounds:
    """Minimise the penalty over the coefficients whose `offset`, the way to the set, is zero.

    `repaired` bounds the penalty of an estimate that is moved into the set, `normal` picks the
    normal for the lower bound, and `upper` bounds the penalty of `units`. Steps fall with the
    power `decay` of the iteration count.
    """
    xp = namespace(units)
    bounds = Bounds(1 / penalty.dual_norm_bound(units), upper)
    nothing = [zeros(units.shape, units)] * len(penalty.terms)
    steps = [xp.ones_like(upper)] * len(penalty.terms)
    blocks: Sequence[Array] = penalty.spread(
        nothing, steps, nothing[0], units / each(penalty.gain(steps), units)
    )
    multipliers: Sequence[Array] = penalty.split(units * each(bounds.lower, units))
    iteration = 0
    while iteration < max_iter and not bounds.within(tol):
        # Each round balances the steps anew, and is longer than the last.
        damping = (_FIRST_ROUND / max(iteration, _FIRST_ROUND)) ** decay
        steps = [damping * step for step in _balanced(penalty, blocks, multipliers, steps)]
        scales = xp.stack([each(step, units) for step in steps])
        state = xp.stack(blocks) + scales * xp.stack(multipliers)
        metric = xp.sqrt(scales[:1] / scales)
        anderson = Anderson(_packed(state))
        end = min(max_iter, max(iteration + _FIRST_ROUND, 2 * iteration))
        while iteration < end and not bounds.within(tol):
            iteration += 1
            shrunk = penalty.prox(xp.unstack(state), steps)
            near = xp.stack([block.tensor for block in shrunk])
            reflected = xp.unstack(2 * near - state)
            merged = penalty.merge(reflected, steps)
            gradient = offset(merged) / each(penalty.gain(steps), units)
            if iteration % _CHECK_EVERY == 0 or iteration == end:
                blocks, multipliers = xp.unstack(near), xp.unstack((state - near) / scales)
                dual = normal(gradient)
                dual_norm = xp.max(penalty.dual_norms(dual, multipliers, aim=1.0), axis=0)
                bounds = Bounds(
                    xp.maximum(bounds.lower, ratio(inner(units, dual), dual_norm)),
                    xp.minimum(bounds.upper, repaired(penalty.estimate(shrunk))),
                )
            move = xp.stack(penalty.spread(reflected, steps, merged, gradient)) - near
            move = _packed(move * metric)
            point = anderson.step(_packed(state * metric), move, length(move))
            point = xp.reshape(point, (len(upper), -1, *units.shape[1:]))
            state = xp.moveaxis(point, 1, 0) / metric
    return bounds


def _balanced(
    penalty: TraceNorm, blocks: Sequence[Array], multipliers: Sequence[Array], last: Sequence[Array]
) -> list[Array]:
    """Return the penalty's steps, or a tenth of the last if those shrank every block away."""
    xp = namespace(blocks[0])
    pairs = zip(penalty.steps(blocks, multipliers), last, strict=True)
    return [xp.where(new > 0, new, old / 10) for new, old in pairs]


def _packed(blocks: Array) -> Array:
    return flat(namespace(blocks).moveaxis(blocks, 0, 1))
