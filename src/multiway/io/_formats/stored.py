"""An array that a file declares, and that is not yet read."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import first_few
from multiway._base.types import Shape, Values
from multiway._data.axes import Axes
from multiway.io._formats.files import check_size

IN_PLACE_BYTES = 2**29
PICKLED = "pickled Python objects, which are never loaded; save numbers or text, as by .astype(str)"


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
    usual_axis: int = 0  # the sample axis, if nothing else settles it
    part: bool = False  # whether it is part of another array, and so used only if it is named
    problem: str | None = None  # why it cannot be read, to follow "it holds"
    facts: Mapping[str, Any] = field(default_factory=dict)  # fields of `LoadedSamples`
    notes: tuple[str, ...] = ()
    opener: Callable[[Path], Any] | None = None  # opens the array unread, for reading in place
    reversed_axes: bool = False  # whether `opener` returns the array transposed
    axes: Axes | None = None  # one for each entry of `shape`, the samples' own included
    beside: Mapping[str, Stored] = field(default_factory=dict)  # the variables of its file
    whole: Stored | None = None  # with the first row and column that were guessed to be labels
    unscaled: Stored | None = None  # the same without its scale factor, or with 8 bits of 16
    bits: int | None = None  # of an image's values
    same_as: str | None = None  # the array's first name, which all links to it share
    is_lost: bool = False  # behind a broken link
    data_files: tuple[Path, ...] = ()  # other files that hold its values, as external links do

    @classmethod
    def of(cls, array: Values) -> Stored:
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
    def is_vector(self) -> bool:
        """Whether it could hold labels."""
        is_plain = (self.is_real or self.is_text) and not self.stacked
        return is_plain and self.order <= 1 and self.size > 0

    @property
    def is_large(self) -> bool:
        return self.size * self.dtype.itemsize >= IN_PLACE_BYTES

    def load(self, path: Path) -> Any:
        """Read the array, if the limits allow it."""
        self.check_size(path)
        return self.read()

    def check_size(self, path: Path, *, loaded: bool = True) -> None:
        check_size(path, self.shape, self.dtype, loaded=loaded, data_files=self.data_files)


def concatenate(blocks: list[Values]) -> Values:
    """Join blocks of samples, emptying the list on the way so that nothing is held twice."""
    if len(blocks) == 1:
        return blocks[0]
    stop = sum(map(len, blocks))
    joined = np.empty((stop, *blocks[0].shape[1:]), np.result_type(*{b.dtype for b in blocks}))
    while blocks:
        start = stop - len(blocks[-1])
        joined[start:stop], stop = blocks.pop(), start
    return joined


def stack(path: Path, samples: list[Values]) -> Values | list[Values]:
    """Stack the samples if they have one shape, and use up the list."""
    if len({sample.shape for sample in samples}) > 1:
        return samples
    dtype = np.result_type(*{sample.dtype for sample in samples})
    check_size(path, (len(samples), *samples[0].shape), dtype)
    samples[:] = [sample[np.newaxis] for sample in samples]
    return np.ascontiguousarray(concatenate(samples))


def words(text: Values) -> tuple[str, ...]:
    """Return bytes or strings as `str`, without the spaces that pad a MATLAB char matrix."""
    items = text.ravel().tolist()
    return tuple((w.decode(errors="replace") if isinstance(w, bytes) else w).strip() for w in items)


def open_hdf5(name: str, path: Path) -> Any:
    """Return a data set, whose file stays open for as long as it is used."""
    import h5py

    return h5py.File(path, "r")[name]


def vector_labels(path: Path, vector: Stored) -> Values:
    values = np.ravel(vector.load(path))
    return np.array(words(values)) if vector.is_text else values


def distinct(variables: dict[str, Stored]) -> dict[str, Stored]:
    """Return the arrays with one name each, since links may give them several."""
    first = {stored.same_as or name: name for name, stored in reversed(variables.items())}
    kept = {key if key in variables else name for key, name in first.items()}
    return {name: stored for name, stored in variables.items() if name in kept}


def list_arrays(variables: dict[str, Stored]) -> str:
    """List names and shapes, the largest first."""

    def describe(name: str, stored: Stored) -> str:
        text = f"{name or 'an array'} {stored.shape}"
        kind = "text" if stored.is_text else stored.dtype
        return text if stored.is_real else f"{text} [{stored.problem or kind}]"

    ordered = sorted(variables.items(), key=lambda item: -item[1].size)
    return first_few((describe(*item) for item in ordered), 12) or "it is empty"
