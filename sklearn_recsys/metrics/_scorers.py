"""The metrics as the `scoring` of GridSearchCV and cross_validate."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.metrics import make_scorer

from .._base.pipelines import steps_of
from .._core import parameters as accepts
from .._data.table import is_records, names_of, read_columns
from ._checks import numbers
from ._clicks import calibration_ratio, normalized_entropy
from ._ranking import group_auc, map_at_k, ndcg_at_k, recall_at_k


def _calibration_error(
    y_true: ArrayLike, y_proba: ArrayLike, *, sample_weight: Any = None, pos_label: Any = None
) -> float:
    ratio = calibration_ratio(y_true, y_proba, sample_weight=sample_weight, pos_label=pos_label)
    return abs(ratio - 1)


LOSSES: dict[str, Callable[..., float]] = {
    "neg_normalized_entropy": normalized_entropy,
    "neg_calibration_error": _calibration_error,
}
AT_K: dict[str, Callable[..., float]] = {
    "recall_at_k": recall_at_k,
    "ndcg_at_k": ndcg_at_k,
    "map_at_k": map_at_k,
}
BY_GROUP = AT_K | {"group_auc": group_auc}
RESPONSES = "decision_function", "predict_proba", "predict"


@dataclass
class _ColumnScorer:
    """It finds the groups in a column of X, and so needs no metadata routing."""

    metric: Callable[..., float]
    column: str | int
    options: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        options = self.options | {"groups": self._groups(X)}
        return make_scorer(self.metric, response_method=RESPONSES, **options)(estimator, X, y)

    def _groups(self, X: Any) -> Any:
        if is_records(X):
            return [record.get(self.column) for record in X]
        table, names = read_columns(X), names_of(X)
        position = names.index(self.column) if self.column in names else self.column
        if position not in range(table.shape[1]):
            raise ValueError(f"group={self.column!r} is not a column of X, which has {names[:20]}.")
        return np.asarray(table.columns[int(position)].source)


def get_scorer(name: str, *, group: str | int | None = None, **options: Any) -> Any:
    """Return a scorer that evaluates an estimator's predictions for the held-out rows.

    Parameters
    ----------
    name : str
        "neg_normalized_entropy"; "neg_calibration_error", which is ``-|calibration_ratio - 1|``;
        or, within groups, "group_auc", "recall_at_k", "ndcg_at_k" or "map_at_k".
    group : str or int, default=None
        The name or position of the column of X that holds the groups. With None, the scorer
        requests `groups` through scikit-learn's metadata routing, which has to be enabled.
    **options
        For the metric, such as `k` or `pos_label`.

    Returns
    -------
    callable
        For the `scoring` of GridSearchCV or cross_validate. Higher is better.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_recsys import FieldHasher, FTRLClassifier
    >>> from sklearn_recsys.metrics import get_scorer
    >>> log = [{"user": user, "ad": ad} for user in "ab" for ad in "xy"] * 50
    >>> clicked = [row["ad"] == "x" for row in log]
    >>> model = make_pipeline(FieldHasher(), FTRLClassifier()).fit(log, clicked)
    >>> round(get_scorer("group_auc", group="user")(model, log, clicked), 3)
    1.0
    """
    accepts.one_of(*LOSSES, *BY_GROUP).check("name", name)
    (accepts.NONE | accepts.integer(0) | accepts.instance("a name", str)).check("group", group)
    metric = (LOSSES | BY_GROUP)[name]
    inspect.signature(metric).bind_partial(**options)  # a search would hide a typo behind NaN
    if name in LOSSES:
        if group is not None:
            raise ValueError(f"{name} has no groups. Leave group at None.")
        return make_scorer(
            metric, response_method="predict_proba", greater_is_better=False, **options
        )
    if group is not None:
        return _ColumnScorer(metric, group, options)
    if not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"{name} needs groups. Name their column of X in `group`, or pass them as `groups` "
            "after sklearn.set_config(enable_metadata_routing=True)."
        )
    return make_scorer(metric, response_method=RESPONSES, **options).set_score_request(groups=True)


@dataclass
class _TopKScorer:
    name: str
    k: int
    threshold: float | None
    exclude_seen: bool
    min_support: float

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        estimator, *arguments = self._arguments(estimator, X, y)
        return AT_K[self.name](*estimator._evaluate(*arguments), k=self.k)

    def _arguments(self, estimator: Any, X: Any, y: Any) -> tuple[Any, ...]:
        """The recommender, and what its evaluation takes."""
        *transformers, estimator = steps_of(estimator)
        for transformer in transformers:
            X = transformer.transform(X)
        if not hasattr(estimator, "_evaluate"):
            raise TypeError("get_top_k_scorer is for a recommender. For others, use get_scorer.")
        is_relevant = None
        if self.threshold is not None:
            is_relevant = numbers(y, "y") >= self.threshold
        elif y is not None and is_classifier(estimator):
            is_relevant = np.asarray(y) == estimator.classes_[1]
        elif y is not None:
            raise ValueError("Set threshold, the lowest rating that makes an item relevant.")
        return estimator, X, is_relevant, self.k, self.exclude_seen, self.min_support


def get_top_k_scorer(
    name: str,
    *,
    k: int = 10,
    threshold: float | None = None,
    exclude_seen: bool = True,
    min_support: float = 0,
) -> Any:
    """Return a scorer that evaluates a recommender's lists, drawn from all its items.

    Parameters
    ----------
    name : {"recall_at_k", "ndcg_at_k", "map_at_k"}
        The metric. A user's relevant items are those of the held-out interactions or clicks.
    k : int, default=10
        The length of a list.
    threshold : float, default=None
        For ratings, the lowest that is relevant.
    exclude_seen : bool, default=True
        As in `Recommender.recommend`. Seen items then do not count as relevant either.
    min_support : float, default=0
        As in `Recommender.recommend`.

    Returns
    -------
    callable
        For the `scoring` of GridSearchCV or cross_validate. Higher is better.

    Examples
    --------
    >>> from sklearn_recsys import Recommender
    >>> from sklearn_recsys.metrics import get_top_k_scorer
    >>> model = Recommender().fit([["ann", "tea"], ["bob", "tea"], ["bob", "jam"]])
    >>> get_top_k_scorer("recall_at_k", k=1)(model, [["ann", "jam"], ["ann", "figs"]])
    0.5
    """
    accepts.one_of(*AT_K).check("name", name)
    accepts.integer(1).check("k", k)
    (accepts.NONE | accepts.real("a finite number", np.isfinite)).check("threshold", threshold)
    accepts.BOOLEAN.check("exclude_seen", exclude_seen)
    accepts.NON_NEGATIVE.check("min_support", min_support)
    return _TopKScorer(name, k, threshold, exclude_seen, min_support)


def top_k_report(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    k: int = 10,
    threshold: float | None = None,
    exclude_seen: bool = True,
    min_support: float = 0,
) -> dict[str, dict[str, float]]:
    """Return the measures of a recommender's lists, beside those of the most popular items.

    Parameters
    ----------
    model : estimator
        A fitted recommender.
    X : data frame, array-like or list of dicts
        Held-out interactions, with the columns of `fit`.
    y : array-like of shape (n_samples,), default=None
        Their ratings or clicks, if the model was fitted on such.
    k, threshold, exclude_seen, min_support
        As in `get_top_k_scorer`.

    Returns
    -------
    dict
        For "model" and for "popularity", a dict of "recall", "ndcg", "coverage" and
        "popularity_bias". Coverage is the share of the known items that are in some list. The bias
        is the mean `item_support_` of the listed items over that of the relevant ones, so 1 means
        as popular as what users chose. `pandas.DataFrame` turns the result into a table.

    Examples
    --------
    >>> from sklearn_recsys import EASE
    >>> from sklearn_recsys.metrics import top_k_report
    >>> model = EASE().fit([["ann", "tea"], ["bob", "tea"], ["bob", "jam"]])
    >>> top_k_report(model, [["ann", "jam"]], k=1)["model"]
    {'recall': 1.0, 'ndcg': 1.0, 'coverage': 0.5, 'popularity_bias': 1.0}
    """
    scorer = get_top_k_scorer(
        "ndcg_at_k", k=k, threshold=threshold, exclude_seen=exclude_seen, min_support=min_support
    )
    model, *arguments = scorer._arguments(model, X, y)
    return {
        name: {"recall": recall_at_k(*graded, k=k), "ndcg": ndcg_at_k(*graded, k=k)} | spread
        for name, (graded, spread) in model._compare(*arguments).items()
    }
