"""HDF5, netCDF and Zarr: groups of arrays, with dimensions and packed values as CF declares."""

from __future__ import annotations

import base64
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from multiway._base.extras import require
from multiway._base.types import Values
from multiway._data.axes import Axis
from multiway._data.labelled import NO_NAME
from multiway.io._formats.files import is_zarr, suffix
from multiway.io._formats.stored import PICKLED, Stored, open_hdf5, vector_labels

NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf")

# What netCDF writes for a missing value if a variable has no `_FillValue`, as in netcdf.h. Its
# attribute conventions exempt bytes, of which every value is valid.
_DEFAULT_FILLS = {"i2": 1 - 2**15, "i4": 1 - 2**31, "i8": 2 - 2**63, "f4": 9.969209968386869e36}
_DEFAULT_FILLS |= {"u2": 2**16 - 1, "u4": 2**32 - 1, "u8": 2**64 - 2, "f8": 9.969209968386869e36}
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
                link = node.get(key, getlink=True)
                try:
                    child = node[key]
                except (KeyError, RuntimeError):  # the second is for links that lead to each other
                    place = f" in {link.filename}" if isinstance(link, h5py.ExternalLink) else ""
                    child = f"a link to {link.path}{place}, which is missing"
                if not isinstance(child, h5py.Datatype):
                    # Visit soft and external links last, so that an array gets its direct name.
                    add = waiting.appendleft if isinstance(link, h5py.HardLink) else waiting.append
                    add((f"{name}/{key}".lstrip("/"), child))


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
    for raw_file, *_ in node.external or ():
        sys.audit("open", raw_file, "r", 0)  # Python cannot see HDF5 open it, and so protect it
    stored = replace(_values(path, name, node), data_files=(home, *sources))
    if len(stored.shape) < 2 or not {"DIMENSION_LIST", "DIMENSION_LABELS"} & set(node.attrs):
        return stored
    axes = []
    for dimension in node.dims:
        scale = None
        # A data set that was copied out of its file still refers to the scales that it left there.
        with suppress(RuntimeError, ValueError, OSError):
            scale = next((scale for scale in dimension.values() if scale.is_scale), None)
        if scale is None:
            axes.append(_axis(path, dimension.label))
        else:
            vector = None if _is_placeholder(scale) else _values(path, scale.name, scale)
            label = dimension.label or scale.name.rpartition("/")[2]
            axes.append(_axis(path, label, vector, scale.attrs))
    return _with_axes(stored, axes)


def _values(path: Path, name: str, node: Any) -> Stored:
    import h5py

    if node.dtype == "S1" and node.ndim == 2 and "DIMENSION_LIST" in node.attrs:
        # netCDF keeps a vector of strings as a matrix of characters.
        dtype = np.dtype(f"S{node.shape[1]}")
        return Stored(node.shape[:1], dtype, lambda: np.array(list(map(b"".join, node[...]))))
    if h5py.check_string_dtype(node.dtype):
        text = node.asstr("utf-8", "replace")
        dtype = np.dtype(f"U{node.dtype.itemsize}")
        return Stored(node.shape, dtype, lambda: np.array(text[()], dtype=str))
    opener = partial(open_hdf5, name)
    stored = Stored(node.shape, node.dtype, lambda: node[...], opener=opener)
    is_netcdf = suffix(path) in NETCDF_SUFFIXES or "_NCProperties" in node.file.attrs
    return _unpacked(stored, node.attrs, is_netcdf=is_netcdf)


class _Variable(NamedTuple):
    """An array of netCDF 3 or Zarr."""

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
    import zarr

    # A store names its own codecs, and one of those on offer is pickle.
    if "pickle" in repr((array.filters, array.serializer, array.compressors)).lower():
        return _Variable(Stored.unreadable(PICKLED, array.shape), {}, ())
    opener, attributes = partial(zarr.open_array, path=array.path, mode="r"), dict(array.attrs)
    stored = Stored(array.shape, array.dtype, lambda: np.asarray(array[...]), opener=opener)
    # xarray keeps `_FillValue` as the fill value of Zarr 2, and in Zarr 3 a float's in base 64.
    names = attributes.get("_ARRAY_DIMENSIONS")
    if names and array.metadata.zarr_format == 2:
        attributes.setdefault("_FillValue", array.fill_value)
    if array.dtype.kind == "f" and isinstance(attributes.get("_FillValue"), str):
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(attributes["_FillValue"]), "<f8")
    names = names or getattr(array.metadata, "dimension_names", None)
    return _Variable(stored, attributes, names or ())


def _with_coordinates(path: Path, variables: Mapping[str, _Variable]) -> dict[str, Stored]:
    """Unpack the arrays, and label each dimension by the nearest variable of its name."""
    arrays, coordinates = {}, {}
    for name, (stored, attributes, dimensions) in variables.items():
        arrays[name] = _unpacked(stored, attributes, is_netcdf=not is_zarr(path))
        if list(dimensions) == [Path(name).name]:
            coordinates[Path(name)] = arrays[name], attributes

    def axis(name: str, dimension: str | None) -> Axis:
        for group in Path(name).parents:
            if dimension and group / dimension in coordinates:
                return _axis(path, dimension, *coordinates[group / dimension])
        return _axis(path, dimension)

    for name, variable in variables.items():
        if len(variable.dimensions) > 1:
            axes = [axis(name, dimension) for dimension in variable.dimensions]
            arrays[name] = _with_axes(arrays[name], axes)
    return arrays


def _axis(path: Path, name: str | None, vector: Stored | None = None, attrs: Any = None) -> Axis:
    name = name if name and not NO_NAME.fullmatch(name) else None
    if vector is None or len(vector.shape) != 1 or not (vector.is_real or vector.is_text):
        return Axis(name)
    unit = _text(attrs.get("units", attrs.get("unit")))
    direction = np.ravel(attrs.get("direction", ()))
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


@dataclass(frozen=True)
class _Packing:
    stored_as: np.dtype[Any]
    dtype: np.dtype[Any]
    marks: Values
    """The stored values that stand for a missing one."""
    valid_range: list[float]
    """Of the stored values."""
    scaling: tuple[float, ...]
    """The factor and the offset."""

    def unpack(self, block: Values) -> Values:
        """Return the values. Integers stay so, unless they are scaled or some are missing."""
        block = np.asarray(block).astype(self.stored_as, copy=False)
        is_missing = np.isin(block, self.marks)
        if np.isfinite(self.valid_range).any():
            is_missing |= (block < self.valid_range[0]) | (block > self.valid_range[1])
        if is_missing.any():
            block = np.where(is_missing, self.dtype.type(np.nan), block)
        scale, offset = self.scaling
        return block if (scale, offset) == (1, 0) else block.astype(self.dtype) * scale + offset


def _unpacked(stored: Stored, attributes: Mapping[str, Any], *, is_netcdf: bool) -> Stored:
    """Return the array with the values that its attributes say it stands for."""
    if stored.dtype.kind not in "iuf":
        return stored
    is_unsigned = stored.dtype.kind == "i" and "true" in str(attributes.get("_Unsigned")).lower()
    stored_as = np.dtype(f"u{stored.dtype.itemsize}") if is_unsigned else stored.dtype

    def numbers(*keys: str) -> Values:
        given = [np.ravel(attributes[key]) for key in keys if key in attributes]
        finite = [each[np.isfinite(each)] for each in given if each.dtype.kind in "iuf"]
        return np.concatenate(finite) if finite else np.empty(0, np.float32)

    scales, offsets = numbers("scale_factor"), numbers("add_offset")
    if max(len(scales), len(offsets)) > 1:
        problem = "packed with several scale factors; save it unpacked"
        return Stored.unreadable(problem, stored.shape)
    dtype = np.result_type(stored.dtype, np.float32, scales, offsets)
    scale, offset = dtype.type([*scales, 1][0]), dtype.type([*offsets, 0][0])
    is_packed = (scale, offset) != (1, 0)

    marks = numbers("_FillValue", "missing_value")
    notes = [f"Values marked as missing ({mark:g}) are read as NaN." for mark in marks[:1]]
    if is_unsigned:
        marks = marks.astype(float) % 256**stored_as.itemsize
    elif stored_as.kind == "f":  # a mark may have more digits than the array holds
        marks = marks.astype(stored_as)
    default = _DEFAULT_FILLS.get(stored.dtype.str[1:])
    if is_netcdf and default and not is_unsigned and "_FillValue" not in attributes:
        marks = np.append(marks, stored_as.type(default))
    limits = numbers("valid_min"), numbers("valid_max")
    if len(numbers("valid_range")) == 2:
        limits = numbers("valid_range")[:1], numbers("valid_range")[1:]
    valid_range = [-np.inf, np.inf]
    for end, limit in enumerate(limits):
        # Limits are of the stored type. Some writers give them unpacked, and so as floats.
        if len(limit) and not (is_packed and stored_as.kind != "f" and limit.dtype.kind == "f"):
            valid_range[end] = int(limit[0]) % 256**stored_as.itemsize if is_unsigned else limit[0]
    if np.isfinite(valid_range).any():
        notes.append("Values outside the declared valid range are read as NaN.")
    if not (notes or len(marks) or is_packed or is_unsigned):
        return stored

    def through(*scaling: float) -> Stored:
        packing = _Packing(stored_as, dtype, marks, valid_range, scaling)
        return replace(
            stored,
            dtype=dtype if is_packed else stored_as,
            read=lambda: packing.unpack(stored.read()),
            opener=stored.opener and partial(_Unpacking, stored.opener, packing),
            notes=(*stored.notes, *notes),
        )

    unscaled = through(1, 0)
    if not is_packed:
        return unscaled
    notes.append(f"Applied scale_factor {scale:g} and add_offset {offset:g}.")
    return replace(through(scale, offset), unscaled=unscaled)


class _Unpacking:
    """An array in its file, whose slices are unpacked as they are read."""

    def __init__(self, opener: Callable[[Path], Any], packing: _Packing, path: Path) -> None:
        self._array, self._packing, self.dtype = opener(path), packing, packing.dtype
        self.shape, self.chunks = self._array.shape, self._array.chunks
        self.compression = getattr(self._array, "compression", None)
        self.compressors = getattr(self._array, "compressors", None)

    def __getitem__(self, key: tuple[slice, ...]) -> Values:
        return self._packing.unpack(self._array[key]).astype(self.dtype, copy=False)
