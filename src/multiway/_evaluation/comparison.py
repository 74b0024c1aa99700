"""The result of comparing models on shared folds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from tabulate import tabulate

from multiway._base import memory
from multiway._base.threads import single_threaded_blas
from multiway._evaluation.evaluation import Evaluation

_LEVEL = 0.05
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """Scores of models on the same outer folds, the best model first. It prints as a table.

    Attributes
    ----------
    models : tuple of str
    scores, seconds : ndarray of shape (n_models, n_folds)
        Each fold's score, and the time that its tuning and fit took.
    ranks : tuple
        For each model, its median ranks over the folds as a tuple, or None if it has none.
    p_values : ndarray of shape (n_models,)
        Of a two-sided paired t-test against the best model, corrected for the overlap of the
        training sets (Nadeau and Bengio 2003). NaN with a single fold.
    task, scoring : str
    notes : tuple of str
        The warnings of the fits, in brief.

    Examples
    --------
    >>> from multiway import compare
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> result = compare(X, X[:, 0].sum(axis=1), models=["flat", "chance"], verbose=0)
    >>> result.scores.shape, result.evaluation("flat").score > 0.9
    ((2, 5), True)
    """

    models: tuple[str, ...]
    scores: NDArray[np.float64]
    seconds: NDArray[np.float64]
    ranks: tuple[tuple[int, ...] | None, ...]
    p_values: NDArray[np.float64]
    task: str
    scoring: str
    notes: tuple[str, ...]
    _evaluate: Callable[..., Evaluation] | None = None

    @property
    def best(self) -> str:
        """The model with the highest mean score."""
        return self.models[0]

    @property
    def tied(self) -> tuple[str, ...]:
        """The models that cannot be told from the best at the 5% level, itself included."""
        return tuple(m for m, p in zip(self.models, self.p_values, strict=True) if not p < _LEVEL)

    @memory.explains_device_shortage
    @single_threaded_blas
    def evaluation(
        self,
        model: str | None = None,
        X: object = None,
        *,
        permutations: int = 0,
        refit_all: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> Evaluation:
        """Return what `evaluate` gives for one of the models, from the fits already made.

        Parameters
        ----------
        model : str, optional
            By default the best, whose score is flattered by having been chosen.
        X : array-like, optional
            The samples that were compared. Only permutations need them.
        permutations, refit_all, random_state, n_jobs, verbose
            As in `evaluate`.

        Examples
        --------
        >>> from multiway import compare
        >>> X = np.random.default_rng(0).normal(size=(40, 3, 4))
        >>> result = compare(X, X[:, 0, 0], models=["flat", "chance"], verbose=0)
        >>> result.evaluation("flat").predictions.shape
        (40,)
        """
        if self._evaluate is None:
            raise ValueError("This comparison holds no predictions; only those of compare do.")
        if (name := self.best if model is None else model) not in self.models:
            raise ValueError(f"model must be one of {', '.join(self.models)}; got {model!r}.")
        return self._evaluate(name, X, permutations, refit_all, random_state, n_jobs, verbose)

    def to_records(self) -> list[dict[str, Any]]:
        """Return the table as one dict per model."""
        n_folds = self.scores.shape[1]
        return [
            {
                "model": model,
                "mean": float(self.scores[row].mean()),
                "std": float(self.scores[row].std(ddof=1)) if n_folds > 1 else np.nan,
                "seconds": float(self.seconds[row].mean()),
                "ranks": self.ranks[row],
                "p_value": float(self.p_values[row]),
                "tied": model in self.tied,
            }
            for row, model in enumerate(self.models)
        ]

    def to_frame(self) -> Any:
        """Return the table as a pandas data frame, indexed by model."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError("to_frame needs pandas: install multiway[pandas].") from error
        return pd.DataFrame(self.to_records()).set_index("model")

    def __repr__(self) -> str:
        rows = [
            [
                row["model"] + " *" * row["tied"],
                *(f"{row[name]:.3f}" for name in ("mean", "std", "p_value")),
                f"{row['seconds']:.2f}",
                ", ".join(map(str, row["ranks"] or ())),
            ]
            for row in self.to_records()
        ]
        headers = ("model", self.scoring, "std", "p", "seconds", "ranks")
        align = ("left", "right", "right", "right", "right", "left")
        return "\n".join(
            [
                f"{self.task.capitalize()}, {self.scores.shape[1]} outer folds\n",
                tabulate(rows, headers, disable_numparse=True, colalign=align),
                f"\n* cannot be told from the best (corrected paired t-test, p >= {_LEVEL})",
                *self.notes,
            ]
        )


def corrected_p_values(
    differences: NDArray[np.float64], test_share: float, test_size: float
) -> NDArray[np.float64]:
    """Test whether each row has mean zero. `test_share` is the test size over the training size."""
    n_folds = differences.shape[1]
    if n_folds < 2:
        return np.full(len(differences), np.nan)
    mean = np.abs(differences.mean(axis=1))
    variance = differences.var(axis=1, ddof=1)
    # Small folds often differ by just the same count of samples, which is no sign of certainty.
    # They get the least variance that such a count can have.
    is_level = variance <= (_ROUNDING * mean) ** 2
    variance = np.where(is_level, np.maximum(mean * (1 - mean), 0) / test_size, variance)
    error = np.sqrt((1 / n_folds + test_share) * variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(mean == 0, 1.0, 2 * stats.t.sf(mean / error, n_folds - 1))
