"""The flags of a long table: checking them, and proposing them for a table that came without."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Any, TypeAlias

import numpy as np

from multiway._base.names import first_few, name_key, split_names
from multiway._base.types import Floats
from multiway._base.warnings import recorded
from multiway._data.ids import names_ids
from multiway.io._arrays.folders import sample_entries
from multiway.io._arrays.samples import LoadedSamples
from multiway.io._formats.files import InputError, suffix
from multiway.io._formats.variables import TEXT_SUFFIXES
from multiway.io._study.source import Source
from multiway.io._tables.reading import read_labels
from multiway.io._tables.table import Table, all_cells

Bins: TypeAlias = dict[str, Floats]
"""The sorted centres of each mode that has any."""

TIME_NAME = re.compile(
    r"^t$|(?<![a-z])(obs|visit|study|a)?(dy|(time|day|week|month|year|hour)s?)(point)?(?![a-z])"
)
VISIT_NAME = re.compile(
    r"visit|follow.?up|wave(?!.?(len|num))|session|round|exam|cycle|occasion|period|date"
)
MARKER_NAME = re.compile(
    r"((bio)?marker|test|analyte|param(eter)?|variable|assay|measure(ment)?|item|gene|taxon|feature"
    r"|channel|metabolite|protein|region)?([ _.]?(name|code|cd))?"
)
_MOST_COLUMNS, _MOST_MODES_TRIED = 500, 6


def is_table(path: Path) -> bool:
    return suffix(path) in TEXT_SUFFIXES and path.is_file()


def check_flags(source: Source) -> None:
    if not (source.is_folder or is_table(source.x)):
        raise InputError(
            f"--modes, --values and --bins are for a long table, or a folder of them, and "
            f"{source.x} is neither."
        )
    needed = {"--id": source.id or source.is_folder or source.fitted, "--modes": source.modes}
    lacking = [flag for flag, value in (needed | {"--values": source.values}).items() if not value]
    if lacking:
        raise InputError(
            f"A long table needs {' and '.join(lacking)} too. {proposal(source) or ''}"
        )
    others: dict[str, object] = {"--variable": source.variable, "--select": source.select}
    others |= {"--sample-axis": source.sample_axis is not None, "--in-place": source.in_place}
    flag = next(filter(others.get, others), "--axes" if source.axes and not source.fitted else None)
    if flag:
        raise InputError(f"{source.x} is read as a long table: leave out {flag}.")
    both = set(map(name_key, split_names(source.modes))) & set(
        map(name_key, split_names(source.values))
    )
    if both:
        raise InputError(f"--modes and --values both name {first_few(both)}; they must differ.")


def bins_text(given: Any) -> list[str]:
    """Return the bins as they are typed, even if they came as a dict of numbers."""
    if isinstance(given, Mapping):
        return [f"{name}={','.join(map(str, centres))}" for name, centres in given.items()]
    return split_names(given, unique=False)


def parse_bins(source: Source, table: Table, modes: list[str]) -> Bins:
    bins: dict[str, list[float]] = {}
    items, name = split_names(bins_text(source.bins), unique=False), None
    for item in items:
        title, _, centre = item.rpartition("=")
        name, number = table.find(title) if title else name, math.nan
        with suppress(ValueError):
            number = float(centre)
        if name not in modes or not math.isfinite(number):
            raise InputError(
                f"--bins takes one of --modes and its numbers, as in {modes[0]}=0,182,365; got "
                f"{','.join(items)!r}."
            )
        bins.setdefault(name, []).append(number)
    return {name: np.unique(centres) for name, centres in bins.items()}


def refuse_unflagged(source: Source, samples: LoadedSamples, table: Table) -> None:
    """Refuse a long table whose rows were taken for samples, or for the rows of a sample."""
    if samples.shape is not None and source.is_folder:
        is_misread = len(samples.shape) == 2 and samples.shape[1] in (2, 3) and proposal(source)
        if is_misread and samples.shape[0] == len(read_labels(_first_file(source))):
            raise InputError("The coordinates would be taken for measurements.")
    elif is_table(source.x) and len(set(next(iter(table.content.values())).rows)) < len(table):
        titles = samples.axes[0].labels if samples.axes else None
        if titles is not None and any(map(names_visits, titles.astype(str))) and proposal(source):
            raise InputError("Each visit would be taken for a sample.")


def names_visits(title: str) -> bool:
    return bool(TIME_NAME.search(name_key(title)) or VISIT_NAME.search(name_key(title)))


def proposal(source: Source) -> str | None:
    """Return a sentence with the likely flags, if X looks like a long table or a folder of them."""
    try:
        path = _first_file(source) if source.is_folder else source.x
        if not is_table(path):
            return None
        with recorded():
            table = read_labels(path, **({} if source.labels else source.table_format()))
    except (ValueError, OSError):
        return None
    flags = _likely_flags(table, has_ids=not source.is_folder)
    if not flags:
        return None
    typed = " ".join(f"{flag} {quote(','.join(names))}" for flag, names in flags.items())
    what = (
        "holds long tables" if source.is_folder else "is a long table, with several rows a subject"
    )
    times = [name for name in flags["--modes"] if TIME_NAME.search(name_key(name))]
    bins = (
        f" For irregular times, add --bins {quote(times[0] + '=0,30,90')} or the like."
        if times
        else ""
    )
    return f"{source.x} {what}. Name its columns, as in {typed}.{bins}"


def _first_file(source: Source) -> Path:
    entries = sample_entries(source.x, None)[0]
    return next((entry for entry in entries if entry != source.labels), entries[0])


def _likely_flags(table: Table, *, has_ids: bool) -> dict[str, list[str]] | None:
    """Look for an id and one or two columns that together tell nearly all the rows apart."""
    if not 3 <= len(table.columns) <= (_MOST_COLUMNS if has_ids else 3):
        return None
    columns, n_rows = all_cells(table), len(table)

    def count(*names: str) -> int:
        return len(set(zip(*map(columns.__getitem__, names), strict=True))) if names else 1

    ids = [name for name in columns if names_ids(name) and 1 < count(name) <= n_rows / 1.5][:1]
    if has_ids and not ids:
        return None
    ids = ids * has_ids
    varying = [name for name in columns if count(*ids, name) > count(*ids)]
    named = [
        name for name in varying if names_visits(name) or MARKER_NAME.fullmatch(name_key(name))
    ]
    # Without a telling name, modes must be those of a nearly full grid.
    likely = list(dict.fromkeys(named + varying))[:_MOST_MODES_TRIED]
    for modes in [*itertools.combinations(likely, 1), *itertools.combinations(likely, 2)]:
        is_grid = count(*ids) * math.prod(map(count, modes)) <= 2 * n_rows
        is_grid &= max(map(count, modes)) <= n_rows / 2
        values = [name for name in varying if name not in modes and table.is_numeric(name)]
        is_plausible = is_grid or (has_ids and set(modes) <= set(named))
        if is_plausible and values and count(*ids, *modes) >= 0.9 * n_rows:
            return ({"--id": ids} if ids else {}) | {
                "--modes": list(modes),
                "--values": values[:20],
            }
    return None
