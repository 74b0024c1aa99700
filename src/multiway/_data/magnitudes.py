"""Checks of units: of new samples against those of the fit, and among types of channel."""

from __future__ import annotations

from typing import Any

import numpy as np

from multiway._algebra.arrays import Array, namespace
from multiway._base.types import Floats
from multiway._base.warnings import FarSamplesWarning, warn
from multiway._data.axes import has_several_types
from multiway._data.samples import Samples

# Units differ by 1,000 or more, and samples of one kind seldom by this much.
FAR = 50.0
# The closest units, those of gradiometers and magnetometers, give values about 20 times apart.
_UNEVEN = 5.0
_FEW_SAMPLES = 30


def peaks(panel: Array) -> list[Array]:
    """Return each sample's largest absolute value."""
    xp: Any = namespace(panel)
    if panel.dtype == xp.bool:
        return [xp.astype(xp.any(panel, axis=1), xp.float64)]
    low, high = (xp.astype(end(panel, axis=1), xp.float64) for end in (xp.min, xp.max))
    return [xp.maximum(-low, high)]


def peak_range(samples: Samples) -> tuple[float, float] | None:
    """Return the least and the largest peak, among those that are neither zero nor NaN."""
    (sizes,) = samples.collect(peaks)
    sizes = sizes[sizes > 0]
    return (float(sizes.min()), float(sizes.max())) if len(sizes) else None


def warn_if_far(sizes: Floats, fitted: tuple[float, float] | None, factor: float = FAR) -> bool:
    """Warn of peaks that lie outside the fitted range by this factor, and tell whether any do."""
    if fitted is None:
        return False
    low, high = fitted
    # Peaks that already span a wide range, as those of one-entry samples do, may go as much lower.
    least = low / max(factor, high / low)
    is_far = (sizes > factor * high) | ((sizes > 0) & (sizes < least))
    far = np.flatnonzero(is_far & np.isfinite(sizes))
    if len(far):
        warn(
            f"{len(far)} of {len(sizes)} samples are far from those of the fit, whose largest "
            f"values were {low:.3g} to {high:.3g}; that of sample {far[0]} is {sizes[far[0]]:.3g}. "
            "Their predictions mean little. Check the unit, such as volts against microvolts.",
            FarSamplesWarning,
        )
    return bool(len(far))


def warn_if_types_differ(samples: Samples) -> bool:
    """Warn if a penalty would mute a type of channel that varies little, and tell whether so."""
    for mode, axis in enumerate(samples.labelling.axes or ()):
        if axis.types is None or not has_several_types(axis):
            continue
        pilot = np.asarray(samples[:: max(1, len(samples) // _FEW_SAMPLES)], dtype=np.float64)
        variances = pilot.var(axis=0)
        spreads = {
            name: np.sqrt(variances.compress(axis.types == name, axis=mode).mean())
            for name in dict.fromkeys(axis.types.tolist())
        }
        if max(spreads.values()) > _UNEVEN * min(spreads.values()):
            listed = ", ".join(f"{name} {spread:.2g}" for name, spread in spreads.items())
            warn(
                f"The types of channel are on different scales (standard deviations: {listed}), "
                "so the smaller may not count. Give each its own scale with TensorScaler() or "
                "--scale common, or pick one type."
            )
            return True
    return False
