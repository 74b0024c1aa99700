"""
Real data: antibodies in COVID-19
=================================

**The data are real:** serum antibodies from Zohar et al. (2020), *Cell* 183, 1508, as prepared by
Tan et al. (2021), *Molecular Systems Biology* 17, e10243. TensorLy ships them.

Each sample is a matrix of 6 viral antigens by 11 receptors and antibody types. This script tells
patients' samples from those labelled negative, and shows what differs.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from tensorly.datasets import load_covid19_serology

from multiway import TensorClassifier, compare, inspection, plot

data = load_covid19_serology()
status, antigens, receptors = data.ticks
X = xr.DataArray(
    data.tensor,
    dims=("sample", "antigen", "receptor"),
    coords={"antigen": antigens, "receptor": receptors},
)
y = np.where(status == "Negative", "negative", "patient")
print(X.shape, "of which", np.sum(y == "negative"), "are negative")

# %%
# The classes are unequal, so the score is the AUC. On so small a matrix, the default model cannot
# be told from flat logistic regression.
#
# **This copy of the data does not say which samples come from the same patient.** If some do, the
# scores may be too high. In your own study, give the patients as ``groups``.

result = compare(X, y, models=["default", "flat", "chance"], verbose=0)
print(result)

# %%
# The activation pattern shows how a sample changes as the model grows surer of "patient".

model = TensorClassifier().fit(X, y)
pattern = inspection.activation_pattern(model, X)
figure = plot.coefficients(pattern)
plt.show()
