"""Penalties, made of terms with cheap proximal maps: the latent and overlapped trace norms.

Solvers keep one *block*, a tensor shaped like the coefficients, for each term. The penalty says
how blocks relate to the coefficients: they add up to them (latent) or all equal them (overlapped).

A `gradient` is a dual tensor such as `Problem.gradient` returns: the gradient of *minus* the loss.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from multiway._algebra.arrays import (
    Array,
    each,
    in_double,
    length,
    namespace,
    ratio,
    to_numpy,
    zeros,
)
from multiway._algebra.spectral import Shrunk, operator_norm, shrink, trace_norm
from multiway._algebra.symmetry import symmetric_part
from multiway._algebra.tensors import fold_wide, is_tall, mode_product, swap, unfold_wide

# No block's step is further than this factor from the step that all would share.
_STEP_SPREAD = 3.0
# A latent term gets a block once its dual norm reaches this share of the largest.
_NEARLY_BINDING = 0.98
# An overlapped term passes on this multiple of its excess over the bound: sharing the excess out
# among all the terms gives part of it back.
_HANDOVER = 1.75


@dataclass(frozen=True)
class Term:
    """`weight` times the trace norm along one axis of the coefficients."""

    axis: int
    weight: float

    def value(self, tensor: Array) -> Array:
        return self.weight * trace_norm(tensor, self.axis)

    def prox(self, tensor: Array, step: Array, last: Shrunk | None = None) -> Shrunk:
        return shrink(tensor, self.axis, self.weight * step, last)

    def dual_norm(self, gradient: Array) -> Array:
        return operator_norm(gradient, self.axis) / self.weight


@dataclass(frozen=True)
class Estimate:
    """Coefficients, with the value of the penalty at them."""

    coef: Array
    norm: Array
    components: dict[int, Array]
    """The parts that add up to `coef`, by the axis along which each has low rank."""
    rank_floor: Array | float = 0.0
    """The distance to coefficients of exactly low rank: smaller singular values do not count."""


@dataclass(frozen=True)
class Penalty(ABC):
    """A norm of the coefficients."""

    has_faces: ClassVar[bool] = False
    """Whether every dual constraint is on a spectral norm of the gradient, as polishing needs."""

    terms: tuple[Term, ...]
    mirror: tuple[int, int] | None = None
    """Two axes in which the solution is symmetric; the first one's term then stands for both."""

    def prox(
        self, blocks: Sequence[Array], thresholds: Sequence[Array], last: Sequence[Shrunk] = ()
    ) -> list[Shrunk]:
        """Apply each term's proximal map to its block, helped by any `last` results."""
        earlier: Sequence[Shrunk | None] = last if last else [None] * len(blocks)
        inputs = zip(self.terms, blocks, thresholds, earlier, strict=True)
        return [term.prox(block, threshold, before) for term, block, threshold, before in inputs]

    @abstractmethod
    def for_symmetric_samples(self, axes: tuple[int, int] | None) -> Penalty:
        """Return an equivalent penalty with one block fewer, if two terms mirror each other."""

    @abstractmethod
    def gain(self, steps: Sequence[Array]) -> Array:
        """Return the step of the coefficients that these steps of the blocks amount to."""

    @abstractmethod
    def merge(self, blocks: Sequence[Array], steps: Sequence[Array]) -> Array:
        """Return the coefficients that are nearest to the blocks."""

    @abstractmethod
    def spread(
        self, blocks: Sequence[Array], steps: Sequence[Array], merged: Array, gradient: Array
    ) -> list[Array]:
        """Return the nearest blocks whose coefficients are `merged + gain * gradient`."""

    @abstractmethod
    def split(self, gradient: Array) -> list[Array]:
        """Share a dual tensor among the blocks, as well as a closed form can."""

    @abstractmethod
    def join(self, multipliers: Sequence[Array]) -> Array:
        """Return the dual tensor that the blocks' multipliers amount to."""

    @abstractmethod
    def dual_norms(
        self, gradient: Array, multipliers: Sequence[Array], aim: float | None = None
    ) -> Array:
        """Return `(terms, batch)` values, of which the largest bounds the dual norm from above.

        The bound is tight if the blocks' multipliers are optimal. `aim`, its expected value,
        helps to tighten it when they are not.
        """

    def working_set(self, dual_norms: Array, held: Sequence[Term] = ()) -> Self:
        """Return the penalty of the `held` terms and those whose dual constraints nearly bind."""
        return self

    @abstractmethod
    def estimate(self, blocks: Sequence[Shrunk]) -> Estimate:
        """Turn the blocks into coefficients with exactly their structure."""

    def profile(self, blocks: Sequence[Array], multipliers: Sequence[Array]) -> Array | None:
        """Return a factor for each entry of the first block's step, if one step cannot serve."""
        return None

    def symmetrise(self, tensor: Array) -> Array:
        """Return the coefficients that a merged tensor stands for."""
        return symmetric_part(tensor, self.mirror)

    def dual_norm_bound(self, gradient: Array) -> Array:
        """Bound the dual norm in closed form; at the null fit this is `alpha_max`."""
        return namespace(gradient).max(self.dual_norms(gradient, self.split(gradient)), axis=0)

    @abstractmethod
    def steps(self, blocks: Sequence[Array], multipliers: Sequence[Array]) -> list[Array]:
        """Return the splitting steps that balance each block against its multiplier."""


class TraceNorm(Penalty):
    """A penalty whose terms are all alike."""

    step_factor: ClassVar[float]

    @staticmethod
    @abstractmethod
    def joint_weight(weights: Sequence[float]) -> float:
        """Return the weight of one term that replaces several with the same singular values."""

    @abstractmethod
    def at(self, coef: Array, near: Estimate) -> Estimate:
        """Evaluate the norm, from above, at coefficients that are close to an estimate."""

    def for_symmetric_samples(self, axes: tuple[int, int] | None) -> Self:
        weights = {term.axis: term.weight for term in self.terms}
        if axes is None or axes[0] not in weights or weights[axes[0]] != weights.get(axes[1]):
            return self
        weights[axes[0]] = self.joint_weight([weights[axes[0]], weights.pop(axes[1])])
        return replace(self, terms=tuple(Term(*item) for item in weights.items()), mirror=axes)

    def steps(self, blocks: Sequence[Array], multipliers: Sequence[Array]) -> list[Array]:
        xp = namespace(blocks[0])
        sizes = [length(block) for block in blocks]
        duals = [length(multiplier) for multiplier in multipliers]
        common = ratio(
            xp.sqrt(_total([s**2 for s in sizes])), xp.sqrt(_total([s**2 for s in duals]))
        )
        least, most = common / _STEP_SPREAD, common * _STEP_SPREAD
        return [
            self.step_factor * xp.minimum(xp.maximum(ratio(size, dual), least), most)
            for size, dual in zip(sizes, duals, strict=True)
        ]

    def _dual_norms(self, parts: Sequence[Array]) -> Array:
        norms = [term.dual_norm(part) for term, part in zip(self.terms, parts, strict=True)]
        return namespace(parts[0]).stack(norms)


class Latent(TraceNorm):
    """The least sum of the terms over all ways to write the coefficients as a sum of blocks."""

    step_factor = 1.5
    has_faces = True

    @staticmethod
    def joint_weight(weights: Sequence[float]) -> float:
        return min(weights)

    def gain(self, steps: Sequence[Array]) -> Array:
        return _total(steps)

    def merge(self, blocks: Sequence[Array], steps: Sequence[Array]) -> Array:
        return _total(blocks)

    def spread(
        self, blocks: Sequence[Array], steps: Sequence[Array], merged: Array, gradient: Array
    ) -> list[Array]:
        return [
            block + each(step, gradient) * gradient
            for block, step in zip(blocks, steps, strict=True)
        ]

    def split(self, gradient: Array) -> list[Array]:
        return [gradient] * len(self.terms)

    def join(self, multipliers: Sequence[Array]) -> Array:
        return self.symmetrise(_total(multipliers) / len(multipliers))

    def dual_norms(
        self, gradient: Array, multipliers: Sequence[Array], aim: float | None = None
    ) -> Array:
        return self._dual_norms(self.split(gradient))

    def working_set(self, dual_norms: Array, held: Sequence[Term] = ()) -> Self:
        # A term whose dual norm stays below the others' has a block of zeros.
        xp = namespace(dual_norms)
        is_near = dual_norms >= _NEARLY_BINDING * xp.max(dual_norms, axis=0)
        wanted = to_numpy(xp.any(is_near, axis=1))
        terms = tuple(dict.fromkeys([*held, *itertools.compress(self.terms, wanted)]))
        mirrored = self.mirror is not None and self.mirror[0] in [term.axis for term in terms]
        return replace(self, terms=terms, mirror=self.mirror if mirrored else None)

    def estimate(self, blocks: Sequence[Shrunk]) -> Estimate:
        components = self._mirrored({block.axis: block.tensor for block in blocks})
        norms = [t.weight * b.trace_norm() for t, b in zip(self.terms, blocks, strict=True)]
        return Estimate(_total(list(components.values())), _total(norms), components)

    def at(self, coef: Array, near: Estimate) -> Estimate:
        parts = {term.axis: near.components[term.axis] for term in self.terms}
        if self.mirror is not None:
            parts[self.mirror[0]] = 2 * parts[self.mirror[0]]
        first = self.terms[0].axis
        parts[first] = parts[first] + (coef - near.coef)
        norm = _total([term.value(parts[term.axis]) for term in self.terms])
        return Estimate(coef, norm, self._mirrored(parts))

    def _mirrored(self, parts: dict[int, Array]) -> dict[int, Array]:
        if self.mirror is None:
            return parts
        half = parts[self.mirror[0]] / 2
        return parts | {self.mirror[0]: half, self.mirror[1]: swap(half, *self.mirror)}


class Overlapped(TraceNorm):
    """The sum of the terms, all taken of the coefficients themselves."""

    step_factor = 0.7

    @staticmethod
    def joint_weight(weights: Sequence[float]) -> float:
        return sum(weights)

    def gain(self, steps: Sequence[Array]) -> Array:
        return 1 / _total([1 / step for step in steps])

    def merge(self, blocks: Sequence[Array], steps: Sequence[Array]) -> Array:
        gain = self.gain(steps)
        shares = [b * each(gain / step, b) for b, step in zip(blocks, steps, strict=True)]
        return self.symmetrise(_total(shares))

    def spread(
        self, blocks: Sequence[Array], steps: Sequence[Array], merged: Array, gradient: Array
    ) -> list[Array]:
        return [merged + each(self.gain(steps), gradient) * gradient] * len(blocks)

    def split(self, gradient: Array) -> list[Array]:
        shares = [ratio(1.0, term.dual_norm(gradient), 1.0) for term in self.terms]
        return [gradient * each(share / _total(shares), gradient) for share in shares]

    def join(self, multipliers: Sequence[Array]) -> Array:
        return self.symmetrise(_total(multipliers))

    def dual_norms(
        self, gradient: Array, multipliers: Sequence[Array], aim: float | None = None
    ) -> Array:
        parts = self._completed(gradient, multipliers)
        if aim is not None:
            # Move each part's excess over the bound to the other terms, which usually have slack.
            bound = zeros(gradient.shape[:1], gradient) + aim
            pairs = zip(parts, self.prox(parts, [bound] * len(parts)), strict=True)
            lowered = [part - _HANDOVER * excess.tensor for part, excess in pairs]
            parts = self._completed(gradient, lowered)
        return self._dual_norms(parts)

    def _completed(self, gradient: Array, multipliers: Sequence[Array]) -> list[Array]:
        """Return parts that add up to `gradient`, by sharing out what the multipliers miss."""
        multipliers = list(map(in_double, multipliers))
        rest = gradient - self.join(multipliers)
        total = sum(term.weight for term in self.terms)
        pairs = zip(multipliers, self.terms, strict=True)
        return [multiplier + rest * (term.weight / total) for multiplier, term in pairs]

    def estimate(self, blocks: Sequence[Shrunk]) -> Estimate:
        # Each block has low rank along its own axis only, and they agree only in the limit.
        core = _total([block.tensor for block in blocks]) / len(blocks)
        bases = {block.axis: block.basis for block in blocks}
        for axis in [axis for axis in bases if is_tall(core.shape, axis)]:
            basis = bases.pop(axis)
            core = fold_wide(basis @ (basis.mT @ unfold_wide(core, axis)), axis, core.shape)
        if self.mirror is not None:
            core = self.symmetrise(core)
            bases[self.mirror[1]] = bases[self.mirror[0]]
        for axis, basis in bases.items():
            core = mode_product(core, basis.mT, axis)
        norm = _total([term.value(core) for term in self.terms])
        for axis, basis in bases.items():
            core = mode_product(core, basis, axis)
        return Estimate(core, norm, {})

    def at(self, coef: Array, near: Estimate) -> Estimate:
        return Estimate(coef, _total([term.value(coef) for term in self.terms]), {})


def _total(arrays: Sequence[Array]) -> Array:
    return sum(arrays[1:], start=arrays[0])
