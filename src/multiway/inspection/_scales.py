"""The scale on which weights and patterns are shown: X's own units, or per standard deviation.

A slice in a large unit has small weights and a large pattern, whatever it has to do with the
target. Every figure, table and ranking takes from here whether to undo that.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from multiway._algebra.arrays import ratio
from multiway._algebra.tensors import outer
from multiway._base.types import Floats, Values
from multiway._data import products
from multiway._data.axes import Axes, Axis, has_several_types, is_scale, is_spectral, is_time
from multiway._data.samples import Samples
from multiway._estimators.pipelines import unwrap
from multiway.inspection._model import (
    effective_coefficients,
    features,
    final_estimator,
    model_axes,
    split_steps,
)
from multiway.io._eeg.epocher import Epocher
from multiway.preprocessing import Mask, TensorImputer, TensorScaler

PerSD: TypeAlias = bool | Literal["auto"]

UNEVEN = 5.0
"""On a shared colour scale, values this much smaller than others are almost white."""
# Along a spectrum or an image, most slices are within this factor of their neighbours.
_RAGGED = 2.0
# A pattern is divided by at least this share of the deviation that is usual in an entry's slice.
_FLOOR = 0.1
_ROUNDS = 5
# MNE's units.
_UNITS = {"mag": "T", "grad": "T/m", "csd": "V/m²", "hbo": "mol/L", "hbr": "mol/L"}
_UNITS |= dict.fromkeys(["eeg", "seeg", "ecog", "dbs"], "V")
_PREDICTORS = {
    "squared": "y",
    "huber": "y",
    "poisson": "log count",
    "logistic": "log odds",
    "ordinal": "log odds",
    "hinge": "decision score",
    "cox": "log hazard",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Scales:
    """The units of a model's weights or of its pattern, and whether to show them per SD."""

    of_pattern: bool
    x_unit: str
    predictor: str
    per_sd: bool = False
    sd: Floats | None = None
    """Each entry's standard deviation, if it is known."""
    is_estimate: bool = False
    """Whether `sd` is what the model holds, and was not measured on samples."""
    slices: Sequence[Floats] = field(default_factory=list)
    """With `per_sd`, a factor for each slice of each mode. Unlike `sd`, they keep ranks."""
    multiplier: Floats | float = 1.0
    """With `per_sd`, what an estimator's own weights are multiplied by to be decomposed."""
    may_differ: bool = False
    """Whether nothing is known of the scales, and the axes allow for several units."""

    def chosen(self, per_sd: PerSD) -> Scales:
        """Return the scales as a user asks for them."""
        if isinstance(per_sd, str) and per_sd == "auto":
            return self
        if not isinstance(per_sd, bool | np.bool_):
            raise ValueError(f"per_sd must be True, False or 'auto'; got {per_sd!r}.")
        if per_sd and self.sd is None:
            raise ValueError("per_sd=True needs the standard deviations of the samples; give X.")
        return replace(self, per_sd=bool(per_sd), may_differ=False)

    def applied(self, values: Values) -> Floats:
        """Return weights or a pattern as they are to be shown."""
        if not self.per_sd or self.sd is None:
            return np.asarray(values, np.float64)
        return np.asarray(ratio(values, self.sd) if self.of_pattern else values * self.sd)

    def along(self, mode: int) -> Floats:
        """Return the factors of a mode's slices, as a column."""
        return self.slices[mode][:, np.newaxis] if self.per_sd and self.slices else np.ones(1)

    def for_factors(self, coef: Floats) -> Floats:
        """Return an estimator's own weights as they are to be decomposed."""
        return coef * self.multiplier if self.per_sd else coef

    @property
    def unit(self) -> str:
        """The unit of the values that are shown."""
        x_unit = "SD of X" if self.per_sd else self.x_unit
        if self.of_pattern:
            return f"{x_unit.replace('unit', 'units')} per unit of {self.predictor}"
        return f"{'units of y' if self.predictor == 'y' else self.predictor} per {x_unit}"

    @property
    def note(self) -> str:
        """What a reader must be told of the scale, if anything."""
        if not self.per_sd:
            unknown = "In raw units, as X was not given: slices in different units do not compare."
            return unknown if self.may_differ else ""
        how = "the pattern divided by" if self.of_pattern else "the weights times"
        source = ", as the model estimates it" if self.is_estimate else ""
        return f"Per standard deviation (SD): {how} each entry's SD{source}."


def weight_scales(model: object, X: object = None, groups: object = None) -> Scales:
    """Return the scales of `effective_coefficients`: from X, or else from what the model holds.

    X may also be scales that were found already.
    """
    if isinstance(X, Scales):
        return X
    return scales_of_features(model, None if X is None else features(model, X, groups))


def scales_of_features(model: object, samples: Samples | None) -> Scales:
    """Return `weight_scales` from samples that have been through the model's steps."""
    steps, scalers = split_steps(model, of_pattern=False)
    axes, divisor = model_axes(model), scalers[0].scale_ if scalers else 1.0
    scales = _units(model, steps, of_pattern=False)
    sd = _held_deviations(steps, divisor) if samples is None else _deviations(samples) * divisor
    if sd is None:
        pairs = zip(axes, final_estimator(model).sample_shape_, strict=True)
        may_differ = any(size > 1 and not _has_one_unit(axis) for axis, size in pairs)
        return replace(scales, may_differ=may_differ)
    scales = replace(scales, sd=sd, is_estimate=samples is None)
    if _scales_entries(scalers):
        # The estimator's own weights, and so its factors, are per SD already.
        return replace(scales, per_sd=True)
    modes = uneven_modes(sd, axes)
    slices = _slice_deviations(sd / divisor, axes, modes or range(sd.ndim))
    if not modes and _are_swamped(effective_coefficients(model), sd):
        return replace(scales, per_sd=True, slices=slices, multiplier=sd / divisor)
    return replace(scales, per_sd=bool(modes), slices=slices, multiplier=outer(slices))


def pattern_scales(model: object, samples: Samples) -> Scales:
    """Return the scales of a pattern, from the samples to which it is mapped back."""
    steps, undone = split_steps(model, of_pattern=True)
    sd, axes = _deviations(samples), model_axes(model)
    modes = uneven_modes(sd, axes)
    slices = _slice_deviations(sd, axes, modes)
    usual = outer(slices) if modes else _typical(sd.reshape(1, -1))[0]
    return replace(
        _units(model, steps, of_pattern=True),
        per_sd=bool(modes) or _scales_entries(undone),
        sd=np.maximum(sd, _FLOOR * usual),
        slices=slices,
    )


def uneven_modes(sd: Floats, axes: Axes) -> list[int]:
    """Return the modes whose slices differ in scale, given each entry's standard deviation."""
    return [
        mode
        for mode, axis in enumerate(axes)
        if has_several_types(axis)
        or (not _has_one_unit(axis) and _are_uneven(_unfolded(sd, mode), axis))
    ]


def _has_one_unit(axis: Axis) -> bool:
    if axis.types is not None:
        return not has_several_types(axis) and axis.types[0] in _UNITS
    return is_scale(axis) or is_time(axis) or is_spectral(axis) or axis.direction is not None


def _are_uneven(slices: Floats, axis: Axis) -> bool:
    """Tell units from the rise and fall of a spectrum, and from the dark border of an image."""
    slices = slices[slices.any(axis=1)]
    sizes = _typical(slices)
    if len(slices) < 2 or sizes.max() <= UNEVEN * sizes.min():
        return False
    if axis.labels is not None and not axis.is_numeric:
        return True
    is_rising = (sizes[1:] > sizes[:-1])[:, np.newaxis]
    larger = np.where(is_rising, slices[1:], slices[:-1])
    smaller = np.where(is_rising, slices[:-1], slices[1:])
    # A unit multiplies every entry of a slice, and makes none constant.
    steps = np.where(larger > 0, ratio(larger, smaller, 1.0), np.inf).min(axis=1)
    # The tail of a peak may fall steeply.
    steps = steps[np.maximum(sizes[1:], sizes[:-1]) >= np.median(sizes) / _RAGGED]
    return bool(steps.max() > UNEVEN or np.median(steps) > _RAGGED)


def _are_swamped(coef: Floats, sd: Floats) -> bool:
    """Tell whether most of the weights' size lies in entries that hardly vary, as in dark corners.

    A model that scales its entries gives those huge weights, which multiply next to nothing.
    """
    is_quiet = UNEVEN * sd < _typical(sd.reshape(1, -1))
    squares = ratio(coef, np.abs(coef).max()) ** 2
    return bool(2 * np.sum(squares * is_quiet) > squares.sum())


def _deviations(samples: Samples) -> Floats:
    """Return each entry's standard deviation, which is 0 if only rounding varies it."""
    weights = np.full(len(samples), 1 / len(samples))
    # Subtract one sample before averaging, so that a constant entry centres to exactly 0.
    origin = samples[0].astype(np.float64)
    with np.errstate(invalid="ignore"):
        mean = origin.ravel() + samples.scaled(origin).total(products.adjoint, weights[None])[0]
    if not np.isfinite(mean).all():
        samples.require_finite()
    sd = np.sqrt(samples.total(products.squared_deviations, weights, mean))
    rounding = np.finfo(samples.dtype).eps if samples.dtype.kind == "f" else 0.0
    return np.where(sd > rounding * np.abs(mean), sd, 0.0).reshape(origin.shape)


def _held_deviations(steps: list[Any], divisor: Floats | float) -> Floats | None:
    """Return the deviations of what the steps give, if they or the scaler after them know.

    Those of a model file's `OutlierDetector` would not serve: it overstates skewed slices.
    """
    if isinstance(divisor, np.ndarray) and divisor.ndim:
        return divisor
    if steps and isinstance(steps[-1], TensorImputer):
        return steps[-1].scale_
    return None


def _slice_deviations(sd: Floats, axes: Axes, modes: Sequence[int]) -> list[Floats]:
    """Return a vector for each mode, whose outer product is near `sd`; ones for other modes."""
    vectors = [np.ones(size) for size in sd.shape]
    for mode in [*modes] * (_ROUNDS if len(modes) > 1 else 1):
        vectors[mode] *= _typical(_unfolded(ratio(sd, outer(vectors)), mode))
    for mode in modes:
        types = axes[mode].types
        # A dead channel has the unit of the others of its type.
        for kind in np.unique(types) if types is not None and has_several_types(axes[mode]) else ():
            vectors[mode][types == kind] = np.median(vectors[mode][types == kind])
    return vectors


def _units(model: object, steps: list[Any], *, of_pattern: bool) -> Scales:
    """Name the units of the predictor, and of the samples that these steps give."""
    first, *others = model_axes(model)
    x_unit = "unit of X" if _keep_units(steps) else "unit of preprocessed X"
    is_signal = len(others) == 1 and is_time(others[0]) and _keep_units(steps)
    if is_signal and first.types is not None and _has_one_unit(first):
        x_unit = _UNITS[first.types[0]]
    predictor = _PREDICTORS[unwrap(model)[1].loss]
    return Scales(of_pattern=of_pattern, x_unit=x_unit, predictor=predictor)


def _keep_units(steps: list[Any]) -> bool:
    return all(isinstance(step, Epocher | Mask | TensorImputer) for step in steps)


def _scales_entries(steps: list[Any]) -> bool:
    """Tell whether the user has said that the entries are in different units."""
    return any(isinstance(step, TensorScaler) and step.per_entry for step in steps)


def _typical(slices: Floats) -> Floats:
    """Return the root mean square of each row's entries that vary."""
    return np.asarray(np.sqrt(ratio((slices**2).sum(axis=1), np.count_nonzero(slices, axis=1))))


def _unfolded(tensor: Floats, mode: int) -> Floats:
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)
