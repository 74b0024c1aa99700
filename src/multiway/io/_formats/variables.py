"""The arrays in a file, listed by name without reading them. A sole array has the name ""."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from multiway.io._formats.containers import NETCDF_SUFFIXES, list_hdf5, list_netcdf, list_zarr
from multiway.io._formats.files import (
    EXPORT_SUFFIXES,
    TABLE_SUFFIXES,
    InputError,
    is_zarr,
    reading,
    suffix,
    unread_kind,
)
from multiway.io._formats.images import IMAGE_SUFFIXES, list_image
from multiway.io._formats.matlab import list_matlab
from multiway.io._formats.nifti import VOLUME_SUFFIXES, is_sidecar, list_volume
from multiway.io._formats.recordings import RECORDING_SUFFIXES, list_recording
from multiway.io._formats.stored import PICKLED, Stored
from multiway.io._formats.text_matrix import list_text

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".nxs")
TEXT_SUFFIXES = (*TABLE_SUFFIXES, *EXPORT_SUFFIXES)
"""Of files that hold a matrix, or else labels or notes."""


def is_readable(path: Path) -> bool:
    """Tell whether the file can be read by itself. A binary .dat is some header's data."""
    if suffix(path) in EXPORT_SUFFIXES:
        return unread_kind(path) is None
    return suffix(path) in FORMATS and not is_sidecar(path)


@contextmanager
def open_variables(path: Path) -> Iterator[dict[str, Stored]]:
    """Yield the file's arrays, which can be read until the block ends."""
    ending = ".zarr" if is_zarr(path) else suffix(path)
    if ending not in FORMATS or (ending in EXPORT_SUFFIXES and unread_kind(path)):
        raise InputError(
            unread_kind(path)
            or f"{path} does not have the ending of a format that can be read. Use one of "
            f"{', '.join(FORMATS)}, or a folder with one file or folder of frames per sample."
        )
    kind, lister = FORMATS[ending]
    with reading(path, kind), ExitStack() as files:
        yield lister(path, files)


def _npy(opener: Callable[[], IO[bytes]]) -> Stored:
    formats = np.lib.format
    with opener() as file:
        old = formats.read_magic(file) == (1, 0)
        header = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
        shape, _, dtype = header(file)

    def read() -> Any:
        with opener() as file:
            return formats.read_array(file, allow_pickle=False)

    return Stored.unreadable(PICKLED, shape) if dtype.hasobject else Stored(shape, dtype, read)


def _list_npy(path: Path, files: ExitStack) -> dict[str, Stored]:
    stored = _npy(lambda: path.open("rb"))
    return {"": replace(stored, opener=partial(np.load, mmap_mode="r", allow_pickle=False))}


def _list_npz(path: Path, files: ExitStack) -> dict[str, Stored]:
    archive = files.enter_context(zipfile.ZipFile(path))
    members = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): _npy(partial(archive.open, name)) for name in members}


FORMATS: dict[str, tuple[str, Callable[[Path, ExitStack], dict[str, Stored]]]] = {
    ".npy": ("a NumPy array", _list_npy),
    ".npz": ("a NumPy archive", _list_npz),
    ".mat": ("a MATLAB file", list_matlab),
    **dict.fromkeys(HDF5_SUFFIXES, ("an HDF5 file", list_hdf5)),
    **dict.fromkeys(NETCDF_SUFFIXES, ("a netCDF file", list_netcdf)),
    ".zarr": ("a Zarr store", list_zarr),
    **dict.fromkeys(VOLUME_SUFFIXES, ("a NIfTI, Analyze or MGH image", list_volume)),
    **dict.fromkeys(RECORDING_SUFFIXES, ("a recording", list_recording)),
    **dict.fromkeys(IMAGE_SUFFIXES, ("an image", list_image)),
    **dict.fromkeys(TEXT_SUFFIXES, ("a matrix of numbers", list_text)),
}
