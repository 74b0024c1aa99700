"""The regularisation path."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from multiway._base import memory
from multiway._base.parameters import AlphaGrid
from multiway._base.progress import Progress
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Device, Floats, Shape, Values
from multiway._data.axes import Axes
from multiway._data.columns import to_host
from multiway._data.device import device_name
from multiway._data.pairing import pairs_by_id
from multiway._data.wrapping import wrap
from multiway._fitting.convex import MAX_ITER, ConvexModel, ConvexPath
from multiway._fitting.observations import Observations
from multiway._fitting.search import as_trial
from multiway._fitting.targets import ClassWeight, DataTerm

# A path's coefficients may take one part in so many of the memory that is available.
_PARTS = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class TraceNormPath:
    """The fits along a path, from the largest alpha to the smallest.

    Attributes
    ----------
    alphas, objectives, dual_gaps, n_iters : ndarray of shape (n_alphas,)
        The gaps are in the units of the objectives.
    coefs : sequence of ndarray
        Each is shaped like an estimator's `coef_`. If together they would take over an eighth of
        the available memory, they are read-only views of a temporary file.
    intercepts : ndarray of shape (n_alphas,) or (n_alphas, n_outputs)
    covariate_coefs : ndarray
        One `covariate_coef_` per alpha.
    ranks : ndarray of shape (n_alphas, n_modes)
        The rank of the coefficients along each mode.
    component_ranks : ndarray of shape (n_alphas, n_modes) or None
        For latent norms, the rank of each component along its own mode.
    classes : ndarray or None
        For a classification loss, the labels in the order of the outputs.
    axes : tuple of Axis or None
        What each mode means, if X was labelled.

    Examples
    --------
    >>> from multiway import trace_norm_path
    >>> X = np.random.default_rng(0).normal(size=(40, 3, 4))
    >>> path = trace_norm_path(X, X[:, 0, 0], norm="latent", loss="squared", alphas=5)
    >>> path.coefs[-1].shape, bool((path.dual_gaps <= 1e-4 * path.objectives).all())
    ((3, 4), True)
    """

    alphas: Floats
    coefs: Sequence[Floats]
    intercepts: Floats
    covariate_coefs: Floats
    objectives: Floats
    dual_gaps: Floats
    ranks: NDArray[np.int_]
    n_iters: NDArray[np.int_]
    component_ranks: NDArray[np.int_] | None
    classes: Values | None
    axes: Axes | None = None


@memory.explains_device_shortage
@single_threaded_blas
@pairs_by_id
def trace_norm_path(
    X: ArrayLike,
    y: ArrayLike,
    *,
    norm: str | int,
    loss: str,
    alphas: int | ArrayLike = 30,
    eps: float = 1e-3,
    tol: float = 1e-4,
    delta: float | None = None,
    l1_ratio: float = 0.0,
    ridge: float = 0.0,
    low_rank_outputs: bool = False,
    mode_weights: Sequence[float | None] | None = None,
    fit_intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    covariates: object = None,
    offset: object = None,
    class_weight: ClassWeight = None,
    solver: str = "auto",
    max_iter: int = MAX_ITER,
    device: Device = None,
    verbose: int = 0,
) -> TraceNormPath:
    """Minimise `sum_i w_i loss(y_i, <W, X_i> + b) + alpha * norm(W)` for many alphas.

    Each fit starts from the ones before, so a path costs far less than its fits would apart.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_0, ..., n_{K-1})
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
    loss : {"squared", "huber", "poisson", "logistic", "hinge"}
        With more than two classes, "logistic" is the multinomial loss.
    alphas : int or array-like, default=30
        A count, for a geometric grid from `alpha_max` to `eps * alpha_max`, or the values, which
        are sorted from largest to smallest.
    eps : float, default=1e-3
    sample_weight : array-like of shape (n_samples,), optional
    covariates : array-like or data frame of shape (n_samples, n_covariates), optional
    offset : array-like of shape (n_samples,), optional
    **others
        As in `TraceNormRegressor` and `TraceNormClassifier`.

    Returns
    -------
    TraceNormPath

    Examples
    --------
    >>> from multiway.datasets import make_low_rank_regression
    >>> X, y, _ = make_low_rank_regression(200, shape=(8, 9), ranks=(2, 2), random_state=0)
    >>> path = trace_norm_path(X, y, norm=0, loss="squared", alphas=3, eps=0.02)
    >>> path.ranks[:2].tolist()
    [[0, 0], [2, 2]]
    """
    model = ConvexModel(
        term=DataTerm.of(loss, None, fit_intercept, delta, to_host(class_weight)),
        norm=norm,
        l1_ratio=l1_ratio,
        ridge=ridge,
        low_rank_outputs=low_rank_outputs,
        mode_weights=to_host(mode_weights),
        solver=solver,
        tol=tol,
        max_iter=max_iter,
        device=device_name(device),
    )
    wanted = AlphaGrid.of(to_host(alphas), eps)
    observed = Observations.read(
        wrap(X),
        y,
        model.term.task,
        sample_weight=sample_weight,
        covariates=covariates,
        offset=offset,
    )
    data = model.prepare(observed)
    path = ConvexPath(model, data)
    grid = wanted.values(path.alpha_max)
    data.warn_if_degenerate()

    rows: list[dict[str, Any]] = []

    def solved_coefs() -> Iterator[Floats]:
        """Yield each alpha's coefficients, and keep the rest of its fit in `rows`."""
        trials = []
        with Progress(len(grid), "Path", show=bool(verbose)) as progress:
            for alpha, solution in zip(grid, path.solve(path.whole, grid), strict=True):
                row = path.as_fit(solution, alpha).attributes()
                yield row.pop("coef_")
                rows.append(row)
                trials.append(as_trial(solution))
                progress.advance()
        path.warn_unconverged(trials)

    def column(name: str) -> Any:
        return np.array([row[name] for row in rows]) if name in rows[0] else None

    outputs = (data.n_outputs,) if data.n_outputs > 1 else ()
    coefs = _stored(solved_coefs(), (len(grid), *outputs, *data.design.sample_shape))
    return TraceNormPath(
        alphas=np.array(grid),
        coefs=coefs,
        intercepts=column("intercept_"),
        covariate_coefs=column("covariate_coef_"),
        objectives=column("objective_"),
        dual_gaps=column("dual_gap_"),
        ranks=column("ranks_"),
        n_iters=column("n_iter_"),
        component_ranks=column("component_ranks_"),
        classes=data.classes,
        axes=observed.X.labelling.axes,
    )


def _stored(arrays: Iterable[Floats], shape: Shape) -> Sequence[Floats]:
    """Keep arrays that stack to this shape; if memory is short, in a file that goes with them."""
    if memory.fits(_PARTS * 8 * math.prod(shape)):
        return tuple(arrays)
    with tempfile.TemporaryFile() as file:
        for array in arrays:
            array.tofile(file)
        return tuple(np.asarray(np.memmap(file, np.float64, "r", shape=shape)))
