from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

from sklearn_recsys import FMClassifier, FMRegressor, Recommender

MACHINES = {
    "mcmc": FMRegressor(max_iter=40, n_factors=4),
    "als": FMRegressor(solver="als", max_iter=15, n_factors=4, l2_factors=2),
    "huber": FMRegressor(solver="adagrad", loss="huber", max_iter=30, early_stopping=False),
    "poisson": FMRegressor(solver="ftrl", loss="poisson", max_iter=30, early_stopping=False),
    "clicks": FMClassifier(max_iter=30, learning_rate=0.2, early_stopping=False),
    "positives": FMClassifier(max_iter=15),
}


class Case(NamedTuple):
    """User u likes item i if u % 3 == i % 3. Items from 42 on are only in the table."""

    model: Recommender
    X: pd.DataFrame
    y: Any
    kind: str

    def rows(self, users, items):
        """The X and y that these pairs would give."""
        X = pd.DataFrame({"film": items, "hour": 1, "user": users})
        likes = (X["user"] % 3 == X["film"] % 3).to_numpy()
        if self.kind == "positives":
            return X[likes], None
        return X, np.where(likes, "yes", "no") if self.kind == "clicks" else 1.0 + 3 * likes

    def values(self, X, model=None):
        model = model or self.model
        return model.predict_proba(X)[:, 1] if self.kind == "clicks" else model.predict(X)


@pytest.fixture(params=MACHINES)
def case(request):
    """An unfitted model with both tables, and its training rows."""
    rng = np.random.default_rng(0)
    users = pd.DataFrame({"user": range(63), "age": 20 + 10 * (np.arange(63) % 3)})
    films = pd.DataFrame({"film": range(45), "tags": [[f"t{i % 3}", i % 2] for i in range(45)]})
    tables = {"user_features": users, "item_features": films}
    model = Recommender(MACHINES[request.param], user="user", item="film", random_state=0, **tables)
    case = Case(model, None, None, request.param)
    X, y = case.rows(*np.nonzero(rng.random((60, 42)) < 0.5))
    return case._replace(X=X.assign(hour=rng.integers(3, size=len(X))), y=y)


@pytest.fixture
def fitted(case):
    case.model.fit(case.X, case.y)
    return case
