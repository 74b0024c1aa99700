"""Undoing the tilt of a training part against what it holds out.

Holding out a group of patients leaves fewer patients to train on, so that fold's model calls
everyone healthy. Pooled over such folds, noise scores far below chance and a real effect is lost.

For classes, each training part gives up samples until all have the same shares. Moving the odds
afterwards would keep every sample, but hand the held-out labels to any model that had not followed
the tilt, such as one with balanced weights or a penalised intercept.

For numbers, giving up samples would narrow the range that a model learns from. So its predictions
are moved instead, as far as its training errors show that it leans on its training mean.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from multiway._base.types import Floats, Indices, Values
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold

# Folds are left alone if they explain less of the variance of y. An AUC feels a far smaller tilt
# than a squared error does.
_SLIGHT_FOR_CLASSES, _SLIGHT_FOR_NUMBERS = 0.005, 0.1
# A class with under this share of the second largest one's samples costs the others none of theirs.
_RARE = 0.2
# Equal counts leave no tilt from rounding, so they are preferred if they keep this share as many.
_NEARLY = 0.9
# Tuning needs a sample, and a group, of each class on both sides of a split.
_FEWEST = 2


def levelled(folds: Sequence[Fold], observed: Observations) -> list[Fold]:
    """Return the folds, with those of each tilted study levelled. Each subject is a study."""
    within, studies = observed.info.within, dict[object, list[Fold]]()
    for fold in folds:
        studies.setdefault(None if within is None else within[fold.train[0]], []).append(fold)
    return [fold for study in studies.values() for fold in _of_one_study(study, observed)]


def _of_one_study(folds: list[Fold], observed: Observations) -> list[Fold]:
    if observed.task.is_ranked:
        # A score that only ranks has no intercept with which to follow a tilt.
        return folds
    is_trained = np.zeros(len(observed.y), bool)
    for fold in folds:
        is_trained[fold.train] = True
    # One split, or splits that only look forward in time, must not learn of what they hold out.
    if not all(is_trained[fold.validation].any() for fold in folds):
        return folds
    columns = observed.task.columns(observed.y)
    columns = columns - columns[is_trained].mean(axis=0)
    parts = [columns[fold.validation] for fold in folds]
    between = np.sum([len(part) * part.mean(axis=0) ** 2 for part in parts], axis=0)
    total = np.sum([np.sum(part**2, axis=0) for part in parts], axis=0)
    if observed.task.has_classes:
        is_tilted = between.sum() > _SLIGHT_FOR_CLASSES * total.sum()
        return _with_equal_shares(folds, observed, is_trained) if is_tilted else folds
    is_tilted = np.mean(between / np.where(total > 0, total, 1)) > _SLIGHT_FOR_NUMBERS
    return [replace(fold, is_levelled=bool(is_tilted)) for fold in folds]


def _with_equal_shares(folds: list[Fold], observed: Observations, is_trained: Values) -> list[Fold]:
    y, labels = observed.y, np.unique(observed.y, return_inverse=True)[1]
    counts = np.array([np.bincount(labels[f.train], minlength=labels.max() + 1) for f in folds])
    totals = np.bincount(labels[is_trained], minlength=counts.shape[1])
    # Stratified folds differ only by rounding. That is worth a sample of each class only where the
    # AUC of a small class leads.
    is_stratified = np.ptp(counts, axis=0).max() <= 1 and counts.max() < totals.max()
    if is_stratified and observed.task.default_scoring(y[is_trained]) != "roc_auc":
        return folds
    quotas = _quotas(counts, totals)
    groups, random = observed.info.groups, np.random.default_rng(0)
    units = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    result = []
    for fold, wanted in zip(folds, quotas, strict=True):
        rows = random.permutation(fold.train)
        kept = [_first(labels[rows] == k, count, units[rows]) for k, count in enumerate(wanted)]
        result.append(replace(fold, train=np.sort(rows[np.concatenate(kept)]), is_levelled=True))
    return result


def _quotas(counts: Indices, totals: Indices) -> Indices:
    """Return how many samples of each class each fold keeps, of its `counts`."""
    is_common = (counts > 0) & (totals >= _RARE * np.sort(totals)[-2])
    parts = np.min(counts / np.maximum(totals, 1), axis=1, where=is_common, initial=1.0)
    equal_shares = np.minimum(np.rint(parts[:, None] * totals), counts)
    equal_counts = np.minimum(
        np.min(counts, axis=0, where=counts > 0, initial=totals.max()), counts
    )
    quotas = equal_counts if equal_counts.sum() >= _NEARLY * equal_shares.sum() else equal_shares
    return np.where(is_common, np.maximum(quotas, _FEWEST), counts).astype(np.intp)


def _first(is_member: Values, count: int, units: Indices) -> Indices:
    """Return the places of so many members of a class.

    A model that tells groups apart counts those, so if no group has another class, they go whole.
    """
    places = np.flatnonzero(is_member)
    _, first, unit = np.unique(units[places], return_index=True, return_inverse=True)
    by_unit = places[np.argsort(first[unit], kind="stable")][:count]
    is_pure = not np.isin(units[~is_member], units[places]).any()
    return by_unit if is_pure and len(np.unique(units[by_unit])) >= _FEWEST else places[:count]


def towards_mean(predictions: Floats, y: Floats, fitted: Floats, study: Values) -> Floats:
    """Move predictions as if the model's training targets `y` had had the mean of the `study`.

    The model's errors would then have changed in mean, by their slope on y. That is all of the
    tilt for a constant, and none for a perfect model. A model that misses its training mean has not
    followed the tilt, so its move is less by that much.
    """
    errors, centred = y - fitted, y - y.mean(axis=0)
    variance = np.mean(centred**2, axis=0)
    varies = np.ptp(y, axis=0) > 0
    slope = np.where(varies, np.mean(errors * centred, axis=0) / np.where(varies, variance, 1), 1)
    move = np.clip(slope, 0, 1) * (study.mean(axis=0) - y.mean(axis=0))
    moved = predictions + np.sign(move) * np.maximum(np.abs(move) - np.abs(errors.mean(axis=0)), 0)
    # A deviance of counts needs predictions to stay positive.
    is_lost = (study.min(axis=0) >= 0) & (predictions > 0) & (moved <= 0)
    return np.where(is_lost, predictions, moved)
