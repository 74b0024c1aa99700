"""Matching the axes of new samples to those of a fit, and the array that carries them."""

import pickle

import numpy as np
import pytest

from multiway import Axis
from multiway._data.axes import match, mode_index
from multiway._data.labelled import Labelling, labelled, split_labels

CHANNELS = Axis("channel", ["Fc5", "Cz", "Pz"])
TIMES = Axis("time", np.arange(-1, 3) / 10, "s")


def order(fitted, given):
    (found,) = match((fitted,), (given,)).orders
    return found if found is None else found.tolist()


@pytest.mark.parametrize(
    ("fitted", "given", "expected"),
    [
        (CHANNELS, Axis("Channel", ["pz", "FC5.", "Cz"]), [1, 2, 0]),
        (CHANNELS, Axis(labels=np.array([b"Fc5", b"Cz", b"Pz"])), None),
        (CHANNELS, Axis("channel"), None),
        (Axis(labels=["a", "A"]), Axis(labels=["A", "a"]), [1, 0]),
        (Axis(labels=["a", "a", "b"]), Axis(labels=["a", "a", "b"]), None),
        (TIMES, Axis("time", TIMES.labels.astype(np.float32), "sec"), None),
        (TIMES, Axis("time", TIMES.labels[::-1]), [3, 2, 1, 0]),
        (Axis(labels=[250, 260.5]), Axis(labels=["260.50", "250"]), [1, 0]),
    ],
)
def test_labels_find_each_other(fitted, given, expected):
    assert order(fitted, given) == expected


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (CHANNELS, Axis(labels=["Fc5", "Cz", "Oz"]), "lacks Pz and also has Oz"),
        (CHANNELS, Axis(labels=["Fc5", "Cz"]), "lacks Pz"),
        (CHANNELS, Axis("region", CHANNELS.labels), r"\(region\).*\(channel\)"),
        (Axis(labels=["a", "a", "b"]), Axis(labels=["a", "b", "a"]), "Give the same labels"),
        (TIMES, Axis("time", TIMES.labels + 0.1, "s"), "0 to 0.3 s.*-0.1 to 0.2 s"),
        (TIMES, Axis("time", TIMES.labels / 2, "s"), "20 Hz.*10 Hz"),
        (TIMES, Axis("time", TIMES.labels, "ms"), "units differ"),
        (Axis(labels=[1000, 2000]), Axis(labels=[1001, 2000]), "lacks 1000"),
        (Axis("x", [0, 2], "mm", [1, 0, 0]), Axis("x", [0, 2], "mm", [0.8, 0.6, 0]), "tilted"),
    ],
)
def test_a_difference_is_named(fitted, given, message):
    with pytest.raises(ValueError, match=message):
        order(fitted, given)


def test_modes_of_one_size_are_told_apart_by_name():
    rows, columns = Axis("row", ["a", "b"]), Axis("column", ["c", "d"])
    X = np.arange(12).reshape(3, 2, 2)
    found = match((rows, columns), (Axis("column", ["d", "c"]), rows))
    assert np.array_equal(found.apply(X[:, :, ::-1].transpose(0, 2, 1)), X)


def test_a_mode_is_its_number_or_its_name():
    assert mode_index((CHANNELS, TIMES), "Time") == mode_index((CHANNELS, TIMES), 1) == 1
    with pytest.raises(ValueError, match="'channel', 'time'; got 'band'"):
        mode_index((CHANNELS, TIMES), "band")


SAMPLES = labelled(np.ones((3, 3, 3)), Labelling((CHANNELS, Axis()), {"id": np.arange(3)}))


@pytest.mark.parametrize(
    ("change", "ids"),
    [
        (lambda X: X[[2, 0]], [2, 0]),
        (lambda X: X[np.array([True, False, True]), ...], [0, 2]),
        (lambda X: np.log(2 * X).astype(np.float32).copy(), [0, 1, 2]),
        (lambda X: pickle.loads(pickle.dumps(X[1:])), [1, 2]),
    ],
)
def test_labels_last_while_entries_stay_in_place(change, ids):
    labelling = split_labels(change(SAMPLES))[1]
    assert labelling.axes[0].labels.tolist() == CHANNELS.labels.tolist()
    assert labelling.metadata["id"].tolist() == ids


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X[:, ::-1],
        lambda X: X[..., [1, 0, 2]],
        lambda X: X.mT,
        lambda X: X.T.copy(),
        lambda X: X @ np.eye(3),
        lambda X: np.roll(X, 1, axis=1),
        lambda X: X.take([2, 1, 0], axis=1),
        lambda X: X.cumsum(axis=1),
        lambda X: np.sort(X, axis=1),
    ],
)
def test_labels_are_lost_when_entries_may_move(change):
    assert not split_labels(change(SAMPLES))[1]
