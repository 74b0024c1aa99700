"""Fitting a stack: each block's members, and then their weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.special import log_softmax

from multiway._base.names import first_few, listed
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import NoSignalWarning, warn
from multiway._data.multiblock import LONE, has_block, split_blocks
from multiway._data.wrapping import wrap
from multiway._fitting.blend.centred import CentredData
from multiway._fitting.blend.model import Blend
from multiway._fitting.intervals import held_out_errors
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import effective_count
from multiway._fitting.scoring import class_scores, squeezed
from multiway._fitting.search import Tuning
from multiway._stack.members import LINEAR, BlockFitter, Member
from multiway._stack.weights import Evidence, combined
from multiway.preprocessing import TensorImputer

Key: TypeAlias = tuple[str, str]
"""A member's block and view."""
# Fewer samples that have every block cannot show how far off the whole stack is.
_FOR_INTERVALS = 20


@dataclass(frozen=True)
class FittedBlocks:
    """The members, and what else each block has."""

    members: dict[Key, Member]
    imputers: dict[str, TensorImputer]
    left_out: dict[Key, str]
    centred: CentredData
    """All the samples that have weight."""


def fit_blocks(
    model: Blend, observed: Observations, tuning: Tuning, views: Sequence[str] | None
) -> FittedBlocks:
    """Fit the views of a lone X, or of each block that has enough samples."""
    imputers, fitters = {}, {}
    if observed.X.labelling.blocks:
        blocks = split_blocks(np.asanyarray(observed.X.unwrapped()))
        presence(blocks)
        failures = []
        for name, block in blocks.items():
            try:
                imputers[name], filled = _of_block(observed, block, tuning.cv)
                fitters[name] = BlockFitter(name, model, filled, tuning)
            except ValueError as error:
                failures.append(f"The block {name!r} cannot be fitted. {error}")
                # Only a block that some samples lack can fail for having too few of them.
                if has_block(block).all() or len(failures) == len(blocks):
                    raise ValueError(failures[-1]) from None
        for failure in failures:
            warn(f"{failure} It is left out.")
        whole = replace(observed, X=wrap(np.nan_to_num(observed.X.loaded())))
        centred = CentredData(whole, model)
    else:
        fitters[LONE] = BlockFitter(LONE, model, observed, tuning)
        centred = fitters[LONE].members[LINEAR].searched.centred
    members: dict[Key, Member] = {}
    left_out: dict[Key, str] = {}
    for name, fitter in fitters.items():
        fitter.add_views(views)
        left_out |= {(name, view): reason for view, reason in fitter.left_out.items()}
        wanted = [view for view in fitter.members if views is None or view in views]
        members |= {(name, view): fitter.members[view] for view in wanted}
        _repeat_warnings(fitter, name if imputers else None)
    if not members:
        reasons = (f"{view} of {name}: {reason}" for (name, view), reason in left_out.items())
        raise ValueError(f"None of the views can be fitted ({'; '.join(reasons)}).")
    searched = (
        member.searched for fitter in fitters.values() for member in fitter.members.values()
    )
    if all(each.lead <= 1 for each in searched):
        warn(
            "On held-out samples no view predicts better than a model without X, within the noise "
            "of the folds. The weights may mean nothing.",
            NoSignalWarning,
        )
    return FittedBlocks(members, imputers, left_out, centred)


def presence(blocks: Mapping[str, Values]) -> dict[str, Values]:
    """Tell which samples have each block, and refuse any that has none."""
    present = {name: has_block(block) for name, block in blocks.items()}
    empty = np.flatnonzero(~np.any(list(present.values()), axis=0))
    if len(empty):
        raise ValueError(
            f"Sample {first_few(empty)} (counting from 0) has no value in {listed(blocks)}. "
            "Each sample needs at least one block."
        )
    return present


def with_stand_ins(block: Values, present: Values) -> Values:
    """Give the samples that lack a block another's, so that all keep their numbers."""
    if present.all():
        return block
    filled = block.copy()
    filled[~present] = block[present.argmax()]
    return filled


def _of_block(
    observed: Observations, block: Values, cv: object
) -> tuple[TensorImputer, Observations]:
    """Return the block without gaps, and with no weight on the samples that lack it."""
    present, weights = has_block(block), observed.info.sample_weight
    if not present.all():
        weights = present * (1.0 if weights is None else weights)
    counts = present if weights is None else weights > 0
    if counts.sum() < 2:
        raise ValueError(f"Only {counts.sum()} sample(s) have it.")
    imputer = TensorImputer().fit(block[counts])
    filled = replace(observed, X=wrap(imputer.transform(with_stand_ins(block, present))))
    return imputer, filled.with_info(sample_weight=weights).for_tuning(observed.info.grouping, cv)


def _repeat_warnings(fitter: BlockFitter, block: str | None) -> None:
    """The linear view warns of the data. The others would only say the same."""
    for warning in fitter.members[LINEAR].warnings:
        if not isinstance(warning, NoSignalWarning):
            category: Any = type(warning)
            warn(f"In the block {block!r}: {warning}" if block else warning, category)


def evidence_of(z: Floats, null: Floats, own: Values | None, classes: Values | None) -> Floats:
    """Return what a member's `(samples, outputs)` predictor adds to its block's model without X.

    The samples that have a block may differ from the rest, which is no merit of its values. Of a
    class that is not among their `own`, the block tells nothing.
    """
    if own is None or classes is None or len(own) == len(classes):
        return z - null
    with_X, without = (log_softmax(class_scores(squeezed(each)), axis=1) for each in (z, null))
    ratios = np.zeros((len(z), len(classes)))
    ratios[:, np.isin(classes, own)] = with_X - without
    return ratios


def block_numbers(keys: Sequence[Key]) -> Indices:
    return np.unique([block for block, _ in keys], return_inverse=True)[1]


class Weighing:
    """The members' held-out predictions side by side, and all that follows from them."""

    def __init__(self, fitted: FittedBlocks) -> None:
        self._centred, data = fitted.centred, fitted.centred.data
        target, self._keys = fitted.centred.fitter.target, list(fitted.members)
        held = np.unique(np.concatenate([member.rows for member in fitted.members.values()]))
        self._rows = rows = np.searchsorted(data.rows, held)
        null = target.null_offsets @ data.columns[:, rows]
        values = np.zeros((len(self._keys), *null.shape))
        present = np.zeros((len(self._keys), len(rows)), bool)
        for index, member in enumerate(fitted.members.values()):
            # A sample that several folds hold out keeps its first prediction.
            own, first = np.unique(member.rows, return_index=True)
            classes, places = member.searched.centred.data.classes, np.searchsorted(held, own)
            added = evidence_of(member.z[first], member.null[first], classes, data.classes)
            values[index][:, places], present[index, places] = added.T / target.units, True
        pull = np.zeros_like(null)
        if target.has_indicators and data.classes is not None:
            labels = target.stand_in.target[0, -len(null) :][:, rows]
            pull = target.label_smoothing * (labels - 1 / len(data.classes))
        weights = data.weights[rows] / data.weights[rows].sum()
        n_samples = effective_count(fitted.centred.copies[rows], weights)
        self._evidence = Evidence(
            values,
            present,
            block_numbers(self._keys),
            null,
            target.loss.of(rows),
            pull,
            weights,
            n_samples,
        )
        weights = self._evidence.weights(np.array([view == LINEAR for _, view in self._keys]))
        self.weights = self._evidence.rebalanced(weights)
        self.gains = self._evidence.gains(self.weights)

    def errors(self, block: str | None = None) -> dict[str, Any]:
        """Return the attributes for intervals: of one block alone, or of samples that have all."""
        evidence, target = self._evidence, self._centred.fitter.target
        weights = self.weights * [block in (None, name) for name, _ in self._keys]
        present = evidence.present[weights > 0]
        is_counted = present.all(axis=0)
        if is_counted.sum() < _FOR_INTERVALS:
            is_counted = present.any(axis=0)
        added = combined(evidence.values, evidence.present, weights, evidence.blocks, self.gains)
        z = target.units * (evidence.null + added)
        details = held_out_errors(self._centred.data, [self._rows[is_counted]], [z[:, is_counted]])
        return {f"{name}_": value for name, value in details.items()}
