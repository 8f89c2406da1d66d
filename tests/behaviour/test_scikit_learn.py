"""The estimators among scikit-learn's tools."""

import doctest
import inspect
import os

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

import sklearn_recsys as sr

from support import ALL, NUMERIC, each, problem

PUBLIC = [getattr(sr, name) for name in sr.__all__]
CLASSES = [item for item in PUBLIC if inspect.isclass(item)]
FUNCTIONS = [getattr(m, name) for m in PUBLIC if inspect.ismodule(m) for name in m.__all__]
FUNCTIONS += [item for item in PUBLIC if inspect.isfunction(item)]
BRIEF = {"max_iter": 20, "tol": 0.5}  # both, since the check of class_weight raises max_iter
VARIANTS = [
    sr.FOBOSClassifier(schedule="invscaling", l1=1e-4, l2=1e-4, **BRIEF),
    sr.RDAClassifier(schedule="constant", **BRIEF),
    sr.FTRLRegressor(loss="huber", **BRIEF),
    sr.FTRLRegressor(loss="poisson", **BRIEF),
    *(sr.FMClassifier(solver=solver, **BRIEF) for solver in ("sgd", "ftrl", "als", "mcmc")),
    *(sr.FMRegressor(solver=solver, **BRIEF) for solver in ("sgd", "adagrad", "ftrl", "als")),
    sr.FMClassifier(degree=3, **BRIEF),
    sr.GBDT(loss="squared_error", n_estimators=30),
    sr.GBDT(loss="absolute_error", n_estimators=30),
    sr.SecondOrderBoosting(loss="squared_error", n_estimators=30),
    sr.SecondOrderBoosting(loss="poisson", n_estimators=30),
    sr.SecondOrderBoosting(loss="tweedie", n_estimators=30),
    sr.SecondOrderBoosting(max_bins=None, n_estimators=30),
    sr.CARTTree(criterion="squared_error", max_leaf_nodes=9),
    sr.CARTTree(criterion="entropy", max_bins=16, ccp_alpha=0.01),
]


def default_of(cls):
    """Only a strict run, such as CI's, trains for the default epochs. That takes minutes."""
    if os.environ.get("SKLEARN_RECSYS_STRICT") == "1" or BRIEF.keys() - cls().get_params():
        return cls()
    return cls(**BRIEF)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:Without query ids")
@pytest.mark.parametrize("estimator", [*map(default_of, CLASSES), *VARIANTS], ids=repr)
def test_check_estimator_passes_in_full(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] != "passed"] == []
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("item", CLASSES + FUNCTIONS, ids=lambda item: item.__name__)
def test_docstring_example_holds(item):
    test = doctest.DocTestParser().get_doctest(item.__doc__, {}, item.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_every_parameter_is_documented_and_checked(cls):
    assert "$" not in cls.__doc__
    for name in dir(cls):
        assert "$" not in (getattr(cls, name, None).__doc__ or ""), name
    for name in cls().get_params():
        assert f"{name} : " in cls.__doc__
        with pytest.raises(ValueError, match=f"{name} must be"):
            cls(**{name: object()}).fit([[0.0], [1.0]], [0, 1])


@each(NUMERIC)
def test_grid_search_over_a_pipeline_on_a_raw_frame(model):
    log, clicked = sr.datasets.make_clicks(1500, as_frame=True, random_state=0)
    search = GridSearchCV(
        make_pipeline(sr.FieldHasher(), model),
        {"fieldhasher__n_features": [1, 2**12]},
        scoring="roc_auc" if is_classifier(model) else "r2",
        cv=2,
        n_jobs=2,
        error_score="raise",
    ).fit(log, clicked)
    assert search.best_params_ == {"fieldhasher__n_features": 2**12}
    assert np.isfinite(search.predict([{"site": "never seen", "hour": 3}])).all()


@each(ALL)
def test_learns(model):
    X, y = problem(model, 1200)
    assert model.fit(X[:900], y[:900]).score(X[900:], y[900:]) > 0.7
