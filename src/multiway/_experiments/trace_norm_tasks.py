"""The tasks of the trace-norm paper's tables, from its data sets or from their stand-ins."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit

from multiway._base.types import Floats, Indices, Values
from multiway._experiments.trace_norm_models import Split
from multiway.datasets import load_cambridge_gestures
from multiway.datasets._bci_iva import SUBJECTS, load_bci_iva
from multiway.preprocessing import BandCovariances, FrameSampler

_PAIR = (0, 3)
_FRAMES = (5, 10)
_SIZE = 20
_PARTS = 5  # three to train, one to validate and one to test
_WINDOW = (0.5, 3.5)  # seconds after the cue
_STAND_IN_PAIRS = {"left or right fist": (0, 1), "fists or feet": (2, 3)}


class Task(NamedTuple):
    """One column of a table in the paper."""

    name: str
    X: Values
    y: Values
    splits: list[Split]


def find_data(data: Path | None, stand_in: str, originals: str) -> Path:
    """Return the folder of the originals, or the file of the stand-in."""
    if data is not None:
        if not data.exists():
            raise ValueError(f"{data} does not exist. Pass {originals}, or {stand_in}.")
        inside = data / stand_in
        return inside if inside.is_file() else data
    folder = os.environ.get("MULTIWAY_DATA")
    if folder and Path(folder, stand_in).is_file():
        return Path(folder, stand_in)
    raise ValueError(
        f"This experiment needs data. Pass --data with {originals}, or with the stand-in "
        f"{stand_in}; or set MULTIWAY_DATA to a folder that holds {stand_in}."
    )


def gesture_tasks(path: Path, n_splits: int, seed: int) -> Iterator[Task]:
    """Yield the paper's pair of gestures at each length; from a stand-in, all classes too."""
    if path.is_dir():
        for n in _FRAMES:
            data = load_cambridge_gestures(path, n_frames=n, size=_SIZE, classes=_PAIR)
            yield Task(
                f"pair, {n} frames", data.X, data.y, _in_fifths(path, data.y, n_splits, seed)
            )
        return
    clips, y = _read_stand_in(path, "X", "y")
    if clips.ndim != 4 or y.shape != clips.shape[:1] or not np.isin(_PAIR, y).all():
        raise ValueError(
            f"{path} must hold X as (clips, height, width, frames), and one label per clip in y, "
            f"with the classes {_PAIR} among them; it has shapes {clips.shape} and {y.shape}."
        )
    subsets = {"pair": np.isin(y, _PAIR), f"{len(np.unique(y))} classes": np.full(len(y), True)}
    for name, rows in subsets.items():
        splits = _in_fifths(path, y[rows], n_splits, seed)
        for n in _FRAMES:
            X = FrameSampler(n, _SIZE).transform(clips[rows])
            yield Task(f"{name}, {n} frames", X, y[rows], splits)


def eeg_tasks(path: Path, n_splits: int, seed: int) -> Iterator[Task]:
    """Yield each subject of data set IVa; from a stand-in, each pair of movements."""
    if path.is_dir():
        present = [name for name in SUBJECTS if any(path.rglob(f"data_set_IVa_{name}.mat"))]
        # With none present, the loader says what to download.
        for subject in present or SUBJECTS:
            data = load_bci_iva(path, subject)
            splits = _with_fixed_test(data.y, data.test_idx, n_splits, seed)
            yield Task(f"subject {subject}", _covariances(data.X, data.sfreq, 0), data.y, splits)
        return
    epochs, y, runs, sfreq, tmin = _read_stand_in(path, "X", "y", "groups", "sfreq", "tmin")
    if epochs.ndim != 3 or not y.shape == runs.shape == epochs.shape[:1]:
        raise ValueError(
            f"{path} must hold X as (trials, channels, times), and one value per trial in y and "
            f"groups; it has shapes {epochs.shape}, {y.shape} and {runs.shape}."
        )
    for name, pair in _STAND_IN_PAIRS.items():
        rows = np.isin(y, pair)
        ordered = np.unique(runs[rows])
        if len(ordered) < 3 or not np.isin(pair, y).all():
            raise ValueError(f"{path} needs the classes {pair} ({name}) in at least three runs.")
        test = np.flatnonzero(runs[rows] >= ordered[-(len(ordered) // 3)])
        X = _covariances(epochs[rows], sfreq.item(), tmin.item())
        yield Task(name, X, y[rows], _with_fixed_test(y[rows], test, n_splits, seed))


def _read_stand_in(file: Path, *names: str) -> list[Values]:
    """Return the named arrays of an .npz file."""
    if not zipfile.is_zipfile(file):
        raise ValueError(f"{file} is not an .npz file. For the original data, pass their folder.")
    with np.load(file) as arrays:
        missing = [name for name in names if name not in arrays]
        if missing:
            raise ValueError(f"{file} lacks {', '.join(missing)}; it needs {', '.join(names)}.")
        return [arrays[name] for name in names]


def _covariances(epochs: Values, sfreq: float, tmin: float) -> Floats:
    window = [second - tmin for second in _WINDOW]
    return np.asarray(BandCovariances(sfreq, window=window).fit(epochs).transform(epochs))


def _with_fixed_test(y: Values, test: Indices, n_splits: int, seed: int) -> list[Split]:
    rest = np.setdiff1d(np.arange(len(y)), test)
    splitter = StratifiedShuffleSplit(n_splits, test_size=0.2, random_state=seed)
    return [Split(rest[a], rest[b], test) for a, b in splitter.split(rest, y[rest])]


def _in_fifths(path: Path, y: Values, n_splits: int, seed: int) -> list[Split]:
    classes = [np.flatnonzero(y == label) for label in np.unique(y)]
    fewest = min(map(len, classes))
    if fewest < _PARTS:
        raise ValueError(f"{path} has a class of {fewest} clips; each needs at least {_PARTS}.")
    rng, splits = np.random.default_rng(seed), []
    for _ in range(n_splits):
        parts = [
            np.split(rng.permutation(rows), len(rows) - len(rows) // _PARTS * np.array([2, 1]))
            for rows in classes
        ]
        splits.append(Split(*map(np.concatenate, zip(*parts, strict=True))))
    return splits
