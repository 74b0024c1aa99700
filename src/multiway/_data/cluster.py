"""Samples in a Dask array, whose shards stay on the workers of a cluster."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import distributed
import numpy as np

from multiway._algebra.arrays import Array
from multiway._base.parallel import submit
from multiway._base.types import Values
from multiway._data.samples import RowWork, Samples, SumWork, added, joined, unmasked


class ClusterSamples(Samples):
    """Each product is one task for each worker, on the shards that it holds.

    Arguments go inside the tasks, and are never scattered: the scheduler can then repeat any task,
    and rebuild its shards, when a worker is lost.
    """

    def __init__(self, array: Any, client: Any) -> None:
        self.shape, self.dtype = tuple(array.shape), array.dtype
        self._client = client
        self._array = client.persist(array.rechunk(dict.fromkeys(range(1, array.ndim), -1)))
        futures = {future.key[1]: future for future in distributed.futures_of(self._array)}
        ends = np.cumsum(self._array.chunks[0])
        self._shards = [
            (futures[index], slice(end - length, end))
            for index, (length, end) in enumerate(zip(self._array.chunks[0], ends, strict=True))
            if length
        ]
        # This waits for the shards, and raises what went wrong with the first that failed.
        for check in [client.submit(_check, shard, rows.start) for shard, rows in self._shards]:
            check.result()

    def collect(self, work: RowWork, *arguments: Array) -> list[Values]:
        groups = self._groups()
        tasks = [self._submit(_collect, group, work, arguments) for group in groups.items()]
        results = {
            index: result
            for indices, parts in zip(groups.values(), self._client.gather(tasks), strict=True)
            for index, result in zip(indices, parts, strict=True)
        }
        return joined([results[index] for index in range(len(self._shards))])

    def total(self, work: SumWork, values: Array, *arguments: Array) -> Values:
        tasks = [
            self._submit(
                _total, group, work, [values[..., self._shards[i][1]] for i in group[1]], arguments
            )
            for group in self._groups().items()
        ]
        return added(iter(self._client.gather(tasks)))

    def read(self, rows: slice) -> Values:
        return np.asarray(self._client.compute(self._array[rows]).result())

    def _groups(self) -> dict[str | int, list[int]]:
        """Return each worker's shards. One that is being rebuilt is alone, under its number."""
        holders = self._client.who_has([future for future, _ in self._shards])
        groups: dict[str | int, list[int]] = defaultdict(list)
        for index, (future, _) in enumerate(self._shards):
            groups[min(holders.get(future.key) or [index])].append(index)
        return groups

    def _submit(self, task: Any, group: tuple[str | int, list[int]], *arguments: Any) -> Any:
        worker, indices = group
        place = {"workers": worker, "allow_other_workers": True} if isinstance(worker, str) else {}
        shards = [self._shards[index][0] for index in indices]
        return submit(self._client, task, shards, *arguments, **place)


def _check(shard: Values, first_row: int) -> None:
    unmasked(shard, first_row)


def _collect(shards: list[Array], work: RowWork, arguments: Sequence[Array]) -> list[list[Array]]:
    return [work(_panel(shard), *arguments) for shard in shards]


def _total(
    shards: list[Array], work: SumWork, values: list[Array], arguments: Sequence[Array]
) -> Array:
    pairs = zip(shards, values, strict=True)
    return added(work(_panel(shard), part, *arguments) for shard, part in pairs)


def _panel(shard: Array) -> Array:
    return np.asarray(shard).reshape(len(shard), -1)
