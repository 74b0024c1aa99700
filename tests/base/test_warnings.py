"""The library's warnings are told apart by their classes."""

import pickle

import numpy as np
import pytest
from sklearn import exceptions

from multiway import MultiwayWarning, TensorRegressor, TraceNormRegressor
from multiway._base import warnings
from multiway._base.scikit import ConvergenceWarning
from multiway.preprocessing import TensorImputer

X, NOISE = np.split(np.random.default_rng(0).normal(size=(40, 4, 4)), [3], axis=1)
Y = X[:, 0, 0]


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (ConvergenceWarning, lambda: TraceNormRegressor(max_iter=1, tol=1e-12).fit(X, Y)),
        (warnings.NoSignalWarning, lambda: TensorRegressor().fit(X, NOISE[:, 0, 0])),
        (warnings.FarSamplesWarning, lambda: TraceNormRegressor().fit(X, Y).predict(1e6 * X)),
        (warnings.UnevenTargetsWarning, lambda: TraceNormRegressor().fit(X, np.c_[Y, 99 * Y])),
        (warnings.EmptySampleWarning, lambda: TensorImputer().fit(X).transform(X[:1] * np.nan)),
    ],
)
def test_a_warning_has_its_class_and_a_wording_without_numbers(kind, call):
    with warnings.recorded() as caught:
        call()
    (warning,) = pickle.loads(pickle.dumps(caught))
    assert type(warning) is kind
    assert isinstance(warning, MultiwayWarning)
    assert str(warning) == str(caught[0]) != warning.brief
    assert not any(map(str.isdigit, warning.brief))


def test_any_other_warning_is_its_own_brief():
    with pytest.warns(MultiwayWarning) as caught:
        warnings.warn("Two folds are left out.")
    assert caught[0].message.brief == "Two folds are left out."


def test_scikit_learns_filters_catch_a_convergence_warning():
    with pytest.warns(exceptions.ConvergenceWarning):
        TraceNormRegressor(max_iter=1, tol=1e-12).fit(X, Y)
