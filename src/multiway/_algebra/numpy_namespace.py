"""NumPy as an array API namespace, without Python wrappers that slow down small calls."""

from __future__ import annotations

from functools import partial

import numpy as np


def __getattr__(name: str) -> object:
    globals()[name] = getattr(np, name)
    return globals()[name]


astype = np.ndarray.astype
permute_dims = np.ndarray.transpose
reshape = np.ndarray.reshape
take = np.ndarray.take
all = partial(np.logical_and.reduce, axis=None)
any = partial(np.logical_or.reduce, axis=None)
max = partial(np.maximum.reduce, axis=None)
min = partial(np.minimum.reduce, axis=None)
sum = partial(np.add.reduce, axis=None)
