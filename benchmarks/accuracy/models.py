"""The contenders. Each tunes itself on the training part, with the same inner folds."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyriemann.spatialfilters import CSP
from pyriemann.tangentspace import TangentSpace
from sklearn.base import BaseEstimator
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR
from tensorly.regression import CPRegressor

import multiway
from multiway._data.wrapping import wrap
from multiway._evaluation.baselines import FlatLogistic, FlatRidge, FlatSVM
from multiway._fitting.folds import make_folds
from multiway._fitting.observations import Observations
from multiway._fitting.task import CLASSIFICATION, REGRESSION

AEON_PYTHON = Path(os.environ.get("AEON_VENV", "build/aeon"), "bin", "python")


class Outcome(NamedTuple):
    """One model on one split."""

    predicted: np.ndarray
    log_loss: float = np.nan
    seconds: float = np.nan


def _groups(task, train):
    return None if task.groups is None else task.groups[train]


def _self_tuned(model, task, X, train, test):
    X_train, y_train = X[train], task.y[train]
    start = time.perf_counter()
    model.fit(X_train, y_train, groups=_groups(task, train))
    seconds = time.perf_counter() - start
    predicted = model.predict(X[test])
    if not hasattr(model, "predict_proba"):
        return Outcome(predicted, seconds=seconds)
    is_true_class = task.y[test, None] == np.unique(y_train)
    likelihoods = np.sum(model.predict_proba(X[test]) * is_true_class, axis=1)
    return Outcome(predicted, -np.log(np.maximum(likelihoods, 1e-15)).mean(), seconds)


def _searched(model, grid, task, X, train, test, *, on_indicators=False, n_folds=5):
    """Tune by accuracy or, for a regression on numbers or class indicators, by squared error."""
    y, kind = task.y[train], REGRESSION if task.is_regression else CLASSIFICATION
    observed = Observations.read(wrap(X[train]), y, kind).for_tuning(_groups(task, train), n_folds)
    folds = [(fold.train, fold.validation) for fold in make_folds(n_folds, observed).usable]
    classes = np.unique(y) if on_indicators and not task.is_regression else None
    if classes is not None:
        y = (y[:, None] == classes).astype(float)
    scoring = "neg_mean_squared_error" if on_indicators else "accuracy"
    found = GridSearchCV(model, grid, cv=folds, scoring=scoring).fit(X[train], y).predict(X[test])
    return Outcome(found.ravel() if classes is None else classes[found.argmax(axis=1)])


def ours(name, **parameters):
    def predict(task, *data):
        kind = name.format("Regressor" if task.is_regression else "Classifier")
        return _self_tuned(getattr(multiway, kind)(**parameters), task, *data)

    return predict


def flat(task, *data):
    return _self_tuned(FlatRidge() if task.is_regression else FlatLogistic(), task, *data)


def svm(task, *data):
    return None if task.is_regression else _self_tuned(FlatSVM(), task, *data)


def trees(task, X, train, test):
    kind, count = (ExtraTreesRegressor, 100) if task.is_regression else (ExtraTreesClassifier, 300)
    X = X.reshape(len(X), -1)
    return Outcome(kind(count, random_state=0).fit(X[train], task.y[train]).predict(X[test]))


def rbf_svm(task, X, train, test):
    X = X.reshape(len(X), -1)
    X = (X - X[train].mean(axis=0)) / np.where(X[train].std(axis=0), X[train].std(axis=0), 1)
    # Coordinates in the span of all the samples keep their distances, and are much shorter.
    width, X = 1 / X.shape[1], np.linalg.qr(X.T, mode="r").T
    grid = {"C": np.logspace(-1, 3, 5), "gamma": width * np.logspace(-2, 0.5, 6)}
    if not task.is_regression:
        return _searched(SVC(), grid, task, X, train, test)
    spread = task.y[train].std()
    grid["C"] *= spread
    return _searched(SVR(epsilon=0.1 * spread), grid, task, X, train, test, on_indicators=True)


def minirocket(task, X, train, test):
    if not AEON_PYTHON.exists() or max(X.shape[1:]) < 9:
        return None
    script = Path(__file__).parents[1] / "peers" / "minirocket.py"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "task.npz")
        np.savez(path, X=X, y=task.y, train=train, test=test, is_regression=task.is_regression)
        # -P keeps the script's folder, with the other peers' adapters, off the import path.
        subprocess.run([AEON_PYTHON, "-P", script, path], check=True)
        return Outcome(np.load(path)["predicted"])


def pls(task, X, train, test):
    # Coordinates in the span of the training samples give the same model, much sooner.
    X = X.reshape(len(X), -1) - X[train].reshape(len(train), -1).mean(axis=0)
    X = X @ np.linalg.qr(X[train].T)[0]
    counts = [n for n in (1, 2, 3, 5, 8, 12, 18, 27, 40, 80) if n < 0.7 * min(X[train].shape)]
    model, grid = PLSRegression(scale=False, max_iter=100), {"n_components": counts}
    return _searched(model, grid, task, X, train, test, on_indicators=True)


class _TensorLy(BaseEstimator):
    """TensorLy's CP regression, with the centring and scaling that it leaves to its user."""

    def __init__(self, rank=1, penalty=1.0):
        self.rank = rank
        self.penalty = penalty

    def fit(self, X, y):
        self.mean_, self.shift_ = X.mean(axis=0), y.mean(axis=0)
        self.scale_, self.spread_ = (X - self.mean_).std(), y.std()
        self.model_ = CPRegressor(
            self.rank, tol=1e-3, reg_W=self.penalty, n_iter_max=15, random_state=0, verbose=0
        )
        self.model_.fit((X - self.mean_) / self.scale_, (y - self.shift_) / self.spread_)
        return self

    def predict(self, X):
        return self.model_.predict((X - self.mean_) / self.scale_) * self.spread_ + self.shift_


def tensorly(task, X, train, test):
    n_outputs = 1 if task.is_regression else len(np.unique(task.y))
    ranks = [1, 3] if n_outputs <= 2 else [n_outputs, 2 * n_outputs]
    # Each of its steps solves a dense system of this size, so larger ones would take hours.
    ranks = [rank for rank in ranks if rank * max(X.shape[1:]) <= 600]
    if not ranks:
        return None
    grid = {"rank": ranks, "penalty": [1.0, 10.0, 100.0]}
    return _searched(_TensorLy(), grid, task, X, train, test, on_indicators=True, n_folds=3)


def _bands(task):
    """Return `(samples, bands, channels, channels)` covariances, shrunk as ours are."""
    X = task.X.reshape(len(task.X), -1, *task.X.shape[-2:])
    power = np.trace(X, axis1=2, axis2=3)[..., None, None] / X.shape[-1]
    return 0.9 * X + 0.1 * power * np.eye(X.shape[-1])


class _BandCSP(BaseEstimator):
    def __init__(self, n_filters=4):
        self.n_filters = n_filters

    def fit(self, X, y):
        self.filters_ = [CSP(self.n_filters).fit(band, y) for band in X.swapaxes(0, 1)]
        return self

    def transform(self, X):
        return np.hstack([csp.transform(X[:, band]) for band, csp in enumerate(self.filters_)])


def csp(task, X, train, test):
    if not task.tangent:
        return None
    model = make_pipeline(_BandCSP(), LinearDiscriminantAnalysis("lsqr", shrinkage="auto"))
    return _searched(model, {"_bandcsp__n_filters": [2, 4, 8]}, task, _bands(task), train, test)


def riemann(task, X, train, test):
    if not task.tangent:
        return None
    bands = _bands(task).swapaxes(0, 1)
    X = np.hstack([TangentSpace().fit(band[train]).transform(band) for band in bands])
    return flat(task, X, train, test)


OURS = {
    "default": ours("Tensor{}"),
    "stack": ours("TensorStack{}"),
    "scaled latent": ours("TraceNorm{}CV", norm="scaled_latent"),
}
PEERS = {
    "flat": flat,
    "SVM": svm,
    "PLS": pls,
    "TensorLy": tensorly,
    "CSP + LDA": csp,
    "pyRiemann": riemann,
}
NONLINEAR_PEERS = {"extra trees": trees, "RBF SVM": rbf_svm, "MiniRocket": minirocket}
