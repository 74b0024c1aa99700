"""What every reader needs: the ending of a file, limits on its size, and errors that name it."""

from __future__ import annotations

import errno
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.types import Shape

MAX_BYTES = 128 * 2**30
# An array above FREE_BYTES may be MAX_EXPANSION times its file's size. Deflate packs at most
# 1,032 to 1, and MATLAB may first narrow doubles to bytes.
FREE_BYTES = 2**30
MAX_EXPANSION = 10_000
RECORDING_FOLDERS = (".ds", ".mff", ".mefd")

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
EXPORT_SUFFIXES = (".dat", ".dpt", ".1d", ".asc", ".ascii", ".prn", ".xy", ".xye", ".xyz", ".tab")
"""What instruments and programs call their plain text. Others give these endings to binary data."""

_CSV, _NPY, _NIFTI = "export it as CSV", "and save the array with numpy.save", "convert it to NIfTI"
# Formats that are not read: the name, the endings, a pattern of the first bytes, and the remedy.
_UNREAD = (
    ("a DICOM image", ".dcm .dicom .ima", rb".{128}DICM", f"{_NIFTI}, as dcm2niix does"),
    (
        "R data",
        ".rds .rda .rdata",
        rb"RD[AX][23]\n",
        "in R, write it with R.matlab::writeMat or write.csv",
    ),
    ("a Parquet table", ".parquet .pq", rb"PAR1\x15", _CSV),
    ("an Arrow table", ".feather .arrow", rb"ARROW1", _CSV),
    ("a set of time series", ".ts", None, f"open it with aeon.datasets.load_from_ts_file, {_NPY}"),
    ("an ARFF table", ".arff", None, f"open it with aeon.datasets.load_from_arff_file, {_NPY}"),
    ("an SPC spectrum", ".spc", None, _CSV),
    ("a spectrum of OPUS", ".0", rb"\n\n\xfe\xfe", "save it in OPUS as a data point table (.dpt)"),
    ("a spectrometer's own file", ".spa .spg .wdf .jws .sp .spe", None, _CSV),
    ("a JCAMP-DX spectrum", ".jdx .dx .jcamp", rb"##TITLE ?=", f"open it with jcamp, {_NPY}"),
    ("an HDF4 file", ".h4 .hdf4", rb"\x0e\x03\x13\x01", "convert it with h4toh5"),
    ("a netCDF file with 64-bit data", "", rb"CDF\x05", "convert it with nccopy -k nc4"),
    ("a CDF file of NASA", "", rb"\xcd[\xf2\xf3]..\x00\x00\xff", f"open it with cdflib, {_NPY}"),
    ("an Esri grid", "", rb"(?i)ncols +\d", f"open it with Rasterio, {_NPY}"),
    ("a matrix of FSL", "", rb"/NumWaves", "convert it with Vest2Text"),
    ("a GRIB file", ".grib .grib2 .grb", rb"GRIB", "convert it to netCDF"),
    ("an ENVI image", ".bil .bsq .bip", rb"ENVI\s*\n", f"open it with Spectral Python, {_NPY}"),
    ("a FITS image", ".fits .fit", rb"SIMPLE  =", f"open it with Astropy, {_NPY}"),
    ("a medical image", ".nrrd .nhdr .mha .mhd .mnc .par .rec .head .brik .v", rb"NRRD000", _NIFTI),
    ("a GIFTI surface", ".gii .gii.gz", None, f"open it with nibabel, {_NPY}"),
    ("a microscope's own file", ".czi .nd2 .lif .lsm .oib", None, "export it as TIFF"),
    (
        "a camera's own file",
        ".heic .heif .cr2 .cr3 .nef .arw .dng",
        None,
        "export it as PNG or TIFF",
    ),
    (
        "a video",
        ".mp4 .avi .mov .mkv .webm .mpg .mpeg .wmv",
        None,
        "export it as a folder of frames",
    ),
    ("a sound", ".wav .mp3 .flac .ogg", None, f"compute a spectrogram, {_NPY}"),
    ("a pickle", ".pkl .pickle .joblib", rb"\x80[\x02-\x05]", f"load it if you trust it, {_NPY}"),
    ("a PyTorch file", ".pt .pth .safetensors", None, f"load it, {_NPY}"),
    ("Octave's own format", "", rb"# Created by Octave|Octave-1-[LB]", "in Octave, use save -v7"),
    ("a spreadsheet", ".xls .xlsb .ods .numbers", rb"\xd0\xcf\x11\xe0", "save it as .xlsx or CSV"),
    ("a table of SPSS, Stata or SAS", ".sav .zsav .dta .sas7bdat .xpt", rb"\$FL[23]", _CSV),
    ("an archive", ".zip .tar .tar.gz .tgz .7z .rar .gz .bz2 .xz", None, "unpack it"),
    ("a pointer of Git LFS", "", rb"version https://git-lfs", "fetch the data with git lfs pull"),
)


class InputError(ValueError):
    """A fault whose message already names the file, the cause and the remedy."""


def existing(path: str | os.PathLike[str]) -> Path:
    if not Path(path).exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    return Path(path)


def suffix(path: Path) -> str:
    """Return the ending in lower case, such as `.npy` or `.nii.gz`."""
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def without_suffix(name: str) -> str:
    return name[: len(name) - len(suffix(Path(name)))]


def natural_key(name: str) -> list[Any]:
    """Sort frame2 before frame10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if k % 2 else part for k, part in enumerate(parts)]


def is_zarr(path: Path) -> bool:
    return path.is_dir() and any((path / f).exists() for f in ("zarr.json", ".zarray", ".zgroup"))


def is_folder(path: Path) -> bool:
    """Tell a folder of files from a Zarr store or a recording, which counts as one file."""
    return path.is_dir() and not is_zarr(path) and suffix(path) not in RECORDING_FOLDERS


def unread_kind(path: Path) -> str | None:
    """Return a message if the first bytes or else the ending show a format that is not read."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(1024)
    by_name = None
    for kind, endings, pattern, remedy in _UNREAD:
        message = f"{path} is {kind}, which multiway does not read. To use it, {remedy}."
        if pattern and re.match(pattern, start, re.DOTALL):
            return message
        if path.name.lower().endswith(tuple(endings.split())):
            by_name = by_name or message
    # Text has no control characters, apart from the zeros in UTF-16.
    if suffix(path) in EXPORT_SUFFIXES and re.match(rb"(?s)(?!\xff\xfe|\xfe\xff).*[\0-\10]", start):
        return (
            f"{path} is binary, and multiway reads only text with this ending. If it has a header, "
            f"such as a .vhdr file, give that. Otherwise {_CSV}, or use numpy.fromfile {_NPY}."
        )
    return by_name


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever a library raises on it: each has exceptions of its own."""
    try:
        yield
    except (InputError, ImportError, FileNotFoundError, PermissionError):
        raise
    except MemoryError as error:
        raise InputError(
            f"{path} does not fit in memory ({error}). Save fewer or smaller samples."
        ) from error
    except Exception as error:
        # A .gz that ends too early is truncated, and no foreign archive.
        message = None if isinstance(error, EOFError) else unread_kind(path)
        if message:
            raise InputError(message) from error
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {kind}: {cause}. It may be truncated or in another format: "
            "check its ending, and copy or export it again."
        ) from error


def check_size(
    path: Path, shape: Shape, dtype: Any, *, loaded: bool = True, data_files: Iterable[Path] = ()
) -> None:
    """Refuse an array that is too large to be loaded, or far too large for its file."""
    n_bytes = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if n_bytes <= FREE_BYTES:
        return
    # A BrainVision or EEGLAB header keeps its data in a file of the same stem.
    files = path.rglob("*") if path.is_dir() else path.parent.glob("*")
    companions = {f for f in files if path.is_dir() or f.stem == path.stem}
    on_disk = sum(f.stat().st_size for f in companions.union(data_files))
    limit = min(MAX_BYTES if loaded else math.inf, max(FREE_BYTES, MAX_EXPANSION * on_disk))
    if n_bytes > limit:
        raise InputError(
            f"{path} declares an array of shape {shape}, which takes {n_bytes / 2**30:,.1f} GiB. "
            f"The limit for {on_disk:,} bytes on disk is {limit / 2**30:,.1f} GiB. "
            "If the file is not damaged, save fewer or smaller samples."
        )
