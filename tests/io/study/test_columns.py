"""Missing values, their codes, and labels that are spelled in several ways."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from multiway.io import read_dataset

N = 24
ROLES = ["target", "covariates", "groups", "within"]
IQ = np.random.default_rng(0).normal(105, 15, N).round().astype(int).tolist()


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(N).repeat(6).reshape(N, 2, 3))


def read(values, role="target", ending="tsv", **options):
    """Return what the column `v` became, the samples that were kept, and the warnings."""
    path, y, values = f"t.{ending}", np.arange(N) + 0.5, (values * N)[:N]
    if ending == "tsv":
        rows = [("y", "v"), *zip(y, values, strict=True)]
        Path(path).write_text("".join(f"{a}\t{b}\n" for a, b in rows), "utf-8")
    elif ending == "xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        for row in [("y", "v"), *zip(y, values, strict=True)]:
            book.active.append(row)
        book.save(path)
    elif ending == "mat":
        savemat(path, {"y": y, "v": values})
    else:
        np.savez(path, y=y, v=values)
    with warnings.catch_warnings(record=True, action="always") as caught:
        data = read_dataset("x.npy", path, **{"target": "y", role: "v"}, **options)
    column = data.covariates["v"] if role == "covariates" else getattr(data, role, data.y)
    return column.tolist(), data.X[:, 0, 0].tolist(), " ".join(str(w.message) for w in caught)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("mark", "ending"),
    [
        *((mark, "tsv") for mark in ["NA", "NaN", "#N/A", "NULL", ".", "None", "\N{EN DASH}"]),
        ("#DIV/0!", "xlsx"),
        ("NA", "npz"),
        (np.nan, "npz"),
        (np.nan, "mat"),
    ],
)
def test_a_mark_among_numbers_is_missing(mark, ending, role):
    column, kept, said = read([0, 1, mark], role, ending)
    assert [int(value) for value in column] == [0, 1] * 8
    assert kept == [row for row in range(N) if row % 3 != 2]
    assert "Left out 8 samples" in said


@pytest.mark.parametrize(
    "values", [["001", "002", "NA"], ["TRUE", "FALSE", "NA"], ["a", "b", "#N/A"], ["a", "b", "nan"]]
)
def test_other_marks_that_are_no_label(values):
    assert read(values)[0] == values[:2] * 8


@pytest.mark.parametrize("mark", ["N/a", "NAN", "#WERT!"])
def test_marks_that_are_missing_among_words(mark):
    assert read(["a", "b", mark])[0] == ["a", "b"] * 8


@pytest.mark.parametrize("mark", ["-", "\N{EN DASH}", "n.a.", "n.d.", "Missing"])
def test_a_doubtful_label_gets_a_warning(mark):
    assert f"--missing '{mark}'" in read(["ill", "well", mark])[2]


@pytest.mark.parametrize("unit", ["%", " mg"])
def test_measurements_with_a_unit_are_no_classes(unit):
    values = [f"{k}.5{unit}" for k in range(N)]
    with pytest.raises(ValueError, match=f"row 2, column 'v': '0.5{unit}' is not a number"):
        read(values)
    assert read(values, task="classification")[0] == values
    assert read(values[:3])[0] == values[:3] * 8


def test_among_words_a_mark_is_a_label_until_it_is_declared():
    assert read(["None", "+", "-"])[::2] == (["None", "+", "-"] * 8, "")
    values = ["yes", "no", "NA"]
    column, _, said = read(values)
    assert column == values * 8
    assert "--missing 'NA'" in said
    assert read(values, not_missing="NA")[::2] == (values * 8, "")
    assert read(values, classes="NA,no")[::2] == (["no", "NA"] * 8, "")
    assert read(values, missing="NA")[0] == ["yes", "no"] * 8
    assert read([5, 10, "None"], not_missing="None")[0] == ["5", "10", "None"] * 8


def test_an_empty_label_is_an_error():
    with pytest.raises(ValueError, match=r"row 4, column 'v'.*empty"):
        read([0, 1, "", "NA"])


@pytest.mark.parametrize("role", ["target", "covariates"])
@pytest.mark.parametrize(
    ("others", "code"),
    [(IQ[:7], -9999), (IQ[:7], -9), (IQ[:7], 999), ([0, 1], 9), ([-1, 1], -99), (IQ[1:], -999.9)],
)
def test_a_code_is_an_error_until_it_is_explained(others, code, role):
    values = [*others, code]
    with pytest.raises(ValueError, match=f"column v has {code}.*--missing {code}.*--not-missing"):
        read(values, role)
    column = (values * N)[:N]
    assert read(values, role, missing=code)[0] == [value for value in column if value != code]
    assert read(values, role, not_missing=[code])[0] == column


def test_each_code_needs_a_word_of_its_own():
    values = [*IQ[:6], "-9999.0", 999]
    with pytest.raises(ValueError, match="has 999,"):
        read(values, missing=-9999)
    with pytest.raises(ValueError, match="has -9999,"):
        read(values, missing="y=-9999,V=999")
    assert read(values, missing="-9999,999")[0] == IQ[:6] * 3


@pytest.mark.parametrize(
    "values",
    [
        [-1, 1],
        [4, 9],
        [1, 3, 9],
        [-9, 0, 9],
        [-9, -6, -5, 2],
        [0, 0, 0, 0, 0.5, 12, 5000],
        [210, 340, 620, 999, 999],
        [61, 72, 85, 99],
        [*range(23), 99],
    ],
)
def test_real_values_are_no_codes(values):
    assert read(values, task="regression")[0] == (values * N)[:N]


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(
    ("label", "slip"),
    [
        ("control", "Control"),
        ("left hand", "Left  Hand"),
        ("grade 1", "grade1"),
        ("F", "f"),
        ("a", "a."),
        ("a", "\N{FULLWIDTH LATIN SMALL LETTER A}"),
    ],
)
def test_spellings_of_a_label_are_one(label, slip, role):
    column, _, said = read([slip, label, label, "other"], role)
    assert column == [label, label, label, "other"] * 6
    assert f"taken as {label!r}" in said


@pytest.mark.parametrize("values", [["AA", "Aa", "aa"], ["a", "A", "b", "B"], ["word", "WORD"]])
def test_case_is_kept_where_it_may_be_the_point(values):
    column, _, said = read(values)
    assert column == (values * N)[:N]
    assert "kept apart" in said


def test_classes_are_spelled_as_they_are_asked_for():
    assert set(read(["Ill", "ILL", "well", "x"], classes="ill,well")[0]) == {"ill", "well"}
    assert set(read(["CO", "Co", "Ni"], classes="CO,Co")[0]) == {"CO", "Co"}
    assert read(["a", "A", "b"], classes="a,b")[0] == ["a", "b"] * 8


def test_groups_that_are_found_are_spelled_alike_too():
    people = [f"{'sS'[row % 2]}{row // 2}" for row in range(N)]
    Path("t.csv").write_text("y,subject\n" + "".join(f"{k}.5,{p}\n" for k, p in enumerate(people)))
    assert read_dataset("x.npy", "t.csv", target="y").description["n_groups"] == N // 2
