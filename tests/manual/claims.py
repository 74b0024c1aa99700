"""What each example says of its results. Its function gets the example's variables by name.

This file runs in the notebook's kernel, so it may import only what a reader has installed.
"""

import numpy as np


def passing(found, column):
    return {row[column] for row in found.to_records() if row["p_value"] <= 0.05}


def tutorial(model, result, found, **_):
    assert model.ranks_ == (1, 1)
    assert result.interval[0] > 0.8
    assert passing(found, "channel") == {"Pz"}
    assert (model.coef_[[0, 1, 3, 4, 6, 7], 30] < 0).all()


def eeg(result, patterns, names, **_):
    assert result.interval[0] > 0.5
    assert {names[k] for k in abs(np.asarray(patterns)[:, :2]).argmax(axis=0)} == {"C3", "C4"}


def decoding(result, **_):
    first, second = slice(20, 30), slice(40, 55)
    assert result.across_subjects
    assert (np.asarray(result.curve.p_values)[np.r_[first, second]] <= 0.05).all()
    assert (np.asarray(result.curve.p_values)[:18] > 0.05).all()
    passes = np.asarray(result.p_values) <= 0.05
    assert passes.sum() == passes[first, first].sum() + passes[second, second].sum()


def fmri(result, pattern, house, face, **_):
    pattern = np.asarray(pattern)
    assert result.interval[0] > 0.5
    assert house.flat[pattern.argmax()] > 0.5 < face.flat[pattern.argmin()]


def connectomes(found, **_):
    assert {"mPFC", "PCC"} <= passing(found, "region") | passing(found, "other_region")
    assert (found.p_values[3:] > 0.05).all()


def spectra(lower, upper, truth, reasons, **_):
    assert ((lower <= truth) & (truth <= upper))[:2].all()
    assert [bool(reason) for reason in reasons] == [False, False, True]


def video(result, pattern, **_):
    on_the_left = np.asarray(pattern)[:, :8].sum(axis=(0, 1))
    assert result.score > 0.9
    assert on_the_left[0] > 0 > on_the_left[-1]


def longitudinal(result, found, **_):
    assert result.interval[0] > 0.5
    assert passing(found, "marker") == {"marker 2", "marker 7"}


def confound(plain, adjusted, marker, cause, **_):
    assert np.vdot(plain.coef_, marker) > 0.6
    assert abs(np.vdot(adjusted.coef_, marker)) < 0.05
    assert np.vdot(adjusted.coef_, cause) > 0.9
    assert abs(adjusted.covariate_coef_[0] - 0.2) < 0.02


def sparse_channels(plain, tuned, strict, **_):
    assert plain.coef_.all()
    assert tuned.l1_ratio_ > 0
    assert np.flatnonzero(strict.coef_.any(axis=1)).tolist() == [3, 9, 14]


def serology(result, **_):
    assert result.evaluation("default").interval[0] > 0.5
    assert "default *" in str(result)
    assert "flat *" in str(result)


def hyperspectral(mixed, by_field, field, **_):
    assert mixed.score > by_field.score + 0.05
    assert len(set(field)) == 19


def imputation(errors, **_):
    assert errors["TensorImputer"] < 0.2 * errors["the mean of the other samples"]
