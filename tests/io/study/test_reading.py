"""Studies of many files, and the columns that they bring."""

import mne_bids
import nibabel
import numpy as np
import pandas as pd
import pytest

from multiway.io import read_dataset
from tests.helpers import real_data
from tests.io.recordings import epochs_of, oddball, raw_from, saved, write_table

WINDOW = {"window": (0, 0.5)}
pytestmark = pytest.mark.filterwarnings("ignore:.*that is not used")


@pytest.fixture(scope="module")
def bids(tmp_path_factory):
    root = tmp_path_factory.mktemp("bids")
    for k, (subject, session) in enumerate([("01", "a"), ("01", "b"), ("02", "a")]):
        signal = oddball(n_trials=4, seed=k)
        raw = raw_from(
            signal.get_data(["Fz", "C3", "Pz"]), ["M1", "X", "M2"], ["mag", "eog", "mag"]
        )
        raw.set_annotations(signal.annotations)
        path = mne_bids.BIDSPath(subject, session, "odd", root=root, datatype="meg")
        options = {"allow_preload": True, "format": "FIF", "verbose": "error"}
        mne_bids.write_raw_bids(raw, path, event_id={"standard": 7, "target": 9}, **options)
    people = {"participant_id": ["sub-02", "sub-01"], "dx": ["ill", "well"], "age": [40, "n/a"]}
    write_table(root / "participants.tsv", **people)
    saved(oddball(), root / "derivatives/sub-01/sub-01_raw.fif")
    return root


def test_a_bids_root(bids):
    data = read_dataset(bids, **WINDOW, groups="subject,session", events="7=a,9=b")
    assert data.y.tolist() == ["a", "b"] * 6
    assert data.groups.tolist() == ["01/a"] * 4 + ["01/b"] * 4 + ["02/a"] * 4
    expected = epochs_of(oddball(n_trials=4, seed=2)).get_data(["Fz", "Pz"])
    np.testing.assert_allclose(data.X[8:], expected, rtol=1e-6)


def test_participants_and_selections(bids):
    data = read_dataset(bids, **WINDOW, target="dx", groups="subject", select="ses=a")
    assert data.y.tolist() == ["well"] * 4 + ["ill"] * 4
    assert len(read_dataset(bids, **WINDOW, select={"subject": 1}).y) == 8
    assert len(read_dataset(bids, **WINDOW, select="dx=ill,well,session=b").y) == 4
    with pytest.warns(UserWarning, match="Left out 8 samples.*age"):
        adjusted = read_dataset(bids, **WINDOW, covariates="age")
    assert adjusted.covariates["age"].tolist() == [40] * 4
    with pytest.raises(ValueError, match=r"no subject 03\. Choose among 01, 02"):
        read_dataset(bids, **WINDOW, select="subject=03")


def test_the_people_of_a_study_are_its_groups(bids):
    assert read_dataset(bids, **WINDOW).description["groups"] == "subject"


@pytest.fixture
def folder(tmp_path):
    for k, name in enumerate(["S002R01_raw.fif", "S010R01_raw.fif", "S010R02_raw.fif"]):
        saved(oddball([100, 200, 100][k], n_trials=4, seed=k), tmp_path / "eeg" / name)
    return tmp_path / "eeg"


def test_a_folder_or_a_pattern_of_recordings(folder):
    data = read_dataset(folder, **WINDOW, groups="subject", covariates="run")
    assert data.X.shape == (12, 6, 50)
    assert data.groups.tolist() == ["002"] * 4 + ["010"] * 8
    assert data.covariates["run"].tolist() == ["01"] * 8 + ["02"] * 4
    assert "Resampled from: 200 Hz." in data.description["how"]
    np.testing.assert_array_equal(read_dataset(folder / "*R02*", **WINDOW).X, data.X[8:])
    with pytest.raises(ValueError, match=r"No file.*pattern"):
        read_dataset(folder / "*R03*")


def test_tables_are_matched_by_name_and_never_by_order(folder):
    path = folder.parent / "y.csv"
    people = write_table(path, subject=[10, 2], dx=["ill", "well"])
    assert read_dataset(folder, people, segments=3).y.tolist() == ["well"] * 2 + ["ill"] * 4
    files = ["S010R02_raw"] * 4 + ["S002R01_raw"] * 4
    with pytest.warns(UserWarning, match="Left out 1 files.*S010R01"):
        data = read_dataset(folder, write_table(path, file=files, rt=np.arange(8) + 0.5), **WINDOW)
    assert (data.y - 0.5).tolist() == [4, 5, 6, 7, 0, 1, 2, 3]
    with pytest.raises(ValueError, match=r"No column of .*y\.csv tells which file"):
        read_dataset(folder, write_table(path, y=["a", "b"] * 6), **WINDOW)


def test_whole_recordings_stay_samples_if_nothing_asks_for_epochs(tmp_path):
    for name in "ab":
        saved(oddball(n_trials=2), tmp_path / f"eeg/{name}.fif")
    table = write_table(tmp_path / "y.csv", file=["b", "a"], y=[0, 1])
    with pytest.warns(UserWarning, match="is one sample.*--events all"):
        assert read_dataset(tmp_path / "eeg", table).X.shape == (2, 6, 400)
    assert read_dataset(tmp_path / "eeg", table, events="all", **WINDOW).y.tolist() == [1, 1, 0, 0]


def test_recordings_that_differ(folder):
    saved(oddball().set_annotations(None), folder / "S011R01_raw.fif")
    with pytest.warns(UserWarning, match="left out.*S011R01_raw.fif has no annotations"):
        assert len(read_dataset(folder, **WINDOW).y) == 12
    saved(oddball().drop_channels("Oz"), folder / "S012R01_raw.fif")
    with pytest.raises(ValueError, match=r"S012R01_raw\.fif lacks the channels Oz of S002R01"):
        read_dataset(folder, **WINDOW)
    for k in range(2):
        saved(epochs_of(oddball(), k / 10, 0.5 + k / 10), folder / f"e{k}-epo.fif")
    with pytest.raises(ValueError, match=r"e1-epo\.fif has 0\.1 to 0\.6 s.*e0-epo\.fif has 0 to"):
        read_dataset(folder / "*-epo.fif")


@pytest.mark.parametrize(
    ("layout", "kind", "ids"),
    [
        ("sub-{0}/anat/sub-{0}_T1w.nii.gz", nibabel.Nifti1Image, "sub-{}"),
        ("OAS1_{0}_MR1/RAW/OAS1_{0}_MR1_mpr.img", nibabel.AnalyzeImage, "OAS1_{}"),
    ],
)
def test_a_tree_of_images(layout, kind, ids, tmp_path):
    for k in range(4):
        (path := tmp_path / layout.format(f"0{k}")).parent.mkdir(parents=True)
        kind(np.full((2, 3, 4), k, "f4"), np.eye(4)).to_filename(path)
    people = [ids.format(f"0{k}") for k in (3, 1, 0, 2)]
    table = write_table(
        tmp_path / "participants.tsv", participant_id=people, age=[3.5, 1.5, 0.5, 2.5]
    )
    for data in read_dataset(tmp_path, target="age"), read_dataset(tmp_path, table):
        np.testing.assert_array_equal(data.X[:, 0, 0, 0] + 0.5, data.y)
        assert [axis.name for axis in data.axes] == ["x", "y", "z"]


def test_images_of_several_kinds_need_a_selection(tmp_path):
    for name in ("sub-1_T1w", "sub-1_T2w", "sub-2_T1w", "sub-2_T2w"):
        (folder := tmp_path / name[:5] / "anat").mkdir(parents=True, exist_ok=True)
        image = nibabel.Nifti1Image(np.full((2, 2, 2), int(name[-2]), "f4"), np.eye(4))
        image.to_filename(folder / f"{name}.nii")
    with pytest.raises(ValueError, match=r"T1w, T2w.*--select suffix=T1w"):
        read_dataset(tmp_path, target="subject")
    assert read_dataset(tmp_path, target="subject", select="suffix=T2w").X.min() == 2


@pytest.mark.parametrize(("values", "warns"), [([0, 5, 50], True), ([1, 2, 3], False)])
def test_whole_numbers_that_may_be_doses(values, warns, tmp_path, recwarn):
    np.save(tmp_path / "x.npy", np.zeros((30, 2, 2)))
    read_dataset(tmp_path / "x.npy", write_table(tmp_path / "y.csv", y=values * 10))
    assert any("--task regression" in str(own.message) for own in recwarn) == warns


def test_real_bids():
    data = read_dataset(real_data("files/p300_bids"), **WINDOW, select="session=2", groups="run")
    assert tuple(data.axes[0].labels) == ("TP9", "AF7", "AF8", "TP10")
    assert set(data.groups) == {1, 2}
    assert 0.1 < np.mean(data.y == "target") < 0.2


def test_eeglab_files_after_ica_are_recordings_and_copies_bring_a_warning(tmp_path):
    for name in "S1.set", "S2_ica.set":
        oddball(n_trials=2).export(tmp_path / name, verbose="error")
    assert len(read_dataset(tmp_path, **WINDOW).y) == 4
    saved(oddball(n_trials=2), tmp_path / "S1_raw.fif")
    with pytest.warns(UserWarning, match=r"both S1\.set and S1_raw\.fif"):
        read_dataset(tmp_path, **WINDOW)


@pytest.fixture
def visits(tmp_path):
    """Each image holds ten times its subject, plus its session."""
    for subject, session in np.ndindex(3, 2):
        image = nibabel.Nifti1Image(np.full((2, 2, 2), 10.0 * subject + session), np.eye(4))
        image.to_filename(tmp_path / f"sub-{subject}_ses-{session}_T1w.nii")
    return tmp_path / "*.nii"


def test_a_file_that_the_table_leaves_out_does_not_get_its_subjects_row(visits):
    files = [f"sub-{k}_ses-1_T1w.nii" for k in range(3)]
    table = write_table(visits.with_name("y.csv"), scan=files, subject=range(3), y=[1.5, 2, 3])
    with pytest.warns(UserWarning, match="Left out 3 files"):
        data = read_dataset(visits, table, target="y")
    assert data.X[:, 0, 0, 0].tolist() == [1, 11, 21]


def test_an_id_that_counts_the_rows_is_no_subject(visits):
    columns = {"id": range(3), "code": ["sub-2", "sub-0", "sub-1"], "y": [2.5, 0.5, 1.5]}
    data = read_dataset(visits, write_table(visits.with_name("y.csv"), **columns), target="y")
    assert data.y.tolist() == [0.5, 0.5, 1.5, 1.5, 2.5, 2.5]


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_epochs_of_several_files_keep_their_own_columns_and_codes(tmp_path):
    for k in 1, 2:
        metadata = pd.DataFrame({"run": [1, 1, 2, 2], "subject": 0})
        epochs = epochs_of(oddball(n_trials=4), metadata=metadata)
        epochs.event_id = {"standard": k, "target": 3 - k}
        saved(epochs, tmp_path / f"sub-7_ses-{k}_run-1-epo.fif")
    centres = read_dataset(tmp_path, recentre="run").X.labelling.metadata["run"]
    assert centres[::2].tolist() == ["7/1/1", "7/1/2", "7/2/1", "7/2/2"]
    with pytest.raises(ValueError, match="number their events differently"):
        read_dataset(tmp_path, events="1=a,2=b")


def test_projectors_have_an_effect_if_any_recording_has_them(tmp_path):
    saved(oddball(n_trials=2), tmp_path / "a_raw.fif")
    with pytest.warns(UserWarning, match="--projectors has no effect"):
        read_dataset(tmp_path, projectors=True, **WINDOW)
    projected = oddball(n_trials=2).set_eeg_reference(projection=True, verbose="error")
    saved(projected, tmp_path / "b_raw.fif")
    with pytest.warns(UserWarning, match="Projectors are applied|not used") as caught:
        read_dataset(tmp_path, projectors=True, **WINDOW)
    assert not any("no effect" in str(own.message) for own in caught)
