"""The user's files: reading the samples together with the table that has a row for each."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from multiway._base.names import Names, first_few, split_names
from multiway._base.warnings import warn
from multiway._data.axes import Axes
from multiway._fitting.grouping.decision import says_none
from multiway.io._arrays.choosing import Hints
from multiway.io._arrays.samples import LoadedSamples, load_samples
from multiway.io._eeg.settings import Layout, check_steps
from multiway.io._formats.files import is_folder, suffix
from multiway.io._formats.recordings import RECORDING_SUFFIXES
from multiway.io._formats.variables import open_variables
from multiway.io._options import Epoching, Options, TableOptions
from multiway.io._study.members import is_pattern
from multiway.io._tables.reading import VECTOR_SUFFIXES, read_labels
from multiway.io._tables.table import Table, candidates, matrix_columns, matrix_of

_TARGET_NAMES = ("y", "label", "labels", "class", "target", "gnd")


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
        return [path for path in (self.x, self.labels, self.mask) if isinstance(path, Path)]

    @property
    def is_folder(self) -> bool:
        return is_folder(self.x)

    @property
    def is_recording(self) -> bool:
        return suffix(self.x) in RECORDING_SUFFIXES and not is_pattern(self.x)

    def with_own_labels(self) -> Source:
        """Without a table, take the labels from X if its format can hold them."""
        if self.labels or suffix(self.x) not in {*VECTOR_SUFFIXES} - {".npy"} or is_pattern(self.x):
            return self
        return replace(self, labels=self.x, labels_given=False)

    def read(self) -> tuple[LoadedSamples, Table | None]:
        """Return the samples of one file or one plain folder, and the table."""
        if self.labels is None:
            if self.files:
                raise ValueError("--files names a column of LABELS; give that table after X.")
            self.warn_of_table_format()
            return self.load(self.x), None
        counts = self._possible_counts()
        table = self.read_table(self.labels, counts)
        column = self.files_column(table)
        names = None if column is None else table.text(column).tolist()
        try:
            return self.load(self.x, names, len(table)), table
        except ValueError as error:
            if len(table) in counts or names:
                raise
            raise ValueError(f"{self.labels} has {len(table)} rows. {error}") from None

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
            axes=split_names(self.axes, unique=False),
            fitted=fitted.axes,
            unscaled=fitted.unscaled,
        )

    def files_column(self, table: Table) -> str | None:
        """Return the column that names the samples of a folder, whose order is never trusted."""
        if self.files is not None:
            return table.find(self.files)
        if not self.is_folder:
            return None
        columns = self.columns_of_files(table)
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
        present = {entry.name.removesuffix(suffix(entry)) for entry in self.x.iterdir()}

        def names_files(column: str) -> bool:
            try:
                cells = set(table.text(column).tolist())
            except ValueError:
                return False
            return 2 * sum(c in present or (self.x / c).exists() for c in cells) > len(table)

        return list(filter(names_files, table.columns))

    @property
    def group_columns(self) -> Names:
        return None if says_none(self.groups) else self.groups

    def covariate_columns(self, table: Table) -> list[str]:
        """Return the columns of the covariates, in the order in which they were named."""
        named = find_columns(table, self.covariates) + find_columns(table, self.categorical)
        return list(dict.fromkeys(named))

    def free_columns(self, table: Table) -> list[str]:
        """Return the columns that are not the groups, the subjects, the files or covariates."""
        roles = (self.group_columns, self.files, self.within, self.covariates, self.categorical)
        taken = {name for role in roles for name in find_columns(table, role)}
        taken.update([] if self.files else self.columns_of_files(table))
        return [name for name in candidates(table) if name not in taken]

    def target_columns(self, table: Table) -> list[str]:
        """Return the columns that were named, or else the only likely one. A matrix has several."""
        names = split_names(self.target, whole=table.columns)
        if names:
            columns = (matrix_columns(table, name) or [table.find(name)] for name in names)
            return list(dict.fromkeys(chain.from_iterable(columns)))
        free = self.free_columns(table)
        usual = [name for name in free if name.lower() in _TARGET_NAMES]
        matrices = {matrix_of(name) for name in free} - set(free)
        matrices = {name for name in matrices if name.lower() in _TARGET_NAMES}
        if not usual and len(matrices) == 1:
            return [name for name in free if matrix_of(name) in matrices]
        if len(usual) != 1 and not (len(free) == 1 and self.labels_given):
            other = "" if self.labels and self.labels_given else ", or give a table of labels"
            raise ValueError(
                f"{self.labels or self.x} has the columns {first_few(table.columns, 40)}; name the "
                f"one to predict with --target{other}."
            )
        return (usual or free)[:1]

    def _table_format(self) -> dict[str, Any]:
        options = {option.name: getattr(self, option.name) for option in fields(TableOptions)}
        return {name: value for name, value in options.items() if value is not None}

    def warn_of_table_format(self) -> None:
        """Point out the flags that the table has no use for."""
        ending = "" if self.labels is None else suffix(self.labels)
        for name in self._table_format():
            if self.labels is None:
                warn(f"--{name} has no effect: it is for a table of labels, and there is none.")
            elif name in ("delimiter", "encoding") and ending in (".xlsx", *VECTOR_SUFFIXES):
                warn(f"--{name} has no effect: it is for text, and {self.labels} is none.")

    def read_table(self, path: Path, counts: Collection[int] = ()) -> Table:
        """Read the labels. The numbers of samples that X could hold settle doubts about them."""
        self.warn_of_table_format()
        read = partial(read_labels, path, n_rows=counts, **self._table_format())
        columns = (self.target, self.group_columns, self.within, self.covariates, self.categorical)
        named = [self.files, *chain.from_iterable(map(_spellings, columns))]
        if self.target is None and suffix(path) in VECTOR_SUFFIXES:
            # Vectors differ in length, and a usual name picks the right ones unless, as FieldTrip's
            # `label` does, it names the channels.
            with suppress(ValueError):
                table = read(wanted=(*named, *_TARGET_NAMES))
                if len(table) in counts:
                    return table
        return read(wanted=named)

    def _possible_counts(self) -> set[int]:
        """Return the numbers of samples that X could hold."""
        if self.is_folder:
            return {sum(path != self.labels for path in self.x.glob("[!.]*"))}
        with open_variables(self.x) as variables:
            named = None if self.variable is None else variables.get(self.variable)
            order = min(3, max((each.order for each in variables.values()), default=0))
            arrays = [named] if named else [s for s in variables.values() if s.order >= order]
        hints = Hints(sample_axis=self.sample_axis)
        return {each.shape[axis] for each in arrays for axis in hints.axes(each)}


def find_columns(table: Table, names: Names) -> list[str]:
    return [table.find(name) for name in split_names(names, whole=table.columns)]


def _spellings(names: Names) -> list[str]:
    """Return the names, split at commas and not, since a column's own name may have some."""
    given = names if isinstance(names, list | tuple) else [names]
    return split_names(names) + [name for name in given if isinstance(name, str) and "," in name]
