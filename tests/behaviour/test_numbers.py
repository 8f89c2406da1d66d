"""Awkward numbers give a finite model or a clear error."""

import numpy as np
import pytest

import sklearn_recsys as sr

from support import ALL, each, output, problem, shortened

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@each(ALL)
@pytest.mark.parametrize("scale", [1, 1e6 / 300])
def test_unscaled_columns_stay_finite_at_the_defaults(model, scale):
    X = np.tile([[1, 0, 32 * scale], [0, 1, 300 * scale], [1, 0, 200 * scale]], (20, 1))
    model = type(model)().fit(X, np.tile([0, 1, 1], 20))
    assert np.isfinite(output(model, X)).all()


@each(ALL)
def test_an_empty_column_and_separable_labels_stay_finite(model):
    X = np.array([[0, -1.0], [0, 1.0]] * 20)
    free = {name: 0 for name in ("l1", "l2", "beta", "reg_lambda") if name in model.get_params()}
    predictions = output(model.set_params(**free).fit(X, [0, 1] * 20), X)
    assert np.isfinite(predictions).all()
    assert predictions[0].flat[-1] < predictions[1].flat[-1]


@pytest.mark.filterwarnings("ignore:A weight counts")
@each(ALL)
def test_extreme_magnitudes_give_finite_output_or_an_error(model):
    shortened(model, 10)  # a huge weight makes each epoch long
    rng = np.random.default_rng(0)
    outcomes = []
    for seed in range(25):
        X, y = problem(model, 30, seed=seed)
        X *= 10.0 ** rng.choice([-300, -160, -20, 0, 0, 0, 0, 0, 20, 160, 300], X.shape[1])
        weights = 10.0 ** rng.choice([-300, 0, 0, 3, 90]) * rng.random(30)
        try:
            outcomes.append(np.isfinite(output(model.fit(X, y, sample_weight=weights), X)).all())
        except ValueError as error:
            outcomes.append("Scale" in str(error))
    assert all(outcomes)


def test_a_variance_that_overflows_is_no_even_chance():
    model = sr.FMClassifier(solver="mcmc", max_iter=20, random_state=0)
    model.fit(*problem(model))
    with pytest.raises(ValueError, match="variance overflows"):
        model.predict_proba(np.full((1, 6), 1e100))
