"""How formats 1 and 2 recorded the way in which a model's samples were read."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np

from multiway._data.axes import Axes, Axis
from multiway._estimators.pipelines import unwrap
from multiway.io._formats.nifti import space_axes
from multiway.preprocessing._mask import with_mask


def upgraded(metadata: dict[str, Any]) -> dict[str, Any]:
    """Spell out the choices of reading that an earlier release made without recording them."""
    reading = dict(metadata["reading"])
    # The version does not tell: a model of format 1 may have been saved again, with its metadata.
    is_format_1 = "study" not in reading
    reading["study"] = bool(reading.get("study")) or reading.get("target") == "events"
    reading["unscaled"] = is_format_1
    # Format 1 had no Epocher, and followed MNE's default, which applies any projectors.
    reading["epoching"] = {
        "events": reading.get("events"),
        "window": reading.pop("window", None),
        "projectors": is_format_1,
        "bads": "keep",
    }
    return metadata | {"reading": reading}


def with_axes_and_mask(model: Any, reading: Mapping[str, Any]) -> Any:
    """Give a model of format 1 the axes and the mask that were kept beside it."""
    transformers, estimator = unwrap(model)
    steps, axes = [*transformers, estimator], _axes(reading)
    for step in steps:
        step.axes_ = None
    steps[0].axes_ = axes
    return model if reading.get("mask") is None else with_mask(model, reading["mask"], axes)


def _axes(reading: Mapping[str, Any]) -> Axes | None:
    if reading.get("space") and find_spec("nibabel"):
        return space_axes(reading["space"])
    shape, names = reading.get("sample_shape") or [], reading.get("ch_names")
    window, sfreq = reading.get("window"), reading.get("sfreq")
    is_recording = reading.get("target") == "events" or window is not None
    sizes = shape[:1] if is_recording else shape
    modes = [mode for mode, size in enumerate(sizes) if size == len(names or ())]
    if not names or len(modes) != 1:
        return None
    axes = [Axis()] * len(shape)
    axes[modes[0]] = Axis("channel", np.array(names))
    if window and sfreq and len(shape) == 2:
        axes[1] = Axis("time", (round(window[0] * sfreq) + np.arange(shape[1])) / sfreq, "s")
    return tuple(axes)
