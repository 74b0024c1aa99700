"""Putting y and the other columns in the order of X, if they come with ids, as pandas' do."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from multiway._data.ids import Side, pair_by_id
from multiway._data.labelled import is_from, sample_columns

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_COLUMNS = ("y", "predictions", "scores", "sample_weight", "groups", "within", "covariates")


def pairs_by_id(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Give a function its `_COLUMNS` in the order of its X, or else of the first that has ids."""
    signature = inspect.signature(function)

    @wraps(function)
    def paired(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        if not any(map(_may_have_ids, (*arguments, *keywords.values()))):
            return function(*arguments, **keywords)
        call = signature.bind(*arguments, **keywords)
        given = call.arguments
        sides = (Side(name, sample_columns(given.get(name))) for name in ("X", *_COLUMNS))
        samples = next((side for side in sides if side.columns), None)
        for name in _COLUMNS:
            if samples is not None and name in given and name != samples.name:
                given[name] = _in_order(samples, name, given[name])
        return function(*call.args, **call.kwargs)

    return paired


def _may_have_ids(values: object) -> bool:
    if isinstance(values, Mapping):
        return any(map(_may_have_ids, values.values()))
    return is_from(values, "pandas") or is_from(values, "xarray")


def _in_order(samples: Side, name: str, values: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: _in_order(samples, f"{name}[{key!r}]", each) for key, each in values.items()}
    ids = sample_columns(values) if _may_have_ids(values) else {}
    if all(np.array_equal(column, samples.columns.get(title, ())) for title, column in ids.items()):
        return values
    # Rows with one id can stand for each other only if their values are the same too.
    cells = np.array(list(map(hash, map(tuple, np.asarray(values).reshape(len(values), -1)))))
    table = Side(name, {**ids, "": cells})
    pairing = pair_by_id(samples, table, f"give {name}.to_numpy()")
    if pairing is None:
        return values
    return values.iloc[pairing.rows] if is_from(values, "pandas") else values[pairing.rows]
