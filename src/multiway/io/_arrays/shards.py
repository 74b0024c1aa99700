"""A file whose samples the workers of a Dask cluster read and keep."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np
from numpy.typing import NDArray

from multiway._algebra.arrays import Array, row_blocks
from multiway._base.parallel import send
from multiway._data.cluster import ClusterSamples
from multiway._data.samples import added
from multiway.io._arrays.in_place import FileSamples


class FileShards(ClusterSamples):
    """Every worker can open the file, so even the samples' inner products move none of them."""

    def __init__(self, X: FileSamples, client: Any, n_workers: int) -> None:
        shards = [
            dask.array.from_delayed(
                dask.delayed(_read)(X.reopen, rows), (rows.stop - rows.start, *X.shape[1:]), X.dtype
            )
            for rows in X.shards(n_workers)
        ]
        super().__init__(dask.array.concatenate(shards), client)
        self._reopen = X.reopen
        self._slabs = list(row_blocks(X.shape[1], 1, math.ceil(X.shape[1] / n_workers)))

    def kernel(self, centre: Array, roots: Array | None = None) -> NDArray[np.float64]:
        tasks = []
        for slab in self._slabs:
            parts = [
                a if a is None else a.reshape(self.shape[1], -1)[slab].ravel()
                for a in (centre, roots)
            ]
            arguments = send(self._client, parts)
            tasks.append(self._client.submit(_kernel, self._reopen, slab, arguments, pure=False))
        return added(task.result() for task in tasks)


def _read(reopen: Callable[[], FileSamples], rows: slice) -> NDArray[Any]:
    samples = reopen()
    return np.array(samples[rows], dtype=samples.dtype, order="C")


def _kernel(reopen: Callable[[], FileSamples], slab: slice, arguments: list[Array]) -> Array:
    return reopen().slab(slab).kernel(*arguments)
