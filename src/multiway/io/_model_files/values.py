"""Estimators and their state as JSON and plain arrays, and back."""

from __future__ import annotations

import importlib
import inspect
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from multiway._data.axes import Axis
from multiway._data.columns import to_host
from multiway._estimators.pipelines import ExtendedPipeline, Prefixed, chained

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_DESCRIBED = ("cv", "scoring", "device")
_PIPELINES = {Pipeline: "pipeline", ExtendedPipeline: "pipeline", Prefixed: "masked_estimator"}
_SESSION_STATE = ("_metadata_request", "_skl_callbacks", "_parent_callback_ctx")


class UnknownName(ValueError):
    """A file names a class, a parameter or a type that this release lacks."""


def public_class(name: str) -> Any:
    """Return the class that a file may call `name`, or None."""
    for home in ("", ".preprocessing", ".io", ".inspection", "._stack"):
        module = importlib.import_module(f"multiway{home}")
        item = getattr(module, name) if name in module.__all__ else None
        if isinstance(item, type) and issubclass(item, BaseEstimator):
            return item
    return None


class Encoder:
    """Turns values into JSON, and collects the arrays that the JSON refers to by name."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}

    def encode(self, value: Any, name: str) -> Any:
        """Return the JSON for a value; `name` labels its arrays and its errors."""
        if isinstance(value, np.generic):
            plain = value.dtype.kind in "biuU" or value.dtype.char in "efd"
            item = self.encode(value.item() if plain else np.asarray(value), name)
            return {"type": "scalar", "dtype": value.dtype.str, "value": item}
        if isinstance(value, float) and not math.isfinite(value):
            return {"type": "float", "value": repr(value)}
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, bytes):
            return {"type": "bytes", "value": value.hex()}
        if isinstance(value, range):
            return {"type": "range", "items": [value.start, value.stop, value.step]}
        if isinstance(value, (list, tuple)):
            items = [self.encode(item, f"{name}.{index}") for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"type": "tuple", "items": items}
        if isinstance(value, Mapping):
            pairs = [
                [self.encode(k, name), self.encode(v, f"{name}.{k}")] for k, v in value.items()
            ]
            return {"type": "dict", "items": pairs}
        if isinstance(value, np.random.RandomState):
            state = self.encode(value.get_state(legacy=False), name)
            return {"type": "RandomState", "state": state}
        if isinstance(value, np.random.Generator):
            return {"type": "Generator", "state": self.encode(value.bit_generator.state, name)}
        if isinstance(value, Axis):
            return {"type": "axis", "fields": self.encode(vars(value), name)}
        if hasattr(value, "__array__"):
            return self._array(value, name)
        if type(value) in _PIPELINES or public_class(type(value).__name__) is type(value):
            return self._estimator(value, name)
        raise TypeError(
            f"{name or 'the model'} is a {type(value).__module__}.{type(value).__qualname__}, "
            "and a model file holds only multiway's own estimators and transformers, pipelines of "
            "them, and plain data"
        )

    def _array(self, value: Any, name: str) -> dict[str, Any]:
        if np.ma.isMaskedArray(value):
            parts = self.encode([value.data, np.ma.getmaskarray(value)], name)
            return {"type": "masked", "items": parts}
        array = np.asarray(to_host(value))
        if array.dtype.hasobject:
            items = self.encode(array.ravel().tolist(), name)
            return {"type": "objects", "shape": list(array.shape), "items": items}
        key = "".join(c if c.isascii() and (c.isalnum() or c == ".") else "_" for c in name)[:200]
        while key in self.arrays or key == "header":
            key += f".{len(self.arrays)}"
        self.arrays[key] = array
        node: dict[str, Any] = {"type": "array", "name": key}
        if not array.flags.c_contiguous:
            # BLAS rounds differently for each layout in memory.
            node["order"] = np.argsort(-np.abs(array.strides), kind="stable").tolist()
        return node

    def _estimator(self, model: Any, name: str) -> dict[str, Any]:
        prefix = f"{name}." if name else ""
        if type(model) in _PIPELINES:
            steps = [[label, self.encode(step, prefix + label)] for label, step in model.steps]
            return {"type": _PIPELINES[type(model)], "steps": steps}
        params = model.get_params(deep=False)
        params |= {key: _describe(params[key]) for key in _DESCRIBED if key in params}
        state = {k: v for k, v in vars(model).items() if k not in params and _is_state(model, k)}
        return {
            "type": "estimator",
            "class": type(model).__name__,
            "params": {key: self.encode(value, prefix + key) for key, value in params.items()},
            "state": {key: self.encode(value, prefix + key) for key, value in state.items()},
        }


@dataclass(frozen=True)
class SavedEstimator:
    """An estimator as its file holds it, with its values decoded, before its class is looked up."""

    class_name: str
    params: dict[str, Any]
    state: dict[str, Any]
    """The fitted attributes."""


@dataclass(frozen=True)
class Decoder:
    """Turns the JSON of `Encoder` back into values."""

    read: Callable[[str], NDArray[Any]]
    """Fetches an array by its name."""
    revise: Callable[[SavedEstimator], SavedEstimator]
    """Sees each estimator just before it is built."""

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["type"]:
            case "float":
                return float(node["value"])
            case "bytes":
                return bytes.fromhex(node["value"])
            case "scalar":
                dtype, value = np.dtype(node["dtype"]), self.decode(node["value"])
                if isinstance(value, np.ndarray):
                    return value[()]
                if dtype.kind not in "biufU":
                    raise UnknownName(f"a scalar of type {dtype}")
                return dtype.type(value)
            case "range":
                return range(*node["items"])
            case "tuple":
                return tuple(self.decode(node["items"]))
            case "dict":
                return dict(self.decode(node["items"]))
            case "array":
                array = self.read(node["name"])
                if "order" not in node:
                    return array
                return array.transpose(node["order"]).copy().transpose(np.argsort(node["order"]))
            case "axis":
                return Axis(**self.decode(node["fields"]))
            case "masked":
                data, mask = self.decode(node["items"])
                return np.ma.MaskedArray(data, mask)
            case "objects":
                return np.fromiter(self.decode(node["items"]), dtype=object).reshape(node["shape"])
            case "RandomState" | "Generator":
                return _random(node["type"], self.decode(node["state"]))
            case "pipeline" | "masked_estimator":
                steps = [(label, self.decode(step)) for label, step in node["steps"]]
                return chained(steps) if node["type"] == "pipeline" else Prefixed(steps)
            case "estimator":
                params = {key: self.decode(value) for key, value in node["params"].items()}
                state = {key: self.decode(value) for key, value in node["state"].items()}
                return _built(self.revise(SavedEstimator(node["class"], params, state)))
        raise UnknownName(f"a value of type {node['type']!r}")


def _built(saved: SavedEstimator) -> Any:
    cls = public_class(saved.class_name)
    if cls is None:
        raise UnknownName(f"the class {saved.class_name!r}")
    unknown = saved.params.keys() - inspect.signature(cls).parameters.keys()
    if unknown:
        raise UnknownName(f"the parameter {min(unknown)!r} of {saved.class_name}")
    model = cls(**saved.params)
    for key, value in saved.state.items():
        if not _is_state(model, key):
            raise UnknownName(f"the attribute {key!r} of {saved.class_name}")
        setattr(model, key, value)
    return model


def _is_state(model: Any, name: str) -> bool:
    """Tell whether an attribute is fitted state, which never hides a method."""
    if name.startswith("__") or name in _SESSION_STATE:
        return False
    hides_code = callable(getattr(type(model), name, None))
    return (name.endswith("_") or name.startswith("_")) and not hides_code


def _random(kind: str, state: dict[str, Any]) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise UnknownName(f"the random generator {state['bit_generator']!r}")
    bits = getattr(np.random, state["bit_generator"])()
    if kind == "Generator":
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy


def _describe(value: Any) -> Any:
    if value is None or isinstance(value, (str, Integral)):
        return value
    if isinstance(value, (list, tuple)):
        return f"{len(value)} given splits"
    if hasattr(value, "__qualname__"):
        return f"{type(value).__name__} {value.__qualname__}"
    return " ".join(str(value).split())[:500]
