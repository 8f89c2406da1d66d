"""How well scores rank the rows within groups of any size, such as the items of each user.

Rows with equal scores count as the average over all their orders, so the order of the input never
matters, and a constant score earns what chance does.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from .._base.docs import documented
from .._core import parameters as accepts
from ._checks import PARAGRAPHS, group_codes, numbers, positives, weights_of


class _Ranking:
    """Rows sorted by group and falling score. `ties` numbers the runs that are equal in both."""

    def __init__(self, scores: np.ndarray, groups: np.ndarray) -> None:
        self.order = np.lexsort((-scores, groups))
        self.scores, self.groups = scores[self.order], groups[self.order]
        is_first = np.append(True, self.groups[1:] != self.groups[:-1])
        is_new = is_first | np.append(True, self.scores[1:] != self.scores[:-1])
        self.ties = is_new.cumsum() - 1
        self._group_starts = np.flatnonzero(is_first)[self.groups]
        self._tie_starts = np.flatnonzero(is_new)[self.ties]
        self.ranks = np.arange(len(scores)) - self._group_starts

    def by_group(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, values)

    def in_tie(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum over the rows of its score."""
        return np.bincount(self.ties, values)[self.ties]

    def above(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its group's rows of a higher score."""
        totals = np.append(0, values.cumsum())
        return totals[self._tie_starts] - totals[self._group_starts]

    def expected(self, values: np.ndarray) -> np.ndarray:
        return self.in_tie(values) / self.in_tie(np.ones(len(values)))

    def in_top(self, k: int) -> np.ndarray:
        return (self.ranks < k) & (self.scores > -np.inf)


def _ranked(y_true: Any, y_score: Any, groups: Any, k: int) -> tuple[_Ranking, np.ndarray]:
    accepts.integer(1).check("k", k)
    relevance, scores = numbers(y_true, "y_true"), numbers(y_score, "y_score")
    codes = group_codes(groups)
    check_consistent_length(relevance, scores, codes)
    if not 0 <= relevance.min() <= relevance.max() <= 1e100:
        raise ValueError("y_true must be a relevance from 0 to 1e100. Turn -1 into 0.")
    if not relevance.any():
        raise ValueError(
            "No row of y_true is relevant, so the metric is undefined. Pass more rows."
        )
    ranking = _Ranking(scores, codes)
    return ranking, relevance[ranking.order]


def _mean_ratio(reached: np.ndarray, possible: np.ndarray) -> float:
    return float(np.mean(reached[possible > 0] / possible[possible > 0]))


@documented(PARAGRAPHS)
def recall_at_k(y_true: ArrayLike, y_score: ArrayLike, groups: ArrayLike, *, k: int = 10) -> float:
    """Return the share of a group's relevant rows that are in its top k.

    Parameters
    ----------
    $rows

    $mean

    Examples
    --------
    >>> from sklearn_recsys.metrics import recall_at_k
    >>> recall_at_k([1, 0, 1, 1, 0], [3, 2, 1, 9, 8], ["a", "a", "a", "b", "b"], k=2)
    0.75
    """
    ranking, relevance = _ranked(y_true, y_score, groups, k)
    hits = ranking.expected(relevance > 0) * ranking.in_top(k)
    return _mean_ratio(ranking.by_group(hits), ranking.by_group(relevance > 0))


@documented(PARAGRAPHS)
def ndcg_at_k(
    y_true: ArrayLike, y_score: ArrayLike, groups: ArrayLike, *, k: int = 10, gain: str = "linear"
) -> float:
    """Return the discounted gain of a group's top k, over that of the best order.

    Parameters
    ----------
    $rows
    gain : {"linear", "exponential"}, default="linear"
        The relevance itself, as in scikit-learn, or ``2**relevance - 1``, as in LambdaMART.

    $mean

    Examples
    --------
    >>> from sklearn_recsys.metrics import ndcg_at_k
    >>> round(ndcg_at_k([0, 2, 1, 1, 0], [3, 2, 1, 9, 8], ["a", "a", "a", "b", "b"]), 3)
    0.835
    """
    accepts.one_of("linear", "exponential").check("gain", gain)
    ranking, gains = _ranked(y_true, y_score, groups, k)
    if gain == "exponential":
        if gains.max() > 300:
            raise ValueError('A relevance above 300 is too large for 2**it. Use gain="linear".')
        gains = np.expm1(gains * np.log(2))
    discounts = (ranking.ranks < k) / np.log2(ranking.ranks + 2)
    reached = ranking.expected(gains) * discounts * ranking.in_top(k)
    ideal = gains[np.lexsort((-gains, ranking.groups))] * discounts
    return _mean_ratio(ranking.by_group(reached), ranking.by_group(ideal))


@documented(PARAGRAPHS)
def map_at_k(y_true: ArrayLike, y_score: ArrayLike, groups: ArrayLike, *, k: int = 10) -> float:
    """Return the mean average precision of the top k.

    A group's precisions at its relevant ranks are summed, and divided by the smaller of `k` and
    its number of relevant rows.

    Parameters
    ----------
    $rows

    $mean

    Examples
    --------
    >>> from sklearn_recsys.metrics import map_at_k
    >>> map_at_k([0, 1, 1, 1, 0], [3, 2, 1, 9, 8], ["a", "a", "a", "b", "b"], k=2)
    0.625
    """
    ranking, relevance = _ranked(y_true, y_score, groups, k)
    hits, ones = relevance > 0, np.ones(len(relevance))
    # If a rank holds a hit, each earlier rank of its tie holds one of the tie's others by chance.
    chances = (ranking.in_tie(hits) - 1) / np.maximum(ranking.in_tie(ones) - 1, 1)
    so_far = 1 + ranking.above(hits) + (ranking.ranks - ranking.above(ones)) * chances
    precisions = ranking.expected(hits) * so_far / (ranking.ranks + 1) * ranking.in_top(k)
    return _mean_ratio(ranking.by_group(precisions), np.minimum(ranking.by_group(hits), k))


@documented(PARAGRAPHS)
def group_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    groups: ArrayLike,
    *,
    average: str = "weighted",
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
) -> float:
    """Return the mean ROC AUC within users, which ignores that some users click more than others.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The labels.
    y_score : array-like of shape (n_samples,)
        Higher means more likely positive.
    groups : array-like of shape (n_samples,)
        The user or query of each row, in any order.
    average : {"weighted", "macro"}, default="weighted"
        Whether a group counts by the weight of its rows, or once.
    $weights_and_label

    Returns
    -------
    float
        The mean over the groups that have both labels.

    Examples
    --------
    >>> from sklearn_recsys.metrics import group_auc
    >>> group_auc([1, 0, 1, 1, 0], [3, 2, 1, 9, 8], ["a", "a", "a", "b", "b"])
    0.7
    """
    accepts.one_of("weighted", "macro").check("average", average)
    clicked, scores = positives(y_true, pos_label), numbers(y_score, "y_score")
    codes = group_codes(groups)
    weights = weights_of(sample_weight, clicked, scores, codes)
    sizes = [np.bincount(codes, weights * (clicked == label)) for label in (True, False)]
    has_both = (sizes[0] > 0) & (sizes[1] > 0)
    if not has_both.any():
        raise ValueError("No group has both labels, so the AUC is undefined. Pass more rows.")
    # As shares of its group, a light row is not lost in a running sum over heavy groups.
    totals = np.where(clicked, sizes[0][codes], sizes[1][codes])
    ranking = _Ranking(scores, codes)
    shares = (weights / np.where(totals > 0, totals, 1))[ranking.order]
    good = shares * clicked[ranking.order]
    areas = ranking.by_group((shares - good) * (ranking.above(good) + ranking.in_tie(good) / 2))
    counts = (sizes[0] + sizes[1])[has_both] if average == "weighted" else None
    return float(np.average(areas[has_both], weights=counts))
