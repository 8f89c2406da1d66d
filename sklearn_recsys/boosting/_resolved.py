"""What the "auto" parameters come to. doc/boosting-defaults.md gives the reasons."""

import math
from typing import Any, NamedTuple

from .._data.dataset import Summary
from .._loss.objective import Objective

SMALL = 1_000  # rows. Below it, a tenth is too few to choose rounds or crosses by.
MIN_ROWS_TO_CUT_SHORT = 10_000  # a given number of rounds
FINISHING_SHARE = 0.2  # of the rounds, added on all rows once the best round is known
CHEAP = 100_000  # rows times scores, up to which a fit may take more time to do better
MOST_CROSSES = 16
MIN_ROWS_FOR_RANKING_RULES = 10_000  # below it, the general rules give small trees too
EVENTS_PER_LEAF = 5


class ResolvedParams(NamedTuple):
    """The fields are named as the parameters are, and default to the classic values.

    They are also the keys of `auto_params_`, which is stored.
    """

    n_estimators: int = 100
    learning_rate: float = 0.1
    max_leaf_nodes: int | None = 31
    colsample_bytree: float = 1.0
    n_iter_no_change: int = 10
    reg_lambda: float = 1.0
    min_samples_leaf: float = 1
    min_child_weight: float = 1e-3

    def overridden_by(self, estimator: Any) -> "ResolvedParams":
        given: dict[str, Any] = {name: getattr(estimator, name, "auto") for name in self._fields}
        if given["max_leaf_nodes"] == "auto" and estimator.max_depth not in ("auto", None):
            given["max_leaf_nodes"] = None
        return self._replace(**{name: given[name] for name in given if given[name] != "auto"})

    def chosen_for(self, estimator: Any) -> dict[str, Any]:
        values = self._asdict().items()
        return {name: value for name, value in values if getattr(estimator, name, 0) == "auto"}


def holds_out(booster: Any, n_rows: float, has_time: bool = False) -> bool:
    if booster.early_stopping == "auto":
        if has_time and booster.warm_start:  # its old trees have learned the latest rows too
            return False
        return n_rows >= (SMALL if booster._finds_rounds else MIN_ROWS_TO_CUT_SHORT)
    return bool(booster.early_stopping)


def is_cheap(objective: Objective, n_rows: int) -> bool:
    return n_rows * objective.n_outputs <= CHEAP


def most_crosses(max_crosses: int | str, n_rows: int, n_outputs: int) -> int:
    if max_crosses == "auto":
        return 0 if n_rows < SMALL else MOST_CROSSES // min(n_outputs, 4)
    return int(max_crosses)


def _for_ranking(ranker: Any, summary: Summary) -> ResolvedParams:
    """Only relevant rows teach, so they set the size of a tree. NDCG is noisy, so it waits long."""
    unit = max(summary.total_weight / summary.n_rows, 1)
    grades = summary.n_rows * summary.mean
    resolved = ResolvedParams(
        learning_rate=0.05,
        max_leaf_nodes=min(max(round(math.sqrt(grades) / 15), 6), 63),
        colsample_bytree=round(min(1.0, 0.25 + 4 / ranker.n_features_in_), 3),
        reg_lambda=unit * min(max(round(grades / 200), 1), 50),
        min_samples_leaf=unit * min(max(summary.n_rows // 200, 1), 20),
    )
    pace = min(max(resolved.overridden_by(ranker).learning_rate, 0.005), 0.5)
    return resolved._replace(
        n_estimators=round(40 / pace), n_iter_no_change=max(round(3 / pace), 10)
    ).overridden_by(ranker)


def resolve(booster: Any, summary: Summary, is_validated: bool, has_time: bool) -> ResolvedParams:
    if not booster._finds_rounds:
        return ResolvedParams().overridden_by(booster)
    is_ranker = hasattr(booster, "ndcg_at")
    if is_validated and is_ranker and summary.n_rows >= MIN_ROWS_FOR_RANKING_RULES:
        return _for_ranking(booster, summary)
    if is_validated:
        return _with_validation(booster, summary, has_time)
    # Nothing will stop it, so small data gets small trees. Size is weight, to equal repetition.
    n_leaves = min(max(round(math.sqrt(summary.total_weight) / 5), 8), 31)
    return ResolvedParams(max_leaf_nodes=n_leaves).overridden_by(booster)


def _with_validation(estimator: Any, summary: Summary, has_time: bool) -> ResolvedParams:
    """For a fit that finds its number of rounds on validation rows."""
    objective, encoding = estimator._model.objective, estimator._model.encoding
    n_rows = summary.n_rows
    n_columns = estimator.n_features_in_ + len(encoding.sources) - len(encoding.hidden)
    unit = max(summary.total_weight / n_rows, 1)  # copies of the rows add no evidence
    total_hessian = summary.total_weight / unit * objective.loss().typical_hessian(summary.mean)
    is_multiclass = objective.n_outputs > 1
    # A round costs a tree per class.
    haste = 1 if not is_multiclass else 2.2 if is_cheap(objective, n_rows) else 4
    rate = min(max(0.06 * (n_rows / 10_000) ** 0.25, 0.04), 0.15)
    leaf_rows = unit * min(max(n_rows // 200, 1), 20)
    if objective.kind.keeps_total and summary.mean > 0:  # smaller leaves fence in chance events
        leaf_rows = max(leaf_rows, unit * round(min(EVENTS_PER_LEAF / summary.mean, n_rows / 50)))
    # Sampling makes trees lean on stand-ins for a column, and those drift. Classes are noisy enough
    # to gain from it all the same.
    samples = objective.n_classes or not has_time
    counts_rows = objective.kind.is_quadratic and not callable(estimator.loss)
    resolved = ResolvedParams(
        learning_rate=round(rate * haste, 3),
        max_leaf_nodes=min(
            max(round(math.sqrt(n_rows) / (5 if objective.n_classes else 3)), 8), 63
        ),
        colsample_bytree=round(min(1.0, 0.25 + 4 / max(n_columns, 1)), 3) if samples else 1.0,
        reg_lambda=unit * (1.0 if is_multiclass else min(max(total_hessian / 100, 1.0), 10.0)),
        min_samples_leaf=leaf_rows,
        min_child_weight=leaf_rows if counts_rows else 1e-3,
    )
    # The rounds that a fit needs, and those that it should wait, go inversely with its rate.
    pace = min(max(resolved.overridden_by(estimator).learning_rate, 0.005), 0.5)
    return resolved._replace(
        n_estimators=round(40 / pace), n_iter_no_change=max(round(2 / pace), 10)
    ).overridden_by(estimator)
