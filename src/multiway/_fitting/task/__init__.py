"""What is predicted (numbers, classes, grades or survival), and all that depends on which."""

from __future__ import annotations

from typing import Any

import numpy as np

from multiway._base.parameters import check_option
from multiway._fitting.task.base import CONCORDANCE, Task, has_fields
from multiway._fitting.task.labels import CLASSIFICATION, GRADES, Grades, are_unequal, stray_classes
from multiway._fitting.task.numbers import REGRESSION
from multiway._fitting.task.survival import SURVIVAL, survival_target

__all__ = [
    "CLASSIFICATION",
    "CONCORDANCE",
    "GRADES",
    "REGRESSION",
    "SURVIVAL",
    "TASKS",
    "Grades",
    "Task",
    "are_unequal",
    "infer_task",
    "stray_classes",
    "survival_target",
]

TASKS: dict[str, Task] = {
    task.name: task for task in (CLASSIFICATION, REGRESSION, GRADES, SURVIVAL)
}
_FEW_VALUES = 10


def infer_task(y: Any, name: Any = None) -> Task:
    """Return the task of this name if one is given, and otherwise the likelier one.

    Text and booleans are classes. So are repeated whole numbers, if there are few of them or they
    count up from 0 or 1 with none alone.
    """
    if name is not None:
        return TASKS[check_option("task", name, TASKS)]
    if has_fields(y):
        return SURVIVAL
    values = np.asarray(y)
    if values.dtype == object:
        values = np.array(values.tolist())
    if values.dtype.kind not in "iuf":
        return CLASSIFICATION
    if values.size != len(np.atleast_1d(values)) or (values != np.round(values)).any():
        return REGRESSION
    labels, counts = np.unique(values, return_counts=True)
    if len(labels) <= _FEW_VALUES:
        return CLASSIFICATION if 2 * len(labels) <= values.size else REGRESSION
    numbered = labels[0] in (0, 1) and labels[-1] - labels[0] < len(labels)
    return CLASSIFICATION if numbered and counts.min() > 1 else REGRESSION
