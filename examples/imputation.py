"""
Real data: filling gaps in fluorescence
=======================================

**The data are real:** the kinetic fluorescence measurements of Nikolajsen, Booksh, Hansen and Bro
(2003), *Analytica Chimica Acta* 475, 137. TensorLy ships them.

Each sample is a tensor of emission by excitation by time, and some values are missing. This script
fills them, and measures the error by hiding values that are known.
"""

import matplotlib.pyplot as plt
import numpy as np
from tensorly.datasets import load_kinetic

from multiway.preprocessing import TensorImputer

data = load_kinetic()
_, emission, excitation, minutes = data.ticks
# TensorLy writes missing values as zeros, and lists five samples as outliers.
X = np.where(data.missing_values_position, np.nan, data.tensor)
X = np.delete(X, data.outlier_measurements_idx, axis=0)
print(X.shape, "with", np.isnan(X).sum(), "missing values")

# %%
# Hide a fifth of the time points of each sample, at all wavelengths, and compare what is filled in
# with what was measured. Make this check on your own data too, with gaps like those that you have.

hidden = np.random.default_rng(0).random((len(X), 1, 1, len(minutes))) < 0.2
gappy = np.where(hidden, np.nan, X)
filled = TensorImputer().fit_transform(gappy)

guesses = {"TensorImputer": filled, "the mean of the other samples": np.nanmean(gappy, axis=0)}
errors = {
    name: np.nanmean((guess - X) ** 2, where=hidden) ** 0.5 for name, guess in guesses.items()
}
for name, error in errors.items():
    print(f"RMS error of {name}: {error:.1f}")

_, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for k in range(0, 40, 10):
    gaps = hidden[k, 0, 0]
    (line,) = ax.plot(minutes, X[k, 6, 7])
    ax.plot(np.compress(gaps, minutes), filled[k, 6, 7, gaps], "o", c=line.get_color(), mfc="none")
ax.set(xlabel="minutes", ylabel=f"intensity at {emission[6]:g} nm, excited at {excitation[7]} nm")
ax.set_title("Four samples: measured, and filled values (rings)")
plt.show()

# %%
# Before a model, put the imputer in a pipeline or give ``--impute``, so that it is fitted within
# each fold. The guide to :doc:`missing values </missing-values>` tells when filling is safe.
