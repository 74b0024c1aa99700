"""From one recording to its epochs: the steps that MNE takes, in their order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import fft

from multiway._base.names import first_few
from multiway._base.types import Indices, Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis
from multiway._data.bad_channels import channel_types
from multiway._data.labelled import channel_axis, onsets_of
from multiway.io._eeg import channels, trials
from multiway.io._eeg.channels import is_projected, prepare
from multiway.io._eeg.events import Events, find_events
from multiway.io._eeg.settings import (
    ELECTRIC,
    LEFT_OUT_BAD,
    Account,
    Layout,
    counted,
    window_points,
)
from multiway.io._eeg.trials import Choice
from multiway.io._formats.cells import cell_from
from multiway.io._formats.files import InputError, check_size
from multiway.io._formats.recordings import (
    ACROSS_A_CUT,
    Recording,
    Window,
    name_events,
)
from multiway.io._options import Epoching

# Without a `sharp_cutoff`, the low-pass before resampling leaves this share of the new rate
# untouched, and has halved the amplitude at half the new rate.
_PASS_BAND, _TRANSITION = 0.4, 0.2
# Filters differ if their edges are this factor apart. A high-pass below _DRIFT Hz counts as none.
_OTHER_EDGE, _DRIFT = 1.5, 0.2
_NO_NEIGHBOURS = "and only EEG and MEG sensors with positions can be interpolated"


@dataclass(frozen=True)
class Cut:
    """The epochs of one recording."""

    epochs: Any
    """MNE's, in the units of the recording."""
    layout: Layout
    columns: Mapping[str, Values]
    """The cells of a table with a row for each epoch, beginning with its class, "event"."""
    absent: tuple[str, ...]
    rows: Mapping[int, Values]
    """For each length that a table of this recording's events may have: the epochs' rows in it."""
    onsets: Values | None
    """In seconds, if the recording tells."""

    @property
    def values(self) -> Values:
        values, scales = self.epochs.get_data(copy=False), self.layout.scales
        return np.asarray(values if scales is None else values * scales[:, np.newaxis])

    @property
    def axes(self) -> Axes:
        epochs = self.epochs
        return channel_axis(epochs.info, epochs.ch_names), Axis("time", epochs.times, "s")


class Cutter:
    """Cuts recordings alike: as a model's `layout` says, or else as the first one is cut.

    Without `scale`, a new layout leaves each type of channel in its own unit.
    """

    def __init__(
        self, steps: Epoching, layout: Layout | None = None, *, scale: bool = True
    ) -> None:
        self.steps, self.layout, self._scale = steps, layout, scale
        self.account = Account()
        self.origin = "the model"
        """What messages call the source of the layout."""
        self._is_fit = layout is None
        self._unusable: dict[str, str] = {}
        """Each bad channel that could not be interpolated, with the first recording that has it."""

    def cut(self, recording: Recording) -> Cut:
        steps, account = self.steps, self.account
        self._dropped_before, rate = account.dropped.copy(), recording.signal.info["sfreq"]
        if not recording.is_continuous:
            recording.signal.drop_bad()
        sources = find_events(recording)
        choice = trials.choose_trials(recording, sources, steps, self.layout)
        account.other_events.update(choice.events.names[choice.labels == ""].tolist())
        account.events.update(name for events in sources for name in events.names.tolist())
        numberings = trials.numberings(recording, choice)
        channels.retype_by_name(recording.signal, steps.channels)
        layout = self.layout or self._first_layout(recording, choice)
        if recording.is_continuous:
            epochs, kept = self._from_raw(recording, sources, choice, layout)
        else:
            epochs, kept = self._from_epochs(recording, choice, layout), choice.rows
        self._check_left(recording, kept)
        self._note_unusable(recording, epochs.info["bads"], layout)
        name_events(epochs, choice.labels[kept])
        kept = kept[self._baseline_and_reject(recording, epochs)]
        self._check_left(recording, kept)

        labels, names = choice.labels[kept], choice.events.names[kept]
        account.count(f"Took the classes from the {choice.events.origin}", labels)
        account.rates.add(rate)
        account.classes.update(zip(names.tolist(), labels.tolist(), strict=True))
        # The band that the file's own filters and ours have left, as far as the file tells.
        passband = float(epochs.info["highpass"]), float(epochs.info["lowpass"])
        if self.layout is None:
            scales = channels.type_scales(epochs, layout.ch_types or ()) if self._scale else None
            span = float(epochs.times[0]), float(epochs.times[-1] + 1 / layout.sfreq)
            layout = replace(layout, scales=scales, span=span, passband=passband)
        self._compare_filters(recording, passband, layout)
        conditions = tuple(sorted({*layout.conditions, *labels.tolist()}))
        self.layout = replace(layout, conditions=conditions)
        columns, rows = _columns(recording, choice, kept), trials.rows_of(kept, numberings)
        is_continuous = recording.is_continuous
        onsets = columns["onset"].astype(np.float64) if is_continuous else onsets_of(epochs)
        return Cut(epochs, self.layout, columns, choice.absent, rows, onsets)

    def _check_left(self, recording: Recording, kept: Values) -> None:
        if not len(kept):
            dropped = counted(self.account.dropped - self._dropped_before)
            raise trials.NoEpochs(
                f"{recording.name} has no epoch left: {dropped}. Give a shorter window "
                "(--window), in seconds, or a higher limit for any --reject."
            )

    def _note_unusable(self, recording: Recording, bads: list[str], layout: Layout) -> None:
        if not bads or self.steps.bads == "keep":
            return
        fault = f"{recording.name} marks {first_few(bads)} as bad, {_NO_NEIGHBOURS}"
        if self._is_fit:
            self._unusable = dict.fromkeys(bads, recording.name) | self._unusable
        elif layout.left_out is None:
            warn(f"{fault}. They are used, as any such channels were in the fit.")
        else:
            raise InputError(f"{fault}. The model needs them: fit it without them (--channels).")

    def leave_out_unusable(self) -> Indices | slice:
        """End a fit: take out the channels that any recording spoils. Return those that stay."""
        layout, unusable = self.layout, self._unusable
        if layout is None or not unusable:
            return slice(None)
        files, bads = first_few(dict.fromkeys(unusable.values()), 3), first_few(unusable)
        fault = f"The channels {bads} are marked as bad in {files}, {_NO_NEIGHBOURS}"
        kept = [k for k, name in enumerate(layout.ch_names) if name not in unusable]
        if not kept:
            raise InputError(f"{fault}. No other is left; --bads keep uses them anyway.")
        warn(f"{fault}. They are left out.")
        self.account.name(LEFT_OUT_BAD, unusable)
        self.layout = replace(
            layout,
            ch_names=tuple(layout.ch_names[k] for k in kept),
            ch_types=layout.ch_types and tuple(layout.ch_types[k] for k in kept),
            scales=None if layout.scales is None else layout.scales[kept],
            left_out=tuple(unusable),
        )
        return np.array(kept)

    def _first_layout(self, recording: Recording, choice: Choice) -> Layout:
        steps, types = self.steps, channel_types(recording.signal)
        names = channels.choose_channels(recording, steps.channels)
        is_electric = any(types[name] in ELECTRIC for name in names)
        for flag, value in ("--reference", steps.reference), ("--reject", steps.reject):
            if value and not is_electric:
                warn(f"{flag} has no effect: it is for electrodes, such as EEG, and none is used.")
        references = channels.choose_references(recording, steps.reference, names)
        window = steps.window
        if window is None and recording.is_continuous:
            window = trials.default_window(recording, choice)
        return Layout(
            ch_names=tuple(names),
            ch_types=tuple(types[name] for name in names),
            reference=tuple(name for _, sources in references for name in sources),
            references=tuple(references),
            left_out=(),
            sharp_cutoff=True,
            sfreq=float(steps.resample or recording.signal.info["sfreq"]),
            window=window and (float(window[0]), float(window[1])),
            projected=is_projected(recording.signal, steps),
            from_epochs=not recording.is_continuous,
        )

    def _compare_filters(self, recording: Recording, passband: Window, layout: Layout) -> None:
        """Warn of a recording that was filtered otherwise before it came here."""
        (low, high), (our_low, our_high) = passband, layout.passband or passband
        lows = sorted(max(edge, _DRIFT) for edge in (low, our_low))
        highs = sorted(min(edge, _PASS_BAND * layout.sfreq) for edge in (high, our_high))
        if lows[1] > _OTHER_EDGE * lows[0] or highs[1] > _OTHER_EDGE * highs[0]:
            warn(
                f"{recording.name} keeps {low:g} to {high:g} Hz, but {self.origin} has {our_low:g} "
                f"to {our_high:g} Hz: by their files, they were filtered differently. Filter them "
                "alike, as by fitting with a --filter that lies within both."
            )

    def _from_raw(
        self, recording: Recording, sources: list[Events], choice: Choice, layout: Layout
    ) -> tuple[Any, Values]:
        """Return the epochs of a continuous recording, and which events they belong to."""
        window, rate = layout.window or layout.span, layout.sfreq
        if layout.from_epochs:
            mismatch = f"{recording.name} is continuous, but {self.origin}"
            if not (window or choice.events.durations.any()):
                raise InputError(
                    f"{mismatch} was fitted to epochs and does not know their window. Give epochs "
                    "that are cut as those were, or fit the model again."
                )
            warn(
                f"{mismatch} has epochs that were prepared elsewhere. Any filter, reference or "
                "baseline that they had by then is not repeated."
            )
        window = window or trials.default_window(recording, choice)
        kept, breaks = trials.whole_trials(recording, sources, choice, window, rate, self.account)
        self._check_left(recording, kept)
        shape = len(kept), len(layout.ch_names), window_points(window, rate)[1]
        check_size(Path(recording.name), shape, float)
        recording.signal.set_annotations(breaks, emit_warning=False)
        prepare(recording, self.steps, layout, self.account, self.origin)
        epochs = _cut_raw(recording.signal, choice.events.onsets[kept], window, layout)
        self.account.dropped.update([trials.OUTSIDE] * (len(kept) - len(epochs)))
        return epochs, kept[np.array(epochs.selection, dtype=int)]

    def _from_epochs(self, recording: Recording, choice: Choice, layout: Layout) -> Any:
        """Return the chosen epochs of a recording that is cut already."""
        epochs = recording.signal
        shape = len(epochs), len(epochs.ch_names), len(epochs.times)
        check_size(Path(recording.name), shape, float)
        self.account.dropped.update([ACROSS_A_CUT] * epochs.drop_log.count((ACROSS_A_CUT,)))
        epochs.drop(choice.labels == "", reason="IGNORED")
        prepare(recording, self.steps, layout, self.account, self.origin)
        if not (self.steps.resample or _is_rate(epochs, layout.sfreq)):
            raise InputError(
                f"{recording.name} has epochs at {epochs.info['sfreq']:g} Hz, but {self.origin} "
                f"has {layout.sfreq:g} Hz. Resample them, or give the continuous recording."
            )
        _crop(recording, layout.window, layout.sfreq)
        return epochs

    def _baseline_and_reject(self, recording: Recording, epochs: Any) -> Values:
        """Return which epochs are kept."""
        baseline, reject = self.steps.baseline, self.steps.reject
        before, times, step = np.array(epochs.selection), epochs.times, 1 / epochs.info["sfreq"]
        if baseline is not None:
            start, stop = max(baseline[0], times[0]), min(baseline[1], times[-1])
            if baseline[0] < times[0] - step or baseline[1] > times[-1] + 2 * step or start > stop:
                raise InputError(
                    f"{recording.name} has epochs from {times[0]:g} to {times[-1] + step:g} s. Give"
                    f" a baseline (--baseline) within them, not {baseline[0]:g} to {baseline[1]:g}."
                )
            epochs.apply_baseline((start, stop))
        kinds = set(epochs.get_channel_types()) & {*ELECTRIC}
        if reject and kinds:
            # MNE refuses a limit that is looser than one which was applied before.
            epochs.reject = None
            epochs.drop_bad(reject=dict.fromkeys(kinds, reject * 1e-6), flat=None)
            self.account.dropped.update(
                [f"over {reject:g} µV"] * (len(before) - len(epochs.events))
            )
        return np.isin(before, epochs.selection)


def _columns(recording: Recording, choice: Choice, kept: Values) -> dict[str, Values]:
    columns = {name: column[kept] for name, column in choice.events.columns.items()}
    if recording.is_continuous:
        onsets = np.round(choice.events.onsets[kept], 6).tolist()
        columns["onset"] = np.array([cell_from(onset) for onset in onsets], object)
    if "event" in columns:
        columns["event (in the file)"] = columns.pop("event")
    return {"event": choice.labels[kept], **columns}


def _cut_raw(raw: Any, onsets: Values, window: Window, layout: Layout) -> Any:
    """Return the epochs at the new rate.

    Events keep the precision of the old rate: epochs are cut first, and thinned out afterwards.
    """
    import mne

    rate = layout.sfreq
    thinning = max(1, round(raw.info["sfreq"] / rate))
    if thinning > 1 and layout.sharp_cutoff:
        _remove_above(raw, rate / 2)
    elif thinning > 1:
        raw.filter(None, _PASS_BAND * rate, picks="all", h_trans_bandwidth=_TRANSITION * rate)
    if not _is_rate(raw, thinning * rate):
        raw.resample(thinning * rate)
    points = raw.first_samp + np.round(onsets * raw.info["sfreq"]).astype(int)
    events = np.column_stack([points, np.zeros_like(points), np.ones_like(points)])
    first, length = window_points(window, rate)
    limits = first / rate, (first + length - 1) / rate  # MNE includes both ends
    options = {"reject_by_annotation": False, "event_repeated": "drop", "proj": False}
    # MNE would warn of aliasing for any low-pass above a third of the new rate.
    with mne.use_log_level("error"):
        return mne.Epochs(raw, events, None, *limits, None, preload=True, decim=thinning, **options)


def _remove_above(raw: Any, highest: float) -> None:
    """Empty the spectrum above a frequency, as MNE's resampling does, between each pair of cuts."""
    sfreq = raw.info["sfreq"]
    cuts = np.round((raw.annotations.onset - raw.first_time) * sfreq).astype(int)

    def low_passed(signal: Values) -> Values:
        for start, stop in itertools.pairwise(np.unique([0, *cuts, len(signal)])):
            # The cosine transform mirrors the signal, so that its ends meet without a jump.
            padding = fft.next_fast_len(stop - start, real=True) - (stop - start)
            spectrum = fft.dct(np.pad(signal[start:stop], (0, padding), "reflect"))
            spectrum[math.ceil(len(spectrum) * 2 * highest / sfreq) :] = 0
            signal[start:stop] = fft.idct(spectrum)[: stop - start]
        return signal

    raw.apply_function(low_passed, picks=np.arange(len(raw.ch_names)))
    with raw.info._unlock():  # MNE has no public way to record another filter than its own.
        raw.info["lowpass"] = min(raw.info["lowpass"], highest)


def _is_rate(signal: Any, rate: float) -> bool:
    return math.isclose(signal.info["sfreq"], rate, rel_tol=1e-6)


def _crop(recording: Recording, window: Window | None, rate: float) -> None:
    """Bring epochs to the rate, and to any window."""
    epochs = recording.signal
    sfreq, times, resamples = epochs.info["sfreq"], epochs.times, not _is_rate(epochs, rate)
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
