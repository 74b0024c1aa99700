"""From the user's y and weights to a loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import compute_class_weight

from multiway._base.parameters import check_flag, check_positive
from multiway._base.types import Floats, Values
from multiway._data.columns import refuse_where
from multiway._data.covariates import Basis
from multiway._design.unpenalised import Unpenalised
from multiway._fitting.observations import Observations
from multiway._fitting.task import TASKS, Task
from multiway._objective.losses import Loss
from multiway._objective.named_losses import check_loss
from multiway._objective.offset_loss import OffsetLoss
from multiway._objective.problem import OffsetFit, fit_offsets

ClassWeight = dict[Any, float] | str | None
_ROUNDING = 1e-14
_NEGATIVE = "a negative value, which loss='poisson' cannot take"


@dataclass(frozen=True)
class DataTerm:
    """The checked parameters that say how a model is compared with the data."""

    loss: type[Loss]
    fit_intercept: bool = True
    delta: Floats | None = None
    class_weight: ClassWeight = None

    @classmethod
    def of(
        cls,
        loss: object,
        task: Task | None,
        fit_intercept: object,
        delta: object,
        class_weight: ClassWeight,
    ) -> DataTerm:
        kind = check_loss(loss, task.name if task else None)
        if delta is not None and not kind.takes_delta:
            raise ValueError(f"delta belongs to loss='huber', and means nothing for loss={loss!r}.")
        if class_weight is not None and not TASKS[kind.task].has_classes:
            raise ValueError(f"class_weight needs a classification loss, not loss={loss!r}.")
        if not (check_flag("fit_intercept", fit_intercept) or kind.is_separable):
            raise ValueError(
                f"The {loss} loss has a baseline of its own; leave fit_intercept=True."
            )
        scale = None if delta is None else np.array([check_positive("delta", delta)])
        return cls(kind, bool(fit_intercept), scale, class_weight)

    @property
    def task(self) -> Task:
        return TASKS[self.loss.task]

    def weights(self, observed: Observations) -> Floats:
        """Return sample weights times class weights, summing to one."""
        y, given = observed.y, observed.info.sample_weight
        weights = np.ones(len(y)) if given is None else given / given.max()
        if self.loss.needs_positive_targets:
            refuse_where((y < 0) & (weights > 0).reshape(-1, *[1] * (y.ndim - 1)), "y", _NEGATIVE)
        if self.class_weight is not None:
            weights = weights * class_factors(y, weights, self.class_weight)
        observed.task.check_learnable(y[weights > 0])
        return np.asarray(weights / weights.sum())

    def encode(self, task: Task, y: Values, weights: Floats, offset: Floats | None = None) -> Loss:
        """Return the loss of y, as a function of the linear predictor without any offset."""
        values = task.encode(y)
        if offset is None:
            return self.loss.encode(values, weights, self.delta)
        if self.loss.is_shift_invariant:
            return self.loss.encode(values - offset, weights, self.delta)
        loss = self.loss.encode(values, weights, self.delta)
        if task.has_classes and loss.n_outputs > 1:
            raise ValueError(
                f"y has {loss.n_outputs} classes, and one offset for them all would change no "
                "prediction. Give it as a covariate."
            )
        return OffsetLoss(loss, offset[None, None])

    def regress(
        self, task: Task, y: Values, values: Floats, offset: Floats | None = None
    ) -> tuple[Floats, OffsetFit]:
        """Fit y to `(n_samples, n_columns)` values without a penalty. Their effects come first."""
        weights, basis = np.full(len(y), 1 / len(y)), Basis.of(values, centre=True)
        unpenalised = Unpenalised(weights[None, None], np.vstack([np.ones(len(y)), basis.columns]))
        fit = fit_offsets(self.encode(task, y, weights, offset), unpenalised)
        return fit.offsets[0, :, 1:] @ basis.mixing.T, fit

    def shifted_loss(
        self, observed: Observations, weights: Floats, columns: Floats
    ) -> tuple[Loss, Floats]:
        """Return the loss of y less the effects of the unpenalised columns, and those effects.

        A large mean or covariate effect would otherwise set the scale of all rounding. The effects
        are `(outputs, n_columns)`, and zero if the loss allows no shift.
        """
        loss = self.encode(observed.task, observed.y, weights, observed.info.covariates.offset)
        shift = np.zeros((loss.n_outputs, len(columns)))
        if not loss.is_shift_invariant:
            return loss, shift
        values = loss.target[0]
        if self.fit_intercept:
            # Subtract one value before averaging, so that a constant target centres to exactly 0.
            anchor = values[:, weights.argmax()]
            shift[:, 0] = anchor + (values - anchor[:, None]) @ weights
            loss = loss.shifted(shift[:, :1])
        if len(columns) > 1:
            unpenalised = Unpenalised(weights[None, None], columns)
            if self.delta is None:
                loss = loss.rescaled(
                    lambda trial: (trial.target - fit_offsets(trial, unpenalised).z)[0], weights
                )
            null = fit_offsets(loss, unpenalised)
            shift += null.offsets[0]
            left = unpenalised.remove(loss.target - null.z)
            is_rounding = left**2 @ weights <= _ROUNDING**2 * (values**2 @ weights)
            loss = loss.shifted(np.asarray(np.where(is_rounding[..., None], loss.target, null.z)))
        return loss, shift


def class_factors(y: Values, weights: Floats, class_weight: ClassWeight) -> Floats:
    """Return the weight of each sample's class. A class without weight is treated as absent."""
    present = weights > 0
    classes, index = np.unique(y[present], return_inverse=True)
    per_class = compute_class_weight(
        class_weight, classes=classes, y=y[present], sample_weight=weights[present]
    )
    if not np.all(np.isfinite(per_class) & (per_class >= 0)):
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight!r}.")
    factors = np.zeros(len(y))
    factors[present] = per_class[index] / (per_class.max() or 1.0)
    return factors
