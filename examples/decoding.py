"""
EEG: decoding over time
=======================

**The data are simulated.** This script scores a model at each time, to show when the classes can be
told apart, and tests whether the pattern stays the same.

Ten people each see 40 faces and houses. A face evokes one pattern over the channels from 0.10 to
0.19 s, and an unrelated one from 0.30 to 0.44 s.
"""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

from multiway import TensorClassifier, evaluate_along, plot

rng = np.random.default_rng(0)
y, subject = np.tile(["face", "house"], 200), np.arange(400) // 40
times = np.arange(-10, 60) / 100
values = rng.normal(size=(400, 8, 70))
values[y == "face", :4, 20:30] += 0.6
values[y == "face", 4:, 40:55] += 0.5
X = xr.DataArray(
    values,
    dims=("trial", "channel", "time"),
    coords={"subject": ("trial", subject), "time": ("time", times, {"units": "s"})},
)

# %%
# The coordinate ``subject`` tells the library to hold out whole people, and to test across them.
# The p-values allow for the many times. A significant cluster shows that there is an effect
# somewhere in it, but its ends :doc:`do not date the onset </along>`.

result = evaluate_along(TensorClassifier(), X, y, mode="time", generalise=True)
print(result)
ax = plot.scores_along(result)

# %%
# Each time's model is also tested at every other time (temporal generalisation). The two squares
# are separate, since a model of the first pattern does not know the second. The stripes are models
# of noise, which sort a strong pattern by luck; they are not significant.

ax = plot.generalisation(result)
plt.show()

# %%
# From raw recordings::
#
#     multiway fit my_bids --events face,house --window -0.1 0.6 --resample 100 \
#         --along time --generalise --report decoding.html
