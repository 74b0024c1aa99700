"""Anderson acceleration of a batch of fixed-point iterations."""

from __future__ import annotations

from typing import NamedTuple

from multiway._algebra.arrays import (
    Array,
    cast_like,
    identity,
    in_double,
    may_have,
    namespace,
    select,
    zeros,
)

_MEMORY = 10
# The history is a third of what a fit holds, so a state this large gets a shorter one.
_LARGE_STATE = 2**22
_SHORT_MEMORY = 6
# Reading a history this long from memory is most of a step, and it need not be precise.
_SINGLE_PRECISION_FROM = 2**14


class _Step(NamedTuple):
    plain: Array
    """`x + f`."""
    f: Array
    size: Array
    products: Array
    """Of f with each remembered change."""


class Anderson:
    """Extrapolates the iteration `x <- x + f(x)`, on `(batch, size)`, from its last few steps.

    The length of x must be near one, which keeps the history within float32.
    """

    def __init__(self, like: Array) -> None:
        xp = self._xp = namespace(like)
        batch, size = like.shape
        dtype = xp.float32 if size >= _SINGLE_PRECISION_FROM else like.dtype
        memory = _MEMORY if size < _LARGE_STATE else _SHORT_MEMORY
        self._changes = xp.zeros((batch, memory, size), dtype=dtype, device=like.device)
        self._moves = xp.zeros_like(self._changes)
        self._gram = zeros((batch, memory, memory), in_double(like[:, :1]))
        self._known = zeros((batch, memory), self._gram)
        self._identity = identity(memory, self._gram)
        self._slot = 0
        self._last: _Step | None = None

    def jump(self) -> None:
        """Continue with a slightly different map, which the remembered slopes still describe."""
        self._last = None

    def forget(self) -> None:
        """Continue with an unrelated map."""
        self._last = None
        self._known *= 0
        self._gram *= 0

    def step(self, x: Array, f: Array, size: Array) -> Array:
        """Return the next point, given `f = f(x)` and its length."""
        xp, last, slot, plain = self._xp, self._last, self._slot, x + f
        if last is not None:
            self._changes[:, slot, :] = change = cast_like(f - last.f, self._changes)
            self._moves[:, slot, :] = cast_like(plain - last.plain, self._moves)
        products = in_double((self._changes @ cast_like(f, self._changes)[:, :, None])[:, :, 0])
        now = _Step(plain, f, size, products)
        if last is not None:
            failed, was_plain = size > 2 * last.size, self._known[:, slot - 1] == 0
            # The new change's products follow from those of f, which saves reading the history.
            row = (products - last.products) * self._known
            row[:, slot] = in_double(xp.vecdot(change, change))
            self._gram[:, slot, :] = self._gram[:, :, slot] = row
            self._known[:, slot] = self._identity[0, 0]
            self._slot = (slot + 1) % self._known.shape[1]
            failed = failed & ~was_plain
            if may_have(failed):
                # The plain step from the last point is sure not to lengthen f.
                self._known = select(failed, 0 * self._known, self._known)
                self._gram = select(failed, 0 * self._gram, self._gram)
                now = _Step(*(select(failed, *pair) for pair in zip(last, now, strict=True)))
        self._last = now
        # The term in |f| keeps the weights bounded where the map is nearly a translation.
        ridge = 1e-10 * self._gram + (1e-4 * now.size**2 + 1e-100)[:, None, None]
        system = self._gram + ridge * self._identity
        mix = xp.linalg.solve(system, (now.products * self._known)[:, :, None])
        return now.plain - cast_like((cast_like(mix.mT, self._moves) @ self._moves)[:, 0, :], x)
