"""X, wherever it lies: what the library may ask of it, and views that leave it unread."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from multiway._algebra.arrays import Array, row_blocks
from multiway._base import memory
from multiway._base.types import Floats, Indices, Shape, Values
from multiway._data import blocks, products
from multiway._data.labelled import Labelling

RowWork: TypeAlias = Callable[..., list[Values]]
"""Takes a panel, and returns arrays with a row for each of its samples."""
SumWork: TypeAlias = Callable[..., Array]
"""Takes a panel and a value for each of its samples, and is linear in the values."""

# Each block has an overhead of about one sample's work, so a block holds at least this many.
_BLOCK_SAMPLES = 8
_IMPUTE = (
    "Fill the gaps with multiway.preprocessing.TensorImputer (--impute on the command line), or "
    "drop those samples."
)
_MASK = (
    "Every sample lacks that entry, as outside the brain or on a diagonal. To leave such entries "
    "out, fit make_pipeline(multiway.preprocessing.Mask(), model)."
)


class Samples(ABC):
    """`(n_samples, *sample_shape)` real numbers, to which work is brought.

    Work gets a *panel*: consecutive flat samples of their own dtype, as many as can be had without
    a large copy. Its other arguments and its results are NumPy arrays to the caller.
    """

    shape: Shape
    dtype: np.dtype[Any]
    in_memory: bool = False
    """Whether this is an ordinary array, which may be copied and sent to other processes."""
    device_array: Array | None = None
    """The array itself, if it belongs to another library than NumPy."""
    labelling = Labelling()

    @abstractmethod
    def collect(self, work: RowWork, *arguments: Array) -> list[Values]:
        """Join the results of `work(panel, *arguments)` along axis 0."""

    @abstractmethod
    def total(self, work: SumWork, values: Array, *arguments: Array) -> Values:
        """Add up `work(panel, values[..., rows], *arguments)`."""

    @abstractmethod
    def read(self, rows: slice) -> Values:
        """Bring consecutive samples to this process."""

    def kernel(self, centre: Array, roots: Array | None = None) -> Floats | None:
        """Return the inner products of the flat `(X_i - centre) * roots`, unless X would travel."""
        return None

    def labelled(self, labelling: Labelling) -> Self:
        """Return the same samples, with other axes and metadata."""
        if not (labelling or self.labelling):
            return self
        view = copy.copy(self)
        view.labelling = labelling
        return view

    def take(self, rows: Indices) -> Samples:
        """Return some of the samples."""
        return _Subset(self, rows)

    def scaled(self, mean: Floats, scale: Floats | float | None = None) -> Samples:
        """Return `(X - mean) / scale`, computed as it is read.

        A mere difference is float64. A quotient is float32 if that holds X exactly.
        """
        single = scale is not None and np.can_cast(self.dtype, np.float32)
        divisor = None if scale is None else np.ravel(scale)
        dtype = np.dtype(np.float32 if single else np.float64)
        return _Transformed(self, _EntryMap(dtype, mean.ravel(), divisor))

    def masked(self, mask: Values) -> Samples:
        """Return the samples with zeros, whatever they held, where the mask is false."""
        return _Transformed(self.for_numpy(), _EntryMap(self.dtype, mask=mask.ravel()))

    def for_numpy(self) -> Samples:
        """Return samples whose panels are NumPy's, in memory if that is how users think of them."""
        return self

    def contiguous(self) -> Samples:
        """Return the samples in the layout that makes many passes fastest, if there is a choice."""
        return self

    def loaded(self) -> Values:
        """Return all the samples as one array."""
        return np.asarray(self)

    def unwrapped(self) -> Samples | Values:
        """Return what a user is given: an array if X is in memory, and otherwise this view."""
        return self

    def free_bytes(self) -> float:
        """Return the memory that is left where a copy of X would be made."""
        return memory.available()

    def require_finite(self) -> None:
        """Name the first NaN or infinity, if there is one."""
        if self.dtype.kind != "f":
            return
        (finite,) = self.collect(products.are_finite)
        if not finite.all():
            index = int(finite.argmin())
            sample = self[index]
            entry = tuple(int(i) for i in np.argwhere(~np.isfinite(sample))[0])
            what = "NaN" if np.isnan(sample[entry]) else "infinity"
            remedy = _IMPUTE if what == "NaN" else "Fill in such values or drop those samples."
            place = int(np.ravel_multi_index(entry, sample.shape))
            if len(self) > 1 and not self.collect(partial(_has_entry, place))[0].any():
                remedy = f"{_MASK} Otherwise: {remedy}"
            raise ValueError(
                f"X contains {what}, first in sample {index} at entry {entry}. {remedy}"
            )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """Read one sample or a run of them. Any other choice of samples goes to `take`."""
        if isinstance(key, tuple):
            if any(rest is not Ellipsis for rest in key[1:]):
                raise IndexError("Samples that are not in memory are indexed along axis 0 only.")
            key = key[0]
        if isinstance(key, slice) and key.step in (None, 1):
            return self.read(slice(*key.indices(len(self))[:2]))
        rows = np.arange(len(self))[key]
        return self.take(rows) if rows.ndim else self.read(slice(int(rows), int(rows) + 1))[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Values:
        memory.require(
            self.size * np.dtype(dtype or self.dtype).itemsize,
            f"Loading all of X, of shape {self.shape},",
            "The estimators read it in blocks, but this step cannot.",
        )
        return np.asarray(self.read(slice(0, len(self))), dtype=dtype)


class _Subset(Samples):
    """Some of the samples. Work is done on all, so that none is moved or read out of order."""

    def __init__(self, samples: Samples, rows: Indices) -> None:
        self._samples = samples
        self._rows = rows
        self.shape = (len(rows), *samples.shape[1:])
        self.dtype = samples.dtype
        self.labelling = samples.labelling.take(rows)

    def collect(self, work: RowWork, *arguments: Array) -> list[Values]:
        return [result[self._rows] for result in self._samples.collect(work, *arguments)]

    def total(self, work: SumWork, values: Array, *arguments: Array) -> Values:
        spread = np.zeros((*values.shape[:-1], len(self._samples)), values.dtype)
        np.add.at(spread.T, self._rows, values.T)
        return self._samples.total(work, spread, *arguments)

    def read(self, rows: slice) -> Values:
        chosen = self._rows[rows]
        block = np.empty((len(chosen), *self.shape[1:]), self.dtype)
        for place, row in enumerate(chosen):
            block[place] = self._samples[row]
        return block

    def kernel(self, centre: Array, roots: Array | None = None) -> Floats | None:
        if len(self._samples) > 2 * len(self) + 1000:
            return None
        kernel = self._samples.kernel(centre, roots)
        return None if kernel is None else kernel[np.ix_(self._rows, self._rows)]

    def require_finite(self) -> None:
        # The message then counts samples as the user does.
        self._samples.require_finite()


@dataclass(frozen=True)
class _EntryMap:
    """Masks each entry, or else shifts and scales it. It travels to where the samples are."""

    dtype: np.dtype[Any]
    mean: Floats | float = 0.0
    scale: Floats | None = None
    mask: Values | None = None

    def __call__(self, panel: Values) -> Values:
        if self.mask is not None:
            return np.where(self.mask, panel, self.dtype.type(0))
        block = np.empty(panel.shape, self.dtype)
        if self.scale is None:
            np.subtract(panel, self.mean, out=block)
            return block
        # The difference may overflow float32, so it stays float64 until it is divided.
        for rows in row_blocks(len(panel), panel.shape[1]):
            np.divide(panel[rows] - self.mean, self.scale, out=block[rows])
        return block

    def undone(self, centre: Floats, roots: Floats) -> tuple[Floats, Floats]:
        """Return the centre and roots that give, from X, the kernel that these give of its map."""
        if self.mask is not None:
            # A centre is a mean of the masked samples, so it is zero outside the mask too.
            return centre, roots * self.mask
        scale = 1.0 if self.scale is None else self.scale
        return self.mean + centre * scale, roots / scale

    def collect(self, work: RowWork, panel: Values, *rest: Array) -> list[Values]:
        return joined([work(self(panel[rows]), *rest) for rows in _blocks(panel)])

    def total(self, work: SumWork, panel: Values, values: Array, *rest: Array) -> Values:
        return added(work(self(panel[rows]), values[..., rows], *rest) for rows in _blocks(panel))


class _Transformed(Samples):
    """Samples whose entries are mapped as they are read, and never all at once."""

    def __init__(self, samples: Samples, entry_map: _EntryMap) -> None:
        self._samples, self._map = samples, entry_map
        self.shape, self.dtype = samples.shape, entry_map.dtype
        self.labelling = samples.labelling

    def collect(self, work: RowWork, *arguments: Array) -> list[Values]:
        return self._samples.collect(partial(self._map.collect, work), *arguments)

    def total(self, work: SumWork, values: Array, *arguments: Array) -> Values:
        return self._samples.total(partial(self._map.total, work), values, *arguments)

    def read(self, rows: slice) -> Values:
        block = self._samples.read(rows)
        return self._map(block.reshape(len(block), math.prod(self.shape[1:]))).reshape(block.shape)

    def kernel(self, centre: Array, roots: Array | None = None) -> Floats | None:
        roots = np.ones_like(centre) if roots is None else roots
        return self._samples.kernel(*self._map.undone(centre, roots))


def joined(results: Sequence[Sequence[Values]]) -> list[Values]:
    """Join the lists of arrays that work on consecutive panels gave."""
    if len(results) == 1:
        return list(results[0])
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def added(results: Iterator[Values]) -> Values:
    """Add up arrays, holding only one beside the sum."""
    total: Values = np.require(next(results), requirements="W")
    for result in results:
        total += result
    return total


def unmasked(block: Values, first_row: int = 0) -> Values:
    """Return consecutive samples as a plain array, unless some entries are masked."""
    if np.ma.is_masked(block):
        index = first_row + np.argwhere(np.ma.getmaskarray(block))[0][0]
        raise ValueError(
            f"X is a masked array, and sample {index} is the first with masked entries. "
            "Set them to NaN and fill them with multiway.preprocessing.TensorImputer, or drop "
            "those samples."
        )
    return np.asarray(block)


def _has_entry(place: int, panel: Array) -> list[Values]:
    return products.are_finite(panel[:, place : place + 1])


def _blocks(panel: Values) -> Iterator[slice]:
    n_rows, size = panel.shape
    entries = min(max(_BLOCK_SAMPLES * size, blocks.BLOCK // 2), blocks.PANEL)
    return row_blocks(n_rows, size, entries)
