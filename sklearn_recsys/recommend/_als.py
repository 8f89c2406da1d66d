"""`ImplicitALS`: weighted matrix factorization."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from .._core import parameters as accepts
from .._core.memory import aligned_zeros, check_fits_in_memory
from .._core.stored import require, stored_array
from .._data.sparse import csr_arrays
from ._conjugate import solve_rows
from ._csr import one_hot
from ._heaps import dots_at
from ._implicit import AUTO, PENALTY, RetrievalModel
from ._log import Log
from ._retriever import Best
from ._scorer import Asked, Scorer, Settings
from ._search import Index
from ._threads import in_blocks, serial_blas
from ._tuning import Grid

STEPS, STEPS_FROM_ZERO = 2, 12  # of conjugate gradients
TRIAL_ITERATIONS, UPDATE_ITERATIONS = 4, 2
ROWS_PER_BLOCK = 1024


class _Problem:
    """The least squares of one side's rows. Their penalty grows with their total confidence."""

    def __init__(self, matrix: Any, settings: Settings, whole: Any = None) -> None:
        whole = matrix if whole is None else whole
        self.starts, self.indices, values = csr_arrays(matrix)
        confidence = np.float32(settings["confidence"])
        self.weights = confidence * values
        totals = matrix.shape[1] + confidence * matrix.sum(axis=1)
        typical = matrix.shape[1] + confidence * whole.nnz / whole.shape[0]
        scaled = settings["l2"] * (totals / typical) ** settings["frequency_scaling"]
        self.penalties = scaled.astype(np.float32)

    def solve(self, factors: np.ndarray, basis: "_Basis", n_steps: int, n_threads: int) -> None:
        def block(rows: slice) -> None:
            lists = self.starts[rows.start : rows.stop + 1], self.indices, self.weights
            fixed = basis.factors, basis.gram, basis.shares
            solve_rows(factors[rows], *lists, self.penalties[rows], *fixed, n_steps)

        in_blocks(block, len(factors), ROWS_PER_BLOCK / 4, n_threads)


class _Basis:
    """The fixed side, whose Gram matrix is diagonal."""

    def __init__(self, factors: np.ndarray, gram: np.ndarray | None = None) -> None:
        if gram is None:
            gram = np.einsum("if,if->f", factors, factors, dtype=np.float64)
        self.factors, self.gram = factors, np.maximum(gram, 0).astype(np.float32)
        self.shares = np.einsum("if,if->i", factors, factors) / (
            self.gram.sum() + np.float32(1e-20)
        )

    @classmethod
    def turning(cls, fixed: np.ndarray, free: np.ndarray, n_threads: int) -> "_Basis":
        """Turn both sides alike, which changes no score."""

        def gram_of(rows: slice) -> np.ndarray:
            return fixed[rows].T @ fixed[rows]

        def turn(rows: slice) -> None:
            for factors in fixed, free:
                factors[rows] = factors[rows] @ rotation

        parts = in_blocks(gram_of, len(fixed), 4 * ROWS_PER_BLOCK, n_threads)
        gram, axes = np.linalg.eigh(sum(parts, np.zeros(parts[0].shape)))
        rotation = axes.astype(np.float32)
        in_blocks(turn, max(len(fixed), len(free)), ROWS_PER_BLOCK, n_threads)
        return cls(fixed, gram)


class Factors(Scorer):
    """Both sides are padded with zeros to a multiple of 8 columns."""

    @classmethod
    def learn(cls, log: Log, settings: Settings, n_threads: int) -> Self:
        n_iterations = settings["max_iter"]
        if "only_for" in settings:
            n_iterations = min(n_iterations, TRIAL_ITERATIONS)
        return cls._alternate(log, settings, {}, n_iterations, n_threads)

    def updated(self, log: Log, n_threads: int) -> Self:
        return self._alternate(log, self.settings, self.learned, UPDATE_ITERATIONS, n_threads)

    @classmethod
    def _alternate(
        cls, log: Log, settings: Settings, start: dict[str, Any], n_iterations: int, n_threads: int
    ) -> Self:
        rank = min(settings["n_factors"], *log.shape)
        what = f"{rank:,} factors for each user and item"
        check_fits_in_memory(rank * (16 * sum(log.shape) + 32 * rank), what, "Lower n_factors.")
        users, items = (aligned_zeros((n, rank + -rank % 8), np.float32) for n in log.shape)
        noise = np.random.default_rng(settings["seed"]).random((len(items), rank), np.float32)
        items[:, :rank] = (noise - 0.5) * np.sqrt(12 * settings["l2"] / len(items))
        if start and start["item_factors"].shape[1] == items.shape[1]:
            n_old, width = start["item_factors"].shape
            items[:n_old], items[n_old:] = start["item_factors"], 0.01 * items[n_old:]
            users[: len(start["user_factors"]), :width] = start["user_factors"]
        elif start:  # there are now enough ids for more factors
            n_iterations = settings["max_iter"]
        matrix = log.matrix(settings["count_power"])
        of_users, of_items = _Problem(matrix, settings), _Problem(matrix.T.tocsr(), settings)
        with serial_blas():
            for _ in range(n_iterations):
                of_users.solve(users, _Basis.turning(items, users, n_threads), STEPS, n_threads)
                of_items.solve(items, _Basis.turning(users, items, n_threads), STEPS, n_threads)
            of_users.solve(users, _Basis.turning(items, users, n_threads), 2 * STEPS, n_threads)
        return cls(log, settings, {"user_factors": users, "item_factors": items})

    @classmethod
    def checked(cls, learned: dict[str, Any], log: Log) -> dict[str, Any]:
        users = stored_array(learned, "user_factors", np.float32, (log.shape[0], None))
        items = stored_array(learned, "item_factors", np.float32, (log.shape[1], users.shape[1]))
        require(users.size and users.shape[1] % 8 == 0, "the factors have the wrong width")
        return {"user_factors": users, "item_factors": items}

    def vectors_of(self, asked: Asked) -> np.ndarray:
        """Sessions, and users whose interactions fade, are solved as they ask."""
        known = self.learned["user_factors"]
        if asked.sessions is None and (self.log.time is None or self.settings["half_life"] is None):
            return known[asked.users].astype(np.float64) * (asked.users >= 0)[:, None]
        factors = np.zeros((len(asked.users), known.shape[1]), np.float32)
        problem = _Problem(self.history(asked), self.settings, self.log.seen)
        problem.solve(factors, self._basis, STEPS_FROM_ZERO, 1)
        return factors.astype(np.float64)

    def top_k(self, asked: Asked, k: int, candidates: np.ndarray, excluded: Any) -> Best:
        return _search(self.index, self.vectors_of(asked), k, candidates, excluded)

    def scores_at(self, asked: Asked, items: np.ndarray) -> np.ndarray:
        return dots_at(self.vectors_of(asked), self.index.vectors, items)

    def similar(self, items: np.ndarray, k: int, candidates: np.ndarray) -> Best:
        index = self._directions
        return _search(index, index.vectors[items], k, candidates, one_hot(items, len(index.order)))

    @cached_property
    def index(self) -> Index:
        return Index(self.learned["item_factors"].astype(np.float64) * self.boosts[:, None])

    @cached_property
    def _directions(self) -> Index:
        factors = self.learned["item_factors"].astype(np.float64)
        return Index(factors / np.maximum(np.linalg.norm(factors, axis=1), 1e-100)[:, None])

    @cached_property
    def _basis(self) -> _Basis:
        return _Basis(self.learned["item_factors"])


def _search(index: Index, queries: np.ndarray, k: int, candidates: np.ndarray, barred: Any) -> Best:
    def queries_of(rows: slice) -> tuple[np.ndarray, Any]:
        part = queries[rows]
        return part, barred if len(part) == len(queries) else barred[rows]

    return index.search(len(queries), queries_of, candidates, k)


@dataclass(kw_only=True, repr=False, eq=False)
class ImplicitALS(RetrievalModel):
    """Weighted matrix factorization of implicit feedback, by alternating least squares.

    It fits 1 to each pair that occurs and 0 to all others, and gives the first more weight.

    Parameters
    ----------
    n_factors : int, default=256
        The length of a user's or an item's vector. It is at most the number of either.
    confidence : float or "auto", default="auto"
        A typical pair that occurs weighs ``1 + confidence``, and any other pair 1.
    l2 : float or "auto", default="auto"
        The penalty on the squared factors of a user or item of average frequency.
    frequency_scaling : float, default=0.5
        The penalty grows with the total weight of the id's pairs, to this power.
    max_iter : int, default=10
        How often both sides are solved.
    $weighing
    $ids
    $n_jobs
    random_state : int, RandomState or None, default=None
        It draws the first factors.

    Attributes
    ----------
    n_iter_ : int
        The number of iterations of `fit`.
    $fitted

    References
    ----------
    Hu, Koren and Volinsky (2008), "Collaborative filtering for implicit feedback datasets".
    Rendle and others (2022), "Revisiting the performance of iALS on item recommendation
    benchmarks".

    Examples
    --------
    >>> from sklearn_recsys import ImplicitALS
    >>> bought = [["ann", "tent"], ["ann", "stove"], ["bob", "pen"], ["bob", "ink"], ["cy", "tent"]]
    >>> ImplicitALS(random_state=0).fit(bought).recommend(["cy"], k=1)
    [array(['stove'], dtype=object)]
    """

    n_factors: int = 256
    confidence: float | str = "auto"
    l2: float | str = "auto"
    frequency_scaling: float = 0.5
    max_iter: int = 10
    random_state: int | np.random.RandomState | None = None

    _kind: ClassVar = Factors
    _accepts: ClassVar = {
        "n_factors": accepts.integer(1, 100_000),
        "confidence": AUTO | accepts.real("a number from 0 to 1e4", lambda v: 0 <= v <= 1e4),
        "l2": AUTO | PENALTY,
        "frequency_scaling": accepts.real("a number from 0 to 1", lambda v: 0 <= v <= 1),
        "max_iter": accepts.integer(1),
        "random_state": accepts.RANDOM_STATE,
    }

    def user_vectors(self, users: Any = None) -> np.ndarray:
        """Return the queries for an inner-product index of `item_vectors`.

        Parameters
        ----------
        users : list of ids, default=None
            None means all of `user_ids_`. The vector of an unknown user is 0.

        Returns
        -------
        ndarray of shape (n_users, n_dimensions)
            The dot product with an item's vector is the pair's score.
        """
        codes, _ = self._queries(self.user_ids_ if users is None else users)
        return self._model.scorer.vectors_of(Asked(codes))

    def item_vectors(self, items: Any = None) -> np.ndarray:
        """Return the vectors to put into an inner-product index.

        Parameters
        ----------
        items : list of ids, default=None
            Known items. None means all of `item_ids_`.

        Returns
        -------
        ndarray of shape (n_items, n_dimensions)
            The factors, with zeros up to a multiple of 8 columns.
        """
        codes = self._known_items(self.item_ids_ if items is None else items, "items")
        return self._model.scorer.index.vectors[codes]

    @property
    def n_iter_(self) -> int:
        """The number of iterations of `fit`."""
        return self._fitted_model.scorer.settings["max_iter"]

    def _given(self) -> Settings:
        given = super()._given()
        given["seed"] = int(check_random_state(given.pop("random_state")).randint(2**31 - 1))
        return given

    def _grids(self, log: Log) -> dict[str, Grid]:
        sparsity = log.shape[0] * log.shape[1] / log.seen.nnz
        penalty = min(30, log.seen.nnz**0.5 / 5)  # more would erase a small model
        return {
            "l2": Grid.near(penalty, [0.5 * 2.0**power for power in range(12)]),
            "confidence": Grid.near(sparsity**0.5, [0.5 * 2.0**power for power in range(11)]),
        }
