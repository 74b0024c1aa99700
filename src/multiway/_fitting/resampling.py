"""Folds, and the one runner that fits and scores anything on them."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from multiway._base.parallel import run_tasks, sent_once
from multiway._base.parameters import check_count, is_integer
from multiway._base.progress import Progress
from multiway._base.types import Floats, Indices, Shape, Values
from multiway._base.warnings import warn
from multiway._data.columns import to_host
from multiway._data.samples import Samples
from multiway._fitting.observations import Observations


@dataclass(frozen=True)
class Fold:
    """One split that can be fitted and scored."""

    train: Indices
    validation: Indices
    index: int = 0
    """Its place among all the splitter's splits."""
    X: Samples | None = None
    """All the samples, if this fold has preprocessed them in its own way."""
    y: Values | None = None
    """All the targets, if this fold has permuted them."""

    def weights(self, weights: Floats) -> Floats:
        """Return every sample's training weight, which is zero outside the training part."""
        return weights * np.bincount(self.train, minlength=len(weights))


class Folds(NamedTuple):
    usable: list[Fold]
    n_splits: int


class Predicted(NamedTuple):
    """What a model says of a fold's validation samples."""

    values: Values
    probabilities: Floats | None
    decisions: Floats | None


@dataclass(frozen=True)
class Trial:
    """One candidate on one fold. A higher score is better."""

    score: float
    shortfall: float = 0.0
    """The solver's last gap, as a share of the objective."""
    converged: bool = True
    seconds: float = 0.0
    ranks: Shape | None = None
    warnings: Sequence[Warning] = ()
    predicted: Predicted | None = None
    z: Floats | None = None
    """The held-out linear predictor, if prediction intervals need it."""


class Sweep(Protocol):
    """Candidates that are fitted in order, so that each can start from the last."""

    def __len__(self) -> int:
        """Return the number of candidates."""

    def trials(self, folds: Sequence[Fold]) -> Iterable[list[Trial]]:
        """Yield, for each candidate, its trial on each of these folds."""


def resample(
    sweeps: Sequence[Sweep],
    folds: Iterable[Fold],
    *,
    batch_size: int = 1,
    n_jobs: int | None = 1,
    portable: bool = True,
    take_part: bool = False,
    progress: Progress | None = None,
) -> list[list[Trial]]:
    """Return a row for each candidate of each sweep, with its trial on each fold.

    A task is one sweep on one batch of folds. Folds are drawn only as tasks need them. Sweeps that
    are not `portable` stay in this process; `take_part` is as in `run_tasks`.
    """

    def tasks() -> Iterator[tuple[int, object]]:
        remaining = iter(folds)
        while batch := list(itertools.islice(remaining, batch_size)):
            is_heavy = portable and n_jobs != 1 and batch[0].X is not None
            given = sent_once(batch) if is_heavy else batch
            yield from ((index, given) for index in range(len(sweeps)))

    progress, n_done = progress or Progress(0, "", show=False), 0
    rows: list[list[list[Trial]]] = [[[] for _ in range(len(sweep))] for sweep in sweeps]
    done = run_tasks(
        _run, (sweeps, progress), tasks(), n_jobs=n_jobs, portable=portable, take_part=take_part
    )
    for own, block in zip(itertools.cycle(rows), done):
        for row, trials in zip(own, block, strict=True):
            row += trials
            n_done += len(trials)
        progress.reach(n_done)
    return [row for own in rows for row in own]


def _run(
    shared: tuple[Sequence[Sweep], Progress], index: int, folds: list[Fold]
) -> list[list[Trial]]:
    sweeps, progress = shared
    block = []
    for trials in sweeps[index].trials(folds):
        block.append(trials)
        progress.advance(len(trials))
    return block


def scores_of(rows: Sequence[Sequence[Trial]]) -> Floats:
    """Return the scores of `resample`, as `(n_candidates, n_folds)`."""
    return np.array([[trial.score for trial in row] for row in rows], dtype=np.float64)


def make_folds(cv: Any, observed: Observations, rows: Indices | None = None) -> Folds:
    """Split the samples that have weight, which are `rows`; the folds number them from 0."""
    n_samples = len(observed.y)
    rows = np.arange(n_samples) if rows is None else rows
    y, groups, cv = observed.y[rows], observed.groups, 5 if cv is None else cv
    with warnings.catch_warnings():
        # `_warn_of_small_classes` says this too, and names the class.
        warnings.filterwarnings("ignore", "The least populated class")
        if is_integer(cv):
            groups = None if groups is None else groups[rows]
            splits = list(_splitter(cv, y, groups, observed.has_classes).split(y, y, groups))
            place = np.arange(len(rows))
        else:
            if observed.has_classes and isinstance(cv, (StratifiedKFold, StratifiedGroupKFold)):
                _warn_of_small_classes(y, cv.n_splits)
            splitter = check_cv(cv, observed.y, classifier=observed.has_classes)
            splits = list(splitter.split(observed.X.unwrapped(), observed.y, groups))
            place = np.full(n_samples, -1)
            place[rows] = np.arange(len(rows))
    if not splits:
        raise ValueError("cv gave no splits. A generator of splits is spent after one use.")

    folds, absent = [], set()
    for index, split in enumerate(splits):
        train, validation = (part[part >= 0] for part in (place[to_host(given)] for given in split))
        missing = set(np.setdiff1d(y, y[train]).tolist()) if observed.has_classes else set()
        absent |= missing
        if len(train) and len(validation) and not missing:
            folds.append(Fold(np.sort(train), validation, index))
    if len(folds) < len(splits):
        cause = "one part has no samples with weight"
        if absent:
            cause = f"the training part has no sample of class {_names(sorted(absent))}"
        if not folds:
            raise ValueError(f"No split of cv can be used, because {cause}.")
        warn(f"{len(splits) - len(folds)} of {len(splits)} splits are left out, because {cause}.")
    return Folds(folds, len(splits))


def _splitter(cv: object, y: Values, groups: Values | None, has_classes: bool) -> Any:
    n_folds = check_count("cv", cv, least=2)
    if groups is not None:
        n_groups = len(np.unique(groups))
        if n_groups < 2:
            raise ValueError("groups has one value; holding a group out needs at least two.")
        n_folds = min(n_folds, n_groups)
    if not has_classes:
        return KFold(n_folds) if groups is None else GroupKFold(n_folds)
    _warn_of_small_classes(y, n_folds)
    n_folds = max(2, min(n_folds, int(np.unique(y, return_counts=True)[1].max())))
    return StratifiedKFold(n_folds) if groups is None else StratifiedGroupKFold(n_folds)


def _warn_of_small_classes(y: Values, n_folds: int) -> None:
    labels, counts = np.unique(y, return_counts=True)
    if counts.min() < n_folds:
        warn(
            f"Class {_names(labels[counts < n_folds].tolist())} has fewer members than the "
            f"{n_folds} folds (as few as {counts.min()}), so some folds cannot validate it."
        )


def _names(labels: Sequence[object]) -> str:
    more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
    return ", ".join(map(repr, labels[:5])) + more
