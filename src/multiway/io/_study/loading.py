"""From the user's files to X, y, groups and covariates."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import split_names
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Indices
from multiway._data.copies import check_target_is_apart
from multiway._data.covariates import Columns, Covariates
from multiway._data.ids import names_people
from multiway._data.labelled import Labelling, labelled
from multiway._data.multiblock import blocks_of, split_blocks
from multiway._fitting.grouping.columns import GroupColumn, UnusedColumns
from multiway._fitting.grouping.decision import INDEPENDENT, says_none
from multiway._fitting.task import TASKS
from multiway.io._arrays.samples import LoadedSamples, channels_of, rate_of
from multiway.io._options import Options
from multiway.io._study import columns, outcomes
from multiway.io._study.dataset import PLACES, Dataset, carrying, describe_labels, ids_of
from multiway.io._study.long_flags import bins_text, proposal, refuse_unflagged
from multiway.io._study.reading import read_source
from multiway.io._study.source import Source, find_columns
from multiway.io._tables.reading import column_titles
from multiway.io._tables.table import Table, candidates, cells, take


@single_threaded_blas
def read_dataset(
    X: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None = None,
    *,
    recentre: str | None = None,
    impute: bool = False,
    shuffle: bool = False,
    seed: int = 0,
    **options: Any,
) -> Dataset:
    """Read samples with their labels, groups and covariates, as the command line does.

    Each keyword is the flag of the same name, and errors call it so: `sample_axis` is
    `--sample-axis`. A column is named in any case, or by its number from 1. NaN in X is kept,
    for `Mask` or `TensorImputer` to deal with.

    Parameters
    ----------
    X : str or path
        A file that `read_tensor` reads, a recording, a folder with an entry per sample, or a study:
        a BIDS root, a folder of recordings or a pattern. Or a long table, or a folder of them.
    labels : str or path, optional
        A table with a row per sample, or in a study per subject or file; or a recording's event
        file. By default the vectors of X, the events, and a study's table of participants.
    variable, sample_axis : optional
        As in `read_tensor`. By default, those that fit the number of labels.
    files : str, optional
        For a folder: the column that names each sample's file. By default the only one that does.
    id : str, optional
        The column of the ids that X has too, by which rows and samples are paired. By default it
        is found; "none" pairs them by position. In a long table, the column of the subjects.
    modes, values : sequence of str, optional
        For a long table: the columns that tell a subject's rows apart, and those of the
        measurements. Several of the latter are a first mode, "marker". Repeats are averaged, and
        what has no row is NaN. The other columns serve as labels if they are constant in a subject.
    bins : str or dict, optional
        Such as `"day=0,182,365"` or `{"day": [0, 182, 365]}`: each row goes to the nearest.
    select : str or dict, optional
        The part of a study to read, such as `"subject=01,02,task=p300"`.
    axes : sequence of str, optional
        For each mode NAME, NAME=VECTOR or NAME=START..STOP, each with an optional :UNIT.
    block : str, sequence of str or dict, optional
        Further measurements for a stack: "NAME=FILE", "NAME=FILE:VARIABLE", or files by name. They
        are paired by id, or else by position, and are NaN for the samples that lack them.
    events, window, segments, channels, filter, resample, reference, baseline, reject : optional
        For recordings, as in `Epocher`.
    bads, projectors : optional
        Likewise. Bad channels are by default interpolated, or else left out.
    mask : str, path or array, optional
        Of a sample's shape. Entries where it is zero or NaN become zero. To mask new samples too,
        see `Dataset.attach`.
    in_place : bool, optional
        Whether X stays in its file. By default it does from 512 MiB, if the format allows.
    target : str, int or sequence of them, optional
        The column to predict. By default one with a usual name, such as y, or the only free one.
        Several columns, or a matrix, give a regression with several targets.
    event : str, optional
        For survival, with the time as `target`: a column of 0 and 1, or one with the values that
        are events, as in "status=2".
    landmark : float, optional
        Survival counts from this time. Only samples that are followed beyond it are kept, and of a
        long table only the visits up to it.
    exposure : str, optional
        For counts: a column of positive numbers, whose logarithm is the `offset`.
    groups : str or int, optional
        The column of runs, sessions or people, or several, as in "subject,session". By default it
        is found as in `evaluate`; "none" says that the samples are unrelated.
    within : str or int, optional
        The column of subjects, or several, if each is to be scored with models of its own.
    covariates, categorical : sequence of str, optional
        Columns to adjust for. Text is categorical, and so are the numbers in `categorical`, and
        repeated whole numbers under a name such as site, centre, scanner, batch or subject.
    classes : sequence, optional
        Keep only the samples of these classes. For grades, also their order, from the lowest.
    missing, not_missing : str, number or sequence of them, optional
        Cells that mean missing, such as -9999 or "age=99", whose samples are left out; and cells
        that only look so. `n/a`, `NaN` and `#N/A` need no option, nor does `NA` among numbers.
    recentre : str, optional
        The column of subjects or sessions that X carries for `Recentre` or `TangentSpace`.
    impute : bool, default=False
        Keep the samples that lack a covariate, for an estimator with `impute_covariates`.
    task : {"classification", "regression", "ordinal"}, optional
        By default, text and repeated whole numbers are classes.
    shuffle : bool, default=False
        Put the samples in a random order.
    seed : int, default=0
        Seeds that order.
    header, delimiter, decimal, encoding, sheet : optional
        The table's format, as in `read_table`.

    Returns
    -------
    Dataset
        Frozen, with `X`, `y`, `groups`, `within`, `covariates`, `offset`, `task`, `description`
        and `reading`.

    Raises
    ------
    ValueError
        If a file is damaged, the files do not match, or they can be read in two ways.

    Notes
    -----
    X has its samples first. It is a view if it is read in place, and a list if the samples differ
    in shape. `description` is what `fit --json` prints as "data". `axes` has the channels and the
    times, and `sfreq` their rate. `reading` has `events`, `mask`, the NIfTI `space`,
    `sample_shape`, `sample_axis` and `target`. `attach(model)` joins the mask, or the `Epocher`, to
    a model that was fitted to X, so that it takes new files as they are.

    Classes, groups and categories that differ only in case, spaces or a final period are one, in
    the commonest spelling. Genotypes such as `Aa` and letters such as `a` and `A` stay apart.

    Where a format declares no axes, a vector in the file labels a mode if it has a usual name, and
    only that mode, or two symmetric ones, have its length. The names are `ch_names`, `chanList`,
    `channels`, `times`, `time`, `freqs`, `frequencies`, `wavelengths` and `wavelength`. A sampling
    rate is taken from `sfreq`, `fsample`, `srate`, `fs` or `Fs`.

    Examples
    --------
    >>> np.save("scans.npy", np.zeros((5, 6, 4)))
    >>> np.savetxt("people.csv", ["diagnosis,age", "ill,61", "well,58", "ill,70", "well,66"], "%s")
    >>> data = read_dataset("scans.npy", "people.csv", target="diagnosis", covariates="age")
    >>> data.X.shape, data.task, list(data.covariates)
    ((4, 5, 6), 'classification', ['age'])
    """
    for name, path in (("X", X), ("labels", "" if labels is None else labels)):
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"{name} must be the path of a file; got {type(path).__name__}.")
    unknown = options.keys() - {option.name for option in fields(Options)}
    if unknown:
        raise TypeError(f"read_dataset() got an unexpected keyword argument {min(unknown)!r}")
    source = Source(x=Path(X), labels=None if labels is None else Path(labels), **options)
    data = load_dataset(
        source, shuffle_seed=seed if shuffle else None, recentre=recentre, impute=impute
    )
    samples: Any = data.X
    return replace(data, X=split_blocks(samples)) if source.block else data


def _show_options(function: Any) -> None:
    """List each option in the function's signature, for `help` and the manual."""
    signature = inspect.signature(function)
    *named, _ = signature.parameters.values()
    options = inspect.signature(Options).parameters.values()
    keywords = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    function.__signature__ = signature.replace(parameters=[*named, *keywords])


_show_options(read_dataset)


def load_dataset(source: Source, **options: Any) -> Dataset:
    """Read a source as `_load` does. If a long table fails, show the flags that it needs."""
    outcomes.check_flags(source)
    try:
        return _load(source, **options)
    except ValueError as error:
        flags = None if source.is_long else proposal(source)
        if flags is None:
            raise
        raise ValueError(f"{flags} As it stands: {error}") from None


def _load(
    source: Source,
    *,
    shuffle_seed: int | None = None,
    recentre: str | None = None,
    impute: bool = False,
    for_fit: bool = False,
    prepare: Callable[[LoadedSamples], LoadedSamples] = lambda samples: samples,
) -> Dataset:
    """Read a source. `prepare` may move or check the samples while they have the file's order."""
    source = source.with_own_labels()
    samples, table = read_source(source)
    if table is None:
        raise ValueError(f"{source.x} holds no labels; give a table of them after it.")
    if not source.is_long:
        refuse_unflagged(source, samples, table)
    # Recordings without any other column to predict have their events.
    has_events = samples.labels is not None
    takes_events = has_events and source.target is None and not source.free_columns(table)
    targets = [table.find("event")] if takes_events else source.target_columns(table)
    is_events = has_events and targets == ["event"] and "event" not in candidates(table)
    roles = (source.event_column, source.exposure, source.group_columns)
    used = [*targets, *(name for role in roles for name in find_columns(table, role))]
    needed = used + ([] if impute else source.covariate_columns(table))
    needed += find_columns(table, source.within) + find_columns(table, recentre)
    used += source.covariate_columns(table)
    if samples.is_study:
        columns.check_one_task(source, table, needed)
    present = columns.complete_rows(source, table, needed)
    as_read, table = table, take(table, present)
    task, y = columns.read_targets(source, table, targets, named=is_events)
    groups = columns.read_groups(source, table, targets)
    covariates = columns.read_covariates(source, table, targets, impute=impute)
    titles = column_titles(source.labels, targets) if source.labels and y.ndim > 1 else targets
    target = columns.EVENTS if is_events else ", ".join(titles)

    how, rows = [], np.arange(len(y))
    if split_names(source.classes):
        rows = columns.rows_of_classes(y, source, target)
        how.append(f"--classes keeps {len(rows)} of the {len(y)} samples.")
    if source.landmark is not None:
        rows = np.flatnonzero(outcomes.is_followed(source, y))
        if not len(rows):
            raise ValueError(f"--landmark: no {target} is beyond {source.landmark:g}.")
        how.append(
            f"Survival counts from {source.landmark:g}, for the {len(rows)} of {len(y)} samples "
            "that were followed beyond it."
        )
    if shuffle_seed is not None:
        rows = np.random.default_rng(shuffle_seed).permutation(rows)
        how.append(f"The samples are shuffled with seed {shuffle_seed}.")
    samples = prepare(_without_unused_gaps(samples, present[rows]) if source.is_long else samples)
    X, how = samples.X, [*samples.how, *how]
    if not np.array_equal(present[rows], np.arange(len(as_read))):
        X = [X[row] for row in present[rows]] if samples.shape is None else X[present[rows]]
        y, groups = y[rows], None if groups is None else groups[rows]
        covariates = {name: column[rows] for name, column in covariates.items()}
    table = take(table, rows)
    kind = outcomes.grades_of(source, y, target) if task == "ordinal" else TASKS[task]
    if task == "survival" and not y["event"].any():
        raise ValueError(f"--event {source.event}: none of the {len(y)} samples has the event.")
    plain_task, plain_y = kind.as_plain(y)
    outcome = titles + find_columns(table, source.event_column)
    if samples.shape is not None:
        is_fault = for_fit or source.labels == source.x
        check_target_is_apart(source.x, X, samples.axes, plain_y, outcome, refuse_copy=is_fault)
    within = columns.read_within(source, table, targets)
    # The names of the groups' columns tell a test whether the groups are people.
    of_groups = find_columns(table, source.group_columns)
    others = columns.unused_columns(source, table, [name for name in used if name not in of_groups])
    if task == "survival":
        others = {k: v for k, v in others.items() if not outcomes.restates_event(v, y["event"])}
    people = {name: ids for name, ids in samples.ids.items() if names_people(name)}
    carried = {name: ids for name, ids in people.items() if name not in table.columns}
    carried |= samples.metadata
    others |= {name: column[present[rows]] for name, column in carried.items()}
    named = None if groups is None else GroupColumn(str(source.groups), groups)
    if says_none(source.groups):
        others[INDEPENDENT] = np.ones(len(y), bool)
    elif named is None:
        named = UnusedColumns.of(others, plain_y, plain_task, within).groups()

    description: dict[str, Any] = describe_labels(y, kind, target) | {
        "targets": titles if y.ndim > 1 else None,
        "file": str(source.x),
        "labels": source.labels and str(source.labels),
        "variable": samples.variable,
        "sample_axis": samples.sample_axis,
        "sample_shape": samples.shape and list(samples.shape),
        "in_place": samples.in_place,
        "how": how,
        "groups": named and named.name,
        "n_groups": named and len(np.unique(named.labels)),
        "covariates": Covariates.read(covariates, len(y), impute=impute).levels,
    }
    of_outcome = {name: getattr(source, name) for name in ("event", "landmark", "exposure")}
    of_outcome = {name: value for name, value in of_outcome.items() if value is not None}
    description |= of_outcome
    if within is not None:
        description["within"] = ",".join(find_columns(table, source.within))
    events, epocher = source.events, samples.epocher
    if epocher is not None and is_events and not events and split_names(source.classes):
        events = epocher.events = [str(name) for name in description["classes"]]
    if isinstance(events, Mapping):
        events = [f"{old}={new}" for old, new in events.items()]
    reading = {
        **{key: description[key] for key in ("sample_shape", "sample_axis", "target", "targets")},
        "columns": targets if y.ndim > 1 else None,
        "events": split_names(events, whole=description["classes"] or ()) or None,
        "mask": samples.mask,
        "space": samples.space,
        **_beyond_axes(samples),
        "axes": split_names(source.axes, unique=False) or None,
        "study": samples.is_study,
        "missing": split_names(source.missing),
        "not_missing": split_names(source.not_missing),
        **of_outcome,
    }
    if source.is_long:
        names = {name: split_names(getattr(source, name)) for name in ("modes", "values")}
        reading["long"] = {"id": source.id, **names, "bins": bins_text(source.bins)}
        description["long_steps"] = list(samples.long_steps or ())
    X = carrying(replace(samples, X=X, metadata=others), table, recentre)
    if source.block:
        joined, sentences = source.joined(samples, as_read)
        X = labelled(joined[present[rows]], Labelling(None, others, blocks=blocks_of(joined)))
        how += sentences
        for name, block in list(split_blocks(X).items())[1:]:
            filled = np.nan_to_num(np.asarray(block))
            check_target_is_apart(
                Path(name),
                filled,
                getattr(block, "axes", None),
                plain_y,
                outcome,
                refuse_copy=for_fit,
            )
    return Dataset(
        X=X,
        y=kind.as_given(y),
        groups=None if named is None else named.labels,
        columns=others,
        within=within,
        covariates=covariates or None,
        offset=outcomes.read_offset(source, table),
        task=task,
        description=description,
        reading=reading,
        axes=samples.axes,
        epocher=epocher,
        edge_fill=samples.edge_fill,
        origins=_origins(source, samples, table, present[rows], targets),
    )


def _without_unused_gaps(samples: LoadedSamples, kept: Indices) -> LoadedSamples:
    """Let a kept sample stand in for the others, whose absent visits then need no filling."""
    rows = np.full(len(samples.X), kept[0])
    rows[kept] = kept
    return replace(samples, X=samples.X[rows])


def _beyond_axes(samples: LoadedSamples) -> dict[str, Any]:
    """Return a sampling rate or channel names that the file gives, unless X's axes carry them."""
    axes = None if samples.shape is None else samples.axes
    declared = {"sfreq": samples.sfreq, "ch_names": samples.ch_names}
    carried = {"sfreq": rate_of(axes), "ch_names": channels_of(axes)}
    return {key: value for key, value in declared.items() if value not in (None, carried[key])}


def _origins(
    source: Source, samples: LoadedSamples, table: Table, rows: Indices, targets: list[str]
) -> Columns:
    origins: Columns = {"row": rows + 1} | ids_of(source, samples, table, rows, targets)
    if source.is_long and not source.is_folder:
        origins["row"] = np.array(table.content[source.id_columns(table)[0]].rows)
    if samples.names is not None:
        origins["name"] = np.array(samples.names)[rows]
    if samples.is_study or samples.epocher:
        origins |= {name: cells(table, name) for name in PLACES if name in table.columns}
    return origins
