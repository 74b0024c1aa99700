"""Telling the samples and the people that a model was fitted to, from hashes of them."""

from __future__ import annotations

import hashlib
import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import fisher_exact
from sklearn.utils.validation import check_is_fitted

from multiway._algebra.arrays import Flags
from multiway._base.scikit import BaseEstimator
from multiway._base.types import Values
from multiway._data.axes import Axes
from multiway._data.columns import check_groups
from multiway._data.ids import id_key
from multiway._data.labelled import split_labels
from multiway._data.pairing import pairs_by_id
from multiway._data.samples import joined
from multiway._data.wrapping import ReadsInPlace, aligned, wrap
from multiway.io._formats.cells import cell_from

# A sample with less information than this could be the same as another by chance.
_LEAST_BITS = 32
# Such samples count as seen if chance would give as many matches less often than this.
_LEVEL = 0.001


class OverlapDetector(ReadsInPlace, BaseEstimator):
    """Flag the samples that a model was fitted to, on which a score would be too high.

    It keeps a 64-bit hash of each sample and each group, and no value or name. `multiway fit` saves
    one in the model file's metadata, under "overlap", and `multiway predict` uses it.

    Attributes
    ----------
    sample_hashes_, group_hashes_ : ndarray of uint64
        Sorted, so that they tell nothing of the order, the target or who has which sample.
    axes_ : tuple of Axis, or None
        New labelled samples are put in this order.

    Notes
    -----
    A sample is recognised if its values are the same in float32, NaN included. One that was rounded
    further, rescaled or filtered anew is not. X on disk is read once, in blocks.

    Samples of a few discrete values can be the same by chance. They are flagged only if they match
    those of the fit far more often than those match each other, or if X is just the X of the fit.

    A hash cannot be turned back, but it confirms a guess. Whoever has the detector can test whether
    a sample in their hands was in the fit, and can find names such as "sub-01" or a hospital's
    numbers, or samples of a few discrete values, by trying all of them.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(43, 4, 5))
    >>> detector = OverlapDetector().fit(X[:40], groups=np.arange(40) // 10)
    >>> detector.predict(X[38:])
    array([ True,  True, False, False, False])
    >>> detector.knows_groups([3, 4])
    array([ True, False])
    """

    sample_hashes_: Values
    group_hashes_: Values
    axes_: Axes | None
    _n_simple: int
    _n_repeated: int

    @pairs_by_id
    def fit(self, X: ArrayLike, y: object = None, *, groups: ArrayLike | None = None) -> Self:
        """Remember the samples, which may differ in shape, and any groups; y is ignored."""
        hashes, is_simple = _hashed(X)
        self.sample_hashes_, self.axes_ = np.sort(hashes), split_labels(X)[1].axes
        counts = np.unique(hashes[is_simple], return_counts=True)[1]
        self._n_simple, self._n_repeated = int(counts.sum()), int(counts[counts > 1].sum())
        labels = check_groups(groups, hashes.shape)
        self.group_hashes_ = np.unique(self._hashed_names([] if labels is None else labels))
        return self

    def predict(self, X: ArrayLike) -> Flags:
        """Return True for each sample that was in the fit."""
        check_is_fitted(self)
        try:
            X = aligned(X, self.axes_)
        except ValueError:
            # Some models take other axes, such as longer epochs. Those are other samples.
            return np.zeros(len(wrap(X, finite=False)), dtype=bool)
        hashes, is_simple = _hashed(X)
        matches = np.isin(hashes, self.sample_hashes_)
        is_whole_fit = np.array_equal(np.sort(hashes), self.sample_hashes_)
        if not is_whole_fit and self._could_be_chance(matches[is_simple]):
            matches[is_simple] = False
        return matches

    def knows_groups(self, groups: ArrayLike) -> Flags:
        """Return True for each name that the fit had too. "sub-01", "01" and 1 are one name."""
        check_is_fitted(self)
        return np.isin(self._hashed_names(groups), self.group_hashes_)

    def _could_be_chance(self, matches: Flags) -> bool:
        """A new sample matches one of the fit about as often as one of the fit matches another."""
        if not self._n_repeated:
            return False
        table = [
            [matches.sum(), np.sum(~matches)],
            [self._n_repeated, self._n_simple - self._n_repeated],
        ]
        return bool(fisher_exact(table, alternative="greater").pvalue > _LEVEL)

    def _hashed_names(self, names: Any) -> Values:
        # The salt gives a name another hash in each model, so one table of guesses serves only one.
        salt = self.sample_hashes_[:4].astype("<u8").tobytes()
        keys = (id_key(cell_from(name)) for name in np.ravel(names).tolist())
        return np.array(
            [_hash(salt + key.encode("utf-8", "surrogatepass")) for key in keys], dtype=np.uint64
        )


def _hashed(X: Any) -> list[Values]:
    """Return each sample's hash, and whether it is simple enough to recur by chance."""
    if isinstance(X, list) and len({np.shape(sample) for sample in X}) > 1:
        return joined([_hashed_panel(np.reshape(sample, (1, -1))) for sample in X])
    samples = wrap(X, finite=False)
    return (samples if samples.device_array is None else samples.for_numpy()).collect(_hashed_panel)


def _hashed_panel(panel: Values) -> list[Values]:
    hashes, is_simple = np.empty(len(panel), np.uint64), np.empty(len(panel), bool)
    # Saved models hold these hashes, so what is hashed must stay the same on every machine.
    with np.errstate(over="ignore", invalid="ignore"):
        for row, sample in enumerate(panel):
            values = sample.astype("<f4")
            # Zero has two forms in bits, and NaN has many.
            values += 0
            values[np.isnan(values)] = np.nan
            hashes[row], is_simple[row] = _hash(values.data), _is_simple(values.view("<u4"))
    return [hashes, is_simple]


def _hash(data: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "little")


def _is_simple(values: Values) -> bool:
    """Judge the information roughly: at each change along the sample, a choice among its values."""
    n_changes = int(np.count_nonzero(values[1:] != values[:-1]))
    return n_changes < _LEAST_BITS and n_changes * math.log2(len(np.unique(values))) < _LEAST_BITS
