"""Where the work is done: the device, a Dask cluster, and X in memory, on disk or on workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from multiway._base import memory
from multiway._base.extras import require
from multiway._data.device import check_device
from multiway._data.samples import Samples
from multiway.io._arrays.in_place import FileSamples
from multiway.io._arrays.samples import LoadedSamples

if TYPE_CHECKING:
    from distributed import Client

_WAIT_SECONDS = 10.0


@contextmanager
def connected(device: str | None, scheduler: str | None) -> Iterator[Client | None]:
    """Check both before any long work, and yield the Dask client if there is a scheduler."""
    if scheduler is not None and device not in (None, "cpu"):
        raise ValueError("--device fits on this machine and --scheduler on others; give one.")
    check_device(device, name="--device")
    if scheduler is None:
        yield None
        return
    with _connect(scheduler) as client:
        from distributed import KilledWorker

        _check_workers(client, scheduler)
        try:
            yield client
        except KilledWorker:
            raise OSError(
                f"The workers of {scheduler} keep dying, most likely for lack of memory; "
                "see their logs. Give them more, or add workers."
            ) from None


def place(
    samples: LoadedSamples, client: Client | None = None, *, loaded_for: str | None = None
) -> LoadedSamples:
    """Move samples from their file to memory, if a step needs that, or else to any workers."""
    if not samples.in_place:
        return samples
    X: FileSamples = samples.X
    notes = [f"X is read in place, in blocks, as {X.dtype}."]
    if loaded_for is not None:
        memory.require(
            X.size * X.dtype.itemsize,
            f"{loaded_for} cannot read X in blocks, and loading {X.path.name}",
            "Transform the samples in parts with multiway.preprocessing, and save the result.",
        )
        samples = replace(samples, X=np.array(X))
        notes = [f"X is loaded into memory, for {loaded_for}."]
    elif client is not None:
        n_workers = len(client.nthreads())
        samples = replace(samples, X=_shard(X, client, n_workers))
        notes = [f"X is read in place by {n_workers} Dask worker(s), which keep it as {X.dtype}."]
    elif X.slowness:
        notes.append(f"{X.slowness}, which slows each pass; if X fits, --in-memory is faster.")
    return replace(samples, how=(*samples.how, *notes))


def _connect(address: str) -> Client:
    require("dask.array", "dask", "--scheduler")
    try:
        return require("distributed", "dask", "--scheduler").Client(address, timeout=_WAIT_SECONDS)
    except (OSError, ValueError) as error:
        raise OSError(
            f"--scheduler {address}: no Dask scheduler answers there ({error}). Start one with "
            "`dask scheduler`, and give the address that it prints, such as tcp://HOST:8786."
        ) from None


def _check_workers(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError:
        raise OSError(
            f"--scheduler {address} has no workers. Start some with `dask worker {address}`."
        ) from None
    # A lambda is pickled with its code, so it runs on a worker that lacks this module too.
    lacking = _failing(client, lambda: find_spec("multiway") is not None)
    if lacking:
        raise ImportError(f"The worker {lacking} does not have multiway; install it on each.")


def _shard(X: FileSamples, client: Client, n_workers: int) -> Samples:
    from multiway.io._arrays.shards import FileShards

    lacking = _failing(client, X.path.exists)
    if lacking:
        raise ValueError(
            f"The worker {lacking} does not have {X.path}. Workers read a large X themselves, so "
            "put it where all find it under that path, or send it to each with --in-memory."
        )
    return FileShards(X, client, n_workers)


def _failing(client: Client, check: Callable[[], bool]) -> str | None:
    """Return a worker on which the check fails."""
    return next((worker for worker, passed in client.run(check).items() if not passed), None)
