"""The results of `evaluate` and `compare`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from multiway._base import memory
from multiway._base.parameters import check_count
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices, Shape, Values
from multiway._evaluation import formatting
from multiway._evaluation.measures import Measure
from multiway._fitting.grouping.decision import NONE_FOUND
from multiway._fitting.task import TASKS


class GroupScore(NamedTuple):
    """A group's score, which is NaN if its samples do not define one, and their number."""

    score: float
    n_samples: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation:
    """How well a model predicts samples that it has not seen. It prints as a table.

    Attributes
    ----------
    score : float
        Of all the held-out predictions together; with `within`, the mean over the subjects. For a
        scoring function that needs the model itself, the mean of `fold_scores`.
    interval : (float, float)
        A 95% interval for the score on new groups, or with `within` for the mean over new subjects.
    interval_over : {"samples", "groups", "folds", "subjects"}
        What the intervals take as independent pieces of evidence.
    chance : float
        The score of the best constant guess.
    task, scoring : str
    measures : dict of Measure
        "accuracy", "balanced_accuracy" and "roc_auc"; or "r2", "rmse" and "bias" for each target.
        Grades have "concordance" in place of "roc_auc", and survival times have only that.
    by_group : dict of (score, n_samples)
        For each group or, with `within`, for each subject.
    by_view : dict of (score, n_samples)
        For a stack: each `(block, view)` alone, on the samples that have the block. With several
        blocks, the view "all" is a block's views together. Empty for a scoring function.
    fold_scores, seconds : ndarray of shape (n_folds,)
        Each fold's own score, or NaN if it has none, and the time that its tuning and fit took.
    ranks : tuple of int or None
        The median over the folds, if the model has any.
    y, predictions : ndarray of shape (n_samples, ...)
        In the samples' order. A sample that several folds hold out has its first prediction, and
        one that none does has NaN or None. For survival, predictions are risk scores, less the mean
        of those in the fold's training part; so too the `decisions` of grades.
    probabilities, decisions : ndarray or None
        From `predict_proba` and `decision_function`, for `classes`.
    classes, groups, within : ndarray or None
    ids : ndarray of shape (n_samples,), or None
        What X calls its samples, in a data frame's index or a coordinate.
    grouping : str
        Which samples were kept together, and why, in a line.
    folds : ndarray of shape (n_samples,)
        The fold that made each prediction, or -1.
    is_levelled : bool
        Whether the folds differed so much in y that their training parts were given the same class
        shares, or their predictions moved towards the mean of all the samples.
    without_X : str or None
        What else the score rests on, in words such as "the covariates alone".
    p_value, smallest_p : float or None
        From the permutations, if there were any, and the least that they could have given.
    n_permutations : int
        Fewer than were asked for if there are no more, or to make equal blocks.
    null_scores : ndarray
        The scores of the shuffles that were refitted; empty if any refit was stopped early.
    test : str or None
        How the p-value was found, in words for a paper.
    notes : tuple of str
        What to know before quoting the score. They end with the `fit_notes`.
    fit_notes : tuple of str
        The warnings of the fits, in brief. Those of other libraries are given as warnings instead.

    Examples
    --------
    >>> from multiway import TraceNormRegressor, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> result = evaluate(TraceNormRegressor(), X, X[:, 0].sum(axis=1))
    >>> result.chance < result.interval[0] < result.score
    True
    """

    score: float
    interval: tuple[float, float]
    interval_over: str = "samples"
    chance: float
    task: str
    scoring: str
    measures: dict[str, Measure]
    by_group: dict[Any, GroupScore]
    by_view: dict[tuple[str, str], GroupScore] = field(default_factory=dict)
    fold_scores: Floats
    seconds: Floats
    ranks: Shape | None
    y: Values
    predictions: Values
    probabilities: Floats | None
    decisions: Floats | None
    classes: Values | None
    groups: Values | None
    grouping: str = NONE_FOUND
    within: Values | None
    ids: Values | None = None
    folds: Indices
    is_levelled: bool = False
    without_X: str | None = None
    p_value: float | None = None
    smallest_p: float | None = None
    n_permutations: int = 0
    null_scores: Floats = field(default_factory=lambda: np.empty(0))
    test: str | None = None
    notes: tuple[str, ...]
    fit_notes: tuple[str, ...]

    def __repr__(self) -> str:
        name = formatting.score_name(self.scoring, self.measures)
        score = formatting.estimate_text(self.scoring, self.score, self.interval, self.chance)
        p_value = "" if self.p_value is None else f", p = {self.p_value:.3g}"
        groups = "" if self.grouping == NONE_FOUND else f"\ngroups: {self.grouping}"
        blocks = [
            f"{_title(self)}{groups}\n{name} {score}{p_value}",
            formatting.grid_text(formatting.measure_grid(self.measures)),
            "\n".join(filter(None, [self.test, *self.notes])),
        ]
        return "\n\n".join(blocks).rstrip()


@dataclass(frozen=True, kw_only=True)
class ModelScore:
    """One model's row in a comparison."""

    model: str
    value: float
    interval: tuple[float, float] | None
    """None for chance."""
    scores: list[float]
    """Each fold's own, of which `mean` and `std` are the statistics."""
    mean: float
    std: float
    seconds: float
    ranks: Shape | None
    p_value: float
    tied: bool


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """Evaluations of models on the same outer folds, the best score first. It prints as a table.

    Attributes
    ----------
    evaluations : dict of Evaluation
        For each model, what `evaluate` gives.
    models : tuple of str
    p_values : ndarray of shape (n_models,)
        Of each score against the best one: a two-sided paired t-test over the folds, corrected for
        the overlap of the training sets (Nadeau and Bengio 2003), or with `within` one over the
        subjects. NaN with a single fold.
    paired_p_values : ndarray of shape (n_models, n_models)
        The same test for every pair.
    target_p_values : ndarray of shape (n_targets, n_models, n_models), or None
        With 2 to 20 targets: the same for each one's own R squared.
    scores, seconds : ndarray of shape (n_models, n_folds)
        Each fold's own score, or NaN if it has none, and the time that its tuning and fit took.
    ranks : tuple
        For each model, its median ranks over the folds as a tuple, or None if it has none.
    task, scoring : str
    notes : tuple of str
        Which models or folds were left out, and the warnings of the fits, in brief.

    Examples
    --------
    >>> from multiway import compare
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> result = compare(X, X[:, 0].sum(axis=1), models=["flat", "chance"], verbose=0)
    >>> result.scores.shape, result.evaluation("flat").score > 0.9
    ((2, 5), True)
    """

    evaluations: dict[str, Evaluation]
    paired_p_values: Floats
    target_p_values: Floats | None = None
    left_out: tuple[str, ...] = ()
    _with_permutations: Callable[..., Evaluation]
    """Takes a model's name, X, and the options of a permutation test."""

    @property
    def models(self) -> tuple[str, ...]:
        """The models' names."""
        return tuple(self.evaluations)

    @property
    def p_values(self) -> Floats:
        """The test of each score against the best one."""
        return np.asarray(self.paired_p_values[0])

    @property
    def best(self) -> str:
        """The model with the highest score."""
        return self.models[0]

    @property
    def tied(self) -> tuple[str, ...]:
        """The models that cannot be told from the best at the 5% level, itself included."""
        pairs = zip(self.models, self.p_values, strict=True)
        return tuple(model for model, p_value in pairs if not p_value < formatting.LEVEL)

    @property
    def scores(self) -> Floats:
        """Each model's score on each fold."""
        return np.array([evaluation.fold_scores for evaluation in self.evaluations.values()])

    @property
    def seconds(self) -> Floats:
        """Each model's time on each fold."""
        return np.array([evaluation.seconds for evaluation in self.evaluations.values()])

    @property
    def ranks(self) -> tuple[Shape | None, ...]:
        """Each model's median ranks."""
        return tuple(evaluation.ranks for evaluation in self.evaluations.values())

    @property
    def task(self) -> str:
        """Such as "classification"."""
        return self.evaluations[self.best].task

    @property
    def scoring(self) -> str:
        """The name of the score."""
        return self.evaluations[self.best].scoring

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know beside the table."""
        return (*self.left_out, *warning_notes(self.evaluations))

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
        name = self.best if model is None else model
        if name not in self.evaluations:
            raise ValueError(f"model must be one of {', '.join(self.models)}; got {model!r}.")
        if not check_count("permutations", permutations, least=0):
            return self.evaluations[name]
        if X is None:
            raise ValueError("Permutations fit the model again, so give the X that was compared.")
        return self._with_permutations(
            name, X, permutations, refit_all, random_state, n_jobs, verbose
        )

    def to_records(self) -> list[dict[str, Any]]:
        """Return the table as one dict per model.

        Each has the "score", with the "low" and "high" ends of its 95% interval; the "mean" and
        "std" of the folds' own scores; and "model", "seconds", "ranks", "p_value" and "tied".
        """
        records = []
        for row in model_scores(self):
            low, high = row.interval or (math.nan, math.nan)
            copied = ("mean", "std", "seconds", "ranks", "p_value", "tied")
            record = {"model": row.model, "score": row.value, "low": low, "high": high}
            records.append(record | {name: getattr(row, name) for name in copied})
        return records

    def to_frame(self) -> Any:
        """Return the table as a pandas data frame, indexed by model."""
        import pandas

        return pandas.DataFrame(self.to_records()).set_index("model")

    def __repr__(self) -> str:
        best = self.evaluations[self.best]
        name = formatting.score_name(best.scoring, best.measures)
        grid = formatting.model_grid(model_scores(self), best.scoring, name)
        notes = "\n".join([formatting.TIED, *self.notes])
        return "\n\n".join([_title(best), formatting.grid_text(grid), notes])


def model_scores(comparison: Comparison) -> list[ModelScore]:
    rows = []
    for name, p_value in zip(comparison.models, comparison.p_values.tolist(), strict=True):
        evaluation = comparison.evaluations[name]
        mean, std = fold_statistics(evaluation)
        rows.append(
            ModelScore(
                model=name,
                value=evaluation.score,
                interval=None if name == "chance" else evaluation.interval,
                scores=evaluation.fold_scores.tolist(),
                mean=mean,
                std=std,
                seconds=float(evaluation.seconds.mean()),
                ranks=evaluation.ranks,
                p_value=p_value,
                tied=name in comparison.tied,
            )
        )
    return rows


def fold_statistics(evaluation: Evaluation) -> tuple[float, float]:
    """Return the mean and the standard deviation of the folds that have a score of their own."""
    scores = evaluation.fold_scores[~np.isnan(evaluation.fold_scores)]
    mean = float(scores.mean()) if len(scores) else math.nan
    return mean, float(scores.std(ddof=1)) if len(scores) > 1 else math.nan


def warning_notes(evaluations: Mapping[str, Evaluation]) -> list[str]:
    """Return each warning of the fits once, followed by the models that gave it."""
    models: dict[str, list[str]] = {}
    for name, evaluation in evaluations.items():
        for note in evaluation.fit_notes:
            models.setdefault(note, []).append(name)
    return [f"{note.removesuffix('.')}: {', '.join(names)}." for note, names in models.items()]


def _title(evaluation: Evaluation) -> str:
    title = f"{TASKS[evaluation.task].title.capitalize()} of {len(evaluation.y)} samples"
    if evaluation.within is not None:
        title += f" within {len(evaluation.by_group)} subjects"
    elif evaluation.by_group:
        title += f" in {len(evaluation.by_group)} groups"
    return f"{title}, {len(evaluation.fold_scores)} folds"
