"""Libraries that only an extra installs."""

from __future__ import annotations

import importlib
from typing import Any


def require(module: str, extra: str, needed_by: object) -> Any:
    """Import a module, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        message = f'{needed_by} needs {library}: pip install "multiway[{extra}]"'
        raise ImportError(message) from error
