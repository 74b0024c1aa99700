"""Splitting a text file, or the sheets of a workbook, into rows of cells."""

from __future__ import annotations

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import clevercsv
from charset_normalizer import from_bytes

from multiway._base.extras import require
from multiway._base.names import name_key
from multiway.io._formats.cells import UNDEFINED, UNSAVED, cell_from, is_number, quoted
from multiway.io._formats.files import InputError
from multiway.io._options import TableOptions

MAX_TABLE_BYTES = 100_000_000
MAX_UNPACKED_BYTES = 10**9
MAX_CELLS = 20_000_000

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NO_DELIMITER = "\x1f"
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_NAMED["none"] = _NO_DELIMITER
_DECIMAL_COMMA = re.compile(r"[-+\u2212]?(0|[1-9]\d*)(,\d+)?([eE][-+]?\d+)?")
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_QUOTED = r'"(?:[^"]|"")*"'
_TAB_CELL = re.compile(rf"({_QUOTED}|[^\t]*)\t")
_BIDS_TABLE = re.compile(r"(.*_)?(events|channels|participants|sessions|scans)\.tsv")
_COMMENT = re.compile(r"# (?!\d+\b(?! ))")
_GAP = re.compile(r"\s{2,}|\t")
_NOTES = re.compile("read[ _-]?me|notes?|instructions|about|legend|codebook")


class TableError(InputError):
    """Rows that cannot be read. The remedy names the flags for a table of labels."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause

    def __str__(self) -> str:
        return " ".join(self.args)


class Row(NamedTuple):
    """A row's number in its file, and its cells, of which an empty row has none."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(kw_only=True)
class TableClues(TableOptions):
    """What the user said about the table, and what the caller expects of it."""

    n_rows: Collection[int] = ()
    wanted: frozenset[str] = frozenset()
    """The keys of column names."""


def read_sheets(path: Path, clues: TableClues) -> tuple[dict[str, list[Row]], str | None]:
    """Return the rows of each sheet that may hold a table, and a text file's delimiter.

    A text file has one sheet, without a title.
    """
    size = path.stat().st_size
    if size > MAX_TABLE_BYTES:
        raise _too_large(path, f"has {size:,} bytes", MAX_TABLE_BYTES)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook_sheets(path, clues.sheet) or {"": []}, None
    if clues.sheet is not None:
        raise ValueError(f"{path} is not an .xlsx workbook, so it has no sheets. Drop --sheet.")
    rows, delimiter = _text_rows(path, clues)
    return {"": rows}, delimiter


def commonest(counts: Iterable[int]) -> int:
    """Return the most frequent count, or the largest of those that tie."""
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def _row(number: int, cells: Iterable[str]) -> Row:
    """Return a row without stray spaces."""
    # `strip` returns a plain str, so keep an unchanged cell, which may be marked as a number.
    pairs = ((cell, cell.strip().strip("\ufeff\u200b")) for cell in cells)
    kept = [cell if cell == trimmed else trimmed for cell, trimmed in pairs]
    return Row(number, kept if any(kept) else [])


def _too_large(path: Path, size: str, limit: int) -> TableError:
    cause = f"{path} {size}, above the limit of {limit:,} for a label table."
    return TableError(cause, "Copy the labels into a file of their own.")


def _text_rows(path: Path, clues: TableClues) -> tuple[list[Row], str]:
    lines = re.split(r"\r*\n|\r", _decode(path, clues.encoding).rstrip("\x1a"))
    delimiter = clues.delimiter
    declared = re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE)
    if declared:
        lines[0], delimiter = "", delimiter or declared[1]
    if delimiter is not None:
        delimiter = _NAMED.get(delimiter.lower(), delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError(
                f"{path}: --delimiter must be one character, tab, space or none; got {delimiter!r}."
            )
    lines = ["" if line.startswith("```") else line for line in lines]
    _blank_comments(lines)
    delimiter, quote = _dialect(path, lines, clues, delimiter)
    if delimiter == "\t" and _BIDS_TABLE.fullmatch(path.name):
        return _bids_rows(lines), delimiter
    rows = _aligned(lines) if delimiter == " " else _split(path, lines, delimiter, quote)
    return rows, delimiter


def _decode(path: Path, encoding: str | None) -> str:
    data = path.read_bytes()
    if encoding is None:
        # Labels are not prose, so scoring them as such turns short UTF-8 tables into Big5 or
        # Windows-1252. With next to nothing to score, the first encoding that is valid wins.
        match = from_bytes(data, steps=1, chunk_size=1, threshold=9, cp_isolation=_ENCODINGS).best()
        text = None if match is None else str(match)
    else:
        try:
            text = data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            cause = f"{path} cannot be read as {encoding!r} ({error})."
            raise TableError(cause, "Give another --encoding.") from None
    if text is None or re.search(r"[\x00-\x08]", text):
        raise TableError(
            f"{path} is not a table in {encoding or 'UTF-8, UTF-16 or Windows-1252'} text.",
            "Save it as CSV or .xlsx, or name its encoding with --encoding.",
        )
    return text.removeprefix("\ufeff")


def _blank_comments(lines: list[str]) -> None:
    """Empty the lines that start with "# ", unless they are the header or the labels."""
    comments = [index for index, line in enumerate(lines) if _COMMENT.match(line)]
    first = next((line for line in lines if line.strip() and not _COMMENT.match(line)), None)
    if first is None:
        return
    above = lines.index(first) - 1
    for index in comments:
        line, lines[index] = lines[index], ""
        if index == above:
            names, values = (re.split(r"[\s,;]+", each.strip()) for each in (line, first))
            # `numpy.savetxt` writes its header as a comment, directly above rows of numbers.
            if all(map(is_number, values)) and len(names) == len(values) + 1:
                lines[index] = line[2:]
            elif any(line.count(mark) == first.count(mark) > 0 for mark in ",;\t"):
                lines[index] = line


def _dialect(path: Path, lines: list[str], clues: TableClues, given: str | None) -> tuple[str, str]:
    """Return the delimiter and the quotation mark."""
    lines = list(islice(dropwhile(lambda line: not line.strip(), lines), 1000))
    sample = [line for line in lines if line.strip()]
    # Titles and notes follow no dialect, so sniff only the paragraph with most of the lines.
    body = max(re.split(r"\n\s*\n", "\n".join(lines)), key=lambda text: text.count("\n"))
    body = body.strip("\n") if 2 * body.count("\n") >= len(sample) > 0 else "\n".join(sample)
    marks = [given] if given else _marks(path, body, sample, clues)
    marks = marks or [_spaces(path, sample, clues)]
    if len(marks) == 1 and "'" not in body:  # Skip the slow sniffer.
        return marks[0], '"'
    dialect = clevercsv.Detector().detect(body[:50_000], marks)
    delimiter = marks[0] if len(marks) == 1 else dialect and dialect.delimiter
    if not delimiter:
        raise _two_delimiters(path, marks)
    return delimiter, "'" if dialect and dialect.quotechar == "'" else '"'


def _marks(path: Path, body: str, sample: list[str], clues: TableClues) -> list[str]:
    """List the possible delimiters: those in the most lines, outside quotes and numbers."""
    lines = re.sub(r'"[^"]*"', '""', body).split("\n")
    counts = {mark: [line.count(mark) for line in lines if mark in line] for mark in "\t;,|"}
    if 2 * len(counts[","]) >= len(lines) and _commas_are_decimal(path, lines, sample[0], clues):
        del counts[","]
    most = max(map(len, counts.values()))
    marks = [mark for mark in counts if len(counts[mark]) == most >= len(lines) / 2]
    if "\t" in marks:  # People type commas and semicolons inside a cell, but never tabs.
        return ["\t"]
    even = [mark for mark in marks if len(set(counts[mark])) == 1]
    if len(even) > 1:
        raise _two_delimiters(path, even)
    return even or marks


def _two_delimiters(path: Path, marks: list[str]) -> TableError:
    return TableError(
        f"{path}: both {marks[0]!r} and {marks[1]!r} split the rows.",
        "Say which one separates the columns with --delimiter.",
    )


def _commas_are_decimal(path: Path, lines: list[str], top: str, clues: TableClues) -> bool:
    """Tell whether every comma below the header, which may be the `top` line, is in a number."""
    rows = [re.split(r"[\s;|]+", line.strip()) for line in lines[1:] or lines]
    words = [word for row in rows for word in row if "," in word]
    if clues.decimal == "." or not words or not all(map(_DECIMAL_COMMA.fullmatch, words)):
        return False
    header = top if _DECIMAL_COMMA.fullmatch(lines[0].strip()) else lines[0]
    if all(len(row) > 1 for row in rows) or "," not in header:
        return True
    if not _DECIMAL_COMMA.fullmatch(header.strip()):
        return False
    if clues.decimal is None:
        raise TableError(
            f"{path}: a row such as {words[0]!r} can be two columns or one number.",
            "Use --delimiter , for two columns, or --decimal , for one number.",
        )
    return True


def _spaces(path: Path, sample: list[str], clues: TableClues) -> str:
    """Decide whether spaces separate columns, or belong to labels such as "left hand"."""
    rows = [_words(line) for line in sample]
    if 2 * sum(len(row) > 1 for row in rows) <= len(rows):
        return _NO_DELIMITER
    if 2 * sum(bool(_GAP.search(line.strip())) for line in sample) > len(rows):
        return " "
    if name_key(sample[0]) in clues.wanted:
        return _NO_DELIMITER
    if len(rows[0]) > 1 and clues.wanted.intersection(map(name_key, rows[0])):
        return " "
    even = len({len(row) for row in rows}) == 1
    body = [row for row in rows if any(map(is_number, row))]
    numbered = bool(body) and 2 * len(body) >= len(rows)
    # "class 1" and "class 2" are labels, while "rest 1" and "face 1" are a label and a run.
    names = {tuple(word for word in row if not is_number(word)) for row in body}
    columns = numbered and (len(names) > 1 or names == {()})
    if columns and (len(rows[0]) > 1 or sample[0].startswith('"')):
        return " "
    if path.suffix.lower() in (".csv", ".tsv") or not (even or columns):
        return _NO_DELIMITER
    raise TableError(
        f"{path}: a row such as {sample[-1].strip()[:60]!r} can be one label or several columns.",
        "Use --delimiter none for one label a line, or --delimiter space for columns.",
    )


def _words(line: str) -> list[str]:
    return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]


def _between_gaps(line: str) -> list[str]:
    return [cell.strip('"') for cell in _GAP.split(line.strip())]


def _aligned(lines: list[str]) -> list[Row]:
    """Split at runs of spaces if that gives even rows, since cells may then hold single ones."""
    sample = [line for line in lines if line.strip()][:1000]

    def even_rows(split: Callable[[str], list[str]]) -> int:
        widths = [len(cells) for cells in map(split, sample) if len(cells) > 1]
        return widths.count(commonest(widths))

    numbers = all(is_number(word) for line in sample[-1:] for word in _words(line))
    split = _words if numbers else max(_between_gaps, _words, key=even_rows)
    rows = [_row(number, split(line)) for number, line in enumerate(lines, 1)]
    return [row for row in rows if not re.fullmatch(r"[-=]{3,}", "".join(row.cells))]


def _bids_rows(lines: list[str]) -> list[Row]:
    """Split at tabs. BIDS quotes only a cell that holds one, so other quotation marks are text."""
    width, rows = next((line.count("\t") for line in lines if "\t" in line), 0), []
    for number, line in enumerate(lines, 1):
        cells = line.split("\t") if line.count("\t") <= width else _TAB_CELL.findall(f"{line}\t")
        # R and pandas quote whole cells all the same.
        bare = (c[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, c) else c for c in cells)
        rows.append(_row(number, bare))
    return rows


def _split(path: Path, lines: list[str], delimiter: str, quote: str) -> list[Row]:
    # Spaces after a closing quote are common, and strict parsing would refuse them.
    stray = re.compile(rf"(?<={quote}) +(?={re.escape(delimiter)}|$)", re.MULTILINE)
    reader = csv.reader(
        io.StringIO(stray.sub("", "\n".join(lines))),
        delimiter=delimiter,
        quotechar=quote,
        skipinitialspace=True,
        strict=True,
    )
    rows, number = [], 1
    try:
        for cells in reader:
            if reader.line_num > number:
                # A note may run over several lines, but those are not split as its first one is.
                spanned = lines[number - 1 : reader.line_num]
                first, *more = (s.count(delimiter) - s.count(f"{delimiter} ") for s in spanned)
                if first in more and first >= len(cells) - 1:
                    raise csv.Error(f"one cell would hold the rows down to {reader.line_num}")
            # A lone pair of quotes is how a missing label is written in a single column.
            missing = delimiter == _NO_DELIMITER and lines[number - 1] == '""'
            rows.append(Row(number, [""]) if missing else _row(number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        raise TableError(
            f"{path}, row {number}: a quotation mark is unclosed or misplaced ({error}).",
            "Correct that row, or set --delimiter.",
        ) from None
    return rows


def _workbook_sheets(path: Path, sheet: str | int | None) -> dict[str, list[Row]]:
    openpyxl = require("openpyxl", "excel", path)
    with path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would lose on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if size > MAX_UNPACKED_BYTES:
                raise _too_large(path, f"unpacks to {size:,} bytes", MAX_UNPACKED_BYTES)
            load = partial(openpyxl.load_workbook, file, read_only=True)
            with closing(load()) as book:
                chosen = _chosen(path, book.worksheets, sheet)
                sheets = {each.title: _sheet_rows(path, each, load) for each in chosen}
        except InputError:
            raise
        except Exception as error:
            raise TableError(
                f"{path} is damaged or is not an .xlsx workbook ({error}).",
                "Save it again as .xlsx or CSV, without a password.",
            ) from error
    sheets = {title: rows for title, rows in sheets.items() if any(row.cells for row in rows)}
    return {t: rows for t, rows in sheets.items() if not _NOTES.fullmatch(name_key(t))} or sheets


def _chosen(path: Path, sheets: list[Any], sheet: str | int | None) -> list[Any]:
    if sheet is None:
        return [s for s in sheets if s.sheet_state == "visible"]
    key = name_key(str(sheet))
    named = [s for s in sheets if isinstance(sheet, str) and name_key(s.title) == key]
    chosen = named or [s for number, s in enumerate(sheets, 1) if str(number) == key]
    if chosen:
        return chosen
    raise InputError(
        f"{path} has no sheet {sheet!r}. Its sheets are {quoted([s.title for s in sheets])}; "
        "give one of these to --sheet, or its number from 1."
    )


def _sheet_rows(path: Path, sheet: Any, load: Callable[..., Any]) -> list[Row]:
    texts = [list(map(_cell_text, cells)) for cells in _sheet_cells(path, sheet)]
    if any(UNSAVED in cells for cells in texts):
        # openpyxl gives a cell's formula or its saved value, but not both.
        saved = _sheet_cells(path, load(data_only=True)[sheet.title])
        for cell in chain.from_iterable(saved):
            if cell.value is not None or cell.data_type == "str":
                texts[cell.row - 1][cell.column - 1] = _cell_text(cell)
    rows = [_row(number, cells) for number, cells in enumerate(texts, 1)]
    width = max((len(row.cells) for row in rows), default=0)
    if width * sum(bool(row.cells) for row in rows) > MAX_CELLS:
        raise _too_large(path, f"unpacks to {len(rows):,} rows of {width:,} cells", MAX_CELLS)
    return [Row(n, cells and cells + [""] * (width - len(cells))) for n, cells in rows]


def _sheet_cells(path: Path, sheet: Any) -> Iterator[Any]:
    # Some programs record a wrong extent, which would cut the table short.
    sheet.reset_dimensions()
    count = 0
    for cells in sheet.iter_rows():
        count += len(cells) or 1
        if count > MAX_CELLS:
            raise _too_large(path, f"unpacks to at least {count:,} cells", MAX_CELLS)
        yield cells


def _cell_text(cell: Any) -> str:
    value = UNSAVED if cell.data_type == "f" else cell.value
    if cell.data_type == "e" and value not in UNDEFINED:
        return "#N/A"
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return cell_from(value)
