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
from multiway.io._formats.unsupported import unread_kind

MAX_BYTES = 128 * 2**30
# An array above FREE_BYTES may be MAX_EXPANSION times its file's size. Deflate packs at most
# 1,032 to 1, and MATLAB may first narrow doubles to bytes.
FREE_BYTES = 2**30
MAX_EXPANSION = 10_000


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
    """Tell a folder of files from a Zarr store, which counts as one file."""
    return path.is_dir() and not is_zarr(path)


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
        message = unread_kind(path)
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
