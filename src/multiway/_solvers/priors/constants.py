"""Every statistical constant of the default model, with its reason.

Modules read them as `constants.NAME`, so that `benchmarks.ablation` can change one at a time.
"""

from __future__ import annotations

import numpy as np

from multiway._base.types import Floats

# Geometries

FLOOR = 0.1
"""This share of the mean variance is added to those that may be tiny by chance alone."""
ORDERED = 0.7
"""Neighbours along an ordered mode differ by under this share of what all pairs do, in squares."""
SHORTEST_SMOOTHED = 5
"""With fewer entries, most pairs are neighbours, and an order cannot be told."""
WHITENING = (-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0)
"""The powers that are tried. Half a step changes the held-out loss by less than its noise."""
SMOOTHING = (0.0, 1.0, 4.0, 16.0, 64.0)
"""The lengths that are tried, in entries. A finer ladder predicts no better."""
CLUSTERS = (20, 500)
"""A setting must save 1/n of the loss, as in Akaike's criterion, with n within these bounds: a few
groups still tell something, and smaller savings are within the precision of the fits."""
SHORTLIST = 2
"""Of the geometries that the formula ranks first, so many are fitted exactly."""
MISLEADING = 0.25
"""If an exact fit saves this share of the formula's loss, all geometries are fitted exactly."""

# Learnt priors

RECOVERY = 1e-3
"""This share of the mean square is added to every other, so that a later fit can recover it."""
SPARSITY = 0.15
"""How much large slices are favoured. The lasso of whole slices would have the power 0.25."""
IN_REACH = 0.5
"""The plain geometry hedges the best one only if it saves this share of what that one saves."""
PROMISING = 0.1
"""Reweighting is repeated if its first step saves this share of the loss: the signal is strong."""
WORTH_A_STEP = 0.02
"""It then goes on for as long as each step saves this share."""

# Fits

ALPHAS: Floats = np.logspace(1, -24, 26, base=4, dtype=np.float64)
"""The ridge penalties, as shares of the samples' total variance. The loss is flat within a step."""
SETTLED = 5e-3
"""The search for a smaller alpha ends where a step saves under this share of the loss."""
TIE = 2e-4
"""Losses that differ by under this share are equal, and then the larger alpha is the safer."""
ENOUGH_HELD_OUT = 1000
"""So many held-out samples tell the members apart, and further folds are left unused."""
DOMINANT = 0.75
"""A fold that holds out a group with more of the samples tells little about the final fit."""
LEAST_HELD_OUT = 30
"""Fewer held-out samples leave an accuracy uncertain by ten points, and cannot calibrate."""
FAR = 8.0
"""A sample this many times as far from the median as most would outweigh dozens of the others."""

# Probabilities

SCATTER_SHRINKAGE = 0.01
"""This share of the identity keeps a discriminant's scatter invertible."""
TOO_FEW = 12.0
"""The best of many fits can get this many samples right by luck, so their labels are doubted."""

# The blend

SHARPNESS = 0.35
"""Weights go as the loss to the power `-SHARPNESS * sqrt(n)`, since its noise falls as sqrt(n)."""
PER_SETTING = 0.75
"""Each setting that is not plain multiplies the weight by this, as choosing it flatters a loss."""
LEAST_CHANCE = 0.1
"""Under the user's own scoring, a member with a lower chance of being the best is left out."""
LEAST_WEIGHT = 0.02
"""A member with less weight changes no prediction enough to repay its fit."""
FEW_GROUPS = 3
"""With no more groups than this, each fold learns from one or two, and its choices are chance."""
HEDGE = 0.4
"""This share of the weight then goes to members that those folds did not tune: nearly half."""
FEW_RANKED = 40.0
"""With so few grades or survival times, flat members hold half of the weight, as the stack's linear
view does. Their share falls as the fourth power of the number."""
MOST_MADE_UP = 2.0
"""A larger factor would not make up for a cut of the ranks, but amplify what it left by chance."""
NEGLIGIBLE_CUT = 0.01
"""A cut of the ranks that adds under this share to the loss costs nothing."""
