"""`ItemNeighbors`: the items that share the most users with those that a user has."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._core import parameters as accepts
from .._core.memory import check_fits_in_memory
from ._csr import csr_state, stored_csr, with_values
from ._implicit import AUTO, UP_TO_2, RetrievalModel
from ._log import Log
from ._ranked import nearest
from ._scorer import ProductScorer, Settings
from ._tuning import Grid

BM25_K1, BM25_B = 1.2, 0.75
MAX_AUTO_ENTRIES = 10**8


def _scaled(matrix: Any, rows: np.ndarray) -> Any:
    return with_values(matrix, matrix.data * np.repeat(rows, np.diff(matrix.indptr)))


def _bm25(matrix: Any) -> Any:
    """An item is a document, and its users are its words."""
    lengths = matrix.sum(axis=0)
    norms = BM25_K1 * (1 - BM25_B + BM25_B * lengths / lengths.mean())
    saturated = matrix.data * (BM25_K1 + 1) / (matrix.data + norms[matrix.indices])
    degrees = np.diff(matrix.indptr)
    rarities = np.log1p((matrix.shape[1] - degrees + 0.5) / (degrees + 0.5))
    return _scaled(with_values(matrix, saturated), rarities)


class Neighbors(ProductScorer):
    """A row of `right` holds the similarities of an item's neighbours."""

    @classmethod
    def learn(cls, log: Log, settings: Settings, n_threads: int) -> Self:
        matrix, n_items = log.matrix(settings["count_power"]), log.shape[1]
        n_pairs = np.square(np.diff(matrix.indptr), dtype=np.float64).sum()
        n_entries = int(min(min(settings["n_neighbors"], n_items) * n_items, n_pairs))
        check_fits_in_memory(16 * n_entries, f"{n_entries:,} neighbours", "Lower n_neighbors.")
        of_users, of_items = settings["user_damping"], settings["item_damping"]
        activity = np.maximum(matrix.sum(axis=1), 1e-4)
        if settings["similarity"] == "bm25":
            matrix = _bm25(matrix)
            sources, targets, activity = np.ones(n_items), np.ones(n_items), np.ones(len(activity))
        elif settings["similarity"] == "cosine":
            squares = np.maximum(matrix.power(2).sum(axis=0), 1e-8)
            sources, targets = squares ** (of_items - 1), squares**-of_items
        else:
            popularity = np.maximum(matrix.sum(axis=0), 1e-4)
            sources, targets = popularity**-of_users, popularity**-of_items
        left = _scaled(matrix.T.tocsr(), sources)
        if "only_for" in settings:
            left = _scaled(left, log.seen[settings["only_for"]].sum(axis=0) > 0).copy()
            left.eliminate_zeros()
        right = _scaled(matrix, activity**-of_users)
        similarities = nearest(left, right, targets, settings["n_neighbors"], n_threads)
        return cls(log, settings, csr_state(similarities))

    @classmethod
    def checked(cls, learned: dict[str, Any], log: Log) -> dict[str, Any]:
        return stored_csr(learned, log.shape[1], log.shape[1])


@dataclass(kw_only=True, repr=False, eq=False)
class ItemNeighbors(RetrievalModel):
    """Items score by the sum of their similarities to a user's items.

    It keeps 8 bytes for each neighbour, and never forms the matrix of all pairs.

    Parameters
    ----------
    similarity : {"auto", "cosine", "rp3beta", "bm25"}, default="auto"
        With c the sum over the users of items i and j, and n an item's number of users, the
        similarity of j to i is ``c / n_i**(1 - item_damping) / n_j**item_damping`` for "cosine" and
        ``c / n_i**user_damping / n_j**item_damping`` for "rp3beta". "bm25" is the dot product of
        the items' BM25 weights, and has no damping.
    n_neighbors : int or "auto", default="auto"
        How many neighbours each item keeps. "auto" keeps at most 100 million in all.
    user_damping : float or "auto", default="auto"
        A user with m items adds ``m**-user_damping`` to c. It is RP3beta's alpha.
    item_damping : float or "auto", default="auto"
        How strongly popular neighbours are held back. It is RP3beta's beta. The plain cosine has
        0.5 here, and no `user_damping`.
    $weighing
    $ids
    $n_jobs

    Attributes
    ----------
    $fitted

    References
    ----------
    Paudel and others (2016), "Updatable, accurate, diverse, and scalable recommendations for
    interactive applications".

    Examples
    --------
    >>> from sklearn_recsys import ItemNeighbors
    >>> bought = [["ann", "tent"], ["ann", "stove"], ["bob", "pen"], ["bob", "ink"], ["cy", "tent"]]
    >>> ItemNeighbors().fit(bought).similar_items(["tent"])
    [array(['stove'], dtype=object)]
    """

    similarity: str = "auto"
    n_neighbors: int | str = "auto"
    user_damping: float | str = "auto"
    item_damping: float | str = "auto"

    _kind: ClassVar = Neighbors
    _accepts: ClassVar = {
        "similarity": accepts.one_of("auto", "cosine", "rp3beta", "bm25"),
        "n_neighbors": AUTO | accepts.integer(1),
        "user_damping": AUTO | UP_TO_2,
        "item_damping": AUTO | UP_TO_2,
    }

    def _grids(self, log: Log) -> dict[str, Grid]:
        most = max(10, MAX_AUTO_ENTRIES // log.shape[1])
        return {
            "item_damping": Grid([0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9], 2),
            "n_neighbors": Grid.near(300, [n for n in (10, 30, 100, 300, 1000) if n <= most]),
            "user_damping": Grid([0.0, 0.25, 0.5, 0.75, 1.0, 1.25], 2),
            "similarity": Grid(["cosine", "rp3beta", "bm25"], 1),
        }
