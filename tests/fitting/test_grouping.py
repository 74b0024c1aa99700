"""Which samples belong together, when nobody says."""

import mne
import numpy as np
import pytest
import xarray
from scipy.signal import lfilter
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from multiway import TensorClassifier, TensorRegressor, evaluate
from multiway._fitting.grouping.decision import NONE_FOUND, group_samples
from multiway._fitting.task import infer_task
from multiway.inspection import significance
from multiway.io import Epocher
from multiway.preprocessing import TensorImputer
from tests.io.recordings import epochs_of, raw_from, saved

PERSON = np.arange(60) % 20
DIAGNOSIS = PERSON % 2


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def decided(X, y, groups=None, within=None, **columns):
    columns = {name: np.asarray(column) for name, column in columns.items()}
    return group_samples(X, y, infer_task(y), groups, columns, within=within)


def same_sets(first, second):
    return np.array_equal(first[:, None] == first, second[:, None] == second)


def is_split(sets, folds):
    return any(len(set(folds[sets == label])) > 1 for label in set(sets))


@pytest.mark.parametrize("name", ["subject", "Participant_ID", "patient id", "groups", "ID"])
def test_a_column_of_people_gives_the_groups(name):
    grouping = decided(noise(60, 5), np.arange(60) // 30, **{name: PERSON})
    np.testing.assert_array_equal(grouping.groups, PERSON)
    assert grouping.reason.startswith(f"20 in {name}, held out whole")
    assert ("--within" in grouping.reason) == (name != "groups")


def test_a_person_without_a_name_is_alone():
    names = np.array([f"p{k}" for k in PERSON], object)
    names[[0, 1]] = None, "n/a"
    assert len(set(decided(noise(60, 5), DIAGNOSIS, subject=names).groups)) == 22


@pytest.mark.parametrize("y", [DIAGNOSIS, noise(20)[PERSON]])
def test_the_coarsest_column_with_one_target_gives_the_groups(y):
    scan = np.where(np.arange(60) < 40, PERSON, 20 + PERSON)
    grouping = decided(noise(60, 5), y, scan=scan, oil=PERSON, side=np.arange(60) // 30)
    assert grouping.reason == "20 in oil, held out whole, since each has one target"


@pytest.mark.parametrize(
    "columns",
    [
        {"sex": noise(60) > 0, "site": np.arange(60) // 20},
        {"subject": np.arange(60), "session": np.arange(60) // 20},
        {"group": np.arange(60) // 20, "patient": np.arange(60) // 30},
        {"name": np.array(["ill", "well"])[DIAGNOSIS]},
        {"subtype": np.where(DIAGNOSIS, 0, 1 + np.arange(60) // 30)},
        {"weight": np.r_[np.arange(58), 0, 1]},
        {"points": 20 * DIAGNOSIS + np.random.default_rng(0).poisson(4, 60)},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_ordinary_columns_give_no_groups(columns):
    X = noise(60, 5, seed=1) + 3 * DIAGNOSIS[:, None]
    grouping = decided(X, DIAGNOSIS, **columns)
    assert (grouping.units, grouping.reason, grouping.cautions) == (None, NONE_FOUND, [])


def test_kinds_of_a_class_are_no_specimens():
    kind = np.arange(120) % 4
    assert decided(noise(120, 5), kind % 2, stroke=np.array(list("abcd"))[kind]).groups is None


def test_a_target_that_changes_once_does_not_hide_the_people():
    y = np.r_[1, DIAGNOSIS[1:]]
    np.testing.assert_array_equal(decided(noise(60, 5), y, RID=PERSON).groups, PERSON)


@pytest.mark.parametrize("name", ["subject", "oil"])
def test_row_numbers_with_a_slip_are_no_people(name):
    columns = {"id": np.r_[0, np.arange(59)], name: PERSON}
    np.testing.assert_array_equal(decided(noise(60, 5), DIAGNOSIS, **columns).groups, PERSON)


def test_a_column_of_lists_is_ignored():
    lists = np.fromiter(([0] * (k % 3) for k in range(60)), object)
    assert decided(noise(60, 5), DIAGNOSIS, responses=lists).groups is None


def test_the_runs_of_each_session_are_recordings():
    session, run = np.divmod(np.arange(60) // 10, 2)
    grouping = decided(noise(60, 5), DIAGNOSIS, session=session, run=run)
    assert grouping.reason.startswith("6 in session,run")
    assert same_sets(grouping.groups, np.arange(60) // 10)


def test_subjects_with_their_own_models_are_not_held_out():
    subject, run = np.divmod(np.arange(60) // 10, 3)
    grouping = decided(noise(60, 5), DIAGNOSIS, within=subject, subject=subject, run=run)
    np.testing.assert_array_equal(grouping.groups, run)


def test_python_finds_groups_in_the_metadata_of_x():
    X = xarray.DataArray(noise(60, 5), {"subject": ("trial", PERSON)}, ("trial", "channel"))
    result = evaluate(RidgeClassifier(), X, DIAGNOSIS)
    assert not is_split(PERSON, result.folds)
    assert "groups: 20 in subject" in repr(result)
    assert evaluate(RidgeClassifier(), X, DIAGNOSIS, groups="none").groups is None


@pytest.mark.parametrize("shape", [(40,), (30, 40)])
@pytest.mark.parametrize(("spread", "kind"), [(0, "copies"), (0.3, "replicates")])
def test_copies_and_replicates_are_found(shape, spread, kind):
    X = 1e6 + noise(20, *shape)[PERSON] + spread * noise(60, *shape, seed=1)
    grouping = decided(X, DIAGNOSIS)
    assert same_sets(grouping.ties, PERSON)
    assert f"{kind} are never split (20 sets)" in grouping.reason
    assert (decided(X, DIAGNOSIS, "none").ties is None) == (kind == "replicates")


@pytest.mark.parametrize(("n_specimens", "n_scans"), [(4, 4), (6, 3), (10, 25)])
@pytest.mark.parametrize("has_classes", [False, True])
def test_close_replicates_may_be_many_or_of_few_specimens(n_specimens, n_scans, has_classes):
    specimen = np.repeat(np.arange(n_specimens), n_scans)
    X = noise(n_specimens, 40)[specimen] + 0.02 * noise(len(specimen), 40, seed=1)
    y = specimen % 2 if has_classes else specimen + 0.5
    assert same_sets(decided(X, y).ties, specimen)


def test_loose_replicates_are_known_by_their_common_target():
    X, y = noise(20, 6)[PERSON] + 0.7 * noise(60, 6, seed=1), noise(20, seed=2)[PERSON]
    assert same_sets(decided(X, y).ties, PERSON)
    assert decided(noise(60, 6) + y[:, None], y).ties is None


def test_a_few_rounded_copies_among_many_samples_are_found():
    X = noise(1000, 30)
    X[-40:] = X[:40].round(3)
    assert same_sets(decided(X, noise(1000)).ties, np.r_[np.arange(960), np.arange(40)])


def test_copies_with_gaps_or_of_uneven_length_are_found():
    X = noise(20, 6, 8)
    X[X > 1.5] = np.nan
    model = make_pipeline(TensorImputer(), TensorClassifier(cv=2))
    assert not is_split(PERSON, evaluate(model, X[PERSON], DIAGNOSIS, cv=2).folds)
    clips = [noise(4, 5 + k, seed=k) for k in PERSON]
    assert same_sets(decided(clips, DIAGNOSIS).ties, PERSON)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (noise(20, 40)[PERSON] + 0.05 * noise(60, 40, seed=1), PERSON),
        (noise(300, 40).cumsum(axis=0), noise(300)),
        (noise(300, 2), noise(300, seed=1)),
        (noise(300, 6) > 0, noise(300, seed=1)),
        (noise(60, 9) * DIAGNOSIS[:, None], DIAGNOSIS),
    ],
    ids=["tight classes", "a chain", "a plane", "few binary entries", "a blank class"],
)
def test_samples_that_are_merely_alike_stay_apart(X, y):
    assert decided(X, y).ties is None


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"groups": np.arange(80) // 8},
        {"groups": np.random.default_rng(0).integers(8, size=80)},
        {"cv": KFold(5, shuffle=True, random_state=0)},
    ],
    ids=["no groups", "stored twice", "across all groups", "a splitter"],
)
def test_no_sample_is_scored_by_its_copy(given):
    X, y = np.tile(noise(40, 30), (2, 1)), np.tile(np.arange(40) % 2, 2)
    assert evaluate(KNeighborsClassifier(1), X, y, **given).score < 0.7


def test_groups_that_hold_the_same_samples_count_once():
    X = noise(60, 30)
    X[50:] = X[:10]
    result = evaluate(RidgeClassifier(), X, DIAGNOSIS, groups=np.arange(60) // 10)
    assert list(result.by_group) == ["0+5", "1", "2", "3", "4"]


def test_copies_of_a_rare_class_are_shuffled_together():
    rows = np.r_[np.arange(40), np.tile(np.arange(32, 40), 3)]
    tests = [
        significance(TensorClassifier(), noise(40, 3, 4, seed=k)[rows], rows >= 32, permutations=39)
        for k in range(12)
    ]
    assert sum(test.p_values.min() <= 0.05 for test in tests) <= 2


def test_copies_change_no_prediction_interval():
    X = noise(330, 6, 7)
    y = X[:, 0, :3].sum(axis=1) + noise(330, seed=1)
    rows = np.arange(120) % 30
    once, copied = (TensorRegressor().fit(X[kept], y[kept]) for kept in (rows[:30], rows))
    np.testing.assert_allclose(copied.predict_interval(X), once.predict_interval(X), atol=0.01)


@pytest.mark.parametrize(("direction", "jitter"), [(1, 0), (-1, 0), (1, 0.3)])
def test_sorted_rows_are_dealt_out(direction, jitter):
    X = noise(60, 4)
    y = X[:, 0] + noise(60, seed=1)
    order = np.argsort(direction * y + jitter * noise(60, seed=2))
    result = evaluate(Ridge(), X[order], y[order])
    np.testing.assert_array_equal(result.folds[np.argsort(y[order])], np.arange(60) % 5)
    assert result.score == pytest.approx(evaluate(Ridge(), X, y).score, abs=0.1)
    np.testing.assert_array_equal(evaluate(Ridge(), X, y).folds, np.arange(60) // 12)


def test_sorting_does_not_make_noise_significant():
    """A constant is scored by its folds alone, which must be as even for shuffled targets."""
    y = np.sort(noise(60))
    result = evaluate(DummyRegressor(), noise(60, 2, seed=1), y, permutations=19)
    np.testing.assert_allclose(result.null_scores, result.score)
    assert result.p_value == 1


def test_a_drift_along_sorted_rows_is_named_and_not_dealt_out():
    result = evaluate(Ridge(), noise(60, 8).cumsum(axis=0), np.arange(60) + 0.5, permutations=19)
    np.testing.assert_array_equal(result.folds, np.arange(60) // 12)
    assert result.p_value is None
    assert "X drifts along them" in result.notes[0]


def test_one_group_gives_a_model_but_no_bounds_for_another():
    model = TensorRegressor().fit(noise(40, 5), noise(40, 5)[:, 0], groups=np.zeros(40))
    with pytest.raises(ValueError, match="1 held-out group"):
        model.predict_interval(noise(3, 5))


def test_a_splitter_that_ignores_the_groups_is_not_said_to_hold_them_out():
    with pytest.warns(UserWarning, match="ignored"):
        result = evaluate(RidgeClassifier(), noise(60, 5), DIAGNOSIS, groups=PERSON, cv=KFold(3))
    assert "held out whole" not in result.grouping
    assert "cv splits the groups, so the score is not for new ones." in result.notes


def test_unrelated_time_series_are_not_significant():
    least = []
    for seed in range(20):
        series = lfilter([1], [1, -0.9], noise(100, 7, seed=seed), axis=0)
        test = significance(TensorRegressor(), series[:, 1:], series[:, 0], permutations=39)
        least.append(test.p_values.min())
    assert np.sum(np.array(least) <= 0.05) <= 4
    assert "circular shifts" in evaluate(Ridge(), series[:, 1:], series[:, 0], permutations=3).test


def test_two_groups_are_enough():
    X = noise(60, 3, 4) + 2 * DIAGNOSIS[:, None, None]
    result = evaluate(TensorClassifier(), X, DIAGNOSIS, groups=np.arange(60) // 30)
    assert (len(result.fold_scores), result.score) == (2, 1)


def test_a_stray_label_costs_nobody_else_their_score():
    y = np.array(["left", "right", "blink"])[np.r_[2, DIAGNOSIS[1:]]]
    result = evaluate(RidgeClassifier(), noise(60, 4) + 5 * DIAGNOSIS[:, None], y)
    assert (result.folds[0], result.folds[1:].min(), result.score) == (-1, 0, 1)
    assert "Class 'blink' is too rare to be held out, and has no score." in result.notes


@pytest.mark.filterwarnings("ignore:1 of 5 splits")
def test_one_patient_is_too_few_for_a_score():
    with pytest.raises(ValueError, match="Class True has a single sample or group"):
        evaluate(RidgeClassifier(), noise(60, 4), PERSON == 0, groups=PERSON)


def test_a_subject_that_cannot_be_split_is_named():
    subject, session = np.divmod(np.arange(70) // 10, 2)
    y = np.arange(70) % 2
    X = noise(70, 4) + 4 * y[:, None]
    result = evaluate(RidgeClassifier(), X, y, groups=session, within=subject)
    assert (list(result.by_group), result.score) == ([0, 1, 2], 1)
    assert any(note.startswith("The score leaves out the subject 3") for note in result.notes)


def test_a_column_that_could_stand_in_for_the_target_is_named():
    plate = np.arange(120) // 30
    y = np.arange(120) % 30 < np.array([5, 25, 8, 24])[plate]
    X = noise(120, 8) + y[:, None]
    assert decided(X, y, plate=plate).cautions == []
    X += noise(4, 8, seed=1)[plate]
    assert "column plate predicts the target" in decided(X, y, plate=plate).cautions[0]
    assert decided(X, y, plate, plate=plate).cautions == []
    assert "column scanner" in decided(X, y, scanner=np.where(y, "A", "B")).cautions[0]


def test_people_who_span_the_given_groups_are_named():
    (caution,) = decided(noise(60, 5), DIAGNOSIS, np.arange(60) // 20, subject=PERSON).cautions
    assert "--groups subject" in caution


def drifting(labels, gap=1.0):
    marks = [(1 + gap * k, 0, label) for k, label in enumerate(labels)]
    signal = noise(3, round(20 * (gap * len(labels) + 4))).cumsum(axis=1)
    return raw_from(1e-6 * signal, ["Fz", "Cz", "Pz"], sfreq=20.0, marks=marks)


def test_classes_that_were_recorded_in_turn_get_no_p_value():
    y = np.repeat(["open", "closed"], 30)
    X = Epocher(window=(0, 0.5)).fit_transform(drifting(y))
    result = evaluate(TensorClassifier(cv=2), X, y, cv=2, permutations=19)
    assert result.p_value is None
    assert "one after the other" in result.notes[0]
    with pytest.raises(ValueError, match="one after the other"):
        significance(TensorClassifier(), X, y)


def test_saved_epochs_keep_their_times_unless_those_were_made_up(tmp_path):
    y = np.repeat(["open", "closed"], 30)
    epochs = epochs_of(drifting(y))
    made_up = mne.EpochsArray(epochs.get_data(), epochs.info, verbose="error")
    for each in epochs, made_up:
        path = saved(each, tmp_path / f"{type(each).__name__}-epo.fif")
        for X in mne.read_epochs(path, verbose="error"), Epocher().fit_transform(path):
            result = evaluate(TensorClassifier(cv=2), X, y, cv=2)
            assert ("recorded one after the other" in str(result)) == (each is epochs)


def test_the_blocks_of_a_block_design_are_held_out_whole():
    block = np.arange(80) // 10
    y = np.array(["rest", "task"])[block % 2]
    X = Epocher(window=(0, 0.5)).fit_transform(drifting(y))
    result = evaluate(TensorClassifier(cv=2), X, y, cv=3)
    assert not is_split(block, result.folds)
    assert "one after the other" not in str(result)


class Witness(TensorClassifier):
    """Fails if it is asked about an epoch that starts within a second of one that it learnt."""

    def fit(self, X, y):
        self.onsets = X.labelling.metadata["onset"]
        return super().fit(X, y)

    def predict(self, X):
        onsets = X.labelling.metadata["onset"]
        if not np.isin(onsets, self.onsets).all():
            assert np.abs(onsets[:, None] - self.onsets).min() > 0.9
        return super().predict(X)


@pytest.mark.parametrize("by_mne", [False, True])
def test_no_training_epoch_overlaps_a_held_out_one(by_mne):
    y = np.array(["a", "b"])[(noise(100) > 0) * 1]
    raw, order = drifting(y, gap=0.25), np.random.default_rng(0).permutation(100)
    if by_mne:
        events = mne.events_from_annotations(raw, verbose="error")[0]
        X = mne.Epochs(raw, events, None, 0, 1, None, preload=True, verbose="error")
    else:
        X = Epocher(window=(0, 1)).fit_transform(raw)
    result = evaluate(Witness(cv=2), X[order], y[order], cv=3)
    assert result.folds.min() == 0
    assert result.grouping.endswith("no training epoch overlaps a held-out one")
