"""What a model file keeps of its samples and people, and how a later score uses that."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from multiway._base.names import name_key, split_names
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.ids import names_people
from multiway._data.multiblock import LONE, blocks_of, split_blocks
from multiway._report.record import DataSummary, Record
from multiway._workflow.saved import SavedModel
from multiway._workflow.true_labels import Truth
from multiway.inspection import OverlapDetector
from multiway.io._study.columns import read_ids
from multiway.io._study.dataset import Dataset
from multiway.io._study.members import SUBJECT_NAMES
from multiway.io._tables.table import Table

# These count anew for each person, so the same value in another table is not the same thing.
_COUNTERS = ("session", "ses", "run", "block", "trial", "visit", "day", "fold", "repeat")


def remembered(data: Dataset) -> dict[str, Any]:
    """Return what a model file's metadata needs for `without_seen` and `count_known_groups`."""
    columns, names = _lasting_groups(data)
    X: Any = data.X
    X = split_blocks(X)[LONE] if blocks_of(X) else X
    detector = OverlapDetector().fit(X, groups=names)
    return {"overlap": data.attach(detector), "overlap_columns": columns}


def _lasting_groups(data: Dataset) -> tuple[list[str], Values | None]:
    """Return the columns that name people, or the like, and each sample's name in them."""
    subjects = data.origins.get("subject")
    if subjects is not None and len(set(subjects)) > 1:
        return ["subject"], subjects
    for key, names in ("within", data.within), ("groups", data.groups):
        columns = split_names(data.description.get(key))
        kept = [k for k, column in enumerate(columns) if _is_lasting(column)]
        if kept and names is not None:
            # `read_ids` joined the columns' values with slashes.
            rows = (str(name).split("/", len(columns) - 1) for name in names)
            joined = ["/".join(part for k, part in enumerate(row) if k in kept) for row in rows]
            return [columns[k] for k in kept], np.array(joined)
    for column, names in data.columns.items():
        # A table that numbers its rows says nothing of who they are.
        is_numbering = names.dtype.kind == "i" and len(set(names)) == len(names)
        if names_people(column) and len(set(names)) > 1 and not is_numbering:
            return [column], names
    return [], None


def _is_lasting(column: str) -> bool:
    # A column's number says nothing about another table.
    return not column.isdecimal() and _kind_of(column) not in _COUNTERS


def _kind_of(column: str) -> str:
    return name_key(column).removesuffix("_id")


def without_people(record: Record) -> Record:
    """Drop the samples' ids, and number the groups, since a column of any title may name people."""
    data, score = record.data, record.score
    columns = split_names(data.within or data.groups) if data else []
    unnamed: dict[str, Any] = {"id": None}
    if not set(map(_kind_of, columns)) <= {*_COUNTERS, "recording"}:
        unnamed |= {"name": None, "subject": None}
        if score is not None:
            numbered = [replace(row, group=f"#{k}") for k, row in enumerate(score.by_group, 1)]
            score = replace(score, by_group=numbered)
    if score is not None:
        errors = [replace(error, **unnamed) for error in score.dominant_errors]
        score = replace(score, dominant_errors=errors)
    unusual = record.unusual and [replace(sample, **unnamed) for sample in record.unusual]
    return replace(record, score=score, unusual=unusual)


def without_seen(truth: Truth, detector: Any, X: object) -> Truth:
    """Leave out the samples that the model was fitted to, unless there are no others."""
    is_seen = detector.predict(X)[truth.rows]
    if is_seen.all():
        warn(
            "The model was fitted to these samples, so this is a training score, which says "
            "nothing of new ones. `multiway fit` scores it on held-out samples, and "
            "`multiway inspect` repeats that score."
        )
        return replace(truth, is_training=True)
    if is_seen.any():
        warn(f"The score leaves out {is_seen.sum()} samples that the model was fitted to.")
    return Truth(truth.rows[~is_seen], truth.y[~is_seen], n_seen=int(is_seen.sum()))


def count_known_groups(saved: SavedModel, table: Table, truth: Truth) -> int:
    """Count the scored people, or other groups, who have other samples in the fit, and say so."""
    names = None if saved.overlap is None else _names_in(table, saved.overlap_columns)
    if names is None:
        return 0
    groups = np.unique(names[truth.rows])
    n_known = int(saved.overlap.knows_groups(groups).sum())
    if n_known:
        warn(
            f"{n_known} of the {len(groups)} values of {','.join(saved.overlap_columns)} were in "
            "the fit too. Unless they are only named alike, they are not new, and the score does "
            "not hold for new ones."
        )
    return n_known


def groups_of_test_set(table: Table, data: DataSummary | None) -> Values | None:
    """Return the groups for a score's interval: as the fit held them out, or else the people."""
    fitted = split_names(data.groups if data else None)
    lasting = list(filter(_is_lasting, fitted))
    for columns in lasting, ["subject"], fitted:
        names = _names_in(table, columns)
        if names is not None and len(set(names)) > 1:
            return names
    return None


def _names_in(table: Table, columns: list[str]) -> Values | None:
    """Return each row's name, if the table has these columns. People may be under another title."""
    known, titles = {name_key(title): title for title in table.columns}, []
    for key in map(name_key, columns):
        keys = (key, *SUBJECT_NAMES) if key in SUBJECT_NAMES else (key,)
        titles += [known[each] for each in keys if each in known and not key.isdecimal()][:1]
    if not titles or len(titles) < len(columns):
        return None
    try:
        return read_ids(table, titles)
    except ValueError:
        # An empty cell in a column that nobody asked for must not stop the predictions.
        return None
