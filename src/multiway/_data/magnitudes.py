"""Units: of new samples against those of the fit, and among types of channel."""

from __future__ import annotations

from typing import Any

import numpy as np

from multiway._algebra.arrays import Array, Flags, namespace
from multiway._algebra.tensors import outer
from multiway._base.types import Floats, Shape
from multiway._base.warnings import FarSamplesWarning, warn
from multiway._data.axes import has_several_types
from multiway._data.samples import Samples

# Units differ by 1,000 or more, and samples of one kind seldom by this much.
FAR = 50.0
# Where sizes vary widely, a far one must also be this many median deviations out, in logarithms.
_MEDIAN_DEVIATIONS = 6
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


def in_another_unit(samples: Samples) -> Flags:
    """Tell the samples whose peaks lie far from those of the majority, however many they are."""
    (sizes,) = samples.collect(peaks)
    has_size, is_far = (sizes > 0) & np.isfinite(sizes), np.zeros(len(sizes), bool)
    if has_size.any():
        distances = np.abs(np.log(sizes[has_size]) - np.median(np.log(sizes[has_size])))
        is_far[has_size] = distances > max(np.log(FAR), _MEDIAN_DEVIATIONS * np.median(distances))
    return is_far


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


def type_scales(samples: Samples) -> dict[int, Floats]:
    """Return, for each mode of channels, the divisors that give every type a spread of 1.

    There are none if the types are on like scales already.
    """
    axes = samples.labelling.axes or ()
    if not any(map(has_several_types, axes)):
        return {}
    typed = {k: axis.types for k, axis in enumerate(axes) if axis.types is not None}
    step = 1 if samples.in_memory else max(1, len(samples) // _FEW_SAMPLES)
    variances = np.asarray(samples[::step]).var(axis=0, dtype=np.float64)
    spreads = {}
    for kind in set.intersection(*map(set, typed.values())):
        block = variances
        for mode, types in typed.items():
            block = block.compress(types == kind, axis=mode)
        # A covariance has two modes of channels, which share its unit.
        spreads[kind] = block.mean() ** (0.5 / len(typed))
    spreads = {kind: spread for kind, spread in spreads.items() if spread > 0}
    if not spreads or max(spreads.values()) <= _UNEVEN * min(spreads.values()):
        return {}
    return {k: np.array([spreads.get(kind, 1.0) for kind in types]) for k, types in typed.items()}


def entry_scales(scales: dict[int, Floats], shape: Shape) -> Floats:
    """Return the divisor of each entry of a sample, from the `type_scales` of its modes."""
    return outer([scales.get(mode, np.ones(size)) for mode, size in enumerate(shape)])
