import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import multiway
from multiway import TraceNormClassifier
from multiway.preprocessing import TangentSpace

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# Channel 0 is stronger in one class, and each subject has gains of their own.
RNG = np.random.default_rng(0)
SUBJECTS, Y = np.arange(80) % 4, np.arange(80) // 4 % 2
SIGNALS = RNG.normal(size=(80, 3, 100)) * np.array([0.2, 1, 5, 30])[SUBJECTS, None, None]
SIGNALS[Y == 1, 0] *= 1.6
SIGNALS *= np.exp(RNG.normal(size=(4, 3, 1)))[SUBJECTS]
X = SIGNALS @ SIGNALS.mT
LABELLED = xr.DataArray(X, {"subject": ("trial", SUBJECTS)}, ("trial", "row", "column"))


def test_each_group_is_mapped_at_its_own_mean():
    found = TangentSpace(recentre=True).fit_transform(X, groups=SUBJECTS)
    for subject in range(4):
        rows = subject == SUBJECTS
        assert_allclose(found[rows], TangentSpace().fit_transform(X[rows]), atol=1e-9)
    assert_allclose(TangentSpace(recentre="subject").fit_transform(LABELLED), found)


def test_a_saved_model_recentres_a_new_subject(tmp_path):
    model, new = make_pipeline(TangentSpace(recentre=True), TraceNormClassifier()), SUBJECTS == 3
    model.fit(X[~new], Y[~new], tangentspace__groups=SUBJECTS[~new])
    multiway.save(model, tmp_path / "model.npz")
    with pytest.warns(UserWarning, match="no groups, so its samples are recentred as one group"):
        assert multiway.load(tmp_path / "model.npz").score(X[new], Y[new]) > 0.9


def test_groups_reach_the_step_in_any_folds():
    def score(given, steps, model):
        options = {"groups": SUBJECTS, "cv": 2, "verbose": 0}
        return multiway.compare(given, Y, models={"own": model}, preprocessing=steps, **options)

    model = TraceNormClassifier()
    for given, recentre in ((X, True), (LABELLED, "subject")):
        step = TangentSpace(recentre=recentre)
        assert score(given, make_pipeline(step), model).scores.min() > 0.9
        assert score(given, None, make_pipeline(step, model)).scores.min() > 0.9
    pipeline = make_pipeline(step, model)
    assert cross_val_score(pipeline, LABELLED, Y, groups=SUBJECTS, cv=GroupKFold(2)).min() > 0.9
    assert score(X, TangentSpace(), model).scores.mean() < 0.8


def test_missing_and_small_groups_are_named():
    with pytest.raises(ValueError, match="needs groups="):
        TangentSpace(recentre=True).fit(X)
    with pytest.raises(ValueError, match=r"column 'session'.*has subject"):
        TangentSpace(recentre="session").fit(LABELLED)
    tangent = TangentSpace(recentre="subject").fit(LABELLED)
    with pytest.warns(UserWarning, match="recentred as one group"):
        tangent.transform(X)
    with pytest.warns(UserWarning, match="group '0' has 1 of.*mean of the fit"):
        alone = tangent.transform(LABELLED[:1])
    assert_allclose(alone, TangentSpace().fit(X).transform(X[:1]))


@pytest.mark.parametrize("of_person", [["ill", "well", "ill"], [[61, 1.0], [58, 1.5], [70, 2.0]]])
def test_a_target_that_recentring_would_remove_is_refused(of_person):
    signals = np.random.default_rng(0).normal(size=(30, 3, 20))
    X, person = signals @ signals.mT, np.arange(30) // 10
    y, tangent = np.array(of_person)[person], TangentSpace(recentre=True)
    with pytest.raises(ValueError, match=r"one value of the target.*--recentre"):
        tangent.fit_transform(X, y, groups=person)
    mixed = tangent.fit_transform(X, np.roll(y, 5, axis=0), groups=person)
    np.testing.assert_array_equal(mixed, tangent.fit_transform(X, groups=person))
