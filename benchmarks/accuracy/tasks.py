"""The tasks: samples, outer folds and features, which every model gets alike."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn.datasets import load_digits
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedStratifiedKFold,
    StratifiedShuffleSplit,
    train_test_split,
)

from benchmarks import problems
from benchmarks.problems import read
from multiway.preprocessing import BandCovariances, TangentSpace


@dataclass(frozen=True)
class Task:
    X: np.ndarray
    y: np.ndarray
    splits: list
    groups: np.ndarray | None = None
    is_regression: bool = False
    are_covariances: bool = False
    tangent: bool = False

    def features(self, train):
        """Return all the samples, mapped by what the training part alone has taught."""
        return TangentSpace().fit(self.X[train]).transform(self.X) if self.tangent else self.X


def _split(splitter, X, y, groups=None, **options):
    return Task(X.astype(float), y, list(splitter.split(X, y, groups)), groups, **options)


def _shuffled(repeats):
    return RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0)


def _small(X, y, n_train):
    n_test = min(1000, len(y) - n_train)
    return _split(
        StratifiedShuffleSplit(4, train_size=n_train, test_size=n_test, random_state=0), X, y
    )


def motor(classes, *, tangent, **bands):
    data = read("eeg_motor")
    kept = np.isin(data["y"], classes)
    # Epochs start 0.5 s before the cue.
    X = BandCovariances(160.0, window=(1.0, 3.5), **bands).fit_transform(data["X"][kept])
    y, runs = data["y"][kept], data["groups"][kept]
    # Runs 3 and 4 have one pair of classes, 5 and 6 the other, and so on.
    runs = (runs - 3) // 4 * 2 + (runs - 3) % 2
    return _split(GroupKFold(6), X, y, runs, are_covariances=True, tangent=tangent)


def bci(*, tangent):
    data = read("eeg_bci2a")
    days = data["train_idx"], data["test_idx"]
    return Task(data["X"], data["y"], [days, days[::-1]], are_covariances=True, tangent=tangent)


def alcohol():
    data = read("eeg_alcohol")
    return _split(_shuffled(2), data["X"], data["y"])


def fmri(classes):
    data = read("fmri_haxby")
    X, runs, kept = data["X"].astype(float), data["groups"], np.isin(data["y"], classes)
    for run in np.unique(runs):
        X[runs == run] -= X[runs == run].mean(axis=0)
    return _split(GroupKFold(4), (X * data["mask"])[kept], data["y"][kept], runs[kept])


def finer_gestures():
    data = read("gestures")
    X = data["X"].reshape(-1, 32, 2, 32, 2, 8, 2).mean(axis=(2, 4, 6))
    return _split(_shuffled(1), X, data["y"])


def gestures(*, by_light):
    data = read("gestures_small")
    if by_light:
        return _split(GroupKFold(5), data["X"], data["y"], data["groups"])
    return _split(_shuffled(1), data["X"], data["y"])


def sugar(column, *, shuffle=False):
    data = read("sugar")
    folds = KFold(5, shuffle=shuffle, random_state=0 if shuffle else None)
    return _split(folds, data["X"], data["Y"][:, column], is_regression=True)


def gait():
    folder = Path(os.environ["MULTIWAY_DATA"], "files")
    files = [loadmat(folder / f"USF17{name}.mat") for name in ("Gal", "PrbA")]
    X = np.concatenate([np.moveaxis(file["fea3D"], -1, 0) for file in files]).astype(float)
    y = np.concatenate([file["gnd"].ravel() for file in files])
    return Task(X, y, [np.split(np.arange(len(y)), [len(files[0]["gnd"])])])


def mnist(n_train):
    digits = problems.mnist()
    return _small(digits.X, digits.y, n_train)


def digits(n_train):
    data = load_digits()
    return _small(data.images, data.target, n_train)


def pines(n_train):
    patches = problems.pines()
    return _small(patches.X, patches.y, n_train)


def serology():
    from tensorly.datasets import load_covid19_serology

    data = load_covid19_serology()
    outcome = np.asarray(data.ticks[0], dtype=str)
    kept = np.isin(outcome, ["Deceased", "Moderate", "Severe"])
    return _split(_shuffled(1), np.asarray(data.tensor)[kept], outcome[kept])


def field(name, n_draws=3):
    """Some draws, each training on two thirds of the samples or groups, but on at most 200."""
    data = read(f"fields/{name}")
    y, groups = data["y"], data.get("groups")
    is_regression = y.dtype.kind == "f"

    def draw(seed):
        rng, everything = np.random.default_rng(seed), np.arange(len(y))

        def some(rows, count):
            if count >= len(rows):
                return rows
            strata = None if is_regression else y[rows]
            parts = train_test_split(rows, train_size=count, stratify=strata, random_state=seed)
            return np.sort(parts[0])

        if groups is None:
            train = some(everything, min(200, 2 * len(y) // 3))
            test = np.setdiff1d(everything, train)
        else:
            names = rng.permutation(np.unique(groups))
            inside = np.isin(groups, names[: 2 * len(names) // 3])
            train, test = some(everything[inside], 200), everything[~inside]
        return train, np.sort(rng.permutation(test)[:600])

    return Task(data["X"].astype(float), y, list(map(draw, range(n_draws))), groups, is_regression)


FIELDS = {
    name: partial(field, name)
    for name in (
        *("beijing_pm25", "chest_xray", "coil20", "dna_splice", "ecg_two_lead"),
        *("eeg_finger_movements", "hcp_connectome", "hydraulic_rig", "kinect_actions"),
        *("knee_muscle_forces", "racket_sports", "smellnet_enose", "spikes_steinmetz"),
        *("spoken_digits", "sst_enso"),
    )
}
"""The default model was designed on other draws of these, with seeds from 100."""

DESIGN = {
    "fists/feet": partial(motor, (2, 3), tangent=False),
    "fists/feet, tangent": partial(motor, (2, 3), tangent=True),
    "left/right": partial(motor, (0, 1), tangent=False),
    "left/right, tangent": partial(motor, (0, 1), tangent=True),
    "left/right, one band": partial(motor, (0, 1), tangent=True, bands=[(7, 30)]),
    "BCI 2a, tangent": partial(bci, tangent=True),
    "alcohol": alcohol,
    "fMRI face/house": partial(fmri, (1, 2)),
    "fMRI cat/chair/shoe": partial(fmri, (3, 4, 8)),
    "gestures": partial(gestures, by_light=False),
    "gestures, new light": partial(gestures, by_light=True),
    "sugar ash": partial(sugar, 1),
    "sugar colour": partial(sugar, 0),
    "gait": gait,
    "MNIST 100": partial(mnist, 100),
    "digits 100": partial(digits, 100),
}
"""The default model was designed with these in view."""

UNSEEN = {
    "four movements, tangent": partial(motor, (0, 1, 2, 3), tangent=True),
    "BCI 2a": partial(bci, tangent=False),
    "fMRI bottle/scissors": partial(fmri, (5, 7)),
    "gestures, finer": finer_gestures,
    "sugar ash, shuffled": partial(sugar, 1, shuffle=True),
    "MNIST 300": partial(mnist, 300),
    "Indian Pines 200": partial(pines, 200),
    "serology": serology,
}
"""These were only run after that."""
