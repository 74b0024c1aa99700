"""
EEG: motor imagery
==================

**The data are simulated.** This script decodes imagined movements from band covariances, holds out
whole runs, and maps what the model uses.

Imagining a movement weakens the mu rhythm over the motor cortex. Here two sources, under C3 and C4,
have a rhythm of 11 Hz that is weaker for the fists than for the feet.
"""

import matplotlib.pyplot as plt
import mne
import numpy as np
from sklearn.pipeline import make_pipeline

from multiway import TraceNormClassifierCV, evaluate, inspection, plot
from multiway.preprocessing import BandCovariances, TangentSpace

rng = np.random.default_rng(0)
y, runs = np.tile(["fists", "feet"], 45), np.arange(90) // 15
montage = mne.channels.make_standard_montage("biosemi32")
names, places = montage.ch_names, np.array([*montage.get_positions()["ch_pos"].values()])
# A source under each electrode spreads to its neighbours. Those under C3 and C4 have a rhythm.
spread = np.exp(-np.square((places[:, None] - places) / 0.05).sum(axis=2))
sources = rng.normal(size=(90, 32, 720))
for name in ("C3", "C4"):
    size = np.where(y == "fists", 0.7, 1.4) * rng.lognormal(0, 0.3, 90)
    phase = 2 * np.pi * (11 * np.arange(720) / 160 + rng.random((90, 1)))
    sources[:, names.index(name)] += size[:, None] * np.sin(phase)
X = 10 * spread @ sources + 5 * rng.normal(size=sources.shape)

info = mne.create_info(names, 160, "eeg")
epochs = mne.EpochsArray(1e-6 * X, info, tmin=-0.5, verbose=False)
print("epochs x channels x times:", X.shape)

# %%
# Each epoch becomes a tensor of bands by channels by channels. The window counts from the epoch's
# start, so it covers 0.5 to 3 s after the cue. A trace norm keeps only a few spatial filters; put
# `TensorClassifier` in its place if the score is all that matters.

model = make_pipeline(
    BandCovariances(160, window=(1.0, 3.5)),
    TangentSpace(),
    TraceNormClassifierCV(8, norm="scaled_latent", eps=0.01, cv=3),
)
result = evaluate(model, epochs, y, groups=runs, cv=3)
print(result)

# %%
# The pattern of each filter shows where its source lies on the scalp. Classes that are nearly
# separable bring a harmless warning about the grid of alphas.

model.fit(epochs, y, tracenormclassifiercv__groups=runs)
patterns = inspection.mode_patterns(model, epochs, "channel")
figure = plot.scalp_maps(patterns[:, :2], names)
plt.show()

# %%
# From a recording, whose annotations are the labels, or from a whole :doc:`study </bids>`::
#
#     multiway fit S001R06.edf --events T1,T2 --window 0.5 3.5 --bands 8-12,13-30 --report eeg.html
