"""What the name of a study's file tells."""

import sys
from pathlib import Path

import numpy as np
import pytest

from multiway.io import read_dataset
from multiway.io._study.members import Member, with_name_columns


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "sub-01/ses-pre/func/sub-01_task-rest_part-mag_desc-clean_bold.nii.gz",
            "subject=01 session=pre task=rest part=mag desc=clean suffix=bold",
        ),
        ("sub-A_run-2-epo.fif", "subject=A run=2"),
        ("sub-ill-01_task-rest.npy", "task=rest"),
        ("old/S001R06.edf", "subject=001 run=06 folder=old"),
        ("label-cat/01.png", "label=cat folder=label-cat"),
        ("NZ-Jazz_run-1.csv", "run=1"),
    ],
)
def test_columns(name, expected):
    member = with_name_columns(Member(Path(name), name))
    columns = dict(pair.split("=") for pair in expected.split())
    assert member.columns == columns | {"recording" if member.is_recording else "file": name}


def test_only_the_rarer_entities_need_an_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mne_bids", None)
    for number in 1, 2:
        np.save(tmp_path / f"sub-0{number}_task-rest_run-1.npy", np.full((2, 3), number))
    (tmp_path / "people.csv").write_text("subject,y\n2,ill\n1,well\n")
    data = read_dataset(tmp_path / "*.npy", tmp_path / "people.csv")
    assert (data.X[:, 0, 0].tolist(), data.y.tolist()) == ([1, 2], ["well", "ill"])

    np.save(tmp_path / "sub-03_desc-clean.npy", np.zeros((2, 3)))
    with pytest.raises(ImportError, match=r"desc-clean.npy needs mne_bids.*multiway\[bids\]"):
        read_dataset(tmp_path / "*.npy", tmp_path / "people.csv")
