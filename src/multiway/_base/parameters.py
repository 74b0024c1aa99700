"""Checks of constructor parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from multiway._base.types import Floats


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_positive(name: str, value: Any, *, below: float = math.inf, why: str = "") -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        limit = "" if math.isinf(below) else f" below {below:g}"
        raise ValueError(f"{name} must be a positive number{limit}; got {value!r}.{why}")
    return float(value)


def check_between(name: str, value: Any, most: float = math.inf) -> float:
    """Return a finite number from zero to `most`."""
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not number or not 0 <= value <= most:
        span = "of at least 0" if math.isinf(most) else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be a number {span}; got {value!r}.")
    return float(value)


def candidates(name: str, value: Any) -> list[Any]:
    """Return the items of a sequence, or a lone value as a list."""
    items = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if not items:
        raise ValueError(f"{name} is an empty sequence; give at least one value.")
    return items


def check_count(name: str, value: Any, *, least: int = 1) -> int:
    if not is_integer(value) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")
    return int(value)


def check_counts(name: str, values: Any) -> tuple[int, ...]:
    if np.ndim(values) != 1 or len(values) == 0:
        raise ValueError(f"{name} must be a sequence of integers, one per mode; got {values!r}.")
    return tuple(check_count(f"Each of {name}", value) for value in values)


def check_tensor(name: str, value: Any) -> Floats:
    """Return finite real numbers, with at least one mode and one entry, in float64."""
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries. Fill them, as with {name}.filled(0).")
    tensor = np.asarray(value)
    if tensor.dtype.kind not in "biuf":
        given = f"{type(value).__name__} of dtype {tensor.dtype}"
        raise ValueError(f"{name} must be an array of real numbers; got {given}.")
    if tensor.ndim == 0 or tensor.size == 0:
        raise ValueError(f"{name} needs at least one mode and one entry; got shape {tensor.shape}.")
    if not np.isfinite(tensor).all():
        entry = tuple(np.argwhere(~np.isfinite(tensor))[0].tolist())
        raise ValueError(f"{name} must be finite, but entry {entry} is {tensor[entry]}.")
    return tensor.astype(np.float64, copy=False)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_option(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def check_alpha(value: Any, name: str = "alpha") -> float:
    return check_positive(
        name, value, why=" Without a penalty, a fit cannot be certified and may not exist."
    )


@dataclass(frozen=True)
class AlphaGrid:
    """The alphas of a path: a count, or the values from largest to smallest."""

    alphas: int | list[float]
    eps: float
    is_whole: bool = False
    """Whether a search must try every alpha, even of a count."""

    @classmethod
    def of(cls, alphas: Any, eps: object, *, is_whole: bool = False) -> AlphaGrid:
        if is_integer(alphas):
            alphas = check_count("alphas", alphas)
        elif np.ndim(alphas) != 1 or len(alphas) == 0:
            raise ValueError(f"alphas must be a count or a sequence of values; got {alphas!r}.")
        else:
            alphas = sorted((check_alpha(item, "Each of alphas") for item in alphas), reverse=True)
        return cls(alphas, check_positive("eps", eps, below=1), is_whole)

    @property
    def is_relative(self) -> bool:
        return isinstance(self.alphas, int)

    def values(self, top: Callable[[], float]) -> list[float]:
        """Return the given alphas, or so many from `top()` down to `eps` times it."""
        if not isinstance(self.alphas, int):
            return self.alphas
        grid: list[float] = (top() * np.geomspace(1, self.eps, self.alphas)).tolist()
        return grid
