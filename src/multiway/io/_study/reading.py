"""Reading recordings, or a study of many files, with a table that has a row for each sample."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from multiway._base.warnings import warn
from multiway.io._arrays.samples import LoadedSamples, masked
from multiway.io._eeg.epocher import fitted_epocher
from multiway.io._eeg.events import read_event_table
from multiway.io._eeg.settings import given_flags, steps_of
from multiway.io._formats.files import InputError, existing
from multiway.io._formats.recordings import is_event_file, opened
from multiway.io._study.epochs import Epochs, read_epochs, rows_for
from multiway.io._study.matching import Match, matched, stacked_table, with_participants
from multiway.io._study.members import (
    Member,
    find_members,
    is_pattern,
    one_kind,
    participants_file,
    root_of,
    select,
    with_name_columns,
)
from multiway.io._study.source import Source
from multiway.io._tables.reading import read_labels
from multiway.io._tables.table import Table, joined, take


def read_source(source: Source) -> tuple[LoadedSamples, Table | None]:
    """Return the samples, and the table of whatever is known about each."""
    if not is_pattern(source.x):
        existing(source.x)
    if source.is_recording:
        return _read_whole(source) if _is_one_sample(source) else _read_recording(source)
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
    with opened(source.x) as recording:
        return recording.is_continuous and recording.signal.n_times == fitted.shape[-1]


def _read_whole(source: Source) -> tuple[LoadedSamples, Table | None]:
    table = None if source.labels is None else source.read_table(source.labels, {1})
    if table is not None and len(table) != 1:
        raise InputError(f"{source.x} is one sample, but {source.labels} has {len(table)} rows.")
    return source.load(source.x.parent, [source.x.name]), table


def _read_recording(source: Source) -> tuple[LoadedSamples, Table]:
    x, labels = source.x, source.labels
    if source.select or source.files:
        raise InputError(f"{x} is one recording, so leave out --select and --files.")
    members = _with_columns(source, find_members(x))
    event_file = existing(labels) if labels is not None and is_event_file(labels) else None
    # A single file has no others whose channels it must match, so it can keep its bad ones.
    samples, epochs = _read_epochs(source, members, "keep", event_file)
    (part,) = epochs.parts
    of_files, given = stacked_table(x, [part.columns]), None
    if labels is not None and (event_file is None or "onset" not in part.columns):
        if event_file:
            given = read_event_table(labels)
        else:
            given = source.read_table(labels, set(part.rows))
        given = take(given, rows_for(part, len(given), labels))
    return samples, joined(given, of_files, given.columns if given and event_file else ())


def _read_study(source: Source, members: list[Member]) -> tuple[LoadedSamples, Table]:
    x, labels = source.x, source.labels
    members = select(x, _with_columns(source, members), source.select)
    given, match = None, Match((), [])
    if labels is not None:
        given = source.read_table(labels)
        members = [member for member in members if member.path.absolute() != labels.absolute()]
        members, match = matched(members, given, labels, source.files, is_all=not source.select)
    rows_of = {member.name: rows for member, rows in zip(members, match.rows, strict=False)}
    members = one_kind(x, members)
    if members[0].is_recording:
        samples, epochs = _read_epochs(source, members, "interpolate")
        names = [part.member.name for part in epochs.parts for _ in range(len(part))]
        samples = replace(samples, names=tuple(names))
        of_files = stacked_table(x, [part.columns for part in epochs.parts])
        if given is not None and labels is not None:
            blocks = ((np.array(rows_of[part.member.name]), part) for part in epochs.parts)
            rows = [block[rows_for(part, len(block), labels)] for block, part in blocks]
            given = take(given, np.concatenate(rows))
    else:
        _refuse_epoching(source)
        repeated = next((m for m in members if len(rows_of.get(m.name, ())) > 1), None)
        if repeated:
            raise InputError(f"{labels} has several rows for {repeated.name}. Give each file one.")
        samples = source.load(root_of(x), [member.name for member in members])
        columns = [{k: np.array([cell], object) for k, cell in m.columns.items()} for m in members]
        of_files = stacked_table(x, columns)
        given = given and take(given, [rows_of[member.name][0] for member in members])
    return replace(samples, is_study=True), joined(given, of_files, match.keys)


def _with_columns(source: Source, members: list[Member]) -> list[Member]:
    """Add what is known of each file from its name, and from the table of participants."""
    members, path = list(map(with_name_columns, members)), participants_file(source.x)
    if path is None or (source.labels is not None and path.samefile(existing(source.labels))):
        return members
    return with_participants(members, read_labels(path, header=True), path)


def _read_epochs(
    source: Source,
    members: list[Member],
    bads: Literal["keep", "interpolate"],
    event_file: Path | None = None,
) -> tuple[LoadedSamples, Epochs]:
    x, steps, fitted = source.x, steps_of(source), source.fitted
    others: dict[str, object] = {"--in-place": source.in_place, "--variable": source.variable}
    others |= {"--sample-axis": source.sample_axis, "--axes": not fitted and source.axes}
    flag = next((flag for flag, value in others.items() if value), None)
    if flag:
        raise InputError(f"{x} holds recordings, which are read as epochs: leave out {flag}.")
    if source.labels is None:
        source.warn_of_table_format()
    if fitted is None:
        steps = replace(steps, bads=steps.bads or bads)
    elif steps.events:
        steps = replace(fitted.epoching, events=steps.events, segments=None)
    else:
        steps = fitted.epoching
    epochs = read_epochs(
        x, members, steps, fitted.layout if fitted else None, event_file, scale=not fitted
    )
    epochs.account.check_flags(x, projectors=source.projectors, bads=source.bads)
    samples = LoadedSamples(
        epochs.X,
        epochs.how,
        sample_axis=0,
        sfreq=epochs.layout.sfreq,
        ch_names=epochs.layout.ch_names,
        labels=np.concatenate([part.columns["event"] for part in epochs.parts]),
        axes=epochs.axes,
        epocher=fitted_epocher(steps, epochs.layout),
    )
    return masked(x, samples, source.mask), epochs
