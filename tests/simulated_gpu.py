"""The rules of a GPU, enforced on PyTorch's CPU build.

Within `SimulatedGPU()`, a tensor made with `device="cuda"` or `"mps"` lies in ordinary memory but
names that device, and so does all that is computed from it. This holds in the entering thread only.
"""

from contextlib import ExitStack
from unittest import mock

import numpy as np
import torch

_PLACE = "_simulated_device"
_HOST = torch.device("cpu")

_DESCRIBING = {"__get__", "__len__", "dim", "is_complex", "numel", "result_type", "size", "stride"}
_FROM_DATA = {"as_tensor", "asarray", "tensor"}
_INDEXING = {"__getitem__", "__setitem__"}
_READING = {
    *("__bool__", "__contains__", "__float__", "__format__", "__index__", "__int__", "__repr__"),
    *("allclose", "equal", "is_nonzero", "item", "numpy", "tolist"),
}
# The host must learn the shape of the result.
_SELECTING = {"argwhere", "bincount", "masked_select", "nonzero", "repeat_interleave", "unique"}
# The host reads a status, to raise on failure.
_CHECKING = {
    *("cholesky", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "lu_factor"),
    *("matrix_rank", "pinv", "solve", "svd", "svdvals"),
}


class SimulatedGPU(torch.overrides.TorchFunctionMode):
    """Two CUDA GPUs and Apple's MPS.

    NumPy cannot read their tensors, these do not mix with those of another device or the host, and
    MPS has no float64.
    """

    def __init__(self):
        super().__init__()
        self.calls = 0
        """Functions that worked on a device, views included; asking for a shape is none."""
        self.waits = []
        """What made the host wait for a device: a function's name, "upload" or "download"."""
        self.moved = []
        """The number of entries in each copy between the host and a device."""
        self.memory_lasts = float("inf")
        """The number of calls after which memory runs out."""

    def __enter__(self):
        self._patches = ExitStack()
        answers = {"device_count": 2, "mem_get_info": (2**33, 2**33)}
        for name, answer in (answers | {"memory_reserved": 0, "memory_allocated": 0}).items():
            self._patches.enter_context(mock.patch.object(torch.cuda, name, return_value=answer))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__.removeprefix("linalg_"), dict(keywords or {})
        arrays = list(_arrays([arguments, list(keywords.values())]))
        source = next(filter(None, map(_place, arrays)), None)
        arguments, target = _on_the_cpu(name, arguments, keywords)
        if source is None and target in (None, _HOST):
            return function(*arguments, **keywords)
        if name == "__get__" and function.__self__.__name__ == "device":
            return source
        if name == "__get__" and function.__self__.__name__ in ("is_cpu", "is_cuda", "is_mps"):
            return function.__self__.__name__ == f"is_{source.type}"
        if name == "__get__" and function.__self__.__name__ == "__cuda_array_interface__":
            return {} if source.type == "cuda" else function(*arguments)
        if name == "__array__" or (name == "numpy" and not keywords.get("force")):
            raise TypeError(f"can't convert {source} device type tensor to numpy.")

        is_move = target not in (None, source) and name in {"cpu", "to", *_FROM_DATA}
        if is_move and (source is None or target == _HOST):
            self._copy("download" if source else "upload", torch.as_tensor(arguments[0]))
        elif source is not None:
            self._enforce(name, arguments, arrays, source)
        result = function(*arguments, **keywords)
        result = result.clone() if is_move else result
        place, outputs = target or source, list(_arrays([result]))
        if outputs or name not in _DESCRIBING:
            self.calls += 1
        if self.calls > self.memory_lasts:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        for output in outputs:
            if place != _HOST and torch.is_tensor(output):
                if place.type == "mps" and output.dtype == torch.float64:
                    raise TypeError("The MPS framework doesn't support float64.")
                setattr(output, _PLACE, place)
        return result

    def _copy(self, direction, array):
        self.waits.append(direction)
        self.moved.append(np.prod(array.shape, dtype=int))

    def _enforce(self, name, arguments, arrays, device):
        """Note a function's waits, and refuse arguments that lie apart."""
        strangers = [a for a in arrays if _place(a) != device and (a.ndim or _place(a))]
        if name in {"copy_", *_INDEXING} and _place(arguments[0]):
            for array in strangers:
                if not _place(array):
                    self._copy("upload", array)
        elif strangers:
            raise RuntimeError(f"{name} expected all tensors to be on the same device, {device}.")
        if name in _INDEXING:
            key = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            for part in key:
                if isinstance(part, list):
                    self._copy("upload", np.array(part))
                elif _place(part) and (part.dtype == torch.bool or part.ndim == 0):
                    self.waits.append(name)
        elif name == "numpy":
            self._copy("download", arguments[0])
        elif name in _READING | _SELECTING | _CHECKING or (name, len(arguments)) == ("where", 1):
            self.waits.append(name)


def _on_the_cpu(name, arguments, keywords):
    """Return the arguments with the CPU for any device, and that device. `keywords` is changed."""
    target = _HOST if name == "cpu" else None
    if keywords.get("device") is not None:
        target, keywords["device"] = torch.device(keywords["device"]), _HOST
    elif name == "to" and arguments[1:] and isinstance(arguments[1], (str, torch.device)):
        target, arguments = torch.device(arguments[1]), (arguments[0], _HOST, *arguments[2:])
    if target is not None and target != _HOST:
        target = torch.device(target.type, target.index or 0)
    return arguments, target


def _place(value):
    return getattr(value, _PLACE, None)


def _arrays(values):
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _arrays(value)
        elif isinstance(value, (torch.Tensor, np.ndarray)):
            yield value
