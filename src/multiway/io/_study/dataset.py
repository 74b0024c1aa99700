"""Samples with their labels as they were read, and the columns that tell where each is from."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multiway._base.types import Floats, Indices, Values
from multiway._data.axes import Axes
from multiway._data.covariates import Columns
from multiway._data.ids import names_people, sample_ids
from multiway._data.labelled import Labelling, labelled
from multiway._data.samples import Samples
from multiway._estimators.pipelines import prefixed
from multiway._fitting.task import TASKS, Task
from multiway.io._arrays.samples import LoadedSamples, rate_of
from multiway.io._eeg.epocher import Epocher
from multiway.io._study import columns
from multiway.io._study.source import Source
from multiway.io._tables.table import Table, all_cells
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
        For survival, with the fields "event" and "time"; for grades in the order of `classes`, an
        ordered `pandas.Categorical`.
    groups : ndarray of shape (n_samples,), or None
        The column that was named, or else the one that was found.
    columns : dict of ndarray
        The table's unused columns whose values repeat, and the times of epochs. X carries them too,
        so that `evaluate` finds in them what the command line does.
    within : ndarray of shape (n_samples,), or None
        Each sample's subject, as `evaluate` takes it.
    covariates : dict of ndarray, or None
        Numbers, or text for a categorical column. With `impute`, a gap is NaN or None.
    offset : ndarray of shape (n_samples,), or None
        The logarithm of the exposure.
    task : {"classification", "regression", "ordinal", "survival"}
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
        from 1, or a long table's first for it; its "id"; the "name" of its file; and in a study its
        "subject", "session", "run" and "onset".
    edge_fill : ndarray of shape (n_0, ...), or None
        As in `Mask`, which `attach` gives it to.
    """

    X: Values | Samples | list[Values] | dict[str, Values]
    y: Values
    groups: Values | None = None
    within: Values | None = None
    covariates: Columns | None = None
    offset: Floats | None = None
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


def checked_targets(data: Dataset) -> tuple[Task, Values]:
    """Return the task, and y as a plain array."""
    task = TASKS[data.task]
    return task.for_targets(data.y), task.as_array(data.y)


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


def carrying(samples: LoadedSamples, table: Table | None, recentre: str | None) -> Any:
    """Return X with its axes, its metadata, and the column that tells which share a centre."""
    centres = {recentre: columns.read_centres(table, recentre)} if recentre and table else {}
    X, sfreq = samples.X, None if rate_of(samples.axes) else samples.sfreq
    labelling = Labelling(samples.axes, {**samples.metadata, **centres}, sfreq=sfreq)
    if samples.shape is None:
        return X
    return X.labelled(labelling) if isinstance(X, Samples) else labelled(X, labelling)


def describe_labels(y: Values, task: Task, target: str) -> dict[str, Any]:
    """Return the part of a description that follows from y."""
    facts: dict[str, Any] = {
        "n_samples": len(y),
        "task": task.name,
        "target": target,
        "classes": None,
    }
    classes = task.classes(y)
    if classes is not None:
        return facts | {"classes": {str(c): int(np.sum(y == c)) for c in classes}, "range": None}
    numbers = y if task.is_numeric else y["time"]
    facts["range"] = [float(numbers.min()), float(numbers.max())]
    return facts if task.is_numeric else facts | {"n_events": int(y["event"].sum())}
