"""Taking the folders out of a record, since reports and model files are passed on to others."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import is_dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from multiway._report.record import Record

_START = r"(?<![\w.~/\\*-])"
_FOLDERS = re.compile(_START + r"(?:[A-Za-z]:)?[/\\](?:[^\s/\\]+[/\\])+")
# Classes of speech are often called /ba/ and /da/.
_SOUNDS = re.compile(r"/[^/]+/(,/[^/]+/)*")
_WILDCARD = re.compile(r"[*?\[]")


def without_folders(record: Record) -> Record:
    """Return a copy in which each absolute path is cut to its last name, or to its pattern."""
    words = [_flag_and_value(word) for word in _words(record.command or "")]
    names = [value for _, value in words]
    if record.data:
        names += filter(None, [record.data.file, record.data.labels])
    given = [Path(name) for name in names if name and not _SOUNDS.fullmatch(name)]
    # A reader may name a file by the absolute path of what the user gave, or of its link's target.
    paths = {Path(form) for path in given for form in (path.absolute(), os.path.realpath(path))}
    cleaned: Record = _cleaned(record, _prefixes(paths))
    if record.data and cleaned.data:
        file, labels = record.data.file, record.data.labels
        data = replace(cleaned.data, file=_short(file), labels=labels and _short(labels))
        cleaned = replace(cleaned, data=data)
    command = shlex.join(flag + _short(value) for flag, value in words)
    return replace(cleaned, command=command or None)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _flag_and_value(word: str) -> tuple[str, str]:
    flag, equals, value = word.partition("=")
    return (flag + equals, value) if flag.startswith("--") else ("", word)


def _folder(path: Path) -> Path:
    return Path(*takewhile(lambda part: not _WILDCARD.search(part), path.parent.parts))


def _short(text: str) -> str:
    path = Path(text)
    if not path.is_absolute() or _SOUNDS.fullmatch(text):
        return text
    return str(path.relative_to(path.parent if path.exists() else _folder(path)))


def _prefixes(paths: Iterable[Path]) -> re.Pattern[str]:
    """Match these paths' folders, which may hold spaces or be on another machine."""
    starts = set()
    for path in paths:
        folder = _folder(path)
        if folder == folder.parent:
            starts.add(f"{re.escape(str(folder))}(?={re.escape(path.name)}(?![\\w/]))")
        else:
            starts.add(re.escape(f"{folder}{os.sep}"))
    longest_first = sorted(starts, key=len, reverse=True)
    return re.compile(f"{_START}(?:{'|'.join(longest_first) or '(?!)'})")


def _cleaned(value: Any, prefixes: re.Pattern[str]) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **_cleaned(vars(value), prefixes))
    if isinstance(value, dict):
        return {key: _cleaned(item, prefixes) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(item, prefixes) for item in value]
    if not isinstance(value, str):
        return value
    text = prefixes.sub("", value)
    return _FOLDERS.sub(lambda folder: "" if os.path.isdir(folder[0]) else folder[0], text)
