"""From a file or a folder to an array of samples, with an account of how it was read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.threads import single_threaded_blas
from multiway._base.types import Shape, Values
from multiway._base.warnings import warn
from multiway._data.axes import Arrangement, Axes, Axis, is_channel, sampling_rate
from multiway._data.ids import INDEX
from multiway._data.samples import Samples
from multiway.io._arrays.choosing import Hints, choose_axis, choose_variable, on_scale, without
from multiway.io._arrays.folders import read_folder
from multiway.io._arrays.in_place import FileSamples
from multiway.io._arrays.masks import MaskSource, read_mask
from multiway.io._arrays.mode_labels import Neighbours, name_axes, parse_axes
from multiway.io._arrays.mode_order import arrangement, pair_modes
from multiway.io._eeg.epocher import Epocher, list_epochs
from multiway.io._formats.files import InputError, existing, is_folder, reading, suffix
from multiway.io._formats.nifti import arranged_space
from multiway.io._formats.recordings import is_recording_file
from multiway.io._formats.stored import Stored, stack, vector_labels
from multiway.io._formats.text_matrix import WHOLE, without_heading
from multiway.io._formats.variables import TEXT_SUFFIXES, open_variables

TARGET_NAMES = ("y", "label", "labels", "class", "target", "gnd")


@dataclass(frozen=True, eq=False)
class LoadedSamples:
    """Samples, and what their file says of them; `None` where it does not apply."""

    X: Any  # samples first: an array, `FileSamples`, or a list if they differ in shape
    how: tuple[str, ...]  # sentences for the user
    variable: str | None = None
    sample_axis: int | None = None  # in the stored array
    sfreq: float | None = None
    ch_names: tuple[str, ...] | None = None
    labels: Values | None = None  # each epoch's event name
    names: tuple[str, ...] | None = None  # each sample's file
    mask: Values | None = None
    edge_fill: Values | None = None  # as in `Mask`
    space: dict[str, Any] | None = None  # for `write_nifti`
    axes: Axes | None = None  # of a sample's modes
    epocher: Epocher | None = None  # the fitted step that cut them from recordings
    is_study: bool = False  # found in a tree of files, not listed in a folder
    metadata: Mapping[str, Values] = field(default_factory=dict)  # when and where each was recorded
    ids: Mapping[str, Values] = field(default_factory=dict)  # what the file calls each sample
    long_steps: tuple[str, ...] | None = None  # what was done to a long table's rows, in clauses

    @property
    def shape(self) -> Shape | None:
        """The shape of a sample, unless they differ."""
        return None if isinstance(self.X, list) else self.X.shape[1:]

    @property
    def in_place(self) -> bool:
        return isinstance(self.X, Samples)


@single_threaded_blas
def read_tensor(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    sample_axis: int | None = None,
    n_samples: int | None = None,
    sample_shape: Sequence[int | None] | None = None,
) -> Values:
    """Read an array, with its modes in the order in which they were saved.

    Modes of size 1 and the dtype are kept. If `sample_axis`, `n_samples` or `sample_shape` is
    given, the sample axis is moved first. Nothing is ever unpickled.

    Parameters
    ----------
    path : str or path
        A NumPy (`.npy`, `.npz`), MATLAB (`.mat`, version 7.3 too), HDF5, netCDF, Zarr, NIfTI,
        CIFTI, Analyze, image, text or MNE epochs file; or a folder with one file or one folder
        of frames per sample, taken in natural order.
    variable : str, optional
        The array's name, such as `"X"`, `"data.trial"` in a struct or `"eeg/X"` in a group. By
        default, the only array of real numbers that fits the other arguments; tensors are preferred
        to matrices, and matrices to vectors.
    sample_axis : int, optional
        The axis of the stored array that runs over samples; -1 is the last.
    n_samples : int, optional
        The number of samples, such as `len(y)`. The sample axis is the one of this length.
    sample_shape : sequence of int or None, optional
        The shape of one sample, such as a model's `sample_shape_`, with `None` for an axis of any
        size. The sample axis is the one that leaves this shape. An array of exactly this shape is
        one sample.

    Returns
    -------
    ndarray
        Cell arrays of trials, epochs and folders always have their samples first.

    Raises
    ------
    ValueError
        If the file is damaged or too large, or if not exactly one array and one axis fit.
    OSError
        If the file cannot be opened.
    ImportError
        If the format needs an extra that is not installed.

    Notes
    -----
    **Variables.** `subjects{2}` is one cell, counted from 1, and `trials.x` is a field of a struct
    array, with one sample per element. A struct or a group stands for the only array in it that
    fits. If several axes match, the one that the file names as trials, epochs, samples, subjects or
    volumes is the sample axis.

    **HDF5, netCDF and Zarr.** The shape is h5py's, so MATLAB's `h5write` gives reversed axes. Soft
    and external links are followed, and a missing Zarr chunk reads as the fill value.
    `scale_factor`, `add_offset` and `_Unsigned` are applied, and what `_FillValue`, `missing_value`
    or the valid range marks as missing becomes NaN. So does netCDF's default fill value, in any
    type but bytes, where a variable has no `_FillValue`. An array with such gaps is read as floats.

    **Images** are `(height, width)` or `(height, width, colour)`, upright by the EXIF tag; several
    pages add a last axis. PNG and TIFF keep all 16 bits of a colour image, and a 16-bit layout that
    would lose bits, such as PPM's, is refused. NIfTI's slope and intercept are applied, and a brain
    image that declares no orientation is taken as radiological.

    **A matrix as text** has its titles, a row of units and any notes below it skipped. Empty cells
    and `NA` are NaN. Words above columns of numbers are a header. A first column labels the rows if
    it holds text or evenly spaced numbers, or is headed by nothing, `id`, `time`, `wavelength` or
    the like. Beside a header of wavelengths, columns with names are left out. Among numbers only, a
    first row or column that runs along a scale is guessed to be labels. The guess stands if the
    number of labels, the model or a folder's other files bear it out, and is undone if they
    contradict it. Otherwise there is a warning, and `variable="all"` keeps every number. The same
    goes for scans that lie one below another, where one of the first three columns runs along a
    scale again and again. They become `(scan, point)`, or one long scan if their points differ.

    **Folders.** Hidden files, unknown endings and text files beside other samples are ignored.
    Frames are stacked along the last axis, by the numbers in their names (`t-0.5`, `t0.25`).

    **Limits** are checked before any data are read: 128 GiB for an array or a folder and, above
    1 GiB, 10,000 times the size on disk (gzip packs at most about 1,000 to 1). In MATLAB files
    older than 7.3, structs and cell arrays are read whole before their shapes are known, and so is
    all of such a file if it holds a MATLAB object.

    Examples
    --------
    >>> from scipy.io import savemat
    >>> savemat("gait.mat", {"fea3D": np.zeros((32, 22, 10, 50)), "gnd": np.ones((50, 1))})
    >>> read_tensor("gait.mat").shape  # as saved
    (32, 22, 10, 50)
    >>> read_tensor("gait.mat", n_samples=50).shape  # samples first
    (50, 32, 22, 10)
    """
    path = existing(path)
    hints = Hints(variable, sample_axis, n_samples, sample_shape)
    with _open(path, hints) as (name, stored):
        return _uniform(path, _read(path, name, stored, hints or Hints(sample_axis=0)))


def load_samples(
    path: str | os.PathLike[str],
    *,
    names: Sequence[str] | None = None,
    mask: MaskSource | None = None,
    in_place: bool | None = False,
    axes: str | Sequence[str] | None = None,
    **known: Any,
) -> LoadedSamples:
    """Read samples as `read_tensor` does, and put them first even without any `known` hints.

    The sample axis is then the last of a NIfTI image or a MATLAB tensor, and otherwise the first.
    `names` are the entries of a folder, with or without their endings. `mask`, `in_place` and
    `axes` are as in `read_dataset`.
    """
    path, hints = existing(path), Hints(items=parse_axes(axes), **known)
    with _open(path, hints, names) as (name, stored):
        if in_place and stored.opener is None:
            raise InputError(
                f"{path} cannot be read in place (--in-place). Save the samples as one array in "
                "a .npy, HDF5, Zarr or MATLAB 7.3 file."
            )
        samples = _read(
            path, name, stored, hints, stored.is_large if in_place is None else in_place
        )
    return masked(path, samples, mask)


def masked(path: Path, samples: LoadedSamples, mask: MaskSource | None) -> LoadedSamples:
    """Set the entries outside any mask to zero, in the samples' own memory."""
    if mask is None:
        return samples
    X: Any = _uniform(path, samples)
    inside = read_mask(mask, path, X.shape[1:], samples.space, samples.axes)
    if samples.in_place:
        X = samples.X.reopen(mask=inside)
    else:
        X = np.require(X, requirements="W")
        np.copyto(X, X.dtype.type(0), where=~inside)
    note = f"The mask keeps {inside.sum():,} of {inside.size:,} entries; the rest are set to zero."
    return replace(samples, X=X, mask=inside, how=(*samples.how, note))


@contextmanager
def _open(
    path: Path, hints: Hints, names: Sequence[str] | None = None
) -> Iterator[tuple[str, Stored]]:
    """Yield the name of the array that holds the samples, and that array."""
    if is_folder(path) and suffix(path) != ".zarr":
        with reading(path, "a folder of samples"):
            yield "", read_folder(path, names, hints)
    elif names is not None:
        raise InputError(f"{path} is not a folder of samples, so leave out their file names.")
    elif is_recording_file(path):
        variables = {"": list_epochs(path)}
        yield choose_variable(path, variables, hints), variables[""]
    else:
        with open_variables(path) as variables:
            labelled = dict(variables)
            # By their axes, a model knows its samples in any order of modes.
            for name, stored in variables.items():
                if hints.fitted and stored.is_real and stored.order > 1 and not stored.part:
                    axes = Neighbours(path, variables, name).likely_axes(hints.sample_axis)
                    labelled[name] = replace(stored, axes=axes)
            name = choose_variable(path, labelled, hints)
            stored = on_scale(Neighbours(path, variables, name).described(), hints)
            yield name, replace(_with_or_without_margins(path, stored, hints), beside=variables)


def _with_or_without_margins(path: Path, stored: Stored, hints: Hints) -> Stored:
    """Put the guess that a matrix's first numbers are labels to the test of what is known."""
    whole = stored.whole
    if not whole or hints.alike(stored) or not (hints.axes(whole) or hints.is_one_sample(whole)):
        return stored
    guess = f"{path}: the first row or column looks like a header, such as wavelengths or times."
    if hints.axes(stored) or hints.is_one_sample(stored):
        warn(f"{guess} It is left out. If it is data, set variable (--variable) to {WHOLE!r}.")
        return stored
    warn(f"{guess} It is kept as data, since only then does the file hold {hints}.")
    return whole


def _read(
    path: Path, name: str, stored: Stored, hints: Hints, in_place: bool = False
) -> LoadedSamples:
    where = _where(path, name)
    if not stored.shape:
        raise InputError(f"{where} is a single number. Save an array of samples.")
    neighbours = Neighbours(path, {**stored.beside, name: stored}, name)
    likely = neighbours.likely_axes(hints.sample_axis) if name and hints.fitted else stored.axes
    axis, reason = choose_axis(where, replace(stored, axes=likely), hints)
    notes = list(stored.notes)
    axes, order = _arrange(path, name, stored, axis, hints, notes)
    if axis is None:
        notes.append(f"Took it as a single sample, since {reason}.")
    elif not stored.stacked or axis != 0:
        notes.append(f"The sample axis is axis {axis} ({reason}).")
    facts = {**stored.facts, "variable": name or None, "axes": axes}
    facts["ch_names"] = channels_of(axes) or facts.get("ch_names")
    facts["space"] = _space(stored, axis, order, notes)
    facts["ids"] = {} if axis is None or "names" in facts else ids_along(path, stored, axis)

    if in_place and stored.opener and axis is not None and order.modes:
        if all(entries is None for entries in order.orders):
            stored.check_size(path, loaded=False)
            places = tuple(range(len(stored.shape)))[:: -1 if stored.reversed_axes else 1]
            moved = [places[axis], *(without(places, axis)[mode] for mode in order.modes)]
            X: Any = FileSamples(path, stored.opener, moved)
            how = f"Opened {where}: shape {stored.shape}, {X.dtype}."
            return LoadedSamples(X, (how, *notes), sample_axis=axis, **facts)
        notes.append("Loaded the samples, since their entries cannot be reordered in place.")
    values = stored.load(path)
    values = stack(path, values) if isinstance(values, list) else values
    if isinstance(values, list):
        X = [order.apply(sample[np.newaxis])[0] for sample in values]
        how = f"Read {len(X):,} samples of different shapes from {where}."
        samples = LoadedSamples(X, (how, *notes), **facts)
        if axis != 0 or not all(hints.allow(len(X), sample.shape) for sample in X):
            _uniform(path, samples)
        return samples
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise InputError(
            f"{where} is complex or sparse. Save a full array of real numbers, such as magnitudes."
        )
    X = values[np.newaxis] if axis is None else np.moveaxis(values, axis, 0)
    X = order.apply(X.astype(X.dtype.newbyteorder("="), copy=False))
    how = f"Read {where}: shape {values.shape}, {X.dtype}."
    return LoadedSamples(X, (how, *notes), sample_axis=axis, **facts)


def ids_along(path: Path, stored: Stored, axis: int) -> dict[str, Values]:
    """Return an axis's labels, and the vectors beside it that may name what lies along it."""
    along = stored.axes[axis] if stored.axes else Axis()
    ids = {} if along.labels is None else {along.name or INDEX: along.labels}
    for name, vector in stored.beside.items():
        title = re.split("[./]", name)[-1]
        if vector.size != stored.shape[axis] or vector.order > 1:
            continue
        # The target is no id, even if a table has it in another order.
        is_target = title.lower() in TARGET_NAMES
        if vector.is_text or (vector.is_real and not is_target):
            ids.setdefault(title, vector_labels(path, vector))
    return ids


def _where(path: Path, name: str) -> str:
    return f"{path} (variable {name})" if name else str(path)


def _arrange(
    path: Path, name: str, stored: Stored, sample_axis: int | None, hints: Hints, notes: list[str]
) -> tuple[Axes | None, Arrangement]:
    """Return the axes of the samples, and how to put them in the model's order if there is one."""
    shape = without(stored.shape, sample_axis)
    axes = stored.axes and without(stored.axes, sample_axis)
    if axes and sample_axis != 0 and suffix(path) in TEXT_SUFFIXES:
        axes = (without_heading(path, axes[0]), *axes[1:])
    neighbours = Neighbours(path, {**stored.beside, name: stored}, name)
    if name:
        axes = neighbours.by_length(axes, shape, advise=not hints.items)
    if name and hints.fitted and not hints.items:
        axes = neighbours.by_model(axes, shape, hints.fitted)
    notes += neighbours.notes
    modes, fitted = tuple(range(len(shape))), hints.fitted
    if hints.items:
        again = [item.name for item in hints.items] == [axis.name for axis in fitted or ()]
        if again and fitted and axes and len(axes) == len(fitted):
            modes = pair_modes(fitted, axes)[0]
            axes, shape = tuple(axes[k] for k in modes), tuple(shape[k] for k in modes)
        axes, named = name_axes(path, hints.items, axes, shape, stored.beside, again=again)
        notes += named
    if axes is None or all(axis.name is None and axis.labels is None for axis in axes):
        axes = None
    if not (axes and fitted):
        return axes, Arrangement(modes, (None,) * len(modes))
    order = arrangement(fitted, axes, "the model", _where(path, name))
    axes, order = order.axes(axes), replace(order, modes=tuple(modes[k] for k in order.modes))
    if not order.changes_nothing:
        how = "orientation" if axes[0].direction is not None else "order, by their names and labels"
        notes.append(f"Put the samples in the model's {how}.")
    return axes, order


def _space(stored: Stored, axis: int | None, order: Arrangement, notes: list[str]) -> Any:
    """Return the space of the arranged samples, if they are brain images."""
    space = stored.facts.get("space")
    if space and not stored.stacked and axis is not None and axis < 3:
        notes.append("That is an axis of space in a NIfTI image, so no map can be written.")
    elif space and max(order.modes[:3]) < 3:
        space = {**space, "shape": list(without(stored.shape, axis))}
        return space if order.changes_nothing else arranged_space(space, order)
    return None


def _uniform(path: Path, samples: LoadedSamples) -> Values:
    """Return the samples as one array, or name the first whose shape differs."""
    X: Values | list[Values] = samples.X
    if not isinstance(X, list):
        return X
    odd = next(index for index, sample in enumerate(X) if sample.shape != X[0].shape)
    first, other = (samples.names[k] if samples.names else f"sample {k}" for k in (0, odd))
    raise InputError(
        f"{path} has samples of different shapes: {other} has {X[odd].shape}, but {first} has "
        f"{X[0].shape}. Crop or resample them to one shape."
    )


def rate_of(axes: Axes | None) -> float | None:
    """Return the rate in Hz, if the last mode has evenly spaced times."""
    rate = sampling_rate(axes[-1]) if axes else None
    # Rounding turns the 249.99999999999997 that differences of times give back into 250.
    return rate and float(f"{rate:.12g}")


def channels_of(axes: Axes | None) -> tuple[str, ...] | None:
    for axis in axes or ():
        if is_channel(axis) and axis.labels is not None and not axis.is_numeric:
            return tuple(axis.labels.tolist())
    return None
