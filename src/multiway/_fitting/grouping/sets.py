"""Sets of samples, written as a code for each sample: equal codes mean the same set."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from multiway._base.types import Floats, Indices, Values

# Classes that hold less than this share of the samples, together, are strays.
_STRAY = 0.1
# Rows are sorted if the target steps the same way this often, which chance would not bring about.
_SORTED = 0.9
_FEWEST_SORTED = 8


def codes_of(labels: Values) -> Indices:
    """Number the distinct labels, or the distinct rows of a matrix, from 0."""
    axis = 0 if labels.ndim > 1 else None
    return np.unique(labels, axis=axis, return_inverse=True)[1].ravel()


def count(codes: Values) -> int:
    return len(np.unique(codes))


def code_means(values: Floats, codes: Indices) -> Floats:
    """Average the rows of each code. The codes are 0, 1 and so on, with none left out."""
    if not codes.any():
        return np.asarray(values.mean(axis=0, keepdims=True))
    counts = np.bincount(codes)
    totals = np.add.reduceat(values[np.argsort(codes, kind="stable")], counts.cumsum() - counts)
    return np.asarray(totals / counts[:, None])


def crossed(first: Indices, second: Indices) -> Indices:
    """Return the sets of samples that agree in both."""
    return codes_of(first * (second.max() + 1) + second)


def joined(first: Indices, second: Indices) -> Indices:
    """Return the smallest sets that split no set of either."""
    offset, size = first.max() + 1, first.max() + second.max() + 2
    links = coo_array((np.ones(len(first)), (first, offset + second)), shape=(size, size))
    return codes_of(connected_components(links, directed=False)[1][first])


def is_nested(inner: Indices, outer: Indices) -> bool:
    """Tell whether each inner set lies in one outer set."""
    return count(crossed(inner, outer)) == count(inner)


def spans(sets: Indices, others: Indices) -> Indices:
    """Return, for each sample, how many of the other sets its own set reaches into."""
    first = np.unique(crossed(sets, others), return_index=True)[1]
    return np.bincount(sets[first])[sets]


def can_hold_out(sets: Indices, classes: Indices) -> bool:
    """Tell whether each class, strays aside, lies in several sets: one to learn, one to score."""
    return bool(np.mean(spans(classes, sets) == 1) < _STRAY)


def agreement(codes: Indices) -> float:
    """Return the chance that two samples, drawn at random, have the same code."""
    return float(np.sum((np.bincount(codes) / len(codes)) ** 2))


def is_sorted(y: Values) -> bool:
    """Tell whether the rows are in the order of some numeric target, or of it within batches."""
    steps = np.diff(y.reshape(len(y), -1), axis=0)
    rises, falls = np.sum(steps > 0, axis=0), np.sum(steps < 0, axis=0)
    is_one_way = np.maximum(rises, falls) > _SORTED * (rises + falls)
    return len(y) >= _FEWEST_SORTED and bool(is_one_way.any())
