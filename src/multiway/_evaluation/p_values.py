"""Adding p-values to an evaluation, by putting shuffled labels through the same procedure.

The default model is refitted to only some shuffles, and its first stage ranks the others. Each of
its members starts as a ridge regression in some geometry. The samples' inner products in a geometry
need no labels, and one eigendecomposition of them gives the regression's marginal likelihood for
every labelling and every penalty.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from multiway._base.types import Floats, Values
from multiway._data import blocks
from multiway._data.device import device_name
from multiway._data.samples import Samples
from multiway._estimators.pipelines import steps_of, unwrap
from multiway._estimators.tensor import DEFAULT_MODELS
from multiway._evaluation.cross_validation import subjects
from multiway._evaluation.held_out import HeldOutPredictions
from multiway._evaluation.judge import Judge
from multiway._evaluation.labellings import Labellings
from multiway._evaluation.metrics import BEST_AT_TRUTH, usual_metrics
from multiway._evaluation.results import Evaluation
from multiway._evaluation.shuffling import Shuffler, against_majority, at_least, ignores_labels
from multiway._fitting.blend.centred import CentredData
from multiway._fitting.blend.model import Blend
from multiway._fitting.blend.screening import first_grid
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold
from multiway._fitting.targets import DataTerm
from multiway._fitting.task import REGRESSION
from multiway._solvers.priors.geometry import SCALINGS

# The default model is refitted to one block of labellings, which is enough for a test at 5%.
_LEAST_BLOCK = 20
_MOST_BLOCKS = 10
_BORDERLINE = 0.15
# The variance that X explains, over that of the noise.
_RATIOS = np.logspace(-2.5, 4, 14)


def with_p_values(
    judge: Judge, held: HeldOutPredictions, count: int, refit_all: bool, random_state: Any
) -> Evaluation:
    """Rank the true labelling among `count` shuffles, which are dealt into equal blocks."""
    result, validation = judge.evaluation(held), judge.validation
    if not count:
        return result
    grouping = validation.observed.info.grouping
    if grouping.sequence:
        return replace(result, notes=tuple(dict.fromkeys([*grouping.cautions, *result.notes])))
    drawn, n_blocks = Labellings.of(validation.observed, judge.contender.estimator), 1
    if not refit_all and not drawn.can_list(count) and _has_first_stage(judge):
        n_blocks = int(np.clip((count + 1) // _LEAST_BLOCK, 1, _MOST_BLOCKS))
        count -= (count + 1) % n_blocks
    labellings = [validation.observed.y, *drawn.others(count, check_random_state(random_state))]
    size = len(labellings) // n_blocks
    evidence = _evidence(judge, labellings, drawn) if n_blocks > 1 else np.zeros(size)

    # Each measure of classes gets a p-value of its own.
    of_classes = usual_metrics(held.predictions) if validation.observed.task.has_classes else {}
    metrics = [judge.metric, *of_classes.values()]

    def scores(predictions: HeldOutPredictions) -> Floats:
        return np.array([judge.score(predictions, metric) for metric in metrics])

    def is_beaten(predictions: HeldOutPredictions) -> bool:
        return not at_least(scores(predictions), true).any()

    true = scores(held)
    # Grades have one score for all the classes, for which a `perfect_trial` cannot stand in.
    has_bound = validation.scoring in BEST_AT_TRUTH and not validation.observed.task.is_ranked
    stops_early = n_blocks > 1 and has_bound
    refits = validation.run_shuffled(
        judge.contender, labellings[1:size], is_beaten if stops_early else None
    )
    table = np.array([true, *map(scores, refits)])
    p_value, *others = (blocked_p_value(column, evidence) for column in table.T)
    measures = dict(result.measures)
    for (name, measure), p in zip(measures.items(), others, strict=False):
        raised = against_majority(p, name, measure.value, measure.chance)
        measures[name] = replace(measure, p_value=raised)

    notes = drawn.notes(len(labellings) - 1)
    if any(isinstance(w, ConvergenceWarning) for refit in refits for w in refit.warnings):
        notes.append("Some fits to shuffled labels ran out of iterations.")
    raised = against_majority(p_value, result.scoring, result.score, result.chance)
    if raised > p_value:
        notes.append(f"p is raised to {raised}, since the commonest class alone does as well.")
    elif n_blocks > 1 and 1 / len(labellings) < p_value <= _BORDERLINE:
        notes.append(
            f"p rests on only {size - 1} refits, and could differ by 0.05 with other shuffles. "
            "refit_all=True (--refit-all), or more permutations, makes it more precise."
        )
    return replace(
        result,
        p_value=raised,
        smallest_p=drawn.smallest_p(len(labellings) - 1),
        n_permutations=len(labellings) - 1,
        null_scores=np.empty(0) if stops_early else table[1:, 0],
        measures=measures,
        test=f"p is from {drawn.describe(count)}. {_account(size, n_blocks)}",
        notes=(*notes, *result.notes),
    )


def blocked_p_value(scores: Floats, evidence: Floats) -> float:
    """Return p for the first labelling, from the scores of its block and the evidence of all.

    Order all labellings by their score's rank within their own block, and equal ranks by their
    evidence. That favours none, so under the null the true one's place is uniform. Each block has
    one labelling of each rank. Which of another block's has ours is unknown, so it counts against
    us if any there has as much evidence. The place can then only be overstated, and p is valid.
    """
    blocks = evidence.reshape(-1, len(scores))
    n_better = np.sum(at_least(scores[1:], scores[0]))
    n_equal = np.sum(at_least(blocks, evidence[0]).any(axis=1))
    return float((n_better * len(blocks) + n_equal) / len(evidence))


def _account(size: int, n_blocks: int) -> str:
    if n_blocks == 1:
        return "The model was tuned, fitted and scored anew for each."
    return (
        f"The model was tuned, fitted and scored anew for {size - 1} of them, and its rank among "
        f"these fixes p to a step of {1 / size:.2g}. The other {size * (n_blocks - 1)} only place "
        "p within that step, by the marginal likelihood of the model's first stage, a set of ridge "
        "regressions."
    )


def _has_first_stage(judge: Judge) -> bool:
    """Tell whether the model is the default one, after steps that learn nothing from y."""
    observed = judge.validation.observed
    n_samples = max(map(len, subjects(observed.info.within, len(observed.y))))
    steps, estimator = unwrap(judge.contender.estimator)
    is_default = not steps and type(estimator) in DEFAULT_MODELS
    is_blind = all(map(ignores_labels, steps_of(judge.validation.preprocessing)))
    return is_default and is_blind and n_samples <= blocks.LARGEST_GRAM


def _evidence(judge: Judge, labellings: Sequence[Values], drawn: Labellings) -> Floats:
    validation, total = judge.validation, np.zeros(len(labellings))
    device = device_name(unwrap(judge.contender.estimator)[1].device)
    for rows, shuffler in drawn.parts:
        transformed = validation.preprocess(Fold(rows, rows[:1])).X
        X = validation.observed.X if transformed is None else transformed
        X = X if len(rows) == len(X) else X.take(rows)
        total += log_likelihood_ratios(X, [y[rows] for y in labellings], shuffler, device)
    return total


def log_likelihood_ratios(
    X: Samples, labellings: Sequence[Values], shuffler: Shuffler, device: str | None
) -> Floats:
    """Return each labelling's log-likelihood ratio of the best ridge regression to none."""
    targets = shuffler.residuals(np.hstack([shuffler.targets(y) for y in labellings]))
    lengths = np.linalg.norm(targets, axis=0)
    varies = lengths > 0
    targets /= np.where(varies, lengths, 1.0)
    best = np.full(len(labellings), -np.inf)
    for kernel in _kernels(X, device):
        of_units = shuffler.means(shuffler.means(kernel).T)
        values, vectors = np.linalg.eigh(shuffler.residuals(shuffler.residuals(of_units).T))
        values = np.maximum(values, 0)
        variances = 1 + _RATIOS[:, None] * values / (values.mean() or 1.0)
        misfit = np.where(varies, (1 / variances) @ (vectors.T @ targets) ** 2, 1.0)
        each = -shuffler.freedom * np.log(misfit) - np.log(variances).sum(axis=1)[:, None] * varies
        totals = each.reshape(len(_RATIOS), len(labellings), -1).sum(axis=2) / 2
        best = np.maximum(best, totals.max(axis=0))
    return best


def _kernels(X: Samples, device: str | None) -> Iterator[Floats]:
    """Yield the inner products in each geometry with which the default model's search begins."""
    # Made-up targets ensure that nothing here depends on which labelling is the true one.
    observed = Observations.read(X, np.arange(len(X)), REGRESSION)
    term = DataTerm(REGRESSION.default_loss)
    centred = CentredData(observed, Blend(term=term, tol=1.0, max_iter=1, device=device))
    grids = (first_grid(scaling, centred.covariances, centred.mode_sets) for scaling in SCALINGS)
    for geometry in dict.fromkeys(itertools.chain(*grids)):
        yield centred.X.kernel(centred.covariances.steps(geometry))
