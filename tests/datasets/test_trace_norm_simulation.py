import numpy as np
import pytest

from multiway.datasets import make_low_rank_regression


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [((10, 10, 10), (3, 5, 8)), ((4, 10, 10), (3, 4, 8)), ((6, 5), (2, 2)), ((7,), (1,))],
)
def test_coef_has_the_ranks_and_explains_y(shape, ranks):
    X, y, coef = make_low_rank_regression(5, shape=shape, ranks=ranks, noise=0, random_state=0)
    unfoldings = [np.moveaxis(coef, k, 0).reshape(n, -1) for k, n in enumerate(shape)]
    assert tuple(map(np.linalg.matrix_rank, unfoldings)) == ranks
    assert X.shape == (5, *shape)
    np.testing.assert_allclose(y, X.reshape(5, -1) @ coef.ravel())


def test_scales_are_the_papers():
    X, y, coef = make_low_rank_regression(3000, ranks=(8, 8, 8), random_state=0)
    assert X.var() == pytest.approx(1, rel=0.01)
    assert np.var(y - np.tensordot(X, coef, 3)) == pytest.approx(0.1, rel=0.1)
    assert np.sum(coef**2) == pytest.approx(8**3, rel=0.2)


def test_the_seed_alone_fixes_coef():
    coef = make_low_rank_regression(3, random_state=1)[2]
    assert np.array_equal(coef, make_low_rank_regression(9, noise=2, random_state=1)[2])
    assert not np.array_equal(coef, make_low_rank_regression(3, random_state=2)[2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": 0}, "n_samples"),
        ({"ranks": 3}, "integers, one per mode"),
        ({"ranks": (3, 3)}, "one rank for each mode"),
        ({"ranks": (11, 5, 5)}, "mode 0 cannot exceed 10"),
        ({"ranks": (2, 2, 5)}, "mode 2 cannot exceed 4"),
        ({"shape": (10, 0, 10)}, "Each of shape"),
        ({"noise": -1}, "noise"),
        ({"noise": np.nan}, "noise"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        make_low_rank_regression(**options)
