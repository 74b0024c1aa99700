"""The solver for data whose Gram matrices are both too large."""

import numpy as np
import pytest

from multiway._data import blocks
from multiway._design import ridge
from tests.scale_cases import MODELS, SIZES, assert_same_fit

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", [name for name in MODELS if "cp" not in name and name != "tucker"])
def test_the_same_certified_fit(name, size, monkeypatch):
    def without_grams(X):
        monkeypatch.setattr(blocks, "LARGEST_GRAM", 0)
        monkeypatch.delattr(ridge, "SpectralInverse")
        return X

    assert_same_fit(name, size, without_grams)


def test_the_subspace_stays_bounded_and_the_solution_settles(monkeypatch):
    monkeypatch.setattr(ridge, "KRYLOV_MEMORY", 20)
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(100, 100)) / np.arange(1, 101)
    gram, rows, gain = factor @ factor.T, rng.normal(size=(2, 1, 100)), np.array([1.0, 5.0])
    inverse = ridge.KrylovInverse()
    for _ in range(10):
        found = inverse(rows, gain, lambda rows: rows @ gram)
    assert inverse._basis.shape[1] <= 20
    exact = ridge.SpectralInverse(gram[None])(rows, gain, None)
    np.testing.assert_allclose(found, exact, atol=1e-5)
