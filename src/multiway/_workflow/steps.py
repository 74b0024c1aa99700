"""What each transformer does, in words for the summary and the methods."""

from __future__ import annotations

from typing import Any

import numpy as np

from multiway._base.names import split_names
from multiway.io._eeg.epocher import Epocher
from multiway.preprocessing import (
    BandCovariances,
    FrameSampler,
    Morlet,
    TangentSpace,
    TensorImputer,
    TensorScaler,
)


def step_text(step: Any) -> str:
    """Return a phrase that can follow "the samples were"."""
    if isinstance(step, Epocher):
        return _epoching(step)
    if isinstance(step, TensorImputer):
        return "imputed where values were missing, from a covariance along each mode"
    if isinstance(step, BandCovariances):
        bands = ", ".join(f"{low:g}-{high:g}" for low, high in np.reshape(step.bands, (-1, 2)))
        filters = f"{bands} Hz; Butterworth filters of order {step.order}"
        return f"turned into a covariance matrix for each band ({filters}){_part(step.window)}"
    if isinstance(step, Morlet):
        low, high, count = np.min(step.freqs), np.max(step.freqs), np.size(step.freqs)
        where = f"{count} frequencies from {low:g} to {high:g}" if count > 1 else f"{low:g}"
        return f"turned into log power by Morlet wavelets at {where} Hz"
    if isinstance(step, FrameSampler):
        height, width = np.broadcast_to(step.size, 2)
        return f"reduced to {step.n_frames} grey frames of {height} x {width} pixels"
    if isinstance(step, TangentSpace):
        unit = step.recentre if isinstance(step.recentre, str) else "group"
        centres = f", with a centre for each {unit}" if step.recentre else ""
        return f"mapped to the tangent space of the covariance matrices{centres}"
    if isinstance(step, TensorScaler):
        scale = "each entry's own" if step.per_entry else "one common"
        return f"centred and divided by {scale} standard deviation"
    return f"transformed by {' '.join(repr(step).split())}"


def _part(window: Any) -> str:
    if window is None:
        return ""
    start, stop = window
    return f", from {start or 0:g} s {'on' if stop is None else f'to {stop:g} s'} into the epoch"


def _epoching(step: Epocher) -> str:
    low, high = step.filter or (None, None)
    done = []
    if low and high:
        done.append(f"band-pass filtered from {low:g} to {high:g} Hz")
    elif low or high:
        done.append(f"{'high' if low else 'low'}-pass filtered at {low or high:g} Hz")
    if reference := split_names(step.reference):
        channels = "the average" if reference == ["average"] else ", ".join(reference)
        done.append(f"referenced to {channels}")
    if step.resample:
        done.append(f"resampled to {step.resample:g} Hz")
    if step.segments:
        done.append(f"cut into segments of {step.segments:g} s")
    elif step.window:
        done.append("cut into epochs from {:g} to {:g} s".format(*step.window))
    if step.baseline:
        done.append("corrected for the baseline from {:g} to {:g} s".format(*step.baseline))
    if step.reject:
        done.append(f"dropped where an EEG channel spanned over {step.reject:g} microvolts")
    return listed(done) or "taken as epochs"


def listed(items: list[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
