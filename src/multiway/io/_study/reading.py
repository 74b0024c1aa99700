"""Reading a file, a folder, recordings or a study, with a table that has a row for each sample."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import first_few, name_key
from multiway._base.progress import Progress
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes, match, taken
from multiway._data.ids import spelt
from multiway._data.labelled import timing
from multiway.io._arrays.samples import LoadedSamples, masked
from multiway.io._eeg.cutting import Cutter
from multiway.io._eeg.epocher import fitted_epocher
from multiway.io._eeg.events import read_event_table
from multiway.io._eeg.settings import Account, Layout, counted, given_flags, steps_of
from multiway.io._eeg.trials import NoEpochs
from multiway.io._formats.cells import MISSING
from multiway.io._formats.files import InputError, existing
from multiway.io._formats.recordings import is_event_file, opened, pass_on
from multiway.io._formats.stored import concatenate
from multiway.io._options import Epoching
from multiway.io._study.long_tables import read_long
from multiway.io._study.matching import described, matched, participants_file
from multiway.io._study.members import (
    ENTITIES,
    Member,
    find_members,
    is_pattern,
    one_kind,
    root_of,
    select,
)
from multiway.io._study.source import Source
from multiway.io._tables.table import Table, all_cells, joined, named_columns, take


def read_source(source: Source) -> tuple[LoadedSamples, Table | None]:
    """Return the samples, and the table of whatever is known about each."""
    if not is_pattern(source.x):
        existing(source.x)
    if source.is_long:
        _refuse_epoching(source)
        return read_long(source)
    if source.is_recording:
        if not _is_one_sample(source):
            return _read_recording(source)
        table = source.table_of_one()
        return source.load(source.x.parent, [source.x.name]), table
    members = _study_members(source)
    if members:
        return _read_study(source, members)
    _refuse_epoching(source)
    if source.select:
        raise InputError(f"--select is for a study of many files, and {source.x} is none.")
    return source.read()


def _refuse_epoching(source: Source) -> None:
    flags = given_flags(source)
    if flags:
        raise InputError(f"{source.x} is not an EEG recording: leave out {', '.join(flags)}.")


def _study_members(source: Source) -> list[Member]:
    """Return the files of a study, and none for a folder whose entries are samples as they are."""
    x, fitted = source.x, source.fitted
    members = find_members(x) if is_pattern(x) or source.is_folder else []
    has_recordings = any(member.is_recording for member in members)
    is_bids = (x / "dataset_description.json").exists() or any(
        member.name.startswith("sub-") and member.name.count("/") > 1 for member in members
    )
    is_asked = is_pattern(x) or source.select or (has_recordings and given_flags(source))
    if not members or is_bids or is_asked or (fitted and fitted.is_study):
        return members
    if source.labels is None:
        return members if not fitted and (has_recordings or participants_file(x)) else []
    if not (source.files or source.columns_of_files(source.read_table(source.labels))):
        return members
    if has_recordings and not fitted:
        warn(f"Each file of {x} is one sample. To cut them into epochs, add --events all.")
    return []


def _is_one_sample(source: Source) -> bool:
    """Tell whether a recording is as long as the samples of a model that cuts none."""
    fitted = source.fitted
    if not (fitted and fitted.shape) or fitted.is_study or given_flags(source):
        return False
    with opened(source.x, heard={}) as recording:
        return recording.is_continuous and recording.signal.n_times == fitted.shape[-1]


def _read_recording(source: Source) -> tuple[LoadedSamples, Table]:
    x, labels = source.x, source.labels
    if source.select or source.files:
        raise InputError(f"{x} is one recording, so leave out --select and --files.")
    members = described(x, find_members(x), labels)
    event_file = existing(labels) if labels is not None and is_event_file(labels) else None
    samples, (part,) = _read_epochs(source, members, event_file)
    given = None
    if labels is not None and (event_file is None or "onset" not in part.columns):
        given = (
            read_event_table(labels) if event_file else source.read_table(labels, set(part.rows))
        )
        given = take(given, _rows_of(source, part, given, range(len(given))))
    keys = given.columns if given and event_file else ()
    return samples, joined(given, _stacked(x, [part.columns]), keys)


def _read_study(source: Source, members: list[Member]) -> tuple[LoadedSamples, Table]:
    x, labels = source.x, source.labels
    members = select(x, described(x, members, labels), source.select)
    given, keys = None, tuple[str, ...]()
    if labels is not None:
        given = source.read_table(labels)
        members = [member for member in members if member.path.absolute() != labels.absolute()]
        column = source.files or next(iter(source.id_columns(given)), None)
        members, keys = matched(members, given, labels, column, is_all=not source.select)
    members = one_kind(x, members, source.select)
    of_files: Sequence[Mapping[str, Any]]
    if members[0].is_recording:
        samples, parts = _read_epochs(source, members)
        names = tuple(part.member.name for part in parts for _ in range(len(part)))
        samples, of_files = replace(samples, names=names), [part.columns for part in parts]
        rows = [r for p in parts if given for r in _rows_of(source, p, given, p.member.rows)]
    else:
        _refuse_epoching(source)
        repeated = next((member for member in members if len(member.rows) > 1), None)
        if repeated:
            raise InputError(f"{labels} has several rows for {repeated.name}. Give each file one.")
        samples = source.load(root_of(x), [member.name for member in members])
        of_files = [{name: [cell] for name, cell in each.columns.items()} for each in members]
        rows = [row for member in members for row in member.rows]
    table = joined(given and take(given, rows), _stacked(x, of_files), keys)
    return replace(samples, is_study=True), table


def _stacked(x: Path, parts: Sequence[Mapping[str, Any]]) -> Table:
    """Join the columns of each file's samples. A column that a file lacks is missing there."""
    columns: dict[str, list[str]] = {name: [] for part in parts for name in part}
    for part in parts:
        missing = [MISSING] * len(next(iter(part.values())))
        for name, column in columns.items():
            column.extend(part.get(name, missing))
    return Table(str(x), named_columns(str(x), list(columns), list(columns.values())))


@dataclass(frozen=True)
class Part:
    """What one recording says of its epochs."""

    member: Member
    columns: Mapping[str, Values]
    rows: Mapping[int, Values]
    onsets: Values | None
    """As in `Cut`."""

    def __len__(self) -> int:
        return len(self.columns["event"])

    def rows_among(self, rows: Sequence[int], table: Path | None) -> list[int]:
        """Return each epoch's row among the rows that a table has for this recording."""
        if len(rows) in self.rows:
            return [rows[place] for place in self.rows[len(rows)]]
        if len(rows) == 1:
            return [rows[0]] * len(self)
        counts = " or ".join(map(str, sorted(set(self.rows) - {len(self)})))
        raise InputError(
            f"{table} has {len(rows)} rows for {self.member.path}. Give a row for each of its "
            f"{len(self)} epochs, {f'for each of its {counts} events, ' if counts else ''}or one "
            "for the whole recording."
        )


def _rows_of(source: Source, part: Part, table: Table, rows: Sequence[int]) -> list[int]:
    """Return each epoch's row: by the ids in its metadata, or else in their order."""
    ids = {name: column for name, column in part.columns.items() if len(set(column)) > 1}
    by_place = part.rows_among(rows, source.labels)
    # The rows of dropped epochs are known by their ids too, if a column has one for each epoch.
    for title, column in ids.items():
        if title in table.columns and len(rows) > len(part) == len(set(column)):
            cells_of_rows = spelt(all_cells(table)[title][rows])
            kept = np.array(rows)[np.isin(cells_of_rows, spelt(column))].tolist()
            by_place = kept if len(kept) == len(part) else by_place
    rows = by_place
    pairing = source.pairing(ids, take(table, rows)) if len(set(rows)) > 1 else None
    return rows if pairing is None else [rows[place] for place in pairing.rows]


def _read_epochs(
    source: Source, members: Sequence[Member], event_file: Path | None = None
) -> tuple[LoadedSamples, list[Part]]:
    """Cut each recording as the model's were cut, or else as the first one is."""
    x, cutter, axes = source.x, _cutter(source), None
    is_fit, account = cutter.layout is None, cutter.account
    blocks, parts, absent, empty = list[Values](), list[Part](), list[set[str]](), list[NoEpochs]()
    heard: dict[str, list[str]] = {}
    show = len(members) > 1 and logging.getLogger("multiway").isEnabledFor(logging.INFO)
    with Progress(len(members), "Reading", show=show, unit="recording") as progress:
        for member in members:
            with opened(member.path, event_file, heard) as recording:
                try:
                    result = cutter.cut(recording)
                except NoEpochs as error:
                    empty.append(error)
                    continue
                finally:
                    progress.advance()
            if is_fit and not parts:
                cutter.origin = member.name
            columns = _with_file_columns(result.columns, member)
            parts.append(Part(member, columns, result.rows, result.onsets))
            axes = axes or result.axes
            match(axes, result.axes, parts[0].member.name, recording.name)
            blocks.append(np.array(result.values))
            absent.append(set(result.absent))
            del result, recording
    pass_on(heard)
    kept, steps, layout = cutter.leave_out_unusable(), cutter.steps, cutter.layout
    if axes is None or layout is None:
        raise empty[0]
    for reason in empty:
        warn(f"A recording is left out. {reason}")
    _check_events(x, steps, layout, account, set.intersection(*absent) if is_fit else set())
    account.check_flags(x, projectors=source.projectors, bads=source.bads)
    X, axes = concatenate(blocks)[:, kept], (taken(axes[0], kept), axes[1])
    files = f"{len(parts)} recordings of {x}" if len(members) > 1 else members[0].path
    how = f"Read {len(X)} epochs of shape {X.shape[1:]} from {files}."
    samples = LoadedSamples(
        X,
        (how, *account.sentences(steps, layout)),
        sample_axis=0,
        sfreq=layout.sfreq,
        ch_names=layout.ch_names,
        labels=np.concatenate([part.columns["event"] for part in parts]),
        axes=axes,
        epocher=fitted_epocher(steps, layout, account),
        metadata=_timeline(parts, axes),
    )
    return masked(x, samples, source.mask), parts


def _timeline(parts: Sequence[Part], axes: Axes) -> dict[str, Values]:
    """Return each epoch's recording and time, if all were cut from continuous recordings."""
    onsets = [part.onsets for part in parts if part.onsets is not None]
    if len(onsets) < len(parts):
        return {}
    names = np.repeat([part.member.name for part in parts], list(map(len, parts)))
    return {"recording": names, **timing(np.concatenate(onsets), axes[-1])}


def _cutter(source: Source) -> Cutter:
    """Check the options, and join them to those of any model."""
    steps, fitted = steps_of(source), source.fitted
    others: dict[str, object] = {"--in-place": source.in_place, "--variable": source.variable}
    others |= {"--sample-axis": source.sample_axis, "--axes": not fitted and source.axes}
    flag = next(filter(others.get, others), None)
    if flag:
        raise InputError(
            f"{source.x} holds recordings, which are read as epochs: leave out {flag}."
        )
    if source.labels is None:
        source.warn_of_table_format()
    if fitted is None:
        return Cutter(steps)
    other_events = replace(fitted.epoching, events=steps.events, segments=None)
    return Cutter(other_events if steps.events else fitted.epoching, fitted.layout, scale=False)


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
