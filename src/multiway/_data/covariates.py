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
from multiway._data.columns import is_missing, refuse_where, to_host, unmasked_rows

Columns: TypeAlias = dict[str, Values]
"""Each covariate as float64, or as text if it is categorical. NaN, or no text, is missing."""
Levels: TypeAlias = Mapping[str, Sequence[str] | None]
"""Each covariate's categories, of which the first is the reference; None if it is numeric."""

# A direction is lost if it varies less than this many times the rounding in its values.
_LEAST_PRECISION = 1e3
_MOST_COLUMNS = 1000
_LACKS_OFFSET = (
    "The model was fitted with an offset: pass that of these samples as offset=, or offset=0 for "
    "the rate at an exposure of 1."
)
_HAS_NO_OFFSET = "An offset was given, but the model was fitted without one."
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")


@dataclass(frozen=True)
class Covariates:
    """Checked covariates, of which there may be none, and any offset."""

    columns: Columns
    levels: Levels
    encoded: Floats
    """`(n_samples, n_columns)`: numbers, and an indicator for each category but the first."""
    offset: Floats | None = None
    """A term of the linear predictor whose coefficient is known to be 1."""
    means: Floats | None = None
    """What stands in `encoded` for a missing value. None if none may be missing."""

    @classmethod
    def read(
        cls,
        covariates: object,
        n_samples: int,
        offset: object = None,
        *,
        impute: bool = False,
        weights: Floats | None = None,
    ) -> Covariates:
        """Check an array, a data frame or a dict of columns. `weights` are for the `means`."""
        columns = _read_columns(covariates, n_samples, may_lack=impute)
        levels = find_levels(columns)
        encoded, means = _encode(columns, levels, n_samples), None
        if impute and levels:
            means = _means(encoded, weights)
            encoded = np.where(np.isnan(encoded), means, encoded)
        return cls(columns, levels, encoded, _read_offset(offset, n_samples), means)

    @classmethod
    def like(
        cls,
        fitted_model: Any,
        covariates: object,
        n_samples: int,
        offset: object = None,
        unseen: str = "error",
    ) -> Covariates:
        """Check those of new samples: by name if they have names, and otherwise in order."""
        check_option("unseen", unseen, ["error", "mean"])
        levels = fitted_model.covariate_levels_
        means = getattr(fitted_model, "covariate_means_", None)
        if (offset is None) == hasattr(fitted_model, "has_offset_"):
            raise ValueError(_LACKS_OFFSET if offset is None else _HAS_NO_OFFSET)
        columns = _read_columns(covariates, n_samples, may_lack=means is not None)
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
        encoded = _encode(columns, levels, n_samples, unseen)
        if means is not None:
            encoded = np.where(np.isnan(encoded), means, encoded)
        columns = {name: columns[name] for name in levels}
        return cls(columns, levels, encoded, _read_offset(offset, n_samples), means)

    def __getitem__(self, rows: Indices) -> Covariates:
        columns = {name: column[rows] for name, column in self.columns.items()}
        offset = None if self.offset is None else self.offset[rows]
        return Covariates(columns, self.levels, self.encoded[rows], offset, self.means)

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of `covariates` and `offset` that there are, as an estimator takes them."""
        given = {"covariates": self.columns or None, "offset": self.offset}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def with_offset(self) -> Floats:
        """`encoded`, and any offset as one more column."""
        return self.encoded if self.offset is None else np.column_stack([self.encoded, self.offset])

    @property
    def alone(self) -> str | None:
        """What a text calls a model without X; None if that is a constant."""
        return f"the {' and the '.join(self.keywords)} alone" if self.keywords else None

    @property
    def is_complete(self) -> Values:
        """Whether each sample has every covariate."""
        gaps = [np.zeros(len(self.encoded), bool), *map(gaps_in, self.columns.values())]
        return np.asarray(~np.any(gaps, axis=0))

    def with_every_category(self, training: Covariates | None = None) -> Floats:
        """Give each category of the training part an indicator, and any other their mean.

        A missing value gets the mean of the training part.
        """
        columns, count = (training or self).columns, len((training or self).encoded)
        seen = {name: _categories(column) for name, column in columns.items()}
        # The first category is listed twice, because the reference gets no indicator.
        levels = {
            name: known and seen[name][:1] + seen[name] for name, known in self.levels.items()
        }
        encoded = _encode(self.columns, levels, len(self.encoded), "mean")
        if self.means is None:
            return encoded
        return np.where(np.isnan(encoded), _means(_encode(columns, levels, count)), encoded)


def gaps_in(column: Values) -> Values:
    return np.asarray(column == "" if column.dtype.kind == "U" else np.isnan(column))


def _categories(column: Values) -> list[Any]:
    return list(np.unique(column[~gaps_in(column)]).tolist())


def _means(encoded: Floats, weights: Floats | None = None) -> Floats:
    """Average what is not NaN. A column with no value gets 0, and is then a constant."""
    counted = ~np.isnan(encoded) * (1.0 if weights is None else weights[:, None])
    totals = counted.sum(axis=0)
    return np.asarray(np.nansum(counted * encoded, axis=0) / np.where(totals > 0, totals, 1))


def _read_offset(offset: object, n_samples: int) -> Floats | None:
    if offset is None:
        return None
    try:
        values = np.array(unmasked_rows(offset, "offset"), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"offset must hold numbers. {error}") from None
    if values.shape not in ((), (n_samples,), (n_samples, 1)):
        raise ValueError(f"offset has shape {values.shape}, but X has {n_samples} samples.")
    values = values.ravel() + np.zeros(n_samples)
    refuse_where(~np.isfinite(values), "offset", "NaN or infinity, as from an exposure of 0")
    return values


def _read_columns(covariates: Any, n_samples: int, *, may_lack: bool) -> Columns:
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
    return {name: _read_column(name, column, n_samples, may_lack) for name, column in given.items()}


def find_levels(columns: Columns) -> dict[str, list[str] | None]:
    levels = {
        name: _categories(column) if column.dtype.kind == "U" else None
        for name, column in columns.items()
    }
    for name, known in levels.items():
        if gaps_in(columns[name]).all():
            raise ValueError(f"Covariate {name!r} is missing in every sample.")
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

    A sample of an unseen category belongs in equal parts to all the known ones. Gaps are NaN.
    """
    parts = [np.empty((n_samples, 0))]
    for name, known in levels.items():
        column, gaps = columns[name], gaps_in(columns[name])
        if gaps.all() or known == []:
            parts.append(np.full((n_samples, 1 if known is None else len(known[1:])), np.nan))
            continue
        if (known is None) == (column.dtype.kind == "U"):
            kind = "numeric" if known is None else "categorical"
            raise ValueError(f"Covariate {name!r} was {kind} in fit, and is not now.")
        if known is None:
            parts.append(column[:, None])
            continue
        is_new = ~np.isin(column, known) & ~gaps
        if is_new.any() and unseen == "error":
            raise ValueError(
                f"Covariate {name!r} has the category {str(column[is_new][0])!r}, which fit did "
                f"not see; it saw {', '.join(map(repr, known))}. To predict it at their mean "
                "effect, pass unseen='mean', or --unseen mean."
            )
        indicators = column[:, None] == np.array(known)[1:]
        parts.append(
            np.where(gaps[:, None], np.nan, indicators + is_new[:, None] / len(set(known)))
        )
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


def _read_column(name: str, column: Any, n_samples: int, may_lack: bool) -> Values:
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
        refuse_where(np.isinf(values), f"Covariate {name!r}", "infinity")
    else:
        values = np.where(missing, "", values).astype(str)
    if gaps_in(values).any() and not may_lack:
        raise ValueError(
            f"Covariate {name!r} is missing, first in sample {gaps_in(values).argmax()}. Leave "
            "such samples out, or have the model fill them: impute_covariates=True, or --impute."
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
