"""The user's data in the solvers' terms, and the solvers' results in the user's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from multiway._algebra.arrays import Array, asarray_like, to_numpy
from multiway._base.types import Floats, Indices
from multiway._base.warnings import UnevenTargetsWarning, warn
from multiway._data.covariates import Basis
from multiway._data.magnitudes import entry_scales, type_scales
from multiway._data.samples import Samples
from multiway._data.wrapping import on_one_scale
from multiway._design.base import Design
from multiway._design.unpenalised import Unpenalised
from multiway._fitting.fit import Fit
from multiway._fitting.folds import Folds, make_folds
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold
from multiway._fitting.targets import DataTerm
from multiway._objective.problem import Problem

DesignFactory: TypeAlias = Callable[[Samples, Floats | None, int], Design]
"""Takes X, the weights that centre it, and the number of outputs."""

_LARGEST_SQUARE = 1e150
# The longest default grid of alphas spans this factor, so no alpha on it is small enough to use
# entries whose spread is that much below the largest.
_UNEVEN = 1e4
# A target whose spread is this many times smaller than another's has 1% of its say in a fit.
_UNEVEN_TARGETS = 10


class TrainingData:
    """The samples that have weight, from which the whole problem and every fold's are drawn."""

    def __init__(self, observed: Observations, term: DataTerm, design: DesignFactory) -> None:
        weights = term.weights(observed)
        self.given, self.rows = observed, np.flatnonzero(weights)
        """All the samples, and those of them that have weight."""
        if len(self.rows) < len(weights):
            observed, weights = observed.take(self.rows), weights[self.rows]
        self.observed, self.term, self.classes = observed, term, observed.task.classes(observed.y)
        self.weights = weights
        """Sample weights times class weights, summing to one."""
        self._basis = Basis.of(observed.info.covariates.encoded, weights, centre=term.fit_intercept)
        intercept = np.full(len(weights), float(term.fit_intercept))
        self.columns = np.vstack([intercept, self._basis.columns])
        """The unpenalised columns, as in `Unpenalised`."""
        loss, self.shift = term.shifted_loss(observed, weights, self.columns)
        self.n_outputs = loss.n_outputs
        centring = weights if term.fit_intercept else None
        with np.errstate(over="ignore", invalid="ignore"):
            self.type_scales = type_scales(observed.X)
            """One penalty would mute teslas beside volts, so the solvers see X divided by these."""
            self.design = design(
                on_one_scale(observed.X, self.type_scales), centring, loss.n_outputs
            )
        if not to_numpy(self.design.squared_norms).max() < _LARGEST_SQUARE:
            self.given.X.require_finite()
            raise ValueError(
                "X has entries too large to square in float64; divide it by a constant."
            )
        self.loss = loss.to_device_of(self.design.centre)
        self.whole = self._problem(weights[None])
        placed = asarray_like(weights, self.design.centre)
        self.entry_variances = to_numpy(self.design.entry_variances(placed))
        self.unevenness = self._unevenness()
        """The entries' largest spread over their lower quartile, or 0 if that is harmless."""

    @cached_property
    def target_spreads(self) -> Floats:
        """`(outputs, 1)`: the root mean square of the residuals without X; zero for a constant."""
        residual = to_numpy(self.whole.smooth.null.residual)[0]
        return np.asarray(np.sqrt(residual**2 @ self.weights[:, None]))

    @property
    def entry_scales(self) -> Floats:
        """What each entry of a sample is divided by, for the type of its channel."""
        return entry_scales(self.type_scales, self.design.sample_shape)

    @property
    def has_several_units(self) -> bool:
        """Whether there are several targets, whose loss depends on the unit of each."""
        return self.n_outputs > 1 and self.term.loss.is_shift_invariant

    def folds(self, cv: object) -> Folds:
        return make_folds(cv, self.given, self.rows)

    def on_folds(self, folds: Sequence[Fold]) -> Problem:
        """Return a batch with one problem for each fold."""
        problem = self._problem(np.stack([fold.weights(self.weights) for fold in folds]))
        # A fold's fit is only scored, so float32 will do, unless uneven entries make it diverge.
        return replace(problem, may_round=not self.unevenness)

    def _problem(self, weights: Floats) -> Problem:
        normalised = (weights / weights.sum(axis=1, keepdims=True))[:, None, :]
        arrays = (asarray_like(array, self.design.centre) for array in (normalised, self.columns))
        return Problem(self.design, self.loss, Unpenalised(*arrays))

    def _unevenness(self) -> float:
        spreads = np.sqrt(self.entry_variances)
        # Centring leaves a constant entry with rounding errors, which are no spread.
        rounding = 1e-14 * np.median(np.abs(to_numpy(self.design.centre)))
        spreads = spreads[spreads > rounding]
        if len(spreads) == 0 or spreads.max() <= _UNEVEN * spreads.min():
            return 0.0
        ratio = float(spreads.max() / np.quantile(spreads, 0.25, method="lower"))
        return ratio if ratio > _UNEVEN else 0.0

    def warn_if_degenerate(self, *, is_scaled: bool = False) -> None:
        """Say so if covariates or entries cannot all be fitted, or X has nothing to explain."""
        adjusted = bool(self.observed.info.covariates.encoded.size)
        self._basis.warn_if_deficient(self.observed.info.covariates.levels)
        cause = self.loss.unbounded_offsets
        if adjusted and cause and self.whole.smooth.null.diverges:
            warn(
                f"The covariates {cause}: their coefficients have no finite optimum, and those "
                "samples teach nothing about X."
            )
        if self.unevenness and not is_scaled:
            warn(
                f"Some entries of X vary {self.unevenness:.0e} times as much as a quarter of the "
                "others, which one penalty for all then leaves out. If they are in different "
                "units, scale each entry: TensorScaler(per_entry=True), or --scale per-entry."
            )
        # The entries of a tensor target share one unit.
        if self.has_several_units and not (is_scaled or self.observed.target_shape):
            self._warn_of_uneven_targets()
        if not self.whole.has_signal:
            given = ", once the covariates are accounted for" if adjusted else ""
            warn(
                "The coefficients are zero at every alpha: X or y is constant, or no entry of X "
                f"is correlated with y{given}."
            )

    def _warn_of_uneven_targets(self) -> None:
        spreads = self.target_spreads.ravel()
        least = int(np.where(spreads > 0, spreads, np.inf).argmin())
        if spreads.max() > _UNEVEN_TARGETS * spreads[least]:
            warn(
                f"Target {spreads.argmax()} varies {spreads.max() / spreads[least]:.3g} times as "
                f"much as target {least}, which one penalty for all then neglects. If they are in "
                "different units, divide each by its standard deviation, or use the default model.",
                UnevenTargetsWarning,
            )

    def linear_fit(self, coef: Array, offsets: Array) -> Fit:
        """Undo the centring of one problem's coefficients and `(outputs, terms)` offsets."""
        offsets = offsets[None, ...]
        # Adding one effect to every class changes no probability, so the least is reported.
        hessian, covariates = self.whole.null.hessian, self.observed.info.covariates
        effects = to_numpy(hessian.identifiable(offsets[:, :, 1:]))[0] + self.shift[:, 1:]
        effects = effects @ self._basis.mixing.T
        intercept = to_numpy(offsets)[0, :, 0] + self.shift[:, 0] - effects @ self._basis.mean
        centre = to_numpy(self.design.centre).ravel()
        intercept -= to_numpy(coef).reshape(self.n_outputs, -1) @ centre
        delta: Any = self.loss.scale
        several = self.n_outputs > 1
        return Fit(
            coef=self.user_tensor(coef),
            intercept=intercept if several else intercept[0],
            covariate_coef=effects if several else effects[0],
            covariate_levels=covariates.levels,
            sample_shape=self.design.sample_shape,
        ).adding(
            target_shape=self.observed.target_shape or None,
            classes=self.classes,
            covariate_means=covariates.means,
            n_imputed=int(np.sum(~covariates.is_complete)) or None,
            has_offset=None if covariates.offset is None else True,
            delta=delta if several or delta is None else float(delta[0]),
        )

    def with_baseline(self, fit: Fit, z: Floats, weights: Floats) -> Fit:
        """Add the baseline hazard or the thresholds that go with the fit's linear predictor z."""
        baseline = self.loss.baseline(z, weights)
        if "thresholds" in baseline:
            # They take the place of the intercept, as in other programs.
            thresholds = baseline["thresholds"] - fit.intercept
            return replace(fit, intercept=np.float64(0)).adding(thresholds=thresholds)
        return fit.adding(**baseline)

    def null_fit(self) -> Fit:
        """Return the model without X, as one of samples with a single entry."""
        null, zeros = self.whole.smooth.null, np.zeros((self.n_outputs, *self.design.sample_shape))
        fit = self.with_baseline(self.linear_fit(zeros, null.offsets[0]), null.z, self.weights)
        return replace(fit, coef=np.zeros((*np.shape(fit.intercept), 1)), sample_shape=(1,))

    def user_predictor(self, z: Floats, rows: Indices) -> Floats:
        """Add to a solver's `(outputs, rows)` linear predictor what its loss has taken over."""
        offset = self.observed.info.covariates.offset
        known = self.shift @ self.columns[:, rows] + (0.0 if offset is None else offset[rows])
        return np.asarray(z + known)

    def user_tensor(self, tensor: Array) -> Floats:
        """Copy one problem's tensor, without the output axis if there is one output."""
        each = to_numpy(tensor).reshape(-1, *self.design.sample_shape)
        if self.type_scales:
            each = each / self.entry_scales
        return np.array(each if len(each) > 1 else each[0], dtype=np.float64, order="C")
