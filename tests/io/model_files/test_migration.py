"""Files of earlier formats are brought up to date as they are read."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from multiway import load, save
from multiway._cli import main
from multiway.io import read_metadata

RELEASED = Path(__file__).parents[2] / "released" / "files"


@pytest.mark.parametrize(
    "name", ["pipeline", "classifier_cv", "cp", "tucker", "covariates", "counts"]
)
def test_version_1_files_still_predict(name):
    """These files stand for users' own: never write them again."""
    path = Path(__file__).parents[1] / "models_v1" / f"{name}.npz"
    model, expected = load(path), read_metadata(path)
    samples = expected.pop("X")
    extra = {"covariates": expected.pop("covariates")} if "covariates" in expected else {}
    for method, values in expected.items():
        found = getattr(model, method)(samples, **extra)
        if values.dtype.kind == "f":
            np.testing.assert_allclose(found, values, rtol=1e-9, atol=1e-11)
        else:
            np.testing.assert_array_equal(found, values, strict=True)


def saved_again(old, path, version):
    """Save a model with its metadata as the release that wrote this version would have."""
    metadata = read_metadata(old)
    if version < 3:
        for key in "study", "unscaled", "epoching":
            del metadata["reading"][key]
    save(load(old), path, metadata=metadata)
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].item()) | {"version": version}
    np.savez(path, **arrays | {"header": np.array(json.dumps(header).encode())})
    return path


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_model_of_format_1_reads_packed_values_as_it_did(version, tmp_path, capsys):
    path, X = RELEASED / "models" / "mask_norm.npz", np.load(RELEASED / "new.npy")
    if version > 1:
        path = saved_again(path, tmp_path / "again.npz", version)
    with h5py.File(tmp_path / "new.h5", "w") as file:
        file.create_dataset("X", data=X).attrs["scale_factor"] = 10.0
    main(["predict", str(path), str(tmp_path / "new.h5"), "--json"])
    result = json.loads(capsys.readouterr().out)
    np.testing.assert_allclose(result["prediction"], load(path).predict(X))
    assert "ignored scale_factor" in result["warnings"][0]


@pytest.mark.parametrize(("folder", "is_format_1"), [("models", True), ("models_v2", False)])
def test_the_reading_records_what_its_release_did(folder, is_format_1):
    reading = read_metadata(RELEASED / folder / "bands.npz")["reading"]
    assert (reading["study"], reading["unscaled"]) == (True, is_format_1)
    cut = {"events": ["left", "right"], "window": (0, 1), "projectors": is_format_1}
    assert reading["epoching"] == cut | {"bads": "keep"}
