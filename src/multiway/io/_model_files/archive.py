"""The container of a model file: a JSON header and arrays, in an `.npz` archive."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from multiway._base.version import __version__
from multiway.io._atomic import atomic_path
from multiway.io._formats.files import suffix
from multiway.io._formats.variables import FORMATS
from multiway.io._model_files.values import UnknownName

FORMAT = "multiway-model"
VERSION = 9
MAX_BYTES = 16 * 10**9
MAX_HEADER_BYTES = 256 * 10**6

_FOREIGN = "is not a multiway model file. Give a file written by `multiway fit` or `multiway.save`."


class _Refused(ValueError):
    """The cause and the remedy, to follow the file's name."""


@dataclass(frozen=True)
class Archive:
    """An open model file."""

    header: dict[str, Any]
    read_array: Callable[[str], NDArray[Any]]


def write_archive(path: Path, sections: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
    """Write the header's sections, and the arrays that they refer to."""
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__, **sections}
    check_holds_no_data(path)
    members = {"header": np.array(json.dumps(header, allow_nan=False).encode()), **arrays}
    try:
        _check_size(members["header"].nbytes, MAX_HEADER_BYTES)
        _check_size(sum(array.nbytes + 1024 for array in members.values()), MAX_BYTES)
    except _Refused as error:
        raise ValueError(f"{path} was not written: it {error}") from None
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **members)


def check_holds_no_data(path: Path) -> None:
    """Refuse to put a model in place of a file that could be read as samples or labels."""
    if not (path.is_file() and path.stat().st_size and suffix(path) in FORMATS):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            _read_header(archive)
    except Exception as error:
        # A damaged .npz file may be a model, and is replaced.
        if isinstance(error, _Refused) or suffix(path) != ".npz":
            raise ValueError(f"{path} holds data; save the model elsewhere.") from None


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    """Yield the open file. Whatever the block raises is reported as damage."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path of the model file.")
    header: dict[str, Any] = {}
    with path.open("rb") as file:
        try:
            if file.read(2) != b"PK":
                raise _Refused(_FOREIGN)
            with zipfile.ZipFile(file) as archive:
                _check_size(sum(member.file_size for member in archive.infolist()), MAX_BYTES)
                header = _read_header(archive)
                if header["version"] > VERSION:
                    raise UnknownName(f"version {header['version']} of the format")
                yield Archive(header, cache(partial(_read_array, archive, MAX_BYTES)))
        except _Refused as error:
            raise ValueError(f"{path} {error}") from None
        except UnknownName as error:
            raise ValueError(
                f"{path} was written by multiway {header.get('written_by')} and uses {error}, "
                f"which multiway {__version__} does not know. If it comes from a newer "
                "release, upgrade: pip install --upgrade multiway"
            ) from None
        except Exception as error:
            raise ValueError(
                f"{path} is truncated or damaged ({type(error).__name__}: {error}). "
                "Copy it again, or save the model again."
            ) from error


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    if "header.npy" not in archive.namelist():
        raise _Refused(_FOREIGN)
    text = _read_array(archive, MAX_HEADER_BYTES, "header")
    is_json = text.shape == () and text.dtype.kind == "S" and text.item().startswith(b"{")
    header: dict[str, Any] = json.loads(text.item()) if is_json else {}
    if header.get("format") != FORMAT:
        raise _Refused(_FOREIGN)
    return header


def _read_array(archive: zipfile.ZipFile, limit: int, name: str) -> NDArray[Any]:
    info = archive.getinfo(f"{name}.npy")
    with archive.open(info) as member:
        old = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)
        if dtype.hasobject:
            raise _Refused(_FOREIGN)
        _check_size(math.prod(shape) * max(dtype.itemsize, 1), limit)
        # Reading to the very end is also what makes zipfile verify the checksum.
        if member.tell() + math.prod(shape) * dtype.itemsize != info.file_size:
            raise ValueError(f"the array {name!r} does not have its declared size")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise _Refused(
            f"declares {size:,} bytes, above the limit of {limit:,} for a model file. "
            "Check that it holds a model and not data."
        )
