"""The step of a model that turns a recording into the epochs that it was fitted to."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, Self

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from multiway._base.names import listed
from multiway._base.scikit import BaseEstimator, TransformerMixin
from multiway._base.threads import single_threaded_blas
from multiway._base.warnings import warn
from multiway._data.axes import Axis, describe, sampling_rate
from multiway._data.labelled import Labelling, labelled, split_labels, timing
from multiway._data.wrapping import ReadsInPlace
from multiway.io._eeg.cutting import Cut, Cutter
from multiway.io._eeg.settings import Account, Layout, check_steps, counted
from multiway.io._formats.files import suffix
from multiway.io._formats.recordings import is_recording, is_recording_file, opened
from multiway.io._formats.stored import Stored
from multiway.io._formats.variables import FORMATS
from multiway.io._options import Epoching


@dataclass(eq=False, repr=False)
class Epocher(Epoching, ReadsInPlace, TransformerMixin, BaseEstimator):
    """Prepare an EEG, MEG or fNIRS recording with MNE, and cut it into epochs.

    X is MNE's `Raw` or `Epochs`, or the path of either. The result has the shape
    `(n_epochs, n_channels, n_times)`. A model that `multiway fit` makes from recordings starts
    with this step. An array is taken to be prepared already, and passes through unchanged.

    The steps come in this order: projectors, bad channels, reference, filter, cutting,
    resampling, baseline, rejection. Epochs that overlap a cut or a span marked as bad are dropped.
    This needs `multiway[eeg]`.

    Parameters
    ----------
    events : sequence of str, or dict, optional
        The names or codes of the events to cut at. `"1=standard"`, or `{1: "standard"}`, renames
        one. By default every condition. They are looked for in an `events.tsv` or `-eve.fif`
        beside the file, in the annotations, and on the trigger channel.
    window : (start, stop), optional
        Seconds from the event, without the stop. By default the shortest event's duration.
    segments : float, optional
        Cut every so many seconds instead, as for a recording at rest.
    channels : sequence of str, optional
        Names, or types such as "eeg", "meg", "eog" or "all". By default those of the brain.
    filter : (low, high), optional
        The band to keep, in Hz. None or 0 leaves an end open.
    resample : float, optional
        The new rate in Hz. Later continuous recordings are always brought to the fitted rate.
    reference : "average" or sequence of str, optional
        The new reference of the electrodes. EEG, sEEG, ECoG and DBS each get their own average.
    baseline : (start, stop), optional
        Subtract each channel's mean over these seconds.
    reject : float, optional
        Drop epochs in which an electrode spans more microvolts than this, peak to peak.
    bads : {"interpolate", "keep"}, default="interpolate"
        What to do with channels that are marked as bad. Those that cannot be interpolated are
        left out by the fit, and refused later if the model needs them.
    projectors : bool, default=False
        Apply the inactive projectors that the recording holds.

    Attributes
    ----------
    ch_names_, ch_types_ : tuple of str
        The channels. Later recordings need them, in any order, and may have more.
    reference_ : tuple of str
        The channels that any reference is made of.
    references_ : tuple of (types, names)
        Each reference. If there is none, `reference_` is that of the first type of electrode.
    left_out_ : tuple of str or None
        The bad channels that could not be interpolated. None if the fit used such channels.
    sfreq_ : float
    sharp_cutoff_ : bool
        Whether resampling keeps all below half the new rate and nothing above, as MNE's does.
    window_ : (start, stop) or None
        Where recordings are cut, and epochs cropped. None if epochs were fitted whole.
    span_ : (start, stop)
        The seconds that an epoch covers.
    scales_ : ndarray of shape (n_channels,) or None
        With several types of channel: the factors that give each type a deviation of 1.
    passband_ : (low, high)
        The band in Hz that all filters leave, those that the file tells of included. A later
        recording that differs brings a warning.
    conditions_ : tuple of str
        The classes that were found.
    projected_ : bool
        Whether any projector was applied.
    clauses_ : dict of str
        Each step that had an effect in the fit, in words for a paper.
    dropped_ : dict of int
        How many epochs the fit dropped, for each reason.
    from_epochs_ : bool
        Whether X was cut already, so that what was done to it before is unknown.

    Notes
    -----
    Bad channels are rebuilt by spherical splines, from the file's positions or the 10-05 names. The
    average reference is over all good channels of a type. Channels named like `VEOG` or `ECG` do
    not count as the brain's. After resampling, events keep the precision of the old rate.

    Examples
    --------
    >>> import mne, numpy as np
    >>> signal = np.random.default_rng(0).normal(0, 1e-5, (2, 2000))
    >>> raw = mne.io.RawArray(signal, mne.create_info(["C3", "C4"], 200, "eeg"), verbose=False)
    >>> raw = raw.set_annotations(mne.Annotations([2, 4, 6], 0, ["left", "right", "left"]))
    >>> Epocher(window=(0, 1), filter=(1, 20), resample=50).fit_transform(raw).shape
    (3, 2, 50)
    """

    bads: Literal["keep", "interpolate"] = field(default="interpolate", kw_only=True)

    def fit(self, X: Any, y: object = None) -> Self:
        """Settle the channels, the rate and the window. An array changes none of them."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: object = None, **ignored: Any) -> Any:
        """Fit, and return the epochs, reading the recording once."""
        if not is_recording(X):
            self._check_prepared(X)
            self.ch_names_ = getattr(self, "ch_names_", None)
            return X
        result, account = self._cut(X, None)
        _remember(self, result.layout, account)
        return _as_samples(result)

    def transform(self, X: Any) -> Any:
        """Return the epochs as an array that carries its channels and times.

        A warning counts the epochs that are dropped. `epochs` tells which are left.
        """
        check_is_fitted(self)
        return _as_samples(self._cut_again(X)) if is_recording(X) else X

    def epochs(self, X: Any) -> Any:
        """Return what `transform` does as MNE's `Epochs`, without `scales_`.

        Their `events` tell the time and the class of each row of a model's predictions.
        """
        check_is_fitted(self)
        return self._cut_again(X).epochs

    def _check_prepared(self, X: Any) -> None:
        """Warn of an array whose times show that it has not been through these steps."""
        times = (split_labels(X)[1].axes or (Axis(),))[-1]
        rate = sampling_rate(times)
        if times.labels is None or not rate or times.unit != "s":
            return
        is_cut = self.window is None or abs(times.labels[0] - self.window[0]) * rate <= 1
        if not (is_cut and math.isclose(rate, self.resample or rate, rel_tol=1e-3)):
            warn(
                f"X is an array, which Epocher leaves as it is, but its times are {describe(times)}"
                ". To have it prepared, give the recording to Epocher.fit_transform first."
            )

    def _cut_again(self, X: Any) -> Cut:
        check_knows_channels(self)
        return self._cut(X, layout_of(self))[0]

    @single_threaded_blas
    def _cut(self, X: Any, layout: Layout | None) -> tuple[Cut, Account]:
        if isinstance(X, str | os.PathLike) and _is_no_recording(Path(X)):
            raise ValueError(
                f"{X} is not one recording. Give the recordings of a study one at a time, and an "
                "array as multiway.io.read_tensor returns it."
            )
        check_steps(self)
        cutter = Cutter(self, layout)
        with opened(X) as recording:
            result, account = cutter.cut(recording), cutter.account
        cutter.leave_out_unusable()
        if cutter.layout and cutter.layout.ch_names != result.layout.ch_names:
            result.epochs.drop_channels(list(cutter.layout.left_out or ()))
            result = replace(result, layout=cutter.layout)
        account.check_flags(recording.name, projectors=self.projectors and layout is None)
        dropped = account.dropped
        if not recording.is_continuous:
            dropped += account.other_events
        if dropped:
            warn(
                f"{len(result.epochs)} epochs of {recording.name} are left. Dropped: "
                f"{counted(dropped)}. Epocher.epochs returns the rest, with their events."
            )
        return result, account

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.no_validation = tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


def check_knows_channels(epocher: Epocher) -> None:
    if epocher.ch_names_ is None:
        warn(
            "Epocher was fitted to an array, so it takes the channels, their order and their "
            "scales from this recording. Fit it to a recording to have those checked."
        )


def _is_no_recording(path: Path) -> bool:
    ending = suffix(path)
    return not is_recording_file(path) and (ending in FORMATS if ending else path.is_dir())


def _as_samples(result: Cut) -> Any:
    metadata = {name: column.astype(str) for name, column in result.columns.items()}
    if result.onsets is not None:
        metadata |= timing(result.onsets, result.axes[-1])
    return labelled(result.values, Labelling(result.axes, metadata))


def _remember(epocher: Epocher, layout: Layout, account: Account) -> Epocher:
    of_fit = {"clauses": account.clauses(epocher, layout), "dropped": dict(account.dropped)}
    for name, value in (vars(layout) | of_fit).items():
        setattr(epocher, f"{name}_", value)
    return epocher


def fitted_epocher(steps: Epoching, layout: Layout, account: Account) -> Epocher:
    """Return the fitted step that repeats these steps."""
    epocher = Epocher(**vars(replace(steps, bads=steps.bads or "interpolate")))
    return _remember(epocher, layout, account)


def layout_of(epocher: Epocher) -> Layout | None:
    """Return what the fit settled, unless it was given an array."""
    if getattr(epocher, "ch_names_", None) is None:
        return None
    state = vars(epocher)  # An older file may lack some.
    return Layout(**{f.name: state.get(f"{f.name}_", f.default) for f in fields(Layout)})


def description_of(epocher: Epocher, *, ignores_mean: bool = False) -> str | None:
    """Say what the fit did, unless it was given an array. An older file knows only its settings.

    If a later step `ignores_mean`, a baseline had no effect.
    """
    layout, account = layout_of(epocher), Account()
    if layout is None:
        return None
    account.has_filtered = epocher.filter is not None
    clauses = vars(epocher).get("clauses_") or account.clauses(epocher, layout)
    text = listed(
        each for step, each in clauses.items() if not (ignores_mean and step == "baseline")
    )
    dropped = vars(epocher).get("dropped_")
    return f"{text}. Epochs were dropped: {counted(dropped)}" if dropped else text


def list_epochs(path: Path) -> Stored:
    """Return a file's epochs in the units and with the channels that it has, triggers aside."""
    with opened(path) as recording:
        result = Cutter(Epoching(channels="all", bads="keep")).cut(recording)
    values = result.epochs.get_data(copy=False)
    return replace(Stored.of(values), stacked=True, axes=(Axis(), *result.axes))
