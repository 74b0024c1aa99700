"""Sets of samples, written as a code for each sample: equal codes mean the same set."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import fdtrc

from multiway._base.types import Floats, Indices, Values

# Classes that hold less than this share of the samples, together, are strays.
_STRAY = 0.1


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


def centred_within(values: Floats, codes: Indices) -> Floats:
    """Subtract from each row the mean of those with its code."""
    return values - code_means(values, codes)[codes]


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


def can_hold_out(sets: Indices, classes: Indices, subjects: Indices) -> bool:
    """Tell whether each class, strays aside, lies in several sets: one to learn, one to score.

    Of subjects with models of their own, that must hold for most.
    """
    is_confined = spans(crossed(subjects, classes), sets) == 1
    return bool(np.mean(code_means(is_confined[:, None] * 1.0, subjects) < _STRAY) > 0.5)


def between(values: Floats, codes: Indices) -> tuple[float, float]:
    """Return the share of the values' variance that lies between the sets, and its p-value.

    The test counts all the columns as one, so it is cautious.
    """
    n_samples, n_sets = len(codes), count(codes)
    total = np.sum((values - values.mean(axis=0)) ** 2)
    if not (1 < n_sets < n_samples and total > 0):
        return 0.0, 1.0
    inside = max(np.sum(centred_within(values, codes) ** 2) / total, 1e-12)
    freedom = n_sets - 1, n_samples - n_sets
    p_value = fdtrc(*freedom, max(1 - inside, 0) / freedom[0] / (inside / freedom[1]))
    return float(1 - inside * (n_samples - 1) / freedom[1]), float(p_value)


def residuals(values: Floats, terms: Floats) -> Floats:
    """Return what a constant and the terms leave of the values."""
    terms = np.column_stack([np.ones(len(terms)), standardised(terms)])
    return np.asarray(values - terms @ np.linalg.lstsq(terms, values)[0])


def standardised(values: Floats) -> Floats:
    """Give each column a mean of 0 and a variance of 1, or else only zeros if it is constant."""
    ranges = np.ptp(values, axis=0)
    centred = (values - values.mean(axis=0)) / np.where(ranges > 0, ranges, np.inf)
    return np.asarray(centred / np.where(ranges > 0, centred.std(axis=0), 1))


def agreement(codes: Indices) -> float:
    """Return the chance that two samples, drawn at random, have the same code."""
    return float(np.sum((np.bincount(codes) / len(codes)) ** 2))
