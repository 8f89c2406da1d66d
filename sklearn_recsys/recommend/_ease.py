"""`EASE`: each item's column, regressed on all the others in closed form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from .._core import parameters as accepts
from .._core.memory import check_fits_in_memory
from .._core.stored import require, stored_array
from ._implicit import AUTO, PENALTY, RetrievalModel
from ._inverse import PANEL, invert
from ._largest import largest_of_dense
from ._log import RECENT_SHARE, Log
from ._ranked import ranked
from ._retriever import Best
from ._scorer import Asked, Scorer, Settings
from ._threads import in_blocks
from ._tuning import Grid

TRIAL_ITEMS = 3000
TIE_BREAK = 1e-25  # far below any score that means something
IMPRECISE = "l2 is too small to solve for these interactions in float32. Raise it."


def _inverse_gram(rows: Any, l2: float, n_threads: int) -> np.ndarray:
    """The inverse of `rows @ rows.T + l2`."""
    columns, n = rows.T.tocsr(), rows.shape[0]
    gram = np.empty((n, n), np.float32)
    in_blocks(lambda part: (rows[part] @ columns).toarray(out=gram[part]), n, PANEL, n_threads)
    gram.flat[:: n + 1] += l2
    try:
        invert(gram, n_threads)
    except np.linalg.LinAlgError as error:
        raise ValueError(IMPRECISE) from error
    return gram


def _weights(matrix: Any, l2: float, n_threads: int) -> np.ndarray:
    """B = I - P / diag(P), where P is the inverse of X'X + l2."""
    by_item, (n_users, n_items) = matrix.T.tocsr(), matrix.shape
    if n_users > n_items / 2:
        inverse = _inverse_gram(by_item, l2, n_threads)
    else:  # by Woodbury's identity, l2 P = I - X' (XX' + l2)^-1 X
        of_users = _inverse_gram(matrix, l2, n_threads)
        inverse = np.empty((n_items, n_items), np.float32)

        def fill(rows: slice) -> None:
            inverse[rows] = -(by_item @ np.ascontiguousarray((by_item[rows] @ of_users).T)).T

        in_blocks(fill, n_items, 64, n_threads)
        inverse.flat[:: n_items + 1] += 1
    if not inverse.diagonal().min() > 0:
        raise ValueError(IMPRECISE)
    inverse /= -inverse.diagonal()
    np.fill_diagonal(inverse, 0)
    return inverse


class ItemWeights(Scorer):
    """`weights` has a row and a column for each of the items in `kept`. Other items score 0."""

    @classmethod
    def learn(cls, log: Log, settings: Settings, n_threads: int) -> Self:
        counts = np.bincount(log.seen.indices, minlength=log.shape[1])
        kept = np.argsort(-counts, kind="stable")[: min(settings["max_items"], (counts > 0).sum())]
        if "only_for" in settings:  # popular and rare items alike, or the penalty would be too high
            kept = kept[:: 1 + (len(kept) - 1) // TRIAL_ITEMS]
        kept = np.sort(kept)
        what = f"The weights between {len(kept):,} items"
        check_fits_in_memory(5 * len(kept) ** 2, what, "Lower max_items.")
        weights = _weights(log.matrix(settings["count_power"])[:, kept], settings["l2"], n_threads)
        return cls(log, settings, {"kept": kept.astype(np.int64), "item_weights": weights})

    @classmethod
    def checked(cls, learned: dict[str, Any], log: Log) -> dict[str, Any]:
        kept = stored_array(learned, "kept", np.int64, (None,))
        are_items = len(kept) and (np.diff(kept, prepend=-1, append=log.shape[1]) > 0).all()
        require(are_items, "an item is out of range")
        weights = stored_array(learned, "item_weights", np.float32, (len(kept), len(kept)))
        return {"kept": kept, "item_weights": weights}

    def top_k(self, asked: Asked, k: int, candidates: np.ndarray, excluded: Any) -> Best:
        scores, kept, columns = self._scores(asked), self.learned["kept"], self._places[candidates]
        scores[excluded[:, kept].nonzero()] = -np.inf
        if len(kept) < len(self._places):  # popular items will follow, with a score of 0
            scores[scores <= 0] = -np.inf
        columns = columns[columns >= 0]
        places, values = ranked(largest_of_dense(scores, columns, k))
        if (values == 0).any():  # of the items that are unrelated, the popular ones come first
            np.copyto(scores, self._tie_breaks, where=scores == 0)
            places = ranked(largest_of_dense(scores, columns, k)).items
        return Best(np.where(places < 0, -1, kept[places]), values)

    def scores_at(self, asked: Asked, items: np.ndarray) -> np.ndarray:
        places = self._places[items]
        scores = np.take_along_axis(self._scores(asked), places, axis=1).astype(np.float64)
        if len(self.learned["kept"]) < len(self._places):
            scores = np.maximum(scores, 0)
        return scores * (places >= 0)

    def _scores(self, asked: Asked) -> np.ndarray:
        kept = self.learned["kept"]
        return self.history(asked)[:, kept] @ self.learned["item_weights"] * self.boosts[kept]

    @cached_property
    def _tie_breaks(self) -> np.ndarray:
        shares = self.log.popularity(RECENT_SHARE)[self.learned["kept"]]
        return (TIE_BREAK * shares).astype(np.float32)

    @cached_property
    def _places(self) -> np.ndarray:
        places = np.full(self.log.shape[1], -1)
        places[self.learned["kept"]] = np.arange(len(self.learned["kept"]))
        return places


@dataclass(kw_only=True, repr=False, eq=False)
class EASE(RetrievalModel):
    """A linear model that predicts each item from a user's other items, solved in closed form.

    Parameters
    ----------
    l2 : float or "auto", default="auto"
        The penalty on the squared weights.
    max_items : int, default=20000
        Only so many items, those with the most users, get weights. The others score 0. A fit takes
        up to ``5 * max_items**2`` bytes, which is 2 GB by default, and a time that is cubic in it.
    $weighing
    $ids
    $n_jobs

    Attributes
    ----------
    $fitted

    References
    ----------
    Steck (2019), "Embarrassingly shallow autoencoders for sparse data".

    Examples
    --------
    >>> from sklearn_recsys import EASE
    >>> bought = [["ann", "tent"], ["ann", "stove"], ["bob", "pen"], ["bob", "ink"], ["cy", "tent"]]
    >>> EASE().fit(bought).recommend(["cy"], k=1)
    [array(['stove'], dtype=object)]
    """

    l2: float | str = "auto"
    max_items: int = 20_000

    _kind: ClassVar = ItemWeights
    _accepts: ClassVar = {"l2": AUTO | PENALTY, "max_items": accepts.integer(1)}

    def _grids(self, log: Log) -> dict[str, Grid]:
        squares = log.matrix(2 * (1 if self.count_power == "auto" else float(self.count_power)))
        squares = squares.sum(axis=0)
        typical = 4 * log.seen.nnz / min(np.count_nonzero(squares), self.max_items)
        lowest = max(1.0, 2e-6 * squares.max())  # what float32 can solve
        return {
            "l2": Grid.near(typical, [float(np.ceil(lowest) * 2**power) for power in range(18)])
        }
