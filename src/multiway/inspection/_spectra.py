"""Singular values and vectors along each mode."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from multiway._algebra.arrays import ratio
from multiway._algebra.maps import leading_signs
from multiway._algebra.spectral import RANK_TOLERANCE
from multiway._algebra.tensors import unfold
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats
from multiway._data.axes import Axis
from multiway._estimators.linear import LinearModel
from multiway._estimators.pipelines import fitted_ranks, has_component
from multiway.inspection._model import final_estimator, model_axes, with_output_axis
from multiway.inspection._scales import Scales, weight_scales


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModeSpectrum:
    """What a model uses of one mode of the samples.

    Attributes
    ----------
    mode : int
    values : ndarray of shape (n_values,)
        All singular values of the mode's unfolding, the largest first.
    vectors : ndarray of shape (n_k, rank)
        Orthonormal columns, one for each of the first `rank` values. The entry of largest
        magnitude in each is positive.
    rank : int
        The model's own rank along this mode. For CP and Tucker models, the number of values above
        1e-6 of the largest.
    axis : Axis
        The mode's name, and the labels of the vectors' rows, as far as they are known.

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> from multiway.inspection import mode_spectra
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> rows = mode_spectra(model)[0]
    >>> rows.values.shape, rows.vectors.shape
    ((3,), (3, 1))
    """

    mode: int
    values: Floats
    vectors: Floats
    rank: int
    axis: Axis = field(default_factory=Axis)

    def __repr__(self) -> str:
        shown = [f"{value:.3g}" for value in self.values[: min(self.rank, 6)]]
        values = ", ".join(shown + ["..."] * (len(shown) < len(self.values)))
        name = f" ({self.axis.name})" if self.axis.name else ""
        return f"ModeSpectrum(mode={self.mode}{name}, rank={self.rank}, values=[{values}])"


@single_threaded_blas
def mode_spectra(model: Any, *, X: object = None) -> tuple[ModeSpectrum, ...]:
    """Return the singular values and vectors of the coefficients along each mode.

    With several outputs, each unfolding spans them all. For a latent norm, each mode's spectrum
    is that of its own component, so a mode that the fit left unused has rank 0, values that are
    all zero, and vectors of shape `(n_k, 0)`. Matrices with one output are the exception: their
    two unfoldings are transposes, so both modes show the singular vectors of `coef_`. The
    components that `low_rank_outputs` adds to a latent norm belong to no mode, and are left out.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
        The vectors are in the coordinates of the estimator's input.
    X : array-like, optional
        Samples as the model's `fit` took them. If their slices differ in scale, the weights are
        first taken per standard deviation, as in `plot.factors`.

    Returns
    -------
    tuple of ModeSpectrum
        One for each mode of a sample.

    See Also
    --------
    mode_patterns : What the vectors respond to in the data.

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> [spectrum.rank for spectrum in mode_spectra(model)]
    [1, 1]
    """
    estimator = final_estimator(model)
    scales = None if X is None else weight_scales(model, X)
    return tuple(
        replace(mode_spectrum(estimator, mode, scales), axis=axis)
        for mode, axis in enumerate(model_axes(model))
    )


def mode_spectrum(estimator: LinearModel, mode: int, scales: Scales | None) -> ModeSpectrum:
    """Decompose one mode."""
    tensor = mode_tensor(estimator, mode)
    if scales is not None:
        tensor = scales.for_factors(tensor)
    matrix = unfold(tensor[np.newaxis], mode + 2)[0]
    # A wide matrix has the left vectors of its triangular factor, which is far smaller.
    triangle = np.asarray(np.linalg.qr(matrix.T, mode="r"))
    vectors, values, _ = np.linalg.svd(triangle.T, full_matrices=False)
    rank = int(np.count_nonzero(values > RANK_TOLERANCE * values[0]))
    ranks = fitted_ranks(estimator) if hasattr(estimator, "ranks_") else ()
    if ranks:
        # Prefer the fit's own count, which allows for its solver's error and for the slices' units.
        rank = min(ranks[mode], int(np.count_nonzero(values)))
    vectors = vectors[:, :rank]
    signed = vectors * leading_signs(vectors)
    return ModeSpectrum(mode=mode, values=np.abs(values), vectors=signed, rank=rank)


def cp_terms(estimator: LinearModel, scales: Scales) -> tuple[Floats, list[Floats]]:
    """Return a CP model's `weights_` and `factors_`, per SD if the scales say so."""
    weights, factors = estimator.weights_, list(estimator.factors_)
    if not (scales.per_sd and scales.slices):
        return weights, factors
    # The factor of any outputs comes first.
    for mode in range(-len(estimator.sample_shape_), 0):
        scaled = factors[mode] * scales.along(mode)
        lengths = np.linalg.norm(scaled, axis=0)
        weights, factors[mode] = weights * lengths, ratio(scaled, lengths)
    order = np.argsort(-weights, kind="stable")
    return weights[order], [factor[:, order] for factor in factors]


def mode_tensor(estimator: LinearModel, mode: int) -> Floats:
    """Return the `(n_outputs, *sample_shape)` tensor whose spectrum describes a mode."""
    tensor = estimator.components_[mode] if has_component(estimator, mode) else estimator.coef_
    return with_output_axis(tensor, estimator)
