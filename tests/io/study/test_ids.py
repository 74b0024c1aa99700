"""Samples get the row with their id, whatever the file and the order."""

import unicodedata
from pathlib import Path

import h5py
import mne
import nibabel
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.io import savemat

from multiway.io import read_dataset

N = 12
X = np.random.default_rng(0).normal(size=(N, 5)).round(3)
IDS = np.array([f"P{k}" for k in range(N)])
ORDER = np.random.default_rng(1).permutation(N)

pytestmark = pytest.mark.filterwarnings("error::UserWarning:multiway")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(order=ORDER, **columns):
    """Write y.csv, whose y is each sample's first entry."""
    pd.DataFrame({**columns, "y": X[:, 0]}).iloc[order].to_csv("y.csv", index=False)


def is_paired(x, **options):
    data = read_dataset(x, "y.csv", **options)
    return np.allclose(np.asarray(data.X).reshape(len(data.y), -1)[:, 0], data.y)


def write_hdf5(ids):
    with h5py.File("x.h5", "w") as file:
        file["study/X"], file["study/subject"] = (
            X,
            ids.astype("S" if ids.dtype.kind == "U" else int),
        )


def frame(ids, name="subject"):
    return pd.DataFrame(X, pd.Index(ids, name=name), list("abcde"))


def array(ids):
    return xr.DataArray(X, {"subject": ids}, ("subject", "band"), name="X")


WRITERS = {
    "x.npz": lambda ids: np.savez("x.npz", X=X, subject=ids),
    "x.mat": lambda ids: savemat("x.mat", {"d": {"X": X.T, "participant_id": ids.astype(object)}}),
    "x.h5": write_hdf5,
    "x.nc": lambda ids: array(ids).to_netcdf("x.nc", engine="scipy"),
    "x.zarr": lambda ids: array(ids).to_zarr("x.zarr", zarr_format=2),
    "x.csv": lambda ids: frame(ids).to_csv("x.csv"),
    "untitled.csv": lambda ids: frame(ids, None).to_csv("untitled.csv"),
    "lying.csv": lambda ids: frame(ids, None).T.to_csv("lying.csv"),
}


@pytest.mark.parametrize("ids", [IDS, 3001 + 7 * ORDER], ids=["words", "numbers"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_is_paired_by_its_ids(name, ids):
    WRITERS[name](ids)
    table(subject=ids)
    assert is_paired(name)
    assert read_dataset(name, "y.csv").origins["id"].tolist() == list(map(str, ids))


@pytest.mark.parametrize(
    ("title", "ours", "column", "theirs"),
    [
        ("subject", [f"{k:04}" for k in range(N)], "ID", range(N)),
        ("subj", np.arange(1.0, N + 1), "participant_id", [f"sub-{k + 1:02}" for k in range(N)]),
        ("names", IDS, "code", np.strings.lower(IDS)),
        ("ids", [f"Zoe\u0308 {k}" for k in range(N)], "who", [f"Zo\xeb {k}" for k in range(N)]),
        ("trial", np.arange(N), "trial", np.arange(N)),
        ("subject", ["1", "01", *IDS[2:]], "subject", ["1", "01", *IDS[2:]]),
    ],
)
def test_ids_may_be_spelt_and_titled_differently(title, ours, column, theirs):
    np.savez("x.npz", X=X, **{title: np.array(ours)})
    table(**{column: list(theirs)})
    assert is_paired("x.npz")


@pytest.mark.parametrize(
    ("theirs", "order", "message"),
    [
        ([*IDS[:-1], "Q"], ORDER, "has no row for P11, and has rows without a sample: Q"),
        (np.strings.add("x", IDS), ORDER, "has no row for P0, P1, .*--id none"),
        (IDS, np.arange(N - 1), r"has no row for P11\."),
        ([*IDS[:-1], "P0"], ORDER, "has no row for P11"),
    ],
)
def test_ids_that_do_not_match_are_named(theirs, order, message):
    np.savez("x.npz", X=X, subject=IDS)
    table(order, subject=theirs)
    with pytest.raises(
        ValueError, match=f"x.npz and y.csv differ in the ids in subject.*{message}"
    ):
        read_dataset("x.npz", "y.csv")


def test_the_flag_pairs_by_position_or_by_another_column():
    np.savez("x.npz", X=X, subject=IDS)
    table(np.arange(N), subject=np.strings.add("x", IDS))
    assert is_paired("x.npz", id="none")
    table(subject=IDS[::-1], donor_of_scan=IDS)
    assert is_paired("x.npz", id="donor_of_scan")
    table(subject=IDS, age=np.arange(30, 30 + N))
    with pytest.raises(ValueError, match=r"--id: x.npz has none of the ids in age"):
        read_dataset("x.npz", "y.csv", id="age")


def test_repeated_ids_need_a_second_column():
    people, visits = IDS[np.arange(N) // 2], np.arange(N) % 2
    np.savez("x.npz", X=X, subject=people, visit=visits)
    table(subject=people, visit=visits)
    assert is_paired("x.npz")
    table(subject=people)
    with pytest.raises(ValueError, match=r"different orders, and y.csv has several rows for P"):
        read_dataset("x.npz", "y.csv")
    table(np.arange(N), subject=people)
    assert is_paired("x.npz")


def test_a_row_for_each_person_serves_all_their_samples_though_a_mode_is_as_long():
    np.savez("x.npz", X=np.zeros((N, 3, 2)), subject=["a", "b", "c"] * 4)
    Path("y.csv").write_text("subject,dx\nc,ill\na,well\nb,well\n")
    assert read_dataset("x.npz", "y.csv").y.tolist() == ["well", "well", "ill"] * 4


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"trial": np.arange(N)}, {"trial": np.arange(1, N + 1)}),
        ({"subject": np.arange(N)}, {"subject": IDS}),
        ({"subject": np.arange(N) // 4 + 1}, {"id": np.arange(1, N + 1), "run": ORDER % 3 + 1}),
        ({"subject": IDS, "trial": np.arange(N)}, {"subject": IDS, "trial": ORDER}),
        ({"hand": ["left", "right"] * 6}, {"eye": ["right", "left"] * 6}),
    ],
)
def test_what_is_no_id_changes_nothing(ours, theirs):
    np.savez("x.npz", X=X, **ours)
    table(np.arange(N), **theirs)
    assert is_paired("x.npz")


def test_the_row_numbers_of_r_are_no_ids_but_bring_a_warning():
    frame(np.arange(1, N + 1), None).to_csv("x.csv")
    table(np.arange(N), subject=ORDER + 1)
    with pytest.warns(UserWarning, match="paired by position.*same numbers in different orders"):
        assert is_paired("x.csv")


def test_epochs_are_paired_by_their_metadata():
    metadata = pd.DataFrame({"trial_id": IDS})
    info = mne.create_info(1, 100, "eeg")
    epochs = mne.EpochsArray(X[:, np.newaxis], info, metadata=metadata, verbose="error")
    epochs.save("x-epo.fif", fmt="double", verbose="error")
    table(trial_id=IDS)
    assert is_paired("x-epo.fif")


def save(path, sample):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".nii":
        nibabel.save(nibabel.Nifti1Image(sample.reshape(5, 1, 1), np.eye(4)), path)
    else:
        np.save(path, sample)


@pytest.mark.parametrize("x", ["f", "f/**/*"])
@pytest.mark.parametrize("ending", [".npy", ".nii"])
@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("00{}", "{}"),
        ("sub-0{}_task-rest_conn", "sub-0{}"),
        ("sub-0{}_conn", "{}"),
        ("Pitt_00{}_rois_aal", "Pitt_00{}"),
        ("M\xfcller {}", "M\xfcller {}"),
        ("Z\xfcrich/{}", "Z\xfcrich/{}"),
    ],
)
def test_files_are_found_by_their_ids(name, cell, ending, x):
    for number, sample in zip(range(95, 95 + N), X, strict=True):
        save(Path("f", unicodedata.normalize("NFD", name.format(number)) + ending), sample)
    table(subject=[cell.format(number) for number in range(95, 95 + N)])
    assert is_paired(x)


def test_a_missing_file_is_not_replaced_by_one_that_begins_alike():
    for name, sample in zip([*IDS[:-1], "P11_mask"], X, strict=True):
        save(Path("f", f"{name}.npy"), sample)
    table(subject=IDS)
    with pytest.raises(ValueError, match="no sample file for 1 of 12 names: 'P11'"):
        read_dataset("f", "y.csv")


def test_an_id_that_fits_two_files_is_refused():
    for name, sample in zip(["001", *(f"{k:02}" for k in range(1, N))], X, strict=True):
        save(Path("f", f"{name}.npy"), sample)
    table(np.arange(N - 1), subject=range(1, N + 1))
    with pytest.raises(ValueError, match=r"no sample file for .*'1'. No row names 001.npy, 01.npy"):
        read_dataset("f", "y.csv")


def test_numbers_under_any_title_that_both_sides_have():
    np.savez("x.npz", X=X, RID=1001 + np.arange(N))
    table(RID=1001 + np.arange(N))
    assert is_paired("x.npz", target="y")


def test_numbers_against_names_in_another_order_are_doubted():
    np.savez("x.npz", X=X, subject=np.arange(1, N + 1))
    table(subject=[f"S{k:02}" for k in range(1, N + 1)])
    with pytest.warns(UserWarning, match="paired by position, although"):
        read_dataset("x.npz", "y.csv")


@pytest.mark.parametrize("conditions", [["drug", "placebo"], [1, 2]])
def test_any_shared_column_tells_the_samples_of_a_person_apart(conditions):
    columns = {"subject": np.repeat(IDS[: N // 2], 2), "wave": np.resize(conditions, N)}
    np.savez("x.npz", X=X, **columns)
    table(np.arange(N) ^ 1, **columns)
    assert is_paired("x.npz", target="y")


def test_numbered_files_go_to_their_subjects_and_not_to_the_row_names():
    Path("f").mkdir()
    for k, x in enumerate(X):
        np.save(f"f/{k + 1}.npy", x)
    pd.DataFrame({"subject": ORDER + 1, "y": X[ORDER, 0]}, range(1, N + 1)).to_csv("y.csv")
    assert is_paired("f/*.npy", target="y")


def test_the_rows_of_dropped_epochs_are_found_by_id():
    metadata = pd.DataFrame({"trial_id": 1001 + np.arange(N)})
    epochs = mne.EpochsArray(X[:, None], mne.create_info(1, 100, "eeg"), metadata=metadata)
    epochs.drop([3, 9]).save("x-epo.fif")
    table(**metadata)
    assert is_paired("x-epo.fif", target="y")


@pytest.mark.parametrize("ids", [IDS, 1001 + np.arange(N)])
@pytest.mark.parametrize(("place", "index"), [(0, True), (5, False), (2, True)])
def test_a_matrix_may_have_its_ids_in_any_column(ids, place, index):
    matrix = pd.DataFrame(X, columns=list("abcde"))
    matrix.insert(place, "subject", ids)
    matrix.to_csv("x.csv", index=index)
    table(subject=ids)
    assert is_paired("x.csv")
    assert read_dataset("x.csv", "y.csv").X.shape == X.shape
