"""scikit-learn's base classes, with types.

It ships none, so a type checker would let their subclasses use any attribute undeclared.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from sklearn import exceptions

from multiway._base.warnings import MultiwayWarning

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "ConvergenceWarning",
    "OutlierMixin",
    "RegressorMixin",
    "TransformerMixin",
    "available_if",
]

if TYPE_CHECKING:
    _Method = TypeVar("_Method")

    def available_if(check: Callable[[Any], bool]) -> Callable[[_Method], _Method]: ...

    class BaseEstimator:
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...

        def set_params(self, **params: object) -> Self: ...

        def __sklearn_tags__(self) -> Any: ...

    class ClassifierMixin: ...

    class OutlierMixin: ...

    class RegressorMixin: ...

    class TransformerMixin:
        def fit_transform(self, X: object, y: object = None, **params: object) -> Any: ...

else:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        OutlierMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils.metaestimators import available_if


class ConvergenceWarning(MultiwayWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """A fit stopped short of its tolerance. Filters of scikit-learn's warning catch it too."""

    brief = "A fit ran out of iterations."
