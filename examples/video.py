"""
Video: gestures in clips of any length
======================================

**The data are simulated.** This script brings clips to one size and length, classifies them, and
shows the movement that the model looks for.

A bright spot, the hand, crosses the picture to the left or to the right. Each person has another
background. The clips differ in their length, and in how high the hand passes.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.pipeline import make_pipeline

from multiway import TensorClassifier, evaluate, inspection, plot
from multiway.preprocessing import FrameSampler

rng = np.random.default_rng(0)
y, person = np.tile(["left", "right"], 40), np.arange(80) // 10
backgrounds = gaussian_filter(rng.normal(size=(8, 32, 32, 1)), (0, 4, 4, 0))
rows, columns, _ = np.ogrid[:32, :32, :1]

clips = []
for gesture, background in zip(y, backgrounds[person], strict=True):
    track = np.linspace(6, 26, rng.integers(15, 40))[:: 1 if gesture == "right" else -1]
    down, across = rows - rng.normal(16, 4), columns - track - rng.normal(0, 4)
    hand = np.exp(-(down**2 + across**2) / 40)
    clips.append(3 * background + hand + 1.5 * rng.normal(size=hand.shape))
print([clip.shape for clip in clips[:3]])

# %%
# `FrameSampler` takes frames at equal intervals, and resizes them. Each fold tests on people that
# the model has not seen.

model = make_pipeline(FrameSampler(n_frames=6, size=16), TensorClassifier())
result = evaluate(model, clips, y, groups=person, cv=4)
print(result)

# %%
# Frame by frame, red is where a clip of "right" is brighter than one of "left".

model.fit(clips, y, tensorclassifier__groups=person)
pattern = inspection.activation_pattern(model, clips)
figure = plot.coefficients(pattern)
plt.show()

# %%
# From one folder of frames for each clip, and a table that names the folders::
#
#     multiway fit clips clips.xlsx --target gesture --groups person --frames 10 --report video.html
