"""Copies and replicates, found from the samples' values alone."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from multiway._algebra.arrays import Array, namespace, row_blocks
from multiway._base import memory
from multiway._base.types import Floats, Indices
from multiway._data import blocks, products
from multiway._data.wrapping import wrap
from multiway._fitting.grouping.sets import between, codes_of, residuals

# The length of a sketch. It is prime, so that no mode of a sample repeats in step with it.
_WIDTH = 251
# Replicates are "a few": at most this many, and a sixth of the samples. Those that are very much
# nearer to each other than to the rest may be more, up to a third of the samples.
_FEW, _MOST = 20, 50
# Of more samples than this, only so many are looked at unless they show replicates.
_PROBES = 128
# How many times as far the nearest outsider must be as a set's farthest member. The fewer the
# samples in such sets, the clearer each has to be. Each row: that ratio, the chance of such a gap
# among unrelated samples, and the least share of the samples in such sets.
_USUAL = 1.1, 0.2, 0.5
_COMMON = 2.0, 1e-4, 0.1
_RARE = 5.0, 1e-6, 0.0
# Samples with the same number as target are replicates if this share of X's variance lies between
# such sets, beyond the target's own effect.
_ALIKE = 0.4


def sketch(X: Any) -> Floats | None:
    """Return a short row for each sample, with about the same distances; None if X is no numbers.

    Each entry is added, with a random sign, to one place in the row (Charikar, Chen and
    Farach-Colton 2002). That takes one pass over X, wherever it lies. Missing entries count as 0.
    """
    samples = None
    with suppress(TypeError, ValueError):
        is_ragged = isinstance(X, list | tuple) and len({np.shape(sample) for sample in X}) > 1
        parts = [np.asarray(sample)[np.newaxis] for sample in X] if is_ragged else [X]
        samples = [wrap(part, finite=False) for part in parts]
    if samples is None:
        return None
    sizes = [math.prod(part.shape[1:]) for part in samples]
    if max(sizes) > blocks.PANEL:
        memory.require(48.0 * max(sizes), "Comparing the samples", "Make them smaller.")
    signs = np.random.default_rng(0).choice([-1.0, 1.0], max(sizes))
    work = partial(_sketched, min(_WIDTH, max(sizes)))
    rows = [part.collect(work, signs[:size])[0] for part, size in zip(samples, sizes, strict=True)]
    points: Floats = np.concatenate(rows)
    points /= np.abs(points).max() or 1.0
    return points


def _sketched(width: int, panel: Array, signs: Array) -> list[Array]:
    with np.errstate(over="ignore", invalid="ignore"):
        return products.mapped(partial(_folded, width), panel, signs)


def _folded(width: int, samples: Array, arguments: tuple[Array]) -> list[Array]:
    xp, (n_samples, size) = namespace(samples), samples.shape
    padded = xp.zeros((n_samples, size + -size % width), dtype=xp.float64, device=samples.device)
    padded[:, :size] = samples * arguments[0]
    rows = xp.sum(xp.reshape(padded, (n_samples, -1, width)), axis=1)
    if not xp.all(xp.isfinite(rows)):
        known = xp.where(xp.abs(padded) < 1e300, padded, xp.zeros_like(padded))
        rows = xp.sum(xp.reshape(known, (n_samples, -1, width)), axis=1)
    return [rows]


def copies(points: Floats) -> Indices | None:
    """Return the sets of equal samples; None if samples are so plain that they agree by chance."""
    alone = np.arange(len(points))
    # Adding 0 makes -0 and 0 the same bytes.
    as_bytes = np.ascontiguousarray(points + 0.0).view(f"V{points[0].nbytes}").ravel()
    _, first, sets, sizes = np.unique(
        as_bytes, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) in (1, len(points)):
        return alone
    distinct = points[np.random.default_rng(0).permutation(first)]
    chance = np.prod((np.sum(distinct[1:] == distinct[:-1], axis=0) + 1) / len(distinct))
    if chance * len(points) ** 2 / 2 > 0.1 * (len(points) - len(first)):
        return None
    # So many of one sample are a blank, or all that a class has.
    return codes_of(np.where(3 * sizes[sets] > len(points), alone, first[sets]))


def replicates(points: Floats, classes: Indices | None) -> Indices:
    """Return the sets of distinct samples that are far nearer to each other than to any other.

    Each member must have just the others as its nearest, so that a chain is never a set. Nor is
    most of a class, whose likeness is signal.
    """
    alone, most = np.arange(len(points)), min(_MOST, len(points) // 3)
    if most < 2:
        return alone
    if len(points) > 2 * _PROBES:
        probes = _Gaps.of(points, np.random.default_rng(0).permutation(alone)[:_PROBES], most)
        rules = _USUAL, _COMMON, _RARE
        if not any(np.mean(probes.reach(*gap)) > 0.7 * share for *gap, share in rules):
            return alone
    gaps = _Gaps.of(points, alone, most)
    sets = codes_of(gaps.marks)
    is_set = np.bincount(sets)[sets] == gaps.sizes
    is_set &= (gaps.sizes <= min(_FEW, len(points) // 6)) | (gaps.ratios >= _RARE[0])
    if classes is not None:
        is_set &= 2 * gaps.sizes <= np.bincount(classes)[classes]

    def throughout(holds: Any) -> Any:
        return np.bincount(sets, ~holds)[sets] == 0

    for *gap, share in (_USUAL, _COMMON, _RARE):
        is_clear = throughout(is_set & gaps.reach(*gap))
        if np.mean(is_clear) > share:
            # Where replicates are usual, a set with a smaller gap is likely to be one too.
            is_kept = throughout(is_set) if np.mean(is_clear) > _USUAL[-1] else is_clear
            return codes_of(np.where(is_kept, len(points) + sets, alone))
    return alone


def share_targets(points: Floats, y: Floats) -> bool:
    """Tell whether samples with the same numeric target are so alike as to be one specimen's."""
    codes = codes_of(y)
    if codes.max() + 1 == len(codes):
        return False
    left = residuals(points, y.reshape(len(y), -1))
    share, p_value = between(left, codes)
    return share > _ALIKE and p_value < 0.01 and left.var() > 1e-20


class _Gaps(NamedTuple):
    """For each sample, the most surprising gap in its distances to its nearest neighbours."""

    sizes: Indices
    """How many samples lie before the gap, itself included."""
    marks: Indices
    """Equal where those are the same samples."""
    ratios: Floats
    chances: Floats

    @classmethod
    def of(cls, points: Floats, rows: Indices, most: int) -> _Gaps:
        neighbours, distances = _nearest(points, rows, 3 * most)
        # Among scattered points in D dimensions, the next neighbour after the k-th is r times as
        # far with a chance of r^(-kD). Gaps themselves make D look small, so two ranges are tried.
        dimension = max(_dimension(distances, first) for first in (max(most // 2, 2), most))
        ratios = distances[:, 2 : most + 1] / distances[:, 1:most]
        surprise = np.arange(1, most) * dimension * np.log(ratios)
        # A clear gap goes before a slight one after many neighbours.
        best = np.argmax(surprise + 1e6 * (ratios >= _USUAL[0]), axis=1)
        tags = np.random.default_rng(0).integers(2**56, size=len(points))
        each = np.arange(len(rows))
        marks = np.cumsum(tags[neighbours[:, :most]], axis=1)[each, best + 1]
        return cls(best + 2, marks, ratios[each, best], np.exp(-surprise[each, best]))

    def reach(self, ratio: float, chance: float) -> Any:
        return (self.ratios >= ratio) & (self.chances <= chance)


def _dimension(distances: Floats, first: int) -> float:
    """Estimate D from how the k-th neighbour's distance grows: as k^(1/D) (Levina, Bickel 2004)."""
    ranks = np.arange(first, 3 * first)
    growth = np.mean(np.log(distances[:, ranks[-1:]] / distances[:, ranks]))
    return float(np.mean(np.log(ranks[-1] / ranks)) / max(growth, 1e-3))


def _nearest(points: Floats, rows: Indices, count: int) -> tuple[Indices, Floats]:
    """Return the nearest samples of these rows, each starting with itself, and their distances."""
    centred = points - np.median(points[:: max(1, len(points) // _PROBES)], axis=0)
    squares = np.einsum("ij,ij->i", centred, centred)
    neighbours, distances = [], []
    for block in row_blocks(len(rows), len(points)):
        squared = squares[rows[block], None] + squares - 2 * centred[rows[block]] @ centred.T
        # Anything smaller is rounding.
        squared = np.maximum(squared, 1e-13 * squares[rows[block], None] + 1e-300)
        squared[np.arange(len(squared)), rows[block]] = 0
        nearest = np.argpartition(squared, count - 1, axis=1)[:, :count]
        values = np.take_along_axis(squared, nearest, axis=1)
        neighbours.append(np.take_along_axis(nearest, np.argsort(values, axis=1), axis=1))
        distances.append(np.sqrt(np.sort(values, axis=1)))
    return np.concatenate(neighbours), np.concatenate(distances)
