"""Output in an encoding that lacks the user's words, and files' names that have no encoding."""

import contextlib
import csv
import io
import json
import os
import shlex
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from multiway._cli import main

QUICK = "--norm 0 --alphas 2 --eps 0.1 --inner-folds 2"
CLASSES = ["\N{GREEK SMALL LETTER ALPHA}", "病"]


def printed(line, encoding, status=0):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        assert main(shlex.split(line)) == status
    return out.buffer.getvalue(), err.buffer.getvalue()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_no_command_fails_and_no_result_changes(run, scans, write_table, encoding):
    write_table("病.csv", y=CLASSES * 15)
    out, _ = printed(f"fit x.npy 病.csv {QUICK} --no-score --out m.npz", encoding)
    assert rb"\u75c5" in out
    out, _ = printed("inspect m.npz --json", encoding)
    assert list(json.loads(out)["data"]["classes"]) == CLASSES
    assert rb"\u75c5.npy" in printed("predict m.npz 病.npy", encoding, status=2)[1]

    run("predict m.npz x.npy --probabilities --out p.csv")
    out, err = printed("predict m.npz x.npy --probabilities", encoding)
    assert out.splitlines() == Path("p.csv").read_bytes().splitlines()
    assert b"UTF-8" in err


def test_a_table_that_the_encoding_holds_stays_in_it(run, scans, write_table):
    write_table("y.csv", y=["é", "ü"] * 15)
    run.fit("x.npy y.csv --out m.npz")
    assert set(printed("predict m.npz x.npy", "cp1252")[0].split()[1:]) == {b"\xe9", b"\xfc"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_undecodable_names_stay_apart(run, scans, monkeypatch):
    # pytest's workers cannot send a log that has such names.
    monkeypatch.setattr("multiway._workflow.log.propagate", False)
    monkeypatch.setattr("multiway._report.figures._DPI", 20)
    for unnamed in ("model_figures", "prediction_figures"):
        monkeypatch.setattr(f"multiway._report.figures.{unnamed}", lambda *_: [])
    study = os.fsdecode(b"\xe9tude")
    for k, x in enumerate(scans[:16]):
        place = Path(study, os.fsdecode(bytes([0xE0 + k // 2])))
        place.mkdir(parents=True, exist_ok=True)
        np.save(place / f"sub{k}.npy", x)
    Path("y.csv").write_text("subject,y\n" + "".join(f"{k},{k % 2}\n" for k in range(16)), "utf-8")
    pattern = f"{study}/*/*.npy"
    line = f"fit {pattern} y.csv --groups folder {QUICK} --folds 2 --out m.npz --results out"
    assert rb"\xe9tude" in printed(line, "utf-8")[1]
    assert r"\xe0" in Path("out/figures/scores_by_group.svg").read_text("utf-8")
    expected = {rf"\x{0xE0 + k // 2:x}/sub{k}.npy" for k in range(16)}
    tables = [run(f"predict m.npz {pattern}"), Path("out/predictions.csv").read_text("utf-8")]
    for table in tables:
        assert {row["name"] for row in csv.DictReader(io.StringIO(table))} == expected
    run(f"predict m.npz {pattern} --out p.xlsx")
    assert {row[0] for row in openpyxl.load_workbook("p.xlsx").active.values} > expected
