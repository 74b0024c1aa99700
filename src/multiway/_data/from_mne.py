"""MNE's epochs and their time-frequency power, as labelled samples."""

from __future__ import annotations

from typing import Any

import numpy as np

from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis, is_channel, label_key
from multiway._data.labelled import Labelling

_BRAIN = ("eeg", "csd", "mag", "grad", "seeg", "ecog", "dbs", "hbo", "hbr")


def brain_channels(info: Any) -> list[str]:
    """Return the channels that measure the brain or, if there are none, all but the triggers."""
    kinds = dict(zip(info["ch_names"], info.get_channel_types(), strict=True))
    brain = [name for name, kind in kinds.items() if kind in _BRAIN]
    return brain or [name for name, kind in kinds.items() if kind != "stim"]


def channel_axis(info: Any, names: list[str]) -> Axis:
    places = {channel["ch_name"]: channel["loc"][:3] for channel in info["chs"]}
    positions = np.array([places[name] for name in names], dtype=np.float64)
    positions[~positions.any(axis=1)] = np.nan
    is_located = np.isfinite(positions).all(axis=1).any()
    types = np.array(info.get_channel_types())[[info["ch_names"].index(name) for name in names]]
    return Axis("channel", np.array(names), None, None, positions if is_located else None, types)


def from_mne(X: Any, fitted: Axes | None) -> tuple[Values, Labelling]:
    if not hasattr(X, "event_id"):
        raise TypeError(
            f"X is MNE's {type(X).__name__}, which has no epochs. Cut it into Epochs, or "
            "start the model with multiway.io.Epocher."
        )
    known = [axis.labels for axis in fitted or () if is_channel(axis)]
    wanted = {label_key(str(name)) for labels in known if labels is not None for name in labels}
    brain = brain_channels(X.info)
    names = [name for name in X.ch_names if name in brain or label_key(name) in wanted]
    picks = [X.ch_names.index(name) for name in names]
    others = [name for name in X.ch_names if name not in names]
    if fitted is None and others:
        warn(f"Channels that do not measure the brain are left out: {', '.join(others)}.")
    bad = [name for name in names if name in X.info["bads"]]
    if bad:
        warn(f"Channels that are marked as bad are used: {', '.join(bad)}. Interpolate them first.")
    axes = [channel_axis(X.info, names)]
    axes += [Axis("frequency", X.freqs, "Hz")] if hasattr(X, "freqs") else []
    axes += [Axis("time", X.times, "s")] if hasattr(X, "times") else []
    if hasattr(X, "freqs"):
        values = X.data[:, picks]
        if values.ndim != 1 + len(axes) or np.iscomplexobj(values):
            raise ValueError(
                "X holds complex coefficients, or one value for each taper or segment; compute "
                "it with output='power'."
            )
    else:
        n_events = len(X.events)
        values = X.get_data(picks=picks, verbose="error")
        if len(values) < n_events:
            warn(f"MNE dropped {n_events - len(values)} bad epochs as it read X. See X.drop_log.")
    table = {} if X.metadata is None else X.metadata
    metadata = {str(name): np.asarray(table[name]) for name in table}
    return values, Labelling(tuple(axes), metadata)


def standard_montage() -> Any:
    """Return the positions of the 10-05 system, which recent versions of MNE have renamed."""
    import mne

    renamed = "colin27_1005" in mne.channels.get_builtin_montages()
    return mne.channels.make_standard_montage("colin27_1005" if renamed else "standard_1005")
