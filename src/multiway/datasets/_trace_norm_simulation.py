"""The simulated regression problem of the trace-norm paper."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from multiway._base.parameters import check_between, check_count, check_counts


def make_low_rank_regression(
    n_samples: int = 400,
    *,
    shape: Sequence[int] = (10, 10, 10),
    ranks: Sequence[int] = (3, 3, 3),
    noise: float = 0.1**0.5,
    random_state: int | np.random.Generator | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """Simulate `y_i = <coef, X_i> + noise * e_i`, with a coefficient of low multilinear rank.

    `coef` is a Tucker tensor: a standard normal core, times a random matrix with orthonormal
    columns along each mode. X and e are standard normal. The defaults are those of Figure 1 of
    Wimalawarne, Tomioka and Sugiyama (2016).

    Parameters
    ----------
    n_samples : int, default=400
    shape : sequence of int, default=(10, 10, 10)
        The shape of one sample.
    ranks : sequence of int, default=(3, 3, 3)
        The rank of `coef` along each mode. None can exceed its mode's size, or the product of
        the other ranks.
    noise : float, default=sqrt(0.1)
        The standard deviation of the noise.
    random_state : int or numpy.random.Generator, optional
        One seed gives the same `coef` for every `n_samples` and `noise`.

    Returns
    -------
    X : ndarray of shape `(n_samples, *shape)`
    y : ndarray of shape (n_samples,)
    coef : ndarray of shape `shape`

    Examples
    --------
    >>> X, y, coef = make_low_rank_regression(50, shape=(4, 10, 10), ranks=(3, 4, 8))
    >>> X.shape, y.shape, coef.shape
    ((50, 4, 10, 10), (50,), (4, 10, 10))
    """
    n_samples = check_count("n_samples", n_samples)
    shape, ranks = check_counts("shape", shape), check_counts("ranks", ranks)
    _check_ranks(shape, ranks)
    noise = check_between("noise", noise)

    rng = np.random.default_rng(random_state)
    coef = rng.standard_normal(ranks)
    for size, rank in zip(shape, ranks, strict=True):
        factor = np.linalg.qr(rng.standard_normal((size, rank))).Q
        # Each product consumes the first axis and appends its own, so the modes end in order.
        coef = np.tensordot(coef, factor, axes=(0, 1))
    X = rng.standard_normal((n_samples, *shape))
    y = np.tensordot(X, coef, axes=coef.ndim) + noise * rng.standard_normal(n_samples)
    return X, y, coef


def _check_ranks(shape: Sequence[int], ranks: Sequence[int]) -> None:
    if len(ranks) != len(shape):
        raise ValueError(f"ranks={ranks} needs one rank for each mode of shape={shape}.")
    for mode, (size, rank) in enumerate(zip(shape, ranks, strict=True)):
        limit = min(size, math.prod(ranks) // rank)
        if rank > limit:
            raise ValueError(
                f"No tensor of shape {shape} has ranks {ranks}: that of mode {mode} cannot exceed "
                f"{limit}, the smaller of its size and the product of the other ranks."
            )
