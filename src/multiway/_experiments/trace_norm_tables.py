"""Tables 1 and 2 of the trace-norm paper: test errors on gestures and EEG, or on stand-ins."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import t as student
from sklearn.model_selection import PredefinedSplit, StratifiedShuffleSplit

from multiway._base.types import Floats, Indices, Values
from multiway._evaluation.baselines import FlatLogistic
from multiway._experiments import trace_norm_models as models
from multiway._experiments.base import Options, Outcome, run_repeats
from multiway._experiments.trace_norm_models import Split
from multiway.datasets import load_cambridge_gestures
from multiway.datasets._bci_iva import SUBJECTS, load_bci_iva
from multiway.preprocessing import BandCovariances, FrameSampler, TensorScaler

# The numbers of splits and of alphas.
_QUICK, _FULL = (2, 8), (10, 20)
_EPS = 1e-3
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


def gestures(options: Options) -> Outcome:
    """Table 1, on the Cambridge frame folders or on the stand-in `gestures.npz`."""
    path = _locate(options.data, "gestures.npz", "the folder that holds Cambridge's Set1 to Set5")
    n_splits, n_alphas = _FULL if options.full else _QUICK
    title = "Trace norms, Table 1: gestures"
    notes = [
        "The pair is a flat against a spread hand, moving left. Frames are grey and 20 x 20, and "
        "each entry is standardised on the training set.",
        f"{n_splits} random splits, 60/20/20% of each class.",
    ]
    if not path.is_dir():
        title += " (stand-in data)"
        notes.insert(
            0,
            f"Stand-in: {path.name} is not the paper's 200 clips, so errors are not comparable "
            "with its table. The task with all classes is an addition.",
        )
    tasks = list(_gesture_tasks(path, n_splits, options.seed))
    return _table(title, tasks, n_alphas, options, notes, per_entry=True)


def eeg(options: Options) -> Outcome:
    """Table 2, on BCI Competition III IVa or on the stand-in `eeg_motor.npz`."""
    path = _locate(
        options.data, "eeg_motor.npz", "the folder of BCI Competition III IVa's .mat files"
    )
    n_splits, n_alphas = _FULL if options.full else _QUICK
    title = "Trace norms, Table 2: EEG"
    notes = [
        "Samples are covariances in five bands from 7 to 18 Hz, over 0.5 to 3.5 s after the cue, "
        "centred and divided by one number. The averaged matrix is their mean over the bands.",
        f"The test trials are fixed; the others are split 80/20 at random {n_splits} times. "
        "The paper tries 100 values of lambda from 0.01 to 500.",
    ]
    if not path.is_dir():
        title += " (stand-in data)"
        notes.insert(
            0,
            f"Stand-in: {path.name} is not data set IVa, so errors are not comparable with the "
            "paper's table. All its channels are used, and the last third of a task's runs tests.",
        )
    tasks = list(_eeg_tasks(path, n_splits, options.seed))
    return _table(title, tasks, n_alphas, options, notes, averaged=True)


def _score_split(
    X: Values,
    y: Values,
    split: Split,
    n_alphas: int,
    per_entry: bool = False,
    averaged: bool = False,
) -> dict[str, models.Score]:
    """Score every model. `averaged` adds the trace norm of the mean over mode 0."""
    X = TensorScaler(per_entry=per_entry).fit(X[split.train]).transform(X)
    predefined = PredefinedSplit([-1] * len(split.train) + [0] * len(split.validation))
    tuning: dict[str, Any] = {"cv": predefined, "scoring": _accuracy_then_likelihood}
    search = partial(models.ClassifierSearch, n_alphas, eps=_EPS, **tuning)
    scores = models.score_norms(search, X, y, split)
    if averaged:
        scores[models.AVERAGED] = models.score(search(norm=0), X.mean(axis=1), y, split)
    scores[models.LOGISTIC] = models.score(FlatLogistic(**tuning), X, y, split)
    return scores


def _accuracy_then_likelihood(model: Any, X: Values, y: Values) -> float:
    """Return the accuracy, and just enough of the log-likelihood to break its many ties."""
    probabilities, truth = model.predict_proba(X), np.searchsorted(model.classes_, y)
    likelihoods = np.maximum(probabilities[np.arange(len(y)), truth], 1e-300)
    return float(np.mean(probabilities.argmax(axis=1) == truth) + 1e-6 * np.log(likelihoods).mean())


def _table(
    title: str, tasks: list[Task], n_alphas: int, options: Options, notes: list[str], **how: Any
) -> Outcome:
    """Score every model on every split of every task."""
    jobs = [(task.X, task.y, split, n_alphas) for task in tasks for split in task.splits]
    results = iter(run_repeats(partial(_score_split, **how), jobs, "Splits", options))
    figure = Figure(figsize=(max(7.5, 1.5 + 2.3 * len(tasks)), 3.8), layout="constrained")
    figure.suptitle(title, fontsize="medium")
    panels = figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0]
    rows = []
    for ax, task in zip(panels, tasks, strict=True):
        splits = [next(results) for _ in task.splits]
        scores = {model: [split[model] for split in splits] for model in splits[0]}
        errors = {model: np.array([s.error for s in scores[model]]) for model in scores}
        best = min(errors.values(), key=np.mean)
        rows += [
            {
                "task": task.name,
                "model": model,
                "error": float(errors[model].mean()),
                "sd": float(errors[model].std(ddof=1)),
                "like best": "no" if _is_worse(errors[model] - best) else "yes",
                "ranks": _median_ranks(scores[model]),
                "seconds": float(np.mean([score.seconds for score in scores[model]])),
            }
            for model in scores
        ]
        _draw(ax, task, errors)
    panels[0].invert_yaxis()
    shared = (
        f"Trace norms are fitted to the training set at {n_alphas} alphas, from alpha_max down to "
        f"{_EPS:g} of it; the flat model is that of `multiway compare`. The validation error "
        "chooses a penalty, with ties broken by log-loss.",
        "'like best': a paired t-test at 0.05 does not tell the model from the best. The splits "
        "overlap, so it finds differences too readily. Ranks are medians; seconds are CPU time "
        "per split. The figure shows means and standard deviations, and chance as a dashed line.",
        models.MODES_NOTE,
    )
    return Outcome(title, rows, figure, (*notes, *shared))


def _is_worse(differences: Floats) -> bool:
    n = len(differences)
    margin = student.ppf(0.975, n - 1) * differences.std(ddof=1) / np.sqrt(n)
    return bool(differences.mean() > margin)


def _median_ranks(scores: list[models.Score]) -> str:
    medians = np.median([score.ranks for score in scores], axis=0)
    return ", ".join(f"{rank:g}" for rank in medians)


def _draw(ax: Axes, task: Task, errors: dict[str, Floats]) -> None:
    for place, (model, values) in enumerate(errors.items()):
        colour = models.COLOURS[model]
        ax.errorbar(values.mean(), place, xerr=values.std(ddof=1), fmt="o", color=colour)
    ax.axvline(1 - 1 / len(np.unique(task.y)), color="0.7", linestyle="--", linewidth=1)
    ax.set_yticks(range(len(errors)), list(errors))
    ax.set_xlim(left=0)
    ax.set_xlabel("test error")
    ax.set_title(f"{task.name}\nsplit {task.splits[0]}", fontsize="medium")


def _locate(data: Path | None, stand_in: str, originals: str) -> Path:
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


def _gesture_tasks(path: Path, n_splits: int, seed: int) -> Iterator[Task]:
    """Yield the paper's pair of gestures at each length; from a stand-in, all classes too."""
    if path.is_dir():
        for n in _FRAMES:
            data = load_cambridge_gestures(path, n_frames=n, size=_SIZE, classes=_PAIR)
            splits = _in_fifths(path, data.y, n_splits, seed)
            yield Task(f"pair, {n} frames", data.X, data.y, splits)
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


def _eeg_tasks(path: Path, n_splits: int, seed: int) -> Iterator[Task]:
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
