"""
Sparse weights: selecting channels
==================================

**The data are simulated.** Three of 20 channels carry a signal. A trace norm alone gives every
channel some weight. With an l1 term, most weights elsewhere are exactly zero, which is white below.
"""

import matplotlib.pyplot as plt
import numpy as np

from multiway import TraceNormRegressor, TraceNormRegressorCV

rng = np.random.default_rng(0)
coef = np.zeros((20, 8))
coef[[3, 9, 14]] = np.cos(np.outer([0.2, 0.5, 0.9], np.arange(8)))
X = rng.normal(size=(300, 20, 8))
y = np.tensordot(X, coef, 2) + 0.5 * rng.normal(size=300)

tuned = TraceNormRegressorCV(12, eps=0.01, l1_ratio=(0, 0.1, 0.5)).fit(X, y)
# The alpha that predicts best keeps small false weights. To select, penalise harder.
strict = TraceNormRegressor(10 * tuned.alpha_, l1_ratio=tuned.l1_ratio_).fit(X, y)
plain = TraceNormRegressorCV(12, eps=0.01).fit(X, y)

print(f"cross-validation chose l1_ratio={tuned.l1_ratio_}")

weights = {"planted": coef, "no l1": plain.coef_, "tuned": tuned.coef_, "strict": strict.coef_}
_, axes = plt.subplots(1, 4, figsize=(7, 4), sharey=True, layout="constrained")
for ax, (title, found) in zip(axes, weights.items(), strict=True):
    ax.imshow(np.ma.masked_equal(found, 0), cmap="coolwarm", vmin=-1, vmax=1)
    ax.set(title=title, xlabel="time", yticks=[3, 9, 14])
axes[0].set_ylabel("channel")
plt.show()
