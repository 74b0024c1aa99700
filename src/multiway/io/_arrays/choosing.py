"""Which of a file's arrays holds the samples, and along which axis."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from multiway._base.names import first_few
from multiway._base.types import Shape
from multiway._base.warnings import warn
from multiway._data.axes import Axes
from multiway.io._arrays.mode_labels import NamedAxis
from multiway.io._arrays.mode_order import arrangement, pair_modes
from multiway.io._formats.files import InputError
from multiway.io._formats.stored import Stored, distinct, list_arrays

Item = TypeVar("Item")

_AXIS = "sample_axis (--sample-axis)"
_VARIABLE = "variable (--variable)"
_DOTS = str.maketrans("/{", "..")
_SAMPLE_NAME = re.compile(r"(sample|trial|epoch|subject|participant|obs|observation|volume)s?")


@dataclass
class Hints:
    """What the caller says of the samples. The first four are as in `read_tensor`."""

    variable: str | None = None
    sample_axis: int | None = None
    n_samples: int | None = None
    sample_shape: Sequence[int | None] | None = None
    fitted: Axes | None = None
    """The axes of a model's input. The samples come back in their order, that of `sample_shape`."""
    items: Sequence[NamedAxis] = ()
    """Of --axes. With the names of `fitted` they are the fit's, whose vectors may be absent."""
    unscaled: bool = False
    """Whether to ignore `scale_factor` and `add_offset`, and keep 8 bits of 16-bit colour."""

    def __post_init__(self) -> None:
        if self.sample_shape is not None:
            self.sample_shape = tuple(None if n is None else int(n) for n in self.sample_shape)

    def __bool__(self) -> bool:
        return (self.sample_axis, self.n_samples, self.sample_shape) != (None, None, None)

    def __str__(self) -> str:
        text = "samples" if self.n_samples is None else f"{self.n_samples} samples"
        if self.sample_shape is not None:
            text += f" of shape {self.sample_shape}".replace("None", "any")
        return text if self.sample_axis is None else f"{text} along axis {self.sample_axis}"

    def allow(self, n_samples: int, shape: Shape) -> bool:
        wanted = shape if self.sample_shape is None else self.sample_shape
        if self.n_samples not in (None, n_samples) or len(wanted) != len(shape):
            return False
        return all(size in (None, n) for size, n in zip(wanted, shape, strict=True))

    def axes(self, stored: Stored) -> list[int]:
        """Return the axes that could be the sample axis."""
        shapes = {k: self._arranged(stored, k)[0] for k in self._likeliest(stored)}
        fitting = [k for k in shapes if self.allow(stored.shape[k], shapes[k])]
        names = [(axis.name or "").casefold() for axis in stored.axes or ()]
        named = [k for k in fitting if names and _SAMPLE_NAME.fullmatch(names[k])]
        return named if len(named) == 1 else fitting

    def _likeliest(self, stored: Stored) -> list[int]:
        """Return the axes that leave the modes most like the model's, whatever their sizes."""
        axes = list(range(len(stored.shape)))
        if self.sample_axis is not None:
            axes = [k for k in axes if self.sample_axis in (k, k - len(axes))]
        elif stored.stacked:
            axes = [0]
        agreement = {k: self._arranged(stored, k)[1] for k in axes}
        return [k for k in axes if agreement[k] == max(agreement.values())]

    def is_one_sample(self, stored: Stored) -> bool:
        """MATLAB and NIfTI save a single sample without the last axis, of size 1."""
        shape, agreement = self._arranged(stored, None)
        is_known = self.sample_shape is not None or agreement > 0
        return is_known and not stored.stacked and self.allow(1, shape)

    def alike(self, stored: Stored) -> Axes | None:
        """Return the axes of the array's samples, if some names or labels are the model's."""
        for axis in (*self._likeliest(stored), *([] if stored.stacked else [None])):
            if self._arranged(stored, axis)[1] and stored.axes:
                return without(stored.axes, axis)
        return None

    def _arranged(self, stored: Stored, axis: int | None) -> tuple[Shape, float]:
        """Return a sample's shape in the model's order, and how well their axes agree."""
        shape = without(stored.shape, axis)
        if not self.fitted or stored.axes is None or len(shape) != len(self.fitted):
            return shape, 0.0
        modes, agreement = pair_modes(self.fitted, without(stored.axes, axis))
        return tuple(shape[mode] for mode in modes), agreement


def on_scale(stored: Stored, hints: Hints) -> Stored:
    if not hints.unscaled or stored.unscaled is None:
        return stored
    warn(
        "The model was fitted by a release that ignored scale_factor and add_offset, and kept "
        "8 bits of 16-bit colour, so the samples are read in that way. That is right only if "
        "they are stored just as those of the fit were; to be sure, fit the model again."
    )
    raw = stored.unscaled
    return replace(raw, axes=stored.axes, facts=stored.facts, data_files=stored.data_files)


def without(items: tuple[Item, ...], axis: int | None) -> tuple[Item, ...]:
    return items if axis is None else items[:axis] + items[axis + 1 :]


def choose_variable(path: Path, variables: dict[str, Stored], hints: Hints) -> str:
    """Return the array that is named, or else the only one of the highest order that fits."""
    variables = _named(path, variables, hints.variable)
    usable = distinct({name: s for name, s in variables.items() if s.is_real and s.size})
    # A vector beside anything larger is labels, even when it alone fits the number of samples.
    wants_vectors = hints.sample_shape is not None and sum(n != 1 for n in hints.sample_shape) <= 1
    if any(s.order > 1 for s in variables.values()) and not wants_vectors:
        usable = {name: s for name, s in usable.items() if s.order > 1}
    if not usable:
        raise InputError(
            f"{path} has no real numbers to use as samples: {list_arrays(variables)}. "
            f"Save the samples as one array of real numbers, or name another {_VARIABLE}."
        )
    lost = {name: s for name, s in variables.items() if s.is_lost}
    if lost:
        warn(f"{path}: skipped {list_arrays(lost)}. Restore it, or name the {_VARIABLE}.")
    if len(usable) == 1:
        return next(iter(usable))
    fitting = [name for name, s in usable.items() if hints.axes(s)]
    fitting = fitting or [name for name, s in usable.items() if hints.is_one_sample(s)]
    fitting = fitting or [name for name, s in usable.items() if hints.alike(s)]
    if not fitting:
        raise InputError(
            f"{path} has no array that holds {hints}: {list_arrays(variables)}. "
            f"Check that the files belong together, or name the {_VARIABLE}."
        )
    tier = {name: min(usable[name].order, 3) for name in fitting}
    best = [name for name in fitting if tier[name] == max(tier.values())]
    if len(best) > 1:
        raise InputError(
            f"{path} has several arrays that could hold the samples: "
            f"{list_arrays({name: usable[name] for name in best})}. Name one with {_VARIABLE}."
        )
    return best[0]


def choose_axis(where: str, stored: Stored, hints: Hints) -> tuple[int | None, str]:
    """Return the sample axis, or `None` for a single sample without one, and the reason."""
    axes, shape = hints.axes(stored), stored.shape
    if not hints and hints.is_one_sample(stored):
        return None, "it has the modes of one sample"
    if not hints and (len(axes) != 1 or not stored.axes):
        return stored.usual_axis, "the default"
    if len(axes) == 1:
        if hints.sample_axis is not None:
            return axes[0], "as given"
        if len(hints.axes(replace(stored, axes=None))) != 1:
            return axes[0], "by the file's own axes"
        return axes[0], f"the only one to give {hints}"
    if axes:
        raise InputError(
            f"{where} has shape {shape}, so each of the axes {first_few(axes)} would give {hints}. "
            f"Choose one with {_AXIS}, counting from 0; -1 is the last."
        )
    if hints.is_one_sample(stored):
        return None, "it has the shape of one sample"
    alike = hints.alike(stored)
    if hints.fitted and alike:
        # This raises an error that names the labels that differ, which helps more than two shapes.
        arrangement(hints.fitted, alike, "the model", where)
    remedy = "Check that there is one label for each sample."
    if hints.sample_shape is not None:
        remedy = "Save the samples with the same modes, in the same order."
    if hints.sample_axis is not None:
        others = replace(hints, sample_axis=None).axes(stored)
        remedy = f"Set {_AXIS} to one of {first_few(others)}." if others else remedy
    held = f"{shape[0]} samples of shape {shape[1:]}" if stored.stacked else f"shape {shape}"
    raise InputError(f"{where} has {held}, so it does not hold {hints}. {remedy}")


def _named(path: Path, variables: dict[str, Stored], variable: str | None) -> dict[str, Stored]:
    """Return the array with this name, those in the struct or group with it, or all."""
    if variable in variables:
        return {variable: variables[variable]}
    variables = {name: stored for name, stored in variables.items() if not stored.part}
    if variable is None:
        return variables
    if "" in variables:
        raise InputError(f"{path} holds one array, with no name: leave out {_VARIABLE}.")
    wanted = variable.strip("/").translate(_DOTS) + "."
    inside = {n: s for n, s in variables.items() if f"{n.translate(_DOTS)}.".startswith(wanted)}
    if not inside:
        raise InputError(
            f"{path} has no variable {variable!r}. Choose {_VARIABLE} from "
            f"{list_arrays(variables)}."
        )
    return inside
