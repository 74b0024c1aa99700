"""
Connectomes: which connections differ in patients
=================================================

**The data are simulated.** This script predicts a diagnosis from connectomes, adjusts for age, and
tests every edge with the family-wise error controlled.

Each person is a symmetric matrix of regions by regions. In patients, three regions of the default
network are less connected. Patients are also older, and age weakens one visual connection, which is
no sign of the disease.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

from multiway import TensorClassifier, evaluate, inspection, plot

rng = np.random.default_rng(0)
regions = ["mPFC", "PCC", "angular", "V1", "V2", "MT", "M1", "S1", "SMA", "insula", "ACC", "dlPFC"]
is_patient = np.arange(160) % 2 == 1
y = np.where(is_patient, "patient", "control")
covariates = {"age": rng.normal(55, 9, 160) + 9 * is_patient}

networks = np.kron(np.eye(4), np.ones((3, 3)))
edges = 0.1 + 0.4 * networks + 0.1 * rng.normal(size=(160, 12, 12))
edges[is_patient, :3, :3] -= 0.11
edges[:, 3, 4] -= 0.015 * (covariates["age"] - 60)
upper = np.triu(edges, 1)
X = xr.DataArray(
    upper + upper.mT,
    dims=("person", "region", "other_region"),
    coords={"region": regions, "other_region": regions},
)

# %%
# The score includes what age predicts. The test of the edges leaves that out, so only those of the
# default network should pass.

result = evaluate(TensorClassifier(), X, y, covariates=covariates)
found = inspection.significance(TensorClassifier(), X, y, covariates=covariates)
print(result, found, sep="\n\n")

# %%
# The strongest edges of the activation pattern, with their signs. Their size is not a test.

model = TensorClassifier().fit(X, y, covariates=covariates)
pattern = inspection.activation_pattern(model, X, covariates=covariates)
ax = plot.edges(pattern, n_edges=10)
plt.show()

# %%
# From a folder with one CSV matrix for each person, and a table that names the files::
#
#     multiway fit matrices people.csv --target diagnosis --covariates age --report edges.html
