"""By simulation: p-values are uniform under the null, tests have power, and intervals cover."""

import time
from functools import partial
from typing import NamedTuple

import mne
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from sklearn.metrics import get_scorer, make_scorer, root_mean_squared_error
from xarray import DataArray

from benchmarks.harness import header, row, simulate
from benchmarks.problems import eeg
from multiway import TensorClassifier, TensorRegressor, evaluate
from multiway.inspection import significance

N, SHAPE, NEW = 60, (4, 8), 6000
UNTOLD_SIGNAL = 2
LEVELS = (0.01, 0.05, 0.2, 0.5, 0.8)
SCORERS = {name: get_scorer(name) for name in ("accuracy", "balanced_accuracy", "roc_auc", "r2")}
SCORERS["rmse"] = make_scorer(root_mean_squared_error)
# Only the first half of the first channel ever has an effect.
EFFECT = np.outer(np.arange(SHAPE[0]) == 0, np.arange(SHAPE[1]) < SHAPE[1] // 2)


class Study(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    given: dict

    def model(self, **options):
        return (TensorClassifier if self.y.dtype == bool else TensorRegressor)(**options)


def noise(rng, n):
    """Smooth in time, with a source that all channels share."""
    white = rng.normal(size=(n, *SHAPE)) + 0.5 * rng.normal(size=(n, 1, SHAPE[1]))
    return 1.5 * gaussian_filter1d(white, 0.8, mode="wrap")


def study(X, y, signal, **given):
    return Study(X + signal * np.multiply.outer(y, EFFECT), y, given)


def classes(rng, n, signal, share=0.5):
    return study(noise(rng, n), rng.permutation(n) < share * n, signal)


def numbers(rng, n, signal):
    return study(noise(rng, n), rng.normal(size=n) / 2, signal)


def whole_groups(rng, n, signal):
    """Each person has one label, and three samples that are much alike."""
    groups = np.arange(n) // 3
    X = 0.8 * noise(rng, n // 3)[groups] + 0.6 * noise(rng, n)
    return study(X, (rng.permutation(n // 3) < n // 6)[groups], signal, groups=groups)


def within_groups(rng, n, signal):
    """Each run of ten samples has its own level of y, and of X."""
    groups = np.arange(n) // 10
    X = 0.6 * noise(rng, n // 10)[groups] + 0.8 * noise(rng, n)
    y = 0.3 * rng.normal(size=n // 10)[groups] + 0.4 * rng.normal(size=n)
    return study(X, y, signal, groups=groups)


def confounded(rng, n, signal, has_classes=True, is_site=False):
    """A covariate drives both y and every entry of X."""
    cause = rng.integers(3, size=n) - 1.0 if is_site else rng.normal(size=n)
    y = cause + rng.logistic(size=n) > 0 if has_classes else (cause + rng.normal(size=n)) / 2
    covariates = {"site": cause.astype(str)} if is_site else {"age": cause}
    return study(noise(rng, n) + cause[:, None, None], y, signal, covariates=covariates)


DESIGNS = {
    "two classes": classes,
    "classes of 84% and 16%": partial(classes, share=0.84),
    "numbers": numbers,
    "20 people, one label each": whole_groups,
    "6 runs with their own levels": within_groups,
    "classes, confounded by age": confounded,
    "numbers, confounded by age": partial(confounded, has_classes=False),
    "classes, confounded by site": partial(confounded, is_site=True),
}


def related(rng, n, signal, base=classes, spread=0.75, column=None):
    """Three scans of each specimen, far apart in the rows. A `column` may tell which is which."""
    specimens, which = base(rng, n // 3, signal), np.arange(n) % (n // 3)
    X = specimens.X[which] + spread * noise(rng, n)
    if column:
        X = DataArray(X, {column: ("sample", which)}, ("sample", "channel", "time"))
    return Study(X, specimens.y[which], {})


def oversampled(rng, n, signal):
    """The rare class is copied until the classes are equal."""
    X, y, _ = classes(rng, 2 * n // 3, signal, share=0.25)
    rows = np.r_[np.arange(len(y)), np.flatnonzero(y), np.flatnonzero(y)]
    return Study(X[rows], y[rows], {})


def in_order(rng, n, signal):
    X, y, _ = numbers(rng, n, signal)
    return Study(X[np.argsort(y)], np.sort(y), {})


def series(rng, n, signal):
    """Each sample, and each target, is much like the one before."""
    X, y = (lfilter([0.6], [1, -0.8], each, axis=0) for each in numbers(rng, n, 0)[:2])
    return study(X, y, signal)


def recorded(rng, n, signal, block=1, step=1):
    """Epochs of one drifting recording. Classes come in blocks, or epochs overlap by a step < 1."""
    length = SHAPE[1]
    starts = np.round(np.arange(n) * step * length).astype(int)
    white = rng.normal(size=(SHAPE[0], starts[-1] + length))
    values = white + (block > 1) * lfilter([0.2], [1, -0.98], rng.normal(size=white.shape))
    y = np.repeat(rng.permutation(n // block) % 2 == 0, block)
    values[0, starts[y, None] + np.arange(length // 2)] += signal
    raw = mne.io.RawArray(values, mne.create_info(SHAPE[0], length, "eeg"), verbose="error")
    events = np.column_stack([starts, 0 * starts, y + 1])
    last = 1 - 1 / length
    return Study(mne.Epochs(raw, events, None, 0, last, None, preload=True, verbose="error"), y, {})


# Nothing is given for these but X, with what it carries, and y.
UNTOLD = {
    "classes, a column `subject`": partial(related, column="subject"),
    "numbers, a column `oil`": partial(related, base=numbers, column="oil"),
    "classes, close replicates": partial(related, spread=0.25),
    "numbers, close replicates": partial(related, base=numbers, spread=0.25),
    "classes, copies": partial(related, spread=0),
    "numbers, copies": partial(related, base=numbers, spread=0),
    "a rare class, oversampled": oversampled,
    "numbers, sorted": in_order,
    "numbers, a time series": series,
    "classes in 10 blocks, with drift": partial(recorded, block=6),
    "classes, overlapping epochs": partial(recorded, step=0.5),
    "numbers, loose replicates": partial(related, base=numbers),
    "classes, loose replicates in turn": lambda *given: whole_groups(*given)._replace(given={}),
    "classes, loose replicates far apart": related,
}


def studies(design, signal, runs, first=0):
    for seed in range(first, first + runs):
        yield seed, (DESIGNS | UNTOLD)[design](np.random.default_rng(seed), N, signal)


def share(flags):
    """Return a percentage with its standard error."""
    mean = np.mean(flags)
    return f"{100 * mean:.1f} ± {100 * np.sqrt(mean * (1 - mean) / len(flags)):.1f}"


def scores_and_p(design, signal, runs, first=0):
    """Return the default model's score and p-value in each study."""
    results = (
        evaluate(s.model(cv=2), s.X, s.y, cv=2, permutations=199, random_state=seed, **s.given)
        for seed, s in studies(design, signal, runs, first)
    )
    return np.transpose([(own.score, own.p_value) for own in results])


def null(runs):
    header("no effect", "p ≤ 0.01, %", "p ≤ 0.05, %", "p ≤ 0.2, %", "p ≤ 0.5, %", "p ≤ 0.8, %")
    pooled = []
    for number, design in enumerate(DESIGNS):
        pooled.append(p := scores_and_p(design, 0, runs, first=number * runs)[1])
        row(design, *(share(p <= level) for level in LEVELS))
    row("all", *(share(np.concatenate(pooled) <= level) for level in LEVELS))


def power(runs):
    """Scores of studies without an effect stand in for refitting the model to every shuffle."""
    header("with an effect", "p ≤ 0.05, %", "against the whole null distribution, %")
    for design in ("two classes", "numbers"):
        nothing = studies(design, 0, 199, first=runs)
        scores = np.array([evaluate(s.model(cv=2), s.X, s.y, cv=2).score for _, s in nothing])
        found, p = scores_and_p(design, 1, runs)
        whole = (1 + np.sum(scores >= found[:, None], axis=1)) / (1 + len(scores))
        row(design, share(p <= 0.05), share(whole <= 0.05))


def intervals(runs):
    """Each study's model is scored on many new samples. The mean of that is what is estimated."""
    covers = "covers that mean, %", "the study's own model, %"
    header("design", "effect", "measure", "mean on new samples", *covers, "width")
    cases = [(name, signal) for name in list(DESIGNS)[:5] for signal in (0, 1)]
    for design, signal in cases:
        new, found = DESIGNS[design](np.random.default_rng(10**6), NEW, signal), {}
        for _, s in studies(design, signal, runs):
            result = evaluate(s.model(cv=2), s.X, s.y, **s.given)
            model = s.model(cv=2).fit(s.X, s.y, **s.given)
            for name, scorer in SCORERS.items():
                if name in result.measures:
                    truth = scorer(model, new.X, new.y)
                    found.setdefault(name, []).append((truth, *result.measures[name].interval))
        for name, triples in found.items():
            truth, low, high = np.transpose(triples)
            cells = (share((low <= own) & (own <= high)) for own in (truth.mean(), truth))
            row(design, signal, name, f"{truth.mean():.2f}", *cells, f"{np.median(high - low):.2f}")


def least_p(study, **options):
    """A test that is refused, as for blocks that happen to come class by class, finds nothing."""
    try:
        return significance(study.model(), study.X, study.y, **options).p_values.min()
    except ValueError as error:
        if "one after the other" not in str(error):
            raise
        return 1


def untold(runs):
    """Test and score the designs that the library must find for itself."""
    tests = "false findings of evaluate, %", "of significance, %", "if overruled, %"
    header("untold", *tests, "covers, %", "power of evaluate, %", "of significance, %")
    for design, make in UNTOLD.items():
        cells = []
        for signal in (0, UNTOLD_SIGNAL):
            new, outcomes = make(np.random.default_rng(10**6), NEW, signal), []
            for seed, s in studies(design, signal, runs):
                model, options = s.model(cv=2), {"permutations": 39, "random_state": seed}
                p_values = [evaluate(model, s.X, s.y, cv=2, **options).p_value or 1]
                p_values += [least_p(s, groups=groups, **options) for groups in (None, "none")]
                result = evaluate(model, s.X, s.y)
                truth = SCORERS[result.scoring](model.fit(s.X, s.y), new.X, new.y)
                outcomes.append([*p_values, truth, *result.interval])
            *p_values, truth, low, high = np.transpose(outcomes)
            cells.append(
                [*(p <= 0.05 for p in p_values), (low <= truth.mean()) & (truth.mean() <= high)]
            )
        (*false, covers), (*power, _, covers_effect) = cells
        row(design, *map(share, [*false, np.r_[covers, covers_effect], *power]))


def cost(_):
    problem = eeg()
    X, y, model = problem.X, problem.y, TensorClassifier()
    works = {
        "one evaluation": lambda: evaluate(model, X, y).p_value,
        "with 199 permutations": lambda: evaluate(model, X, y, permutations=199).p_value,
        "significance of each entry": lambda: significance(model, X, y).p_values.min(),
        "of each channel": lambda: significance(model, X, y, mode=1).p_values.min(),
    }
    header("on the EEG problem", "processor seconds", "evaluations", "least p")
    seconds = []
    for name, work in works.items():
        start = time.process_time()
        p_value = work()
        seconds.append(time.process_time() - start)
        row(name, f"{seconds[-1]:.1f}", f"{seconds[-1] / seconds[0]:.1f}", p_value or "")


# Simulated studies for each row. Those that refit the default model twenty times are the dearest.
RUNS = {cost: 1, null: 40, intervals: 80, power: 40, untold: 40}

if __name__ == "__main__":
    simulate(RUNS, __doc__)
