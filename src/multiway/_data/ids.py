"""What samples are called, and which row of a table belongs to which sample."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from multiway._base.names import first_few, name_key
from multiway._base.types import Indices, Values
from multiway._base.warnings import warn

INDEX = "index"
"""The title of ids that have none: the row names of a matrix, or a data frame's index."""

ID_ENDING = r"[ _.-]?(id|key|no|nr|num|number|code|name)"
PEOPLE = (
    "participant|subject|subj|sub|patient|pt|person|individual|volunteer|speaker|donor|animal|"
    "mouse|rat"
)
PERSON = re.compile(f"({PEOPLE})s?({ID_ENDING}s?)?|ids?")
_SAMPLES = "sample|specimen|file|name|scan|image|spectrum|trial|epoch|session|ses|run|visit"
_OTHER_ID = re.compile(rf"({_SAMPLES})s?({ID_ENDING}s?)?|.*[ _.-]ids?|{INDEX}\d")
_NUMBER = re.compile(r"[1-9]\d*")
# A table's first column without a heading is called 1, and by pandas Unnamed: 0.
_NO_TITLE = (INDEX, "1", "unnamed: 0")


def names_people(title: str) -> bool:
    return PERSON.fullmatch(name_key(title)) is not None


def names_ids(title: str) -> bool:
    return names_people(title) or _is_untitled(title) or bool(_OTHER_ID.fullmatch(name_key(title)))


def holds_ids(title: str, cells: Values) -> bool:
    """Tell by its title that a column holds ids. Without one, it may only number the rows."""
    return names_ids(title) and not (_is_untitled(title) and _counts_rows(spelt(cells)))


def _is_untitled(title: str) -> bool:
    return name_key(title) in _NO_TITLE


def id_key(text: str) -> str:
    """Return what is left of an id without its BIDS prefix and the zeros that spreadsheets drop."""
    bare = re.sub(r"^(sub|ses|run|task)-", "", name_key(text))
    return str(int(bare)) if bare.isdecimal() else bare


def spelt(ids: Iterable[Any]) -> list[str]:
    """Return ids as text. MATLAB stores 7 as 7.0, and macOS an accent apart from its letter."""
    texts = (each.decode(errors="replace") if isinstance(each, bytes) else each for each in ids)
    whole = (re.sub(r"^(\d+)\.0$", r"\1", str(text).strip()) for text in texts)
    return [unicodedata.normalize("NFC", text) for text in whole]


def beginnings(name: str) -> list[str]:
    """Return sub-01, sub-01_run-2 and so on, any of which a table may give for a file."""
    return list(itertools.accumulate(name.split("_"), "{}_{}".format))


def find_ids(
    ids: Iterable[Any], names: Sequence[Iterable[str]], *, loosely: bool = True
) -> list[list[int]]:
    """Return for each id the places of those that have it among their names.

    `loosely`, an id that none has as it is spelt may be another spelling, such as 007 for 7, if
    only one is left that it could be.
    """
    wanted, places = spelt(ids), defaultdict(list)
    for place, aliases in enumerate(names):
        for alias in set(spelt(aliases)):
            places[alias].append(place)
    alike = defaultdict(set)
    for alias in places.keys() - set(wanted) if loosely else ():
        alike[id_key(alias)].add(tuple(places[alias]))
    unique = {key: list(options.pop()) for key, options in alike.items() if len(options) == 1}
    return [places.get(each) or unique.get(id_key(each), []) for each in wanted]


def sample_ids(columns: Mapping[str, Values]) -> Values | None:
    """Return the column that tells the samples apart, or else the one that names their people."""
    texts = {title: spelt(cells) for title, cells in columns.items() if _may_be_ids(title, cells)}
    distinct = [
        title
        for title, ids in texts.items()
        if _are_distinct(ids) and not (_is_untitled(title) and not _are_words(ids))
    ]
    titles = sorted(distinct, key=lambda title: (not names_people(title), not names_ids(title)))
    title = next(iter([*titles, *filter(names_people, texts)]), None)
    return None if title is None else np.array(texts[title])


class Side(NamedTuple):
    """The columns of the samples, or those of a table, and what a message calls them."""

    name: str
    columns: Mapping[str, Values]


class Pairing(NamedTuple):
    rows: Indices
    """The table's row for each sample."""
    titles: tuple[str, ...]
    """Its columns that told them."""


def pair_by_id(
    samples: Side, table: Side, remedy: str, chosen: Collection[str] = ()
) -> Pairing | None:
    """Find each sample's row by the ids that both sides have; without any, return None.

    Ids that repeat are told apart by further columns, such as the session. Samples may share a
    row, as those of one person do. `chosen` are the table's columns of ids, if the user has named
    them, and `remedy` says how to pair by position.
    """
    links, doubt = _links(samples, table, chosen)
    if not links:
        if doubt:
            warn(
                f"{samples.name} and {table.name} are paired by position, although {doubt}. "
                f"Give both the same ids, under one name. If position is right, {remedy}."
            )
        return None
    ours, theirs = [""] * len(links[0].ids), [""] * len(links[0].cells)
    titles = []
    for link in links:
        ours = [f"{start}/{each}" for start, each in zip(ours, link.ids, strict=True)]
        theirs = [f"{start}/{each}" for start, each in zip(theirs, link.cells, strict=True)]
        titles.append(link.column)
        if len(set(theirs)) == len(theirs):
            break
    if ours == theirs:
        return Pairing(np.arange(len(ours)), tuple(titles))

    rows_by_id = defaultdict(list)
    for row, each in enumerate(theirs):
        rows_by_id[each].append(row)
    lacking = dict.fromkeys(each[1:] for each in ours if each not in rows_by_id)
    spare = dict.fromkeys(each[1:] for each in sorted(set(theirs) - set(ours), key=theirs.index))
    ids = "their ids" if _is_untitled(titles[0]) else f"the ids in {', '.join(titles)}"
    if lacking or spare:
        faults = [f"has no row for {first_few(lacking)}"] if lacking else []
        faults += [f"has rows without a sample: {first_few(spare)}"] if spare else []
        raise ValueError(
            f"{samples.name} and {table.name} differ in {ids}: {table.name} "
            f"{', and '.join(faults)}. Give both the same ids. If they are in the same order "
            f"already, {remedy}."
        )
    for each, rows in rows_by_id.items():
        if len(rows) > 1 and any(len(set(spelt(c[rows]))) > 1 for c in table.columns.values()):
            raise ValueError(
                f"{samples.name} and {table.name} have {ids} in different orders, and "
                f"{table.name} has several rows for {each[1:]}. Give both a column that tells "
                f"those apart, such as session or trial, or sort both alike. If position is right, "
                f"{remedy}."
            )
    return Pairing(np.array([rows_by_id[each][0] for each in ours]), tuple(titles))


def rows_in_block(samples: Side, block: Side, remedy: str) -> Pairing | None:
    """Find each sample's row in a block of measurements, or -1. None pairs them by position.

    Unlike a table, a block may lack samples. All the columns that both have must agree, so a block
    with only subjects serves each of their sessions, and one with sessions only those.
    """
    pairs = itertools.product(samples.columns.items(), block.columns.items())
    links = [_Link.of(*ours, *theirs) for ours, theirs in pairs if _may_pair(ours[0], *theirs)]
    links = [link for link in links if link.shared and not link.only_counts_rows]
    links.sort(key=lambda link: (link.is_namesake, link.has_one_title, *_merit(link)), reverse=True)
    if not links:
        _refuse_unpaired_ids(samples, block, remedy)
        return None
    links = links[:1] + [link for link in links[1:] if link.is_namesake and names_ids(link.title)]
    titles = tuple(link.title for link in links)
    ours = list(zip(*(link.ids for link in links), strict=True))
    theirs = list(zip(*(link.cells for link in links), strict=True))
    if ours == theirs:
        return Pairing(np.arange(len(ours)), titles)
    rows = {key: row for row, key in enumerate(theirs)}
    repeated = ("/".join(key) for row, key in enumerate(theirs) if rows[key] != row)
    if len(rows) < len(theirs):
        raise ValueError(
            f"{block.name} has several rows for {first_few(dict.fromkeys(repeated))}. Give it and "
            f"{samples.name} a column that tells those apart, such as session."
        )
    return Pairing(np.array([rows.get(key, -1) for key in ours]), titles)


def _may_pair(title: str, column: str, cells: Values) -> bool:
    if name_key(title) == name_key(column):
        return names_ids(title) or _are_distinct(spelt(cells))
    return names_ids(title) and _may_be_ids(column, cells)


def _refuse_unpaired_ids(samples: Side, block: Side, remedy: str) -> None:
    """Position is no safe guess if both sides have ids, or if the block's are out of order."""
    ours, theirs = (
        [spelt(cells) for title, cells in side.columns.items() if holds_ids(title, cells)]
        for side in (samples, block)
    )
    for ids in theirs:
        numbers = [list(map(int, _NUMBER.findall(each))) for each in ids]
        if ours or not (ids == sorted(ids) or (any(numbers) and numbers == sorted(numbers))):
            raise ValueError(
                f"{block.name} has ids such as {ids[0]}, and {samples.name} has none of them. Give "
                f"both the same ids, under one name. If they are in the same order, {remedy}."
            )


@dataclass(frozen=True)
class _Link:
    """A column of the samples and one of the table, which may hold the same ids."""

    title: str
    column: str
    ids: list[str]
    """Spelt as the table spells them, if it has them."""
    cells: list[str]

    @classmethod
    def of(cls, title: str, ids: Values, column: str, cells: Values) -> _Link:
        ours, theirs = spelt(ids), spelt(cells)
        distinct = list(dict.fromkeys(theirs))
        places = find_ids(ours, [[cell] for cell in distinct])
        pairs = zip(ours, places, strict=True)
        return cls(title, column, [distinct[k[0]] if len(k) == 1 else i for i, k in pairs], theirs)

    @property
    def shared(self) -> float:
        """The share of the ids that both have."""
        ours, theirs = set(self.ids), set(self.cells)
        return len(ours & theirs) / max(len(ours), len(theirs))

    @property
    def are_words(self) -> bool:
        return _are_words(self.ids) and _are_words(self.cells)

    @property
    def are_distinct(self) -> bool:
        return _are_distinct(self.ids) and _are_distinct(self.cells)

    @property
    def has_one_title(self) -> bool:
        """Whether both titles mean the same. An "id" that repeats is no person's."""
        titles = {name_key(self.title), name_key(self.column)}
        are_people = all(map(names_people, titles)) and ("id" not in titles or self.are_distinct)
        return are_people or (len(titles) == 1 and not _is_untitled(self.title))

    @property
    def is_namesake(self) -> bool:
        return name_key(self.title) == name_key(self.column)

    @property
    def only_counts_rows(self) -> bool:
        """Whether a side has no title and numbers its rows, which would fit any other numbers."""
        sides = (self.title, self.ids), (self.column, self.cells)
        return any(_is_untitled(title) and _counts_rows(ids) for title, ids in sides)

    @property
    def is_counted(self) -> bool:
        """Whether a side may only number its rows, as pandas and R do unasked."""
        if self.has_one_title:
            return False
        return _counts_rows(self.ids) or (_is_untitled(self.column) and _counts_rows(self.cells))

    def is_sure(self) -> bool:
        """Tell whether the two must agree, or agree so well that they can be nothing else."""
        is_titled = names_ids(self.title) and names_ids(self.column)
        if self.has_one_title and names_people(self.title):
            return self.shared > 0 or not (_counts_rows(self.ids) or _counts_rows(self.cells))
        if self.are_words:
            titles = self.title, self.column
            has_no_other_title = self.has_one_title or any(map(_is_untitled, titles))
            return self.shared > 0.5 or (is_titled and has_no_other_title and self.are_distinct)
        if self.is_counted or not (self.has_one_title or (is_titled and self.are_distinct)):
            return False
        return self.shared == 1 or (self.shared > 0.5 and self._are_mixed_up())

    def _are_mixed_up(self) -> bool:
        """Tell ids with a few slips from rows that were numbered anew, and from lagged times."""
        if not (self.are_distinct and all(map(str.isdecimal, self.ids + self.cells))):
            return False
        ours, theirs = (np.array(list(map(int, side)), object) for side in (self.ids, self.cells))
        # Small numbers without a title are what a fold leaves of a data frame's row numbers.
        if not self.has_one_title and min(*ours, *theirs) <= len(ours):
            return False
        return not np.array_equal(np.argsort(ours), np.argsort(theirs))

    def doubt(self) -> str | None:
        """Say what suggests that these are ids after all."""
        if self.ids == self.cells or not self.are_distinct:
            return None
        if not (names_ids(self.title) and names_ids(self.column)):
            return None
        if self.shared == 1:
            return f"{self.title} and {self.column} have the same numbers in different orders"
        # 1, 2, 3 against S01, S02, S03 are in one order.
        ours, theirs = (list(map(_NUMBER.findall, side)) for side in (self.ids, self.cells))
        is_reordered = ours != theirs and sorted(ours) == sorted(theirs)
        if self.are_words or is_reordered:
            return f"{self.title} ({self.ids[0]}) and {self.column} ({self.cells[0]}) differ"
        return None


def _links(samples: Side, table: Side, chosen: Collection[str]) -> tuple[list[_Link], str | None]:
    """Return the pairs of columns that hold the same ids, the surest first, and else any doubt."""
    links, further, doubts = list[_Link](), list[_Link](), list[str]()
    for title, ids in samples.columns.items():
        if not (names_ids(title) or _are_distinct(spelt(ids))):
            # A column such as condition is no id, but can tell a person's samples apart.
            namesakes = (column for column in table.columns if name_key(column) == name_key(title))
            further += [_Link.of(title, ids, name, table.columns[name]) for name in namesakes]
            continue
        candidates = [
            _Link.of(title, ids, column, cells)
            for column, cells in table.columns.items()
            if (column in chosen if chosen else column == title or _may_be_ids(column, cells))
        ]
        sure = [link for link in candidates if (chosen and link.shared > 0.5) or link.is_sure()]
        links += sorted(sure, key=_merit)[-1:]
        doubts += filter(None, map(_Link.doubt, candidates))
    further = [link for link in further if links and link.shared == 1]
    return [*sorted(links, key=_merit, reverse=True), *further], next(iter(doubts), None)


def _merit(link: _Link) -> tuple[bool, bool, float, bool]:
    """Names and people come before numbers of trials, which each side may have counted anew."""
    is_named = link.are_words or names_people(link.title)
    return link.shared > 0.5, is_named, link.shared, link.has_one_title


def _may_be_ids(title: str, cells: Values) -> bool:
    return names_ids(title) or _are_words(spelt(cells[:3]))


def _are_distinct(ids: Sequence[str]) -> bool:
    return len(set(ids)) == len(ids)


def _are_words(ids: Sequence[str]) -> bool:
    """Tell names from numbers, dates and times."""
    return not all(re.fullmatch(r"[-+\d.:eT ]*|.*\d days.*", each) for each in ids)


def _counts_rows(ids: Sequence[str]) -> bool:
    return any(ids == list(map(str, range(start, start + len(ids)))) for start in (0, 1))
