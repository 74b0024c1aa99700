"""What is predicted (numbers, classes, grades or survival), and all that depends on which."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
)
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from multiway._base.names import first_few
from multiway._base.parameters import check_option
from multiway._base.types import Floats, Indices, Values
from multiway._data.columns import is_missing, refuse_where, unmasked_rows
from multiway._fitting.concordance import concordance
from multiway._objective.losses import Loss
from multiway._objective.named_losses import LOSSES

CONCORDANCE = "concordance"
"""The name of the score for grades and survival times."""

_FEW_VALUES = 10
_MOST_GRADES = 200
# Classes are unequal if one is this many times as common as another.
_UNEQUAL = 1.5
# A stray class has at most so many samples, and this share of the second largest one's.
_MOST_STRAYS, _STRAY_SHARE = 4, 0.1


@dataclass(frozen=True)
class Task(ABC):
    """One kind of target. `TASKS` lists them.

    The methods that have a body serve every task without classes.
    """

    name: ClassVar[str]
    """As users write it, and as `Loss.task` has it."""
    title: ClassVar[str]
    """What can be followed by "of" and the target's name."""
    has_classes: ClassVar[bool] = False
    """Whether y holds labels, so that a model has `classes_`."""
    is_numeric: ClassVar[bool] = False
    """Whether y holds quantities, so that predictions have errors and intervals."""
    is_ranked: ClassVar[bool] = False
    """Whether a model gives one score, of which only differences between samples count."""
    default_loss: ClassVar[type[Loss]]
    measures: ClassVar[tuple[str, ...]]
    """The names of the measures that are usually reported."""

    def for_targets(self, y: object) -> Self:
        """Return the task with whatever the user's y tells beside its values."""
        return self

    def as_array(self, y: object) -> Values:
        """Return the user's y as an array with a row for each sample."""
        if y is None:
            raise ValueError("Fitting requires y to be passed, but the target y is None.")
        y = unmasked_rows(y, "y")
        if _has_fields(y):
            raise ValueError(
                f"y has the fields of survival times, which {self.title} cannot take. Use "
                "TensorSurvival."
            )
        if isinstance(y, (list, tuple)) or hasattr(y, "to_numpy") or np.isscalar(y):
            # Converting these directly would turn NaN among strings into a label, and booleans
            # in some pandas columns into numbers.
            items = np.array(y, dtype=object, ndmin=1)
            refuse_where(np.vectorize(is_missing, [bool])(items), "y", "a missing value (NaN)")
            y = np.array(items.tolist())
        values: Values = check_array(
            y, dtype=None, ensure_2d=False, allow_nd=True, ensure_all_finite=False, input_name="y"
        )
        return values

    def as_given(self, y: Values) -> Any:
        """Return checked targets as an estimator takes them."""
        return y

    def as_plain(self, y: Values) -> tuple[Task, Values]:
        """Return y as plain labels or numbers, in which to look for repeats and an order."""
        return self, y

    def strata(self, y: Values) -> Values:
        """Return labels that each fold should have its share of."""
        return y if self.has_classes else np.zeros(len(y), np.intp)

    @staticmethod
    def places(y: Values, classes: Values) -> Indices:
        """Return each label's place among the classes."""
        return np.asarray((y[:, None] == classes).argmax(axis=1))

    def concordance(
        self, y: Values, scores: Floats, classes: Values | None, weights: Floats | None = None
    ) -> float:
        """Return the share of pairs of samples that the scores put in their true order."""
        raise ValueError(f"It is for grades and survival times, and the task is {self.title}.")

    @abstractmethod
    def check(self, y: Values) -> Values:
        """Return the user's targets in this task's form, or say what is wrong with them."""

    def classes(self, y: Values) -> Values | None:
        """Return the classes of y in their order, if the task has classes."""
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


@dataclass(frozen=True)
class Regression(Task):
    """One or several numbers for each sample."""

    name = title = "regression"
    is_numeric = True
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


@dataclass(frozen=True)
class Survival(Task):
    """Times to an event, of which some are censored: known only to exceed the time given.

    y has the fields "event" and "time".
    """

    name, title = "survival", "survival analysis"
    is_ranked = True
    default_loss = LOSSES["cox"]
    measures = (CONCORDANCE,)

    def as_array(self, y: object) -> Values:
        if y is None:
            return super().as_array(y)
        table: Any = y
        names = list(table.dtype.names if _has_fields(y) else getattr(y, "columns", ()))
        if len(names) != 2 or np.ndim(table[names[0]]) != 1:
            raise ValueError(
                "y must be a structured array, or a data frame, of two columns: whether the event "
                "happened, and the time. See multiway.survival_target(time, event)."
            )
        first, second = (np.asarray(table[name]) for name in names)
        if second.dtype == bool or str(names[1]).casefold() == "event":
            return survival_target(first, second)
        if first.dtype == bool or str(names[0]).casefold() == "event":
            return survival_target(second, first)
        raise ValueError(
            f"y has the columns {first_few(names)}. Tell which marks the events: make it boolean, "
            "or call it 'event'."
        )

    def check(self, y: Values) -> Values:
        return y

    def check_learnable(self, y: Values) -> None:
        if not y["event"].any():
            raise ValueError("y has no event at all: every time with positive weight is censored.")
        if np.isnan(self.concordance(y, np.zeros(len(y)), None)):
            raise ValueError(
                "No event in y comes before another time, so there is no order to fit."
            )

    def as_plain(self, y: Values) -> tuple[Task, Values]:
        return REGRESSION, np.column_stack([y["time"], y["event"]])

    def strata(self, y: Values) -> Values:
        return y["event"]

    def encode(self, y: Values) -> Floats:
        return np.array([y["event"], y["time"]], dtype=np.float64)

    def columns(self, y: Values, classes: Values | None = None) -> Floats:
        """Return the log-rank scores: each event, less what is expected of so long a follow-up."""
        weights = np.full(len(y), 1 / len(y))
        loss = self.default_loss.encode(self.encode(y), weights, None)
        return np.asarray(loss.residual(np.zeros((1, 1, len(y)))).reshape(-1, 1))

    def concordance(
        self, y: Values, scores: Floats, classes: Values | None, weights: Floats | None = None
    ) -> float:
        return concordance(y["time"], y["event"], scores, weights)

    def best_constants(self, y: Values) -> Floats:
        return np.zeros(1)

    def splitter(self, n_folds: int, y: Values, *, has_groups: bool) -> Any:
        return CLASSIFICATION.splitter(n_folds, y["event"], has_groups=has_groups)

    def lacking(self, y: Values, training_parts: Sequence[Values]) -> str | None:
        for part in training_parts:
            try:
                self.check_learnable(part)
            except ValueError:
                return "event to learn from"
        return None

    def default_scoring(self, y: Values, *, can_rank: bool = True) -> str:
        return CONCORDANCE

    def scoring_advice(self, y: Values) -> str:
        return f"survival times; use {CONCORDANCE}"

    def estimator_tags(self) -> Tags:
        return Tags(None, TargetTags(required=True))


CLASSIFICATION, REGRESSION, GRADES, SURVIVAL = Classification(), Regression(), Grades(), Survival()
TASKS: dict[str, Task] = {
    task.name: task for task in (CLASSIFICATION, REGRESSION, GRADES, SURVIVAL)
}


def survival_target(time: ArrayLike, event: ArrayLike) -> Values:
    """Join times and events into the y that `TensorSurvival` takes.

    Parameters
    ----------
    time : array-like of shape (n_samples,)
        How long each sample was followed. Not negative.
    event : array-like of shape (n_samples,)
        True or 1 if the event happened then; False or 0 if the time is censored.

    Returns
    -------
    structured ndarray of shape (n_samples,)
        With the fields "event" and "time", as in scikit-survival.

    Examples
    --------
    >>> survival_target([120, 800], [1, 0])["event"].tolist()
    [True, False]
    """
    try:
        times, events = (np.asarray(unmasked_rows(v, "y"), np.float64) for v in (time, event))
    except (TypeError, ValueError) as error:
        raise ValueError(f"Times must be numbers, and events True or False. {error}") from None
    if times.ndim != 1 or times.shape != events.shape:
        raise ValueError(
            f"Each sample needs a time and an event; got shapes {times.shape} and {events.shape}."
        )
    refuse_where(~np.isfinite(times), "y", "a time that is NaN or infinite")
    refuse_where(times < 0, "y", "a negative time")
    refuse_where(~np.isin(events, (0, 1)), "y", "an event that is neither 0 nor 1")
    y = np.empty(len(times), [("event", bool), ("time", np.float64)])
    y["event"], y["time"] = events, times
    return y


def _has_fields(y: object) -> bool:
    return bool(getattr(getattr(y, "dtype", None), "names", None))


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
    if _has_fields(y):
        return SURVIVAL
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
