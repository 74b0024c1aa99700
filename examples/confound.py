"""
Covariates remove a confound
============================

**The data are simulated.** The target depends on one patch, and on age. Age also shows in a second
patch, which a model without covariates mistakes for a cause.
"""

import matplotlib.pyplot as plt
import numpy as np

from multiway import TensorRegressor

rng = np.random.default_rng(0)
cause, marker = np.zeros((2, 10, 10))
cause[1:4, 1:4] = marker[6:9, 6:9] = 1 / 3

age = rng.normal(50, 10, 400)
X = rng.normal(size=(400, 10, 10)) + np.multiply.outer(0.2 * (age - 50), marker)
y = np.tensordot(X, cause, 2) + 0.2 * age + 0.5 * rng.normal(size=400)

plain = TensorRegressor().fit(X, y)
adjusted = TensorRegressor().fit(X, y, covariates={"age": age})
print(f"effect of a year of age: {adjusted.covariate_coef_[0]:.3f} (planted 0.2)")

weights = {"planted": cause, "without age": plain.coef_, "adjusted for age": adjusted.coef_}
_, axes = plt.subplots(1, 3, figsize=(7, 2.6), layout="constrained")
for ax, (title, coef) in zip(axes, weights.items(), strict=True):
    ax.imshow(coef, cmap="RdBu_r", vmin=-0.4, vmax=0.4)
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
