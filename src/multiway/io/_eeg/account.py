"""What was done to recordings and what was left out of them, summed up for the user."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from multiway._base.names import first_few
from multiway._base.warnings import warn


def counted(names: Iterable[str] | Mapping[str, int]) -> str:
    return first_few((f"{name} ({n})" for name, n in sorted(Counter(names).items())), 20)


class Account:
    def __init__(self) -> None:
        self.events = Counter[str]()
        """All that the recordings mark."""
        self.other_events = Counter[str]()
        """Those that were not chosen."""
        self.dropped = Counter[str]()
        """The reasons for which epochs were dropped."""
        self.classes = set[tuple[str, str]]()
        """The name of each chosen event, with the class that it was given."""
        self.has_bads = self.has_projectors = False
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._names: dict[str, dict[str, None]] = defaultdict(dict)

    def count(self, opening: str, names: Iterable[str]) -> None:
        """Add to the sentence with this opening, which tells how often each name came up."""
        self._counts[opening].update(map(str, names))

    def name(self, opening: str, names: Iterable[str]) -> None:
        """Add to the sentence with this opening, which lists each name once."""
        self._names[opening].update(dict.fromkeys(names))

    def check_flags(self, x: object, *, projectors: bool, bads: str | None = None) -> None:
        """Warn of what the user asked for, if no recording gave it anything to do."""
        if projectors and not self.has_projectors:
            warn(f"--projectors has no effect: {x} has none.")
        if bads and not self.has_bads:
            warn(f"--bads has no effect: {x} marks none of the channels that are used as bad.")

    def sentences(self) -> list[str]:
        lost = {"Dropped the other events": self.other_events, "Dropped epochs": self.dropped}
        counts = {opening: counted(tally) for opening, tally in (self._counts | lost).items()}
        names = {opening: first_few(listed) for opening, listed in self._names.items()}
        return [f"{opening}: {text}." for opening, text in (counts | names).items() if text]
