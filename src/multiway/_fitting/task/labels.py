"""Targets that are labels: classes, and grades."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import ClassifierTags, Tags, TargetTags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from multiway._base.names import first_few
from multiway._base.types import Floats, Values
from multiway._data.columns import is_missing, refuse_where
from multiway._fitting.concordance import concordance
from multiway._fitting.task.base import CONCORDANCE, Task
from multiway._objective.named_losses import LOSSES

_MOST_GRADES = 200
# Classes are unequal if one is this many times as common as another.
_UNEQUAL = 1.5
# A stray class has at most so many samples, and this share of the second largest one's.
_MOST_STRAYS, _STRAY_SHARE = 4, 0.1


@dataclass(frozen=True)
class Classification(Task):
    """Unordered labels of any type."""

    name = title = "classification"
    has_classes = True
    default_loss = LOSSES["logistic"]
    measures = ("accuracy", "balanced_accuracy", "roc_auc")

    def check(self, y: Values) -> Values:
        labels: Values = column_or_1d(y, warn=True)
        if labels.dtype.kind == "f":
            refuse_where(~np.isfinite(labels), "y", "NaN or infinity")
        elif labels.dtype == object:
            refuse_where(np.array(list(map(is_missing, labels))), "y", "a missing label (NaN)")
        check_classification_targets(labels)
        return labels

    def classes(self, y: Values) -> Values:
        return np.unique(y)

    def check_learnable(self, y: Values) -> None:
        classes = self.classes(y).tolist()
        if len(classes) < 2:
            what = f"only one class, {classes[0]!r}," if classes else "no class"
            raise ValueError(f"y has {what} with positive weight; a classifier needs two or more.")

    def encode(self, y: Values) -> Floats:
        return np.asarray(y == self.classes(y)[:, None], dtype=np.float64)

    def columns(self, y: Values, classes: Values | None = None) -> Floats:
        classes = self.classes(y) if classes is None else classes
        if len(classes) == 2:
            classes = classes[1:]
        return np.asarray(y[:, None] == classes, dtype=np.float64)

    def best_constants(self, y: Values) -> Values:
        classes, counts = np.unique(y, return_counts=True)
        return np.asarray(classes[counts == counts.max()])

    def splitter(self, n_folds: int, y: Values, *, has_groups: bool) -> Any:
        largest_class = int(np.unique(y, return_counts=True)[1].max())
        n_folds = max(2, min(n_folds, largest_class))
        return StratifiedGroupKFold(n_folds) if has_groups else StratifiedKFold(n_folds)

    def lacking(self, y: Values, training_parts: Sequence[Values]) -> str | None:
        absent = {label for part in training_parts for label in np.setdiff1d(y, part).tolist()}
        return f"sample of class {first_few(map(repr, sorted(absent)), 5)}" if absent else None

    def default_scoring(self, y: Values, *, can_rank: bool = True) -> str:
        if not are_unequal(y):
            return "accuracy"
        has_two = len(self.classes(y)) - len(stray_classes(y)) == 2
        return "roc_auc" if has_two and can_rank else "balanced_accuracy"

    def scoring_advice(self, y: Values) -> str:
        count = len(self.classes(y))
        return f"these {count} classes; use one such as accuracy or balanced_accuracy"

    def estimator_tags(self) -> Tags:
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())


@dataclass(frozen=True)
class Grades(Classification):
    """Labels in an order: that of numbers, or of an ordered category."""

    name, title = "ordinal", "ordinal regression"
    is_ranked = True
    default_loss = LOSSES["ordinal"]
    measures = (CONCORDANCE, "accuracy", "balanced_accuracy")

    order: tuple[Any, ...] | None = None
    """The lowest grade first. None leaves numbers in their own order."""

    def for_targets(self, y: Any) -> Self:
        dtype: Any = y.dtypes.iloc[0] if hasattr(y, "columns") else getattr(y, "dtype", object)
        return type(self)(tuple(dtype.categories)) if getattr(dtype, "ordered", False) else self

    def check(self, y: Values) -> Values:
        grades: Values = column_or_1d(y, warn=True)
        if grades.dtype == object:
            grades = self.as_array(grades.tolist())
        if grades.dtype.kind == "f":
            refuse_where(~np.isfinite(grades), "y", "NaN or infinity")
        is_known = (
            grades.dtype.kind in "biuf" if self.order is None else set(grades) <= {*self.order}
        )
        if not is_known:
            raise ValueError(
                f"The order of the grades {first_few(np.unique(grades))} is not known. Give y as "
                "numbers, or as pandas.Categorical(y, categories=[lowest, ...], ordered=True)."
            )
        count = len(np.unique(grades))
        if count > _MOST_GRADES:
            raise ValueError(
                f"y has {count} grades, and the limit is {_MOST_GRADES}. Fit them as numbers."
            )
        return grades

    def as_given(self, y: Values) -> Any:
        if self.order is None:
            return y
        import pandas

        return pandas.Categorical(y, categories=self.order, ordered=True)

    def as_plain(self, y: Values) -> tuple[Task, Values]:
        return CLASSIFICATION, y

    def strata(self, y: Values) -> Values:
        # scikit-learn would not take half grades as labels.
        return np.unique(y, return_inverse=True)[1]

    def classes(self, y: Values) -> Values:
        present = np.unique(y)
        if self.order is None:
            return present
        return present[np.argsort([self.order.index(grade) for grade in present.tolist()])]

    def columns(self, y: Values, classes: Values | None = None) -> Floats:
        """Return each sample's place among the grades."""
        classes = self.classes(y) if classes is None else classes
        return self.places(y, classes).astype(np.float64)[:, None]

    def concordance(
        self, y: Values, scores: Floats, classes: Values | None, weights: Floats | None = None
    ) -> float:
        return concordance(-self.columns(y, classes)[:, 0], np.ones(len(y), bool), scores, weights)

    def default_scoring(self, y: Values, *, can_rank: bool = True) -> str:
        return CONCORDANCE

    def scoring_advice(self, y: Values) -> str:
        return f"grades; use one such as {CONCORDANCE} or accuracy"


CLASSIFICATION, GRADES = Classification(), Grades()


def stray_classes(labels: Values) -> Values:
    """Return the classes, such as a mistyped label, that are too rare to count like the others."""
    classes, counts = np.unique(labels, return_counts=True)
    second = np.sort(counts)[-2:][0]
    most = np.clip(_STRAY_SHARE * second, 1, _MOST_STRAYS)
    return np.asarray(classes[(counts <= most) & (counts < second)])


def are_unequal(labels: Values) -> bool:
    """Tell whether some classes are so much commoner than others that accuracy misleads."""
    counts = np.unique(labels[~np.isin(labels, stray_classes(labels))], return_counts=True)[1]
    return bool(counts.max() >= _UNEQUAL * counts.min())
