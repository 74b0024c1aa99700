"""Lists of names, as users type them and as messages show them."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

Names: TypeAlias = str | int | Iterable[str | int] | None
"""One name, several, or several in one string with commas between them."""


def split_names(names: Names, *, whole: Collection[str] = (), unique: bool = True) -> list[str]:
    """Return the single names. Those in `whole` keep their commas."""
    if names is None:
        return []
    given = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
    pieces = ([name] if name in whole else name.split(",") for name in map(str, given))
    items = [item.strip() for piece in pieces for item in piece if item.strip()]
    return list(dict.fromkeys(items)) if unique else items


def name_key(name: str) -> str:
    """Return what is left of a name without its case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def first_few(items: Iterable[Any], most: int = 8) -> str:
    """List the first few items."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")


def legible(text: str) -> str:
    """Mend the bytes of a file's name that Python could not decode, which no encoding can write.

    They are read as UTF-8 if they are that, and are otherwise spelt out, as in caf\\xe9.
    """
    return text.encode("utf-8", sys.getfilesystemencodeerrors()).decode("utf-8", "backslashreplace")


def listed(items: Iterable[str]) -> str:
    """Return "a, b and c"."""
    words = list(items)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
