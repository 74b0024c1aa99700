"""Bounds on the excess risk of trace-norm models (Wimalawarne, Tomioka and Sugiyama 2016).

Use them to rank norms. As numbers they are loose: estimate a model's error by cross-validation.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from multiway._algebra.arrays import row_blocks
from multiway._base.parameters import check_count, check_counts, check_flag, check_positive
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Shape
from multiway._data.columns import to_host
from multiway._data.wrapping import in_memory, wrap
from multiway._objective.named_norms import FIRST_MODE, NORMS, ModeWeights
from multiway._objective.penalties import Overlapped
from multiway.norms import _certified, _dual_norm_bounds, _penalty

__all__ = ["excess_risk_bound", "rademacher_complexity", "recommend_norm"]

# Draws are solved together up to this many entries, beyond which they would leave the cache.
_BATCH_ENTRIES = 2**14
_DRAW_TOL = 1e-3
_DRAW_MAX_ITER = 1000


def excess_risk_bound(
    shape: Sequence[int],
    ranks: Sequence[int],
    n_samples: int,
    *,
    norm: str | int = "scaled_latent",
    mode_weights: Sequence[float | None] | None = None,
    coef_norm: float = 1.0,
    lipschitz: float = 1.0,
    loss_range: float = 1.0,
    confidence: float = 0.95,
    sharp: bool = False,
) -> float:
    """Bound the excess risk of the best fit in a ball of the norm: Theorems 1-3 and equation 17.

    For m samples with independent standard normal entries, one output and no intercept::

        2 * lipschitz * coef_norm * radius * width / sqrt(m)
            + 2 * loss_range * sqrt(log(2 / (1 - confidence)) / (2 m))

    With mode weights ``c_k``, N entries and ``g_k = (sqrt(n_k) + sqrt(N / n_k)) / c_k``:

    ==========  =========================  ============================================
    norms       radius                     width
    ==========  =========================  ============================================
    overlapped  ``sum_k c_k sqrt(r_k)``    ``min_k g_k``
    latent      ``min_k c_k sqrt(r_k)``    ``max_k g_k + sqrt(2 log K) / min_k c_k``
    ==========  =========================  ============================================

    As in the estimators, modes of size 1 have no term and a matrix has only one.

    Parameters
    ----------
    shape : sequence of int
        The sizes ``n_k`` of a sample's modes.
    ranks : sequence of int
        The true coefficient's multilinear rank ``r_k``, or upper bounds on it.
    n_samples : int
        The number m of training samples.
    norm : str or int, default="scaled_latent"
        A norm's name or a single mode, as in the estimators.
    mode_weights : sequence of float or None, optional
        Your own ``c_k``, one per mode. None leaves a mode out.
    coef_norm : float, default=1.0
        A bound on the true coefficient's Frobenius norm.
    lipschitz : float, default=1.0
        The loss's Lipschitz constant: 1 for the logistic and hinge losses, and the largest
        residual for the squared loss.
    loss_range : float, default=1.0
        The length of an interval that holds every loss. 0 leaves the first term alone.
    confidence : float, default=0.95
        The probability, over training sets, with which the bound holds.
    sharp : bool, default=False
        Replace the paper's overlapped width by ``1 / sum_k (1 / g_k)``, which is also valid and
        up to K times smaller. Use it to compare an overlapped norm with a latent one.

    Returns
    -------
    float
        The bound, in the units of the loss.

    Notes
    -----
    The paper leaves its constants open. `c1` is 2, from its Lemma 1. `c2` is `2 * loss_range`: the
    lemma's proof has two deviation terms and keeps one. `C` is 1: an operator norm is 1-Lipschitz
    in the entries, so the largest of K exceeds the largest mean by at most `sqrt(2 log K)` on
    average. In Theorem 3 it is `max_k sqrt(n_k)`, since the dual norm scales the deviations too;
    the paper omits this factor.

    With normal samples no loss is bounded, so the bound is strict only for a loss that is clipped
    to `loss_range`.

    Examples
    --------
    >>> for norm in "latent", "scaled_latent":
    ...     print(round(excess_risk_bound((4, 10, 10), (3, 4, 8), 500, norm=norm, loss_range=0), 2))
    2.09
    1.96
    """
    shape, ranks = _check_structure(shape, ranks)
    n_samples = check_count("n_samples", n_samples)
    scale = check_positive("lipschitz", lipschitz) * check_positive("coef_norm", coef_norm)
    if loss_range != 0:
        loss_range = check_positive("loss_range", loss_range, why=" It may also be 0.")
    failure = 1 - check_positive("confidence", confidence, below=1)
    complexity = _complexity(shape, ranks, norm, mode_weights, check_flag("sharp", sharp))
    deviation = loss_range * math.sqrt(math.log(2 / failure) / 2)
    return 2 * (scale * complexity + deviation) / math.sqrt(n_samples)


@single_threaded_blas
def rademacher_complexity(
    X: ArrayLike,
    *,
    norm: str | int = "scaled_latent",
    mode_weights: Sequence[float | None] | None = None,
    n_draws: int = 100,
    random_state: int | np.random.RandomState | None = 0,
) -> float:
    """Estimate the Rademacher complexity of a norm's unit ball on your own samples.

    This is the mean of ``dual_norm(sum_i s_i X_i) / m`` over random signs ``s_i``. The first term
    of Lemma 1 is ``2 * lipschitz * radius`` times it, for a ball of that radius. Norms have
    different scales, so multiply each by the coefficient's norm before you compare them.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_0, ..., n_{K-1})
        The samples, used as given. For a model with an intercept, subtract their mean.
    norm : str or int, default="scaled_latent"
        A norm's name or a single mode, as in the estimators.
    mode_weights : sequence of float or None, optional
        Your own ``c_k``, one per mode. None leaves a mode out.
    n_draws : int, default=100
        The number of sign vectors. Overlapped dual norms are solved to a relative 1e-3 for each.
    random_state : int or RandomState, default=0
        Seeds the signs.

    Returns
    -------
    float
        The estimate, in the units of X.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 4, 5))
    >>> round(rademacher_complexity(X, norm=0), 1)
    0.3
    """
    samples = in_memory(wrap(X)).loaded()
    shape = samples.shape[1:]
    penalty = _penalty(norm, mode_weights, shape)
    n_draws = check_count("n_draws", n_draws)
    random = check_random_state(random_state)
    rows = samples.reshape(len(samples), -1).astype(np.float64, copy=False)
    total = 0.0
    for draws in row_blocks(n_draws, rows.shape[1], _BATCH_ENTRIES):
        signs = random.choice([-1.0, 1.0], size=(draws.stop - draws.start, len(rows)))
        means = (signs / len(rows) @ rows).reshape(-1, 1, *shape)
        total += _certified(_dual_norm_bounds, penalty, means, _DRAW_TOL, _DRAW_MAX_ITER).sum()
    return float(total / n_draws)


def recommend_norm(shape: Sequence[int], ranks: Sequence[int]) -> str:
    """Return the named norm with the least ``excess_risk_bound(..., sharp=True)``.

    The order does not depend on the sample size or the loss. It assumes independent entries of
    equal variance; when you have data, cross-validate with ``norm="auto"``.

    Parameters
    ----------
    shape : sequence of int
        The sizes of a sample's modes.
    ranks : sequence of int
        The multilinear rank that you expect of the coefficient.

    Returns
    -------
    str
        A value for the estimators' `norm`. Ties go to the first of "scaled_latent", "latent",
        "scaled_overlapped" and "overlapped".

    Examples
    --------
    >>> recommend_norm((4, 10, 10), (3, 4, 8))
    'scaled_latent'
    """
    shape, ranks = _check_structure(shape, ranks)
    bounds = {name: _complexity(shape, ranks, name, None, sharp=True) for name in NORMS}
    return next(name for name in NORMS if math.isclose(bounds[name], min(bounds.values())))


def _complexity(
    shape: Shape, ranks: tuple[int, ...], norm: str | int, mode_weights: ModeWeights, sharp: bool
) -> float:
    """Bound the norm of a unit tensor of these ranks, times the mean dual norm of normal noise."""
    penalty = _penalty(norm, mode_weights, shape)
    weights = {term.axis - FIRST_MODE: term.weight for term in penalty.terms}
    size = math.prod(shape)
    radii = [c * math.sqrt(ranks[k]) for k, c in weights.items()]
    widths = [(math.sqrt(shape[k]) + math.sqrt(size / shape[k])) / c for k, c in weights.items()]
    if isinstance(penalty, Overlapped):
        return sum(radii) * (1 / sum(1 / width for width in widths) if sharp else min(widths))
    return min(radii) * (max(widths) + math.sqrt(2 * math.log(len(radii))) / min(weights.values()))


def _check_structure(shape: Sequence[int], ranks: Sequence[int]) -> tuple[Shape, tuple[int, ...]]:
    shape, ranks = check_counts("shape", to_host(shape)), check_counts("ranks", to_host(ranks))
    if len(ranks) != len(shape):
        raise ValueError(f"ranks needs one value per mode of shape {shape}; got {ranks}.")
    for mode, (rank, size) in enumerate(zip(ranks, shape, strict=True)):
        if rank > size:
            raise ValueError(f"Mode {mode} has size {size}, so its rank cannot be {rank}.")
    # No rank can exceed the product of the others.
    return shape, tuple(min(rank, math.prod(ranks) // rank) for rank in ranks)
