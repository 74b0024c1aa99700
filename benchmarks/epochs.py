"""The default model on studies of 500 to 5,000 EEG epochs, against the field's linear models."""

import warnings
from functools import partial

import numpy as np
from scipy.linalg import solve
from scipy.signal import butter, sosfiltfilt
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import roc_auc_score

from benchmarks.harness import header, on_both_thread_settings, parser, row, timed
from benchmarks.problems import read
from multiway import TensorClassifier

SIZES = ("500", "1000", "2000", "5000")
_LENGTH, _STEP, _RATE = 100, 10, 160
_TRAINING_TRIALS, _N_TEST = 130, 3000


def epochs(n_samples, seed):
    """Return training and test windows of real EEG, of which a quarter have a planted response.

    The windows come from different trials. The response has two waves, each around one electrode.
    """
    rng = np.random.default_rng(seed)
    band = butter(4, (1, 30), "bandpass", fs=_RATE, output="sos")
    trials = sosfiltfilt(band, read("eeg_motor")["X"]).astype(np.float32)
    times, n_channels = np.arange(_LENGTH) / _RATE, trials.shape[1]
    waves = np.exp(-(((times - [[0.3], [0.17]]) / [[0.06], [0.025]]) ** 2)) * [[1], [-1]]
    correlations = np.corrcoef(trials.swapaxes(0, 1).reshape(n_channels, -1))
    maps = correlations[rng.choice(n_channels, 2)] ** 8
    response = 3 * (maps / np.sqrt(np.mean(maps**2, axis=1, keepdims=True))).T @ waves

    def windows(chosen, count):
        n_starts = (trials.shape[2] - _LENGTH) // _STEP
        places = np.divmod(rng.choice(len(chosen) * n_starts, count, replace=False), n_starts)
        X = np.array(
            [trials[chosen[k], :, _STEP * j :][:, :_LENGTH] for k, j in np.transpose(places)]
        )
        y = rng.random(count) < 0.25
        X += np.multiply.outer(y * rng.normal(1, 0.3, count), response).astype(np.float32)
        return X, y

    train, test = np.split(rng.permutation(len(trials)), [_TRAINING_TRIALS])
    return *windows(train, n_samples), *windows(test, _N_TEST)


def default(X, y):
    return TensorClassifier().fit(X, y).coef_


def shrinkage_lda(X, y):
    """Ledoit and Wolf's covariance, and a Cholesky solve, which is quicker than scikit-learn's."""
    flat = X.reshape(len(X), -1)
    means = np.array([flat[y == label].mean(axis=0) for label in (False, True)])
    covariance, _ = ledoit_wolf(flat - means[y.astype(int)], assume_centered=True)
    return solve(covariance, means[1] - means[0], assume_a="pos", overwrite_a=True)


def ridge(X, y):
    flat = X.reshape(len(X), -1)
    alphas = flat.var(axis=0).sum() * np.logspace(-4, 3, 15)
    return RidgeClassifierCV(alphas).fit(flat, y).coef_


MODELS = {"default": default, "shrinkage LDA": shrinkage_lda, "RidgeClassifierCV": ridge}


def main():
    arguments = parser(__doc__, SIZES)
    arguments.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    arguments.add_argument("--draws", type=int, default=2)
    options = arguments.parse_args()
    header("epochs", *(f"{name}: seconds, AUC" for name in options.models))
    for size in options.problems:
        outcomes = {name: [] for name in options.models}
        for seed in range(options.draws):
            X, y, X_test, y_test = epochs(int(size), seed)
            for name, each in outcomes.items():
                seconds, coef = timed(partial(MODELS[name], X, y), repeats=1)
                scores = X_test.reshape(len(X_test), -1) @ coef.ravel()
                each.append((seconds, roc_auc_score(y_test, scores)))
        row(size, *("{:.2f}, {:.3f}".format(*np.mean(each, axis=0)) for each in outcomes.values()))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        on_both_thread_settings(main)
