"""From the X that is given to the samples that each fold's model sees."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags

from multiway._data.columns import to_host
from multiway._data.labelled import Labelling, is_from, labelled, split_labels
from multiway._data.samples import Samples
from multiway._data.wrapping import in_memory, in_place, wrap
from multiway._estimators.pipelines import reads_in_place, transformed_parts, unwrap
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold
from multiway.io._eeg.epocher import Epocher
from multiway.io._formats.recordings import is_recording


def read_samples(X: Any, preprocessing: object) -> tuple[Samples, Any]:
    """Return the samples; or a stand-in and X itself, if the preprocessing takes X as it is."""
    first = _first_step(preprocessing)
    if isinstance(first, Epocher) and is_recording(X):
        # It uses no labels, and folds can only be taken of epochs.
        X = clone(first).fit_transform(X)
    samples = in_place(X)
    if preprocessing is None or (samples is not None and reads_in_place(preprocessing)):
        return wrap(X, finite=False) if samples is None else samples, None
    raw = to_host(X) if samples is None else labelled(samples.loaded(), samples.labelling)
    if is_from(raw, "mne"):
        # scikit-learn cannot take folds of all of MNE's objects.
        raw = labelled(*split_labels(raw))
    labelling = Labelling() if isinstance(raw, list | tuple) else split_labels(raw)[1]
    # The stand-in takes no memory, and has the shape that a message about the sample axis names.
    shape = raw.shape if len(getattr(raw, "shape", ())) > 1 else (len(raw), 1)
    return wrap(np.broadcast_to(False, shape)).labelled(Labelling(None, labelling.metadata)), raw


def check_finite(samples: Samples, preprocessing: object, models: Iterable[object]) -> None:
    """Refuse NaN, unless the preprocessing or a model takes it."""
    if not any(map(_allows_nan, [preprocessing, *models])):
        samples.require_finite()


def _first_step(model: object) -> object:
    transformers, last = unwrap(model)
    return [*transformers, last][0]


def _allows_nan(model: object) -> bool:
    first = _first_step(model)
    return isinstance(first, BaseEstimator) and bool(get_tags(first).input_tags.allow_nan)


def preprocessed(preprocessing: Any, raw: Any, observed: Observations, fold: Fold) -> Fold:
    """Return the fold with all its samples transformed, by a fit to its training part."""
    steps = clone(preprocessing)
    y = (observed.y if fold.y is None else fold.y)[fold.train]
    if raw is None:
        steps.fit(observed.X.take(fold.train).unwrapped(), y)
        return replace(fold, X=wrap(steps.transform(observed.X.unwrapped())))
    parts = fold.train, fold.validation
    groups = [observed.info.take(rows).groups for rows in parts]
    outputs = transformed_parts(steps, [_safe_indexing(raw, rows) for rows in parts], y, groups)
    train, test = (in_memory(wrap(output)) for output in outputs)
    whole = np.zeros((len(observed.y), *train.shape[1:]), np.result_type(train.dtype, test.dtype))
    whole[fold.train], whole[fold.validation] = train.loaded(), test.loaded()
    labelling = Labelling(train.labelling.axes, observed.X.labelling.metadata)
    return replace(fold, X=wrap(whole).labelled(labelling))
