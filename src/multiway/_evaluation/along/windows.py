"""What a model sees at each position along a mode."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from multiway._base.parameters import check_count, check_flag
from multiway._base.types import Indices
from multiway._data.axes import Axis, is_channel, is_monotonic, mode_index, mode_names, unknown_axes
from multiway._data.labelled import Labelling
from multiway._data.samples import Samples
from multiway._data.wrapping import wrap
from multiway._estimators.pipelines import steps_of
from multiway._evaluation.cross_validation import CrossValidation
from multiway.preprocessing import Recentre
from multiway.preprocessing._transformer import axes_after


@dataclass(frozen=True)
class Windows:
    """Each position with its neighbours, `width` in all. The ends are repeated to fill a window."""

    mode: int
    axis: Axis
    size: int
    width: int
    is_ordered: bool

    @classmethod
    def of(
        cls, validation: CrossValidation, mode: int | str, width: int, ordered: bool | None
    ) -> Windows:
        X, steps = validation.model_input, steps_of(validation.preprocessing)
        axes = X.labelling.axes or axes_after(steps) or unknown_axes(X.ndim - 1)
        index = mode_index(axes, mode)
        axis, size = replace(axes[index], name=mode_names(axes)[index]), X.shape[1 + index]
        if any(isinstance(step, Recentre) for step in steps) and (
            is_channel(axis) or (index == 0 and axis.labels is None)
        ):
            raise ValueError(
                "Recentring mixes the channels, so each would seem to carry the others' signal. "
                "Leave it out to score them one by one."
            )
        if size < 2:
            raise ValueError(f"The samples have one position along {axis.name}; use evaluate.")
        if check_count("width", width) > size:
            raise ValueError(f"width is {width}, but {axis.name} has only {size} positions.")
        is_ordered = _has_order(axis) if ordered is None else check_flag("ordered", ordered)
        if width > 1 and not is_ordered:
            raise ValueError(
                f"width takes neighbours together, but the labels of {axis.name} give no order. "
                "Leave it out, or give the positions numbers that rise."
            )
        return cls(index, axis, size, int(width), is_ordered)

    @property
    def places(self) -> Indices:
        """`(size, width)`. An even width reaches one step further back than ahead."""
        offsets = np.arange(self.width) - self.width // 2
        return np.asarray(np.arange(self.size)[:, None] + offsets).clip(0, self.size - 1)

    def at(self, position: int, X: Samples, *, flatten: bool) -> Samples:
        """Return one window of all the samples. A single position loses its mode."""
        places = self.places[position] if self.width > 1 else position
        values, axes = np.take(X.loaded(), places, axis=1 + self.mode), X.labelling.axes
        if flatten or values.ndim == 1:
            values, axes = values.reshape(len(X), -1), None
        elif axes is not None:
            # Without labels along the mode, one position's model can be tested at another.
            window = [Axis(self.axis.name)] if self.width > 1 else []
            axes = (*axes[: self.mode], *window, *axes[self.mode + 1 :])
        return wrap(values, finite=False).labelled(Labelling(axes, X.labelling.metadata))


def _has_order(axis: Axis) -> bool:
    """Names have none. Positions without labels are taken to be in order."""
    if is_channel(axis) or axis.labels is None:
        return not is_channel(axis)
    return axis.is_numeric and is_monotonic(axis.labels)
