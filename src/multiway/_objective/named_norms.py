"""From a norm's name and mode weights to a penalty."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from multiway._base.parameters import is_integer
from multiway._base.types import Shape
from multiway._objective.penalties import Latent, Overlapped, Penalty, Term, TraceNorm

ModeWeights: TypeAlias = Sequence[float | None] | None

LATENT_NORMS = ("scaled_latent", "latent")
OVERLAPPED_NORMS = ("scaled_overlapped", "overlapped")
NORMS = LATENT_NORMS + OVERLAPPED_NORMS

FIRST_MODE = 2
"""The axis of mode 0 in `(batch, outputs, *sample_shape)`."""


def check_norm(norm: Any, n_modes: int) -> str | int:
    """Return a norm's name, or the number of a mode."""
    if isinstance(norm, str) and norm in NORMS:
        return str(norm)
    if is_integer(norm) and 0 <= int(norm) < n_modes:
        return int(norm)
    raise ValueError(
        f"norm must be one of {', '.join(map(repr, NORMS))}, or a mode of the samples "
        f"from 0 to {n_modes - 1}; got {norm!r}."
    )


def penalised_modes(shape: Shape, mode_weights: ModeWeights) -> list[int]:
    """Return the modes that get a term: not those left out, nor those of size 1 among larger."""
    given = _check_mode_weights(mode_weights, shape)
    modes = [
        mode
        for mode, size in enumerate(shape)
        if (size > 1 or max(shape) == 1) and (given is None or given[mode] is not None)
    ]
    if not modes:
        raise ValueError(
            f"mode_weights={mode_weights!r} leaves no mode to penalise in samples of shape {shape}."
        )
    return modes


def build_penalty(
    norm: str | int,
    mode_weights: ModeWeights,
    shape: Shape,
    n_outputs: int = 1,
    *,
    low_rank_outputs: Shape = (),
) -> TraceNorm:
    """Return the penalty of a checked `norm`, with terms of equal singular values merged.

    `low_rank_outputs` is a shape that replaces the one output axis by axes with terms of their own.
    """
    given = _check_mode_weights(mode_weights, shape)
    kind = Overlapped if norm in OVERLAPPED_NORMS else Latent
    scaled = isinstance(norm, str) and norm.startswith("scaled")
    sizes = (1, *(low_rank_outputs or (n_outputs,)), *shape)
    first_mode = len(sizes) - len(shape)

    def usual(axis: int) -> float:
        return 1 / math.sqrt(sizes[axis]) if scaled else 1.0

    groups: dict[Hashable, dict[int, float]] = defaultdict(dict)
    for mode in [norm] if isinstance(norm, int) else penalised_modes(shape, mode_weights):
        weight = given[mode] if given else usual(first_mode + mode)
        if weight is None:
            raise ValueError(f"norm={norm} penalises mode {norm} alone, but its weight is None.")
        groups[_unfolding(first_mode + mode, sizes)][first_mode + mode] = weight
    for axis in range(1, 1 + len(low_rank_outputs)):
        if sizes[axis] > 1:
            groups[_unfolding(axis, sizes)][axis] = usual(axis)
    terms = tuple(
        Term(min(group, key=group.__getitem__), kind.joint_weight([*group.values()]))
        for group in groups.values()
    )
    # With one term the two kinds are the same norm, and the latent one has less to compute.
    return kind(terms) if len(terms) > 1 else Latent(terms)


def fingerprint(penalty: Penalty, sizes: Shape, *, is_grid_relative: bool) -> Hashable:
    """Return a value that is equal for penalties that fit alike, on axes of these sizes."""
    # On grids that start at their own alpha_max, multiples of a penalty do.
    unit = max(term.weight for term in penalty.terms) if is_grid_relative else 1.0
    return type(penalty), frozenset(
        (type(term), _unfolding(term.axis, sizes), round(term.weight / unit, 12))
        for term in penalty.terms
    )


def _unfolding(axis: int, sizes: Shape) -> Hashable:
    """Name an unfolding by how it divides the axes, so that a matrix's two get one name."""
    axes = frozenset(index for index, size in enumerate(sizes) if size > 1)
    return frozenset([axes & {axis}, axes - {axis}])


def _check_mode_weights(weights: ModeWeights, shape: Shape) -> list[float | None] | None:
    if weights is None:
        return None
    if np.asarray(weights).ndim != 1 or len(weights) != len(shape):
        raise ValueError(
            f"mode_weights needs {len(shape)} values, one per mode of samples of shape {shape}; "
            f"got {weights!r}."
        )
    for weight in weights:
        if weight is not None and not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
            raise ValueError(
                f"Each of mode_weights must be positive, or None to leave its mode out; "
                f"got {weights!r}."
            )
    return [None if weight is None else float(weight) for weight in weights]
