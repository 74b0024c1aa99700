"""HDF5, netCDF and Zarr: groups of arrays with attributes and named dimensions."""

from __future__ import annotations

import base64
import re
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from multiway._base.extras import require
from multiway._base.types import Values
from multiway._data.axes import Axis
from multiway.io._formats.files import is_zarr
from multiway.io._formats.packing import unpacked
from multiway.io._formats.stored import PICKLED, Stored, open_hdf5, vector_labels

_NO_NAME = re.compile(r"(phony_)?dim_\d+|")
# How netCDF-4 marks the placeholder of a dimension that has no coordinates.
_NO_COORDINATES = "This is a netCDF dimension but not a netCDF variable"
_SECONDS = dict.fromkeys(("second", "seconds", "sec"), "s") | {"milliseconds": "ms"}


def list_hdf5(path: Path, files: ExitStack) -> dict[str, Stored]:
    import h5py

    arrays: dict[str, Stored] = {}
    first_names: dict[Any, str] = {}
    for name, node in _walk(files.enter_context(h5py.File(path, "r"))):
        if isinstance(node, str):
            arrays[name] = replace(Stored.unreadable(node), is_lost=True)
        elif node.shape is not None and not _is_placeholder(node):
            first = first_names.setdefault(node.id, name)
            arrays[name] = replace(_dataset(path, name, node), same_as=first)
    return dict(sorted(arrays.items(), key=lambda item: item[0].split("/")))


def _walk(root: Any) -> Iterator[tuple[str, Any]]:
    """Yield the data sets, or what is wrong with a link. h5py's own walk skips links."""
    import h5py

    seen, waiting = set(), deque([("", root)])
    while waiting:
        name, node = waiting.popleft()
        if not isinstance(node, h5py.Group):
            yield name, node
        elif node.id not in seen:
            seen.add(node.id)
            for key in node:
                link, child = node.get(key, getlink=True), _target(node, key)
                if child is None:
                    place = f" in {link.filename}" if isinstance(link, h5py.ExternalLink) else ""
                    child = f"a link to {link.path}{place}, which is missing"
                if not isinstance(child, h5py.Datatype):
                    # Visit soft and external links last, so that an array gets its direct name.
                    add = waiting.appendleft if isinstance(link, h5py.HardLink) else waiting.append
                    add((f"{name}/{key}".lstrip("/"), child))


def _target(group: Any, key: str) -> Any:
    try:
        return group[key]
    except (KeyError, RuntimeError):  # the second is for links that lead to each other
        return None


def _is_placeholder(node: Any) -> bool:
    return "NAME" in node.attrs and _NO_COORDINATES in _text(node.attrs["NAME"])


def _dataset(path: Path, name: str, node: Any) -> Stored:
    home = Path(node.file.filename)
    # HDF5 reads the part of a virtual data set whose file is missing as fill values.
    parts = {source.file_name for source in node.virtual_sources()} if node.is_virtual else set()
    sources = [home.parent / part for part in sorted(parts - {"."}) if "%" not in part]
    lost = [source.name for source in sources if not source.exists()]
    if lost:
        problem = f"made of other files, of which {lost[0]} is missing"
        return replace(Stored.unreadable(problem, node.shape), is_lost=True)
    stored = replace(_values(path, name, node), data_files=(home, *sources))
    if len(stored.shape) < 2 or not {"DIMENSION_LIST", "DIMENSION_LABELS"} & set(node.attrs):
        return stored
    axes = []
    for dimension in node.dims:
        scale = _scale(dimension)
        if scale is None:
            axes.append(_axis(path, dimension.label))
        else:
            vector = None if _is_placeholder(scale) else _values(path, scale.name, scale)
            label = dimension.label or scale.name.rpartition("/")[2]
            axes.append(_axis(path, label, vector, scale.attrs))
    return _with_axes(stored, axes)


def _scale(dimension: Any) -> Any:
    # A data set that was copied out of its file still refers to the scales that it left there.
    with suppress(RuntimeError, ValueError, OSError):
        return next((scale for scale in dimension.values() if scale.is_scale), None)
    return None


def _values(path: Path, name: str, node: Any) -> Stored:
    import h5py

    if node.dtype == "S1" and node.ndim == 2 and "DIMENSION_LIST" in node.attrs:
        return Stored(node.shape[:1], np.dtype(f"S{node.shape[1]}"), lambda: _joined(node[...]))
    if h5py.check_string_dtype(node.dtype):
        text = node.asstr("utf-8", "replace")
        dtype = np.dtype(f"U{node.dtype.itemsize}")
        return Stored(node.shape, dtype, lambda: np.array(text[()], dtype=str))
    opener = partial(open_hdf5, name)
    stored = Stored(node.shape, node.dtype, lambda: node[...], opener=opener)
    return unpacked(path, stored, node.attrs)


def _joined(characters: Values) -> Values:
    """netCDF keeps a vector of strings as a matrix of characters."""
    return np.array([b"".join(row) for row in characters.tolist()])


class _Variable(NamedTuple):
    """An array of netCDF 3 or Zarr. A dimension's labels are the variable of the same name."""

    stored: Stored
    attributes: Mapping[str, Any]
    dimensions: Sequence[str | None]


def list_netcdf(path: Path, files: ExitStack) -> dict[str, Stored]:
    file = files.enter_context(path.open("rb"))
    if file.read(4) not in (b"CDF\x01", b"CDF\x02"):  # version 4 is HDF5
        return list_hdf5(path, files)
    xarray = require("xarray", "xarray", path)
    file.seek(0)
    # Values are unpacked later, in the same way for every format, and times stay numbers.
    undecoded = dict.fromkeys(["mask_and_scale", "decode_times", "decode_timedelta"], False)
    # xarray warns of a dimension that occurs twice, as that of a connectivity matrix does.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        dataset = xarray.load_dataset(file, engine="scipy", **undecoded)
    variables = {}
    for name, array in dataset.variables.items():
        values = array.values.astype(str) if array.dtype == object else array.values
        variables[name] = _Variable(Stored.of(values), array.attrs, array.dims)
    return _with_coordinates(path, variables)


def list_zarr(path: Path, files: ExitStack) -> dict[str, Stored]:
    """xarray cannot list a store: it refuses a lone array, and any without dimension names."""
    zarr = require("zarr", "zarr", path)
    if not is_zarr(path):
        raise ValueError("it is not a folder with zarr.json, .zarray or .zgroup")
    root = zarr.open(path, mode="r")
    nodes = [("", root)] if isinstance(root, zarr.Array) else sorted(root.members(max_depth=None))
    variables = {name: _of_zarr(node) for name, node in nodes if isinstance(node, zarr.Array)}
    return _with_coordinates(path, variables)


def _of_zarr(array: Any) -> _Variable:
    # A store names its own codecs, and one of those on offer is pickle.
    if "pickle" in repr((array.filters, array.serializer, array.compressors)).lower():
        return _Variable(Stored.unreadable(PICKLED, array.shape), {}, ())
    opener, attributes = partial(_open_zarr, array.path), dict(array.attrs)
    stored = Stored(array.shape, array.dtype, lambda: np.asarray(array[...]), opener=opener)
    # xarray keeps `_FillValue` as the fill value of Zarr 2, and in Zarr 3 a float's in base 64.
    names = attributes.get("_ARRAY_DIMENSIONS")
    if names and array.metadata.zarr_format == 2:
        attributes.setdefault("_FillValue", array.fill_value)
    if array.dtype.kind == "f" and isinstance(attributes.get("_FillValue"), str):
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(attributes["_FillValue"]), "<f8")
    names = names or getattr(array.metadata, "dimension_names", None)
    return _Variable(stored, attributes, names or ())


def _open_zarr(name: str, path: Path) -> Any:
    return require("zarr", "zarr", path).open_array(path, path=name, mode="r")


def _with_coordinates(path: Path, variables: Mapping[str, _Variable]) -> dict[str, Stored]:
    arrays = {name: unpacked(path, v.stored, v.attributes) for name, v in variables.items()}

    def axis(name: str, dimension: str | None) -> Axis:
        for group in Path(name).parents:
            key = (group / (dimension or "")).as_posix()
            if key in variables and list(variables[key].dimensions) == [dimension]:
                return _axis(path, dimension, arrays[key], variables[key].attributes)
        return _axis(path, dimension)

    for name, variable in variables.items():
        if len(variable.dimensions) > 1:
            axes = [axis(name, dimension) for dimension in variable.dimensions]
            arrays[name] = _with_axes(arrays[name], axes)
    return arrays


def _axis(
    path: Path,
    name: str | None,
    vector: Stored | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> Axis:
    name = None if _NO_NAME.fullmatch(name or "") else name
    if vector is None or len(vector.shape) != 1 or not (vector.is_real or vector.is_text):
        return Axis(name)
    attributes = attributes or {}
    unit = _text(attributes.get("units", attributes.get("unit")))
    direction = np.ravel(attributes.get("direction", ()))
    is_direction = direction.shape == (3,) and direction.dtype.kind in "iuf"
    labels, unit = vector_labels(path, vector), _SECONDS.get(unit, unit)
    return Axis(name, labels, unit or None, direction.astype(float) if is_direction else None)


def _with_axes(stored: Stored, axes: Sequence[Axis]) -> Stored:
    if len(axes) != len(stored.shape) or all(a.name is None and a.labels is None for a in axes):
        return stored
    # Drop labels of another length than their axis, such as the edges of bins.
    kept = tuple(
        axis if axis.labels is None or len(axis.labels) == size else Axis(axis.name)
        for axis, size in zip(axes, stored.shape, strict=True)
    )
    return replace(stored, axes=kept)


def _text(attribute: Any) -> str:
    value = next(iter(np.ravel(attribute).tolist()), None)
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    return value.strip() if isinstance(value, str) else ""
