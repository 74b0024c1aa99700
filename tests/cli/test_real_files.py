from shlex import quote

import nibabel
import numpy as np
import pytest

from tests.helpers import real_data


def original(name):
    return quote(str(real_data(f"files/{name}")))


def test_gait_from_fit_to_predict(run):
    record = run.fit(f"{original('USF17Gal.mat')} --classes 1,2,3,4 --norm latent --out gait.npz")
    assert record["data"]["sample_shape"] == [32, 22, 10]
    probe = original("USF17PrbA.mat")
    predicted = run.json(f"predict gait.npz {probe} {probe}")
    assert len(predicted["prediction"]) == 727
    assert predicted["score"]["value"] > 0.7


def test_fmri_coefficients_are_in_the_space_of_the_scans(run):
    record = run.fit(
        f"{original('bold.nii.gz')} {original('attributes_literal.txt')} --target 1 --groups 2 "
        f"--classes face,house --mask {original('mask.nii.gz')} --coefficients map.nii.gz"
    )
    assert (record["data"]["n_samples"], record["data"]["n_groups"]) == (216, 12)
    written, mask = nibabel.load("map.nii.gz"), nibabel.load(real_data("files/mask.nii.gz"))
    np.testing.assert_allclose(written.affine, mask.affine, atol=1e-3)
    np.testing.assert_array_equal(written.get_fdata() != 0, mask.get_fdata() != 0)


@pytest.mark.parametrize("choice", ["--events T1,T2 --window 0.5 2", "--classes T1,T2"])
def test_predict_cuts_a_recording_as_fit_did(run, choice):
    recording = original("S001R06.edf")
    record = run.fit(f"{recording} {choice} --bands 8-12 --out eeg.npz")
    assert record["data"]["classes"] == {"T1": 7, "T2": 8}
    predicted = run.json(f"predict eeg.npz {recording}")
    assert len(predicted["event"]) == 15
    assert "The model was fitted to these samples" in predicted["warnings"][-1]
    assert str(record["data"]["sample_shape"][1]) in run.err


def test_labels_and_covariances_inside_a_struct(run):
    record = run.fit(f"{original('bciIV2a_A09_MotorImagery.mat')} --tangent --tol 0.01")
    assert record["data"]["sample_shape"] == [22, 22]
    assert len(record["data"]["classes"]) == 4
