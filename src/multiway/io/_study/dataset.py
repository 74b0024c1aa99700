"""From the user's files to X, y, groups and covariates."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multiway._base.names import split_names
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Indices, Values
from multiway._data.axes import Axes
from multiway._data.copies import check_target_is_apart
from multiway._data.covariates import Columns, find_levels
from multiway._data.ids import names_people, sample_ids
from multiway._data.labelled import Labelling, labelled
from multiway._data.multiblock import blocks_of, split_blocks
from multiway._data.samples import Samples
from multiway._estimators.pipelines import prefixed
from multiway._fitting.grouping.columns import GroupColumn, UnusedColumns
from multiway._fitting.grouping.decision import INDEPENDENT, says_none
from multiway._fitting.task import TASKS
from multiway.io._arrays.samples import LoadedSamples, channels_of, rate_of
from multiway.io._eeg.epocher import Epocher
from multiway.io._options import Options
from multiway.io._study import columns
from multiway.io._study.reading import read_source
from multiway.io._study.source import Source, find_columns
from multiway.io._tables.reading import column_titles
from multiway.io._tables.table import Table, all_cells, candidates, cells, take
from multiway.preprocessing._mask import with_mask

PLACES = ("subject", "session", "run", "onset")
"""The columns that tell where a study's sample comes from."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """Samples and their labels, ready for `fit(X, y, groups=groups, covariates=covariates)`.

    Attributes
    ----------
    X : ndarray of shape (n_samples, n_0, ...)
        It carries its axes to whatever is fitted to it, and is zero outside the mask. If it is read
        in place, a view that the estimators read in blocks and `np.asarray` loads. A list if the
        samples differ in shape. With `block`, a dict of arrays, in which the first file is "X".
    y : ndarray of shape (n_samples,) or (n_samples, n_targets)
    groups : ndarray of shape (n_samples,), or None
        The column that was named, or else the one that was found.
    columns : dict of ndarray
        The table's unused columns whose values repeat, and the times of epochs. X carries them too,
        so that `evaluate` finds in them what the command line does.
    within : ndarray of shape (n_samples,), or None
        Each sample's subject, as `evaluate` takes it.
    covariates : dict of ndarray, or None
        Numbers, or text for a categorical column.
    task : {"classification", "regression"}
    description : dict
        What was read, and under "how", in sentences.
    reading : dict
        What a model needs to read new samples alike, such as "sample_shape", "sample_axis",
        "target", "events", "mask" and "space"; None where one does not apply. It has "sfreq" or
        "ch_names" only if the file gives them and `axes` cannot.
    axes : tuple of Axis, or None
        What each mode of a sample means.
    epocher : Epocher or None
        The fitted step that made X of recordings.
    origins : dict of ndarray
        Where each sample is from, whatever was shuffled or left out: its "row" among those read,
        from 1; its "id"; the "name" of its file; and in a study its "subject", "session", "run"
        and "onset".
    edge_fill : ndarray of shape (n_0, ...), or None
        As in `Mask`, which `attach` gives it to.
    """

    X: Values | Samples | list[Values] | dict[str, Values]
    y: Values
    groups: Values | None = None
    within: Values | None = None
    covariates: Columns | None = None
    task: str
    description: dict[str, Any]
    reading: dict[str, Any]
    axes: Axes | None = None
    epocher: Epocher | None = None
    origins: Columns = field(default_factory=dict)
    columns: Columns = field(default_factory=dict)
    edge_fill: Values | None = None

    @property
    def sfreq(self) -> float | None:
        """The sampling rate in Hz, if the file or the times of the last mode tell it."""
        return self.reading.get("sfreq") or rate_of(self.axes)

    def attach(self, model: BaseEstimator) -> BaseEstimator:
        """Put the epoching and the mask in front of a model that was fitted to X.

        The result treats new samples as these were treated, and takes whole recordings.
        """
        mask = self.reading.get("mask")
        if mask is not None:
            model = with_mask(model, mask, self.axes, self.edge_fill)
        return model if self.epocher is None else prefixed(self.epocher, model)

    def __repr__(self) -> str:
        shape = self.description["sample_shape"]
        samples = f"{len(self.y)} samples of {f'shape {tuple(shape)}' if shape else 'many shapes'}"
        return f"<Dataset of {samples}: {self.task} of {self.description['target']}>"


@single_threaded_blas
def read_dataset(
    X: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None = None,
    *,
    recentre: str | None = None,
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
        a BIDS root, a folder of recordings or a pattern.
    labels : str or path, optional
        A table with a row per sample, or in a study per subject or file; or a recording's event
        file. By default the vectors of X, the events, and a study's table of participants.
    variable, sample_axis : optional
        As in `read_tensor`. By default, those that fit the number of labels.
    files : str, optional
        For a folder: the column that names each sample's file. By default the only one that does.
    id : str, optional
        The column of the ids that X has too, by which rows and samples are paired. By default it
        is found; "none" pairs them by position.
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
    groups : str or int, optional
        The column of runs, sessions or people, or several, as in "subject,session". By default it
        is found as in `evaluate`; "none" says that the samples are unrelated.
    within : str or int, optional
        The column of subjects, or several, if each is to be scored with models of its own.
    covariates, categorical : sequence of str, optional
        Columns to adjust for. Text is categorical, and so are the numbers in `categorical`, and
        repeated whole numbers under a name such as site, centre, scanner, batch or subject.
    classes : sequence, optional
        Keep only the samples of these classes.
    missing, not_missing : str, number or sequence of them, optional
        Cells that mean missing, such as -9999 or "age=99", whose samples are left out; and cells
        that only look so. `n/a`, `NaN` and `#N/A` need no option, nor does `NA` among numbers.
    recentre : str, optional
        The column of subjects or sessions that X carries for `TangentSpace(recentre=...)`.
    task : {"classification", "regression"}, optional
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
        Frozen, with `X`, `y`, `groups`, `within`, `covariates`, `task`, `description` and
        `reading`.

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
    data = load_dataset(source, shuffle_seed=seed if shuffle else None, recentre=recentre)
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


def load_dataset(
    source: Source,
    *,
    shuffle_seed: int | None = None,
    recentre: str | None = None,
    for_fit: bool = False,
    prepare: Callable[[LoadedSamples], LoadedSamples] = lambda samples: samples,
) -> Dataset:
    """Read a source. `prepare` may move or check the samples while they have the file's order."""
    source = source.with_own_labels()
    samples, table = read_source(source)
    if table is None:
        raise ValueError(f"{source.x} holds no labels; give a table of them after it.")
    # Recordings without any other column to predict have their events.
    has_events = samples.labels is not None
    takes_events = has_events and source.target is None and not source.free_columns(table)
    targets = [table.find("event")] if takes_events else source.target_columns(table)
    is_events = has_events and targets == ["event"] and "event" not in candidates(table)
    used = [*targets, *find_columns(table, source.group_columns), *source.covariate_columns(table)]
    needed = used + find_columns(table, source.within) + find_columns(table, recentre)
    if samples.is_study:
        columns.check_one_task(source, table, needed)
    present = columns.complete_rows(source, table, needed)
    as_read, table = table, take(table, present)
    task, y = columns.read_targets(source, table, targets, named=is_events)
    groups = columns.read_groups(source, table, targets)
    covariates = columns.read_covariates(source, table, targets)
    titles = column_titles(source.labels, targets) if source.labels and y.ndim > 1 else targets
    target = columns.EVENTS if is_events else ", ".join(titles)
    samples = prepare(samples)

    X, how, rows = samples.X, list(samples.how), np.arange(len(y))
    if split_names(source.classes):
        rows = columns.rows_of_classes(y, source, target)
        how.append(f"--classes keeps {len(rows)} of the {len(y)} samples.")
    if shuffle_seed is not None:
        rows = np.random.default_rng(shuffle_seed).permutation(rows)
        how.append(f"The samples are shuffled with seed {shuffle_seed}.")
    if not np.array_equal(present[rows], np.arange(len(as_read))):
        X = [X[row] for row in present[rows]] if samples.shape is None else X[present[rows]]
        y, groups = y[rows], None if groups is None else groups[rows]
        covariates = {name: column[rows] for name, column in covariates.items()}
    table = take(table, rows)
    if samples.shape is not None:
        is_fault = for_fit or source.labels == source.x
        check_target_is_apart(source.x, X, samples.axes, y, titles, refuse_copy=is_fault)
    within = columns.read_within(source, table, targets)
    others = columns.unused_columns(source, table, used)
    people = {name: ids for name, ids in samples.ids.items() if names_people(name)}
    carried = {name: ids for name, ids in people.items() if name not in table.columns}
    carried |= samples.metadata
    others |= {name: column[present[rows]] for name, column in carried.items()}
    named = None if groups is None else GroupColumn(str(source.groups), groups)
    if says_none(source.groups):
        others[INDEPENDENT] = np.ones(len(y), bool)
    elif named is None:
        named = UnusedColumns.of(others, y, TASKS[task], within).groups()

    description: dict[str, Any] = describe_labels(y, task, target) | {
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
        "covariates": find_levels(covariates),
    }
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
    }
    X = carrying(replace(samples, X=X, metadata=others), table, recentre)
    if source.block:
        joined, sentences = source.joined(samples, as_read)
        X = labelled(joined[present[rows]], Labelling(None, others, blocks=blocks_of(joined)))
        how += sentences
        for name, block in list(split_blocks(X).items())[1:]:
            filled = np.nan_to_num(np.asarray(block))
            check_target_is_apart(
                Path(name), filled, getattr(block, "axes", None), y, titles, refuse_copy=for_fit
            )
    return Dataset(
        X=X,
        y=y,
        groups=None if named is None else named.labels,
        columns=others,
        within=within,
        covariates=covariates or None,
        task=task,
        description=description,
        reading=reading,
        axes=samples.axes,
        epocher=epocher,
        edge_fill=samples.edge_fill,
        origins=_origins(source, samples, table, present[rows], targets),
    )


def _beyond_axes(samples: LoadedSamples) -> dict[str, Any]:
    """Return a sampling rate or channel names that the file gives, unless X's axes carry them."""
    axes = None if samples.shape is None else samples.axes
    declared = {"sfreq": samples.sfreq, "ch_names": samples.ch_names}
    carried = {"sfreq": rate_of(axes), "ch_names": channels_of(axes)}
    return {key: value for key, value in declared.items() if value not in (None, carried[key])}


def ids_of(
    source: Source,
    samples: LoadedSamples,
    table: Table | None,
    rows: Indices,
    skip: Collection[str],
) -> Columns:
    """Return a column "id" for these rows of the samples, if they or their table have ids."""
    if samples.is_study:
        return {}
    known = {name: ids[rows] for name, ids in samples.ids.items()}
    if table is not None:
        chosen = source.id_columns(table)
        if chosen:
            return {"id": columns.read_ids(table, chosen)}
        known = all_cells(table) | {k: ids for k, ids in known.items() if k not in table.columns}
    if samples.names is not None:
        known = {name: ids for name, ids in known.items() if names_people(name)}
    ids = sample_ids({name: ids for name, ids in known.items() if name not in skip})
    return {} if ids is None else {"id": ids}


def _origins(
    source: Source, samples: LoadedSamples, table: Table, rows: Indices, targets: list[str]
) -> Columns:
    origins: Columns = {"row": rows + 1} | ids_of(source, samples, table, rows, targets)
    if samples.names is not None:
        origins["name"] = np.array(samples.names)[rows]
    if samples.is_study or samples.epocher:
        origins |= {name: cells(table, name) for name in PLACES if name in table.columns}
    return origins


def carrying(samples: LoadedSamples, table: Table | None, recentre: str | None) -> Any:
    """Return X with its axes, its metadata, and the column that tells which share a centre."""
    centres = {recentre: columns.read_centres(table, recentre)} if recentre and table else {}
    X, sfreq = samples.X, None if rate_of(samples.axes) else samples.sfreq
    labelling = Labelling(samples.axes, {**samples.metadata, **centres}, sfreq=sfreq)
    if samples.shape is None:
        return X
    return X.labelled(labelling) if isinstance(X, Samples) else labelled(X, labelling)


def describe_labels(y: Values, task: str, target: str) -> dict[str, Any]:
    """Return the part of a description that follows from y."""
    labels, counts = np.unique(y, return_counts=True)
    classes = dict(zip(map(str, labels), counts.tolist(), strict=True))
    return {
        "n_samples": len(y),
        "task": task,
        "target": target,
        "classes": classes if task == "classification" else None,
        "range": [float(y.min()), float(y.max())] if task == "regression" else None,
    }
