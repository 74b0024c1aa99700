"""What is predicted, classes or numbers, and everything that depends on which it is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
)
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from multiway._base.names import first_few
from multiway._base.parameters import check_option
from multiway._base.types import Floats, Values
from multiway._data.columns import is_missing, refuse_where
from multiway._objective.losses import Loss
from multiway._objective.named_losses import LOSSES

_FEW_VALUES = 10
# Classes are unequal if one is this many times as common as another.
_UNEQUAL = 1.5
# A stray class has at most so many samples, and this share of the second largest one's.
_MOST_STRAYS, _STRAY_SHARE = 4, 0.1


class Task(ABC):
    """One kind of target. Each subclass has one instance, which `TASKS` lists.

    The methods that have a body serve every task without classes.
    """

    name: ClassVar[str]
    """As users write it, and as `Loss.task` has it."""
    has_classes: ClassVar[bool]
    """Whether y holds labels, so that a model has `classes_` and no prediction intervals."""
    default_loss: ClassVar[type[Loss]]
    measures: ClassVar[tuple[str, ...]]
    """The names of the measures that are usually reported."""

    @abstractmethod
    def check(self, y: Values) -> Values:
        """Return the user's targets in this task's form, or say what is wrong with them."""

    def classes(self, y: Values) -> Values | None:
        """Return the sorted classes of y, if the task has classes."""
        return None

    def check_learnable(self, y: Values) -> None:  # noqa: B027
        """Refuse training targets to which no model can be fitted. A constant number can be."""

    def encode(self, y: Values) -> Floats:
        """Return `(n_rows, n_samples)` for `Loss.encode`: a row for each target or class."""
        return np.ascontiguousarray(self.columns(y).T)

    def columns(self, y: Values, classes: Values | None = None) -> Floats:
        """Return y as numbers, `(n_samples, n_outputs)`, with one column for two classes.

        `classes` are those of y unless given, as they must be for a part that may lack some.
        """
        return y.reshape(len(y), -1)

    def n_outputs(self, y: Values) -> int:
        """Return how many linear predictors a model of y has."""
        return self.columns(y[:1], self.classes(y)).size

    @abstractmethod
    def best_constants(self, y: Values) -> Values:
        """Return the best guess that is the same for all samples, and any that tie with it.

        Axis 0 lists the guesses, each of which is shaped like `y[0]`.
        """

    def splitter(self, n_folds: int, y: Values, *, has_groups: bool) -> Any:
        """Return the scikit-learn splitter that a number of folds stands for."""
        return GroupKFold(n_folds) if has_groups else KFold(max(2, min(n_folds, len(y))))

    def lacking(self, y: Values, training_parts: Sequence[Values]) -> str | None:
        """Name what these training targets lack of y, if that makes their folds unusable."""
        return None

    @abstractmethod
    def default_scoring(self, y: Values, *, can_rank: bool = True) -> str:
        """Name the score that leads, for a model that can or cannot rank the samples."""

    @abstractmethod
    def scoring_advice(self, y: Values) -> str:
        """Finish "The scoring cannot score ..." with what y is, and scorers that suit it."""

    @abstractmethod
    def estimator_tags(self) -> Tags:
        """Return the tags by which scikit-learn's scorers know a model of this task."""

    def __reduce__(self) -> str:
        # Pickled by its global name, so that `is` holds in other processes too.
        return self.name.upper()


class Classification(Task):
    """Unordered labels of any type."""

    name = "classification"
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


class Regression(Task):
    """One or several numbers for each sample."""

    name = "regression"
    has_classes = False
    default_loss = LOSSES["squared"]
    measures = ("r2", "rmse", "bias")

    def check(self, y: Values) -> Floats:
        try:
            numbers = y.astype(np.float64)
        except (TypeError, ValueError) as error:
            message = f"y must be numeric for regression; use a classifier. {error}"
            raise ValueError(message) from None
        if numbers.size == 0:
            raise ValueError(f"y has shape {y.shape}: there are no targets.")
        refuse_where(~np.isfinite(numbers), "y", "NaN or infinity")
        return numbers

    def best_constants(self, y: Values) -> Floats:
        return np.asarray(y.mean(axis=0, keepdims=True))

    def default_scoring(self, y: Values, *, can_rank: bool = True) -> str:
        return "r2"

    def scoring_advice(self, y: Values) -> str:
        return "numbers; use one such as r2 or neg_mean_absolute_error"

    def estimator_tags(self) -> Tags:
        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())


CLASSIFICATION = Classification()
REGRESSION = Regression()
TASKS: dict[str, Task] = {task.name: task for task in (CLASSIFICATION, REGRESSION)}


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


def infer_task(y: Any, name: Any = None) -> Task:
    """Return the task of this name if one is given, and otherwise the likelier one.

    Text and booleans are classes. So are repeated whole numbers, if there are few of them or they
    count up from 0 or 1 with none alone.
    """
    if name is not None:
        return TASKS[check_option("task", name, TASKS)]
    values = np.asarray(y)
    if values.dtype == object:
        values = np.array(values.tolist())
    if values.dtype.kind not in "iuf":
        return CLASSIFICATION
    if values.size != len(np.atleast_1d(values)) or (values != np.round(values)).any():
        return REGRESSION
    labels, counts = np.unique(values, return_counts=True)
    if len(labels) <= _FEW_VALUES:
        return CLASSIFICATION if 2 * len(labels) <= values.size else REGRESSION
    numbered = labels[0] in (0, 1) and labels[-1] - labels[0] < len(labels)
    return CLASSIFICATION if numbered and counts.min() > 1 else REGRESSION
