import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_recsys._loss.objective import Objective


@pytest.mark.parametrize(
    "objective",
    [
        Objective("log_loss", 2),
        Objective("log_loss", 4),
        Objective("squared_error"),
        Objective("huber", huber_delta=0.7),
        Objective("poisson"),
        Objective("tweedie", tweedie_power=1.3),
    ],
    ids=str,
)
def test_gradients_are_the_derivatives(objective):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 2, (200, objective.n_outputs))
    targets = rng.integers(objective.n_classes or 5, size=200).astype(float)
    loss = objective.loss()
    for k, step in enumerate(1e-6 * np.eye(objective.n_outputs)):
        rise = loss.per_row(scores + step, targets)[0] - loss.per_row(scores - step, targets)[0]
        assert_allclose(loss.per_row(scores, targets)[1][:, k], rise / 2e-6, rtol=1e-6, atol=1e-8)
