"""The variables of an array file that could be labels, groups or covariates."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from multiway._base.names import first_few
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway.io._formats.cells import NO_CLUES, TableClues, cell_from, name_key
from multiway.io._formats.files import InputError, existing, suffix
from multiway.io._formats.stored import Stored, list_arrays, vector_labels, words
from multiway.io._formats.variables import HDF5_SUFFIXES, NETCDF_SUFFIXES, open_variables
from multiway.io._tables.table import Table, named_columns

SUFFIXES = (".mat", ".npz", ".npy", *HDF5_SUFFIXES, *NETCDF_SUFFIXES)

_COLUMN = re.compile(r"(.+)\[(\d+)\]")
_MOST_COLUMNS = 1000
_MOST_OFFERED = 40


def matrix_columns(table: Table, name: str) -> list[str]:
    """Return the columns y[1], y[2], ... for the name of a matrix y, and else the named column."""
    inner = table.columns_of(name) if isinstance(table, _VectorTable) else []
    return inner or [table.find(name)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _VectorTable(Table):
    """Its columns answer to the full names of their variables too, and a matrix has several."""

    aliases: Mapping[str, str]

    def columns_of(self, matrix: str) -> list[str]:
        key = name_key(matrix)
        if key in map(name_key, self.aliases):
            return []
        inner = (
            column for name, column in self.aliases.items() if name_key(matrix_of(name)) == key
        )
        return list(dict.fromkeys(inner))

    def find(self, name: str | int) -> str:
        columns = self.columns_of(str(name))
        if columns:
            raise ValueError(
                f"{self.source}: {name} is a matrix. Name one of its columns: "
                f"{first_few(columns, 12)}."
            )
        return super().find(self.aliases.get(name, name) if isinstance(name, str) else name)


def read_vectors(path: str | os.PathLike[str], clues: TableClues = NO_CLUES) -> dict[str, Values]:
    """Return the variables of shape `(n,)`, `(n, 1)` or `(1, n)`, for `n > 1`, as 1-D arrays.

    Numbers keep their dtype, and text becomes `str` without padding. The array of a `.npy` file is
    named after the file. The columns of the matrices that the clues call for follow, as `y[1]`.
    """
    path = existing(path)
    with open_variables(path) as variables:
        usable = {
            name or path.stem: stored
            for name, stored in variables.items()
            if (stored.is_real or stored.is_text) and stored.size and not stored.part
        }
        vectors = {n: vector_labels(path, array) for n, array in usable.items() if array.order == 1}
        for name in _matrices(usable, clues, suffix(path) == ".npy"):
            vectors |= _split(name, usable[name].load(path), clues.n_rows)
    if not vectors:
        raise InputError(
            f"{path} has no vector to use as labels: {list_arrays(variables)}. Name a column of a "
            "matrix, as in y[1], or save the labels as a vector, or in a CSV file."
        )
    skipped = {name: s for name, s in variables.items() if s.problem and s.order <= 1}
    if skipped:
        warn(f"{path}: skipped {list_arrays(skipped)}.")
    return vectors


def column_titles(path: Path, columns: list[str]) -> list[str]:
    """Return what the file calls the columns of a matrix y, in `y_names` or `target_names`."""
    parts = list(filter(None, map(_COLUMN.fullmatch, columns)))
    if suffix(path) not in SUFFIXES or len(parts) < len(columns):
        return columns
    matrix, *others = {part[1] for part in parts}
    places = [int(part[2]) for part in parts]
    with open_variables(path) as variables:
        shape = variables[matrix].shape if matrix in variables and not others else ()
        for name in (f"{matrix}_names", "target_names"):
            names = variables.get(name)
            if names and names.is_text and names.size in shape and names.size >= max(places):
                titles = words(names.load(path))
                if len(set(titles)) == len(titles):
                    return [titles[place - 1] for place in places]
    return columns


def _alias(name: str) -> str:
    """A variable inside a struct answers to its last name too."""
    return name.replace("/", ".").rpartition(".")[2]


def matrix_of(name: str) -> str:
    column = _COLUMN.fullmatch(name)
    return column[1] if column else name


def _matrices(arrays: dict[str, Stored], clues: TableClues, is_labels: bool) -> list[str]:
    """Return the matrices that are named or, if no vector could be the labels, any that could."""
    matrices = {
        n: matrix for n, matrix in arrays.items() if len(matrix.shape) == 2 and not matrix.stacked
    }
    wanted = clues.wanted
    numbered = {matrix_of(key) for key in wanted if _COLUMN.fullmatch(key)}
    named = [
        name
        for name, matrix in matrices.items()
        if min(matrix.shape) <= _MOST_COLUMNS
        and {name_key(name), name_key(_alias(name))}
        & (numbered | wanted if matrix.order == 2 else numbered)
    ]
    if named or any(array.order == 1 and array.size in clues.n_rows for array in arrays.values()):
        return named
    largest = max((array.size for array in arrays.values()), default=0)
    return [
        name
        for name, matrix in matrices.items()
        if matrix.shape[0] in clues.n_rows and 1 < matrix.shape[1] <= _MOST_OFFERED
        if is_labels or matrix.size < largest
    ]


def _split(name: str, matrix: Values, n_rows: Collection[int]) -> dict[str, Values]:
    """Return a matrix's columns, or its rows if only they have an entry for each sample."""
    is_lying = len(matrix) not in n_rows and matrix.shape[1] in n_rows
    columns = matrix if is_lying else matrix.T
    if len(columns) > _MOST_COLUMNS:
        return {}
    is_text = matrix.dtype.kind not in "biuf"
    return {
        f"{name}[{k}]": np.array(words(column)) if is_text else column
        for k, column in enumerate(columns, 1)
    }


def read_vector_table(path: Path, clues: TableClues) -> Table:
    """Return vectors of one length as columns: the wanted ones, or else those that fit best."""
    vectors = read_vectors(path, clues)
    lengths = {name: len(vector) for name, vector in vectors.items()}
    aliases = {name: _alias(name) for name in vectors}
    wanted = {matrix_of(key) for key in clues.wanted}

    def is_wanted(name: str) -> bool:
        return name_key(matrix_of(name)) in wanted

    asked = {name: n for name, n in lengths.items() if is_wanted(name) or is_wanted(aliases[name])}
    candidates = asked or lengths
    if len(set(map(matrix_of, asked))) > len(wanted) or not asked:
        candidates = {k: n for k, n in candidates.items() if n in clues.n_rows} or candidates
    ranked = Counter(candidates.values()).most_common()
    if asked and len(ranked) > 1:
        listed = first_few(f"{name!r} ({length})" for name, length in candidates.items())
        raise ValueError(f"{path}: {listed} differ in length. Each needs one value per sample.")
    length = max(ranked, key=lambda item: (item[0] > 1, item[1], item[0]))[0]
    kept = [name for name in vectors if lengths[name] == length]
    shared = Counter(aliases[name] for name in kept)
    names = [
        alias if shared[alias] == 1 and is_wanted(alias) else name
        for name, alias in aliases.items()
        if name in kept
    ]
    cells = [[cell_from(value) for value in vectors[name].tolist()] for name in kept]
    content = named_columns(str(path), names, cells)
    columns_by_name = dict(zip([*kept, *names], [*content] * 2, strict=True))
    return _VectorTable(str(path), content, clues.decimal, aliases=columns_by_name)
