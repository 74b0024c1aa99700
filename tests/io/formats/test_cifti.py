"""CIFTI's parcels, grayordinates and maps are labels."""

import numpy as np
import pytest
from nibabel import cifti2

from multiway.io._arrays.samples import load_samples

VALUES = np.random.default_rng(0).normal(size=(4, 4)).astype("f4")
LEFT = cifti2.BrainModelAxis.from_surface([0, 3], 9, "CortexLeft")
DEEP = cifti2.BrainModelAxis.from_mask(np.ones((2, 1, 1)), "ThalamusLeft", np.eye(4))
ORDER = [2, 3, 0, 1]


def parcels(names):
    return cifti2.ParcelsAxis.from_brain_models([(name, LEFT) for name in names])


def save(path, values, *axes):
    cifti2.Cifti2Image(values, axes).to_filename(path)
    return path


def test_parcels_are_matched_by_name(tmp_path):
    save(tmp_path / "a.pconn.nii", VALUES, parcels("abcd"), parcels("abcd"))
    moved = save(tmp_path / "b.pconn.nii", VALUES[ORDER][:, ::-1], parcels("cdab"), parcels("dcba"))
    fit = load_samples(tmp_path)
    np.testing.assert_array_equal(fit.X, [VALUES, VALUES])
    model = {"sample_shape": fit.shape, "fitted": fit.axes}
    np.testing.assert_array_equal(load_samples(moved, **model).X, [VALUES])
    other = save(tmp_path / "c.pconn.nii", VALUES, parcels("wxyz"), parcels("wxyz"))
    for path, hints in (tmp_path, {}), (other, model):
        with pytest.raises(ValueError, match=r"Along parcel.*lacks a, b, c, d"):
            load_samples(path, **hints)


def test_grayordinates_and_maps_are_matched(tmp_path):
    save(tmp_path / "a.dscalar.nii", VALUES, cifti2.ScalarAxis(list("abcd")), LEFT + DEEP)
    maps = cifti2.ScalarAxis(list("dcba"))
    save(tmp_path / "b.dscalar.nii", VALUES[::-1, ORDER], maps, DEEP + LEFT)
    samples = load_samples(tmp_path)
    np.testing.assert_array_equal(samples.X, [VALUES, VALUES])
    assert samples.axes[1].labels[1:3].tolist() == ["CORTEX_LEFT 3", "THALAMUS_LEFT 0,0,0"]


def test_maps_that_are_named_after_their_subject_are_matched_by_position(tmp_path):
    for who in "ab":
        maps = cifti2.ScalarAxis([f"{who}_cope{k}" for k in range(4)])
        save(tmp_path / f"{who}.pscalar.nii", VALUES, maps, parcels("abcd"))
    np.testing.assert_array_equal(load_samples(tmp_path).X, [VALUES, VALUES])


def test_series_may_differ_in_length_but_not_in_rate(tmp_path):
    for name, step, size in ("a", 2, 4), ("b", 2, 3):
        series = cifti2.SeriesAxis(0, step, size)
        save(tmp_path / f"{name}.ptseries.nii", VALUES[:size], series, parcels("abcd"))
    assert [sample.shape for sample in load_samples(tmp_path).X] == [(4, 4), (3, 4)]
    save(tmp_path / "b.ptseries.nii", VALUES, cifti2.SeriesAxis(0, 1, 4), parcels("abcd"))
    with pytest.raises(ValueError, match=r"1 Hz.*0\.5 Hz"):
        load_samples(tmp_path)
