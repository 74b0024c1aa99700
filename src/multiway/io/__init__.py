"""Read samples and labels from the files that researchers already have."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from multiway.io._arrays.samples import read_tensor
    from multiway.io._eeg.epocher import Epocher
    from multiway.io._model_files.saving import read_metadata
    from multiway.io._study.loading import read_dataset
    from multiway.io._tables.reading import read_table
    from multiway.io._tables.table import Table

__all__ = ["Epocher", "Table", "read_dataset", "read_metadata", "read_table", "read_tensor"]

_HOMES = {
    "Epocher": "_eeg.epocher",
    "Table": "_tables.table",
    "read_dataset": "_study.loading",
    "read_metadata": "_model_files.saving",
    "read_table": "_tables.reading",
    "read_tensor": "_arrays.samples",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"multiway.io.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'multiway.io' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
