"""What the name of a study's file tells."""

from pathlib import Path

import pytest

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
        ("NZ-Jazz_run-1.csv", "run=1"),
    ],
)
def test_columns(name, expected):
    member = with_name_columns(Member(Path(name), name))
    columns = dict(pair.split("=") for pair in expected.split())
    assert member.columns == columns | {"recording" if member.is_recording else "file": name}
