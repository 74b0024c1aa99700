"""aeon's MiniRocket with ridge. It needs an older NumPy, so it runs as a script in its own place.

The one argument is a file with X, y, train and test, which is replaced by the predictions.
"""

import sys

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from aeon.regression.convolution_based import MiniRocketRegressor

# MiniRocket's filters have this length.
SHORTEST = 9


def main(path):
    data = dict(np.load(path))
    X, y = data["X"], data["y"]
    # The series is the last mode that is long enough, and all other modes are its channels.
    axis = max(axis for axis in range(1, X.ndim) if X.shape[axis] >= SHORTEST)
    X = np.ascontiguousarray(np.moveaxis(X, axis, -1).reshape(len(X), -1, X.shape[axis]))
    kind = MiniRocketRegressor if data["is_regression"] else MiniRocketClassifier
    model = kind(random_state=0).fit(X[data["train"]], y[data["train"]])
    np.savez(path, predicted=model.predict(X[data["test"]]))


if __name__ == "__main__":
    main(sys.argv[1])
