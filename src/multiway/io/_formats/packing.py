"""Missing and packed values, as the netCDF and CF conventions declare them in attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.types import Values
from multiway.io._formats.stored import Stored


@dataclass(frozen=True)
class Packing:
    """A value is `stored * scale + offset`, unless it is `missing` or outside the valid range."""

    missing: tuple[float, ...]
    lowest: float | None
    highest: float | None
    scale: float
    offset: float
    unsigned: bool
    dtype: np.dtype[Any]

    def unpack(self, stored: Values) -> Values:
        stored = np.asarray(stored)
        absent = np.isin(stored, self.missing)
        if self.unsigned:
            stored = stored.astype(f"u{stored.dtype.itemsize}")
        for limit, is_beyond in (self.lowest, np.less), (self.highest, np.greater):
            if limit is not None:
                absent |= is_beyond(stored, limit)
        values = stored.astype(self.dtype)
        values[absent] = np.nan
        values *= self.scale
        values += self.offset
        return values


def unpacked(stored: Stored, attributes: Mapping[str, Any]) -> Stored:
    """Return the array with the values that its attributes say it stands for."""
    if stored.dtype.kind not in "iuf" or not len(attributes):
        return stored

    def numbers(key: str) -> Values:
        given = np.ravel(attributes.get(key, ()))
        return given[np.isfinite(given)] if given.dtype.kind in "iuf" else np.empty(0)

    scales, offsets = numbers("scale_factor"), numbers("add_offset")
    if max(len(scales), len(offsets)) > 1:
        return Stored.unreadable(
            "packed with several scale factors; save it unpacked", stored.shape
        )
    scale, offset = float(np.r_[scales, 1][0]), float(np.r_[offsets, 0][0])
    is_integer, is_packed = stored.dtype.kind != "f", (scale, offset) != (1, 0)
    unsigned = stored.dtype.kind == "i" and "true" in str(attributes.get("_Unsigned")).lower()
    marks = [*numbers("_FillValue").tolist(), *numbers("missing_value").tolist()]
    if not is_integer:  # a mark may have been written with more digits than the array holds
        marks = np.array(marks, stored.dtype).tolist()

    def limit(key: str, end: int) -> float | None:
        both = numbers("valid_range")
        given = both[end:][:1] if len(both) == 2 else numbers(key)
        # Limits are of the stored type. Some writers give them unpacked, and so as floats.
        if not len(given) or (is_packed and is_integer and given.dtype.kind == "f"):
            return None
        return float(int(given[0]) % 256**stored.dtype.itemsize if unsigned else given[0])

    lowest, highest = limit("valid_min", 0), limit("valid_max", 1)
    if not (marks or is_packed or unsigned) and lowest is None and highest is None:
        return stored
    dtype = np.result_type(
        stored.dtype, np.float32, *(o.dtype for o in (scales, offsets) if len(o))
    )
    packing = Packing(tuple(marks), lowest, highest, scale, offset, unsigned, dtype)
    notes = [f"Values marked as missing ({marks[0]:g}) are read as NaN."] if marks else []
    if lowest is not None or highest is not None:
        notes.append("Values outside the declared valid range are read as NaN.")
    if not is_packed:
        return _through(stored, packing, notes)
    unscaled = _through(stored, replace(packing, scale=1.0, offset=0.0), notes)
    notes.append(f"Applied scale_factor {scale:g} and add_offset {offset:g}.")
    return replace(_through(stored, packing, notes), unscaled=unscaled)


def _through(stored: Stored, packing: Packing, notes: list[str]) -> Stored:
    return replace(
        stored,
        dtype=packing.dtype,
        read=lambda: packing.unpack(stored.read()),
        opener=stored.opener and partial(_Unpacking, stored.opener, packing),
        notes=(*stored.notes, *notes),
    )


class _Unpacking:
    """An array in its file, whose slices are unpacked as they are read."""

    def __init__(self, opener: Callable[[Path], Any], packing: Packing, path: Path) -> None:
        self._array, self._packing, self.dtype = opener(path), packing, packing.dtype
        self.shape, self.chunks = self._array.shape, self._array.chunks
        self.compression = getattr(self._array, "compression", None)
        self.compressors = getattr(self._array, "compressors", None)

    def __getitem__(self, key: tuple[slice, ...]) -> Values:
        return self._packing.unpack(self._array[key])
