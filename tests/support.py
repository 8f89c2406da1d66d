"""The estimators that the behaviour suite covers, and what its tests share.

A new family joins the suite by adding itself to these lists.
"""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, clone, is_classifier

import sklearn_recsys as sr

SKLEARN = tuple(map(int, sklearn.__version__.split(".")[:2]))

STREAMING = [
    sr.FTRLClassifier(l1=0.05, l2=0.1),
    sr.FTRLRegressor(l1=0.05, l2=0.1),
    sr.FOBOSClassifier(l1=1e-3, l2=1e-2),
    sr.FOBOSRegressor(l1=1e-3, l2=1e-2, schedule="invscaling"),
    sr.RDAClassifier(l1=1e-3, l2=1e-2, schedule="invscaling"),
    sr.RDARegressor(l1=1e-3, l2=1e-2),
    sr.FMClassifier(n_factors=5),
    sr.FMRegressor(solver="ftrl", l1=0.05, degree=3, n_factors=9),
    sr.FFMClassifier(solver="sgd", n_factors=3),
]
SWEEPING = [
    sr.FMClassifier(solver="als"),
    sr.FMClassifier(solver="mcmc", max_iter=40),
    sr.FMRegressor(solver="als"),
    sr.FMRegressor(max_iter=40),
]
NUMERIC = [*STREAMING, *SWEEPING]  # they take finite numbers only
BOOSTERS = [
    sr.GBDT(n_estimators=30, max_depth=3, learning_rate=0.3),
    sr.GBDTRegressor(n_estimators=30, loss="huber", learning_rate=0.3, max_leaf_nodes=8),
    sr.SecondOrderBoostingClassifier(n_estimators=30, max_bins=None, max_depth=4),
    sr.SecondOrderBoostingRegressor(n_estimators=30, learning_rate=0.3, max_bins=20),
]
CARTS = [
    sr.CARTTree(),
    sr.CARTClassifier(criterion="entropy", max_bins=20, pruning="pessimistic"),
    sr.CARTRegressor(max_leaf_nodes=40, min_samples_leaf=2),
]
BINARY_TREES = [*BOOSTERS, *CARTS]  # they split categories into two sets
WHOLE_ROW_TREES = [*BINARY_TREES, sr.ID3Classifier()]  # a missing value takes one branch
TREES = [*WHOLE_ROW_TREES, sr.C45Classifier()]  # they take raw frames
ALL = [*NUMERIC, *TREES]
# They learn from pairs of ids alone, so tests/recommend holds their behaviour suite.
RETRIEVERS = [sr.ImplicitALS(n_factors=8), sr.EASE(), sr.ItemNeighbors()]
TWO_STAGES = sr.TwoStageRecommender(
    retrievers=RETRIEVERS, ranker=sr.SecondOrderBoostingRanker(n_estimators=10, max_depth=2)
)
IMPLICIT = [*RETRIEVERS, TWO_STAGES]
CLASSIFIERS = [model for model in ALL if is_classifier(model)]


def each(models):
    """Run a test on a fresh, seeded copy of each model."""

    def decorate(test):
        names = [f"{type(model).__name__}{i}" for i, model in enumerate(models)]
        return pytest.mark.parametrize("model", models, ids=names, indirect=True)(test)

    return decorate


def seeded(model):
    model = clone(model)
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


def shortened(model, n_steps=3):
    """The same model, set to train for few epochs or rounds."""
    names = {"max_iter", "n_estimators"} & model.get_params().keys()
    return model.set_params(**dict.fromkeys(names, n_steps))


def problem(model, n_rows=120, n_features=6, seed=0):
    """Half of X is zero, and all of it is exact in float32."""
    rng = np.random.default_rng(seed)
    shape = (n_rows, n_features)
    X = (rng.normal(size=shape) * (rng.random(shape) < 0.5)).astype(np.float32).astype(np.float64)
    y = X[:, 0] - 2 * X[:, 1] + X[:, 2] * X[:, 3] + rng.normal(0, 0.3, n_rows)
    return X, (y > 0).astype(int) if is_classifier(model) else y


def output(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def feed(model, X, y, **kwargs):
    if is_classifier(model):
        kwargs.setdefault("classes", [0, 1])
    return model.partial_fit(X, y, **kwargs)


def snapshot(model):
    """Everything that the model would store, in a form that `assert_equal` compares."""
    return _opened(pickle.loads(pickle.dumps(model.__getstate__())))


def _opened(value):
    if isinstance(value, BaseEstimator):
        return _opened(value.__getstate__())
    if type(value) is dict:
        return {key: _opened(item) for key, item in value.items()}
    return [_opened(item) for item in value] if type(value) is list else value


def run_python(code, *arguments, **kwargs):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **kwargs)
    assert done.returncode == 0, done.stderr
    return done.stdout
