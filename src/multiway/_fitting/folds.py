"""Splitting samples into folds that part no group and no tie."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from multiway._base.parameters import check_count, is_integer
from multiway._base.types import Indices, Values
from multiway._base.warnings import warn
from multiway._data.columns import to_host
from multiway._fitting.grouping.sets import codes_of, count
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold

_OVERRULE = 'If the samples are unrelated, give groups="none" (--groups none)'

Split = tuple[Indices, Indices]


class Folds(NamedTuple):
    usable: list[Fold]
    n_splits: int


def make_folds(cv: Any, observed: Observations, rows: Indices | None = None) -> Folds:
    """Split the samples that have weight, which are `rows`; the folds number them from 0."""
    rows = np.arange(len(observed.y)) if rows is None else rows
    cv, grouping = 5 if cv is None else cv, observed.info.grouping[rows]
    with warnings.catch_warnings():
        # All the folds are scored together, so none needs to hold every class.
        warnings.filterwarnings("ignore", "The least populated class")
        splits = (_our_splits if is_integer(cv) else _users_splits)(cv, observed, rows)
    if not splits:
        raise ValueError("cv gave no splits. A generator of splits is spent after one use.")

    task, y = observed.task, observed.y[rows]
    untied = [(grouping.untied(train, validation), validation) for train, validation in splits]
    folds = [
        Fold(np.sort(train), validation, index)
        for index, (train, validation) in enumerate(untied)
        if len(train) and len(validation) and not task.lacking(y, [y[train]])
    ]
    if len(folds) < len(splits):
        lacking = task.lacking(y, [y[train] for train, _ in splits])
        if lacking:
            cause = f"the training part has no {lacking}"
            if grouping.groups is not None and grouping.given is None:
                cause += f". {_OVERRULE}"
        elif all(len(train) and len(validation) for train, validation in splits):
            cause = f"too many training samples repeat or overlap held-out ones. {_OVERRULE}"
        else:
            cause = "one part has no samples with weight"
        if not folds:
            raise ValueError(f"No split of cv can be used, because {cause}.")
        warn(f"{len(splits) - len(folds)} of {len(splits)} splits are left out, because {cause}.")
    return Folds(folds, len(splits))


def _users_splits(cv: Any, observed: Observations, rows: Indices) -> list[Split]:
    """The user's splits number all the samples, with or without weight."""
    position = np.full(len(observed.y), -1)
    position[rows] = np.arange(len(rows))
    splits = check_cv(cv).split(observed.X.unwrapped(), observed.y, observed.info.grouping.given)
    placed = ([position[to_host(part)] for part in split] for split in splits)
    return [(train[train >= 0], validation[validation >= 0]) for train, validation in placed]


def _our_splits(cv: Any, observed: Observations, rows: Indices) -> list[Split]:
    task, y, grouping = observed.task, observed.y[rows], observed.info.grouping[rows]
    n_folds, groups = check_count("cv", cv, least=2), grouping.groups
    if groups is not None:
        n_folds = min(n_folds, count(groups))
        if n_folds < 2:
            raise ValueError("groups has one value; holding a group out needs at least two.")
    splitter = task.splitter(n_folds, y, has_groups=groups is not None)
    is_dealt = grouping.is_dealt
    if groups is None and (is_dealt or grouping.ties is not None or grouping.starts is not None):
        strata, plain = codes_of(task.strata(y)), task.as_plain(y)[1]
        # Dealing by the target, and not by the row, treats shuffled targets like the true ones.
        key = plain.reshape(len(y), -1)[:, 0] if is_dealt else grouping.starts
        numbers = _blocks(n_folds, strata, grouping.ties, key, is_dealt=is_dealt)
    else:
        numbers = np.empty(len(y), np.intp)
        for number, (_, validation) in enumerate(splitter.split(y, task.strata(y), groups)):
            numbers[validation] = number
    if task.has_classes:
        numbers = _without_strays(numbers, y)
    held = (numbers == number for number in np.unique(numbers[numbers >= 0]))
    return [(np.flatnonzero(~is_held), np.flatnonzero(is_held)) for is_held in held]


def _blocks(
    n_folds: int, strata: Indices, ties: Indices | None, key: Values | None, *, is_dealt: bool
) -> Indices:
    """Return each sample's fold: a block of each stratum, in the order of the key or the rows.

    A set of ties goes with its first sample. Sets that are dealt take the folds in turn.
    """
    order = np.arange(len(strata)) if key is None else np.argsort(key, kind="stable")
    sets = np.arange(len(strata)) if ties is None else codes_of(ties)
    firsts = order[np.sort(np.unique(sets[order], return_index=True)[1])]
    sizes, numbers = np.bincount(sets), np.empty(len(firsts), np.intp)
    for stratum in np.unique(strata[firsts]):
        members = sets[firsts[strata[firsts] == stratum]]
        middles = (np.cumsum(sizes[members]) - sizes[members] / 2) / sizes[members].sum()
        numbers[members] = np.arange(len(members)) % n_folds if is_dealt else middles * n_folds
    return numbers[sets]


def _without_strays(numbers: Indices, y: Values) -> Indices:
    """Give fold -1, which is never held out, to classes that no other fold could teach.

    That is done only if two classes are left to be scored.
    """
    classes = np.unique(y)
    strays = [label for label in classes if count(numbers[y == label]) == 1]
    return np.where(np.isin(y, strays), -1, numbers) if len(classes) - len(strays) > 1 else numbers
