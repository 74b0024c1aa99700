"""Generators for both papers' simulations, and loaders for their data sets.

Nothing is downloaded: the loaders read files that you already have.
"""

from multiway.datasets._bci_iva import load_bci_iva
from multiway.datasets._cambridge import load_cambridge_gestures
from multiway.datasets._simulations import (
    load_mnist_one,
    make_cross_coef,
    make_low_rank_regression,
    make_sign_classification,
    make_square_coef,
)

__all__ = [
    "load_bci_iva",
    "load_cambridge_gestures",
    "load_mnist_one",
    "make_cross_coef",
    "make_low_rank_regression",
    "make_sign_classification",
    "make_square_coef",
]
