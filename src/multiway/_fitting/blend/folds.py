"""The folds on which a blend is tuned: those whose fits resemble the final one, and no more."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from multiway._base.parameters import is_integer
from multiway._base.warnings import recorded
from multiway._fitting.folds import Folds, make_folds
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold
from multiway._fitting.training import TrainingData
from multiway._solvers.priors import constants

# Prediction intervals from the errors of fewer groups are very wide, or refused.
_ENOUGH_GROUPS = 4


def tuning_folds(data: TrainingData, cv: object) -> Folds:
    folds = data.folds(cv)
    if (cv is None or is_integer(cv)) and data.observed.info.grouping.groups is not None:
        folds = _without_starved(folds, data.observed, cv)
    return folds._replace(usable=_enough(folds.usable, data.observed))


def block_folds(observed: Observations, cv: object = None) -> list[Fold]:
    """Return folds that cut through the groups, but still part no ties."""
    ungrouped = observed.with_info(grouping=replace(observed.info.grouping, groups=None))
    # These are not the folds that the user asked for, so their gaps are not the user's concern.
    with recorded():
        return make_folds(cv, ungrouped).usable


def _without_starved(folds: Folds, observed: Observations, cv: object) -> Folds:
    """Leave out the fold that holds out a dominant group, and so learns from next to nothing.

    If the other groups are too small to tune on, blocks of that group take its place.
    """
    starved = max(folds.usable, key=lambda fold: len(fold.validation))
    if len(starved.validation) <= constants.DOMINANT * len(observed.y):
        return folds
    others = [fold for fold in folds.usable if fold is not starved]
    if sum(len(fold.validation) for fold in others) >= constants.LEAST_HELD_OUT:
        return folds._replace(usable=others)
    for block in block_folds(observed, cv):
        validation = np.intersect1d(block.validation, starved.validation)
        if len(validation):
            others.append(Fold(block.train, validation))
    return Folds([replace(fold, index=k) for k, fold in enumerate(others)], len(others))


def _enough(folds: list[Fold], observed: Observations) -> list[Fold]:
    """Return the first folds that hold out enough samples, or all."""
    if len(observed.y) <= constants.ENOUGH_HELD_OUT:
        return folds
    held = np.cumsum([len(fold.validation) for fold in folds])
    last = np.searchsorted(held, constants.ENOUGH_HELD_OUT)
    groups = observed.info.groups
    if groups is not None and observed.task.is_numeric:
        held = np.cumsum([len(np.unique(groups[fold.validation])) for fold in folds])
        last = max(last, np.searchsorted(held, _ENOUGH_GROUPS))
    return folds[: 1 + last]
