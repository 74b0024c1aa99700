"""Targets that are times to an event."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, TargetTags

from multiway._base.names import first_few
from multiway._base.types import Floats, Values
from multiway._data.columns import refuse_where, unmasked_rows
from multiway._fitting.concordance import concordance
from multiway._fitting.task.base import CONCORDANCE, Task, has_fields
from multiway._fitting.task.labels import CLASSIFICATION
from multiway._fitting.task.numbers import REGRESSION
from multiway._objective.named_losses import LOSSES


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
        names = list(table.dtype.names if has_fields(y) else getattr(y, "columns", ()))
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


SURVIVAL = Survival()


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
