"""Cross-validation on 1,000 samples of 64 x 64 x 64, on a GPU and on one thread of the CPU."""

from functools import partial

import numpy as np
from sklearn.base import clone

from benchmarks import planted
from benchmarks.harness import header, one_thread, parser, row, timed
from multiway import CPRegressorCV, TensorRegressor, TraceNormRegressorCV

MODELS = {
    "trace-norm": TraceNormRegressorCV(10, norm="scaled_latent", eps=0.01),
    "cp": CPRegressorCV((3,), alphas=3),
    "default": TensorRegressor(),
}


def main():
    arguments = parser(__doc__, MODELS)
    arguments.add_argument("--device", default="cuda")
    arguments.add_argument("--side", type=int, default=64)
    options = arguments.parse_args()
    X = np.empty((1000, *[options.side] * 3), np.float32)
    y, _ = planted.fill(X, strength=10)
    header("model", "GPU, s", "CPU, s", "speed-up", "change in the coefficients")
    for name in options.problems:
        model = clone(MODELS[name]).set_params(device=options.device)
        # The first use of a GPU loads its libraries.
        model.fit(X[:50, :4, :4, :4], y[:50])
        fast, ours = timed(partial(model.fit, X, y), repeats=1)
        with one_thread():
            slow, expected = timed(partial(MODELS[name].fit, X, y), repeats=1)
        change = np.linalg.norm(ours.coef_ - expected.coef_) / np.linalg.norm(expected.coef_)
        row(name, f"{fast:.1f}", f"{slow:.1f}", f"{slow / fast:.1f}", f"{change:.0e}")


if __name__ == "__main__":
    main()
