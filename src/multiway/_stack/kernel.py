"""The kernel view: ridge regression on how alike a sample is to training samples.

Samples are compared in each of the other views, by the entries on which that view's model relies.
Each fold takes those from its own fits, so that its held-out predictions stay honest.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from multiway._base.scikit import BaseEstimator, TransformerMixin
from multiway._base.types import Floats, Indices
from multiway._data.wrapping import aligned, wrap
from multiway._design.mapped import HeldDesign
from multiway._estimators.pipelines import transformed
from multiway._fitting.blend.centred import CentredData
from multiway._fitting.blend.members import Member
from multiway._fitting.blend.model import Blend
from multiway._fitting.blend.search import Searched
from multiway._fitting.blend.target import Method
from multiway._solvers.priors.features import feature_maker
from multiway._solvers.priors.geometry import Geometry

MOST_LANDMARKS = 500
"""Samples are compared with at most so many training samples."""
_MOST_ENTRIES = 500
# An entry's value is squashed beyond this many standard deviations, so that no wild one decides.
_SQUASH = 1.35
# This keeps the landmarks' kernel invertible, although its distances are float32.
_JITTER = 1e-4


class Similarities(TransformerMixin, BaseEstimator):
    """Maps a sample to its similarity with each landmark. A stack fits it, and nothing else can.

    `metrics_` holds, for each view, the "steps" that compute it and what `_metric` returns. That
    includes some entries of the landmarks, which are training samples.
    """

    metrics_: dict[str, dict[str, Any]]
    axes_: Any

    def transform(self, X: Any) -> Any:
        """Return `(n_samples, n_landmarks)` similarities."""
        X = aligned(X, self.axes_)
        views = {name: transformed(metric["steps"], X) for name, metric in self.metrics_.items()}
        return self.of_views(views)

    def of_views(self, views: Mapping[str, Any]) -> Any:
        """Do the same for samples whose views are at hand."""
        kernel = 0.0
        for name, metric in self.metrics_.items():
            points = _points(wrap(views[name]).loaded(), metric)
            kernel += metric["share"] * _kernel(
                _distances(points, metric["landmarks"]), metric["width"]
            )
        return kernel


def search_kernel(
    model: Blend, views: Mapping[str, Searched], shares: Mapping[str, float], landmarks: Indices
) -> tuple[Searched, dict[str, dict[str, Any]]]:
    """Return the fit to the similarities, and their `metrics_`.

    The views have the same samples and folds. `landmarks` counts among the samples with weight.
    """
    first = next(iter(views.values()))
    kernels = np.zeros((len(first.held.folds) + 1, len(first.centred.copies), len(landmarks)))
    metrics = {}
    for name, searched in views.items():
        centred = searched.centred
        X = centred.data.observed.X.loaded()
        means, spreads, relevances = _relevances(searched)
        for kernel, relevance in zip(kernels, relevances, strict=True):
            metric = _metric(means, spreads, relevance)
            points = _points(X, metric)
            distances = _distances(points, points[landmarks])
            width = float(np.median(distances[landmarks])) or float(distances.max()) or 1.0
            kernel += shares[name] * _kernel(distances, width)
        # The last relevance is that of the fit to all the samples.
        metrics[name] = metric | {
            "landmarks": points[landmarks],
            "width": width,
            "share": shares[name],
        }
    return _ridge(model, first, kernels, landmarks), metrics


def _relevances(searched: Searched) -> tuple[Floats, Floats, Floats]:
    """Return the entries' means and spreads, and how much each adds in each fold and in all."""
    centred, data = searched.centred, searched.centred.data
    scales = data.entry_scales.ravel()
    spreads = np.sqrt(data.entry_variances).ravel() * (centred.factors.ravel() > 0)
    on_folds = np.linalg.norm(searched.fold_coefs, axis=1) * centred.factors
    on_all = np.linalg.norm(searched.fit.coef.reshape(-1, len(spreads)), axis=0) * scales
    relevances = np.vstack([on_folds.reshape(len(on_folds), -1), on_all]) * spreads
    return np.ravel(data.design.centre) * scales, spreads * scales, relevances


def _metric(means: Floats, spreads: Floats, relevance: Floats) -> dict[str, Any]:
    """Return the most relevant "entries", with their "means", "spreads" and "weights"."""
    count = min(_MOST_ENTRIES, int(np.count_nonzero(relevance)))
    entries = np.sort(np.argpartition(-relevance, count - 1)[:count])
    weights = relevance[entries] / (relevance.max() or 1.0)
    return {
        "entries": entries,
        "means": means[entries],
        "spreads": spreads[entries],
        "weights": weights,
    }


def _points(X: Floats, metric: Mapping[str, Any]) -> Floats:
    chosen = X.reshape(len(X), -1).take(metric["entries"], axis=1) - metric["means"]
    chosen /= _SQUASH * metric["spreads"]
    return np.asarray(np.tanh(chosen, out=chosen) * metric["weights"])


def _distances(points: Floats, landmarks: Floats) -> Floats:
    """Return the squared distances."""
    squares = np.vecdot(points, points)[:, None] + np.vecdot(landmarks, landmarks)
    distances = squares - 2 * points @ landmarks.T
    # A root would blow up the rounding in the distance between equal samples.
    return np.asarray(distances * (distances > 1e-12 * squares))


def _kernel(distances: Floats, width: float) -> Floats:
    """Average a wide and a narrow Gaussian kernel and a Laplace kernel, so no width is tuned."""
    wide = np.exp(distances / (-2 * width))
    return np.asarray((wide + np.square(np.square(wide)) + np.exp(-np.sqrt(distances / width))) / 3)


def _ridge(model: Blend, like: Searched, kernels: Floats, landmarks: Indices) -> Searched:
    """Tune on each fold's kernel, and fit to the last one, in Nystroem's coordinates."""
    jitter = _JITTER * np.eye(len(landmarks))
    roots = [np.linalg.cholesky(kernel[landmarks] + jitter) for kernel in kernels]
    *by_fold, whole = (
        np.ascontiguousarray(solve_triangular(root, kernel.T, lower=True, check_finite=False).T)
        for root, kernel in zip(roots, kernels, strict=True)
    )
    centred = CentredData(replace(like.centred.data.observed, X=wrap(whole)), model)
    fitter, held = centred.fitter, like.held
    features = [
        feature_maker(HeldDesign(X), ())(fold)
        for X, fold in zip(by_fold, held.training, strict=True)
    ]
    method = fitter.target.methods[0]
    tuned = fitter.tune(features, held, Method.LEAST_SQUARES)
    if method is not Method.LEAST_SQUARES:
        tuned = fitter.tune(features, held, method, tuned)
    pairs = zip(tuned.features, tuned.fits, strict=True)
    z = tuned.gain * held.gather([fitter.predictor(fold, method, fit).z for fold, fit in pairs])
    member = Member(Geometry.plain(1), method=method, gain=tuned.gain).followed_by(tuned.alpha)
    row = member.as_row() | {"score": -tuned.loss, "weight": 1.0}
    fit = replace(model, blend=[row], rank_limits=(len(landmarks),)).fit_centred(centred)
    coef = solve_triangular(roots[-1], fit.coef.T, lower=True, trans="T").T
    # It has no entries that could be read, and so claims no lead of its own.
    return replace(like, fit=replace(fit, coef=np.ascontiguousarray(coef)), z=z, lead=0.0)
