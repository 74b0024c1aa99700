"""The bundle of what comes with each sample."""

from dataclasses import replace

import numpy as np
import pytest

from multiway._fitting.grouping.decision import Grouping
from multiway._fitting.observations import SampleInfo

SHAPE = (4, 3)


def test_every_column_follows_the_samples_that_are_taken():
    info = SampleInfo.read(
        SHAPE,
        sample_weight=[1, 2, 3, 4],
        covariates={"site": list("aabb")},
        within=list("ppqq"),
    )
    info = replace(info, grouping=Grouping(groups=np.arange(5, 9))).take(np.array([3, 0]))
    assert info.sample_weight.tolist() == [4, 1]
    assert info.covariates.encoded.tolist() == [[1], [0]]
    assert (info.groups.tolist(), info.within.tolist()) == ([8, 5], ["q", "p"])


def test_what_was_not_given_stays_absent():
    info = SampleInfo.read(SHAPE).take(np.array([1]))
    assert info.sample_weight is info.groups is info.within is None
    assert info.covariates.encoded.shape == (1, 0)


@pytest.mark.parametrize(
    ("within", "message"),
    [([1, 2], "within has 2"), (np.ones(SHAPE), "one label"), ([1, None, 1, 1], "sample 1")],
)
def test_bad_subjects_are_refused(within, message):
    with pytest.raises(ValueError, match=message):
        SampleInfo.read(SHAPE, within=within)
