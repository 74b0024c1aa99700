"""Keeping a command's outputs off the user's data.

Readers need not list their files. `check_apart` knows the data by the paths that the user gave,
and `unread` by what Python opens while they are read.
"""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from multiway.io._study.members import is_pattern

Named: TypeAlias = Sequence[tuple[str, Path]]
"""Outputs, each with the flag that asks for it."""

# The names of the files that were opened, for each block of `unread` that is running.
_LOGS: dict[object, set[str]] = {}


def check_apart(outputs: Named, inputs: Sequence[Path]) -> None:
    """Refuse to replace an input or a file that fits its pattern, or to write into its folder."""
    for flag, path in outputs:
        for source in inputs:
            if _is_among(path, [source]) and not path.is_dir():
                raise _overwrites(flag, path)
            if source.is_dir() and _lies_in(path, source):
                raise ValueError(f"{flag} {path} is among the samples; write it outside {source}.")
        if not path.is_file() or not path.stat().st_size:
            continue
        if any(_belongs_to(path, source) for source in inputs) or _is_hdf5(path):
            raise ValueError(
                f"{flag} {path} would overwrite a file that may be part of your data. Choose "
                "another name, or delete the file if it is not needed."
            )


@contextmanager
def unread(outputs: Named) -> Iterator[None]:
    """Refuse, when the block ends, to replace a file that any library opened within it."""
    present = [(flag, path) for flag, path in outputs if path.is_file()]
    if not present:
        yield
        return
    _listen()
    block = object()
    names = _LOGS[block] = set()
    try:
        yield
    finally:
        del _LOGS[block]
    opened = set(map(_identity, names.copy()))
    for flag, path in present:
        if _identity(path) in opened - {None}:
            raise _overwrites(flag, path)


@cache
def _listen() -> None:
    """Add the hook once, and only when it is needed, since Python cannot remove one."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            for names in list(_LOGS.values()):
                names.add(os.fsdecode(arguments[0]))

    sys.addaudithook(hook)


def _overwrites(flag: str, path: Path) -> ValueError:
    return ValueError(f"{flag} {path} would overwrite an input; choose another name.")


def _identity(path: str | Path) -> object:
    """Return what all the names of a file share: links, and any case on a case-blind disk."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino or os.path.normcase(os.path.realpath(path)))


def _is_among(path: Path, others: Iterable[str | Path]) -> bool:
    identity = _identity(path)
    return identity is not None and identity in map(_identity, others)


def _lies_in(path: Path, folder: Path) -> bool:
    real = path.resolve()
    return _is_among(folder, [real, *real.parents])


def _belongs_to(path: Path, source: Path) -> bool:
    """Tell whether a pattern or a folder has the file, if only through a link, as in DataLad."""
    if source.is_dir():
        source = Path(glob.escape(str(source)), "**")
    return is_pattern(source) and _is_among(path, glob.iglob(str(source), recursive=True))


def _is_hdf5(path: Path) -> bool:
    """The HDF5 library opens the files that others link to, unseen by Python. No output is HDF5."""
    import h5py

    return os.access(path, os.R_OK) and bool(h5py.is_hdf5(path))
