"""Samples in a PyTorch or CuPy array, and how others get there."""

from __future__ import annotations

import math
import re
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import array_api_compat
import numpy as np

from multiway._algebra.arrays import Array, asarray_like, namespace, row_blocks, to_numpy
from multiway._base import memory
from multiway._base.types import Device, Indices, Values
from multiway._data import blocks
from multiway._data.local import ArraySamples
from multiway._data.samples import RowWork, Samples, SumWork

_FIRST_CALL = threading.Lock()


class DeviceSamples(Samples):
    """An array of another library than NumPy, which does the work on its own device."""

    def __init__(self, array: Array) -> None:
        xp = namespace(array)
        if xp.isdtype(array.dtype, "complex floating"):
            raise ValueError("Complex data not supported: X must hold real numbers.")
        if array_api_compat.is_torch_array(array):
            with _FIRST_CALL:
                _load_linear_algebra(array.device)
        self.array = self.device_array = array.detach() if hasattr(array, "detach") else array
        self.shape = tuple(array.shape)
        self.dtype = np.dtype(np.float32 if array.dtype == xp.float32 else np.float64)

    def collect(self, work: RowWork, *arguments: Array) -> list[Values]:
        return [to_numpy(result) for result in self._run(work, *arguments)]

    def total(self, work: SumWork, values: Array, *arguments: Array) -> Values:
        total: Values = to_numpy(self._run(work, values, *arguments))
        return total

    @memory.explains_device_shortage
    def read(self, rows: slice) -> Values:
        return to_numpy(self.array[rows, ...]).astype(self.dtype)

    @memory.explains_device_shortage
    def take(self, rows: Indices) -> Samples:
        chosen = namespace(self.array).take(self.array, asarray_like(rows, self.array), axis=0)
        return DeviceSamples(chosen).labelled(self.labelling.take(rows))

    def for_numpy(self) -> Samples:
        return ArraySamples(self.loaded()).labelled(self.labelling)

    def free_bytes(self) -> float:
        return free_bytes(self.array)

    @memory.explains_device_shortage
    def _run(self, work: Callable[..., Any], *arguments: Array) -> Any:
        panel = namespace(self.array).reshape(self.array, (len(self), -1))
        return work(panel, *(asarray_like(argument, panel) for argument in arguments))


@cache
def _load_linear_algebra(device: object) -> None:
    """Make PyTorch's first call of `linalg`, which fails if two threads make it at once."""
    import torch

    torch.linalg.inv(torch.eye(1, device=device))


def lacks_float64(array: Any) -> bool:
    """Tell whether an array is on Apple's MPS, so that the host must do its work."""
    return bool(array_api_compat.is_torch_array(array) and array.device.type == "mps")


def device_name(device: Device) -> str | None:
    """Return the name of a `torch.device`, and anything else as it is."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(device, torch.device):
        return "cpu" if device.type == "cpu" else str(device)
    return device


def check_device(device: object, name: str = "device") -> Any:
    """Return None, "cpu" or a PyTorch device that exists. `name` is the parameter or the flag."""
    if device is None or device == "cpu":
        return device
    is_flag = name.startswith("-")
    given = f"{name} {device}" if is_flag else f"{name}={device!r}"
    if isinstance(device, str) and re.fullmatch(r"mps(:\d+)?", device):
        raise ValueError(
            f"{given} cannot be used: Apple's MPS has no float64, which the solvers need. "
            f"Leave {name} out for the CPU."
        )
    if not isinstance(device, str) or not re.fullmatch(r"cuda(:\d+)?", device):
        options = "'cpu', 'cuda' or 'cuda:N'" if is_flag else "None, 'cpu', 'cuda' or 'cuda:N'"
        raise ValueError(f"{name} must be {options}; got {device!r}.")
    try:
        import torch
    except ImportError as error:
        raise ImportError(f'{given} needs PyTorch: pip install "multiway[gpu]"') from error
    chosen, count = torch.device(device), torch.cuda.device_count()
    if (chosen.index or 0) >= count:
        cause = f"PyTorch finds {count or 'no'} CUDA GPU{'s' if count > 1 else ''}"
        if not torch.backends.cuda.is_built():
            cause = f"this PyTorch ({torch.__version__}) was built without CUDA"
        raise ValueError(f"{given} cannot be used: {cause}. Leave {name} out for the CPU.")
    return chosen


def placed(X: Samples, name: str | None, working_bytes: float) -> Samples:
    """Put samples on the named device, if it has `working_bytes` to spare beside them."""
    device = check_device(name)
    if device is None:
        return X
    if device == "cpu":
        return X if X.device_array is None else X.for_numpy()
    index = _gpu_index(X.device_array)
    if index is not None and device.index in (None, index):
        return X
    import torch

    exact = np.dtype(np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)
    memory.require(
        X.size * exact.itemsize + working_bytes,
        f"Fitting X of shape {X.shape} on {device}",
        "Without device, it is read in blocks.",
        partial(_free_cuda_bytes, device),
    )
    if index is not None and array_api_compat.is_torch_array(X.device_array):
        return DeviceSamples(torch.asarray(X.device_array, device=device))
    array = torch.empty(X.shape, dtype=getattr(torch, exact.name), device=device)
    for rows in row_blocks(len(X), math.prod(X.shape[1:]), blocks.PANEL):
        array[rows] = torch.from_numpy(np.array(X[rows], dtype=exact, order="C"))
    return DeviceSamples(array)


def free_bytes(array: Any) -> float:
    """Return the memory that is left where an array lies."""
    if _gpu_index(array) is None:
        return memory.available()
    if array_api_compat.is_torch_array(array):
        return _free_cuda_bytes(array.device)
    import cupy

    return float(array.device.mem_info[0] + cupy.get_default_memory_pool().free_bytes())


def _gpu_index(array: Any) -> int | None:
    """Return the number of the CUDA GPU that holds an array, if one does."""
    if array_api_compat.is_torch_array(array):
        return int(array.device.index) if array.is_cuda else None
    return int(array.device.id) if array_api_compat.is_cupy_array(array) else None


def _free_cuda_bytes(device: object) -> float:
    import torch

    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return float(torch.cuda.mem_get_info(device)[0] + cached)
