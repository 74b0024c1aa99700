import numpy as np
import pytest

from multiway._algebra.symmetry import is_symmetric, square_pairs, symmetric_part

NOISE = np.random.default_rng(0).normal(size=(3, 4, 2, 4))
SYMMETRIC = symmetric_part(NOISE, (1, 3))


def test_only_equal_axes_longer_than_one_can_mirror():
    assert square_pairs((4, 1, 4, 1, 2, 4)) == [(0, 2), (0, 5), (2, 5)]


@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_the_tolerance_is_relative(unit):
    tensor = unit * (SYMMETRIC + 1e-6 * NOISE)
    assert is_symmetric(tensor, (1, 3), 1e-5)
    assert not is_symmetric(tensor, (1, 3), 1e-8)


def test_a_diagonal_neither_hides_asymmetry_nor_counts_as_symmetry():
    assert not is_symmetric(NOISE[0, :, 0] + 1e9 * np.eye(4), (0, 1), 1e-5)
    assert not is_symmetric(np.eye(4), (0, 1), 1e-5)


def test_nan_agrees_with_anything():
    tensor = SYMMETRIC.copy()
    tensor[0, 1, 0, 2] = np.nan
    assert is_symmetric(tensor, (1, 3), 0)
    tensor[0, 1, 0, 3] += 1
    assert not is_symmetric(tensor, (1, 3), 1e-5)


def test_a_scale_for_each_sample_lets_no_large_one_hide_another():
    tensor = np.stack([1e9 * SYMMETRIC[0], NOISE[0]])
    assert is_symmetric(tensor, (1, 3), 1e-5)
    assert not is_symmetric(tensor, (1, 3), 1e-5, np.reshape([1e9, 1], (2, 1, 1, 1)))
