"""The epochs of one recording or of many, read one at a time so that memory holds only epochs."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from multiway._base.names import first_few
from multiway._base.progress import Progress
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes, match
from multiway.io._eeg.account import Account, counted
from multiway.io._eeg.cutting import cut
from multiway.io._eeg.settings import Layout, describe_steps
from multiway.io._eeg.trials import NoEpochs
from multiway.io._formats.cells import name_key
from multiway.io._formats.files import InputError
from multiway.io._formats.recordings import opened
from multiway.io._options import Epoching
from multiway.io._study.members import ENTITIES, Member


@dataclass(frozen=True)
class Part:
    """What one recording says of its epochs."""

    member: Member
    columns: Mapping[str, Values]
    rows: Mapping[int, Values]
    """As in `Cut`."""

    def __len__(self) -> int:
        return len(self.columns["event"])


@dataclass(frozen=True)
class Epochs:
    X: Values
    axes: Axes
    layout: Layout
    parts: list[Part]
    how: tuple[str, ...]
    account: Account


def read_epochs(
    x: Path,
    members: Sequence[Member],
    steps: Epoching,
    layout: Layout | None = None,
    event_file: Path | None = None,
    *,
    scale: bool = True,
) -> Epochs:
    """Cut each recording as a model's `layout` says, or else as the first one is cut.

    Without `scale`, each type of channel stays in its own unit.
    """
    account, is_fit = Account(), layout is None
    ours, axes = "the model", None
    blocks, parts, absent, empty = list[Values](), list[Part](), list[set[str]](), list[NoEpochs]()
    show = len(members) > 1 and logging.getLogger("multiway").isEnabledFor(logging.INFO)
    with Progress(len(members), "Reading", show=show, unit="recording") as progress:
        for member in members:
            with opened(member.path, event_file) as recording:
                rate = recording.signal.info["sfreq"]
                try:
                    result = cut(recording, steps, layout, account, ours)
                except NoEpochs as error:
                    empty.append(error)
                    continue
                finally:
                    progress.advance()
            if layout is None:
                ours = member.name
            if layout is None and not scale:
                result = replace(result, layout=replace(result.layout, scales=None))
            axes, layout = axes or result.axes, result.layout
            match(axes, result.axes, (parts[0].member if parts else member).name, recording.name)
            if not np.isclose(rate, layout.sfreq):
                account.name("Resampled from", [f"{rate:g} Hz"])
            blocks.append(np.array(result.values))
            parts.append(Part(member, _with_file_columns(result.columns, member), result.rows))
            absent.append(set(result.absent))
            del result, recording
    if axes is None or layout is None:
        raise empty[0]
    for reason in empty:
        warn(f"A recording is left out. {reason}")
    _check_events(x, steps, layout, account, set.intersection(*absent) if is_fit else set())
    n_epochs = sum(map(len, parts))
    source = f"{len(parts)} recordings of {x}" if len(members) > 1 else str(members[0].path)
    how = f"Read {n_epochs} epochs of shape {blocks[0].shape[1:]} from {source}."
    notes = (how, *describe_steps(steps, layout), *account.sentences())
    return Epochs(_joined(blocks), axes, layout, parts, notes, account)


def _with_file_columns(columns: Mapping[str, Values], member: Member) -> dict[str, Values]:
    """Add what is known of the whole file. A column of the trials keeps its name."""
    n_epochs, joined = len(columns["event"]), dict(columns)
    by_key = {name_key(name): name for name in columns}
    for name, cell in member.columns.items():
        same = by_key.get(name_key(name))
        if same is not None:
            # A constant subject or run in the metadata may be a script's default: the name wins.
            if name in ENTITIES and len(set(joined[same])) == 1:
                del joined[same]
            else:
                name = f"{name} (of the file)"
        joined[name] = np.full(n_epochs, cell, object)
    return joined


def _check_events(
    x: Path, steps: Epoching, layout: Layout, account: Account, absent: set[str]
) -> None:
    if absent:
        raise InputError(
            f"{x} has no event named {first_few(sorted(absent))}. Choose events (--events) from "
            f"{counted(account.events)}."
        )
    names = Counter(name for name, _ in account.classes)
    name = next((name for name in sorted(names) if names[name] > 1), None)
    if name:
        given = sorted(label for event, label in account.classes if event == name)
        raise InputError(
            f"The recordings of {x} number their events differently, so {name} would get the "
            f"classes {first_few(given)}. Give events (--events) by name, not by code."
        )
    lost = set(account.other_events) & set(layout.conditions)
    if lost and not steps.events:
        warn(
            f"Some recordings mark {first_few(sorted(lost))} only once, which was taken for a "
            "remark. Name the classes with --events to keep every trial."
        )


def _joined(blocks: list[Values]) -> Values:
    """Concatenate, emptying the list on the way so that nothing is held twice."""
    if len(blocks) == 1:
        return blocks[0]
    X = np.empty((sum(map(len, blocks)), *blocks[0].shape[1:]))
    stop = len(X)
    while blocks:
        start = stop - len(blocks[-1])
        X[start:stop], stop = blocks.pop(), start
    return X


def rows_for(part: Part, n_rows: int, table: Path) -> Values:
    """Return each epoch's row among the rows that a table has for its recording."""
    if n_rows in part.rows:
        return part.rows[n_rows]
    if n_rows == 1:
        return np.zeros(len(part), int)
    counts = " or ".join(map(str, sorted(set(part.rows) - {len(part)})))
    raise InputError(
        f"{table} has {n_rows} rows for {part.member.path}. Give a row for each of its "
        f"{len(part)} epochs, {f'for each of its {counts} events, ' if counts else ''}or one for "
        "the whole recording."
    )
