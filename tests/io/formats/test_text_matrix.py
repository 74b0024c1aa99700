"""Matrices in text files and workbooks, with and without labels in their margins."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from multiway.io import read_dataset, read_tensor
from multiway.io._arrays.samples import load_samples
from multiway.io._formats.variables import open_variables

M = np.random.default_rng(0).normal(size=(6, 5)).round(2)
SIDE, TOP = np.arange(300, 360, 10), np.arange(250, 275, 5)


def write(path, rows, sep=","):
    path.write_text("".join(sep.join(map(str, row)) + "\n" for row in rows))
    return path


def margined(values=M, corner="em/ex", side=SIDE, top=TOP):
    return [[corner, *top], *([label, *row] for label, row in zip(side, values, strict=True))]


def one(path, **options):
    return load_samples(path, sample_shape=M.shape, **options)


@pytest.mark.parametrize("corner", ["em/ex", "", "0", "NaN", "Wavelength (nm)"])
@pytest.mark.parametrize(
    ("name", "sep"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t"), ("a.txt", "  ")]
)
def test_wavelengths_along_the_top_and_the_side(corner, name, sep, tmp_path):
    path = write(tmp_path / name, margined(corner=corner), sep)
    if sep == ";":
        path.write_text(path.read_text().replace(".", ","), "utf-16")
    samples = one(path)
    np.testing.assert_array_equal(samples.X, [M])
    np.testing.assert_array_equal(samples.axes[0].labels, SIDE)
    np.testing.assert_array_equal(samples.axes[1].labels, TOP)


def test_titles_gaps_and_units(tmp_path):
    rows = margined(corner="Wavelength (nm)", top=[f"{n} nm" for n in TOP])
    rows[1][1], rows[3][5] = "", "NA"
    samples = one(
        write(
            tmp_path / "a.csv", [["Scan of Monday"], ["Slit:", 5], [], *rows, [], ["End of scan"]]
        )
    )
    assert np.argwhere(np.isnan(samples.X[0])).tolist() == [[0, 0], [2, 4]]
    assert [(axis.name, axis.unit) for axis in samples.axes] == [("wavelength", "nm"), (None, "nm")]
    assert "outside the matrix: 1, 2, 12" in " ".join(samples.how)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in margined(corner=None):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(read_tensor(tmp_path / "a.xlsx"), M)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("columns", [TOP, list("abcde"), range(5)])
def test_data_frames(columns, index, tmp_path):
    pd.DataFrame(M, columns=columns).to_csv(tmp_path / "a.csv", index=index)
    samples = load_samples(tmp_path / "a.csv", n_samples=6)
    np.testing.assert_array_equal(samples.X, M)
    assert samples.axes[0].labels.tolist() == list(columns)


def test_named_columns_beside_wavelengths_are_no_part_of_the_spectra(tmp_path):
    rows = [["id", "fat", *TOP, "kind"], *([k, 3.5 * k, *row, "pork"] for k, row in enumerate(M))]
    samples = load_samples(write(tmp_path / "a.csv", rows))
    np.testing.assert_array_equal(samples.X, M)
    assert "not part of the matrix: fat, kind" in " ".join(samples.how)


@pytest.mark.parametrize(
    "top", [TOP, [1100.0, 1103.1, 1107.9, 1121.0, 1150.4], [260, 250, 270, 255, 265]]
)
@pytest.mark.parametrize("count", [1, 6])
def test_a_row_of_numbers_is_not_taken_for_a_sample_in_silence(top, count, tmp_path):
    path = write(tmp_path / "a.csv", [top, *M[:count]])
    with pytest.warns(UserWarning, match="header.*left out.*'all'"):
        np.testing.assert_array_equal(load_samples(path, sample_shape=(5,)).X, M[:count])
    with pytest.warns(UserWarning, match="kept as data"):
        assert len(load_samples(path, n_samples=count + 1).X) == count + 1
    assert read_tensor(path, variable="all").shape == (count + 1, 5)


@pytest.mark.parametrize(
    "values",
    [M, np.arange(30.0).reshape(6, 5), M + np.r_[5000, 0, 0, 0, 0], np.sort(M), np.eye(6), M[:1]],
)
def test_plain_numbers_are_left_whole(values, tmp_path):
    np.testing.assert_array_equal(read_tensor(write(tmp_path / "a.csv", values)), values)


def test_files_of_a_folder_are_matched_by_their_labels(tmp_path):
    write(tmp_path / "a.csv", margined())
    write(tmp_path / "b.csv", margined(M[::-1], side=SIDE[::-1]))
    write(tmp_path / "c.csv", margined(M.T, side=TOP, top=SIDE))
    np.testing.assert_array_equal(read_tensor(tmp_path), [M] * 3)
    write(tmp_path / "d.csv", margined(side=SIDE + 10))
    with pytest.raises(ValueError, match=r"d\.csv has 310 to 360.*a\.csv has 300 to 350"):
        read_tensor(tmp_path)


def test_new_files_are_matched_to_the_model(tmp_path):
    fit = one(write(tmp_path / "a.csv", margined()), axes=["emission:nm", "excitation:nm"])
    turned = write(tmp_path / "b.csv", margined(M.T[::-1], side=TOP[::-1], top=SIDE))
    new = one(turned, fitted=fit.axes, axes=["emission:nm", "excitation:nm"])
    np.testing.assert_array_equal(new.X, fit.X)
    with pytest.raises(ValueError, match="lacks 270"):
        one(write(tmp_path / "c.csv", margined(M[:, :4], top=TOP[:4])), fitted=fit.axes)


def test_clock_times_are_no_labels(tmp_path):
    for k in range(2):
        write(tmp_path / f"{k}.csv", margined(corner="time", side=SIDE + 99 * k, top=list("abcde")))
    with pytest.warns(UserWarning, match="matched by position"):
        samples = load_samples(tmp_path)
    np.testing.assert_array_equal(samples.X, [M, M])
    assert (samples.axes[0].name, samples.axes[0].labels) == ("time", None)


def test_a_guess_must_hold_in_every_file(tmp_path):
    rising = np.vstack([np.arange(5), M[1:]])
    for name, values in zip("abc", (rising, M, M), strict=True):
        write(tmp_path / f"{name}.csv", values)
    np.testing.assert_array_equal(read_tensor(tmp_path), [rising, M, M])


def test_a_model_that_was_fitted_with_the_margins_keeps_them(tmp_path):
    write(tmp_path / "a.csv", margined(corner=0))
    with pytest.warns(UserWarning, match="kept as data"):
        assert load_samples(tmp_path, sample_shape=(7, 6)).X[0, 0, 1] == 250


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n4,5x,6\n7,8,9\n", r"row 3, column 2: '5x' is not a number"),
        ("1,2,3\n4,5,6\n7,8\n", "row 3: found 2"),
        ("a;b\n1,234;2,345\n3,456;4,567\n", "can be 1234 or 1.234"),
        ("a,b\nc,d\n", "no numbers"),
        ("", "no numbers"),
    ],
)
def test_text_that_is_no_matrix(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"a\.csv.*{message}"):
        read_tensor(tmp_path / "a.csv")


def test_a_row_of_units_is_no_sample_but_a_row_of_gaps_is(tmp_path):
    for second, count in (["mV"] * 5, 6), (["NA"] * 5, 7):
        assert len(read_tensor(write(tmp_path / "a.csv", ["abcde", second, *M]))) == count


def test_the_target_cannot_be_one_of_the_features(tmp_path):
    path = write(tmp_path / "a.csv", [["fat", *"bcde"], *M])
    with pytest.raises(ValueError, match="target fat among its columns"):
        read_dataset(path, path, target="fat")
    write(path, [["fat", *TOP[1:]], *M])
    data = read_dataset(path, path, target="fat")
    np.testing.assert_array_equal(np.c_[data.y, data.X], M)


def test_a_last_sample_without_values_is_no_note(tmp_path):
    rows = [["id", *"abcde"], *([f"s{k}", *row] for k, row in enumerate(M)), ["s6", *[""] * 5]]
    assert np.isnan(read_tensor(write(tmp_path / "a.csv", rows))[6]).all()


@pytest.mark.parametrize(("place", "cell"), [(2, "x"), (4, "27O"), (0, "25O")])
def test_a_damaged_wavelength_brings_a_warning(place, cell, tmp_path):
    header = [*TOP[:place], cell, *TOP[place + 1 :]]
    with pytest.warns(UserWarning, match=rf"not in the columns {place + 1} \('{cell}'\)"):
        assert load_samples(write(tmp_path / "a.csv", [header, *M])).X.shape == (6, 4)


@pytest.mark.parametrize("cell", ["", "NaN"])
def test_a_header_with_a_gap_brings_a_warning(cell, tmp_path):
    path = write(tmp_path / "a.csv", [[*TOP[:3], cell, TOP[4]], *M])
    with pytest.warns(UserWarning, match="no number in the columns 4. It is kept as data"):
        assert load_samples(path).X.shape == (7, 5)


def test_infinity_in_the_corner_does_not_make_the_header_a_sample(tmp_path):
    path = write(tmp_path / "a.csv", [["inf", *TOP], *np.c_[M[:, 0], M]])
    with pytest.warns(UserWarning, match="looks like a header"):
        np.testing.assert_array_equal(load_samples(path).X, M)


@pytest.mark.parametrize("ending", [".dat", ".DPT", ".1D", ".asc", ".prn", ".xy", ".tab"])
def test_the_endings_of_instruments(ending, tmp_path):
    for k in range(3):
        path = write(tmp_path / f"s{k}{ending}", margined(M + k, corner=f"S{k}"), "\t")
    write(tmp_path / "labels.csv", [["file", "y"], ["s2", 1.5], ["s0", 2.5], ["s1", 0.5]])
    (tmp_path / "s0.dat" if ending != ".dat" else tmp_path / "raw.dat").write_bytes(bytes(64))
    np.testing.assert_array_equal(read_tensor(path), M + 2)
    np.testing.assert_array_equal(read_tensor(tmp_path), [M, M + 1, M + 2])
    data = read_dataset(tmp_path, tmp_path / "labels.csv")
    np.testing.assert_array_equal(data.X, [M + 2, M, M + 1])


@pytest.mark.parametrize(
    ("name", "content", "remedy"),
    [
        ("a.dat", np.arange(9.0).tobytes(), "is binary.*numpy.fromfile"),
        ("a.dat", b"\x80\x02}q\x00", "is a pickle"),
        ("a.asc", b"ncols 2\nnrows 1\nNODATA_value -9999\n1 -9999\n", "Rasterio"),
        ("a.ts", b"@problemName a\n@data\n1,2:3,4:left\n", "load_from_ts_file"),
        ("a.arff", b"@relation a\n", "load_from_arff_file"),
        ("a.17", b"\n\n\xfe\xfe\0\0", "OPUS.*dpt"),
        ("a.func.gii.gz", b"\x1f\x8b", "nibabel"),
        ("a.mat", b"/NumWaves 2\n/Matrix\n1 0\n", "Vest2Text"),
    ],
)
def test_formats_that_are_not_read_get_a_remedy(name, content, remedy, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=remedy) as error:
        read_tensor(tmp_path / name)
    assert "truncated" not in str(error.value)


LONG = np.array([(ex, em, M[j, k]) for k, ex in enumerate(TOP) for j, em in enumerate(SIDE)])


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize("columns", [[1, 2], [0, 1, 2], [1, 0, 2]])
def test_scans_one_below_another(columns, has_header, tmp_path):
    header = [np.array(["ex", "em", "intensity"])[columns]] if has_header else []
    for name in "ab":
        write(tmp_path / f"{name}.txt", [*header, *LONG[:, columns]], "\t")
    samples = load_samples(tmp_path)
    np.testing.assert_array_equal(samples.X, [M.T, M.T])
    np.testing.assert_array_equal(samples.axes[0].labels, TOP if 0 in columns else range(1, 6))
    np.testing.assert_array_equal(samples.axes[1].labels, SIDE)
    write(tmp_path / "c.txt", [*header, *(LONG + np.r_[0, 10, 0])[:, columns]], "\t")
    with pytest.raises(ValueError, match=r"c\.txt has 310 to 360"):
        load_samples(tmp_path)


def test_scans_that_differ_in_their_points_are_one_long_scan(tmp_path):
    write(tmp_path / "a.csv", LONG[1:, 1:])
    np.testing.assert_array_equal(read_tensor(tmp_path), [LONG[1:, 2]])


def test_a_model_that_was_fitted_to_stacked_wavelengths_keeps_them(tmp_path):
    write(tmp_path / "a.csv", LONG[:, 1:])
    with pytest.warns(UserWarning, match="kept as data"):
        np.testing.assert_array_equal(load_samples(tmp_path, sample_shape=(30, 2)).X, [LONG[:, 1:]])


def test_classes_in_turn_are_no_scans(tmp_path):
    values = np.c_[np.arange(12) % 4, np.vstack([M, -M])]
    np.testing.assert_array_equal(read_tensor(write(tmp_path / "a.csv", values)), values)


@pytest.mark.parametrize(
    ("header", "column"),
    [(["id", "", *TOP[1:]], 2), (["id", *TOP[:4], "Unnamed: 5"], 6), (["", *TOP[1:]], 1)],
)
def test_numbers_without_a_heading_are_refused(header, column, tmp_path):
    rows = [[f"s{k}", *row][-len(header) :] for k, row in enumerate(M)]
    with pytest.raises(ValueError, match=f"column {column} has numbers but no heading"):
        read_tensor(write(tmp_path / "a.csv", [header, *rows]))


@pytest.mark.parametrize("top", [TOP, "abcde"])
@pytest.mark.parametrize(
    ("heading", "ids"),
    [
        ("Subject", ["001", "012", "003", "010", "100", "007"]),
        ("SUB_ID", [50003, 50011, 50004, 50002, 51000, 50007]),
        ("sample", ["1.1", "1.10", "1e3", "2", "3", "4"]),
        ("code", list("fbdcae")),
        ("id", ["s1"]),
    ],
)
def test_ids_arrive_as_they_were_written(heading, ids, top, tmp_path):
    path = write(tmp_path / "a.csv", margined(M[: len(ids)], heading, ids, top))
    with open_variables(path) as variables:
        np.testing.assert_array_equal(variables[""].read(), M[: len(ids)])
        side = variables[""].axes[0]
    assert (side.name, side.labels.tolist()) == (heading, ids)
