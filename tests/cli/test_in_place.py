"""Large files stay on disk. Here every file counts as large."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import multiway
from multiway._base import memory
from multiway._data import blocks
from multiway._data.samples import Samples
from multiway._report import figures
from multiway.io._formats import stored

QUICK = "--alphas 2 --eps 0.3 --tol 1e-7 --folds 2 --inner-folds 2"


@pytest.fixture(autouse=True)
def _everything_is_large(monkeypatch):
    monkeypatch.setattr(stored, "IN_PLACE_BYTES", 0)


@pytest.fixture
def never_whole(monkeypatch):
    def part(samples, *arguments, **keywords):
        assert len(samples) < 20, "X was loaded"
        return read(samples, *arguments, **keywords)

    read = Samples.__array__
    monkeypatch.setattr(blocks, "BLOCK", 600)
    monkeypatch.setattr(Samples, "__array__", part)
    # The outlier detector loads a fixed number of samples, which here would be all of them.
    monkeypatch.setattr("multiway.inspection._outliers._PILOT", (16, 16))


def _save(kind, X):
    if kind == "first":
        return "x.npy"
    last = np.ascontiguousarray(np.moveaxis(X, 0, -1))
    if kind == "last":
        np.save("last.npy", last.astype(">f4"))
        return "last.npy"
    if kind == "zarr":
        group = pytest.importorskip("zarr").open_group("x.zarr", mode="w")
        group.create_array("study/scans", data=X)
        return "x.zarr"
    with h5py.File(f"x.{kind}", "w") as file:
        stored = last.T if kind == "mat" else np.moveaxis(X, 0, 1)
        file.create_dataset("scans", data=stored, compression="gzip")
    return f"x.{kind}"


@pytest.mark.usefixtures("never_whole")
@pytest.mark.parametrize("kind", ["first", "last", "h5", "mat", "zarr"])
def test_fit_and_predict_as_from_memory(run, scans, kind):
    path = _save(kind, scans)
    # The blend reads X in the most ways, and the formats differ only in how they read a block.
    norm = "" if kind in ("first", "h5") else "--norm 0"
    options = f"--alphas 2 --eps 0.3 --inner-folds 2 --no-score {norm}"
    data = run.json(f"fit {path} y.csv {options} --out disk.npz")["data"]
    assert data["in_place"]
    assert "X is read in place, in blocks, as float32." in data["how"]
    assert any("--in-memory" in line for line in data["how"]) == (kind != "first")
    assert not run.json(f"fit x.npy y.csv {options} --in-memory --out memory.npz")["data"][
        "in_place"
    ]
    found, expected = multiway.load("disk.npz"), multiway.load("memory.npz")
    assert found.best_score_ == pytest.approx(expected.best_score_, rel=2e-3)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=2e-3)
    predicted = run.json(f"predict disk.npz {path} --probabilities")
    assert predicted["probability_1"] == pytest.approx(found.predict_proba(scans)[:, 1])


@pytest.mark.usefixtures("never_whole")
def test_mask_scale_classes_score_and_report(run, scans, write_table, monkeypatch):
    monkeypatch.setattr(
        figures.Drawing,
        "render",
        lambda each, _: each.title == "Stability" and each.draw() and None,
    )
    scans[:, 0, 0, 0] = np.nan
    np.save("mask.npy", np.isfinite(scans[0]))
    write_table("y.csv", y=[*np.arange(28) % 2, 2, 2])
    options = f"{QUICK} --mask mask.npy --scale per-entry --classes 0,1 --shuffle"
    line = f"fit {_save('last', scans)} y.csv {options}"
    run(f"{line} --no-score --report r.html --stability 2 --out m.npz")
    run(f"{line} --no-score --in-memory --out memory.npz")
    found, expected = (multiway.load(name)[-1] for name in ("m.npz", "memory.npz"))
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-5)
    scored = [run.json(f"{line} --norm 0 {where}") for where in ("--in-place", "--in-memory")]
    scores = [{r["model"]: r["scores"] for r in each["score"]["models"]} for each in scored]
    assert scores[0] == scores[1]
    assert "flat" in scores[0]
    assert "read in place" in Path("r.html").read_text("utf-8")
    assert run("predict m.npz last.npy") == run("predict m.npz last.npy --in-memory")


@pytest.mark.usefixtures("never_whole")
def test_flat_model_is_left_out_if_it_would_load_x(run, scans):
    np.save("x.npy", scans[:, :2, :3, 0])
    record = run.json(f"fit x.npy y.csv {QUICK} --norm 0")
    assert {row["model"] for row in record["score"]["models"]} == {"trace-norm", "chance"}
    assert "flat models are left out" in run.err


def test_steps_that_need_memory(run, scans, monkeypatch):
    np.save("x.npy", scans[..., 0] @ scans[..., 0].mT + np.eye(4))
    record = run.fit("x.npy y.csv --tangent --eps 0.3 --out m.npz")
    assert "X is loaded into memory, for --tangent." in record["data"]["how"]
    monkeypatch.setattr(memory, "fits", lambda *_: False)
    assert run.error("fit x.npy y.csv --tangent").startswith("--tangent cannot read X in blocks")
    assert run.error("predict m.npz x.npy").startswith("TangentSpace cannot read X in blocks")
    assert "GB of memory" in run.error("fit x.npy y.csv")
    assert "Leave out flat" in run.error("compare x.npy y.csv --models flat")


def test_bad_files(run, scans):
    np.savez("x.npz", X=scans)
    assert not run.fit("x.npz y.csv --eps 0.3")["data"]["in_place"]
    assert "cannot be read in place" in run.error("fit x.npz y.csv --in-place")

    with h5py.File(_save("h5", scans)) as file:
        start = file["scans"].id.get_chunk_info(0).byte_offset
    with open("x.h5", "r+b") as file:
        file.seek(start)
        file.write(bytes(64))
    assert run.error("fit x.h5 y.csv").startswith("x.h5 cannot be read")

    scans[7, 1, 2, 0] = np.inf
    np.save("x.npy", scans)
    assert "x.npy: X contains infinity, first in sample 7" in run.error("fit x.npy y.csv")
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-10])
    assert "truncated" in run.error("fit x.npy y.csv")


def test_running_out_of_memory(run, scans, monkeypatch):
    monkeypatch.setattr(multiway.TensorClassifier, "fit", lambda *_, **__: bytes(sys.maxsize // 2))
    assert run.error("fit x.npy y.csv").startswith("Memory ran out")
