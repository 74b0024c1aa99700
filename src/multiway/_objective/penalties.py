"""What solvers know of a penalty, and of the terms with cheap proximal maps that make it up.

Solvers keep one *block*, a tensor shaped like the coefficients, for each term. The penalty says
how blocks relate to the coefficients: they add up to them (latent) or all equal them (overlapped).

A `gradient` is a dual tensor such as `Problem.gradient` returns: the gradient of *minus* the loss.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from multiway._algebra.arrays import Array, namespace
from multiway._algebra.spectral import Shrunk, operator_norm, shrink, trace_norm
from multiway._algebra.symmetry import symmetric_part
from multiway._objective.polishing import Face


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

    @abstractmethod
    def working_set(self, dual_norms: Array, held: Sequence[Term] = ()) -> Penalty:
        """Return the penalty of the `held` terms and those whose dual constraints nearly bind."""

    @abstractmethod
    def estimate(self, blocks: Sequence[Shrunk]) -> Estimate:
        """Turn the blocks into coefficients with exactly their structure."""

    def faces(self, blocks: Sequence[Shrunk], multipliers: Sequence[Array]) -> list[Face]:
        """Return where the dual constraints bind, if all are spectral norms of the gradient."""
        return []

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
