"""What the user asks of epochs, what the first recording settles, and the account of both."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Real

import numpy as np

from multiway._base.names import first_few, listed, split_names
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway.io._formats.recordings import Window
from multiway.io._options import Epoching

Reference = tuple[tuple[str, ...], tuple[str, ...]]
"""Types of electrode, and the channels whose mean is subtracted from them."""


ELECTRIC = ("eeg", "seeg", "ecog", "dbs")
PROJECTED = "Applied the projectors"
INTERPOLATED = "Interpolated the channels that are marked as bad"
KEPT_BAD = "Kept the channels that are marked as bad"
LEFT_OUT_BAD = "Left out the channels that are marked as bad"


def check_steps(steps: Epoching) -> None:
    for name in ("window", "baseline"):
        pair = getattr(steps, name)
        if pair is not None and not (np.shape(pair) == (2,) and 0 < pair[1] - pair[0] < math.inf):
            raise ValueError(
                f"{name} (--{name}) must be a start and a later stop in seconds, not {pair}."
            )
    for name, unit in ("segments", "seconds"), ("resample", "Hz"), ("reject", "microvolts"):
        value = getattr(steps, name)
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ValueError(f"{name} (--{name}) must be positive, in {unit}, not {value!r}.")
    if steps.filter is not None:
        low, high = filter_edges(steps) if len(steps.filter) == 2 else (None, None)
        if not (low or high) or not 0 <= (low or 0) < (high or math.inf):
            raise ValueError(
                "filter (--filter) must be a low and a higher edge in Hz, with 0 for an open "
                f"end, not {steps.filter}."
            )
    if steps.segments and (steps.events or steps.window):
        raise ValueError("--segments cuts at regular times: leave out --events and --window.")
    if steps.bads not in (None, "keep", "interpolate"):
        raise ValueError(f"bads (--bads) is keep or interpolate, not {steps.bads!r}.")


def filter_edges(steps: Epoching) -> tuple[float | None, float | None]:
    """Return the band to keep, with None for an open end."""
    low, high = steps.filter or (None, None)
    return low or None, None if high == math.inf else high or None


def steps_of(options: Epoching) -> Epoching:
    """Return the epoching alone, from an `Epocher` or from all the options of reading."""
    return Epoching(**{step.name: getattr(options, step.name) for step in fields(Epoching)})


def given_flags(options: Epoching) -> list[str]:
    steps = vars(steps_of(options)).items()
    return [f"--{name}" for name, value in steps if value is not None and value is not False]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the first recording settles for all later ones. `Epocher` documents each field."""

    ch_names: tuple[str, ...]
    ch_types: tuple[str, ...] | None = None
    reference: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()
    left_out: tuple[str, ...] | None = None
    sfreq: float
    sharp_cutoff: bool = False
    window: Window | None = None
    span: Window | None = None
    scales: Values | None = None
    passband: tuple[float, float] | None = None
    conditions: tuple[str, ...] = ()
    projected: bool | None = None
    from_epochs: bool = False


def window_points(window: Window, sfreq: float) -> tuple[int, int]:
    """Return an epoch's first point, counted from its event, and its number of points."""
    return round(window[0] * sfreq), max(1, round((window[1] - window[0]) * sfreq))


def counted(names: Iterable[str]) -> str:
    return first_few((f"{name} ({n})" for name, n in sorted(Counter(names).items())), 20)


class Account:
    """What was done to recordings, and what was left out of them."""

    def __init__(self) -> None:
        self.events = Counter[str]()
        """All that the recordings mark."""
        self.other_events = Counter[str]()
        """Those that were not chosen."""
        self.dropped = Counter[str]()
        """The reasons for which epochs were dropped."""
        self.classes = set[tuple[str, str]]()
        """The name of each chosen event, with the class that it was given."""
        self.rates = set[float]()
        """Those of the recordings, in Hz."""
        self.has_bads = self.has_projectors = self.has_filtered = False
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._names: dict[str, dict[str, None]] = defaultdict(dict)

    def count(self, opening: str, names: Iterable[str]) -> None:
        """Add to the sentence with this opening, which tells how often each name came up."""
        self._counts[opening].update(map(str, names))

    def name(self, opening: str, names: Iterable[str]) -> None:
        """Add to the sentence with this opening, which lists each name once."""
        self._names[opening].update(dict.fromkeys(names))

    def check_flags(self, x: object, *, projectors: bool, bads: str | None = None) -> None:
        """Warn of what the user asked for, if no recording gave it anything to do."""
        if projectors and not self.has_projectors:
            warn(f"--projectors has no effect: {x} has none.")
        if bads and not self.has_bads:
            warn(f"--bads has no effect: {x} marks none of the channels that are used as bad.")

    def sentences(self, steps: Epoching, layout: Layout) -> list[str]:
        """Say what was done to every recording, and then what was counted."""
        said = [f"Epochs run {_span_text(layout)}, at {layout.sfreq:g} Hz"]
        clauses = self.clauses(steps, layout)
        steps_done = (clauses.get(step) for step in ("reference", "filter", "baseline", "scales"))
        said += [clause[0].upper() + clause[1:] for clause in steps_done if clause]
        lost = {"Dropped the other events": self.other_events, "Dropped epochs": self.dropped}
        counts = {opening: counted(tally) for opening, tally in (self._counts | lost).items()}
        names = {opening: first_few(each) for opening, each in self._names.items()}
        names["Resampled from"] = first_few(f"{rate:g} Hz" for rate in self._other_rates(layout))
        said += [f"{opening}: {text}" for opening, text in (counts | names).items() if text]
        return [f"{sentence}." for sentence in said]

    def clauses(self, steps: Epoching, layout: Layout) -> dict[str, str]:
        """Word each step that had an effect, so that it can follow "the data were"."""
        named = {
            "projectors": ("cleaned by their projectors ({})", self._names.get(PROJECTED)),
            "interpolated": (
                "interpolated at the bad channels ({})",
                self._counts.get(INTERPOLATED),
            ),
            "left_out": ("used without the bad channels ({})", self._names.get(LEFT_OUT_BAD)),
            "kept": ("used with the bad channels ({}) as they were", self._names.get(KEPT_BAD)),
        }
        done = {
            key: text.format(first_few(names, 20)) for key, (text, names) in named.items() if names
        }
        if layout.reference:
            done["reference"] = f"re-referenced to {_reference_text(steps, layout)}"
        if self.has_filtered:
            done["filter"] = f"{_filter_text(*filter_edges(steps))} (zero-phase FIR)"
        if steps.segments:
            done["window"] = f"cut into segments of {steps.segments:g} s"
        elif layout.window or layout.span:
            verb = "cut into" if layout.window else "read as"
            done["window"] = f"{verb} epochs {_span_text(layout)}"
        rates = listed(f"{rate:g}" for rate in self._other_rates(layout))
        done["rate"] = f"{f'resampled from {rates} to' if rates else 'used at'} {layout.sfreq:g} Hz"
        if steps.baseline:
            done["baseline"] = f"corrected for the baseline {_span_text(layout, steps.baseline)}"
        if steps.reject and {*ELECTRIC} & {*(layout.ch_types or ELECTRIC)}:
            done["reject"] = f"screened at {steps.reject:g} microvolts peak to peak"
        if layout.scales is not None:
            kinds = first_few(dict.fromkeys(layout.ch_types or ()))
            done["scales"] = f"divided by the standard deviation of each channel type ({kinds})"
        return done

    def _other_rates(self, layout: Layout) -> list[float]:
        return sorted(rate for rate in self.rates if not np.isclose(rate, layout.sfreq))


def _span_text(layout: Layout, part: Window = (-math.inf, math.inf)) -> str:
    """Give an epoch, or a part of it, by its first and last points, as its axis of time does."""
    start, stop = layout.span or layout.window or (0, 0)
    last = round(stop - 1 / layout.sfreq, 12)
    return f"from {max(start, part[0]):g} to {min(last, part[1]):zg} s"


def _reference_text(steps: Epoching, layout: Layout) -> str:
    if split_names(steps.reference) != ["average"]:
        return first_few(layout.reference)
    if len(layout.references) < 2:
        return "the average"
    return f"the average of each type ({first_few(kind for (kind,), _ in layout.references)})"


def _filter_text(low: float | None, high: float | None) -> str:
    if low and high:
        return f"band-pass filtered from {low:g} to {high:g} Hz"
    return f"{'high' if low else 'low'}-pass filtered at {low or high:g} Hz"
