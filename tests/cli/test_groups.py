"""The command line finds groups, says so, and gives what Python does."""

from pathlib import Path

import numpy as np
import pytest

from multiway import compare
from multiway.io import read_dataset
from tests.io.recordings import raw_from, saved

SCORE = "--models flat,chance --inner-folds 2"


@pytest.fixture
def scans(run, write_table):
    """Three scans of each of 16 flies, whose diagnosis means nothing."""
    rng, fly = np.random.default_rng(0), np.arange(48) % 16
    np.save("x.npy", rng.normal(size=(16, 5, 8))[fly] + 0.3 * rng.normal(size=(48, 5, 8)))
    write_table("t.csv", fly=[f"m{k}" for k in fly], y=np.array(["ko", "wt"])[fly % 2])


@pytest.mark.parametrize(
    ("groups", "line"),
    [(None, "16 in fly, held out whole, since each has one target"), ("none", "none, as asked")],
)
def test_groups_are_found_unless_overruled(run, scans, groups, line):
    flag = f"--groups {groups}" if groups else ""
    record = run.json(f"compare x.npy t.csv {SCORE} {flag}")
    assert record["validation"]["grouping"] == line
    assert line in " ".join(run(f"compare x.npy t.csv {SCORE} {flag}").split())
    assert (record["score"]["value"] > 0.9) == (groups == "none")

    data = read_dataset("x.npy", "t.csv", groups=groups)
    assert data.description["groups"] == record["data"]["groups"] == (None if groups else "fly")
    options = {"models": ["flat", "chance"], "inner_cv": 2, "verbose": 0}
    result = compare(data.X, data.y, groups=data.groups, **options)
    assert result.evaluation().score == record["score"]["value"]


def test_segments_are_held_out_with_their_recording(run, tmp_path, write_table):
    rng = np.random.default_rng(0)
    for name in "abcdef":
        signal = 1e-5 * rng.normal(size=(2, 200))
        saved(raw_from(signal, ["Cz", "Pz"], sfreq=20.0), tmp_path / f"rest/{name}_raw.fif")
    write_table("t.csv", file=[f"{name}_raw.fif" for name in "abcdef"], y=["ill", "well"] * 3)
    record = run.json(f"compare rest t.csv --segments 1 {SCORE}")
    assert record["data"]["n_groups"] == len(record["score"]["by_group"]) == 6


def test_a_stray_label_is_named_in_a_whole_run(run, study, write_table):
    write_table("t.csv", y=["blink", *study[1][1:]])
    record = run.json("fit x.mat t.csv --inner-folds 2 --folds 2 --out m.npz")
    assert any("'blink' is too rare" in line for line in record["score"]["cautions"])
    assert record["score"]["value"] > 0.7


def test_people_beside_x_count_though_the_labels_are_elsewhere(run, write_table):
    np.savez("x.npz", X=np.random.default_rng(0).normal(size=(24, 3, 4)), subject=np.arange(24) % 6)
    write_table("t.csv", y=np.arange(24) // 12)
    assert run.json(f"compare x.npz t.csv {SCORE}")["data"]["groups"] == "subject"


def test_the_methods_name_a_confound(run, study, write_table):
    write_table("t.csv", y=study[1], hospital=np.where(study[1] == study[1][0], "north", "south"))
    run("compare x.mat t.csv --models flat --inner-folds 2 --report r.html")
    doubt = "The column hospital predicts the target"
    assert doubt in run.out
    assert Path("r.html").read_text("utf-8").count(doubt) == 2
