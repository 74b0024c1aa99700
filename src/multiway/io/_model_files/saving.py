"""Saving and loading fitted models, without pickle."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from multiway.io._model_files import migration
from multiway.io._model_files.archive import open_archive, write_archive
from multiway.io._model_files.values import Encoder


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
    ValueError
        If `path` is a file of data, such as an `.npz` file that is no model.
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
    with open_archive(Path(path)) as archive:
        return migration.current_model(archive)


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the `metadata` that was given to `save`, without building the model.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    dict
        Empty if none was given. `multiway fit` keeps what it printed under "run", and the
        `reading` of its data set under "reading", and an `inspection.OverlapDetector` under
        "overlap". An older file's "run" has today's names for its models and scores, but may lack
        keys or describe the model in other ones.

    Examples
    --------
    >>> from multiway import TraceNormRegressor, save
    >>> X = np.random.default_rng(0).normal(size=(40, 3, 4))
    >>> model = TraceNormRegressor().fit(X, X[:, 0, 0])
    >>> save(model, "model.npz", metadata={"subject": "s01"})
    >>> read_metadata("model.npz")
    {'subject': 's01'}
    """
    with open_archive(Path(path)) as archive:
        return migration.current_metadata(archive)
