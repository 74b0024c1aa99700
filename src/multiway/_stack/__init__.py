"""The stack: a model for each view of each block, and weights for their held-out predictions.

`__all__` lists the steps of its members, which model files hold under these names.
"""

from multiway._stack.kernel import Similarities
from multiway._stack.views import Shapes, WhitenedSpectrum, WideBandCovariances

__all__ = ["Shapes", "Similarities", "WhitenedSpectrum", "WideBandCovariances"]
