"""The user's files: reading the samples together with the table that has a row for each."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from multiway._base.names import Names, first_few, split_names
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes
from multiway._data.covariates import Columns
from multiway._data.ids import Pairing, Side, holds_ids, names_ids, names_people, pair_by_id, spelt
from multiway._data.labelled import Block
from multiway._fitting.grouping.decision import says_none
from multiway.io._arrays.choosing import Hints
from multiway.io._arrays.folders import find_entries
from multiway.io._arrays.samples import TARGET_NAMES, LoadedSamples, ids_along, load_samples
from multiway.io._eeg.settings import Layout, check_steps
from multiway.io._formats.files import InputError, is_folder, suffix, without_suffix
from multiway.io._formats.recordings import is_recording_file
from multiway.io._formats.variables import open_variables
from multiway.io._options import Epoching, Options, TableOptions
from multiway.io._study.blocks import block_files, ids_of_files, with_blocks
from multiway.io._study.members import is_pattern
from multiway.io._tables.reading import holds_vectors, read_labels
from multiway.io._tables.table import (
    Table,
    all_cells,
    candidates,
    cells,
    matrix_columns,
    matrix_of,
    take,
)


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """How a model's own samples were read, which is how new ones are."""

    shape: tuple[int | None, ...] | None = None
    axes: Axes | None = None
    epoching: Epoching = field(default_factory=Epoching)
    layout: Layout | None = None
    is_study: bool = False
    unscaled: bool = False
    """As in `Hints`."""


@dataclass(kw_only=True, eq=False)
class Source(Options):
    """The files, and how to read them."""

    x: Path
    labels: Path | None = None
    labels_given: bool = True
    """False once the vectors of X stand in for a table."""
    fitted: Fitted | None = None

    def __post_init__(self) -> None:
        check_steps(self)

    @property
    def paths(self) -> list[Path]:
        blocks = [file.path for file in block_files(self.block).values()]
        return [
            path for path in (self.x, self.labels, self.mask, *blocks) if isinstance(path, Path)
        ]

    def joined(
        self,
        samples: LoadedSamples,
        table: Table | None,
        fitted: Mapping[str, Block] | None = None,
    ) -> tuple[Values, list[str]]:
        """Return all the samples that were read with their further blocks, and say how."""
        if samples.epocher is not None or samples.mask is not None:
            raise ValueError(
                "--block needs X as an array, with no mask and no recordings to cut. Save what "
                "multiway.io.read_dataset gives of them, and fit that."
            )
        columns = dict(samples.ids) | ({} if table is None else all_cells(table))
        if samples.names is not None:
            columns = {"file": ids_of_files(samples.names)["file"]} | columns
        known = Side(str(self.labels if table and self.labels else self.x), columns)
        return with_blocks(
            samples, known, self.block, by_position=says_none(self.id), fitted=fitted or {}
        )

    @property
    def is_folder(self) -> bool:
        return is_folder(self.x)

    @property
    def is_recording(self) -> bool:
        return is_recording_file(self.x) and not is_pattern(self.x)

    @property
    def is_long(self) -> bool:
        return bool(self.modes or self.values or self.bins)

    def with_own_labels(self) -> Source:
        """Without a table, take the labels from X if its format can hold them."""
        if (
            self.labels
            or not holds_vectors(self.x)
            or suffix(self.x) == ".npy"
            or is_pattern(self.x)
        ):
            return self
        return replace(self, labels=self.x, labels_given=False)

    def read(self) -> tuple[LoadedSamples, Table | None]:
        """Return the samples of one file or one plain folder, and the table."""
        if self.labels is None:
            if self.files:
                raise ValueError("--files names a column of LABELS; give that table after X.")
            self.warn_of_table_format()
            return self.load(self.x), None
        ids = self._ids_by_count()
        table, names = self.read_table(self.labels, set(ids)), None
        if self.is_folder or self.files:
            column = self.files_column(table)
            table, names = replace(table, about_files=[column]), table.text(column).tolist()
        elif not self.labels.samefile(self.x):
            table = self._in_order_of_samples(table, ids)
        try:
            return self.load(self.x, names, len(table)), table
        except ValueError as error:
            if len(table) in ids or names:
                raise
            raise ValueError(f"{self.labels} has {len(table)} rows. {error}") from None

    def _in_order_of_samples(self, table: Table, ids: Mapping[int, Columns]) -> Table:
        """Pair by the ids along an axis. A longer one may have several samples of each person."""
        likely = list(ids.values())
        if len(table) in ids:
            longer = (ids[n] for n in ids if n > len(table) and any(map(names_people, ids[n])))
            likely = [ids[len(table)], *longer]
        pairing = next(filter(None, (self.pairing(columns, table) for columns in likely)), None)
        if pairing is None and self.id_columns(table) and any(likely):
            raise ValueError(f"--id: {self.x} has none of the ids in {self.id}.")
        if pairing is None:
            return table
        keys = list(filter(names_ids, pairing.titles))
        return replace(take(table, pairing.rows), about_files=keys)

    def pairing(self, ids: Columns, table: Table) -> Pairing | None:
        """Find each sample's row, if the samples and the table both have ids."""
        if says_none(self.id):
            return None
        sides = Side(str(self.x), ids), Side(str(self.labels), all_cells(table))
        return pair_by_id(*sides, "add --id none", self.id_columns(table))

    def id_columns(self, table: Table) -> list[str]:
        return [] if says_none(self.id) else find_columns(table, self.id)

    def load(
        self, path: Path, names: list[str] | None = None, n_samples: int | None = None
    ) -> LoadedSamples:
        fitted = self.fitted or Fitted()
        return load_samples(
            path,
            variable=self.variable,
            sample_axis=self.sample_axis,
            n_samples=n_samples,
            sample_shape=fitted.shape,
            names=names,
            mask=self.mask,
            in_place=self.in_place,
            axes=self.axes,
            fitted=fitted.axes,
            unscaled=fitted.unscaled,
        )

    def files_column(self, table: Table) -> str:
        """Return the column that names the samples of a folder, whose order is never trusted."""
        columns = find_columns(table, self.files) or self.id_columns(table)
        columns = columns or self.columns_of_files(table)
        if not columns:
            columns = [
                name
                for name, ids in all_cells(table).items()
                if holds_ids(name, ids)
                and 2 * sum(map(bool, find_entries(self.x, list(set(ids)))[1])) > len(table)
            ]
            columns = list(filter(names_people, columns)) or columns
        if len(columns) != 1:
            raise ValueError(
                f"{self.x} is a folder, so a column of {self.labels} must name each sample's file. "
                f"Choose it with --files from {first_few(table.columns, 12)}."
            )
        return columns[0]

    def columns_of_files(self, table: Table) -> list[str]:
        """Return the columns in which most cells name an entry of the folder."""
        if not self.is_folder:
            return []
        names = [entry.name for entry in self.x.iterdir()]
        present = set(spelt([*names, *map(without_suffix, names)]))

        def names_files(column: str) -> bool:
            ids = set(spelt(cells(table, column))) - {""}
            # Unlike `Path.exists`, this does not fail on a remark that is too long for a name.
            return 2 * sum(c in present or os.path.exists(self.x / c) for c in ids) > len(table)

        return list(filter(names_files, table.columns))

    @property
    def group_columns(self) -> Names:
        return None if says_none(self.groups) else self.groups

    def covariate_columns(self, table: Table) -> list[str]:
        """Return the columns of the covariates, in the order in which they were named."""
        named = _with_matrices(table, self.covariates) + find_columns(table, self.categorical)
        return list(dict.fromkeys(named))

    @property
    def event_column(self) -> str | None:
        return self.event and self.event.partition("=")[0].strip()

    @property
    def sample_columns(self) -> list[str]:
        """The names, as typed, of all the columns that must have one value for each sample."""
        outcome = (self.target, self.event_column, self.exposure)
        design = (self.group_columns, self.within, self.covariates, self.categorical)
        return list(chain.from_iterable(map(_spellings, (*outcome, *design))))

    def free_columns(self, table: Table) -> list[str]:
        """Return the columns that are not the groups, the subjects, the files or covariates."""
        roles = (self.group_columns, self.within, self.event_column, self.exposure)
        taken = {name for role in roles for name in find_columns(table, role)}
        taken.update(self.id_columns(table), self.covariate_columns(table))
        return [name for name in candidates(table) if name not in taken]

    def target_columns(self, table: Table) -> list[str]:
        """Return the columns that were named, or else the only likely one. A matrix has several."""
        if split_names(self.target):
            return _with_matrices(table, self.target)
        free = self.free_columns(table)
        usual = [name for name in free if name.lower() in TARGET_NAMES]
        matrices = {matrix_of(name) for name in free} - set(free)
        matrices = {name for name in matrices if name.lower() in TARGET_NAMES}
        if not usual and len(matrices) == 1:
            return [name for name in free if matrix_of(name) in matrices]
        if len(usual) != 1 and not (len(free) == 1 and self.labels_given):
            other = "" if self.labels and self.labels_given else ", or give a table of labels"
            raise ValueError(
                f"{self.labels or self.x} has the columns {first_few(table.columns, 40)}; name the "
                f"one to predict with --target{other}."
            )
        return (usual or free)[:1]

    def table_format(self) -> dict[str, Any]:
        options = {option.name: getattr(self, option.name) for option in fields(TableOptions)}
        return {name: value for name, value in options.items() if value is not None}

    def warn_of_table_format(self) -> None:
        """Point out the flags that the table has no use for."""
        is_text = self.labels and suffix(self.labels) != ".xlsx" and not holds_vectors(self.labels)
        for name in self.table_format():
            if self.labels is None:
                warn(f"--{name} has no effect: it is for a table of labels, and there is none.")
            elif name in ("delimiter", "encoding") and not is_text:
                warn(f"--{name} has no effect: it is for text, and {self.labels} is none.")

    def read_table(self, path: Path, counts: Collection[int] = ()) -> Table:
        """Read the labels. The numbers of samples that X could hold settle doubts about them."""
        self.warn_of_table_format()
        read = partial(read_labels, path, n_rows=counts, **self.table_format())
        named = [self.files, None if says_none(self.id) else self.id, *self.sample_columns]
        if self.target is None and holds_vectors(path):
            # Vectors differ in length, and a usual name picks the right ones unless, as FieldTrip's
            # `label` does, it names the channels.
            with suppress(ValueError):
                table = read(wanted=(*named, *TARGET_NAMES))
                if len(table) in counts:
                    return table
        return read(wanted=named)

    def table_of_one(self) -> Table | None:
        """Read any labels of an X that is a single sample."""
        table = None if self.labels is None else self.read_table(self.labels, {1})
        if table is not None and len(table) != 1:
            raise InputError(f"{self.x} is one sample, but {self.labels} has {len(table)} rows.")
        return table

    def _ids_by_count(self) -> dict[int, Columns]:
        """Return the numbers of samples that X could hold, each with its ids for them."""
        if self.is_folder:
            return {sum(path != self.labels for path in self.x.glob("[!.]*")): {}}
        hints = Hints(sample_axis=self.sample_axis)
        with open_variables(self.x) as variables:
            named = None if self.variable is None else variables.get(self.variable)
            order = min(3, max((each.order for each in variables.values()), default=0))
            arrays = [named] if named else [s for s in variables.values() if s.order >= order]
            ids: dict[int, Columns] = {}
            for array in arrays:
                for axis in hints.axes(array):
                    along = ids_along(self.x, replace(array, beside=variables), axis)
                    ids[array.shape[axis]] = along | ids.get(array.shape[axis], {})
        return ids


def find_columns(table: Table, names: Names) -> list[str]:
    return [table.find(name) for name in split_names(names, whole=table.columns)]


def _with_matrices(table: Table, names: Names) -> list[str]:
    """Return the columns that are named. The name of a matrix stands for all of its own."""
    given = split_names(names, whole=table.columns)
    columns = (matrix_columns(table, name) or [table.find(name)] for name in given)
    return list(dict.fromkeys(chain.from_iterable(columns)))


def _spellings(names: Names) -> list[str]:
    """Return the names, split at commas and not, since a column's own name may have some."""
    given = names if isinstance(names, list | tuple) else [names]
    return split_names(names) + [name for name in given if isinstance(name, str) and "," in name]
