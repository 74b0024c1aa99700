"""Putting y and the other columns in the order of X, if they come with ids, as pandas' do."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from multiway._data.ids import Side, pair_by_id
from multiway._data.labelled import is_from, sample_columns
from multiway._data.multiblock import is_dict_of_blocks, join_blocks

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_COLUMNS = (
    "y",
    "predictions",
    "scores",
    "sample_weight",
    "groups",
    "within",
    "covariates",
    "offset",
)


def pairs_by_id(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Give a function its `_COLUMNS` in the order of its X, or else of the first that has ids."""
    signature = inspect.signature(function)

    @wraps(function)
    def paired(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        has_dict = any(map(is_dict_of_blocks, (*arguments, keywords.get("X"))))
        if not (has_dict or any(map(_may_have_ids, (*arguments, *keywords.values())))):
            return function(*arguments, **keywords)
        call = signature.bind(*arguments, **keywords)
        given = call.arguments
        if is_dict_of_blocks(given.get("X")):
            given["X"] = _joined(given)
        sides = (Side(name, sample_columns(given.get(name))) for name in ("X", *_COLUMNS))
        samples = next((side for side in sides if side.columns), None)
        for name in _COLUMNS:
            if samples is not None and name in given and name != samples.name:
                given[name] = _in_order(samples, name, given[name])
        return function(*call.args, **call.kwargs)

    return paired


def _joined(given: Mapping[str, Any]) -> Any:
    """Join the blocks of X. If none has all the samples, only ids can tell their order."""
    X = join_blocks(given["X"])
    if len(X) > max(map(len, given["X"].values())):
        for name in _COLUMNS:
            column = given.get(name)
            if not (column is None or isinstance(column, str) or _may_have_ids(column)):
                raise ValueError(
                    f"No block of X has all the {len(X)} samples, so they have no one order. Give "
                    f"{name} with their ids, as a pandas Series or a DataArray."
                )
    return X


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
