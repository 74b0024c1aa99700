"""Fitting a model to each view of one block, on the same folds."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multiway._base import memory
from multiway._base.types import Floats, Indices, Shape
from multiway._base.warnings import recorded, warn
from multiway._data.axes import unknown_axes
from multiway._data.samples import Samples
from multiway._data.where import where_text
from multiway._data.wrapping import in_memory, wrap
from multiway._fitting.blend.candidates import Brief
from multiway._fitting.blend.model import Blend
from multiway._fitting.blend.search import Searched, search_blend
from multiway._fitting.observations import Observations
from multiway._fitting.search import Tuning
from multiway._stack.kernel import MOST_LANDMARKS, Similarities, search_kernel
from multiway._stack.views import (
    SeriesView,
    Shapes,
    WhitenedSpectrum,
    WideBandCovariances,
    series_mode,
)
from multiway._stack.weights import by_loss
from multiway.preprocessing import TangentSpace

LINEAR, KERNEL = "linear", "kernel"
# Each view of a series: its step, the scaling of its entries, and what a text calls them.
SERIES_VIEWS: dict[str, tuple[Callable[[int], SeriesView], str, str]] = {
    "shapes": (Shapes, "entries", "shapes"),
    "covariance": (WideBandCovariances, "none", "covariance"),
    "spectrum": (WhitenedSpectrum, "none", "power"),
}
VIEWS = (LINEAR, KERNEL, *SERIES_VIEWS)
# A view, the copies that its steps make, and those of its search, in bytes for each entry.
_BYTES_PER_ENTRY = 40.0
# A view with less of the kernel is not worth its distances.
_LEAST_SHARE = 0.1
_FEWEST_POINTS = 4
# Tuning, and having several views, give noise a lead of up to about two standard errors.
_CLEAR_LEAD = 2.5


@dataclass(frozen=True)
class Member:
    """One view's model."""

    steps: Sequence[Any]
    """The fitted transformers that make the view of its block."""
    searched: Searched
    signal: str | None
    """Where its signal is, in words; None unless it clearly beats a model without X."""
    warnings: Sequence[Warning]
    seconds: float

    @property
    def rows(self) -> Indices:
        """The samples that its folds held out, among all that the stack was given."""
        return np.asarray(self.searched.centred.data.rows[self.searched.held.rows])

    @property
    def z(self) -> Floats:
        """`(samples, outputs)`: its linear predictor for those, as its estimator would give it."""
        data, held = self.searched.centred.data, self.searched.held
        z = held.target.units * (held.target.base + self.searched.z)
        return np.asarray(data.user_predictor(z, held.rows).T)

    @property
    def null(self) -> Floats:
        """The same of the model without X, for the samples that have its block."""
        data, held = self.searched.centred.data, self.searched.held
        return data.user_predictor(data.whole.smooth.null.z[0][:, held.rows], held.rows).T


class BlockFitter:
    """Fits the default model to a block, and then its other views on that model's folds."""

    def __init__(self, name: str, model: Blend, observed: Observations, tuning: Tuning) -> None:
        self._name, self._model = name, model
        self.members: dict[str, Member] = {}
        self.left_out: dict[str, str] = {}
        """Why a view that was wanted, or that the samples' axes would allow, is not a member."""
        self._add(LINEAR, "values", lambda: ((), search_blend(model, observed, tuning)))
        linear = self.members[LINEAR].searched
        data = linear.centred.data
        splits = [(data.rows[fold.train], data.rows[fold.validation]) for fold in linear.held.folds]
        self._observed, self._tuning = data.given, replace(tuning, cv=splits, verbose=False)
        self._mode = series_mode(linear.centred)
        # A repeated sample must count as a weight does, so what needs no labels sees each once.
        self._distinct = np.unique(linear.centred.copies, return_index=True)[1]
        self._rows = data.rows[self._distinct]

    def add_views(self, wanted: Sequence[str] | None) -> None:
        """Add these views, or all that suit the samples. The kernel draws on the others."""
        for view in (*SERIES_VIEWS, KERNEL):
            if wanted is not None and view not in wanted:
                continue
            try:
                if view == KERNEL:
                    self._add(KERNEL, "", self._kernel)
                else:
                    self._add_series_view(view, is_named=wanted is not None)
            except MemoryError as error:
                self.left_out[view] = "it would not fit in memory"
                warn(f"The view {view!r} of {self._name} is left out for lack of memory. {error}")
            except ValueError as error:
                if wanted is not None:
                    raise
                self.left_out[view] = f"it cannot be fitted ({str(error).rstrip('.')})"

    def _add_series_view(self, view: str, *, is_named: bool) -> None:
        kind, scaling, noun = SERIES_VIEWS[view]
        shape = self._observed.X.shape[1:]
        step = kind(_longest_mode(shape) if self._mode is None else self._mode)
        if not is_named and (self._mode is None or not step.suits(shape)):
            return
        if shape[step.mode] < _FEWEST_POINTS:
            self.left_out[view] = "no mode is long enough for a series"
            return
        self._require(step.output_shape(shape))
        obstacle = None if is_named else step.obstacle(shape)
        if obstacle:
            self.left_out[view] = obstacle
            return

        brief = Brief(scaling, 1 - self.members[LINEAR].searched.loss_share)

        def search() -> tuple[Sequence[Any], Searched]:
            steps: list[Any] = [step, TangentSpace()] if view == "covariance" else [step]
            X = self._loaded().unwrapped()
            for each in steps:
                X = each.fit(X[self._rows]).transform(X)
            observed = replace(self._observed, X=wrap(X))
            return steps, search_blend(self._model, observed, self._tuning, brief)

        self._add(view, noun, search)

    def _kernel(self) -> tuple[Sequence[Any], Searched]:
        n_kernels = len(self.members[LINEAR].searched.held.folds) + 1
        self._require((n_kernels, min(len(self._rows), MOST_LANDMARKS)))
        views = {view: member.searched for view, member in self.members.items()}
        losses = np.array([searched.loss_share for searched in views.values()])
        weights = by_loss(losses, views[LINEAR].held.n_effective)
        shares = dict(zip(views, weights.tolist(), strict=True))
        views = {view: views[view] for view in views if shares[view] >= _LEAST_SHARE}
        landmarks = np.random.default_rng(0).permutation(self._distinct)[:MOST_LANDMARKS]
        step = Similarities()
        searched, step.metrics_ = search_kernel(self._model, views, shares, landmarks)
        for view, metric in step.metrics_.items():
            metric["steps"] = list(self.members[view].steps)
        step.axes_ = self._observed.X.labelling.axes
        return [step], searched

    def _require(self, shape: Shape) -> None:
        X = self._observed.X
        needed = _BYTES_PER_ENTRY * len(X) * math.prod(shape) + 2.0 * X.size * X.dtype.itemsize
        memory.require(needed, "It", "The other views are not affected.")

    def _loaded(self) -> Samples:
        self._observed = replace(self._observed, X=in_memory(self._observed.X))
        return self._observed.X

    def _add(
        self, view: str, noun: str, search: Callable[[], tuple[Sequence[Any], Searched]]
    ) -> None:
        start = time.perf_counter()
        with recorded() as caught:
            steps, searched = search()
        seconds = time.perf_counter() - start
        signal = _signal(searched, noun) if searched.lead > _CLEAR_LEAD else None
        self.members[view] = Member(steps, searched, signal, caught, seconds)


def _longest_mode(shape: Shape) -> int:
    return max(range(len(shape)), key=lambda mode: (shape[mode], mode))


def entries_of_views(shape: Shape) -> int:
    """Return how many entries the views of a sample have, if its longest mode is a series."""
    steps = (kind(_longest_mode(shape)) for kind, _, _ in SERIES_VIEWS.values())
    usable = (step for step in steps if step.suits(shape) and not step.obstacle(shape))
    return sum(math.prod(step.output_shape(shape)) for step in usable)


def _signal(searched: Searched, noun: str) -> str:
    """Name the entries that correlate most with the held-out predictions, net of covariates."""
    centred, held = searched.centred, searched.held
    z = np.zeros((len(searched.z), len(centred.copies)))
    z[:, held.rows] = searched.z - (searched.z @ held.weights)[:, None]
    z, weights = centred.whole.remove(z[None])[0], centred.data.weights
    z /= np.maximum(np.sqrt(z**2 @ weights), 1e-300)[:, None]
    covariances = np.abs(centred.X.adjoint(z * weights)).max(axis=0)
    spreads = np.sqrt(centred.data.entry_variances).reshape(covariances.shape) * centred.factors
    z_scores = math.sqrt(held.n_effective) * covariances / np.where(spreads > 0, spreads, np.inf)
    axes = centred.data.observed.X.labelling.axes or unknown_axes(z_scores.ndim)
    where = where_text(z_scores, axes)
    return f"the {noun} at {where}" if where else f"the {noun}, spread over the whole sample"
