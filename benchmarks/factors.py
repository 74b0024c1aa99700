"""CP and Tucker regression on planted tensors of CP rank 3, against TensorLy."""

import functools
import statistics

import numpy as np

from benchmarks.harness import header, on_both_thread_settings, parser, peak_megabytes, row, timed
from benchmarks.peers import tensorly_regression
from multiway import CPRegressor, TuckerRegressor

RANK, N_SAMPLES, NOISE = 3, 1000, 0.1
SHAPES = {"cube": (32, 32, 32), "matrix": (64, 64)}
MODELS = {
    "CP": (CPRegressor, tensorly_regression.fit_cp),
    "Tucker": (TuckerRegressor, tensorly_regression.fit_tucker),
}


def planted(shape, seed):
    rng = np.random.default_rng(seed)
    factors = [rng.normal(size=(size, RANK)) for size in shape]
    terms = zip(*(factor.T for factor in factors), strict=True)
    coef = sum(functools.reduce(np.multiply.outer, term) for term in terms)
    coef /= np.linalg.norm(coef)
    X = rng.standard_normal((N_SAMPLES, *shape))
    return X, np.tensordot(X, coef, len(shape)) + NOISE * rng.normal(size=N_SAMPLES), coef


def main():
    arguments = parser(__doc__, SHAPES)
    arguments.add_argument("--seeds", type=int, default=20)
    arguments.add_argument("--peer-seeds", type=int, default=3, help="how many TensorLy gets")
    options = arguments.parse_args()
    header(
        *("samples", "model", "seconds", "median error", "worst error", "under 0.08", "peak, MB"),
        *("TensorLy, s", "speed-up", "its errors", "ours on those seeds"),
    )
    for shape in map(SHAPES.get, options.problems):
        for name, (kind, peer) in MODELS.items():
            ours, theirs = [], []
            for seed in range(options.seeds):
                X, y, coef = planted(shape, seed)
                fit = functools.partial(kind(RANK).fit, X, y)
                seconds, model = timed(fit, repeats=1)
                ours.append((seconds, np.linalg.norm(model.coef_ - coef)))
                if seed < options.peer_seeds:
                    seconds, found = timed(functools.partial(peer, X, y, RANK, seed), repeats=1)
                    theirs.append((seconds, np.linalg.norm(found - coef)))
            (times, errors), (peer_times, peer_errors) = np.transpose(ours), np.transpose(theirs)
            row(
                " x ".join(map(str, shape)),
                name,
                f"{statistics.median(times):.2f}",
                f"{statistics.median(errors):.3f}",
                f"{errors.max():.3f}",
                f"{(errors < 0.08).sum()} of {len(errors)}",
                f"{peak_megabytes(fit):.0f} (X: {X.nbytes / 1e6:.0f})",
                f"{peer_times.mean():.1f}",
                f"{peer_times.sum() / times[: len(theirs)].sum():.0f}",
                ", ".join(f"{error:.4f}" for error in peer_errors),
                ", ".join(f"{error:.4f}" for error in errors[: len(theirs)]),
            )


if __name__ == "__main__":
    on_both_thread_settings(main)
