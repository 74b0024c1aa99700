from types import SimpleNamespace

import numpy as np
import pytest

from multiway import TraceNormClassifierCV
from multiway._evaluation import baselines
from multiway._evaluation.baselines import FlatLogistic
from multiway._experiments import trace_norm_tables as tables
from multiway._experiments.base import Options
from multiway._experiments.trace_norm_models import Score, Split, score
from multiway._experiments.trace_norm_tables import eeg, gestures
from tests.datasets.test_bci_iva import write_subject
from tests.experiments.conftest import draw
from tests.helpers import real_data

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.fixture(autouse=True)
def _short_grids(monkeypatch):
    monkeypatch.setattr(tables, "_QUICK", (2, 2))
    monkeypatch.setattr(tables, "_EPS", 0.1)
    monkeypatch.setattr(baselines, "_INVERSE_PENALTIES", np.array([1.0, 10.0]))


@pytest.fixture
def jobs(monkeypatch):
    """Record the samples, labels and split of each job, and fit nothing."""
    seen = []

    def record(X, y, split, n_alphas, **how):
        seen.append((X, y, split))
        return {"latent": Score(0.5, 1.0, 0.5, (1, 2, 3))}

    monkeypatch.setattr(tables, "_score_split", record)
    return seen


def assert_partitions(jobs):
    for _, y, split in jobs:
        assert sorted([*split.train, *split.validation, *split.test]) == list(range(len(y)))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_models_learn_and_never_see_the_test_labels(n_classes):
    y = np.arange(60) % n_classes
    X = np.random.default_rng(0).normal(size=(60, 2, 3, 3))
    X[np.arange(60), :, y] += 3
    split = Split(*np.split(np.arange(60), [36, 48]))
    scores = tables._score_split(X, 3 * y, split, 2, averaged=True)
    y[split.test] = (y[split.test] + 1) % n_classes
    shifted = tables._score_split(X, 3 * y, split, 2, averaged=True)
    assert len(scores) == 9
    for model, result in scores.items():
        assert (result.error, shifted[model].error) == (0, 1)
        np.testing.assert_equal(result.validation, shifted[model].validation)


@pytest.mark.parametrize(
    "search", [FlatLogistic(cv=2), TraceNormClassifierCV([0.01], norm=0, cv=2)]
)
def test_the_tested_model_is_fitted_to_the_training_set_alone(search):
    y = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 2, 2)) + 10 * y[:, None, None]
    # The validation set is the largest part, and teaches the opposite.
    y[10:50] = 1 - y[10:50]
    assert score(search, X, y, Split(*np.split(np.arange(60), [10, 50]))).error == 0


def test_validation_goes_by_error_and_then_by_log_loss():
    def validate(*positive):
        probabilities = np.column_stack([1 - np.array(positive), positive])
        model = SimpleNamespace(classes_=np.array([2, 7]), predict_proba=lambda X: probabilities)
        return tables._accuracy_then_likelihood(model, None, np.array([7, 7]))

    assert validate(0.9, 0.9) > validate(0.51, 0.51) > validate(1, 0.49) > validate(1, 0)


@pytest.mark.parametrize(
    ("differences", "worse"),
    [([0, 0, 0], False), ([0.1, 0.1, 0.1], True), ([1, 2, 3], False), ([2, 3, 4], True)],
)
def test_paired_t_test(differences, worse):
    assert tables._is_worse(np.array(differences)) == worse


def test_gestures_from_frame_folders(tmp_path, jobs):
    from tests.datasets.test_cambridge import write_clip

    for label in (0, 3):
        for clip in range(5):
            write_clip(tmp_path, 1, label, clip, [10, 20])
    outcome = gestures(Options(data=tmp_path))
    assert "stand-in" not in outcome.title
    assert [X.shape[1:] for X, _, _ in jobs] == 2 * [(20, 20, 5)] + 2 * [(20, 20, 10)]
    assert_partitions(jobs)
    assert str(tables._in_fifths(tmp_path, np.arange(200) % 2, 1, 0)[0]) == "120/40/40"


def test_eeg_from_competition_files(tmp_path, jobs):
    write_subject(tmp_path, "al", n_trials=14, n_labelled=10)
    outcome = eeg(Options(data=tmp_path))
    assert "stand-in" not in outcome.title
    assert outcome.rows[0]["task"] == "subject al"
    X, _, split = jobs[0]
    assert (X.shape, str(split)) == ((14, 5, 49, 49), "8/2/4")
    assert split.test.tolist() == [10, 11, 12, 13]
    assert_partitions(jobs)


def test_eeg_end_to_end(tmp_path):
    y = np.arange(48) % 4
    X = np.random.default_rng(0).normal(size=(48, 3, 160))
    X[y % 2 == 1, 0] *= 8
    np.savez(tmp_path / "eeg_motor.npz", X=X, y=y, groups=np.arange(48) // 16, sfreq=40, tmin=0)
    outcome = eeg(Options(data=tmp_path))
    draw(outcome.figure)
    assert "stand-in" in outcome.title
    assert len(outcome.rows) == 18
    assert max(row["error"] for row in outcome.rows) <= 0.25


@pytest.mark.parametrize(
    ("experiment", "file", "splits"),
    [(gestures, "gestures.npz", {"12/4/4", "54/18/18"}), (eeg, "eeg_motor.npz", {"48/12/30"})],
)
def test_stand_ins_are_the_default_and_are_marked(experiment, file, splits, jobs):
    real_data(file)
    outcome = experiment(Options())
    assert "stand-in" in outcome.title
    assert outcome.notes[0].startswith(f"Stand-in: {file}")
    assert {str(split) for _, _, split in jobs} == splits
    assert_partitions(jobs)


@pytest.mark.parametrize("experiment", [gestures, eeg])
def test_missing_and_wrong_data(experiment, tmp_path, monkeypatch):
    monkeypatch.delenv("MULTIWAY_DATA", raising=False)
    with pytest.raises(ValueError, match=r"Pass --data .* MULTIWAY_DATA"):
        experiment(Options())
    with pytest.raises(FileNotFoundError, match=r"Set1|data_set_IVa_aa"):
        experiment(Options(data=tmp_path))
    options = Options(data=tmp_path / "mine.npz")
    with pytest.raises(ValueError, match=r"mine\.npz does not exist"):
        experiment(options)
    options.data.write_text("text")
    with pytest.raises(ValueError, match=r"mine\.npz is not an \.npz"):
        experiment(options)
    np.savez(options.data, X=np.zeros((4, 3)))
    with pytest.raises(ValueError, match=r"mine\.npz lacks y"):
        experiment(options)
    np.savez(options.data, X=np.zeros((4, 3)), y=range(4), groups=range(4), sfreq=40, tmin=0)
    with pytest.raises(ValueError, match=r"mine\.npz must hold X as"):
        experiment(options)
