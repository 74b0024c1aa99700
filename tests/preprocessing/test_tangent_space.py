import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigvalsh, logm, null_space, sqrtm

from multiway.preprocessing import TangentSpace


def covariances(shape=(8, 2), n_channels=4, n_times=12):
    signals = np.random.default_rng(0).normal(size=(*shape, n_channels, n_times))
    return signals @ signals.mT


def test_against_scipy_matrix_functions():
    X = covariances()
    tangent = TangentSpace().fit(X[:5])
    result = tangent.transform(X)
    assert_array_equal(result, result.mT)
    for band in range(2):
        M = sum(X[:5, band]) / 5
        P = np.linalg.inv(sqrtm(M))
        assert_allclose(tangent.reference_[band], M)
        assert_allclose(tangent.whitening_[band], P)
        expected = [logm(P @ (0.9 * C + 0.1 * M) @ P) for C in X[:, band]]
        assert_allclose(result[:, band], expected, atol=1e-10)


def test_norm_is_the_riemannian_distance_to_the_mean():
    X = covariances((6,))
    distances = [np.linalg.norm(np.log(eigvalsh(C, X.mean(axis=0)))) for C in X]
    assert_allclose(np.linalg.matrix_norm(TangentSpace(shrinkage=0).fit_transform(X)), distances)


@pytest.mark.parametrize(
    "mixing",
    [np.random.default_rng(1).normal(size=(4, 4)), np.diag([1e5, 1e5, 1, 1])],
    ids=["dense", "units"],
)
def test_mixing_the_channels_keeps_inner_products(mixing):
    X = covariances()
    plain = TangentSpace().fit_transform(X).reshape(8, -1)
    mixed = TangentSpace().fit_transform(mixing @ X @ mixing.T).reshape(8, -1)
    assert_allclose(mixed @ mixed.T, plain @ plain.T, atol=1e-4)


def test_one_huge_artefact_hides_no_direction():
    X = covariances((8,))
    X[0] += 1e11
    tangent = TangentSpace().fit(X)
    P = tangent.whitening_
    assert_allclose(P @ tangent.reference_ @ P, np.eye(4), atol=1e-4)


@pytest.mark.parametrize(("shape", "c"), [((5,), 3), ((5, 1), 1), ((5, 2, 3), 2), ((3, 3), 3)])
def test_each_position_is_treated_alone(shape, c):
    X = covariances(shape, c)
    result = TangentSpace().fit_transform(X)
    assert result.shape == X.shape
    for position in np.ndindex(shape[1:]):
        alone = TangentSpace().fit_transform(X[:, *position])
        assert_allclose(result[:, *position], alone, atol=1e-12)


@pytest.mark.parametrize("units", [(1e-24, 1e-24), (1e12, 1e12), (1e-12, 1e6)])
def test_each_band_is_free_of_units(units):
    X, tangent = (np.eye(4) - 1 / 4) @ covariances() @ (np.eye(4) - 1 / 4), TangentSpace()
    rescaled = X * np.reshape(units, (2, 1, 1))
    assert_allclose(tangent.fit_transform(rescaled), tangent.fit_transform(X), atol=1e-11)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shrinkage", [0, 0.1])
@pytest.mark.parametrize("dead", [[1, 1, 1, 1], [0, 0, 1, 0]], ids=["mean removed", "flat channel"])
def test_a_dead_direction_is_left_out(dtype, shrinkage, dead):
    basis, X = null_space([dead]), covariances(n_channels=3)
    tangent = TangentSpace(shrinkage=shrinkage)
    expected = basis @ tangent.fit_transform(X) @ basis.T
    X = (basis @ X @ basis.T).astype(dtype)
    assert_allclose(tangent.fit_transform(X), expected, atol=1e-5)
    assert_allclose(tangent.transform(X + np.outer(dead, dead)), expected, atol=1e-5)


@pytest.mark.parametrize("rank", [0, 2])
def test_shrinkage_is_the_floor_for_a_singular_sample(rank):
    X = covariances()
    X[3] = covariances(n_times=rank)[0]
    assert_allclose(np.linalg.eigvalsh(TangentSpace().fit_transform(X)[3])[:, 0], np.log(0.1))
    with pytest.raises(ValueError, match=r"sample 3, is singular.*Raise the shrinkage"):
        TangentSpace(shrinkage=0).fit_transform(X)


def test_rounding_asymmetry_is_accepted():
    X = covariances()
    noisy = X * (1 + 1e-7 * np.random.default_rng(1).normal(size=X.shape))
    assert_allclose(TangentSpace().fit_transform(noisy), TangentSpace().fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("value", [0.0, 0.1])
def test_constant_data_give_zero(value):
    assert_allclose(TangentSpace().fit_transform(np.full((4, 3, 3), value)), 0, atol=1e-13)


@pytest.mark.parametrize("unit", [1e-24, 1e12])
@pytest.mark.parametrize("method", ["fit", "transform"])
@pytest.mark.parametrize(
    ("matrix", "fault"),
    [
        (np.eye(4) + 0.01 * np.eye(4, k=1), "not symmetric"),
        (np.diag([1, 1, 1, -0.01]), "negative eigenvalue"),  # shrinkage would hide it
        (-np.eye(4), "negative eigenvalue"),
    ],
)
def test_bad_matrix_is_named(monkeypatch, unit, method, matrix, fault):
    monkeypatch.setattr("multiway._data.blocks.BLOCK", 2 * 64)
    X = unit * covariances()
    tangent = TangentSpace().fit(X)
    X[[5, 7], 1] = unit * matrix
    with pytest.raises(ValueError, match=rf"X\[5, 1\], in sample 5.*{fault}"):
        getattr(tangent, method)(X)


def test_bad_shapes():
    with pytest.raises(ValueError, match=r"square.*\(5, 4, 30\).*BandCovariances"):
        TangentSpace().fit(np.ones((5, 4, 30)))
    with pytest.raises(ValueError, match=r"X\[np.newaxis\]"):
        TangentSpace().fit(np.eye(4))
    with pytest.raises(ValueError, match=r"\(1, 4, 4\).*\(2, 4, 4\)"):
        TangentSpace().fit(covariances()).transform(covariances((8, 1)))


@pytest.mark.parametrize("shrinkage", [-0.1, 1, np.nan, "auto", False])
def test_bad_shrinkage(shrinkage):
    with pytest.raises(ValueError, match="shrinkage must"):
        TangentSpace(shrinkage=shrinkage).fit(covariances())
