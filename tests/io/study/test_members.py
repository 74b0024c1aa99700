"""The files of a study: what their names and the tables above them tell, and which are read."""

import json
import re
import zlib
from pathlib import Path

import mne
import nibabel
import numpy as np
import pytest

from multiway.io import read_dataset
from multiway.io._study.members import Member, with_name_columns


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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


def images(names):
    """Write an image for each name, filled with its place, and a table of the subjects."""
    for place, name in enumerate(names):
        path = Path("study", name[:6], "anat", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(np.full((2, 2, 2), float(place)), np.eye(4)), path)
    Path("study/participants.tsv").write_text("participant_id\tdx\nsub-01\till\nsub-02\twell\n")


def places(data):
    return np.asarray(data.X).reshape(len(data.y), -1)[:, 0].tolist()


@pytest.mark.parametrize("entity", ["part", "echo", "inv", "trc", "flip"])
def test_images_of_two_kinds_are_pooled_only_if_asked(entity):
    images([f"sub-0{who}_{entity}-{kind}_T1w.nii" for who in (1, 2) for kind in ("a", "b")])
    with pytest.raises(ValueError, match=f"whose {entity} is a, b.*--select {entity}=a"):
        read_dataset("study", target="dx")
    assert places(read_dataset("study", target="dx", select=f"{entity}=b")) == [1, 3]
    assert places(read_dataset("study", target="dx", select=f"{entity}=a,b")) == [0, 1, 2, 3]


def test_an_entity_of_ones_own_is_a_column():
    images([f"sub-0{who}_cond-{kind}_beta.nii" for who in (1, 2) for kind in ("face", "house")])
    assert read_dataset("study", target="cond").y.tolist() == ["face", "house"] * 2


def test_an_image_in_an_unread_format_is_named_unless_it_is_of_another_kind():
    images(["sub-01_T1w.nii", "sub-02_T1w.nii"])
    for name in "sub-02_dwi.bval", "sub-02_T1w.json", "sub-02_T2w.mnc":
        Path("study/sub-02/anat", name).touch()
    assert places(read_dataset("study", target="dx")) == [0, 1]
    Path("study/sub-02/anat/sub-02_T1w.nii").rename("study/sub-02/anat/sub-02_T1w.mnc")
    with pytest.raises(ValueError, match=r"sub-02_T1w.mnc is in a format that is not read"):
        read_dataset("study", target="dx")


def record(name, kind="eeg"):
    path = Path("study", *re.findall("(?:sub|ses)-[^_]+", name), kind, f"{name}_{kind}.fif")
    path.parent.mkdir(parents=True, exist_ok=True)
    info = mne.create_info(["A", "B"], 50, "mag" if kind == "meg" else kind)
    values = np.random.default_rng(zlib.crc32(name.encode())).normal(size=(2, 110))
    mne.io.RawArray(values, info, verbose="error").save(path, verbose="error")
    return path


@pytest.mark.parametrize("unread", ["sub-02_task-x_eeg.nwb", "sub-02_task-x_meg/c,rfDC"])
def test_a_subject_in_an_unread_format_is_named(unread):
    record("sub-01_task-x")
    path = Path("study/sub-02/eeg", unread)
    path.parent.mkdir(parents=True)
    path.touch()
    with pytest.raises(ValueError, match=r"sub-02_task-x_\S+ is in a format that is not read"):
        read_dataset("study", segments=2, target="subject")
    assert len(read_dataset("study", segments=1, target="subject", select="sub=01").y) == 2


def test_empty_rooms_are_left_out_unless_asked_for():
    sidecar = record("sub-01_task-rest", "meg").with_suffix(".json")
    record("sub-01_task-noise", "meg")
    room = record("sub-01_task-baseline", "meg")
    sidecar.write_text(json.dumps({"AssociatedEmptyRoom": f"bids::sub-01/meg/{room.name}"}))
    with pytest.warns(UserWarning, match="Left out the empty room: .*baseline.*noise"):
        assert read_dataset("study", segments=2, target="task").y.tolist() == ["rest"]
    data = read_dataset("study", segments=2, target="task", select="task=rest,noise")
    assert data.y.tolist() == ["noise", "rest"]


def test_eeg_during_noise_is_no_empty_room():
    record("sub-01_task-noise")
    record("sub-01_task-quiet")
    assert read_dataset("study", segments=2, target="task").y.tolist() == ["noise", "quiet"]


def test_the_tables_of_sessions_and_scans_come_before_that_of_participants():
    for who, drugs in ("01", ("yes", "no")), ("02", ("no", "yes")):
        for session in "ab":
            names = [record(f"sub-{who}_ses-{session}_run-{run}").name for run in (1, 2)]
            rows = f"eeg/{names[1]}\t{who}{session}2\neeg/{names[0]}\t{who}{session}1\n"
            path = Path(f"study/sub-{who}/ses-{session}/sub-{who}_ses-{session}_scans.tsv")
            path.write_text(f"filename\tmark\n{rows}")
        Path(f"study/sub-{who}/sub-{who}_sessions.tsv").write_text(
            f"session_id\tdrug\tage\nses-b\t{drugs[1]}\t{who[1]}2\nses-a\t{drugs[0]}\t{who[1]}1\n"
        )
    Path("study/participants.tsv").write_text("participant_id\tage\nsub-01\t10\nsub-02\t20\n")

    def column(name, x="study", **options):
        return read_dataset(x, segments=2, target=name, task="classification", **options).y.tolist()

    assert column("drug") == ["yes", "yes", "no", "no", "no", "no", "yes", "yes"]
    assert column("age") == [11, 11, 12, 12, 21, 21, 22, 22]
    assert column("mark", select="drug=yes") == ["01a1", "01a2", "02b1", "02b2"]
    assert column("drug", "study/sub-02/ses-b/eeg/sub-02_ses-b_run-1_eeg.fif") == ["yes"]


def test_a_session_without_a_row_does_not_get_that_of_another():
    for name in "sub-01_ses-a", "sub-01_ses-b", "sub-02_ses-a":
        record(name)
    Path("y.csv").write_text("subject,session,y\nsub-01,ses-a,x\nsub-02,ses-a,z\n")
    with pytest.warns(UserWarning, match="Left out 1 files.*sub-01_ses-b"):
        assert read_dataset("study", "y.csv", segments=2).y.tolist() == ["x", "z"]
