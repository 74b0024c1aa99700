"""Samples that know their axes: the array that carries them, and where they come from."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from multiway._base.types import Floats, Shape, Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis, is_channel, label_key, match
from multiway._data.bad_channels import (
    channel_places,
    channel_types,
    interpolation_weights,
    mended_values,
)
from multiway._data.ids import INDEX

# What xarray and netCDF call a dimension that was given no name.
NO_NAME = re.compile(r"(phony_)?dim_\d+")
# MNE's types of channel that measure the brain. Those of fNIRS have several endings.
_BRAIN = ("eeg", "csd", "mag", "grad", "seeg", "ecog", "dbs", "hbo", "hbr", "fnirs_")
# NIfTI's codes for metres and micrometres, in the lower three bits of `xyzt_units`.
_MILLIMETRES = {1: 1e3, 3: 1e-3}

EPOCH_LENGTH = "epoch length"
"""The column that epochs of a continuous recording carry beside "onset". Both are in seconds."""


class Block(NamedTuple):
    """One of several kinds of measurement of the same samples."""

    name: str
    shape: Shape
    axes: Axes | None


@dataclass(frozen=True, eq=False)
class Labelling:
    """What is known of samples beside their values. It is false if nothing is."""

    axes: Axes | None = None
    metadata: Mapping[str, Values] = field(default_factory=dict)
    """Columns with a value for each sample, such as its subject."""
    is_far: bool = False
    """Whether a step has warned that they are far from those of the fit. Later steps do not."""
    blocks: tuple[Block, ...] = ()
    """If there are any, each sample is a vector that holds their entries, one after another."""
    sfreq: float | None = None
    """The sampling rate in Hz, if a file gives it without labelling any mode with times."""

    def __bool__(self) -> bool:
        return self.axes is not None or any([self.metadata, self.is_far, self.blocks, self.sfreq])

    def take(self, rows: Any) -> Labelling:
        return replace(
            self, metadata={name: column[rows] for name, column in self.metadata.items()}
        )


class LabelledArray(np.ndarray[Any, Any]):
    """An ordinary array with a `Labelling`, which can thus pass through any pipeline and any folds.

    The axes are those of its last dimensions. They last through a choice of samples, a copy and
    arithmetic on each entry. Any other operation could move entries, and gives no labels.
    """

    labelling = Labelling()

    @property
    def axes(self) -> Axes | None:
        return self.labelling.axes

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        rows, *rest = key if isinstance(key, tuple) and key else (key,)
        keeps_modes = all(
            k is Ellipsis or (isinstance(k, slice) and k == slice(None)) for k in rest
        )
        has_samples = self.ndim > len(self.axes or ())
        is_run = isinstance(rows, slice) or np.ndim(rows) == 1
        if keeps_modes and has_samples and is_run and part.ndim == self.ndim:
            return labelled(part, self.labelling.take(rows))
        if keeps_modes and has_samples and self.axes and part.ndim == len(self.axes):
            return labelled(part, Labelling(self.axes))
        return part

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        if context is not None and context[0].signature is None and plain.shape == self.shape:
            return labelled(plain, self.labelling)
        return plain[()] if return_scalar else plain

    def copy(self, *arguments: Any, **keywords: Any) -> Any:
        return labelled(np.asarray(self).copy(*arguments, **keywords), self.labelling)

    def astype(self, *arguments: Any, **keywords: Any) -> Any:
        return labelled(np.asarray(self).astype(*arguments, **keywords), self.labelling)

    # `np.sort` and `np.partition` call these on a copy, which must then lose its labels.
    def sort(self, *arguments: Any, **keywords: Any) -> None:
        self.labelling = Labelling()
        super().sort(*arguments, **keywords)

    def partition(self, *arguments: Any, **keywords: Any) -> None:
        self.labelling = Labelling()
        super().partition(*arguments, **keywords)

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return labelled, (np.asarray(self), self.labelling)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def labelled(values: Values, labelling: Labelling) -> Values:
    """Return a view of the array with these labels; a plain one if there are none."""
    if not labelling:
        return np.asarray(values)
    view = np.asarray(values).view(LabelledArray)
    view.labelling = labelling
    return view


def split_labels(X: Any, fitted: Axes | None = None) -> tuple[Any, Labelling]:
    """Return the values of X, unread if they are lazy, and what X says of them.

    Of an MNE object's channels, those among `fitted` are taken, or else those of the brain.
    Bad ones are interpolated where that is possible, and otherwise left out.
    """
    if isinstance(X, LabelledArray):
        is_samples = X.axes is None or X.ndim == 1 + len(X.axes)
        return np.asarray(X), X.labelling if is_samples else Labelling()
    if isinstance(getattr(type(X), "labelling", None), Labelling):
        return X, X.labelling
    if is_from(X, "xarray"):
        axes = _xarray_axes(X, first=1)
        return X.data, Labelling(axes, sample_columns(X))
    if is_from(X, "mne"):
        return _from_mne(X, fitted, _bad_weights(X))
    if is_from(X, "nibabel") and hasattr(X, "dataobj"):
        raise TypeError(
            "X is one image. Give a list with an image for each sample; nibabel.four_to_three "
            "makes one of a series of volumes."
        )
    if is_list_from(X, "mne"):
        # This is what scikit-learn makes of Epochs when it takes a fold.
        return _from_mne_list(X, fitted)
    if is_list_from(X, "xarray") or is_list_from(X, "nibabel"):
        tensors = map(split_tensor, X)
        return _joined([(values[np.newaxis], Labelling(axes)) for values, axes in tensors])
    if hasattr(X, "columns") and len(getattr(X, "shape", ())) == 2:
        is_numbered = not is_from(X, "pandas") or np.array_equal(X.index, np.arange(len(X)))
        axis = _index_axis(X.columns)
        return X, Labelling((axis,) if axis else None, {} if is_numbered else sample_columns(X))
    return X, Labelling()


def sample_columns(X: Any) -> Mapping[str, Values]:
    """Return what an object knows of each of its rows, such as its id, without reading it."""
    if is_from(X, "pandas") and hasattr(X, "index"):
        levels = map(X.index.get_level_values, range(X.index.nlevels))
        return {
            str(level.name or f"{INDEX}{k or ''}"): level.to_numpy()
            for k, level in enumerate(levels)
        }
    if is_from(X, "xarray") and not hasattr(X, "data_vars"):
        along = {name: coord for name, coord in X.coords.items() if coord.dims == X.dims[:1]}
        return {NO_NAME.sub(INDEX, str(name)): coord.values for name, coord in along.items()}
    if is_list_from(X, "xarray"):
        scalars = [{name for name, coord in each.coords.items() if not coord.dims} for each in X]
        shared = sorted(set.intersection(*scalars), key=str)
        return {str(name): np.array([each[name].item() for each in X]) for name in shared}
    if is_from(X, "mne") and getattr(X, "metadata", None) is not None:
        return {str(name): np.asarray(X.metadata[name]) for name in X.metadata}
    labelling = getattr(X, "labelling", None)
    return labelling.metadata if isinstance(labelling, Labelling) else {}


def split_tensor(tensor: Any) -> tuple[Any, Axes | None]:
    """Return the values of one tensor, such as a mask, and an axis for each dimension, or None."""
    if isinstance(tensor, LabelledArray) and len(tensor.axes or ()) == tensor.ndim:
        return np.asarray(tensor), tensor.axes
    if is_from(tensor, "xarray"):
        axes = _xarray_axes(tensor, first=0)
        return np.asarray(tensor.data), axes
    if is_from(tensor, "nibabel") and hasattr(tensor, "dataobj"):
        return _from_image(tensor)
    if is_from(tensor, "pandas") and hasattr(tensor, "axes"):
        return tensor.to_numpy(), tuple(_index_axis(index) or Axis() for index in tensor.axes)
    return tensor, None


def is_from(X: object, library: str) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(X).__mro__)


def is_list_from(X: object, library: str) -> bool:
    return isinstance(X, (list, tuple)) and bool(X) and all(is_from(item, library) for item in X)


def _joined(parts: Sequence[tuple[Values, Labelling]]) -> tuple[Values, Labelling]:
    """Join runs of samples, each in the order of the first one's axes."""
    first, runs = parts[0][1], []
    for index, (values, labelling) in enumerate(parts):
        arrangement = match(first.axes or (), labelling.axes or (), "X[0]", f"X[{index}]")
        runs.append(arrangement.apply(values) if first.axes else values)
    shared = [name for name in first.metadata if all(name in part.metadata for _, part in parts)]
    metadata = {name: np.concatenate([part.metadata[name] for _, part in parts]) for name in shared}
    if len(runs) < sum(map(len, runs)):
        # Whole sets of epochs are of different recordings, whose times do not compare.
        metadata.pop(EPOCH_LENGTH, None)
    return np.concatenate(runs), Labelling(first.axes, metadata)


def _xarray_axes(X: Any, *, first: int) -> Axes:
    if not hasattr(X, "dims") or hasattr(X, "data_vars"):
        raise TypeError(f"X is a {type(X).__name__}; give one of its arrays, as in X['name'].")

    def axis(dim: object) -> Axis:
        name = None if NO_NAME.fullmatch(str(dim)) else str(dim)
        if dim not in X.coords:
            return Axis(name)
        labels, attrs = X.coords[dim].values, X.coords[dim].attrs
        if labels.dtype.kind == "m":
            return Axis(name, labels / np.timedelta64(1, "s"), "s")
        unit = attrs.get("units", attrs.get("unit"))
        direction = np.array(attrs["direction"], float) if "direction" in attrs else None
        return Axis(name, labels, None if unit is None else str(unit), direction)

    return tuple(map(axis, X.dims[first:]))


def _index_axis(index: Any) -> Axis | None:
    """Return the axis of a data frame's rows or columns, unless they are only numbered."""
    labels, name = list(index), getattr(index, "name", None)
    if labels == list(range(len(labels))):
        return None
    return Axis(None if name is None else str(name), np.fromiter(labels, object, len(labels)))


def brain_channels(info: Any) -> list[str]:
    """Return the channels that measure the brain or, if there are none, all but the triggers."""
    kinds = channel_types(info)
    brain = [name for name, kind in kinds.items() if kind.startswith(_BRAIN)]
    return brain or [name for name, kind in kinds.items() if kind != "stim"]


def channel_axis(info: Any, names: list[str]) -> Axis:
    places, kinds = channel_places(info), channel_types(info)
    positions = np.array([places.get(name, [np.nan] * 3) for name in names], dtype=np.float64)
    is_located = any(name in places for name in names)
    types = np.array([kinds[name] for name in names])
    return Axis("channel", np.array(names), None, None, positions if is_located else None, types)


def _bad_weights(X: Any) -> dict[str, Floats]:
    """Return how to rebuild the bad channels of epochs. Their power, unlike them, does not mix."""
    is_signal = hasattr(X, "event_id") and not hasattr(X, "freqs")
    return interpolation_weights(X.info) if is_signal else {}


def _from_mne_list(X: Sequence[Any], fitted: Axes | None) -> tuple[Values, Labelling]:
    def sensors(epochs: Any) -> object:
        places = b"".join(channel["loc"].tobytes() for channel in epochs.info["chs"])
        return epochs.ch_names, epochs.info["bads"], places

    parts: list[tuple[Values, Labelling]] = []
    # The weights are slow to find, so the epochs of one recording share them.
    for _, (first, *rest) in itertools.groupby(X, sensors):
        weights = _bad_weights(first)
        parts.append(_from_mne(first, parts[0][1].axes if parts else fitted, weights))
        parts += [_from_mne(epochs, parts[0][1].axes, weights) for epochs in rest]
    return _joined(parts)


def _usable_channels(info: Any, fitted: Axes | None, mended: Collection[str]) -> list[str]:
    """Return the channels to take. A fit says which it leaves out, and later X follow it."""
    known = [axis.labels for axis in fitted or () if is_channel(axis)]
    wanted = {label_key(str(name)) for labels in known if labels is not None for name in labels}
    brain = brain_channels(info)
    # With no name in common, matching the axes will describe both sets.
    names = [name for name in info["ch_names"] if label_key(name) in wanted] or brain
    unusable = [name for name in names if name in info["bads"] and name not in mended]
    if unusable and (wanted or unusable == names):
        raise ValueError(
            f"X marks the channels {', '.join(unusable)} as bad, and they cannot be interpolated. "
            "Fit without them, or take them off X.info['bads'] to use them anyway."
        )
    if fitted is None:
        for opening, listed in {
            "do not measure the brain are left out": [
                n for n in info["ch_names"] if n not in brain
            ],
            "are marked as bad are interpolated": [name for name in names if name in mended],
            "are marked as bad, and cannot be interpolated, are left out": unusable,
        }.items():
            if listed:
                warn(f"Channels that {opening}: {', '.join(listed)}.")
    return [name for name in names if name not in unusable]


def _from_mne(X: Any, fitted: Axes | None, weights: dict[str, Floats]) -> tuple[Values, Labelling]:
    if not hasattr(X, "event_id"):
        raise TypeError(
            f"X is MNE's {type(X).__name__}, which has no epochs. Cut it into Epochs, or "
            "start the model with multiway.io.Epocher."
        )
    names = _usable_channels(X.info, fitted, weights)
    axes = [channel_axis(X.info, names)]
    axes += [Axis("frequency", X.freqs, "Hz")] if hasattr(X, "freqs") else []
    axes += [Axis("time", X.times, "s")] if hasattr(X, "times") else []
    if hasattr(X, "freqs"):
        values = X.data[:, [X.ch_names.index(name) for name in names]]
        if values.ndim != 1 + len(axes) or np.iscomplexobj(values):
            raise ValueError(
                "X holds complex coefficients, or one value for each taper or segment; compute "
                "it with output='power'."
            )
    else:
        n_events = len(X.events)
        values = mended_values(X, names, weights)
        if len(values) < n_events:
            warn(f"MNE dropped {n_events - len(values)} bad epochs as it read X. See X.drop_log.")
    metadata = dict(sample_columns(X))
    onsets = onsets_of(X) if hasattr(X, "_raw_sfreq") else None
    if onsets is not None:
        metadata |= timing(onsets, axes[-1])
    return values, Labelling(tuple(axes), metadata)


def onsets_of(epochs: Any) -> Floats | None:
    """Return when MNE's epochs lie in their recording, in seconds, unless that was made up.

    Epochs from an array or another program are numbered, or laid end to end.
    """
    onsets: Floats = epochs.events[:, 0] / epochs._raw_sfreq
    steps = np.diff(np.sort(onsets)) * epochs.info["sfreq"]
    if type(epochs).__name__ == "Epochs" or not len(steps):
        return onsets
    is_made_up = steps.min() < 1.5 or np.median(np.abs(steps - len(epochs.times))) < 1.5
    return None if is_made_up else onsets


def timing(onsets: Values, times: Axis) -> dict[str, Values]:
    """Return the columns that tell when the epochs of a continuous recording lie."""
    assert times.labels is not None
    length = np.ptp(times.labels) or 1e-6
    return {"onset": onsets, EPOCH_LENGTH: np.full(len(onsets), length)}


def affine_axes(affine: Floats, shape: Shape, spatial_unit: int) -> Axes | None:
    """Return the axes of images with this affine, unless it is degenerate.

    Each is named x, y or z after the scanner's axis that it lies closest to, and points the same
    way. The labels of an image that is stored flipped therefore fall.
    """
    from nibabel import io_orientation

    in_mm = affine[:3] * _MILLIMETRES.get(spatial_unit, 1.0)
    if not np.isfinite(in_mm).all() or np.linalg.matrix_rank(in_mm[:, :3]) < 3:
        return None
    nearest, signs = io_orientation(affine).T  # type: ignore[no-untyped-call]
    steps = signs * np.linalg.norm(in_mm[:, :3], axis=0)
    directions = in_mm[:, :3] / steps
    starts = np.linalg.solve(directions, in_mm[:, 3])
    return tuple(
        Axis("xyz"[int(nearest[k])], starts[k] + steps[k] * np.arange(size), "mm", directions[:, k])
        if k < 3
        else Axis()
        for k, size in enumerate(shape)
    )


def _from_image(image: Any) -> tuple[Values, Axes | None]:
    """Return the values of nibabel's image, and an axis for each of their dimensions."""
    values, header = np.asarray(image.dataobj), image.header
    if getattr(image, "affine", None) is None:
        return values, None
    unit = int(header["xyzt_units"]) & 0b111 if "xyzt_units" in header else 0
    return values, affine_axes(image.affine, values.shape, unit)
