"""Brain images: their axes, their orientations, Analyze pairs, trees and masks."""

import itertools

import nibabel
import numpy as np
import pytest

from multiway.io import read_tensor
from multiway.io._arrays.samples import load_samples
from multiway.io._formats.nifti import space_axes, write_nifti

OBLIQUE = np.array([[-2.0, 0.1, 0, 10], [0.2, 3, 0.5, -4], [0, -0.3, 4, 1], [0, 0, 0, 1]])
STRAIGHT = np.diag([2.0, 3, 4, 1])
SERIES = np.random.default_rng(0).normal(size=(3, 4, 5, 6)).astype("f4")
TURNED = [[2, -1], [0, 1], [1, -1]]


def save(path, values, affine=OBLIQUE, turn=None, kind=nibabel.Nifti1Image):
    image = kind(values, affine)
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image if turn is None else image.as_reoriented(turn), path)
    return path


def test_labels_and_directions_give_each_voxel_its_place(tmp_path):
    samples = load_samples(save(tmp_path / "a.nii", SERIES, turn=TURNED))
    assert [(axis.name, axis.unit) for axis in samples.axes] == [(n, "mm") for n in "yzx"]
    place = sum(a.labels[k] * a.direction for a, k in zip(samples.axes, (3, 1, 2), strict=True))
    np.testing.assert_allclose(place, (np.array(samples.space["affine"]) @ [3, 1, 2, 1])[:3])


def test_every_orientation_is_put_in_the_models(tmp_path):
    fit = load_samples(save(tmp_path / "a.nii", SERIES))
    for order, signs in itertools.product(
        itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)
    ):
        path = save(tmp_path / "b.nii", SERIES, turn=np.c_[order, signs])
        new = load_samples(path, sample_shape=fit.shape, fitted=space_axes(fit.space))
        np.testing.assert_array_equal(new.X, fit.X)
        np.testing.assert_allclose(new.space["affine"], OBLIQUE, atol=1e-5)
    one = save(tmp_path / "one.nii", SERIES[..., 2], turn=TURNED)
    for shape in fit.shape, None:
        new = load_samples(one, sample_shape=shape, fitted=fit.axes)
        np.testing.assert_array_equal(new.X, fit.X[2:3])


def test_metres_are_the_same_places_as_millimetres(tmp_path):
    fit = load_samples(save(tmp_path / "a.nii", SERIES))
    image = nibabel.Nifti1Image(SERIES, np.diag([1e-3, 1e-3, 1e-3, 1]) @ OBLIQUE)
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "b.nii")
    np.testing.assert_array_equal(load_samples(tmp_path / "b.nii", fitted=fit.axes).X, fit.X)


@pytest.mark.parametrize(
    ("values", "affine", "message"),
    [
        (SERIES, np.diag([2.0, 3, 5, 1]), "0 to 20 mm.*0 to 16 mm.*Resample"),
        (SERIES[:2], STRAIGHT, "0 to 2 mm.*0 to 4 mm.*Resample"),
        (SERIES, OBLIQUE, "tilted"),
    ],
)
def test_other_grids_are_refused(values, affine, message, tmp_path):
    fit = load_samples(save(tmp_path / "a.nii", SERIES, STRAIGHT))
    with pytest.raises(ValueError, match=message):
        load_samples(
            save(tmp_path / "b.nii", values, affine), sample_shape=fit.shape, fitted=fit.axes
        )
    with pytest.raises(ValueError, match=rf"(?=.*b\.nii)(?=.*a\.nii).*{message}"):
        load_samples(tmp_path)
    with pytest.raises(ValueError, match=rf"(?=.*mask .*m\.nii)(?=.*a\.nii).*{message}"):
        load_samples(tmp_path / "a.nii", mask=save(tmp_path / "m.nii", values[..., 0], affine))


def test_a_tree_of_images_takes_the_orientation_of_its_first(tmp_path):
    names = [f"sub-0{k}/anat/sub-0{k}_T1w" for k in range(3)]
    for k, name in enumerate(names):
        save(tmp_path / f"{name}.nii.gz", SERIES[..., k], turn=TURNED if k == 1 else None)
        (tmp_path / f"{name}.json").write_text("{}")
    samples = load_samples(tmp_path, names=[names[2], f"{names[1]}.nii.gz", names[0]])
    np.testing.assert_array_equal(samples.X, np.moveaxis(SERIES, -1, 0)[2::-1])
    assert samples.names[1] == "sub-01/anat/sub-01_T1w.nii.gz"
    assert "Put 1 in the orientation of sub-02_T1w.nii.gz" in " ".join(samples.how)
    np.testing.assert_allclose(samples.space["affine"], OBLIQUE, atol=1e-6)


@pytest.mark.parametrize("last", [(), (1,)])
def test_a_mask_in_another_orientation(last, tmp_path):
    inside = SERIES[..., 0] > 0
    mask = save(tmp_path / "m.nii", inside.astype("u1").reshape(3, 4, 5, *last), turn=TURNED)
    for axes in None, ["across", "along", "up"]:
        samples = load_samples(save(tmp_path / "a.nii", SERIES), mask=mask, axes=axes)
        np.testing.assert_array_equal(samples.mask, inside)


@pytest.mark.parametrize("kind", [nibabel.Spm2AnalyzeImage, nibabel.Nifti1Pair])
def test_pairs_of_header_and_image(kind, tmp_path):
    folder = tmp_path / "scans"
    folder.mkdir()
    for k in range(3):
        kind(SERIES[..., k], OBLIQUE).to_filename(folder / f"s{k}.img")
    np.testing.assert_array_equal(read_tensor(folder), np.moveaxis(SERIES[..., :3], -1, 0))
    samples = load_samples(folder, names=["s2.hdr", "s0", "s1.img"], mask=folder / "s0.hdr")
    np.testing.assert_array_equal(samples.X, np.moveaxis(SERIES[..., [2, 0, 1]], -1, 0))
    write_nifti(samples.X[0], samples.space, tmp_path / "map.nii")
    np.testing.assert_allclose(nibabel.load(tmp_path / "map.nii").affine, OBLIQUE, atol=1e-6)
    for lost, left in ("s0.hdr", "s0.img"), ("s1.img", "s1.hdr"):
        (folder / lost).unlink()
        with pytest.raises(ValueError, match=f"put {lost} beside it"):
            read_tensor(folder / left)


def test_an_orientation_that_is_assumed_is_reported(tmp_path):
    nibabel.AnalyzeImage(SERIES, None).to_filename(tmp_path / "a.img")
    assert "radiological" in " ".join(load_samples(tmp_path / "a.img").how)


def test_freesurfer_images(tmp_path):
    path = save(tmp_path / "a.mgz", SERIES, STRAIGHT, kind=nibabel.MGHImage)
    fit = load_samples(save(tmp_path / "a.nii", SERIES, STRAIGHT, turn=TURNED))
    np.testing.assert_array_equal(load_samples(path, fitted=fit.axes).X, fit.X)


def test_volumes_are_the_samples_when_an_axis_of_space_is_as_long(tmp_path):
    assert load_samples(save(tmp_path / "a.nii", SERIES[..., :4]), n_samples=4).sample_axis == 3
