"""Weights mean repetition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.utils import compute_sample_weight

from support import ALL, CLASSIFIERS, STREAMING, each, feed, output, problem


def with_junk(model, X, y):
    """Every other row is absurd, and has weight zero."""
    X, y, weights = np.repeat(X, 2, axis=0), np.repeat(y, 2), np.tile([0.0, 1.0], len(y))
    X[::2] = 1e300
    y[::2] = 1 if is_classifier(model) else 1e90
    return X, y, weights


@each(ALL)
def test_zero_weight_is_neutral(model):
    X, y = problem(model, 300)
    expected = output(clone(model).fit(X, y), X)
    assert_allclose(output(model.fit(*with_junk(model, X, y)), X), expected, rtol=1e-9)


@each(STREAMING)
def test_zero_weight_is_neutral_in_a_stream(model):
    X, y = problem(model)
    expected = output(feed(clone(model), X, y), X)
    junk_X, junk_y, weights = with_junk(model, X, y)
    feed(model, X[:3], y[:3], sample_weight=np.zeros(3))
    assert_array_equal(output(feed(model, junk_X, junk_y, sample_weight=weights), X), expected)


@each(ALL)
@pytest.mark.parametrize("n_rows", [60, 180, 600])
def test_weight_is_repetition(model, n_rows):
    X, y = problem(model, n_rows)
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 4, n_rows)
    repeated = rng.permutation(np.repeat(np.arange(n_rows), weights))
    twin = clone(model).fit(X[repeated], y[repeated])
    expected = output(twin, X)
    n_outcomes = (
        twin.get_n_leaves() if hasattr(twin, "get_depth") else len(np.unique(expected, axis=0))
    )
    assert n_outcomes > 2  # a constant model would pass for free
    assert_allclose(output(model.fit(X, y, sample_weight=weights), X), expected, rtol=1e-7)


@each(CLASSIFIERS)
@pytest.mark.parametrize("class_weight", [{0: 0.5, 1: 3}, "balanced"])
def test_class_weight_is_a_sample_weight(model, class_weight):
    X, y = problem(model)
    weights = compute_sample_weight(class_weight, y)
    expected = output(clone(model).fit(X, y, sample_weight=weights), X)
    assert_allclose(output(model.set_params(class_weight=class_weight).fit(X, y), X), expected)


@each(CLASSIFIERS)
def test_a_mistyped_class_weight_is_refused(model):
    with pytest.raises(ValueError, match="class_weight names"):
        model.set_params(class_weight={"1": 5}).fit(*problem(model))


@each(ALL)
@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_weights_are_refused(model, weight):
    X, y = problem(model)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(X, y, sample_weight=np.append(np.ones(len(y) - 1), weight))


@pytest.mark.filterwarnings("ignore:The training loss")
@each(ALL)
def test_weights_that_sum_to_one_do_no_harm_or_warn(model):
    X, y = problem(model)
    weights = np.full(len(y), 1 / len(y))
    if "min_samples_leaf" in model.get_params():
        expected = output(model.set_params(min_samples_leaf=3).fit(X, y), X)
        assert_allclose(output(model.fit(X, y, weights), X), expected, atol=1e-6)
    else:
        with pytest.warns(UserWarning, match="mean of 1"):
            model.fit(X, y, weights)
