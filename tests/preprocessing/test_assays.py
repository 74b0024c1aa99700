"""The logarithm, the derivative and the standard normal variate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks
from xarray import DataArray

from multiway.preprocessing import Log, SavitzkyGolay, StandardNormalVariate

VALUES = np.random.default_rng(0).lognormal(size=(6, 3, 2))
MARKERS = DataArray(VALUES, dims=("id", "marker", "day"), coords={"marker": ["bili", "ast", "na"]})


def test_log_takes_the_named_markers_in_any_order_and_keeps_gaps():
    step, gappy = Log(["ast", "BILI"]).fit(MARKERS), MARKERS.where(MARKERS > 0.5)
    expected = np.concatenate([np.log(gappy.values[:, :2]), gappy.values[:, 2:]], axis=1)
    assert_array_equal(step.transform(gappy[:, ::-1]), expected)
    assert_array_equal(Log([0, 1]).fit_transform(gappy.values), expected)


def test_log_names_what_has_no_logarithm_but_passes_a_masked_entry():
    bad = MARKERS.copy()
    bad[4, 1, 0] = 0
    with pytest.raises(ValueError, match=r"0 at \(ast, 0\) in sample 4"):
        Log().fit(MARKERS).transform(bad)
    with pytest.raises(ValueError, match=r"no alt .* among bili, ast, na"):
        Log("bili,alt").fit(MARKERS)
    assert not Log().fit_transform(VALUES * [1, 0])[..., 1].any()


def test_the_derivative_of_a_parabola_is_exact_along_the_spectral_mode():
    x = np.arange(9.0)
    parabolas = np.broadcast_to((x**2 + 50)[:, None], (2, 9, 12))
    X = DataArray(parabolas, dims=("id", "wavelength", "temperature"))
    assert_allclose(SavitzkyGolay(window=5).fit_transform(X)[0, :, 3], 2 * x, atol=1e-9)
    assert_allclose(SavitzkyGolay("wavelength", 7, 2).fit_transform(X), 2)
    with pytest.raises(ValueError, match="at most the 9 points along wavelength"):
        SavitzkyGolay().fit(X)


@pytest.mark.filterwarnings("error")
def test_snv_removes_each_spectrums_own_gain_and_offset():
    gains = np.geomspace(1e-3, 1e3, 6)[:, None, None]
    step = StandardNormalVariate(0).fit(VALUES)
    assert_allclose(step.transform(gains * (VALUES + 4)), step.transform(VALUES))
    assert_allclose(step.transform(VALUES).std(axis=1, ddof=1), 1)
    assert not step.transform(np.full((1, 3, 2), 0.1)).any()


@parametrize_with_checks([StandardNormalVariate()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("step", [SavitzkyGolay(0, 5), StandardNormalVariate(0)])
def test_the_edge_of_a_mask_does_not_bring_the_baseline_back(step):
    X, inside = np.random.default_rng(0).normal(size=(4, 30)), np.abs(np.arange(30) - 12) > 3
    corrected = step.fit_transform(X * inside)
    assert_allclose(step.transform((X + 5) * inside), corrected, atol=1e-9)
    assert corrected[:, :5].all()
    assert not corrected[:, ~inside].any()
