"""How the frozen model files were made and applied. Paths are relative to `files/`."""

import contextlib
import io
import json
import shlex

from multiway._cli import main

# A model file's name, then what `multiway fit` and `multiway predict` were given.
# The file `blend_python.npz` has no fit command: `multiway.save` wrote it.
MODELS = {
    "blend_python": (None, "new.npy --probabilities"),
    "blend": ("x.npy labels.csv --target side", "new.npy --probabilities"),
    "mask": ("x.npy labels.csv --target dose --mask mask.npy", "new.npy"),
    "mask_norm": ("x.npy labels.csv --target dose --mask mask.npy --norm latent", "new.npy"),
    "mask_common": (
        "x.npy labels.csv --target side --mask mask.npy --scale common --norm overlapped",
        "new.npy --probabilities",
    ),
    "mask_per_entry": (
        "x.npy labels.csv --target dose --mask mask.npy --scale per-entry --model cp --rank 1",
        "new.npy",
    ),
    "bands": (
        "recording_raw.fif --events left,right --window 0 1 --bands 8-12,13-20",
        "new_raw.fif --probabilities",
    ),
    "covariates": (
        "x.npy labels.csv --target dose --covariates age,sex --categorical site --norm latent",
        "new.npy new.csv",
    ),
}

# What only format 2 can hold: a recording's steps, an imputer, intervals and the detector.
MODELS_V2 = MODELS | {
    "steps": (
        "recording_raw.fif --events left=a,right=b --window 0 1 --filter 2 15 --resample 40 "
        "--reference average --reject 500 --morlet 8,12",
        "new_raw.fif --probabilities --diagnostics",
    ),
    "recentred": (
        "recording_raw.fif --window 0 1 --bands 8-12 --recentre recording",
        "new_raw.fif --probabilities",
    ),
    "calibration": (
        "x.npy labels.csv --target dose,age --impute --axes emission=300..330:nm,excitation",
        "new.npy --interval 0.8 --diagnostics",
    ),
}

# Format 3 keeps a typed record of the run. This one has every section.
MODELS_V3 = MODELS_V2 | {
    "record": (
        "x.npy labels.csv --target side --groups site --covariates age --permutations 3 "
        "--model tucker --rank 1",
        "new.npy new.csv --probabilities --scoring accuracy",
    ),
}

# Format 4 keeps hashes of the samples and groups. The score of these shows that they still match.
MODELS_V4 = MODELS_V3 | {
    "record": (MODELS_V3["record"][0], "new.npy new.csv --probabilities"),
    "overlap": (
        "x.npy labels.csv --target dose --groups site --mask mask.npy --norm latent",
        "x.npy labels.csv",
    ),
    "known_groups": ("x.npy labels.csv --target dose --groups site --norm 0", "new.npy new.csv"),
}

# Format 5 adds a mask's edge, each type's reference and scale, and a sharp low-pass for resampling.
MODELS_V5 = MODELS_V4 | {
    "edge": ("ragged.npy labels.csv --target dose --norm latent", "new_ragged.npy"),
    "resampled": (
        "recording_raw.fif --window 0 1 --resample 30 --reference average --morlet 8,12",
        "new_raw.fif --probabilities",
    ),
}

# Format 6 adds the stack, with its views and blocks, and tests between any two models.
MODELS_V6 = MODELS_V5 | {
    "stack": (
        "recording_raw.fif --window 0 1 --views linear,kernel,shapes,covariance,spectrum",
        "new_raw.fif --probabilities",
    ),
    "blocks": (
        "x.npy labels.csv --target dose --covariates age --block ragged=ragged.npy",
        "new.npy new.csv --block ragged=new_ragged.npy --interval 0.8",
    ),
}

MODELS_V7 = MODELS_V6 | {
    "survival": (
        "visits.csv --id id --modes day --values bili,alb --bins day=0,100,200 --target futime "
        "--event status=2 --landmark 250 --covariates age,sex --log bili --impute",
        "new_visits.csv",
    ),
    "grades": (
        "x.npy outcomes.csv --target grade --loss ordinal --classes low,mid,high --snv",
        "new.npy --probabilities",
    ),
    "rates": (
        "x.npy outcomes.csv --target falls --exposure years --derivative 1 --derivative-window 3",
        "new.npy new_years.csv --interval 0.8",
    ),
}

# Format 8 adds the recentring of epochs, and the score at each position.
MODELS_V8 = MODELS_V7 | {
    "along": ("x.npy labels.csv --target side --along 1 --generalise", "new.npy"),
    "whitened": (
        "recording_raw.fif --window 0 1 --recentre recording",
        "new_raw.fif --probabilities",
    ),
}

# Format 9 adds what was done to recordings, the share of gaps, and each target's own results.
MODELS_V9 = MODELS_V8 | {"targets": ("x.npy labels.csv --target dose,age", "new.npy")}

# The models in each folder. There is a folder for each version of the format.
FOLDERS = {
    "models": MODELS,
    "models_v2": MODELS_V2,
    "models_v3": MODELS_V3,
    "models_v4": MODELS_V4,
    "models_v5": MODELS_V5,
    "models_v6": MODELS_V6,
    "models_v7": MODELS_V7,
    "models_v8": MODELS_V8,
    "models_v9": MODELS_V9,
}


def run(line):
    """Return a command's standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(shlex.split(line)) == 0, line
    return output.getvalue()


def run_json(line):
    return json.loads(run(f"{line} --json"))
