"""What a stack keeps of its members, and how it predicts from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from multiway._base.names import first_few, listed
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Values
from multiway._base.warnings import recorded, warn
from multiway._data.axes import Axes
from multiway._data.multiblock import LONE, blocks_of, split_blocks
from multiway._data.pairing import pairs_by_id
from multiway._data.samples import Samples
from multiway._data.wrapping import record_peaks, wrap, wrap_for_fit, wrap_like
from multiway._estimators.linear import CrossValidated, LinearModel, keep_fit
from multiway._estimators.pipelines import chained, transformed, unwrap
from multiway._fitting.blend.model import Blend
from multiway._fitting.fit import Fit
from multiway._fitting.observations import Observations
from multiway._fitting.scoring import Link, squeezed
from multiway._stack.fitting import (
    FittedBlocks,
    Key,
    Weighing,
    block_numbers,
    evidence_of,
    fit_blocks,
    presence,
    with_stand_ins,
)
from multiway._stack.kernel import Similarities
from multiway._stack.members import KERNEL, LINEAR, VIEWS, Member
from multiway._stack.weights import combined
from multiway.preprocessing import TensorImputer

ALL_VIEWS = "all"
"""In place of a view: all those of a block together."""
LINEAR_RUNS: WeakKeyDictionary[Stack, tuple[float, Sequence[Warning]]] = WeakKeyDictionary()
"""The seconds and the warnings of each stack's linear view, which are no part of the model."""
_MOST_TOLD, _NEAR = 3, 0.75


class Opinions(NamedTuple):
    """What some members say of new samples. The arrays are as in `weights.combined`."""

    keys: list[Key]
    null: Floats
    evidence: Floats
    present: Values


@dataclass(eq=False, repr=False)
class _Views:
    views: str | Sequence[str] = "auto"


@dataclass(eq=False, repr=False, kw_only=True)
class _StackParameters(CrossValidated, _Views):
    tol: float = 1e-4
    max_iter: int = 100


class Stack(_StackParameters):
    """A weighted mean of the linear predictors of a model for each view of each block."""

    _family = Blend
    _member: ClassVar[Any]

    estimators_: dict[Key, Any]
    weights_: Any
    scores_: dict[Key, float]
    signals_: dict[Key, str]
    left_out_: dict[Key, str]
    imputers_: dict[str, TensorImputer]
    savings_: dict[Key, float]
    gains_: Floats
    nulls_: dict[str | None, LinearModel]
    block_errors_: dict[str, dict[str, Any]]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "description_")

    def _wrapped(self, X: object) -> Samples:
        return wrap(X) if blocks_of(X) else wrap_for_fit(self, X)

    def _wanted_views(self) -> list[str] | None:
        if isinstance(self.views, str) and self.views == "auto":
            return None
        is_several = isinstance(self.views, (list, tuple, set, np.ndarray))
        wanted = list(self.views) if is_several else [self.views]
        if not wanted or not all(isinstance(view, str) and view in VIEWS for view in wanted):
            raise ValueError(
                f"views must be 'auto' or some of {', '.join(VIEWS)}; got {self.views!r}."
            )
        return list(map(str, wanted))

    def _learn(self, model: Blend, observed: Observations) -> None:
        if observed.task.has_classes and not model.term.loss.gives_probabilities:
            raise ValueError(
                f"A stack weighs probabilities, which loss={self.loss!r} does not give."
            )
        tuning = default_of(self._on_host())._tuning()
        fitted = fit_blocks(model, observed, tuning, self._wanted_views())
        if not fitted.imputers:
            record_peaks(self, observed.X)
            self.sample_shape_ = observed.X.shape[1:]
        weighing, members = Weighing(fitted), fitted.members
        samples = {None: fitted.centred} | {
            block: member.searched.centred for (block, _), member in members.items()
        }
        self.nulls_ = {
            block: self._head(centred.data.null_fit(), None) for block, centred in samples.items()
        }
        null = vars(self.nulls_[None])
        shared = ["classes_", "target_shape_", "covariate_levels_", "covariate_names_"]
        shared += ["covariate_means_", "n_imputed_", "has_offset_"]
        vars(self).update({name: null[name] for name in shared if name in null})
        self._keep_members(fitted)
        self.weights_ = dict(zip(members, weighing.weights.tolist(), strict=True))
        self.gains_ = weighing.gains
        vars(self).update(weighing.errors())
        if not observed.task.has_classes and len(fitted.imputers) > 1:
            self.block_errors_ = {block: weighing.errors(block) for block in block_weights(self)}
        self.description_ = self._description()

    def _keep_members(self, fitted: FittedBlocks) -> None:
        members = fitted.members
        self.imputers_, self.left_out_ = fitted.imputers, fitted.left_out
        self.estimators_ = {key: self._estimator(key, member) for key, member in members.items()}
        self.scores_ = {key: self._score(member) for key, member in members.items()}
        self.signals_ = {key: member.signal for key, member in members.items() if member.signal}
        self.savings_ = {key: 1 - member.searched.loss_share for key, member in members.items()}
        first = next(iter(members.values()))
        self.n_iter_ = first.searched.fit.details["n_iter"]
        LINEAR_RUNS[self] = first.seconds, first.warnings

    def _head(self, fit: Fit, axes: Axes | None) -> Any:
        head = keep_fit(
            self._member(**shared_parameters(self) | {"verbose": 0, "n_jobs": None}), fit
        )
        head.axes_, head.peak_range_ = axes, None
        if hasattr(self, "target_names_"):
            head.target_names_ = self.target_names_
        return head

    def _estimator(self, key: Key, member: Member) -> Any:
        (block, view), X = key, member.searched.centred.data.given.X
        head = self._head(member.searched.fit, None if view == KERNEL else X.labelling.axes)
        if view == LINEAR:
            head.peak_range_ = getattr(self, "peak_range_", None)
            record_peaks(head, X)
        steps = [self.imputers_[block]] if self.imputers_ else []
        named = [(type(step).__name__.lower(), step) for step in (*steps, *member.steps, head)]
        return chained(named) if len(named) > 1 else head

    def _score(self, member: Member) -> float:
        data, fit = member.searched.centred.data, member.searched.fit
        if callable(self.scoring):
            return float(fit.details.get("best_score", np.nan))
        y, weights = data.given.y[member.rows], data.given.info.sample_weight
        scorer = get_scorer(self.scoring or self._task.default_scoring(data.observed.y))
        extra = {} if weights is None else {"sample_weight": weights[member.rows]}
        link = Link(data.term.loss, data.classes)
        with recorded():
            try:
                return float(scorer(link, squeezed(member.z), y, **extra))
            except (TypeError, ValueError):
                # The scorer takes no weights, or the held-out samples lack a class.
                return float("nan")

    def _description(self) -> str:
        ranked = sorted(self.weights_, key=self.weights_.get, reverse=True)
        shares = [
            f"{member_name(self, key)} {self.weights_[key]:.0%}"
            for key in ranked
            if self.weights_[key] >= 0.005
        ]
        parts = [f"weights: {', '.join(shares)}"]
        for place, key in enumerate(telling_views(self)):
            of = f" of {key[0]}" if len(self.imputers_) > 1 else ""
            parts.append(f"the signal{of} is{' also' * bool(place)} in {self.signals_[key]}")
        for key, reason in self.left_out_.items():
            parts.append(f"{member_name(self, key)} is left out, as {reason}")
        return "; ".join(parts)

    def _linear_predictor(
        self, X: object, covariates: object, offset: object, unseen: str = "error"
    ) -> Floats:
        check_is_fitted(self)
        keys = [key for key, weight in self.weights_.items() if weight]
        return self._mixed(self._opinions(X, keys, covariates, offset, unseen))

    def _mixed(self, opinions: Opinions, block: str | None = None) -> Floats:
        keys, null, evidence, present = opinions
        weights = np.array([self.weights_[key] * (block in (None, key[0])) for key in keys])
        added = combined(evidence, present, weights, block_numbers(keys), self.gains_)
        return squeezed((null + added).T)

    @single_threaded_blas
    @pairs_by_id
    def _opinions(
        self, X: object, keys: list[Key], covariates: object, offset: object, unseen: str
    ) -> Opinions:
        blocks, present = self._blocks(X)
        count = len(next(iter(present.values())))

        def predictor(head: LinearModel, view: object) -> Floats:
            return head._linear_predictor(view, covariates, offset, unseen).reshape(count, -1)

        nulls = {
            block: predictor(null, np.zeros((count, 1))) for block, null in self.nulls_.items()
        }
        evidence = np.zeros((len(keys), *nulls[None].T.shape))
        has = np.zeros((len(keys), count), bool)
        views = {block: _ViewsOf(samples) for block, samples in blocks.items()}
        for index, (block, view) in enumerate(keys):
            if block in views:
                steps, head = unwrap(self.estimators_[block, view])
                z = predictor(head, views[block].of(view, steps[bool(self.imputers_) :]))
                classes = (getattr(model, "classes_", None) for model in (head, self))
                evidence[index], has[index] = (
                    evidence_of(z, nulls[block], *classes).T,
                    present[block],
                )
        return Opinions(keys, nulls[None].T, evidence, has)

    def _blocks(self, X: object) -> tuple[dict[str, Any], dict[str, Values]]:
        """Return the blocks that any sample has, without gaps, and which samples have each."""
        names = [block.name for block in blocks_of(X)]
        if not self.imputers_:
            if names == [LONE]:
                X = split_blocks(np.asanyarray(X))[LONE]
            samples = wrap_like(self, X, self.sample_shape_)
            return {LONE: samples.unwrapped()}, {LONE: np.ones(len(samples), bool)}
        known = f"{type(self).__name__} was fitted on the blocks {first_few(self.imputers_)}"
        if not names:
            raise ValueError(f"{known}, so X must be a dict with some of those names.")
        unknown = [name for name in names if name not in self.imputers_]
        if unknown:
            raise ValueError(f"X has the block {unknown[0]!r}, but {known}.")
        lacking = [block for block in block_weights(self) if block not in names]
        if lacking:
            warn(f"X lacks {listed(lacking)}, so only the other blocks predict. {known}.")
        given = split_blocks(np.asanyarray(X))
        present, blocks = presence(given), {}
        for name in (name for name in names if present[name].any() and name in block_weights(self)):
            try:
                blocks[name] = self.imputers_[name].transform(
                    with_stand_ins(given[name], present[name])
                )
            except ValueError as error:
                cause = str(error).replace(TensorImputer.__name__, "the stack")
                raise ValueError(f"In the block {name!r}: {cause}") from None
        return blocks, present


class _ViewsOf:
    """Computes each view of a block once, for its own model and for the kernel."""

    def __init__(self, X: object) -> None:
        self._views = {LINEAR: X}

    def of(self, view: str, steps: Sequence[Any]) -> object:
        if view == KERNEL:
            similarities: Similarities = steps[0]
            metrics = similarities.metrics_.items()
            return similarities.of_views(
                {name: self.of(name, each["steps"]) for name, each in metrics}
            )
        if view not in self._views:
            self._views[view] = transformed(steps, self._views[LINEAR])
        return self._views[view]


def shared_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameters that a stack and the default model both have."""
    return {
        name: value for name, value in estimator.get_params(deep=False).items() if name != "views"
    }


def default_of(stack: Stack) -> Any:
    """Return the default model that is a stack's linear view."""
    return stack._member(**shared_parameters(stack))


def contains(stack: object, default: object) -> bool:
    """Tell whether fitting a stack also fits this other estimator, as its linear view."""
    if not (isinstance(stack, Stack) and type(default) is stack._member):
        return False
    pairs = zip(shared_parameters(stack).values(), shared_parameters(default).values(), strict=True)
    is_same = all(
        ours is theirs or (np.isscalar(ours) and ours == theirs) for ours, theirs in pairs
    )
    return is_same and LINEAR in (stack._wanted_views() or VIEWS)


def block_weights(stack: Stack) -> dict[str, float]:
    totals: dict[str, float] = {}
    for (block, _), weight in stack.weights_.items():
        totals[block] = totals.get(block, 0.0) + weight
    return totals


def member_name(stack: Stack, key: Key) -> str:
    return f"{key[1]} of {key[0]}" if len(stack.imputers_) > 1 else key[1]


def strongest_view(stack: Stack) -> Key:
    """Return the member that predicts best and can be read, unless there is only the kernel."""
    return max(stack.estimators_, key=lambda key: (key[1] != KERNEL, stack.savings_[key]))


def telling_views(stack: Stack) -> list[Key]:
    """Return the members whose signal is worth naming: those near the best of their block."""
    savings, best = stack.savings_, dict[str, float]()
    ranked = sorted(stack.signals_, key=savings.__getitem__, reverse=True)
    near = [key for key in ranked if savings[key] >= _NEAR * best.setdefault(key[0], savings[key])]
    return near[:_MOST_TOLD]


def readable(model: Any) -> Any:
    """Return a pipeline or an estimator with any stack in it replaced by its strongest view."""
    steps, stack = unwrap(model)
    if not isinstance(stack, Stack):
        return model
    own, head = unwrap(stack.estimators_[strongest_view(stack)])
    return make_pipeline(*steps, *own, head) if steps or own else head


def predictors(
    stack: Stack, X: object, covariates: object = None, offset: object = None
) -> dict[Key | None, tuple[Floats, Values]]:
    """Return the linear predictor of the stack, of each member and of each of several blocks.

    Each comes with the samples for which it has one.
    """
    opinions = stack._opinions(X, list(stack.estimators_), covariates, offset, "error")
    keys, null, evidence, present = opinions
    parts: dict[Key | None, Any] = {None: (stack._mixed(opinions), np.ones(null.shape[-1], bool))}
    for index, (block, view) in enumerate(keys):
        if len(stack.imputers_) > 1 and (block, ALL_VIEWS) not in parts:
            parts[block, ALL_VIEWS] = stack._mixed(opinions, block), present[index]
        parts[block, view] = squeezed((null + evidence[index]).T), present[index]
    return parts
