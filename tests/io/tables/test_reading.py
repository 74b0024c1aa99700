"""Label tables in text files, as people and spreadsheets save them."""

import numpy as np
import pytest

from multiway.io import read_table
from multiway.io._tables.reading import read_labels
from tests.helpers import real_data

CLEAN = "id,label,dose\n001,None,1.5\n002,café,-2\n003,NA,0.25\n004,F,10\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs with decimal commas": EUROPEAN.replace(";", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": CLEAN.replace(",", "    "),
    "aligned with decimal commas": EUROPEAN.replace(";", "    "),
    "aligned under a title": "My study\n\n" + CLEAN.replace(",", "  "),
    "semicolons": EUROPEAN,
    "declared": "sep=;\n" + EUROPEAN,
    "title": "Study 4, spring\n\n" + EUROPEAN,
    "title as wide as the table": "Study 4, spring, Leiden\n" + CLEAN,
    "padded title": "My study,,\n,,\n" + CLEAN,
    "preamble": "Subject:,12\nDate:,May\n\n" + CLEAN,
    "comments": "# made by hand, in May, twice\n" + CLEAN + "# end\n",
    "note": CLEAN + "\nMeasured in May\n",
    "total": CLEAN + "Total,,9.75\n",
    "total with a count": CLEAN + "Total (n=4),,9.75\n",
    "German mean": EUROPEAN + "Mittelwert;;2,4\n",
    "statistics": CLEAN + "\nMin,,-2\nMean:,,2.4\nSD,,5.2\n",
    "fenced": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.split()),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "quoted": "".join('"' + line.replace(",", '" , "') + '"\n' for line in CLEAN.split()),
    "single quotes": "".join("'" + line.replace(",", "','") + "'\n" for line in CLEAN.split()),
    "long preamble": "# made by hand\n" * 1200 + CLEAN,
    "upper case": CLEAN.replace("id,label,dose", "ID,Label,DOSE"),
    "repeated header": CLEAN.replace("003", "id,label,dose\n003"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, name="labels.txt", saved_as="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return read_labels(tmp_path / name, **options)

    return read


def contents(table):
    return {name: table.text(name).tolist() for name in table.columns}


def check_clean(table):
    assert [name.lower() for name in table.columns] == ["id", "label", "dose"]
    assert table.text("id").tolist() == ["001", "002", "003", "004"]
    assert table.text(" LABEL ").tolist() == ["None", "café", "NA", "F"]
    assert table.numbers("3").tolist() == [1.5, -2, 0.25, 10]
    assert [table.is_numeric(name) for name in table.columns] == [False, False, True]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, spelling):
    check_clean(read(SPELLINGS[spelling]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    check_clean(read(CLEAN, saved_as=encoding))
    assert read("y\né\nè\n", saved_as=encoding).text("y").tolist() == ["é", "è"]


def test_encoding_overrides(read):
    assert read("y\nŁódź\n", saved_as="cp1250", encoding="cp1250").text("y")[0] == "Łódź"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nb\na\n", {"1": ["a", "b", "a"]}),
        ("1\n2\n3", {"1": ["1", "2", "3"]}),
        ("target\nother\ntarget\n", {"1": ["target", "other", "target"]}),
        ("ash\n1,5\n2\n", {"ash": ["1,5", "2"]}),
        ("Pilot study\nlabel\na\nb\n", {"label": ["a", "b"]}),
        ("label\nleft hand\nboth feet\n", {"label": ["left hand", "both feet"]}),
        ("left hand\nrest\nleft hand\n", {"1": ["left hand", "rest", "left hand"]}),
        ("label\nclass 1\nclass 2\n", {"label": ["class 1", "class 2"]}),
        ("label\n<b>x</b>\n=1+1\n", {"label": ["<b>x</b>", "=1+1"]}),
        ("y\na\xa0b\ne\u0301\n", {"y": ["a b", "é"]}),
        ("a,1\nb,2\n\nc,x\na,4\n", {"1": ["a", "b", "c", "a"], "2": ["1", "2", "x", "4"]}),
        ("y,400\na,1.5\nb,2\n", {"y": ["a", "b"], "400": ["1.5", "2"]}),
        ("run y\n0 a\n0 b\n", {"run": ["0", "0"], "y": ["a", "b"]}),
        ("id,y\n1,'a\n2,b'\n", {"id": ["1", "2"], "y": ["'a", "b'"]}),
        ("# of trials,y\n3,a\n4,b\n", {"# of trials": ["3", "4"], "y": ["a", "b"]}),
        ("y\n# 1\nx\n", {"y": ["# 1", "x"]}),
        ("rest 0\nface 1\n", {"1": ["rest", "face"], "2": ["0", "1"]}),
        ("left hand   1\nrest        2\n", {"1": ["left hand", "rest"], "2": ["1", "2"]}),
        ("a;1,5\nb;2,5\n", {"1": ["a", "b"], "2": ["1,5", "2,5"]}),
        ("1,5;2,5\n2,5;3,5\n", {"1": ["1,5", "2,5"], "2": ["2,5", "3,5"]}),
        ("y;mass, kg\na;1,5\nb;2,5\n", {"y": ["a", "b"], "mass, kg": ["1,5", "2,5"]}),
        ("y,run\n1,5\n2,5\n", {"y": ["1", "2"], "run": ["5", "5"]}),
        ("y,tags\n1,a;b\n2,c;d\n", {"y": ["1", "2"], "tags": ["a;b", "c;d"]}),
        ('y,note\n1,"a,\n""b"""\n2,c\n', {"y": ["1", "2"], "note": ['a,\n"b"', "c"]}),
        ("s1.npy,a\ns2.npy,b\n", {"1": ["s1.npy", "s2.npy"], "2": ["a", "b"]}),
        (",0\n0,a\n1,b\n", {"1": ["0", "1"], "0": ["a", "b"]}),
        (
            '"y" "n"\n"1" "a b" 5\n"2" "c" 6\n',
            {"1": ["1", "2"], "y": ["a b", "c"], "n": ["5", "6"]},
        ),
        ("# ash run\n1.5 1\n2.5 2\n", {"ash": ["1.5", "2.5"], "run": ["1", "2"]}),
        ("y,run\n\n1,5\n2,5\n1,6\n", {"y": ["1", "2", "1"], "run": ["5", "5", "6"]}),
        ("May, 2024\n\ndose\n1,5\n2,5\n", {"dose": ["1,5", "2,5"]}),
        ("My study\n\nshare\n5%\n10%\n", {"share": ["5%", "10%"]}),
        ("My study\n\ny;tags\n1;a,b,c\n2;d,e,f\n", {"y": ["1", "2"], "tags": ["a,b,c", "d,e,f"]}),
        ("May, 2024\n\n1\ta,b\n2\tc,d\n", {"1": ["1", "2"], "2": ["a,b", "c,d"]}),
        ("Site:,Leiden\n\na,1\nb,2\n", {"1": ["a", "b"], "2": ["1", "2"]}),
        ("id,y\nJK,1\nAB,2\nSD,3\n", {"id": ["JK", "AB", "SD"], "y": ["1", "2", "3"]}),
        ("s1,target\ns2,x\ns3,target\n", {"1": ["s1", "s2", "s3"], "2": ["target", "x", "target"]}),
        ("<0.5,30\n2.5,41\n3,52\n", {"1": ["<0.5", "2.5", "3"], "2": ["30", "41", "52"]}),
        ("id,y\ns1,1\ns2,2\npilot,3\n", {"id": ["s1", "s2", "pilot"], "y": ["1", "2", "3"]}),
        ("y\n-\n+\n-\n", {"y": ["-", "+", "-"]}),
        ("y,n\naverage,1\nlow,2\nAverage,3\n", {"y": ["average", "low", "Average"], "n": [*"123"]}),
        ("y,y\n1,2\n3,4\n", {"y (1)": ["1", "3"], "y (2)": ["2", "4"]}),
    ],
)
def test_layouts(read, text, expected):
    assert contents(read(text)) == expected


@pytest.mark.parametrize(
    ("text", "flag", "options", "first"),
    [
        ("hand\nl\nr\nl\n", "--no-header", {"header": True}, ["l", "r", "l"]),
        ("hand\nl\nr\nl\n", "--header", {"header": False}, ["hand", "l", "r", "l"]),
        ("hand\nl\nr\nl\n", "--header", {"n_rows": (3, 64)}, ["l", "r", "l"]),
        ("hand\nl\nr\nl\n", "--header", {"n_rows": (4, 64)}, ["hand", "l", "r", "l"]),
        ("hand\nl\nr\nl\n", "--header", {"wanted": ["Hand", "2"]}, ["l", "r", "l"]),
        ("V2\nT1\nT2\nT1\nT2\n", "--header", {"header": True}, ["T1", "T2", "T1", "T2"]),
        ("l hand\n\nr\nr\n", "--header", {"header": False}, ["l hand", "r", "r"]),
        ("1,5\n2,5\n", "--delimiter", {"delimiter": ","}, ["1", "2"]),
        ("1,5\n2,5\n", "--decimal", {"decimal": ","}, ["1,5", "2,5"]),
        ("a,b;1\nc,d;2\n", "--delimiter", {"delimiter": ";"}, ["a,b", "c,d"]),
        ("1;a,b,c\n2;d,e,f\n", "--delimiter", {"delimiter": ";"}, ["1", "2"]),
        ("l hand\nl hand\n", "--delimiter", {"delimiter": "none"}, ["l hand", "l hand"]),
        ("l hand\nl hand\n", "--delimiter", {"delimiter": "space"}, ["l", "l"]),
    ],
)
def test_two_readings_are_an_error_until_settled(read, text, flag, options, first):
    with pytest.raises(ValueError, match=f"labels.txt.*{flag}"):
        read(text)
    assert read(text, **options).text(1).tolist() == first


@pytest.mark.parametrize("text", ["1 2 1\n", "1,2,1\n"])
def test_a_row_vector_with_a_label_per_sample(read, text):
    assert contents(read(text, n_rows=[3])) == {"1": ["1", "2", "1"]}


def test_a_table_of_the_wrong_length_is_not_made_to_fit(read):
    assert len(read("a\nb\na\nb\n", n_rows=[3])) == 4
    assert len(read("ash\n1\n2\n", n_rows=[3])) == 2
    assert len(read(SPELLINGS["total"], n_rows=[5])) == 4


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("y;z\n1,234;0,5\n2,345;1\n", {}, [1.234, 2.345]),
        ("y;z\n1,234;a\n2,345;b\n", {"decimal": "."}, [1234, 2345]),
        ("y;z\n1.234,5;a\n2 000;b\n", {}, [1234.5, 2000]),
        ('y,z\n"1,234.5",a\n1e-3,b\n', {}, [1234.5, 0.001]),
        ("y,z\n1.234,a\n2.345,b\n", {}, [1.234, 2.345]),
    ],
)
def test_numbers(read, text, options, expected):
    assert read(text, **options).numbers("y").tolist() == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Title\n\nid,y\n1,2\n\n2,\n", {}, "row 6, column 'y'.*empty"),
        ("id,y\n1,2\n2\n3,4\n", {}, "row 3.*empty"),
        ("y\n1\n\n2\n", {"n_rows": [3]}, "row 3.*empty"),
        ('y\n1\n""\n2\n', {}, "row 3.*empty"),
        ("id,y\n1,2\n2,NA\n", {}, "row 3.*'NA' is not a number"),
        ("id,y\n1,2\n2,1e999\n", {}, "row 3.*'1e999' is not a number"),
        ("id;y\n1;1,234\n2;5\n", {}, "row 2.*1234 or 1.234.*--decimal"),
        ("id;y\n1;1,5\n2;2,5\n3;3.5\n", {}, "row 4.*'3.5'.*--decimal"),
        ("id,y\n1,2\n2,3,5\n3,4\n", {}, "row 3: found 3 cells"),
        ("id y z\n1 2 3\n2 3\n3 4 5\n", {}, "row 3: found 2 cells"),
        ('id,y\n1,"2\n2,3\n', {}, "row 2.*quotation"),
        ('id,y,note\na,1,"\nb,2,\nc,3,"\nd,4,\n', {}, "row 2.*quotation.*down to 4"),
        ("id,y,age\na,1,30\nb,41\nc,0,52\nd,1,63\n", {}, "row 3: found 2 cells"),
        ("id,y,age\n,g/l,years\ns1,1,30\ns2,2,41\n", {}, "row 2.*looks like units"),
        ("id,y\ns1,1\ns2,2\n\nBatch two\ns3,3\ns4,4\ns5,5\ns6,6\n", {}, "row 5.*a heading"),
        ("id,y\ns1,1\ns2,2\ns3,3\n,6\n", {}, "row 5.*a sum"),
        ("id,y,sex\ns1,1,F\ns2,2,M\ns3,3,F\nAll,6,\n", {}, "row 5.*a sum"),
        ("id,y\n,-\ns1,1\ns2,2\n", {}, "row 2.*looks like units"),
        ("y\n[-]\na\nb\na\n", {}, "row 2.*looks like units"),
        (
            "id,y\ns1,1\ns2,2\ns3,3\nControls,\ns4,4\ns5,5\ns6,6\ns7,7\ns8,8\ns9,9\n",
            {},
            "row 5.*head",
        ),
        ("y\na\nb\na\nb\na\nb\nEND\n", {"n_rows": [6]}, "row 8.*a note"),
        ("y\n2.012\n719\n8.301\n", {}, "row 2.*2.012 or 2012.*--decimal"),
        ("id,z\n1,2\n", {}, "no column 'y'.*'id', 'z'"),
        ("id,y\n", {}, "no rows"),
        (" \n\n", {}, "empty"),
        ("PK\x03\x04\0\0", {}, "not a table"),
        ("y\n1\n", {"encoding": "klingon"}, "--encoding"),
        ("y\né\n", {"saved_as": "cp1252", "encoding": "utf-8"}, "--encoding"),
        ("y\n1\n", {"delimiter": "ab"}, "--delimiter"),
        ("y\n1\n", {"decimal": ";"}, "--decimal"),
        ("y\n1\n", {"sheet": "a"}, "--sheet"),
    ],
)
def test_errors_name_the_file_and_the_cause(read, text, options, message):
    with pytest.raises(ValueError, match=f"labels.txt.*{message}"):
        read(text, **options).numbers("y")


def test_a_row_may_lack_its_last_remark(read):
    table = read("id,y,note\na,1,fine\nb,2\nc,3,moved\nd,4,fine\n")
    assert table.numbers("y").tolist() == [1, 2, 3, 4]


def test_a_note_of_several_lines_is_one_cell(read):
    table = read('y,note\n1,"moved,\nthen slept, twice\nor more"\n2,"late\nagain, sorry"\n')
    assert table.numbers("y").tolist() == [1, 2]


def test_samples_above_a_heading_are_no_title(read):
    with pytest.raises(ValueError, match=r"row 5.*a heading"):
        read("1 20\n2 31\n1 42\n\nSecond batch\n" + "2 53\n1 64\n" * 3)


def test_a_year_is_the_name_of_a_column(read):
    table = read("code,2019,2020\ns1,3,4\ns2,5,6\n", wanted=["2020"])
    assert table.numbers("2020").tolist() == [4, 6]


def test_an_empty_first_label_is_not_a_title(read):
    with pytest.raises(ValueError, match=r"row 1.*empty"):
        read("1,\n2,a\n3,b\n4,a\n").text(2)


def test_measurements_with_a_gap_are_numeric_and_codes_are_not(read):
    table = read("dose,y\n1.5,1\nNA,None\n2.5,2\n3,1\n")
    assert table.is_numeric("dose")
    assert not table.is_numeric("y")


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr("multiway.io._formats.rows.MAX_TABLE_BYTES", 10)
    with pytest.raises(ValueError, match=r"bytes, above the limit of 10"):
        read(CLEAN)


def test_vectors_are_columns(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, X=np.ones((3, 2, 2)), y=[1.0, 2, 1], dose=[1.234, 2, np.nan], names=["a", "b"])
    table = read_table(path)
    assert table.columns == ("y", "dose")
    assert table.text("y").tolist() == ["1", "2", "1"]
    with pytest.raises(ValueError, match=r"row 3.*empty"):
        table.numbers("dose")
    assert read_labels(path, n_rows=[2]).columns == ("names",)
    assert read_labels(path, wanted=["Names"]).columns == ("names",)
    with pytest.raises(ValueError, match="differ in length"):
        read_labels(path, wanted=["y", "names"])


def test_haxby_attributes():
    table = read_table(real_data("files/attributes_literal.txt"))
    assert (table.columns, len(table)) == (("1", "2"), 1452)
    assert (len(set(table.text(1))), len(set(table.numbers(2)))) == (9, 12)
