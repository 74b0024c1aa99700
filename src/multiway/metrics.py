"""How close an estimated coefficient is to the true one (Kwon and Sarwate 2021).

A classifier's labels fix only the direction of its coefficient, so all three measures first scale
both tensors to unit norm. For regression, pass `normalize=False` to keep the sizes.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from multiway._base.parameters import check_count
from multiway._data.columns import to_host

__all__ = ["coef_mse", "cosine_similarity", "reconstruction_error"]


def cosine_similarity(true: ArrayLike, estimate: ArrayLike) -> float:
    """Return the cosine of the angle between two tensors, or 0 if either is zero.

    Examples
    --------
    >>> round(cosine_similarity([[1, 0]], [[3, 4]]), 6)
    0.6
    """
    return float(np.clip(np.vdot(*_pair(true, estimate, normalize=True)), -1, 1))


def reconstruction_error(true: ArrayLike, estimate: ArrayLike, *, normalize: bool = True) -> float:
    """Return the Frobenius distance between two tensors.

    Examples
    --------
    >>> reconstruction_error([[1, 0]], [[3, 0]]), reconstruction_error([1], [3], normalize=False)
    (0.0, 2.0)
    """
    return float(np.linalg.norm(np.subtract(*_pair(true, estimate, normalize))))


def coef_mse(
    true: ArrayLike, estimate: ArrayLike, n_samples: int, *, normalize: bool = True
) -> float:
    """Return the squared distance over `n_samples`, the number of training samples.

    This is the paper's definition; it is not a mean over the entries.

    Examples
    --------
    >>> round(coef_mse([[1, 0]], [[0, 5]], n_samples=100), 6)
    0.02
    """
    count = check_count("n_samples", n_samples)
    return reconstruction_error(true, estimate, normalize=normalize) ** 2 / count


def _pair(true: ArrayLike, estimate: ArrayLike, normalize: bool) -> list[NDArray[np.float64]]:
    pair = [np.asarray(to_host(tensor), dtype=np.float64) for tensor in (true, estimate)]
    if pair[0].shape != pair[1].shape:
        raise ValueError(f"true has shape {pair[0].shape}, but estimate has {pair[1].shape}.")
    for name, tensor in zip(("true", "estimate"), pair, strict=True):
        if tensor.size == 0 or not np.isfinite(tensor).all():
            raise ValueError(f"{name} must have entries, and all must be finite.")
    return [tensor / (np.linalg.norm(tensor) or 1.0) for tensor in pair] if normalize else pair
