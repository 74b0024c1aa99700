"""Values of the tensor trace norms and of their duals, as the estimators define them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from multiway._algebra.arrays import each, length, ratio
from multiway._algebra.spectral import rank
from multiway._base.parameters import check_count, check_counts, check_positive, check_tensor
from multiway._base.scikit import ConvergenceWarning
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Shape
from multiway._base.warnings import warn
from multiway._data.columns import to_host
from multiway._objective.named_norms import FIRST_MODE, ModeWeights, build_penalty, check_norm
from multiway._objective.penalties import Overlapped, TraceNorm
from multiway._solvers.convex.norm_values import (
    Bounds,
    latent_norm,
    overlapped_dual_norm,
    single_term_norms,
)

__all__ = ["dual_norm", "multilinear_rank", "norm"]

_Method = Callable[[TraceNorm, Floats, float, int], Bounds]


@single_threaded_blas
def norm(
    W: ArrayLike,
    kind: str | int,
    *,
    mode_weights: Sequence[float | None] | None = None,
    sample_shape: Sequence[int] | None = None,
    tol: float = 1e-4,
    max_iter: int = 5000,
) -> float:
    """Return a trace norm of a tensor.

    The overlapped norms are ``sum_k c_k ||W_(k)||_tr``. The latent norms are the least
    ``sum_k c_k ||W^k_(k)||_tr`` over ``sum_k W^k = W``, which takes an optimisation. That is slow
    at a tight `tol` if the singular values decay.

    Parameters
    ----------
    W : array-like of shape (n_0, ..., n_{K-1})
        The tensor. Modes of size 1 have no term, unless all are that small or `kind` names one.
    kind : {"overlapped", "scaled_overlapped", "latent", "scaled_latent"} or int
        The estimators' `norm`: ``c_k`` is ``1 / sqrt(n_k)`` if scaled and 1 otherwise. An integer
        gives the trace norm of that mode's unfolding alone.
    mode_weights : sequence of float or None, optional
        Your own ``c_k``, one per mode. None leaves a mode out.
    sample_shape : sequence of int, optional
        The shape of the modes. W may then have one more, leading axis of outputs, which has no
        term of its own. With a model's `coef_`, pass its `sample_shape_`.
    tol : float, default=1e-4
        The relative distance between the optimisation's upper and lower bounds at which it stops.
    max_iter : int, default=5000
        The most iterations of the optimisation.

    Returns
    -------
    float
        The norm. After an optimisation this is the upper bound, and the norm is at least
        ``1 - tol`` times it.

    Warns
    -----
    ConvergenceWarning
        If `tol` was not reached. The message has both bounds.

    Examples
    --------
    >>> W = np.diag([3.0, 4.0])
    >>> round(norm(W, 0), 6), round(norm(W, "overlapped"), 6)
    (7.0, 14.0)
    """
    tensor = _as_batch(W, sample_shape)
    penalty = _penalty(kind, mode_weights, tensor.shape[FIRST_MODE:], tensor.shape[1])
    return float(_certified(_norm_bounds, penalty, tensor, tol, max_iter)[0])


@single_threaded_blas
def dual_norm(
    W: ArrayLike,
    kind: str | int,
    *,
    mode_weights: Sequence[float | None] | None = None,
    sample_shape: Sequence[int] | None = None,
    tol: float = 1e-4,
    max_iter: int = 5000,
) -> float:
    """Return the largest ``<W, V>`` over tensors V with ``norm(V, kind) <= 1``.

    For the latent norms this is ``max_k ||W_(k)||_op / c_k``. For the overlapped norms it is the
    least ``max_k ||W^k_(k)||_op / c_k`` over ``sum_k W^k = W``, which takes an optimisation.

    Parameters
    ----------
    W, kind, mode_weights, sample_shape, tol, max_iter
        As in `norm`.

    Returns
    -------
    float
        The dual norm. After an optimisation this is the upper bound, and the dual norm is at
        least ``1 - tol`` times it.

    Warns
    -----
    ConvergenceWarning
        If `tol` was not reached. The message has both bounds.

    Examples
    --------
    >>> round(dual_norm(np.diag([3.0, 4.0]), "latent"), 6)
    4.0
    """
    tensor = _as_batch(W, sample_shape)
    penalty = _penalty(kind, mode_weights, tensor.shape[FIRST_MODE:], tensor.shape[1])
    return float(_certified(_dual_norm_bounds, penalty, tensor, tol, max_iter)[0])


@single_threaded_blas
def multilinear_rank(W: ArrayLike, *, sample_shape: Sequence[int] | None = None) -> tuple[int, ...]:
    """Return the rank of each mode's unfolding.

    As in the estimators' `ranks_`, singular values below 1e-6 of the largest do not count.

    Parameters
    ----------
    W, sample_shape
        As in `norm`.

    Returns
    -------
    tuple of int
        One rank per mode.

    Examples
    --------
    >>> multilinear_rank(np.stack([np.eye(3), 2 * np.eye(3)]))
    (1, 3, 3)
    """
    unit, _ = _normalised(_as_batch(W, sample_shape))
    return tuple(int(rank(unit, axis)[0]) for axis in range(FIRST_MODE, unit.ndim))


def _norm_bounds(penalty: TraceNorm, units: Floats, tol: float, max_iter: int) -> Bounds:
    if isinstance(penalty, Overlapped) or len(penalty.terms) == 1:
        exact = single_term_norms(penalty, units).sum(axis=0)
        return Bounds(exact, exact)
    return latent_norm(penalty, units, tol, max_iter)


def _dual_norm_bounds(penalty: TraceNorm, units: Floats, tol: float, max_iter: int) -> Bounds:
    if isinstance(penalty, Overlapped):
        return overlapped_dual_norm(penalty, units, tol, max_iter)
    exact = penalty.dual_norm_bound(units)
    return Bounds(exact, exact)


def _certified(
    method: _Method, penalty: TraceNorm, tensors: Floats, tol: float, max_iter: int
) -> Floats:
    """Return the method's upper bounds for a batch, with a warning if any is not within `tol`."""
    tol, max_iter = check_positive("tol", tol, below=1), check_count("max_iter", max_iter)
    units, values = _normalised(tensors)
    nonzero = values > 0
    if nonzero.any():
        bounds = method(penalty, units[nonzero], tol, max_iter)
        if not bounds.within(tol):
            worst = np.argmin(bounds.lower / bounds.upper)
            low, high = values[nonzero][worst] * np.array([bounds.lower, bounds.upper])[:, worst]
            warn(
                f"After max_iter={max_iter} iterations the value is only known to lie between "
                f"{low:.10g} and {high:.10g}, a relative gap of {1 - low / high:.1e} against "
                f"tol={tol:g}. The upper bound is used.",
                ConvergenceWarning,
            )
        values[nonzero] *= bounds.upper
    return values


def _normalised(tensors: Floats) -> tuple[Floats, Floats]:
    """Return tensors of length 1, or zeros, and their lengths, without squaring large entries."""
    peaks = np.abs(tensors).reshape(len(tensors), -1).max(axis=1)
    scaled = ratio(tensors, each(peaks, tensors))
    lengths = length(scaled)
    return ratio(scaled, each(lengths, tensors)), peaks * lengths


def _penalty(kind: str | int, weights: ModeWeights, shape: Shape, n_outputs: int = 1) -> TraceNorm:
    return build_penalty(check_norm(kind, len(shape)), to_host(weights), shape, n_outputs)


def _as_batch(W: ArrayLike, sample_shape: Sequence[int] | None) -> Floats:
    """Return W as `(1, outputs, *sample_shape)`."""
    tensor = check_tensor("W", to_host(W))
    shape = tensor.shape
    if sample_shape is not None:
        shape = check_counts("sample_shape", to_host(sample_shape))
    if shape not in (tensor.shape, tensor.shape[1:]):
        raise ValueError(
            f"W has shape {tensor.shape}, which is not sample_shape={shape}, "
            "with or without a leading axis of outputs."
        )
    return tensor.reshape(1, -1, *shape)
