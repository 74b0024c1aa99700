"""What the order of samples tells: overlaps, long stretches of one class, and time series."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from multiway._base.types import Floats, Indices, Values
from multiway._data.labelled import EPOCH_LENGTH
from multiway._fitting.grouping.sets import (
    agreement,
    between,
    can_hold_out,
    centred_within,
    codes_of,
    count,
    crossed,
    residuals,
    standardised,
)

# Epochs overlap if they start closer than this, in lengths of an epoch. Onsets are rounded.
_OVERLAP = 0.99
# Stretches are long if labels in a random order would change this many times as often.
_LONG = 3
# A chain of overlapping epochs with more than this share of them could not be held out as one.
_LONGEST_CHAIN = 0.1
# This product of two series' autocorrelations adds a tenth to the variance of their correlation.
_SERIAL = 0.05
# Rows are sorted if the target steps the same way this often, which chance would not bring about.
_SORTED = 0.9
_FEWEST_SORTED = 8


@dataclass(frozen=True)
class Timeline:
    """When each epoch starts, in lengths of an epoch, with the recordings one after another."""

    starts: Floats
    recordings: Indices

    @classmethod
    def of(cls, columns: Mapping[str, Values]) -> Timeline | None:
        """Return None for samples that were not cut from continuous recordings."""
        if EPOCH_LENGTH not in columns:
            return None
        onsets = columns["onset"] / columns[EPOCH_LENGTH]
        recordings = codes_of(columns.get("recording", np.zeros(len(onsets))).astype(str))
        return cls(onsets + recordings * (np.ptp(onsets) + 2), recordings)

    @property
    def has_overlap(self) -> bool:
        return bool(np.any(np.diff(np.sort(self.starts)) < _OVERLAP))

    def chains(self) -> Indices:
        """Return the sets of epochs that overlap in turn. Those of a long chain stay single."""
        order = np.argsort(self.starts, kind="stable")
        chains = _runs(order, np.diff(self.starts[order]) >= _OVERLAP)
        is_long = np.bincount(chains)[chains] > _LONGEST_CHAIN * len(chains)
        return codes_of(np.where(is_long, len(chains) + order.argsort(), chains))

    def stretches(self, targets: Indices) -> Indices | None:
        """Return the runs of epochs with one target, if they are long, as in a block design."""
        order = np.argsort(self.starts, kind="stable")
        stretches = _runs(order, np.diff(crossed(self.recordings, targets)[order]) != 0)
        by_chance = len(targets) * (1 - agreement(targets))
        return stretches if _LONG * count(stretches) <= by_chance else None

    def is_sequential(self, stretches: Indices, classes: Indices, subjects: Indices) -> bool:
        """Tell whether a class has one stretch, or one in the same place of every recording."""
        first = np.unique(stretches, return_index=True)[1]
        orders = {
            tuple(classes[first][self.recordings[first] == recording].tolist())
            for recording in np.unique(self.recordings)
        }
        order = orders.pop()
        is_fixed = not orders and 1 < len(order) == len(set(order))
        return is_fixed or not can_hold_out(stretches, classes, subjects)


def overlaps(starts: Floats, others: Floats) -> Values:
    """Tell of each epoch whether it overlaps any of the others."""
    others = np.sort(others)
    before, after = (np.searchsorted(others, starts + side * _OVERLAP) for side in (-1, 1))
    return np.asarray(before < after)


def is_sorted(y: Values) -> bool:
    """Tell whether the rows are in the order of some numeric target, or of it within batches."""
    steps = np.diff(y.reshape(len(y), -1), axis=0)
    rises, falls = np.sum(steps > 0, axis=0), np.sum(steps < 0, axis=0)
    is_one_way = np.maximum(rises, falls) > _SORTED * (rises + falls)
    return len(y) >= _FEWEST_SORTED and bool(is_one_way.any())


def has_trend(y: Floats) -> bool:
    """Tell whether fifths of the rows differ so much in y that none could teach another's."""
    fifths = codes_of(5 * np.arange(len(y)) // len(y))
    share, p_value = between(standardised(y.reshape(len(y), -1)), fifths)
    return share > 0.5 and p_value < 1e-3


def is_series(points: Floats, targets: Floats, groups: Indices) -> bool:
    """Tell whether neighbours in a group are alike in their targets and, beyond those, in X.

    Only both together make unrelated series look related (Bartlett 1935).
    """
    order = np.argsort(groups, kind="stable")
    follows = np.diff(groups[order]) == 0

    def autocorrelations(values: Floats) -> Floats:
        products = np.einsum("ij,ij->j", values[:-1][follows], values[1:][follows])
        return np.asarray(products / (np.einsum("ij,ij->j", values, values) + 1e-20))

    y = centred_within(standardised(targets), groups)[order]
    of_y = autocorrelations(y).max()
    if of_y < 2 / np.sqrt(len(y)):
        return False
    # X may follow a single target along a curve.
    terms = y ** np.arange(1, 4) if y.shape[1] == 1 else y
    left = residuals(centred_within(points, groups)[order], terms)
    of_X = np.quantile(autocorrelations(left), 0.75)
    return bool(of_X > 2 / np.sqrt(len(y)) and of_y * of_X > _SERIAL)


def _runs(order: Indices, breaks: Values) -> Indices:
    """Number the runs of samples in this order, given where a new one starts."""
    runs = np.empty_like(order)
    runs[order] = np.concatenate([[0], np.cumsum(breaks)])
    return runs
