"""From the user's covariates to well-conditioned unpenalised columns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from multiway._base.parameters import check_option
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import warn
from multiway._data.columns import is_missing, to_host

Columns: TypeAlias = dict[str, Values]
"""Each covariate as float64, or as text if it is categorical."""
Levels: TypeAlias = Mapping[str, Sequence[str] | None]
"""Each covariate's categories, of which the first is the reference; None if it is numeric."""

# A direction is lost if it varies less than this many times the rounding in its values.
_LEAST_PRECISION = 1e3
_MOST_COLUMNS = 1000
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


@dataclass(frozen=True)
class Covariates:
    """Checked covariates, of which there may be none."""

    columns: Columns
    levels: Levels
    encoded: Floats
    """`(n_samples, n_columns)`: numbers, and an indicator for each category but the first."""

    @classmethod
    def read(cls, covariates: object, n_samples: int) -> Covariates:
        """Check an array, a data frame or a dict of columns."""
        columns = _read_columns(covariates, n_samples)
        levels = find_levels(columns)
        return cls(columns, levels, _encode(columns, levels, n_samples))

    @classmethod
    def like(
        cls, levels: Levels, covariates: object, n_samples: int, unseen: str = "error"
    ) -> Covariates:
        """Check those of new samples: by name if they have names, and otherwise in order."""
        check_option("unseen", unseen, ["error", "mean"])
        columns = _read_columns(covariates, n_samples)
        fitted = f"The model was fitted with covariates {', '.join(map(repr, levels))}"
        if not levels and columns:
            raise ValueError("covariates were given, but the model was fitted without any.")
        if levels and not columns:
            raise ValueError(f"{fitted}: pass those of these samples as covariates=.")
        unnamed = all(name == f"x{k}" for k, name in enumerate(levels))
        if not _has_names(covariates) or (unnamed and not levels.keys() <= columns.keys()):
            if len(columns) != len(levels):
                raise ValueError(f"{fitted}, but got {len(columns)} columns.")
            columns = dict(zip(levels, columns.values(), strict=True))
        missing = [name for name in levels if name not in columns]
        if missing:
            raise ValueError(f"{fitted}, but {missing[0]!r} is not among those given.")
        return cls(columns, levels, _encode(columns, levels, n_samples, unseen))

    def __getitem__(self, rows: Indices) -> Covariates:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Covariates(columns, self.levels, self.encoded[rows])

    def with_every_category(self, training: Covariates | None = None) -> Floats:
        """Give each category of the training part an indicator, and any other their mean."""
        columns = (training or self).columns
        seen = {name: np.unique(column).tolist() for name, column in columns.items()}
        # The first category is listed twice, because the reference gets no indicator.
        levels = {
            name: known and seen[name][:1] + seen[name] for name, known in self.levels.items()
        }
        return _encode(self.columns, levels, len(self.encoded), "mean")


def _read_columns(covariates: Any, n_samples: int) -> Columns:
    """Name an array's columns x0, x1 and so on."""
    if covariates is None:
        return {}
    covariates = to_host(covariates)
    if _has_names(covariates):
        names = list(getattr(covariates, "columns", covariates))
        if len(set(names)) < len(names):
            raise ValueError(f"covariates has two columns of the same name among {names}.")
        given = {str(name): covariates[name] for name in names}
    else:
        table = covariates if isinstance(covariates, np.ndarray) else np.array(covariates, object)
        if table.ndim not in (1, 2):
            raise ValueError(f"covariates must be (n_samples, n_covariates); got {table.shape}.")
        table = table if table.ndim == 2 else table[:, None]
        given = {f"x{index}": column for index, column in enumerate(table.T)}
        if table.dtype.kind == "U" and len(given) > 1:
            _refuse_stacked_numbers(given)
    return {name: _read_column(name, column, n_samples) for name, column in given.items()}


def find_levels(columns: Columns) -> dict[str, list[str] | None]:
    levels = {
        name: np.unique(column).tolist() if column.dtype.kind == "U" else None
        for name, column in columns.items()
    }
    for name, known in levels.items():
        if known is not None and len(known) == len(columns[name]) > 2:
            raise ValueError(
                f"Covariate {name!r} has another category in every sample, which leaves nothing "
                "for X to explain. Is it an identifier, or numbers saved as text?"
            )
    count = len(encoded_names(levels))
    if count > _MOST_COLUMNS:
        raise ValueError(
            f"covariates has {count} columns once categories are counted; the limit is "
            f"{_MOST_COLUMNS}. Is one of them an identifier, or numbers saved as text?"
        )
    return levels


def encoded_names(levels: Levels) -> list[str]:
    """Name the columns of `_encode`."""
    return [
        label
        for name, known in levels.items()
        for label in ([name] if known is None else [f"{name}={level}" for level in known[1:]])
    ]


def _encode(columns: Columns, levels: Levels, n_samples: int, unseen: str = "error") -> Floats:
    """Return numbers as they are, and an indicator for each category but the first.

    A sample of an unseen category belongs in equal parts to all the known ones.
    """
    parts = [np.empty((n_samples, 0))]
    for name, known in levels.items():
        column = columns[name]
        if (known is None) == (column.dtype.kind == "U"):
            kind = "numeric" if known is None else "categorical"
            raise ValueError(f"Covariate {name!r} was {kind} in fit, and is not now.")
        if known is None:
            parts.append(column[:, None])
            continue
        is_new = ~np.isin(column, known)
        if is_new.any() and unseen == "error":
            raise ValueError(
                f"Covariate {name!r} has the category {str(column[is_new][0])!r}, which fit did "
                f"not see; it saw {', '.join(map(repr, known))}. To predict it at their mean "
                "effect, pass unseen='mean', or --unseen mean."
            )
        indicators = column[:, None] == np.array(known)[1:]
        parts.append(indicators + is_new[:, None] / len(set(known)))
    return np.hstack(parts)


@dataclass(frozen=True)
class Basis:
    """An orthonormal basis of the covariates: `columns = ((values - mean) @ mixing).T`.

    Collinear covariates share their effect, as the least coefficients in standard units.
    """

    columns: Floats
    mean: Floats
    mixing: Floats
    involved: Indices
    """The covariates that take part in a direction that the basis lacks."""

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None, *, centre: bool) -> Basis:
        weights = np.full(len(values), 1 / len(values)) if weights is None else weights
        # Subtract one sample before averaging, so that a constant column centres to exactly 0.
        anchor = values[weights.argmax()] * centre
        shifted = values - anchor
        mean = weights @ shifted * centre
        scale = np.sqrt(weights @ (shifted - mean) ** 2)
        rounding = np.finfo(np.float64).eps * np.hypot(anchor + mean, scale)
        scale[scale <= _LEAST_PRECISION * rounding] = np.inf
        standard = (shifted - mean) / scale
        _, sizes, axes = np.linalg.svd(standard * np.sqrt(weights)[:, None], full_matrices=False)
        noise = np.maximum(np.linalg.norm(axes * rounding / scale, axis=1), 1e-15)
        kept = sizes > _LEAST_PRECISION * noise
        mixing = axes[kept].T / sizes[kept]
        involved = np.flatnonzero(np.sum(axes[kept] ** 2, axis=0) < 1 - 1e-9)
        return cls((standard @ mixing).T, anchor + mean, mixing / scale[:, None], involved)

    def transform(self, values: Floats) -> Floats:
        """Return the coordinates of other samples' covariates, `(n_samples, n_columns)`."""
        return (values - self.mean) @ self.mixing

    def warn_if_deficient(self, levels: Levels) -> None:
        if len(self.involved):
            names = ", ".join(repr(encoded_names(levels)[k]) for k in self.involved[:10])
            warn(
                f"Covariates {names} are constant or collinear, to rounding, so "
                f"{len(self.mean) - len(self.columns)} direction(s) are dropped, and their effects "
                "cannot be told apart. Leave one out, or give differences in place of large, "
                "nearly equal numbers."
            )


def _has_names(covariates: Any) -> bool:
    return hasattr(covariates, "columns") or isinstance(covariates, Mapping)


def _read_column(name: str, column: Any, n_samples: int) -> Values:
    column = to_host(column)
    values = np.array(column, dtype=object)
    if values.shape != (n_samples,):
        raise ValueError(
            f"Covariate {name!r} has shape {values.shape}, but X has {n_samples} samples."
        )
    missing = np.array([is_missing(value) for value in values]) | np.ma.getmask(column)
    numeric = all(isinstance(value, (Real, np.bool_)) for value in values[~missing])
    declared = str(getattr(column, "dtype", "")) == "category"
    if not numeric and not declared:
        _refuse_mixture(name, values[~missing])
    if numeric and not declared:
        values = np.where(missing, np.nan, values).astype(np.float64)
        missing = ~np.isfinite(values)
    else:
        values = values.astype(str)
    if missing.any():
        raise ValueError(
            f"Covariate {name!r} is missing or infinite, first in sample {missing.argmax()}."
        )
    return values


def _refuse_stacked_numbers(columns: Columns) -> None:
    """NumPy turns numbers into text when it stacks them with text, which would make categories."""
    for name, column in columns.items():
        if all(_NUMBER.fullmatch(text) for text in column):
            raise ValueError(
                f"Covariate {name!r} holds numbers as text, such as {str(column[0])!r}. To mix "
                "quantities with categories, pass a data frame or a dict of columns."
            )


def _refuse_mixture(name: str, values: Values) -> None:
    texts = [value for value in values if isinstance(value, str)]
    if texts and any(isinstance(value, Real) for value in values):
        raise ValueError(
            f"Covariate {name!r} mixes numbers with text, such as {str(texts[0])!r}. Make it all "
            "numbers, or all text for categories."
        )
