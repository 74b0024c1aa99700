"""
fMRI: a map of what tells two conditions apart
==============================================

**The data are simulated.** This script reads NIfTI files, decodes faces from houses with whole runs
held out, and draws the result on the mean image.

Brain images have far more voxels than a study has scans. Here one region responds to faces, and one
in the other hemisphere to houses.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import nibabel
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from multiway import TensorClassifier, evaluate, inspection, plot
from multiway.io import read_dataset

rng = np.random.default_rng(0)
table = pd.DataFrame({"stimulus": np.tile(["face", "house"], 60), "run": np.arange(120) // 20})
x, y, z = np.mgrid[-72:73:9, -90:91:9, -45:46:9]  # in mm
radius = np.sqrt((x / 68) ** 2 + (y / 86) ** 2 + (z / 54) ** 2)
brain = radius < 1
face = np.exp(-((x - 36) ** 2 + (y + 36) ** 2 + (z + 9) ** 2) / 400)
house = np.exp(-((x + 27) ** 2 + (y + 45) ** 2 + (z - 9) ** 2) / 400)

noise = gaussian_filter(rng.normal(size=(120, *brain.shape)), (0, 0.7, 0.7, 0.7))
responses = np.array([face if seen == "face" else house for seen in table["stimulus"]])
scans = brain * (100 - 40 * radius**4 + responses + 3 * noise)

affine = nibabel.affines.from_matvec(9 * np.eye(3), [-72, -90, -45])
with tempfile.TemporaryDirectory() as name:
    bold, labels = Path(name, "bold.nii.gz"), Path(name, "labels.csv")
    nibabel.save(nibabel.Nifti1Image(np.moveaxis(scans, 0, -1), affine), bold)
    table.to_csv(labels, index=False)
    data = read_dataset(bold, labels, target="stimulus", groups="run", mask=brain)

# %%
# Scans of one run are alike, so a fair score holds out whole runs.

result = evaluate(TensorClassifier(), data.X, data.y, groups=data.groups, cv=3)
print(result)

# %%
# The activation pattern shows where the signal is. Positive values speak for the second class,
# which is "house".

model = TensorClassifier().fit(data.X, data.y, groups=data.groups)
pattern = inspection.activation_pattern(model, data.X)
figure = plot.brain_slices(pattern, background=data.X.mean(axis=0))
plt.show()

# %%
# The command also writes the weights in the space of the scans, for any viewer::
#
#     multiway fit bold.nii.gz labels.csv --target stimulus --groups run --mask mask.nii.gz \
#         --coefficients weights.nii.gz --report fmri.html
