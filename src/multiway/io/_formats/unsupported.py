"""Formats that users bring and that are not read: how to tell them, and what to do instead."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

_FROM_PYTHON = "save the array with numpy.save"


class _Kind(NamedTuple):
    name: str
    remedy: str
    endings: str
    start: bytes | None = None
    """A pattern for the file's first bytes."""


_KINDS = (
    _Kind(
        "a DICOM image", "convert it to NIfTI, as dcm2niix does", ".dcm .dicom .ima", rb".{128}DICM"
    ),
    _Kind(
        "R data",
        "in R, write it with R.matlab::writeMat or write.csv",
        ".rds .rda .rdata",
        rb"RD[AX][23]\n",
    ),
    _Kind("a Parquet table", "export it as CSV", ".parquet .pq", rb"PAR1"),
    _Kind("an Arrow table", "export it as CSV", ".feather .arrow", rb"ARROW1"),
    _Kind("an SPC spectrum", "export it as CSV", ".spc"),
    _Kind("a spectrometer's own file", "export it as CSV", ".spa .spg .wdf .jws .sp .spe"),
    _Kind("a JCAMP-DX spectrum", "export it as CSV", ".jdx .dx .jcamp", rb"##TITLE ?="),
    _Kind("an HDF4 file", "convert it with h4toh5", ".h4 .hdf4", rb"\x0e\x03\x13\x01"),
    _Kind("a netCDF file with 64-bit data", "convert it with nccopy -k nc4", "", rb"CDF\x05"),
    _Kind("a GRIB file", "convert it to netCDF", ".grib .grib2 .grb", rb"GRIB"),
    _Kind(
        "an ENVI image",
        f"open it with Spectral Python, and {_FROM_PYTHON}",
        ".bil .bsq .bip",
        rb"ENVI\s",
    ),
    _Kind("a FITS image", f"open it with Astropy, and {_FROM_PYTHON}", ".fits .fit", rb"SIMPLE  ="),
    _Kind(
        "a medical image",
        "convert it to NIfTI",
        ".nrrd .nhdr .mha .mhd .mnc .par .rec .head .brik .v",
        rb"NRRD000",
    ),
    _Kind("a GIFTI surface", f"open it with nibabel, and {_FROM_PYTHON}", ".gii"),
    _Kind("a microscope's own file", "export it as TIFF", ".czi .nd2 .lif .lsm .oib"),
    _Kind(
        "a camera's own file", "export it as PNG or TIFF", ".heic .heif .cr2 .cr3 .nef .arw .dng"
    ),
    _Kind(
        "a video", "export it as a folder of frames", ".mp4 .avi .mov .mkv .webm .mpg .mpeg .wmv"
    ),
    _Kind("a sound", f"compute a spectrogram, and {_FROM_PYTHON}", ".wav .mp3 .flac .ogg"),
    _Kind(
        "a pickle",
        f"load it if you trust it, and {_FROM_PYTHON}",
        ".pkl .pickle .joblib",
        rb"\x80[\x02-\x05]",
    ),
    _Kind("a PyTorch file", f"load it, and {_FROM_PYTHON}", ".pt .pth .safetensors"),
    _Kind(
        "Octave's own format", "in Octave, use save -v7", "", rb"# Created by Octave|Octave-1-[LB]"
    ),
    _Kind(
        "a spreadsheet", "save it as .xlsx or CSV", ".xls .xlsb .ods .numbers", rb"\xd0\xcf\x11\xe0"
    ),
    _Kind("a table of SPSS, Stata or SAS", "export it as CSV", ".sav .dta .sas7bdat", rb"\$FL[23]"),
    _Kind("an archive", "unpack it", ".zip .tar .tar.gz .tgz .7z .rar .gz .bz2 .xz"),
    _Kind(
        "a pointer of Git LFS", "fetch the data with git lfs pull", "", rb"version https://git-lfs"
    ),
)


def unread_kind(path: Path) -> str | None:
    """Return a message if the file, by its first bytes or its ending, is of such a format."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(132)
    by_start = (kind for kind in _KINDS if kind.start and re.match(kind.start, start, re.DOTALL))
    by_name = (kind for kind in _KINDS if path.name.lower().endswith(tuple(kind.endings.split())))
    kind = next(by_start, None) or next(by_name, None)
    if kind:
        return f"{path} is {kind.name}, which multiway does not read. To use it, {kind.remedy}."
    return None
