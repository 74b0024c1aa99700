"""Groups and class weights reach every model that is compared or tested."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from multiway import TraceNormRegressor, TraceNormRegressorCV, compare, evaluate
from multiway.preprocessing import TensorScaler

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")

RNG = np.random.default_rng(0)
GROUPS = np.arange(48) % 6
X = RNG.normal(size=(48, 2, 3))
# Its whole part is the group, so a scorer can tell which groups it sees.
Y = GROUPS + RNG.uniform(size=48)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("test", ["compare", "evaluate"])
@pytest.mark.parametrize("kind", ["nested pipeline", "grid search"])
def test_inner_folds_hold_out_whole_groups(kind, test, routing):
    counts = []

    def scoring(model, X, y):
        counts.extend(np.unique(y.astype(int), return_counts=True)[1])
        return model.score(X, y)

    last = make_pipeline(TraceNormRegressorCV([0.1], cv=2, scoring=scoring))
    if kind == "grid search":
        last = GridSearchCV(
            TraceNormRegressor(), {"alpha": [0.1]}, cv=GroupKFold(2), scoring=scoring
        )
    model = make_pipeline(TensorScaler(), last)
    with config_context(enable_metadata_routing=routing):
        if test == "compare":
            compare(X, Y, groups=GROUPS, models={"own": model}, cv=3, verbose=0)
        else:
            evaluate(model, X, Y, groups=GROUPS, cv=3, permutations=1)
    assert set(counts) == {8}


def test_a_step_that_cannot_take_groups_is_named():
    model = make_pipeline(FunctionTransformer(lambda X: X.reshape(len(X), -1)), RidgeCV())
    result = compare(X, Y, groups=GROUPS, models={"ridge": model}, verbose=0)
    assert result.notes == ("RidgeCV takes no groups, so its own folds mix them: ridge.",)
    assert "RidgeCV takes no groups" in str(evaluate(model, X, Y, groups=GROUPS))


def test_class_weights_reach_the_flat_models():
    X, y = RNG.normal(size=(300, 2, 2)), np.arange(300) % 10 == 0
    X[y, 0, 0] += 1.3
    options = {"models": ["mode_0", "flat", "svm"], "cv": 2, "inner_cv": 2, "verbose": 0}
    result = compare(X, y, class_weight="balanced", scoring="balanced_accuracy", **options)
    assert result.scores.mean(axis=1).min() > 0.65
    with pytest.raises(ValueError, match="task is regression"):
        compare(X, X[:, 0, 0], class_weight="balanced")
