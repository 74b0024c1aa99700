"""Label tables in Excel workbooks."""

import re
import sys
import zipfile

import pytest

from multiway.io import read_table
from multiway.io._tables.reading import read_labels

openpyxl = pytest.importorskip("openpyxl")

ROWS = [["id", "label", "dose"], ["001", "None", 1.234], ["002", 2.0, 2.345], ["003", True, 3]]


@pytest.fixture
def write(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "labels.xlsx")
        return tmp_path / "labels.xlsx"

    return write


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("rows", [ROWS, [["My study"], [], *([None, *row] for row in ROWS)]])
def test_cells_keep_their_values(write, rows, decimal):
    table = read_table(write(data=rows), decimal=decimal)
    assert table.columns == ("id", "label", "dose")
    assert table.text("id").tolist() == ["001", "002", "003"]
    assert table.text("label").tolist() == ["None", "2", "TRUE"]
    assert table.numbers("dose").tolist() == [1.234, 2.345, 3]


def test_ids_padded_by_their_format(write):
    path = write(data=[["id"], [7]])
    book = openpyxl.load_workbook(path)
    book["data"]["A2"].number_format = "000"
    book.save(path)
    assert read_table(path).text("id").tolist() == ["007"]


@pytest.mark.parametrize("cell", [None, "#DIV/0!"])
def test_a_missing_value_names_its_row(write, cell):
    with pytest.raises(ValueError, match=r"labels.xlsx, row 6.*empty"):
        read_table(write(data=[[], *ROWS, ["004", cell, 1]])).text("label")


def test_a_formula_gives_its_saved_value_or_an_error_that_says_so(write):
    path = write(data=[["id", "y"], ["a", "=1+1"], ["b", "=2+2"], [None, '=""']])
    with pytest.raises(ValueError, match=r"row 2, column 'y'.*formula without a saved value"):
        read_table(path).numbers("y")
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, text in parts.items():
            text = re.sub(r"<f>(\d)\+\d</f><v ?(/>|></v>)", r"<f>\1*1</f><v>\1</v>", text)
            book.writestr(name, text.replace('r="B4"', 'r="B4" t="str"'))
    assert read_table(path).numbers("y").tolist() == [1, 2]


def test_an_unused_formula_is_no_obstacle(write):
    path = write(data=[["y", "twice"], [1, "=2*A2"], [2, "=2*A3"]])
    assert read_table(path).numbers("y").tolist() == [1, 2]


def test_several_sheets(write):
    assert len(read_table(write(README=[["Recorded in May"]], data=ROWS))) == 3
    path = write(pilot=[["label"], ["a"]], data=ROWS)
    for options in [{"sheet": "DATA"}, {"sheet": "3"}]:
        assert len(read_labels(path, **options)) == 3
    for options in [{}, {"sheet": "other"}]:
        with pytest.raises(ValueError, match=r"'pilot', 'data'.*--sheet"):
            read_table(path, **options)


def test_a_slip_in_one_sheet_does_not_choose_the_other(write):
    path = write(final=[ROWS[0], [None, None, "(mg)"], *ROWS[1:]], old=ROWS)
    with pytest.raises(ValueError, match=r"'final', 'old'.*--sheet"):
        read_labels(path, wanted=["dose"], n_rows=[3])


def test_a_truncated_workbook(write):
    path = write(data=ROWS)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"labels.xlsx is damaged"):
        read_table(path)


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_UNPACKED_BYTES"])
def test_size_limits(write, monkeypatch, limit):
    monkeypatch.setattr(f"multiway.io._formats.rows.{limit}", 5)
    with pytest.raises(ValueError, match=r"labels.xlsx unpacks to .* limit of 5"):
        read_table(write(data=ROWS))


def test_the_extra_is_named(write, monkeypatch):
    path = write(data=ROWS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r"multiway\[excel\]"):
        read_table(path)
