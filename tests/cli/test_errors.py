import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

FIT = "fit x.mat labels.csv --target side"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit", "X"),
        ("fit absent.mat labels.csv", "absent.mat"),
        ("fit x.mat absent.csv", "absent.csv"),
        ("fit x.mat", "x.mat"),
        ("fit x.mat labels.csv", "--target"),
        ("fit x.mat labels.csv --target age", "'dose'"),
        ("fit x.mat labels.csv --target dose --task classification", "single sample"),
        ("fit x.mat labels.csv --target dose --balanced", "regression"),
        (f"{FIT} --task regression", "not a number"),
        (f"{FIT} --groups side", "must differ"),
        (f"{FIT} --classes left,up", "left, right"),
        (f"{FIT} --classes left", "one class"),
        (f"{FIT} --sample-axis 0", "--sample-axis"),
        (f"{FIT} --variable other", "scans"),
        (f"{FIT} --rank 2", "--model cp"),
        (f"{FIT} --model cp --norm latent", "not for --model cp"),
        (f"{FIT} --model cp --rank two", "--rank"),
        (f"{FIT} --norm nuclear", "scaled_latent"),
        (f"{FIT} --loss absolute", "logistic"),
        (f"{FIT} --folds 1", "--folds"),
        (f"{FIT} --scoring best", "roc_auc"),
        ("fit x.mat labels.csv --target dose --scoring roc_auc", "roc_auc does not suit dose"),
        ("compare x.mat labels.csv --target visit --scoring f1", "these 4 classes"),
        ("fit x.mat labels.csv --target side --scoring r2", "r2 does not suit side"),
        ("compare x.mat labels.csv --target side --models svm --scoring neg_log_loss", "lacks"),
        (f"{FIT} --bands 8-12", "--sfreq"),
        (f"{FIT} --bands alpha --sfreq 100", "8-12"),
        (f"{FIT} --crop 0 1", "--bands"),
        (f"{FIT} --window -1 1", "--window"),
        (f"{FIT} --out absent/model.npz", "no folder absent"),
        (f"{FIT} --out .", "is a folder"),
        (f"{FIT} --out model.pkl", ".npz"),
        (f"{FIT} --out a.npz --report a.npz", "both name"),
        (f"{FIT} --coefficients x.mat", "overwrite"),
        (f"{FIT} --coefficients map.nii", "NIfTI"),
        (f"{FIT} --stability 5", "--report"),
        ("predict labels.csv x.mat", "labels.csv"),
        ("predict absent.npz x.mat --out p.parquet", ".csv, .tsv or .xlsx"),
        ("predict absent.npz x.mat --out p.csv.gz", "not written as .csv.gz"),
        ("inspect absent.npz", "absent.npz"),
        ("compare x.mat labels.csv --target side --models forest", "'flat'"),
    ],
)
def test_bad_input_is_one_message_before_any_fit(run, study, line, words):
    assert words in run.error(line)
    assert "%|" not in run.err
    assert sorted(os.listdir()) == ["labels.csv", "x.mat"]


def test_messages_name_the_file(run, study, write_table):
    X, _ = study
    write_table("short.csv", label=["a", "b"] * 20)
    assert "short.csv has 40 rows" in run.error("fit x.mat short.csv")
    X[31, 2, 3] = np.nan
    np.save("holes.npy", X)
    message = run.error("fit holes.npy labels.csv --target side --shuffle")
    assert "holes.npy" in message
    assert "sample 31" in message


def test_a_link_to_an_input_is_not_overwritten(run, study):
    Path("link.mat").symlink_to("x.mat")
    assert "overwrite" in run.error(f"{FIT} --coefficients link.mat")


def test_an_interruption_leaves_the_old_file(run, study, monkeypatch):
    def interrupt(file, array):
        file.write(b"half")
        raise KeyboardInterrupt

    Path("coef.npy").write_text("old")
    monkeypatch.setattr(np, "save", interrupt)
    run(f"{FIT} --no-score --norm 0 --alphas 1 --coefficients coef.npy", status=130)
    assert Path("coef.npy").read_text() == "old"


@contextmanager
def room_for(n_bytes):
    """Fail longer writes, as a full disk does."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        # A module first imported in here would leave its compiled file cut short for later tests.
        with patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_loses_no_result_and_no_older_file(run, study, monkeypatch):
    monkeypatch.setattr("multiway._report.figures.Drawing.render", lambda *_: None)
    line = f"{FIT} --no-score --norm 0 --alphas 2 --eps 0.1 --json --out model.npz"
    expected, old = json.loads(run(line)), Path("model.npz").read_bytes()
    with room_for(1000):
        found = json.loads(run(f"{line} --coefficients coef.npy --report r.html", status=2))
    assert found["model"]["objective"] == expected["model"]["objective"]
    assert "model.npz was not written" in run.err
    assert "r.html was not written" in run.err
    assert np.load("coef.npy").shape == (4, 5)
    assert Path("model.npz").read_bytes() == old

    table = run("predict model.npz x.mat")
    for name in ("p.csv", "p.xlsx"):
        with room_for(100):
            assert run(f"predict model.npz x.mat --out {name}", status=2) == table
        assert f"{name} was not written" in run.err
    assert sorted(os.listdir()) == ["coef.npy", "labels.csv", "model.npz", "x.mat"]
