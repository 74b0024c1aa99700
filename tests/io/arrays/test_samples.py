"""Folders, masks, NIfTI spaces, EEG epochs and the real files."""

import json

import imageio.v3 as imageio
import nibabel
import numpy as np
import pytest

from multiway.io import read_tensor
from multiway.io._arrays.samples import load_samples
from multiway.io._formats.nifti import write_nifti
from multiway.io._formats.rows import TableClues
from multiway.io._tables.reading import read_vectors
from tests.helpers import real_data

AFFINE = np.array([[-2.0, 0, 0, 10], [0, 3, 0.5, -4], [0, 0, 4, 1], [0, 0, 0, 1]])


def save_nifti(path, array, affine=AFFINE):
    nibabel.save(nibabel.Nifti1Image(array, affine), path)
    return path


@pytest.fixture
def folder(tmp_path):
    for number in 10, 2, 1:
        np.save(tmp_path / f"s.{number}.npy", np.full((2, 1), number))
    (tmp_path / "labels.csv").write_text("file,y\n")
    (tmp_path / "._s.1.npy").touch()
    return tmp_path


def test_folders_are_matched_by_name(folder):
    assert read_tensor(folder)[:, 0, 0].tolist() == [1, 2, 10]
    samples = load_samples(folder, names=["s.10", " s.1.npy"], n_samples=2)
    assert samples.X.tolist() == [[[10], [10]], [[1], [1]]]
    assert samples.names == ("s.10.npy", "s.1.npy")
    assert "Left out 1 that no row names: s.2.npy." in samples.how


def test_names_that_do_not_match(folder):
    with pytest.raises(ValueError, match=r"'s\.3'.*No row names s\.2\.npy, s\.10\.npy"):
        load_samples(folder, names=["s.1", "s.3"])
    with pytest.raises(ValueError, match=r"more than one row names s\.1\.npy"):
        load_samples(folder, names=["s.1", "s.1.npy"])
    np.savez(folder / "s.1.npz", np.ones((2, 2)))
    with pytest.raises(ValueError, match=r"s\.1\.npy, s\.1\.npz.*endings"):
        load_samples(folder, names=["s.1"])
    with pytest.raises(ValueError, match=r"s\.1\.npz has \(2, 2\)"):
        read_tensor(folder)


def test_folders_of_frames(tmp_path):
    for clip, length in ("wave/a", 11), ("point/a", 3):
        (tmp_path / clip).mkdir(parents=True)
        for time in range(length):
            imageio.imwrite(tmp_path / clip / f"f{time}.png", np.full((4, 5, 3), time, "u1"))
    wave, point = load_samples(tmp_path, names=["wave\\a", "point/a"]).X
    assert (wave.shape, point.shape) == ((4, 5, 3, 11), (4, 5, 3, 3))
    assert wave[0, 0, 0].tolist() == list(range(11))
    with pytest.raises(ValueError, match="such as point/a"):
        load_samples(tmp_path)
    imageio.imwrite(tmp_path / "point/a/f9.png", np.zeros((2, 2), "u1"))
    with pytest.raises(ValueError, match=r"f9\.png has shape \(2, 2\)"):
        load_samples(tmp_path / "point")


def test_animations_and_text_matrices(tmp_path):
    frames = np.arange(3, dtype="u1")[:, None, None, None] * np.full((4, 5, 3), 80, "u1")
    imageio.imwrite(tmp_path / "a.gif", frames)
    np.testing.assert_array_equal(read_tensor(tmp_path / "a.gif"), np.moveaxis(frames, 0, -1))
    (tmp_path / "b.csv").write_text("1,2\n3,4\n", "utf-8-sig")
    assert load_samples(tmp_path, names=["b"]).X.tolist() == [[[1, 2], [3, 4]]]


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_coefficients_return_to_the_space_of_the_images(outputs, tmp_path):
    image = nibabel.Nifti1Image(np.ones((3, 4, 1, 6), "i2"), AFFINE)
    image.set_sform(AFFINE, "mni")
    image.set_qform(np.diag([2, 3, 4, 1]), "scanner")
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_slope_inter(0.5, 10)
    nibabel.save(image, tmp_path / "bold.nii")
    samples = load_samples(tmp_path / "bold.nii")
    np.testing.assert_array_equal(samples.X, np.full((6, 3, 4, 1), 10.5))
    space = json.loads(json.dumps(samples.space))
    coef = np.random.default_rng(0).normal(size=(*outputs, 3, 4, 1))
    write_nifti(coef, space, tmp_path / "coef.nii.gz")
    written = nibabel.load(tmp_path / "coef.nii.gz")
    np.testing.assert_array_equal(written.dataobj, np.moveaxis(coef, 0, -1) if outputs else coef)
    np.testing.assert_allclose(written.affine, AFFINE)
    np.testing.assert_allclose(written.get_qform(), image.get_qform())
    assert (written.header["sform_code"], written.header.get_xyzt_units()[0]) == (4, "mm")
    with pytest.raises(ValueError, match=r"\(4, 3\).*\(3, 4, 1\)"):
        write_nifti(np.ones((4, 3)), space, tmp_path / "coef.nii")


def test_a_folder_of_images_has_a_space_only_if_they_share_it(tmp_path):
    for name in "ab":
        save_nifti(tmp_path / f"{name}.nii.gz", np.ones((2, 3, 4)))
    assert load_samples(tmp_path, names=["b", "a"]).space["shape"] == [2, 3, 4]
    np.save(tmp_path / "c.npy", np.ones((2, 3, 4)))
    samples = load_samples(tmp_path)
    assert samples.space is None
    assert "c.npy is not in the space" in " ".join(samples.how)


def test_masks(tmp_path):
    inside = np.eye(3, 4)[..., None]
    bold = save_nifti(tmp_path / "bold.nii", np.where(inside[..., None], np.full(5, 7.0), np.nan))
    for mask in save_nifti(tmp_path / "m.nii", np.where(inside, 1, np.nan)), inside[..., 0] > 0:
        samples = load_samples(bold, mask=mask)
        np.testing.assert_array_equal(samples.mask, inside > 0, strict=True)
        np.testing.assert_array_equal(samples.X, [7 * inside] * 5)
    elsewhere = save_nifti(tmp_path / "m.nii", inside, np.eye(4))
    for mask, message in (
        (elsewhere, "affines"),
        (inside.T, r"\(3, 4, 1\)"),
        (0 * inside, "nothing"),
    ):
        with pytest.raises(ValueError, match=message):
            load_samples(bold, mask=mask)


@pytest.mark.parametrize(
    ("name", "labels", "shape"),
    [
        ("files/USF17Gal.mat", "gnd", (731, 32, 22, 10)),
        ("files/USF17PrbA.mat", "gnd", (727, 32, 22, 10)),
        ("files/bciIV2a_A09_MotorImagery.mat", "data.labels", (576, 22, 22)),
        ("files/fieldtrip_epoched_v73.mat", "data.trialinfo", (3, 125, 8)),
        ("fmri_haxby.npz", "y", (1452, 40, 20)),
        ("gestures_small.npz", "y", (90, 20, 20, 10)),
        ("sugar.npz", "y", (268, 571, 7)),
    ],
)
def test_real_arrays(name, labels, shape):
    path = real_data(name)
    assert read_tensor(path, n_samples=len(read_vectors(path, TableClues())[labels])).shape == shape
    assert read_tensor(path, sample_shape=shape[1:]).shape == shape


def test_real_fmri():
    samples = load_samples(real_data("files/bold.nii.gz"), mask=real_data("files/mask.nii.gz"))
    expected = np.load(real_data("fmri_haxby.npz"))
    np.testing.assert_array_equal(samples.X[..., 0], expected["X"] * expected["mask"])
