"""What the "auto" parameters come to. doc/boosting-defaults.md gives the reasons."""

import math
from typing import Any, NamedTuple

import numpy as np

MIN_ROWS_TO_FIND_ROUNDS = 2_000
MIN_ROWS_TO_HOLD_OUT = 10_000  # when the number of rounds is given


class Plan(NamedTuple):
    """The fields are named as the parameters are, and default to the classic values."""

    n_estimators: int = 100
    learning_rate: float = 0.1
    max_leaf_nodes: int | None = 31
    colsample_bytree: float = 1.0
    n_iter_no_change: int = 10
    reg_lambda: float = 1.0
    min_samples_leaf: float = 1

    def overridden_by(self, estimator: Any) -> "Plan":
        given = {name: getattr(estimator, name, "auto") for name in self._fields}
        if given["max_leaf_nodes"] == "auto" and estimator.max_depth not in ("auto", None):
            given["max_leaf_nodes"] = None
        return self._replace(**{name: value for name, value in given.items() if value != "auto"})


def plan_for(estimator: Any, n_rows: int, n_columns: int, n_outputs: int) -> Plan:
    """For a fit that finds its number of rounds on held-out rows."""
    rate = float(np.clip(0.05 * (n_rows / 10_000) ** 0.25, 0.03, 0.15))
    plan = Plan(
        learning_rate=rate * (4 if n_outputs > 1 else 1),
        max_leaf_nodes=int(np.clip(math.sqrt(n_rows) / 5, 8, 127)),
        colsample_bytree=min(1.0, 0.25 + 4 / n_columns),
        reg_lambda=1.0 if n_outputs > 1 else 10.0,
        min_samples_leaf=20,
    )
    pace = plan.overridden_by(estimator).learning_rate / (4 if n_outputs > 1 else 1)
    pace = float(np.clip(pace, 0.005, 0.15))
    return plan._replace(
        n_estimators=round((15 if n_outputs > 1 else 45) / pace),
        n_iter_no_change=round((0.6 if n_outputs > 1 else 2) / pace),
    ).overridden_by(estimator)
