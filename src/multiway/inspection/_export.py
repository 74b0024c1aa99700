"""Coefficients and patterns with their labels, for figures, xarray and pandas."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multiway._algebra.arrays import ratio
from multiway._algebra.symmetry import Pair, is_symmetric, square_pairs
from multiway._base.extras import require
from multiway._base.types import Floats, Indices, Shape, Values
from multiway._data.axes import Axes, Axis, match, unknown_axes
from multiway._data.columns import to_host
from multiway._data.labelled import LabelledArray, Labelling, labelled, split_tensor
from multiway.inspection._model import effective_coefficients, final_estimator, model_axes
from multiway.inspection._scales import UNEVEN, PerSD, Scales, weight_scales

# Keys of an array's metadata: what its values are, the class that positive values favour, and the
# shape of a tensor of targets.
_MEANING, _POSITIVE, _SHAPE = "meaning", "positive_class", "target_shape"
# And its `Scales`, with the magnitudes that they are true of.
_SCALES, _MAGNITUDES = "scales", "magnitudes"
# An iterative solver leaves about this share of asymmetry at most.
_ASYMMETRY = 1e-3


@dataclass(frozen=True, eq=False)
class Entries:
    """A value for each entry of a sample, and for each output if there are several."""

    values: Values
    axes: Axes
    """Of the last dimensions. One more before them is that of the outputs."""
    meaning: str = "value"
    output_name: str = "output"
    outputs: Values | None = None
    positive_class: object = None
    target_shape: Shape = ()
    """If the targets form a tensor, whose indices, such as "0,1", are then the `outputs`."""
    scales: Scales | None = None
    """If the values are a model's weights, or its pattern."""

    @property
    def has_outputs(self) -> bool:
        return self.values.ndim > len(self.axes)

    @property
    def shown(self) -> Floats:
        """The values as they are drawn and ranked."""
        if self.scales is None:
            return np.asarray(self.values, np.float64)
        return self.scales.applied(self.values)

    @property
    def columns(self) -> dict[str, Values]:
        """What a table lists: the values, and how they are shown if that is per SD."""
        columns = {self.meaning: np.asarray(self.values)}
        if self.scales is not None and self.scales.per_sd and self.scales.sd is not None:
            columns["sd"] = np.broadcast_to(self.scales.sd, self.values.shape)
            columns[f"{self.meaning}_per_sd"] = self.shown
        return columns

    @property
    def reaches(self) -> Floats:
        """The largest magnitude shown, for each output. Only targets of unlike size differ."""
        count = len(self.values) if self.has_outputs else 1
        reaches = np.abs(self.shown).reshape(count, -1).max(axis=1)
        largest = reaches.max()
        if self.output_name == "target" and np.any((reaches > 0) & (UNEVEN * reaches < largest)):
            return np.asarray(reaches)
        return np.full(count, largest)

    @property
    def strength(self) -> Floats:
        """What ranks the entries, whatever the units of the slices and of the targets."""
        reaches = self.reaches[:, np.newaxis]
        shares = ratio(np.abs(self.shown).reshape(len(reaches), -1), reaches)
        return np.asarray(shares).reshape(self.values.shape)

    def as_array(self) -> Floats:
        """Return an array from which `entries_of` gets the labels back."""
        count = len(self.values) if self.has_outputs else 1
        metadata = {} if self.outputs is None else {self.output_name: self.outputs}
        metadata[_MEANING] = np.full(count, self.meaning)
        if self.scales is not None:
            metadata[_SCALES] = np.full(count, self.scales)
            metadata[_MAGNITUDES] = np.abs(self.values).reshape(count, -1)
        if self.positive_class is not None:
            metadata[_POSITIVE] = np.array([self.positive_class])
        if self.target_shape and self.has_outputs:
            metadata[_SHAPE] = np.tile(self.target_shape, (count, 1))
        return labelled(self.values, Labelling(self.axes, metadata))

    def named_axes(self, reserved: Collection[str] = ()) -> dict[str, Axis]:
        """Return the axes under distinct names, which no other column of a table has either."""
        taken = [*reserved, self.meaning, *([self.output_name] if self.has_outputs else [])]
        axes: dict[str, Axis] = {}
        for mode, axis in enumerate(self.axes):
            name = axis.name or f"mode_{mode}"
            while name in taken or name in axes:
                name += "_2"
            axes[name] = axis
        return axes

    def table(self, chosen: Indices, tensors: Mapping[str, Values]) -> dict[str, Values]:
        """Return columns for the chosen flat entries: their labels, and each tensor's values."""
        labels = {self.output_name: self.outputs} if self.has_outputs else {}
        labels |= {name: axis.labels for name, axis in self.named_axes(tensors).items()}
        places, columns = np.unravel_index(chosen, self.values.shape), {}
        for (name, known), place in zip(labels.items(), places, strict=True):
            columns[name] = place if known is None else known[place]
        return columns | {name: np.ravel(tensor)[chosen] for name, tensor in tensors.items()}


def mirrored_modes(entries: Entries) -> Pair | None:
    """Return two modes along which the values are symmetric, unless their labels differ."""
    axes, values = entries.axes, np.asarray(entries.values, np.float64)
    for first, second in square_pairs(values.shape[-len(axes) :]):
        from_end = (first - len(axes), second - len(axes))
        if _may_mirror(axes[first], axes[second]) and is_symmetric(values, from_end, _ASYMMETRY):
            return first, second
    return None


def _may_mirror(first: Axis, second: Axis) -> bool:
    if first.labels is None or second.labels is None:
        return True
    # A symmetric blob in a brain image is no matrix of edges.
    return first.direction is None and np.array_equal(first.labels, second.labels)


def entries_of(source: Any, values: object = None, meaning: str = "value") -> Entries:
    """Read a model's `coef_` or any array; or else `values`, with the labels of that source."""
    entries = _of_model(source) if hasattr(source, "fit") else _of_array(source)
    if values is None:
        return entries
    given = _of_array(values)
    array, order = given.values, len(entries.axes)
    if len(given.axes) >= order and array.ndim <= order + 1:
        arrangement = match(entries.axes, given.axes[-order:], theirs="values")
        stack = arrangement.apply(array if array.ndim > order else array[np.newaxis])
        array = stack if array.ndim > order else stack[0]
    if array.shape not in (entries.values.shape, entries.values.shape[-order:]):
        raise ValueError(f"values must have shape {entries.values.shape}; got {array.shape}.")
    outputs = entries.outputs if array.ndim > order else None
    return replace(entries, values=array, meaning=meaning, outputs=outputs, scales=None)


def scaled_entries(source: object, X: object = None, per_sd: PerSD = "auto") -> Entries:
    """Read a model's effective coefficients or any array, with the scale on which to show them."""
    entries = entries_of(source)
    if hasattr(source, "fit"):
        scales = weight_scales(source, X).chosen(per_sd)
        return replace(entries, values=effective_coefficients(source), scales=scales)
    if X is not None:
        raise ValueError("X goes with a model. A pattern knows the scales of its own samples.")
    if entries.scales is not None:
        return replace(entries, scales=entries.scales.chosen(per_sd))
    if per_sd not in ("auto", False):
        raise ValueError(
            f"per_sd={per_sd!r} cannot be applied to an array that does not know its standard "
            "deviations. Give a model and X, or the result of activation_pattern as it is."
        )
    return entries


def _of_model(model: object) -> Entries:
    estimator = final_estimator(model)
    entries = Entries(estimator.coef_, model_axes(model), "coefficient")
    if hasattr(estimator, "classes_"):
        if entries.has_outputs:
            return replace(entries, output_name="class", outputs=estimator.classes_)
        return replace(entries, positive_class=estimator.classes_.tolist()[-1])
    if not entries.has_outputs:
        return entries
    targets: Values = getattr(estimator, "target_names_", np.arange(len(estimator.coef_)))
    shape = getattr(estimator, "target_shape_", ())
    if shape:
        targets = np.array([",".join(map(str, index)) for index in np.ndindex(shape)])
    return replace(entries, output_name="target", outputs=targets, target_shape=shape)


def _of_array(source: object) -> Entries:
    values, axes = split_tensor(source)
    array = np.asarray(to_host(values))
    if array.dtype.kind not in "biuf" or array.ndim == 0 or array.size == 0:
        raise ValueError(
            "Expected a fitted model, or an array of real numbers with entries; got "
            f"{type(source).__name__} of shape {array.shape} and type {array.dtype}."
        )
    if isinstance(source, LabelledArray) and source.axes:
        metadata = source.labelling.metadata
        meaning = str(next(iter(metadata.get(_MEANING, ())), "value"))
        name = next((name for name in ("class", "target") if name in metadata), "output")
        positive_class = metadata[_POSITIVE].item() if _POSITIVE in metadata else None
        shape = tuple(metadata[_SHAPE][0].tolist()) if _SHAPE in metadata else ()
        outputs, scales = metadata.get(name), _scales_of(array, metadata)
        return Entries(array, source.axes, meaning, name, outputs, positive_class, shape, scales)
    if axes and len(axes) > 1 and axes[0].name in ("class", "target"):
        name, shape = str(axes[0].name), tuple(getattr(source, "attrs", {}).get(_SHAPE, ()))
        return Entries(array, axes[1:], "value", name, axes[0].labels, target_shape=shape)
    return Entries(array, axes or unknown_axes(array.ndim))


def _scales_of(array: Values, metadata: Mapping[str, Values]) -> Scales | None:
    """Return an array's scales, unless arithmetic has changed its unit. A threshold does not."""
    if _SCALES not in metadata:
        return None
    is_same = (np.abs(array) == metadata[_MAGNITUDES].reshape(array.shape)) | (array == 0)
    scales: Scales = metadata[_SCALES][0]
    return scales if is_same.all() else None


def to_xarray(model_or_pattern: object, values: object = None) -> Any:
    """Return a model's coefficients, or a pattern, as a labelled `xarray.DataArray`.

    Parameters
    ----------
    model_or_pattern : fitted estimator, Pipeline that ends in one, or array
        A pipeline's coefficients are for the samples as they were before a final `TensorScaler`,
        and are zero outside a `Mask`. An array is usually the result of `activation_pattern`.
    values : array-like, optional
        Shaped like `coef_` or like a sample, such as `Stability.coef_std`. They take the place of
        the coefficients.

    Returns
    -------
    xarray.DataArray
        A dimension for each mode, named "mode_0" and so on if it has no name, after "class" or
        "target" if there are several outputs. Coordinates have the attributes "units" and, in a
        brain image, "direction". The array has the attribute "positive_class" with two classes,
        and "target_shape" with a tensor of targets.

    Examples
    --------
    >>> import numpy as np, xarray as xr
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).standard_normal((30, 2, 5))
    >>> X = xr.DataArray(X, {"channel": ["Cz", "Pz"]}, ["trial", "channel", "time"])
    >>> to_xarray(TraceNormRegressor().fit(X, X[:, 1, 0])).sel(channel="Pz").dims
    ('time',)
    """
    xarray = require("xarray", "xarray", "to_xarray")
    entries = _exported(model_or_pattern, values)
    dims, coords = [], {}
    if entries.has_outputs:
        dims.append(entries.output_name)
        if entries.outputs is not None:
            coords[entries.output_name] = (entries.output_name, entries.outputs, dict[str, Any]())
    for name, axis in entries.named_axes().items():
        dims.append(name)
        if axis.labels is not None:
            coords[name] = (name, axis.labels, _axis_attributes(axis))
    tensor = np.array(entries.values)
    return xarray.DataArray(tensor, coords, dims, entries.meaning, _attributes(entries))


def to_frame(
    model_or_pattern: object, values: object = None, *, X: object = None, per_sd: PerSD = "auto"
) -> Any:
    """Return a model's coefficients, or a pattern, as a table with a row for each entry.

    Parameters
    ----------
    model_or_pattern : fitted estimator, Pipeline that ends in one, or array
    values : array-like, optional
        Both as in `to_xarray`.
    X, per_sd : optional
        As in `plot.coefficients`.

    Returns
    -------
    pandas.DataFrame
        A column for each dimension of `to_xarray`, with its labels or else its positions, and then
        "coefficient", "pattern" or "value". If the slices differ in scale, "sd" follows, and
        "coefficient_per_sd" or "pattern_per_sd", which is the column to rank by. `attrs["units"]`
        and `attrs["direction"]` map a column to its own.

    Examples
    --------
    >>> to_frame([[0.5, 0.0], [1.0, 2.0]]).tail(2)
       mode_0  mode_1  value
    2       1       0    1.0
    3       1       1    2.0
    """
    import pandas

    entries = _exported(model_or_pattern, values, X, per_sd)
    everything = np.arange(entries.values.size)
    frame = pandas.DataFrame(entries.table(everything, entries.columns))
    frame.attrs = _attributes(entries) | {"units": {}, "direction": {}}
    for name, axis in entries.named_axes().items():
        for key, value in _axis_attributes(axis).items():
            frame.attrs[key][name] = value
    return frame


def _exported(source: object, values: object, X: object = None, per_sd: PerSD = False) -> Entries:
    return scaled_entries(source, X, per_sd) if values is None else entries_of(source, values)


def _axis_attributes(axis: Axis) -> dict[str, Any]:
    direction = None if axis.direction is None else np.asarray(axis.direction).tolist()
    known = {"units": axis.unit, "direction": direction}
    return {key: value for key, value in known.items() if value}


def _attributes(entries: Entries) -> dict[str, Any]:
    known = {_POSITIVE: entries.positive_class, _SHAPE: entries.target_shape or None}
    return {key: value for key, value in known.items() if value is not None}
