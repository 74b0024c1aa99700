"""Which entries, and which slices of each mode, are related to the target."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multiway._data.axes import Axis
from multiway._data.where import label_text, run_text, runs_of
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.formatting import LEVEL
from multiway._report.record import Finding
from multiway.inspection import Significance, significance
from multiway.inspection._model import model_axes
from multiway.inspection._significance import tested_samples

# Each test of so many entries takes longer than a fit, and a mode without a name tells little.
_LARGE = 100_000
_MOST_SLICES, _MOST_ENTRIES = 16, 5


def find(model: BaseEstimator, X: Any, y: Any, **design: Any) -> list[Significance]:
    """Test each mode's slices, and then the entries."""
    estimator = unwrap(model)[1]
    axes, shape = model_axes(model), estimator.sample_shape_
    # The slices of a vector are its entries, and a plane of voxels is no region of the brain.
    modes = [
        k for k, n in enumerate(shape) if 1 < n < math.prod(shape) and axes[k].direction is None
    ]
    if math.prod(shape) > _LARGE:
        modes = [k for k in modes if axes[k].name]
    tests: list[Significance] = []
    # Transforming once serves all the tests.
    samples, notes = tested_samples(model, X, design.get("groups"))
    for mode in [*modes, None]:
        test = significance(estimator, samples.unwrapped(), y, mode=mode, **design)
        test = replace(test, notes=(*test.notes, *notes))
        # The two sides of a symmetric matrix give one test.
        if not any(_is_same(test, other) for other in tests):
            tests.append(replace(test, axes=axes if mode is None else (axes[mode],)))
    return tests


def _is_same(first: Significance, second: Significance) -> bool:
    one, other = np.asarray(first.statistic), np.asarray(second.statistic)
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-4, atol=1e-3)


def finding_of(test: Significance, mode_names: list[str], target: str | None = None) -> Finding:
    """Return how many slices or entries pass, and which."""
    passed = test.tested & (np.asarray(test.p_values) <= LEVEL)
    most, statistic = _MOST_ENTRIES if passed.ndim > 1 else _MOST_SLICES, np.asarray(test.statistic)
    order = np.argsort(-np.abs(statistic[passed]), kind="stable")[: most + 1]
    form = "({})" if passed.ndim > 1 else "{}"
    which = by_strength = [
        form.format(", ".join(map(_label, test.axes, place)))
        for place in np.argwhere(passed)[order]
    ]
    if passed.ndim == 1 and (test.axes[0].is_numeric or test.axes[0].labels is None):
        runs = runs_of(passed)[: most + 1]
        which = [_with_unit(run_text(test.axes[0], *run), test.axes[0]) for run in runs]
    is_signed = passed.any() and test.statistic_name == "t"
    return Finding(
        mode=None if test.mode is None else mode_names[test.mode],
        target=target,
        n_tested=int(test.tested.sum()),
        n_significant=int(passed.sum()),
        significant=which[:most],
        is_complete=len(which) <= most,
        strongest=by_strength[0] if by_strength else None,
        is_by_index=all(axis.labels is None for axis in test.axes),
        is_higher=bool(statistic[passed][order[0]] > 0) if is_signed else None,
        n_permutations=test.n_permutations,
        against=test.against,
        smallest_p=test.smallest_p,
        notes=list(test.notes),
        n_subjects=len(test.by_subject),
        subjects=test.subjects,
        across_subjects=test.across_subjects,
    )


def _label(axis: Axis, index: int) -> str:
    return _with_unit(label_text(axis, index), axis)


def _with_unit(text: str, axis: Axis) -> str:
    return f"{text} {axis.unit}" if axis.unit and axis.is_numeric else text
