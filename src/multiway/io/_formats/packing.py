"""Missing and packed values, as the CF conventions of netCDF declare them in attributes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.extras import require
from multiway._base.types import Values
from multiway.io._formats.stored import Stored


@dataclass(frozen=True)
class _Packing:
    path: Path
    attributes: dict[str, Any]
    """Those that xarray decodes."""
    valid_range: tuple[float, float]
    """Of the stored values. xarray ignores it."""
    stored_as: np.dtype[Any]
    dtype: np.dtype[Any]

    def unpack(self, block: Values) -> Values:
        xarray = require("xarray", "xarray", self.path)
        block = np.asarray(block).astype(self.stored_as, copy=False)
        packed = xarray.DataArray(block, attrs=self.attributes).to_dataset(name="block")
        # xarray warns of several marks for missing values, which CF allows.
        with warnings.catch_warnings(action="ignore", category=xarray.SerializationWarning):
            values: Values = xarray.decode_cf(packed)["block"].to_numpy().astype(self.dtype)
        values[(block < self.valid_range[0]) | (block > self.valid_range[1])] = np.nan
        return values


def unpacked(path: Path, stored: Stored, attributes: Mapping[str, Any]) -> Stored:
    """Return the array with the values that its attributes say it stands for."""
    if stored.dtype.kind not in "iuf" or not len(attributes):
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
    if not (notes or is_packed or is_unsigned):
        return stored

    def through(**scaling: Any) -> Stored:
        decoded = {"missing_value": marks, **scaling} if len(marks) else scaling
        packing = _Packing(path, decoded, (valid_range[0], valid_range[1]), stored_as, dtype)
        return replace(
            stored,
            dtype=dtype,
            read=lambda: packing.unpack(stored.read()),
            opener=stored.opener and partial(_Unpacking, stored.opener, packing),
            notes=(*stored.notes, *notes),
        )

    unscaled = through()
    if not is_packed:
        return unscaled
    notes.append(f"Applied scale_factor {scale:g} and add_offset {offset:g}.")
    return replace(through(scale_factor=scale, add_offset=offset), unscaled=unscaled)


class _Unpacking:
    """An array in its file, whose slices are unpacked as they are read."""

    def __init__(self, opener: Callable[[Path], Any], packing: _Packing, path: Path) -> None:
        self._array, self._packing, self.dtype = opener(path), packing, packing.dtype
        self.shape, self.chunks = self._array.shape, self._array.chunks
        self.compression = getattr(self._array, "compression", None)
        self.compressors = getattr(self._array, "compressors", None)

    def __getitem__(self, key: tuple[slice, ...]) -> Values:
        return self._packing.unpack(self._array[key])
