"""Programs that follow the released manual still run. `files/manual.md` holds what it showed."""

import re
from pathlib import Path

import mne_bids
import nibabel
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.io import savemat

from multiway._cli import build_app
from tests.io.recordings import oddball
from tests.released.cases import run

MANUAL = (Path(__file__).parent / "files" / "manual.md").read_text("utf-8")
PAGES = dict(section.split("\n", 1) for section in MANUAL.split("\n## ")[1:])

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_SAMPLES = 30
CLASSES = np.resize(["a", "b"], N_SAMPLES)
GROUPS = np.arange(N_SAMPLES) // 10


def samples(*shape):
    X = np.random.default_rng(0).normal(size=(N_SAMPLES, *shape))
    X[CLASSES == "b", 0] += 2
    return X


def write_scans():
    X, rng = samples(3, 4), np.random.default_rng(1)
    savemat("scans.mat", {"scans": X})
    savemat("new.mat", {"scans": X[:5]})
    people = pd.DataFrame(
        {
            "diagnosis": CLASSES,
            "family": GROUPS,
            "age": rng.integers(20, 70, N_SAMPLES),
            "sex": np.resize(["f", "f", "m", "m"], N_SAMPLES),
            "site": np.resize([1, 2, 3], N_SAMPLES),
        }
    )
    people.to_csv("people.csv", index=False)
    people.to_excel("people.xlsx", index=False)
    people[:5].to_csv("new-people.csv", index=False)


def write_study():
    for session in (1, 2):
        raw = oddball(n_trials=12, seed=session, names=["Cz", "Pz"])
        path = mne_bids.BIDSPath("01", str(session), "p300", root="p300_bids", datatype="eeg")
        raw.annotations.rename({"standard": "nontarget"})
        mne_bids.write_raw_bids(raw, path, format="EDF", allow_preload=True, verbose="error")
    raw.export("new_session.edf", verbose="error")


def write_connectomes():
    X, names = samples(4, 4), [f"person{k:02}" for k in range(N_SAMPLES)]
    Path("matrices").mkdir()
    for name, matrix in zip(names, X + X.mT, strict=True):
        np.savetxt(f"matrices/{name}.csv", matrix, delimiter=",")
    ages = np.random.default_rng(1).integers(20, 70, N_SAMPLES)
    pd.DataFrame({"id": names, "diagnosis": CLASSES, "age": ages}).to_csv("people.csv", index=False)


def write_recording():
    raw = oddball(n_trials=24, names=["C3", "C4", "Pz"])
    raw.annotations.rename({"standard": "T1", "target": "T2"})
    raw.export("S001R06.edf", verbose="error")


def write_volumes():
    nibabel.Nifti1Image(np.moveaxis(samples(3, 4, 3), 0, -1), np.eye(4)).to_filename("bold.nii.gz")
    mask = np.ones((3, 4, 3), np.uint8)
    mask[0, 0] = 0
    nibabel.Nifti1Image(mask, np.eye(4)).to_filename("mask.nii.gz")
    pd.DataFrame({"stimulus": CLASSES, "run": GROUPS}).to_csv("labels.csv", index=False)


def write_spectra():
    X = samples(5, 4)
    axes = {"EmAx": 300.0 + 10 * np.arange(5), "ExAx": 250.0 + 5 * np.arange(4)}
    savemat("eem.mat", {"X": X, "y": X[:, 0].sum(axis=1)} | axes)


def write_clips():
    names = [f"clip{k:02}" for k in range(N_SAMPLES)]
    Path("clips").mkdir()
    for k, (name, clip) in enumerate(zip(names, samples(3, 4, 12), strict=True)):
        np.save(f"clips/{name}.npy", clip[..., : 10 + k % 3])
    table = pd.DataFrame({"clip": names, "gesture": CLASSES, "person": GROUPS})
    table.to_excel("clips.xlsx", index=False)


# What writes the files that each page's commands read.
INPUTS = {
    "README.md": write_scans,
    "docs/command-line.md": write_scans,
    "docs/results.md": write_scans,
    "docs/studies.md": write_study,
    "examples/connectomes.py": write_connectomes,
    "examples/eeg.py": write_recording,
    "examples/fmri.py": write_volumes,
    "examples/spectra.py": write_spectra,
    "examples/video.py": write_clips,
}


@pytest.mark.parametrize("page", PAGES)
def test_the_page_still_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page in INPUTS:
        INPUTS[page]()
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
        exec(snippet, names)
    pyplot.close("all")
    for line in re.findall(r"^    multiway (.*)", PAGES[page], re.MULTILINE):
        if line.startswith("reproduce"):
            # A whole experiment is too long for a test.
            build_app().parse_args(line, exit_on_error=False)
            continue
        run(line)
        for output in re.findall(r"--(?:out|report|results|coefficients) (\S+)", line):
            assert Path(output).exists(), line
