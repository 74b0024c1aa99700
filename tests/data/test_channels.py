"""MNE's epochs in Python: bad channels, and types of channel in different units."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import multiway
from multiway._data.bad_channels import interpolate, standard_montage
from multiway.preprocessing import BandCovariances, TangentSpace
from tests.io.recordings import oddball

SCALP = ["Fz", "C3", "Cz", "C4", "Pz", "Oz"]
VALUES = np.random.default_rng(0).normal(size=(40, 6, 40))
Y = VALUES[:, 4, :3].sum(axis=1)
MIXED = ["eeg"] * 3 + ["mag"] * 3


def epochs(values, names=SCALP, types="eeg", bads=()):
    info = mne.create_info(names, 100, types)
    info["bads"] = list(bads)
    return mne.EpochsArray(values.copy(), info, verbose="error")


def in_units(eeg, mag):
    return VALUES * np.repeat([eeg, mag], 3)[:, np.newaxis]


def test_a_bad_channel_is_interpolated_as_by_mne_at_fit_and_at_predict():
    spoilt = VALUES[..., :3].copy()
    spoilt[:, 2] = 100 * Y[:, np.newaxis]
    given = epochs(spoilt, bads=["Cz"])
    by_mne = given.copy().set_montage(standard_montage())
    by_mne.interpolate_bads(origin=(0, 0, 0.04), verbose="error")
    with pytest.warns(UserWarning, match="bad are interpolated: Cz"):
        model = multiway.TraceNormRegressor().fit(given, Y)
    assert_allclose(model.coef_, clone(model).fit(by_mne, Y).coef_, atol=1e-8)
    assert_allclose(model.predict(given), model.predict(by_mne))
    assert_allclose(model.predict([given[0], given[1]]), model.predict(by_mne)[:2])
    assert given.info["bads"] == ["Cz"]
    assert_allclose(given.get_data(), spoilt)


def test_a_bad_channel_without_a_position_is_left_out():
    names, values = list("abcdef"), VALUES[..., :3]
    model = multiway.TraceNormRegressor().fit(epochs(values, names, "seeg", ["b"]), Y)
    expected = model.predict(np.delete(values, 1, axis=1))
    for bads in [], ["b"]:
        assert_allclose(model.predict(epochs(values, names, "seeg", bads)), expected)


@pytest.mark.parametrize(
    "name", ["TraceNormRegressor", "CPRegressor", "TuckerRegressor", "TensorRegressor"]
)
def test_predictions_do_not_depend_on_the_unit_of_each_type(name):
    given = [epochs(in_units(1e-5, unit)[..., :3], types=MIXED) for unit in (1e-13, 1e-2)]
    first, second = (getattr(multiway, name)().fit(X, Y) for X in given)
    assert first.score(given[0], Y) > 0.95
    assert_allclose(first.predict(given[0].get_data()), second.predict(given[1]), atol=1e-3)
    if name == "CPRegressor":
        assert_allclose(first.factors_[0] * first.weights_ @ first.factors_[1].T, first.coef_)


def test_the_baselines_see_each_type_too():
    X = epochs(in_units(1e-5, 1e-13)[..., :3], types=MIXED)
    assert multiway.compare(X, Y, models=["flat"], cv=2, verbose=0).scores.min() > 0.5


def test_covariances_keep_the_scales_of_their_fit(tmp_path):
    X = epochs(in_units(1e-5, 1e-13), types=MIXED)
    step = BandCovariances(100, (8, 30)).fit(X)
    assert_allclose(step.scale_, np.repeat([1e-5, 1e-13], 3), rtol=0.05)
    multiway.save(make_pipeline(step), tmp_path / "m.npz")
    louder = multiway.load(tmp_path / "m.npz").transform(in_units(1e-5, 3e-13)[:2])
    assert_allclose(louder[..., 3:, 3:], 9 * np.asarray(step.transform(X))[:2, :, 3:, 3:])


def test_the_tangent_space_keeps_teslas_beside_volts():
    plain, mixed = (
        TangentSpace().fit_transform(values @ values.mT)
        for values in (VALUES, in_units(1e-5, 1e-13))
    )
    assert_allclose(np.linalg.eigvalsh(mixed), np.linalg.eigvalsh(plain), atol=1e-9)


@pytest.mark.parametrize("factor", [100, 1000])
def test_interpolation_does_not_depend_on_the_unit_of_positions(factor):
    raw = oddball().set_montage(standard_montage(), verbose="error")
    raw.info["bads"] = ["Cz"]
    other = raw.copy()
    for channel in other.info["chs"]:
        channel["loc"][:3] *= factor
    assert interpolate(raw, ["Cz"]) == interpolate(other, ["Cz"]) == ["Cz"]
    np.testing.assert_allclose(other.get_data(), raw.get_data(), atol=1e-12)
