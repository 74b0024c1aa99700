"""Penalties with an l1 term, whose solutions have exact zeros."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from multiway._algebra.arrays import (
    Array,
    cast_like,
    each,
    flat,
    in_double,
    inner,
    length,
    namespace,
    ratio,
)
from multiway._algebra.spectral import NO_SPECTRUM, Shrunk
from multiway._objective.penalties import Estimate, Latent, Penalty, Term, TraceNorm

# An l1 term takes over part of the trace norm's multipliers, which would lengthen its steps.
_SHORTER_STEPS = 0.3


def with_l1(norm: TraceNorm, l1_ratio: float, first_mode: int) -> Penalty:
    """Return `(1 - l1_ratio) * norm(W) + l1_ratio * |W|_1`."""
    if l1_ratio == 0:
        return norm
    l1 = L1Term(first_mode, l1_ratio)
    if l1_ratio == 1:
        return Lasso((l1,), l1=l1)
    terms = tuple(replace(term, weight=(1 - l1_ratio) * term.weight) for term in norm.terms)
    return Sparse.of(l1, replace(norm, terms=terms))


class L1Term(Term):
    """`weight` times the sum of the entries' absolute values. `axis` is that of mode 0."""

    def value(self, tensor: Array) -> Array:
        return self.weight * namespace(tensor).sum(abs(flat(tensor)), axis=1)

    def prox(self, tensor: Array, step: Array, last: Shrunk | None = None) -> Shrunk:
        return Shrunk(tensor - self.clip(tensor, step), self.axis, *NO_SPECTRUM)

    def dual_norm(self, gradient: Array) -> Array:
        return namespace(gradient).max(abs(flat(gradient)), axis=1) / self.weight

    def profile(self, tensor: Array, multiplier: Array) -> Array | None:
        """Return each entry's size over its multiplier's slack, as interior-point methods scale.

        Entries that are firmly zero then hardly move, and the rest are hardly held back. Several
        outputs would each need their own factorisation, so they go without.
        """
        if max(tensor.shape[1 : self.axis]) > 1:
            return None
        xp = namespace(tensor)
        size, dual = abs(tensor), abs(multiplier)
        typical = ratio(inner(size, size), xp.sum(flat(size), axis=1))
        size = size * each(ratio(1.0, typical), size)
        slack = 1 - dual * each(ratio(1.0, xp.max(flat(dual), axis=1)), dual)
        return (size + 0.1) / (2 * slack + 0.01)

    def clip(self, tensor: Array, dual_norm: Array) -> Array:
        """Return the nearest tensor whose dual norm is at most this."""
        xp, limit = namespace(tensor), each(cast_like(self.weight * dual_norm, tensor), tensor)
        return xp.minimum(xp.maximum(tensor, -limit), limit)


@dataclass(frozen=True)
class Lasso(Latent):
    """The l1 term alone."""

    has_faces = False

    l1: L1Term = field(kw_only=True)

    def estimate(self, blocks: Sequence[Shrunk]) -> Estimate:
        coef = blocks[0].tensor
        return Estimate(coef, self.terms[0].value(coef), {blocks[0].axis: coef})

    def profile(self, blocks: Sequence[Array], multipliers: Sequence[Array]) -> Array | None:
        return self.l1.profile(blocks[0], multipliers[0])


@dataclass(frozen=True)
class Sparse(Penalty):
    """The sum of an l1 term, which has the first block, and a trace norm, which has the rest."""

    l1: L1Term = field(kw_only=True)
    norm: TraceNorm = field(kw_only=True)

    @classmethod
    def of(cls, l1: L1Term, norm: TraceNorm) -> Self:
        return cls((l1, *norm.terms), l1=l1, norm=norm)

    def for_symmetric_samples(self, axes: tuple[int, int] | None) -> Penalty:
        return self.of(self.l1, self.norm.for_symmetric_samples(axes))

    def working_set(self, dual_norms: Array, held: Sequence[Term] = ()) -> Self:
        return self.of(self.l1, self.norm.working_set(dual_norms[1:, :], held[1:]))

    def gain(self, steps: Sequence[Array]) -> Array:
        return 1 / (1 / steps[0] + 1 / self.norm.gain(steps[1:]))

    def merge(self, blocks: Sequence[Array], steps: Sequence[Array]) -> Array:
        low_rank = self._low_rank(blocks, steps)
        return low_rank + each(self.gain(steps) / steps[0], low_rank) * (blocks[0] - low_rank)

    def spread(
        self, blocks: Sequence[Array], steps: Sequence[Array], merged: Array, gradient: Array
    ) -> list[Array]:
        coef = merged + each(self.gain(steps), gradient) * gradient
        low_rank = self._low_rank(blocks, steps)
        share = (coef - low_rank) / each(self.norm.gain(steps[1:]), gradient)
        return [coef, *self.norm.spread(blocks[1:], steps[1:], low_rank, share)]

    def split(self, gradient: Array) -> list[Array]:
        l1_part = self._l1_share(gradient) * gradient
        return [l1_part, *self.norm.split(gradient - l1_part)]

    def join(self, multipliers: Sequence[Array]) -> Array:
        return multipliers[0] + self.norm.join(multipliers[1:])

    def dual_norms(
        self, gradient: Array, multipliers: Sequence[Array], aim: float | None = None
    ) -> Array:
        xp, multipliers = namespace(gradient), list(map(in_double, multipliers))
        missing = gradient - self.join(multipliers)
        l1_part = multipliers[0] + self._l1_share(missing) * missing
        # Entries whose coefficient is zero have the slack to take all that is missing.
        limit = self.l1.dual_norm(l1_part)
        edge = (1 - 1e-9) * self.l1.dual_norm(multipliers[0])
        inside = self.l1.clip(multipliers[0], edge) == multipliers[0]
        l1_part = xp.where(inside, self.l1.clip(multipliers[0] + missing, limit), l1_part)
        others = self.norm.dual_norms(gradient - l1_part, multipliers[1:], aim)
        return xp.concat([limit[None, :], others])

    def estimate(self, blocks: Sequence[Shrunk]) -> Estimate:
        coef = self.norm.symmetrise(blocks[0].tensor)
        near = self.norm.estimate(blocks[1:])
        at_coef = self.norm.at(coef, near)
        total = at_coef.norm + self.l1.value(coef)
        return Estimate(coef, total, at_coef.components, length(coef - near.coef))

    def steps(self, blocks: Sequence[Array], multipliers: Sequence[Array]) -> list[Array]:
        l1_step = ratio(length(blocks[0]), length(multipliers[0]))
        others = self.norm.steps(blocks[1:], multipliers[1:])
        return [l1_step, *[_SHORTER_STEPS * step for step in others]]

    def profile(self, blocks: Sequence[Array], multipliers: Sequence[Array]) -> Array | None:
        factors = self.l1.profile(blocks[0], multipliers[0])
        return None if factors is None else self.norm.symmetrise(factors)

    def _low_rank(self, blocks: Sequence[Array], steps: Sequence[Array]) -> Array:
        return self.norm.symmetrise(self.norm.merge(blocks[1:], steps[1:]))

    def _l1_share(self, gradient: Array) -> Array:
        """Return the l1 term's share of a dual tensor that gives both terms the same dual norm."""
        other = self.norm.dual_norm_bound(gradient)
        return each(ratio(other, other + self.l1.dual_norm(gradient), 0.5), gradient)
