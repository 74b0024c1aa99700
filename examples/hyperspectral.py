"""
Real data: fields in a hyperspectral image
==========================================

**The data are real:** the Indian Pines scene of Baumgardner, Biehl and Landgrebe (2015),
doi:10.4231/R7RX991C, under CC BY 3.0. TensorLy ships it.

Each sample is a patch of 3 by 3 pixels in 200 spectral bands. This script classifies the ground at
its centre, and shows how a score is flattered if related samples are on both sides of a split.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import label
from tensorly.datasets import load_indian_pines

from multiway import TensorClassifier, evaluate

scene = load_indian_pines()
cover = scene.ticks[0][1:-1, 1:-1]
patches = np.lib.stride_tricks.sliding_window_view(scene.tensor, (3, 3), axis=(0, 1))

# Take four classes that have several fields each. A field is a connected region of one class.
classes, fields = [2, 3, 6, 11], np.zeros(cover.shape, int)
for kind in classes:
    regions = label(cover == kind)[0]
    fields[regions > 0] = 100 * kind + regions[regions > 0]

# Draw ten patches from each field of at least 50 pixels.
rng = np.random.default_rng(0)
large = np.flatnonzero(np.bincount(fields.ravel()) >= 50)[1:]
chosen = np.concatenate([rng.permutation(np.argwhere(fields == k))[:10] for k in large])
rows, columns = rng.permutation(chosen).T
X, y, field = patches[rows, columns], cover[rows, columns], fields[rows, columns]
print(X.shape, "from", len(set(field)), "fields")

# %%
# Patches of one field are alike, so a model can score by recognising the field. The first score
# ignores that, and holds only for more patches of the same fields. The second holds out whole
# fields, and is the one to quote for new ones. Its interval is wide, because the study
# has only 19 fields, however many patches are cut from them. The same goes for scans of one
# :doc:`person or specimen </groups>`.

mixed = evaluate(TensorClassifier(), X, y, groups="none", cv=4, scoring="accuracy")
by_field = evaluate(TensorClassifier(), X, y, groups=field, cv=4, scoring="accuracy")
for name, result in {"same fields": mixed, "new fields": by_field}.items():
    print("{}: accuracy {:.2f} ({:.2f} to {:.2f})".format(name, result.score, *result.interval))

_, (left, right) = plt.subplots(1, 2, figsize=(7, 3.9), layout="constrained")
for ax, title, kinds in [
    (left, "true class", y),
    (right, "predicted, with its field held out", by_field.predictions),
]:
    ax.imshow(scene.tensor[1:-1, 1:-1, 29], cmap="gray")
    ax.scatter(columns, rows, 14, np.searchsorted(classes, kinds), cmap="tab10", vmin=0, vmax=9)
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
