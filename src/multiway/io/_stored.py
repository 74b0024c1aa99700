"""What the readers share: an array that is not yet read, the size limits and the errors."""

from __future__ import annotations

import errno
import importlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from multiway._data.axes import Axes
from multiway.io._unread import unread_kind

Array = NDArray[Any]
Shape = tuple[int, ...]

IN_PLACE_BYTES = 2**29
MAX_BYTES = 128 * 2**30
# Beyond FREE_BYTES an array must be backed by its file. Deflate packs at most 1,032 to 1, and
# MATLAB may first narrow doubles to bytes.
FREE_BYTES = 2**30
MAX_EXPANSION = 10_000
PICKLED = "pickled Python objects, which are never loaded; save numbers or text, as by .astype(str)"


class InputError(ValueError):
    """A fault whose message already names the file, the cause and the remedy."""


@dataclass(frozen=True)
class Stored:
    """An array as its file declares it.

    `read` returns the array, or a list of samples that may differ in shape; `shape` then holds
    their number and their largest size along each axis.
    """

    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[], Any]
    stacked: bool = False  # made of separate samples, so axis 0 is known to be theirs
    usual_axis: int = 0  # of the samples, when nothing else tells
    part: bool = False  # of another array in the list, so used only when it is named
    problem: str | None = None  # why it cannot be read, to follow "it holds"
    facts: Mapping[str, Any] = field(default_factory=dict)  # fields of `LoadedSamples`
    notes: tuple[str, ...] = ()
    opener: Callable[[Path], Any] | None = None  # of an array that outlives the listing, unread
    reversed_axes: bool = False  # in what `opener` returns
    axes: Axes | None = None  # one for each entry of `shape`, the samples' own included
    beside: Mapping[str, Stored] = field(default_factory=dict)  # the variables of its file
    whole: Stored | None = None  # the same with its margins, if it is a guess that they are labels
    unscaled: Stored | None = None  # the same on the scale that models of format 1 were fitted on
    same_as: str | None = None  # the name that it shares with any links to it
    is_lost: bool = False  # behind a broken link
    data_files: tuple[Path, ...] = ()  # where it lies, if that may not be in the file that lists it

    @classmethod
    def of(cls, array: Array) -> Stored:
        return cls(array.shape, array.dtype, lambda: array)

    @classmethod
    def unreadable(cls, problem: str, shape: Shape = ()) -> Stored:
        return cls(shape, np.dtype(object), list, problem=problem)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> int:
        """The number of axes longer than 1."""
        return sum(n > 1 for n in self.shape)

    @property
    def is_real(self) -> bool:
        return self.dtype.kind in "biuf"

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "SUT"

    @property
    def is_large(self) -> bool:
        return self.size * self.dtype.itemsize >= IN_PLACE_BYTES

    def load(self, path: Path) -> Any:
        """Read the array, if the limits allow it."""
        self.check_size(path)
        return self.read()

    def check_size(self, path: Path, *, loaded: bool = True) -> None:
        check_size(path, self.shape, self.dtype, loaded=loaded, data_files=self.data_files)


def check_size(
    path: Path, shape: Shape, dtype: Any, *, loaded: bool = True, data_files: Iterable[Path] = ()
) -> None:
    """Refuse an array that is too large to be loaded, or far too large for its file."""
    n_bytes = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if n_bytes <= FREE_BYTES:
        return
    # A BrainVision or EEGLAB header keeps its data in a file of the same stem.
    files = path.rglob("*") if path.is_dir() else path.parent.glob("*")
    own = {f for f in files if path.is_dir() or f.stem == path.stem}
    on_disk = sum(f.stat().st_size for f in own.union(data_files))
    limit = min(MAX_BYTES if loaded else math.inf, max(FREE_BYTES, MAX_EXPANSION * on_disk))
    if n_bytes > limit:
        raise InputError(
            f"{path} declares an array of shape {shape}, which takes {n_bytes / 2**30:,.1f} GiB. "
            f"The limit for {on_disk:,} bytes on disk is {limit / 2**30:,.1f} GiB. "
            "If the file is not damaged, save fewer or smaller samples."
        )


def stack(path: Path, samples: list[Array]) -> Array | list[Array]:
    """Stack samples of one shape, emptying the list on the way so that nothing is held twice."""
    if len({sample.shape for sample in samples}) > 1:
        return samples
    shape, dtype = (len(samples), *samples[0].shape), np.result_type(*{s.dtype for s in samples})
    check_size(path, shape, dtype)
    stacked = np.empty(shape, dtype)
    while samples:
        stacked[len(samples)] = samples.pop()
    return stacked


def existing(path: str | os.PathLike[str]) -> Path:
    if not Path(path).exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    return Path(path)


def suffix(path: Path) -> str:
    """Return the ending in lower case, such as `.npy` or `.nii.gz`."""
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def some(items: Iterable[Any], most: int = 8) -> str:
    """List the first few items."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")


def words(text: Array) -> tuple[str, ...]:
    """Return bytes or strings as `str`, without the spaces that pad a MATLAB char matrix."""
    items = text.ravel().tolist()
    return tuple((w.decode(errors="replace") if isinstance(w, bytes) else w).strip() for w in items)


def require(module: str, extra: str, path: Path) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{path} needs {module.partition(".")[0]}: pip install "multiway[{extra}]"'
        ) from error


def open_hdf5(name: str, path: Path) -> Any:
    """Return a data set, whose file stays open for as long as it is used."""
    import h5py

    return h5py.File(path, "r")[name]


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
        if message := unread_kind(path):
            raise InputError(message) from error
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {kind}: {cause}. It may be truncated or in another format: "
            "check its ending, and copy or export it again."
        ) from error
