"""
Longitudinal data: missed visits
================================

**The data are simulated.** This script fills in missed visits within each fold, so that nobody is
dropped, and tests which markers matter.

Each participant is a matrix of 15 markers by 6 visits. Each visit after the first is missed at
random, with a chance of 30%. Markers 2 and 7 rise over time in those who relapse.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from sklearn.pipeline import make_pipeline

from multiway import TensorClassifier, evaluate, inspection
from multiway.preprocessing import TensorImputer

rng = np.random.default_rng(0)
months = np.arange(0, 18, 3)
y = np.tile(["stable", "relapse"], 75)
complete = rng.normal(size=(150, 15, 1)) + 0.4 * rng.normal(size=(150, 15, 6)).cumsum(axis=2)
complete[np.ix_(y == "relapse", [2, 7])] += months / 10

missed = rng.random((150, 1, 6)) < 0.3
missed[:, :, 0] = False
X = xr.DataArray(
    np.where(missed, np.nan, complete),
    dims=("participant", "marker", "month"),
    coords={"marker": [f"marker {k}" for k in range(15)], "month": months},
)
print(f"{np.sum(~missed.any(axis=2))} of 150 participants came to every visit")

# %%
# `TensorImputer` does not use the outcome. It assumes that a visit is not missed *because* of the
# values that it would have given.

model = make_pipeline(TensorImputer(), TensorClassifier())
result = evaluate(model, X, y, cv=3)
found = inspection.significance(model, X, y, mode="marker")
print(result, found, sep="\n\n")

# %%
# The simulation knows what the missed visits would have shown.

filled = np.asarray(TensorImputer().fit_transform(X))
_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for k in range(5):
    gaps = missed[k, 0]
    (line,) = ax.plot(months, complete[k, 2], ".-")
    ax.plot(months[gaps], filled[k, 2, gaps], "o", fillstyle="none", color=line.get_color())
ax.set(xlabel="month", ylabel="marker 2", xticks=months)
ax.set_title("Five participants: true courses, and filled values (rings)")
plt.show()
