"""Saving and loading fitted models, without pickle."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from multiway._data.axes import Axes, Axis
from multiway._estimators.pipelines import unwrap
from multiway.io._formats.nifti import space_axes
from multiway.io._model_files.archive import read_archive, write_archive
from multiway.io._model_files.values import Encoder
from multiway.preprocessing._mask import with_mask


def save(
    model: Any, path: str | os.PathLike[str], *, metadata: Mapping[str, Any] | None = None
) -> None:
    """Write a fitted model to a file, from which `load` restores its predictions bit for bit.

    The file is an `.npz` archive with a versioned JSON header. If the write is interrupted, a
    previous file at `path` stays intact, and nothing else is left behind.

    Parameters
    ----------
    model : estimator
        A fitted multiway estimator or transformer, or a scikit-learn `Pipeline` of them. A `cv` or
        `scoring` object is kept as a description.
    path : str or path
        The file's name, used as given.
    metadata : dict, optional
        Numbers, strings, arrays, and lists and dicts of them, to keep beside the model.

    Raises
    ------
    TypeError
        If the model or the metadata holds another kind of object.
    OSError
        If the file cannot be written, as on a full disk.
    sklearn.exceptions.NotFittedError
        If the model is not fitted.

    Notes
    -----
    From a `GridSearchCV`, save `best_estimator_`. A pipeline keeps only its steps, and requests for
    metadata routing are dropped. Covariates are kept as their names, categories and effects,
    without any sample's values.

    Only a kill that cannot be caught (SIGKILL, or a signal while another thread than the main one
    saves) leaves a hidden `.multiway-*` folder beside `path`.

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(40, 3, 4))
    >>> model = TraceNormRegressor().fit(X, X[:, 0, 0])
    >>> save(model, "model.npz", metadata={"subject": "s01"})
    """
    if isinstance(model, (str, os.PathLike)):
        raise TypeError(f"save takes the model first and then the path: save(model, {model!r}).")
    encoder = Encoder()
    try:
        sections = {
            "model": encoder.encode(model, ""),
            "metadata": encoder.encode({} if metadata is None else dict(metadata), "metadata"),
        }
    except TypeError as error:
        hint = " Save the search's best_estimator_." if hasattr(model, "best_estimator_") else ""
        raise TypeError(f"{path} was not written: {error}.{hint}") from None
    check_is_fitted(model)
    write_archive(Path(path), sections, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `multiway fit` wrote, in this or an earlier release.

    No code in the file is run, and only multiway's public classes and `Pipeline` are built.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        The fitted model. A parameter that is newer than the file has its default. A model of
        `multiway fit --mask` starts with its `preprocessing.Mask`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, is above 16 GB, or needs a newer release.

    Notes
    -----
    A file of `multiway fit` gives the estimator or, with preprocessing, a `Pipeline` that ends in
    it. A mask, or the cutting of recordings, is joined to the first step, which keeps its
    attributes, parameters and keywords: `model.coef_` and `model[0].scale_` work with or without
    `--mask`, though `isinstance` sees a `Pipeline`.

    Examples
    --------
    >>> from multiway import TraceNormRegressor, save
    >>> X = np.random.default_rng(0).normal(size=(40, 3, 4))
    >>> model = TraceNormRegressor().fit(X, X[:, 0, 0])
    >>> save(model, "model.npz")
    >>> np.array_equal(load("model.npz").predict(X), model.predict(X))
    True
    """
    return read_archive(Path(path), _build_model)


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the `metadata` that was given to `save`, without building the model.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    dict
        Empty if none was given. `multiway fit` keeps what it printed under "run", and the
        `reading` of its data set under "reading".

    Examples
    --------
    >>> from multiway import TraceNormRegressor, save
    >>> X = np.random.default_rng(0).normal(size=(40, 3, 4))
    >>> model = TraceNormRegressor().fit(X, X[:, 0, 0])
    >>> save(model, "model.npz", metadata={"subject": "s01"})
    >>> read_metadata("model.npz")
    {'subject': 's01'}
    """
    return read_archive(Path(path), lambda version, section: dict(section("metadata")))


def _build_model(version: int, section: Callable[[str], Any]) -> Any:
    model = section("model")
    check_is_fitted(model)
    if version > 1:
        return model
    # In version 1 the command line kept the axes and the mask beside the model.
    metadata, (steps, last) = section("metadata"), unwrap(model)
    reading = metadata["reading"] if {"run", "reading"} <= set(metadata) else {}
    axes = _axes_of(reading)
    for step in [*steps, last]:
        step.axes_ = None
    [*steps, last][0].axes_ = axes
    return model if reading.get("mask") is None else with_mask(model, reading["mask"], axes)


def _axes_of(reading: Mapping[str, Any]) -> Axes | None:
    """Return what the `reading` of version 1 knew of the axes."""
    shape, names = reading.get("sample_shape") or [], reading.get("ch_names")
    if (space := reading.get("space")) and find_spec("nibabel"):
        return space_axes(space)
    is_recording = reading.get("target") == "events" or reading.get("window") is not None
    sizes = shape[:1] if is_recording else shape
    modes = [k for k, n in enumerate(sizes) if n == len(names or ())]
    if not names or len(modes) != 1:
        return None
    axes = [Axis()] * len(shape)
    axes[modes[0]] = Axis("channel", np.array(names))
    if (window := reading.get("window")) and (sfreq := reading.get("sfreq")) and len(shape) == 2:
        axes[1] = Axis("time", (round(window[0] * sfreq) + np.arange(shape[1])) / sfreq, "s")
    return tuple(axes)
