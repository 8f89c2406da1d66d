"""Models that earlier releases saved. Every later release must pass with the files as they are."""

import io
import pickle
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, is_classifier
from storage.cases import CASES, SCORERS, go_on, last_input, outputs
from storage.save import SAVED, opened, score

import sklearn_recsys as sr

FILES = sorted(SAVED.glob("*.pkl"))
SCORER_FILES = sorted(SAVED.glob("scorers/*.pkl"))
# SciPy multiplies its weights in float32, with fused multiply-adds where the baseline has them.
FUSED = [] if platform.machine() in ("x86_64", "AMD64") else ["ease"]


class NamesChecked(pickle.Unpickler):
    def find_class(self, module, name):
        assert module in ("sklearn_recsys", "numpy", "numpy._core.multiarray")
        return super().find_class(module, name)


def assert_outputs(steps, rows, expected, tolerance):
    """The tolerance is for another machine's exp and log."""
    found = outputs(steps, rows)
    for method, values in expected.items():
        assert found[method].dtype == values.dtype
        if values.dtype.kind == "f":
            assert_allclose(found[method], values, tolerance, tolerance)
        else:
            assert_array_equal(found[method], values)


def assert_warm_start_builds_on(steps, rows, saved):
    """What it adds is not pinned, since a later release may learn better."""
    model, X = steps[-1], last_input(steps, rows)
    method = "decision_function" if is_classifier(model) else "predict"
    n_before, before = model.n_iter_, saved["outputs"][method]
    go_on(steps, rows, saved["fit_arguments"])
    after = getattr(model, method)(X)
    assert not np.allclose(after, before)
    if hasattr(model, "staged_predict"):
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == n_before + 3
        assert_allclose(stages[n_before - 1], before, 1e-9, 1e-9)
    assert model.train_loss_[-1] < model.train_loss_[-3] or model.solver == "mcmc"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_is_small_and_needs_only_numpy_and_public_names(path):
    assert path.stat().st_size < 20_000
    for stored in (path.read_bytes(), opened(path)[0]["steps"]):
        NamesChecked(io.BytesIO(stored)).load()


def test_every_public_estimator_and_every_case_is_saved():
    public = [getattr(sr, name) for name in sr.__all__]
    classes = {cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)}
    cure = "add a line to storage/cases.py, and run `python -m storage.save` in tests/"
    assert classes - {type(opened(path)[1][-1]) for path in FILES} == set(), cure
    assert {path.stem for path in FILES} == CASES.keys(), cure
    assert {path.stem for path in SCORER_FILES} == SCORERS.keys(), cure


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_saved_model_predicts_the_same_and_goes_on(path):
    saved, steps, rows = opened(path)
    assert_outputs(steps, rows, saved["outputs"], 1e-6 if path.stem in FUSED else 1e-9)
    if "after_partial_fit" in saved:
        go_on(steps, rows, saved["fit_arguments"])
        assert_outputs(steps, rows, saved["after_partial_fit"], 1e-5)
    elif "warm_start" in steps[-1].get_params() and not CASES[path.stem].is_compact:
        assert_warm_start_builds_on(steps, rows, saved)


@pytest.mark.parametrize("path", SCORER_FILES, ids=lambda path: path.stem)
def test_a_saved_scorer_gives_the_same_score(path):
    """Its pickle names private modules, classes and fields of `metrics`, so they cannot move."""
    saved = pickle.loads(path.read_bytes())
    assert score(pickle.loads(saved["scorer"]), saved["case"]) == pytest.approx(saved["score"])
