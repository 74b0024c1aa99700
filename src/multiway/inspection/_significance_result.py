"""The result of `significance`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from tabulate import tabulate

from multiway._base.extras import require
from multiway._base.types import Floats, Values
from multiway._data.axes import Axes

_LEVEL = 0.05
_MOST_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Significance:
    """A family-wise test of each entry or slice. It prints the strongest of those that pass.

    Attributes
    ----------
    statistic, p_values : ndarray of the sample's shape, or (n_k,) for slices
        The chance that any unrelated entry or slice has `p_values <= 0.05` is at most 5%.
        `to_xarray` and `to_frame` find their labels.
    tested : ndarray of bool, of the same shape
        False for what never varies, whose p is 1, and for the lower triangle of symmetric samples,
        which repeats the upper.
    axes : tuple of Axis
        One for each dimension of these.
    mode : int or None
        The mode whose slices were tested.
    statistic_name : {"t", "F", "z"}
        t for entries, or F with several classes or targets. A slice's z says by how many standard
        deviations its entries' correlations exceed those of the shuffles.
    positive_class : label or None
        The class in which an entry with a positive t is higher.
    n_permutations : int
    smallest_p : float
        The least p that the design and the number of permutations allow.
    test : str
        How the p-values were found, in words for a paper.
    notes : tuple of str

    Examples
    --------
    >>> from multiway import TensorRegressor
    >>> from multiway.inspection import significance
    >>> X = np.random.default_rng(0).normal(size=(50, 3, 4))
    >>> best = significance(TensorRegressor(), X, X[:, 1].sum(axis=1), mode=0).to_records()[0]
    >>> best["mode_0"], best["p_value"]
    (1, 0.001)
    """

    statistic: Floats
    p_values: Floats
    tested: Values
    axes: Axes
    mode: int | None
    statistic_name: str
    positive_class: object
    n_permutations: int
    smallest_p: float
    test: str
    notes: tuple[str, ...]

    def to_records(self) -> list[dict[str, Any]]:
        """Return a dict for each test, the strongest first: its labels, `statistic`, `p_value`."""
        return self._records(None)

    def to_frame(self) -> Any:
        """Return `to_records` as a pandas data frame."""
        return require("pandas", "pandas", "to_frame").DataFrame(self.to_records())

    def _records(self, count: int | None) -> list[dict[str, Any]]:
        statistic, p_values = (
            np.asarray(own)[self.tested] for own in (self.statistic, self.p_values)
        )
        strength = np.abs(statistic) if self.mode is None else statistic
        order = np.lexsort((-strength, p_values))[:count]
        columns: dict[str, Values] = {}
        for k, (axis, places) in enumerate(zip(self.axes, np.nonzero(self.tested), strict=True)):
            name = axis.name or f"mode_{self.mode or k}"
            while name in (*columns, "statistic", "p_value"):
                name += "_2"
            columns[name] = places if axis.labels is None else axis.labels[places]
        columns |= {"statistic": statistic, "p_value": p_values}
        rows = zip(*(own[order].tolist() for own in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def __repr__(self) -> str:
        count = int(np.sum(np.asarray(self.p_values)[self.tested] <= _LEVEL))
        what = "entries" if self.mode is None else "slices"
        parts = [f"{count} of {self.tested.sum()} {what} are related to y at p <= {_LEVEL}"]
        if rows := self._records(min(count, _MOST_SHOWN)):
            headers = [*list(rows[0])[:-2], self.statistic_name, "p"]
            cells = [
                [*labels, f"{statistic:.2f}", f"{p:.3g}"]
                for *labels, statistic, p in map(dict.values, rows)
            ]
            parts.append(tabulate(cells, headers, disable_numparse=True))
        return "\n\n".join([*parts, "\n".join([self.test, *self.notes])])
