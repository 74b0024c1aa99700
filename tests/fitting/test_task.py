"""What each task says of its targets and its folds."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from multiway._data.wrapping import wrap
from multiway._fitting.folds import make_folds
from multiway._fitting.observations import Observations
from multiway._fitting.task import CLASSIFICATION, REGRESSION, TASKS

LABELS = np.array(["b", "a", "c", "b", "c"])


@pytest.mark.parametrize("task", TASKS.values())
def test_a_task_is_equal_in_any_process(task):
    assert pickle.loads(pickle.dumps(task)) == copy.deepcopy(task) == TASKS[task.default_loss.task]


def test_two_classes_need_one_column_and_more_need_one_each():
    assert_array_equal(CLASSIFICATION.columns(LABELS), np.eye(3)[[1, 0, 2, 1, 2]])
    assert_array_equal(CLASSIFICATION.columns(LABELS[:2]), [[1], [0]])
    assert_array_equal(CLASSIFICATION.columns(LABELS[:2], np.unique(LABELS)), np.eye(3)[[1, 0]])
    assert [CLASSIFICATION.n_outputs(y) for y in (LABELS[:2], LABELS)] == [1, 3]
    assert [REGRESSION.n_outputs(np.ones(shape)) for shape in (5, (5, 2))] == [1, 2]


def test_the_best_constants_are_the_commonest_classes_or_the_mean():
    assert CLASSIFICATION.best_constants(LABELS).tolist() == ["b", "c"]
    assert REGRESSION.best_constants(np.array([[1.0, 0], [3, 8]])).tolist() == [[2, 4]]


def test_only_classes_make_a_split_unusable():
    X, y = wrap(np.ones((4, 1))), [0, 1, 1, 2]
    cv = [([0, 1, 3], [2]), ([1, 2], [0, 3])]
    assert len(make_folds(cv, Observations.read(X, y, REGRESSION)).usable) == 2
    with pytest.warns(UserWarning, match="1 of 2 splits .* no sample of class 0, 2"):
        (fold,) = make_folds(cv, Observations.read(X, y, CLASSIFICATION)).usable
    assert fold.validation.tolist() == [2]
