"""Shortcuts to the library, for tests."""

import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import multiway
from multiway._data.wrapping import wrap
from multiway._fitting.observations import Observations
from multiway._fitting.task import CLASSIFICATION, REGRESSION


def is_classification(task):
    return task in ("logistic", "multinomial")


def estimator(task, *args, family="TraceNorm", cross_validated=False, **kwargs):
    name = family + ("Classifier" if is_classification(task) else "Regressor")
    return getattr(multiway, name + "CV" * cross_validated)(*args, **kwargs)


def observations(task, X, y):
    kind = CLASSIFICATION if is_classification(task) else REGRESSION
    return Observations.read(wrap(X), y, kind)


def path(task, X, y, **kwargs):
    loss = "logistic" if is_classification(task) else "squared"
    return multiway.trace_norm_path(X, y, loss=loss, **{"norm": "scaled_latent"} | kwargs)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def every_value(**axes):
    """Parametrize by the fewest cases that use each value of each axis: for unrelated options."""
    n_cases = max(len(values) for values in axes.values())
    cases = zip(*(itertools.cycle(values) for values in axes.values()), strict=True)
    return pytest.mark.parametrize(list(axes), list(itertools.islice(cases, n_cases)))


def every_pair(**axes):
    """Parametrize by few cases, in which each value meets each value of every other axis."""
    values = [list(each) for each in axes.values()]
    pairs_of = {
        case: set(itertools.combinations(enumerate(case), 2))
        for case in itertools.product(*(range(len(each)) for each in values))
    }
    unmet, cases = set().union(*pairs_of.values()), []
    while unmet:
        best = max(pairs_of, key=lambda case: len(pairs_of[case] & unmet))
        unmet -= pairs_of[best]
        cases.append([each[index] for each, index in zip(values, best, strict=True)])
    return pytest.mark.parametrize(list(axes), cases)


def real_data(name):
    file = Path(os.environ.get("MULTIWAY_DATA", ""), name)
    if not file.exists():
        pytest.skip(f"MULTIWAY_DATA does not name a folder with {name}")
    return file


def assert_close(actual, expected, share):
    """Compare relative to the largest entry."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())
