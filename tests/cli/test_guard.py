"""No output replaces the user's data, and a command that is run again replaces its own."""

import json
import os
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
from scipy.io import savemat

import multiway

X = np.random.default_rng(0).normal(size=(13, 3, 4, 2))
QUICK = "--no-score --norm 0 --alphas 2 --eps 0.1 --inner-folds 2"
WRITERS = {
    ".npy": np.save,
    ".npz": np.savez,
    ".mat": lambda path, x: savemat(path, {"coef": x}),
    ".nii.gz": lambda path, x: nibabel.Nifti1Image(x, np.eye(4)).to_filename(path),
}


@pytest.fixture
def refused(run):
    def check(line):
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        message = run.error(line)
        assert "Tuning" not in run.err
        assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
        return message

    return check


@pytest.fixture
def write_scans(run, write_table):
    """Write 13 scans, and a table that does not name the last."""

    def write(ending):
        os.mkdir("scans")
        for k, x in enumerate(X):
            WRITERS[ending](f"scans/s{k}{ending}", x)
        write_table("y.csv", file=[f"s{k}{ending}" for k in range(12)], y=np.arange(12) % 2)
        return f"fit scans/*{ending} y.csv {QUICK}"

    return write


@pytest.mark.parametrize("ending", WRITERS)
def test_a_pattern_keeps_its_scans_and_replaces_its_outputs(run, refused, write_scans, ending):
    line = write_scans(ending) + (" --out" if ending == ".npz" else " --coefficients")
    for name in ("s1", "s12", "../scans/s12"):
        assert "data" in refused(f"{line} scans/{name}{ending}")
    run(f"{line} result{ending}")
    first = os.stat(f"result{ending}").st_ino
    run(f"{line} result{ending}")
    assert os.stat(f"result{ending}").st_ino != first


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_links_lead_to_no_scan(refused, write_scans):
    line = write_scans(".npy")
    os.link("scans/s1.npy", "hard.npy")
    os.symlink("scans/s12.npy", "soft.html")
    os.rename("scans/s2.npy", "annexed.npy")
    os.symlink("../annexed.npy", "scans/s2.npy")
    for name in ("hard.npy", "annexed.npy", "scans/s2.npy"):
        assert "overwrite" in refused(f"{line} --coefficients {name}")
    assert "overwrite" in refused(f"{line} --report soft.html")
    assert "overwrite" in refused(f"fit scans y.csv {QUICK} --coefficients annexed.npy")


def test_masks_axes_and_linked_files_are_kept(run, refused, scans):
    np.save("mask.npy", np.ones(scans.shape[1:]))
    Path("bands.txt").write_text("a\nb\nc\n", "utf-8")
    line = f"fit x.npy y.csv {QUICK} --mask mask.npy --axes row,column,band=bands.txt"
    assert "overwrite" in refused(f"{line} --coefficients mask.npy")
    run(f"{line} --out m.npz")
    assert "overwrite" in refused("predict m.npz x.npy --out bands.txt")

    with h5py.File("values.mat", "w") as values, h5py.File("x.h5", "w") as file:
        values["X"], file["X"] = scans, h5py.ExternalLink("values.mat", "X")
    assert "overwrite" in refused(f"fit x.h5 y.csv {QUICK} --coefficients values.mat")
    scans.tofile("values.bin")
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("X", scans.shape, "f4", external="values.bin")
    assert "overwrite" in refused("predict m.npz x.h5 --out values.bin")


def test_the_companions_of_recordings_are_kept(run, refused):
    mne = pytest.importorskip("mne")
    signal = np.random.default_rng(0).normal(size=(3, 1500)) * 1e-5
    raw = mne.io.RawArray(signal, mne.create_info(["Fz", "Cz", "Pz"], 100, "eeg"), verbose=False)
    events = "".join(f"{k + 1}\t0\t{'ab'[k % 2]}\t0.5\n" for k in range(12))
    os.mkdir("study")
    for name in ("study/sub-1", "study/sub-2"):
        raw.export(f"{name}.vhdr", verbose="error")
        header = "onset\tduration\ttrial_type\tprediction_error\n"
        Path(f"{name}_events.tsv").write_text(header + events, "utf-8")
    run(f"fit study/sub-1.vhdr --window 0 0.1 --target trial_type {QUICK} --out m.npz")
    for ending in (".eeg", ".vmrk", "_events.tsv"):
        assert "overwrite" in refused(f"predict m.npz study/sub-1.vhdr --out study/sub-1{ending}")
    line = "predict m.npz study/*.vhdr --select subject=1 --out"
    assert "overwrite" in refused(f"{line} study/sub-1_events.tsv")
    for name in 2 * ("p.tsv", "p.xlsx"):
        assert "Wrote 12 predictions" in run(f"{line} study/{name}")


def test_results_keep_an_earlier_table_that_is_read(run, refused, scans, monkeypatch):
    monkeypatch.setattr("multiway._report.figures.Drawing.render", lambda *_: None)
    run(f"fit x.npy y.csv {QUICK.removeprefix('--no-score')} --folds 2 --results . --out m.npz")
    line = f"fit x.npy predictions.csv --target observed {QUICK} --results ."
    assert "overwrite an input" in refused(line)
    data = multiway.io.read_dataset("x.npy", "predictions.csv", target="observed")
    with pytest.raises(ValueError, match="overwrite an input"):
        multiway.report("m.npz", "report.html", X=data, results=".")
    multiway.report("m.npz", "report.html", results=".")
    assert not Path("predictions.csv").exists()


def test_save_replaces_a_model_but_no_data(run, study):
    model = multiway.TraceNormRegressor().fit(X, X[:, 0, 0, 0])
    np.savez("data.npz", X=X, header=json.dumps({"site": 1}))
    for name in ("data.npz", "x.mat", "labels.csv"):
        before = Path(name).read_bytes()
        with pytest.raises(ValueError, match="holds data"):
            multiway.save(model, name)
        assert Path(name).read_bytes() == before
    for number in range(2):
        multiway.save(model, "m.npz", metadata={"number": number})
    assert multiway.io.read_metadata("m.npz") == {"number": 1}
