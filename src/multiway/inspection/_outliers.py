"""Telling samples that are unlike those of a fit."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.validation import check_is_fitted

from multiway._algebra.arrays import Flags, row_blocks
from multiway._base.scikit import BaseEstimator, OutlierMixin
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices, Shape, Values
from multiway._data import blocks
from multiway._data.axes import Axes, mode_names, unknown_axes
from multiway._data.columns import check_groups
from multiway._data.magnitudes import in_another_unit
from multiway._data.pairing import pairs_by_id
from multiway._data.samples import Samples
from multiway._data.wrapping import ReadsInPlace, wrap, wrap_for_fit, wrap_like
from multiway.inspection._outliers_profile import DISTANCES, Profile

_LEAST_SAMPLES = 5
_FOLDS = 5
# The profile is learnt from as many samples as `blocks.BATCH` holds, but within these bounds.
_PILOT = (32, 1000)
# A gain, a reversal or a weak slice is given as the reason if it makes this much of a difference.
_PLAIN_GAIN, _PLAIN_REVERSAL, _PLAIN_WEAKNESS = 1.5, 2.0, 0.02
# The `DISTANCES` from this one on can be near zero, so 1 is added before their logarithm.
_FIRST_SHIFTED = DISTANCES.index("size")
_ORDER = DISTANCES.index("order")
# Up to this share of the training samples may be faulty, and at least one.
_MOST_FAULTY = 0.05
_GROSS, _GROSS_GAIN = 5.0, 3.0
# Fewer values than this may well be equal, as a marker is from one visit to the next.
_LONG_SLICE = 10
_LEAST_SPREAD = 1e-3


class _Reason(NamedTuple):
    text: str
    is_gross: bool


class OutlierDetector(ReadsInPlace, OutlierMixin, BaseEstimator):
    """Flag samples that are unlike the training samples, for which predictions mean little.

    Samples are centred, each slice is scaled to its own unit, and every mode gets a few principal
    axes. A sample is unusual if one of five distances exceeds its limit:

    - "t2", Hotelling's T squared: how far out it lies within those axes;
    - "q", the Q residual: how much of it lies off them;
    - "size": how much larger or smaller it is than usual, as under a wrong gain;
    - "slice": how weak its weakest slice is, as with a dead channel;
    - "order": how much it looks as if a mode were reversed.

    The limits come from held-out samples, and a few faulty training samples hardly move them. Nor
    does any minority that is over 50 times as large or as small as the rest, as in another unit.
    No sample is stored. X on disk is read in blocks.

    Parameters
    ----------
    false_alarms : float, default=0.01
        About this share of ordinary new samples is flagged, by all the distances together. With
        few training samples the limits are wider, and flag only gross faults.

    Attributes
    ----------
    unusual_ : dict of int to str
        The training samples whose held-out distances exceed a limit: the reason for each row.
    gross_ : list of int
        The rows among those that are dead, reversed, off by a gain of 3, or 5 times over a limit.
    ranks_ : tuple of int
        The number of principal axes of each mode.
    limits_ : ndarray of shape (4 + n_modes,)
        What `distances` divides by; "order" has one for each mode.
    offset_ : float
        -1, so that `decision_function` is `score_samples - offset_`.
    sample_shape_ : tuple of int
    axes_ : tuple of Axis, or None
        New labelled samples are put in this order.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(5.0, 1.0, size=(103, 4, 30))
    >>> detector, new = OutlierDetector().fit(X[:100]), X[100:]
    >>> new[1] *= 10
    >>> new[2, 3] = 0
    >>> detector.predict(new)
    array([ 1, -1, -1])
    >>> detector.reasons(new)
    ['', '10 times the usual size', 'slice 3 of mode 0 is flat or weak']
    """

    unusual_: dict[int, str]
    gross_: list[int]
    ranks_: Shape
    limits_: Floats
    offset_: float
    sample_shape_: Shape
    axes_: Axes | None
    _profile: dict[str, Any]

    def __init__(self, *, false_alarms: float = 0.01) -> None:
        self.false_alarms = false_alarms

    @single_threaded_blas
    @pairs_by_id
    def fit(self, X: ArrayLike, y: object = None, *, groups: ArrayLike | None = None) -> Self:
        """Learn what is ordinary from five or more samples, `(n_samples, n_0, ...)`; y is ignored.

        With `groups`, whole groups are held out, so that the limits suit samples of a new group.
        """
        rate = self.false_alarms
        if not isinstance(rate, Real) or not 0 < rate <= 0.2:
            raise ValueError(f"false_alarms must be above 0 and at most 0.2; got {rate!r}.")
        samples = wrap_for_fit(self, X, finite=False)
        if len(samples) < _LEAST_SAMPLES:
            raise ValueError(
                f"X has {len(samples)} sample(s); telling what is ordinary needs {_LEAST_SAMPLES}."
            )
        folds = _fold_numbers(len(samples), check_groups(groups, samples.shape))
        count = np.clip(blocks.BATCH // math.prod(samples.shape[1:]), *_PILOT)
        # A batch in another unit may be too large to be told by its distances, which it sets.
        ordinary = np.flatnonzero(~in_another_unit(samples))
        if len(ordinary) < _LEAST_SAMPLES - 1:
            ordinary = np.arange(len(samples))
        rows = np.sort(np.random.default_rng(0).permutation(ordinary)[:count])
        pilot = _finite(samples.take(rows).loaded(), samples)

        profile, held_out = _cross_fitted(samples, folds, pilot, rows)
        kept = ordinary[~_are_gross(held_out[ordinary], float(rate))]
        if len(kept) < len(ordinary):
            # Gross faults distort the profile, and can hide lesser ones.
            is_kept = np.isin(rows, kept)
            profile, held_out = _cross_fitted(samples, folds, pilot[is_kept], rows[is_kept])
            kept = ordinary[~_are_gross(held_out[ordinary], float(rate))]
        bounds = _limits(held_out[kept], float(rate))

        self._profile, self.ranks_, self.limits_ = vars(profile), profile.ranks, bounds
        self.sample_shape_, self.offset_ = samples.shape[1:], -1.0
        reasons = self._reasons(samples, held_out / bounds)
        self.unusual_ = {row: reason.text for row, reason in reasons.items()}
        self.gross_ = [row for row, reason in reasons.items() if reason.is_gross]
        # If samples are mostly noise, the axes fit the training samples, whose T squared is then
        # far above a new sample's. Widen its limit, so that `predict` does not flag them.
        t_squared = _distances(wrap(pilot), [profile], np.zeros(len(pilot), dtype=int))[:, 0]
        t_squared = t_squared[~np.isin(rows, list(self.unusual_))]
        if len(t_squared):
            self.limits_[0] = max(bounds[0], np.quantile(t_squared, 1 - rate))
        return self

    @single_threaded_blas
    def distances(self, X: ArrayLike) -> dict[str, Floats]:
        """Return each sample's five distances by name, over their limits: 1 is the limit."""
        _, ratios = self._measure(X)
        columns = [*ratios.T[:_ORDER], ratios[:, _ORDER:].max(axis=1)]
        return dict(zip(DISTANCES, columns, strict=True))

    @single_threaded_blas
    def reasons(self, X: ArrayLike) -> list[str]:
        """Return for each sample a few words on what is unusual about it, or else ""."""
        samples, ratios = self._measure(X)
        reasons = self._reasons(samples, ratios)
        return [reasons[row].text if row in reasons else "" for row in range(len(ratios))]

    def score_samples(self, X: ArrayLike) -> Floats:
        """Return minus the largest of each sample's `distances`, so that lower is more unusual."""
        return np.asarray(-np.max(list(self.distances(X).values()), axis=0))

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return a score that is negative for unusual samples."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> Indices:
        """Return -1 for each unusual sample, and 1 for the others.

        Training samples look more ordinary here than they are; `unusual_` judges them held out.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _measure(self, X: ArrayLike) -> tuple[Samples, Floats]:
        check_is_fitted(self, "limits_")
        samples = wrap_like(self, X, self.sample_shape_, finite=False)
        choices = np.zeros(len(samples), dtype=int)
        return samples, _distances(samples, [Profile(**self._profile)], choices) / self.limits_

    def _reasons(self, samples: Samples, ratios: Floats) -> dict[int, _Reason]:
        rows = np.flatnonzero(ratios.max(axis=1) > 1).tolist()
        return {row: self._reason(samples[row], ratios[row]) for row in rows}

    def _reason(self, sample: Values, ratios: Floats) -> _Reason:
        """Name the plainest cause, since each of them also raises T squared or Q."""
        within, off, size, weakness, *disorder = ratios
        versions = [sample, *(np.flip(sample, mode) for mode in range(sample.ndim))]
        measured = Profile(**self._profile).measure(np.array(versions, dtype=np.float64))
        gain, weakest = measured.gains[0], int(measured.weakest[0])
        as_given, *flipped = (measured.distances / self.limits_).max(axis=1)
        mode, axes = int(np.argmin(flipped)), self.axes_ or unknown_axes(sample.ndim)
        if flipped[mode] <= (1 if disorder[mode] > 1 else min(1, as_given / _PLAIN_REVERSAL)):
            return _Reason(f"{mode_names(axes)[mode]} looks reversed", as_given > _PLAIN_REVERSAL)
        if not sample.any():
            return _Reason("all zeros", True)
        factor, is_dead = max(gain, 1 / gain), measured.weakest_gains[0] < _PLAIN_WEAKNESS
        is_far = max(within, off) > _GROSS
        if size > 1 and (factor > _PLAIN_GAIN or size == ratios.max()):
            text = f"{float(f'{gain:.2g}'):g} times the usual size"
            return _Reason(text, is_far or factor > _GROSS_GAIN)
        if weakness > 1 and (weakness >= off or is_dead):
            mode = int(np.searchsorted(np.cumsum(sample.shape), weakest, side="right"))
            name = _slice_name(axes, mode, weakest - sum(sample.shape[:mode]))
            is_long = sample.size >= _LONG_SLICE * sample.shape[mode]
            return _Reason(f"{name} is flat or weak", is_far or (is_dead and is_long))
        text = f"an unusual course along {mode_names(axes)[np.argmax(disorder)]}"
        if off > 1:
            text = f"a pattern that the training samples lack (Q is {off:.3g} times its limit)"
        elif within > 1:
            text = f"an extreme of the usual patterns (T2 is {within:.3g} times its limit)"
        return _Reason(text, is_far)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _slice_name(axes: Axes, mode: int, index: int) -> str:
    axis, name = axes[mode], mode_names(axes)[mode]
    if axis.labels is None:
        return f"slice {index} of {name}"
    label = f"{axis.labels[index]:g}" if axis.is_numeric else axis.labels[index]
    return f"{name} {label} {axis.unit or ''}".rstrip()


def _fold_numbers(count: int, groups: Values | None) -> Indices:
    splitter = KFold(_FOLDS, shuffle=True, random_state=0)
    if groups is not None:
        n_groups = len(np.unique(groups))
        if n_groups < 2:
            raise ValueError("groups has one value; holding a group out needs at least two.")
        splitter = GroupKFold(min(_FOLDS, n_groups))
    numbers = np.empty(count, dtype=int)
    for number, (_, held) in enumerate(splitter.split(numbers, groups=groups)):
        numbers[held] = number
    return numbers


def _cross_fitted(
    samples: Samples, folds: Indices, pilot: Floats, rows: Indices
) -> tuple[Profile, Floats]:
    """Return the profile of the pilot's `rows`, and all distances from profiles of other folds."""
    whole = Profile.of(pilot)
    parts = (pilot[folds[rows] != fold] for fold in range(folds.max() + 1))
    # One group may hold nearly all the samples, and then nothing else can judge it.
    profiles = [Profile.of(part, whole.ranks) if len(part) > 2 else whole for part in parts]
    return whole, _distances(samples, profiles, folds)


def _distances(samples: Samples, profiles: list[Profile], choices: Indices) -> Floats:
    """Measure each sample against the profile of its choice, in one pass over X."""
    shape = samples.shape[1:]
    distances, size = np.empty((len(samples), _ORDER + len(shape))), math.prod(shape)
    for run in row_blocks(len(samples), size, blocks.PANEL // 4):
        panel = samples.read(run)
        for choice, profile in enumerate(profiles):
            members = np.flatnonzero(choices[run] == choice)
            for block in row_blocks(len(members), size, blocks.CACHE):
                measured = profile.measure(_finite(panel[members[block]], samples))
                distances[run.start + members[block]] = measured.distances
    return distances


def _finite(block: Values, samples: Samples) -> Floats:
    if not np.isfinite(block).all():
        samples.require_finite()
    return block.astype(np.float64, copy=False)


def _limits(distances: Floats, rate: float) -> Floats:
    """Return the limits, from `(n_samples, n_distances)` held-out distances.

    There are seldom enough samples to read so high a quantile off. Each distance gets the wider of
    two bounds on its logarithm: Student's, which allows for few samples, and one that extends the
    observed tail as an exponential, which allows for skew.
    """
    count, columns = len(distances), np.arange(distances.shape[1])
    # The modes share the false alarms of "order".
    chance = rate / len(DISTANCES) / np.where(columns < _ORDER, 1, len(columns) - _ORDER)
    shift = columns >= _FIRST_SHIFTED
    values = np.log(distances + shift)
    spread = np.maximum(values.std(axis=0, ddof=1), _LEAST_SPREAD) * math.sqrt(1 + 1 / count)
    student = values.mean(axis=0) + spread * stdtrit(count - 1, 1 - chance)
    tail = min(max(0.02, 2 / count), 0.2)
    near, far = np.quantile(values, [1 - 4 * tail, 1 - tail], axis=0)
    extended = far + (far - near) * np.log(tail / chance) / math.log(4)
    return np.asarray(np.exp(np.minimum(np.maximum(student, extended), 700)) - shift)


def _are_gross(distances: Floats, rate: float) -> Flags:
    """Tell the samples that lie far beyond the limits that all but the largest distances set."""
    count = max(1, round(_MOST_FAULTY * len(distances)))
    bounds = _limits(np.sort(distances, axis=0)[:-count], rate)
    ratios = (distances / bounds).max(axis=1)
    # Limits from few samples are rough, so the margin is then wider.
    margin = _GROSS ** (1 + 10 / len(distances))
    return np.asarray(ratios > max(margin, np.sort(ratios)[-count - 1]))
