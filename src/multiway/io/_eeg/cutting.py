"""From one recording to its epochs: the steps that MNE takes, in their order."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import split_names
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis
from multiway._data.labelled import channel_axis
from multiway.io._eeg import channels, trials
from multiway.io._eeg.account import Account
from multiway.io._eeg.channels import is_projected, prepare
from multiway.io._eeg.events import Choice, Events, find_events
from multiway.io._eeg.settings import Layout, window_points
from multiway.io._formats.cells import cell_from
from multiway.io._formats.files import InputError, check_size
from multiway.io._formats.recordings import ACROSS_A_CUT, Recording, Window, name_events
from multiway.io._options import Epoching

# Before every k-th point is kept, a low-pass leaves this share of the new rate untouched, and has
# halved the amplitude at half the new rate.
_PASS_BAND, _TRANSITION = 0.4, 0.2
# Filters differ if their edges are this factor apart. A high-pass below _DRIFT Hz counts as none.
_OTHER_EDGE, _DRIFT = 1.5, 0.2


@dataclass(frozen=True)
class Cut:
    """The epochs of one recording."""

    epochs: Any
    """MNE's, in the units of the recording."""
    layout: Layout
    columns: Mapping[str, Values]
    """The cells of a table with a row for each epoch, beginning with its class, "event"."""
    absent: tuple[str, ...] = ()
    rows: Mapping[int, Values] = field(default_factory=dict)
    """For each length that a table of this recording's events may have: the epochs' rows in it."""

    @property
    def values(self) -> Values:
        values, scales = self.epochs.get_data(copy=False), self.layout.scales
        return np.asarray(values if scales is None else values * scales[:, np.newaxis])

    @property
    def axes(self) -> Axes:
        epochs = self.epochs
        return channel_axis(epochs.info, epochs.ch_names), Axis("time", epochs.times, "s")


def cut(
    recording: Recording,
    steps: Epoching,
    layout: Layout | None,
    account: Account,
    ours: str = "the model",
) -> Cut:
    """Prepare a recording and cut it. `layout` is that of `ours`, or None for the first."""
    if not recording.is_continuous:
        recording.signal.drop_bad()
    sources = find_events(recording)
    choice = trials.choose_trials(recording, sources, steps, layout)
    account.other_events.update(choice.events.names[choice.labels == ""].tolist())
    account.events.update(name for events in sources for name in events.names.tolist())
    numberings = trials.numberings(recording, choice)
    channels.retype_by_name(recording.signal, steps.channels)
    is_first, layout = layout is None, layout or _first_layout(recording, choice, steps)
    if recording.is_continuous:
        epochs, kept = _from_raw(recording, sources, choice, steps, layout, account, ours)
    else:
        epochs, kept = _from_epochs(recording, choice, steps, layout, account, ours), choice.rows
    kept = kept[_finish(recording, epochs, steps, account)] if len(kept) else kept
    if not len(kept):
        raise trials.none_left(recording, account)

    labels = choice.labels[kept]
    account.count(f"Took the classes from the {choice.events.origin}", labels)
    account.classes.update(zip(choice.events.names[kept].tolist(), labels.tolist(), strict=True))
    layout = _settled(layout, epochs) if is_first else layout
    _compare_history(recording.name, epochs, layout, ours)
    layout = replace(layout, conditions=tuple(sorted({*layout.conditions, *labels.tolist()})))
    columns, rows = _columns(recording, choice, kept), trials.rows_of(kept, numberings)
    return Cut(epochs, layout, columns, choice.absent, rows)


def _first_layout(recording: Recording, choice: Choice, steps: Epoching) -> Layout:
    signal, types = recording.signal, channels.channel_types(recording.signal)
    names = channels.choose_channels(recording, steps.channels)
    is_electric = any(types[name] in channels.ELECTRIC for name in names)
    for flag, value in ("--reference", steps.reference), ("--reject", steps.reject):
        if value and not is_electric:
            warn(f"{flag} has no effect: it is for EEG channels, and none is used.")
    reference: list[str] = []
    if split_names(steps.reference) == ["average"] and is_electric:
        kind = next(kind for kind in channels.ELECTRIC if kind in types.values())
        reference = [name for name in types if types[name] == kind]
    elif steps.reference and is_electric:
        reference = channels.choose_channels(recording, steps.reference, "reference")
    window = steps.window
    if window is None and recording.is_continuous:
        window = trials.default_window(recording, choice)
    return Layout(
        ch_names=tuple(names),
        ch_types=tuple(types[name] for name in names),
        reference=tuple(reference),
        sfreq=float(steps.resample or signal.info["sfreq"]),
        window=window and (float(window[0]), float(window[1])),
        projected=is_projected(signal, steps),
        from_epochs=not recording.is_continuous,
    )


def _settled(layout: Layout, epochs: Any) -> Layout:
    """Add what only the first recording's finished epochs tell."""
    scales = channels.type_scales(epochs.get_data(copy=False), layout.ch_types or ())
    span = float(epochs.times[0]), float(epochs.times[-1] + 1 / layout.sfreq)
    return replace(layout, scales=scales, span=span, passband=_passband(epochs))


def _passband(epochs: Any) -> tuple[float, float]:
    """Return the band that the file's own filters and ours have left, as far as the file tells."""
    return float(epochs.info["highpass"]), float(epochs.info["lowpass"])


def _compare_history(name: str, epochs: Any, layout: Layout, ours: str) -> None:
    """Warn of a recording that was filtered otherwise before it came here."""
    if layout.passband is None:
        return
    (low, high), (our_low, our_high) = _passband(epochs), layout.passband
    lows = sorted(max(edge, _DRIFT) for edge in (low, our_low))
    highs = sorted(min(edge, _PASS_BAND * layout.sfreq) for edge in (high, our_high))
    if lows[1] > _OTHER_EDGE * lows[0] or highs[1] > _OTHER_EDGE * highs[0]:
        warn(
            f"{name} keeps {low:g} to {high:g} Hz, but {ours} has {our_low:g} to {our_high:g} Hz: "
            "by their files, they were filtered differently. Filter them alike, as by fitting "
            "with a --filter that lies within both."
        )


def _columns(recording: Recording, choice: Choice, kept: Values) -> dict[str, Values]:
    columns = {name: column[kept] for name, column in choice.events.columns.items()}
    if recording.is_continuous:
        onsets = np.round(choice.events.onsets[kept], 6).tolist()
        columns["onset"] = np.array([cell_from(onset) for onset in onsets], object)
    if "event" in columns:
        columns["event (in the file)"] = columns.pop("event")
    return {"event": choice.labels[kept], **columns}


def _from_raw(
    recording: Recording,
    sources: list[Events],
    choice: Choice,
    steps: Epoching,
    layout: Layout,
    account: Account,
    ours: str,
) -> tuple[Any, Values]:
    """Return the epochs of a continuous recording, and which events they belong to."""
    if layout.from_epochs and not (layout.window or layout.span or choice.events.durations.any()):
        raise InputError(
            f"{recording.name} is continuous, but {ours} was fitted to epochs and does not know "
            "their window. Give epochs that are cut as those were, or fit the model again."
        )
    if layout.from_epochs:
        warn(
            f"{recording.name} is continuous, but {ours} has epochs that were prepared elsewhere. "
            "Any filter, reference or baseline that they had by then is not repeated."
        )
    window = layout.window or layout.span or trials.default_window(recording, choice)
    kept, breaks = trials.whole_trials(recording, sources, choice, window, layout.sfreq, account)
    shape = len(kept), len(layout.ch_names), window_points(window, layout.sfreq)[1]
    check_size(Path(recording.name), shape, float)
    recording.signal.set_annotations(breaks)
    prepare(recording, steps, layout, account, ours)
    epochs = _cut_raw(recording.signal, choice.events.onsets[kept], window, layout.sfreq)
    account.dropped.update([trials.OUTSIDE] * (len(kept) - len(epochs)))
    kept = kept[np.array(epochs.selection, dtype=int)]
    name_events(epochs, choice.labels[kept])
    return epochs, kept


def _cut_raw(raw: Any, onsets: Values, window: Window, rate: float) -> Any:
    """Return the epochs at the new rate.

    Events keep the precision of the old rate: epochs are cut first, and thinned out afterwards.
    """
    import mne

    thinning = max(1, round(raw.info["sfreq"] / rate))
    if thinning > 1:
        raw.filter(None, _PASS_BAND * rate, picks="all", h_trans_bandwidth=_TRANSITION * rate)
    if not _is_rate(raw, thinning * rate):
        raw.resample(thinning * rate)
    points = raw.first_samp + np.round(onsets * raw.info["sfreq"]).astype(int)
    events = np.column_stack([points, np.zeros_like(points), np.ones_like(points)])
    first, length = window_points(window, rate)
    limits = first / rate, (first + length - 1) / rate  # MNE includes both ends
    options = {"reject_by_annotation": False, "event_repeated": "drop", "proj": False}
    return mne.Epochs(raw, events, None, *limits, None, preload=True, decim=thinning, **options)


def _is_rate(signal: Any, rate: float) -> bool:
    return math.isclose(signal.info["sfreq"], rate, rel_tol=1e-6)


def _from_epochs(
    recording: Recording,
    choice: Choice,
    steps: Epoching,
    layout: Layout,
    account: Account,
    ours: str,
) -> Any:
    """Return the chosen epochs of a recording that is cut already."""
    epochs = recording.signal
    check_size(Path(recording.name), (len(epochs), len(epochs.ch_names), len(epochs.times)), float)
    account.dropped.update(reasons[0] for reasons in epochs.drop_log if reasons == (ACROSS_A_CUT,))
    epochs.drop(choice.labels == "", reason="IGNORED")
    prepare(recording, steps, layout, account, ours)
    _crop(recording, steps, layout, ours)
    name_events(epochs, choice.labels[choice.rows])
    return epochs


def _crop(recording: Recording, steps: Epoching, layout: Layout, ours: str) -> None:
    """Bring epochs to the window and the rate, as far as those were asked for."""
    epochs, window, rate = recording.signal, layout.window, layout.sfreq
    sfreq, times, resamples = epochs.info["sfreq"], epochs.times, not _is_rate(epochs, rate)
    if resamples and not steps.resample:
        raise InputError(
            f"{recording.name} has epochs at {sfreq:g} Hz, but {ours} has {rate:g} Hz. Resample "
            "them, or give the continuous recording."
        )
    if window is not None:
        first, length = window_points(window, rate)
        # The nearest point of the new rate may lie just outside the epochs.
        slack = round(sfreq / rate) if resamples else 0
        start = round(((first / rate if resamples else window[0]) - times[0]) * sfreq)
        stop = start + round(length * sfreq / rate)
        if start < -slack or stop > len(times) + slack:
            raise InputError(
                f"{recording.name} has epochs from {times[0]:g} to {times[-1] + 1 / sfreq:g} s, "
                f"which do not cover the window (--window) from {window[0]:g} to {window[1]:g} s."
            )
        epochs.crop(times[max(start, 0)], times[min(stop, len(times)) - 1])
    if resamples:
        epochs.resample(rate)
        if window is not None and abs(epochs.times[0] - first / rate) <= 0.5 / sfreq:
            epochs.shift_time(first / rate, relative=False)


def _finish(recording: Recording, epochs: Any, steps: Epoching, account: Account) -> Values:
    """Subtract the baseline and reject epochs, and tell which are kept."""
    before, times, step = np.array(epochs.selection), epochs.times, 1 / epochs.info["sfreq"]
    baseline = steps.baseline
    if baseline is not None:
        start, stop = max(baseline[0], times[0]), min(baseline[1], times[-1])
        if baseline[0] < times[0] - step or baseline[1] > times[-1] + 2 * step or start > stop:
            raise InputError(
                f"{recording.name} has epochs from {times[0]:g} to {times[-1] + step:g} s. Give a "
                f"baseline (--baseline) within them, not {baseline[0]:g} to {baseline[1]:g}."
            )
        epochs.apply_baseline((start, stop))
    kinds = set(epochs.get_channel_types()) & {*channels.ELECTRIC}
    if steps.reject and kinds:
        # MNE refuses a limit that is looser than one which was applied before.
        epochs.reject = None
        epochs.drop_bad(reject=dict.fromkeys(kinds, steps.reject * 1e-6), flat=None)
        account.dropped.update([f"over {steps.reject:g} µV"] * (len(before) - len(epochs.events)))
    return np.isin(before, epochs.selection)
