"""
Tutorial
========

In ten minutes you will fit a model, score it fairly, see what it uses, and apply it to new samples.
:doc:`Install </install>` the library first, in a clone and with Python 3.11 or later::

    pip install ".[all]"

**The data are simulated**, so that you can hold each result against the truth. The
:doc:`gallery </generated/gallery/index>` starts with real data.

The samples
-----------

`multiway` is for studies in which each sample is a table or a block of numbers, and not a single
row: channels by times, emission by excitation, regions by regions. Each axis of a sample is called
a *mode*. X stacks the samples along its first axis, and y has a label or a number for each.

Here is a simulated EEG study. Ten people each see 24 stimuli. A target evokes a wave at Cz and Pz
after 0.3 s, under noise and a slow background that all channels share.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import multiway
from multiway import inspection, plot

rng = np.random.default_rng(0)
channels = ["Fz", "C3", "Cz", "C4", "P3", "Pz", "P4", "Oz"]
times = np.arange(60) / 100
y = np.tile(["standard", "target"], 120)
person = np.arange(240) // 24

wave = np.outer([0, 0, 0.8, 0, 0, 1, 0, 0], np.exp(-(((times - 0.3) / 0.06) ** 2)))
values = rng.normal(size=(240, 8, 60)) + 0.2 * rng.normal(size=(240, 1, 60)).cumsum(axis=2)
values[y == "target"] += wave

# %%
# A plain NumPy array would do. With :doc:`labels </axes>`, figures and tables speak of channels and
# seconds, and new samples are checked against them.

X = xr.DataArray(
    values,
    dims=("trial", "channel", "time"),
    coords={"channel": channels, "time": ("time", times, {"units": "s"})},
)

# %%
# Fit
# ---
#
# Use `TensorClassifier` for classes, and `TensorRegressor` for numbers. They tune themselves, and
# you need not scale anything. ``groups`` says which samples belong together: here, those of one
# person.

model = multiway.TensorClassifier().fit(X, y, groups=person)
print(model.description_)

# %%
# The model has a weight for each of the 480 entries, which 240 trials could not fix one by one. But
# at *rank* 1, the weights are one profile over the channels times one course over time.
# :doc:`Low rank explained </ideas>` says more.

figure = plot.factors(model)
plt.show()  # in a script, close the window to go on

# %%
# Score
# -----
#
# A score on the training samples means nothing. `evaluate` holds out whole people, repeats the
# tuning and the fit without them, and predicts them. Quote its score with the interval. Add
# ``permutations=199`` for a :doc:`p-value </permutation-tests>`.

result = multiway.evaluate(multiway.TensorClassifier(), X, y, groups=person)
print(result)

# %%
# Was it worth keeping the shape? `compare` scores other models on the same folds. "flat" is tuned
# logistic regression on all the entries in one long row. A star marks the best model, and any that
# cannot be told from it. The ranks are the median over the folds, each of which chose its own.

models = [("multiway", multiway.TensorClassifier()), "flat", "chance"]
print(multiway.compare(X, y, groups=person, models=models, verbose=0))

# %%
# Interpret
# ---------
#
# The weights above are negative on channels that have no signal. There they measure the background,
# to subtract it. **So do not read weights as the place of an effect.** Read the *activation
# pattern*, which shows how the samples change with the prediction.

pattern = inspection.activation_pattern(model, X)
figure = plot.coefficients(pattern)
plt.show()

# %%
# A picture is not a test. `inspection.significance` tests each channel across the people, and
# corrects for the number of channels. Ten people are too few for the weaker wave at Cz to pass.

found = inspection.significance(model, X, y, mode="channel", groups=person)
print(found)

# %%
# Keep and apply
# --------------
#
# A model file holds no samples and no code. New samples may list their channels in any order.

multiway.save(model, "model.npz")
reordered = X[-4:].sel(channel=channels[::-1])
print(multiway.load("model.npz").predict(reordered), "were", y[-4:])

# %%
# `report` puts the score, the figures and a methods paragraph on one page, here
# :download:`report.html </generated/workspace/report.html>`.

multiway.report(model, "report.html", evaluation=result, X=X)

# %%
# Without Python
# --------------
#
# The command line does all this from :doc:`files </files>`: MATLAB, NumPy, NIfTI, EEG recordings
# and more. Save the study as you might have been given it:

np.savez("trials.npz", X=values, ch_names=channels, times=times)
rows = np.column_stack([y, person])
np.savetxt("trials.csv", rows, "%s", delimiter=",", header="stimulus,person", comments="")

# %%
# Type these in a terminal. The first tunes, scores, saves and reports. The second applies the
# model::
#
#     multiway fit trials.npz trials.csv --target stimulus --groups person \
#         --out model.npz --report report.html
#     multiway predict model.npz trials.npz --out predictions.csv
#
# If the terminal cannot find ``multiway``, type ``python -m multiway``.
# Add ``--results FOLDER`` for :doc:`tables and figures for a paper </results>`.
# Next, find your field in the :doc:`gallery </generated/gallery/index>`, or your question in the
# :doc:`guides </guides>`.
