"""Data set IVa of BCI Competition III, from its MATLAB files."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn.utils import Bunch

from multiway._base.parameters import check_flag, check_option
from multiway._base.types import Floats, Values

SUBJECTS = ("aa", "al", "av", "aw", "ay")
_N_CHANNELS = 118
_PAPER_CHANNELS = np.r_[14:23, 33:40, 50:59, 68:77, 87:96, 104, 106, 108, 112:115] - 1
_SECONDS = 4.0  # the cue lasts 3.5 s; the rest keeps a filter's transient away from it
_MICROVOLTS_PER_UNIT = 0.1


def load_bci_iva(
    folder: str | os.PathLike[str], subject: str, *, all_channels: bool = False
) -> Bunch:
    """Read one subject of BCI Competition III, data set IVa, as unfiltered epochs.

    The data are imagined movements of the right hand and foot, provided by Fraunhofer FIRST and
    the Charité, Berlin (Dornhege, Blankertz, Curio and Müller 2004) at bbci.de/competition/iii.
    The layout follows public descriptions and code. The loader is tested on small files built
    to it, and has not met the real files.

    Parameters
    ----------
    folder : path
        Holds, in itself or in subfolders, the recording `data_set_IVa_<subject>.mat` (at 100 or
        1000 Hz) and `true_labels_<subject>.mat`, which is a separate download.
    subject : {"aa", "al", "av", "aw", "ay"}
    all_channels : bool, default=False
        Keep all 118 channels, instead of the 49 of Wimalawarne, Tomioka and Sugiyama (2016).

    Returns
    -------
    sklearn.utils.Bunch
        X : ndarray of shape (n_trials, n_channels, n_times), the 4 s from each cue, in microvolts
        y : ndarray of shape (n_trials,), indices into `class_names`
        train_idx, test_idx : the trials that the competition gave with and without labels
        sfreq : the sampling frequency in Hz
        ch_names, class_names : tuples of str

    Examples
    --------
    >>> data = load_bci_iva("downloads", "aa")
    >>> data.X.shape[1:], data.sfreq
    ((49, 400), 100.0)
    """
    check_option("subject", subject, SUBJECTS)
    channels = np.arange(_N_CHANNELS)
    if not check_flag("all_channels", all_channels):
        channels = _PAPER_CHANNELS
    file = _find(Path(folder), f"data_set_IVa_{subject}.mat")
    labels_file = _find(Path(folder), f"true_labels_{subject}.mat")

    signals, cues, given, sfreq, names = _read(
        file, "cnt", "mrk.pos", "mrk.y", "nfo.fs", "nfo.clab"
    )
    if signals.shape[1:] != (_N_CHANNELS,) or len(names) != _N_CHANNELS:
        raise ValueError(
            f"{file} has cnt of shape {signals.shape} and {len(names)} channel names; "
            f"data set IVa has (times, {_N_CHANNELS})."
        )
    (labels,) = _read(labels_file, "true_y")
    known = ~np.isnan(given)
    if not (
        labels.shape == given.shape == cues.shape
        and np.isin(labels, (1, 2)).all()
        and np.array_equal(labels[known], given[known])
    ):
        raise ValueError(
            f"{labels_file} does not belong to {file}: true_y must be 1 or 2 for each of the "
            f"{len(cues)} cues, and agree with the labels in mrk.y."
        )
    return Bunch(
        X=_epochs(file, signals[:, channels], cues, round(_SECONDS * sfreq.item())),
        y=labels.astype(np.int64) - 1,
        train_idx=np.flatnonzero(known),
        test_idx=np.flatnonzero(~known),
        sfreq=float(sfreq.item()),
        ch_names=tuple(map(str, names[channels])),
        class_names=("right", "foot"),
    )


def _find(folder: Path, name: str) -> Path:
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder; pass the one that holds {name}.")
    files = [folder / name] if (folder / name).is_file() else sorted(folder.rglob(name))
    if not files:
        raise FileNotFoundError(
            f"{folder} holds no {name}. Download the MATLAB files of data set IVa, and its true "
            "labels, from bbci.de/competition/iii and unpack them there."
        )
    if len(files) > 1:
        raise ValueError(f"Both {files[0]} and {files[1]} exist; pass a folder with only one.")
    return files[0]


def _read(file: Path, *fields: str) -> list[Values]:
    """Return variables, or fields of structs such as "mrk.pos"."""
    try:
        contents = loadmat(file, simplify_cells=True)
    except Exception as error:  # SciPy raises half a dozen types for damaged files.
        raise ValueError(f"{file} cannot be read as a MATLAB file: {error}") from error
    values = []
    for field in fields:
        value = contents
        for key in field.split("."):
            if not isinstance(value, dict) or key not in value:
                raise ValueError(f"{file} has no {field}, so it is not a file of data set IVa.")
            value = value[key]
        values.append(np.atleast_1d(value))
    return values


def _epochs(file: Path, signals: Values, cues: Values, n_times: int) -> Floats:
    starts = cues.astype(np.int64) - 1  # MATLAB counts from 1.
    outside = np.flatnonzero((starts < 0) | (starts + n_times > len(signals)))
    if outside.size:
        raise ValueError(
            f"{file} has {len(signals)} time points, so the {_SECONDS:g} s of trial {outside[0]}, "
            f"from point {cues[outside[0]]}, are not all recorded."
        )
    epochs = np.array([signals[start : start + n_times].T for start in starts], dtype=np.float64)
    epochs *= _MICROVOLTS_PER_UNIT
    return epochs
