"""
Spectra: a calibration from fluorescence landscapes
===================================================

**The data are simulated.** This script calibrates one analyte among interferents, compares that
with PLS, and gives new samples intervals and a warning.

Each sample is a matrix of emission by excitation wavelengths, with three overlapping fluorophores
and noise.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

from multiway import TensorRegressor, compare, inspection, plot

rng = np.random.default_rng(0)
emission, excitation = np.arange(300, 461, 4), np.arange(240, 301, 5)
peaks = [(350, 280), (335, 265), (385, 275), (420, 255)]  # the last is not in the calibration
landscapes = np.array(
    [
        np.exp(-np.add.outer(((emission - em) / 30) ** 2, ((excitation - ex) / 18) ** 2))
        for em, ex in peaks
    ]
)
amounts = rng.uniform(0, 10, size=(63, 4))
amounts[:, 3] = 0
amounts[62, 3] = 8
X = xr.DataArray(
    np.tensordot(amounts, landscapes, 1) + rng.normal(size=(63, 41, 13)),
    dims=("sample", "emission", "excitation"),
    coords={
        "emission": ("emission", emission, {"units": "nm"}),
        "excitation": ("excitation", excitation, {"units": "nm"}),
    },
)
X, new, y, truth = X[:60], X[60:], amounts[:60, 0], amounts[60:, 0]

# %%
# Every model is tuned inside the same folds. On clean spectra, PLS is often as good.

result = compare(X, y, models=[("multiway", TensorRegressor()), "pls", "chance"], verbose=0)
print(result)

# %%
# The weights are positive at the analyte's peak, and negative where they cancel the interferents.

model = TensorRegressor().fit(X, y)
figure = plot.coefficients(model)

# %%
# Of three new samples, the last holds a fluorophore that the calibration never saw. Its interval
# knows nothing of that, but the detector does.

lower, upper = model.predict_interval(new, level=0.9)
reasons = inspection.OutlierDetector().fit(X).reasons(new)
for row in zip(truth, lower, upper, reasons, strict=True):
    print("true {:.1f}, predicted {:.1f} to {:.1f}  {}".format(*row))
plt.show()

# %%
# From a MATLAB file that holds the landscapes, their wavelengths and the concentrations::
#
#     multiway fit eem.mat --target y --axes emission=EmAx:nm,excitation=ExAx:nm --report eem.html
#
# Folds are blocks of consecutive samples, which tests the model on a stretch of time that it has
# not seen. With ``--shuffle`` its neighbours in time are among the training samples, and a process
# that drifts scores far higher. Report the one that matches how the model will be used.
