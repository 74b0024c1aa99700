"""What every kind of target must tell, and what holds for plain numbers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils import Tags, check_array

from multiway._base.types import Floats, Indices, Values
from multiway._data.columns import is_missing, refuse_where, unmasked_rows
from multiway._objective.losses import Loss

CONCORDANCE = "concordance"
"""The name of the score for grades and survival times."""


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
        if has_fields(y):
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


def has_fields(y: object) -> bool:
    return bool(getattr(getattr(y, "dtype", None), "names", None))
