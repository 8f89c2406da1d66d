"""The pairs of features that a factorization machine weighs most.

The search goes from the longest vectors of factors down, and stops when no shorter ones can reach
the top k.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.turns import inspects
from .._core import parameters as accepts
from .._core.blocks import blocks
from ..fm._base import Factorization
from ..fm._parameters import FMParameters
from ._names import column_name, listed, output_of
from ._pipelines import final_model, input_names, model_input
from ._raw_columns import feature_name

PAIRS_PER_BLOCK = 2**17
MAX_PAIRS_WITHOUT_ROWS = 500_000_000
N_PILOT_VECTORS = 2000


class Vectors:
    """The factors of some columns, by falling `lengths`. Two lengths bound their pair's weight."""

    def __init__(self, fm: FMParameters, output: int, columns: np.ndarray) -> None:
        slots = fm.slots[columns]
        scales = fm.factor_unit * fm.shrinks[slots].astype(np.float64)
        self.factors, lengths = fm.factors[:, output], np.empty(len(slots))
        for block in blocks(len(slots), 8 * self.factors[0].size):
            squares = np.square(self.factors[slots[block]], dtype=np.float64).sum(axis=2)
            lengths[block] = scales[block] * np.sqrt(squares.max(axis=1))
        order = np.argsort(-lengths, kind="stable")
        self.columns, self.lengths = columns[order], lengths[order]
        self.slots, self.scales = slots[order], scales[order]
        self.fields = 0 * order if fm.fields is None else fm.fields[self.slots]

    def weights(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        products = np.empty(len(i))
        for block in blocks(len(i), 8 * self.factors.shape[2]):
            first = self.factors[self.slots[i[block]], self.fields[j[block]]]
            second = self.factors[self.slots[j[block]], self.fields[i[block]]]
            products[block] = np.einsum("if,if->i", first, second, dtype=np.float64)
        return products * self.scales[i] * self.scales[j]


def _search(vectors: Vectors, holds: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """`holds` tells which rows have which vectors. Each meets the shorter ones in its rows.

    Vectors are dropped as soon as they are too short to beat the k-th pair so far.
    """
    pairs, weights, bar = np.empty((2, 0), np.intp), np.empty(0), 0.0
    lengths, rows_of, start = vectors.lengths[: holds.shape[1]], holds.T.tocsr(), 0
    work = np.cumsum(np.minimum(rows_of @ np.diff(holds.indptr), len(lengths)))
    while start + 1 < len(lengths) and lengths[start] * lengths[start + 1] > bar:
        n_useful = np.searchsorted(-lengths, -bar / lengths[start])
        if 2 * n_useful < holds.shape[1]:
            holds = holds[:, :n_useful]
            work = np.cumsum(np.minimum(rows_of @ np.diff(holds.indptr), n_useful))
        stop = min(np.searchsorted(work, work[start] + PAIRS_PER_BLOCK), 2 * start + 1)
        met = (rows_of[start:stop] @ holds).tocoo()
        i, j = met.row + start, met.col
        found = np.array([i, j])[:, (i < j) & (lengths[i] * lengths[j] > bar)]
        found_weights = vectors.weights(*found)
        is_strong = abs(found_weights) > bar
        pairs = np.hstack([pairs, found[:, is_strong]])
        weights = np.append(weights, found_weights[is_strong])
        best = np.argsort(-abs(weights), kind="stable")[:k]
        pairs, weights, start = pairs[:, best], weights[best], stop
        bar = abs(weights[-1]) if len(weights) == k else 0.0
    return pairs.T, weights


def _refuse_endless_search(vectors: Vectors, k: int) -> None:
    """Without rows, only lengths rule pairs out. The longest vectors show how many will remain."""
    lengths = vectors.lengths[vectors.lengths > 0]
    if len(lengths) ** 2 / 2 <= MAX_PAIRS_WITHOUT_ROWS:
        return
    weights = _search(vectors, sp.csr_array(np.ones((1, N_PILOT_VECTORS), bool)), k)[1]
    bar = abs(weights[-1]) if len(weights) == k else 0.0
    n_pairs = np.searchsorted(-lengths, -bar / lengths).sum() // 2
    if n_pairs > MAX_PAIRS_WITHOUT_ROWS:
        raise ValueError(
            f"No features stand out, so the search would weigh {n_pairs:,} pairs, and the limit is "
            f"{MAX_PAIRS_WITHOUT_ROWS:,}. Pass X, to weigh only the pairs that share a row."
        )


@inspects
def strongest_pairs(
    estimator: Any,
    X: Any = None,
    *,
    k: int = 10,
    label: Any = None,
    feature_names: Sequence[str] | None = None,
) -> list[tuple[str, str, float]]:
    """Find the pairs of features with the largest weights, of either sign, in an FM or an FFM.

    A pair adds its weight times its two values to the score. The search is exact.

    Parameters
    ----------
    estimator : fitted factorization machine, or a Pipeline that ends in one
        With any solver and degree.
    X : data frame, array-like, sparse matrix or list of dicts, default=None
        If given, only pairs that share one of these rows count, which rules out such pairs as two
        users. The features of a `FieldHasher` then get names: "site=news", or "price~2.5" for
        the bin that holds 2.5.
    k : int, default=10
        The most pairs to return.
    label : class label, default=None
        With more than two classes, the one whose weights to take.
    feature_names : list of str, default=None
        A name for each column that the model reads. By default those known, or "x0", "x1"...

    Returns
    -------
    list of (str, str, float)
        The two names and the weight, the strongest first.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_recsys import FieldHasher, FMRegressor
    >>> from sklearn_recsys.inspection import strongest_pairs
    >>> log = [{"ad": ad, "site": site} for ad in "abcd" for site in "wxyz"] * 20
    >>> spent = [row == {"ad": "b", "site": "y"} for row in log]
    >>> model = make_pipeline(FieldHasher(), FMRegressor(random_state=0)).fit(log, spent)
    >>> sorted(strongest_pairs(model, log)[0][:2])
    ['ad=b', 'site=y']
    """
    model = final_model(estimator)
    if not isinstance(model, Factorization):
        raise TypeError(f"{type(model).__name__} has no weights for pairs. Pass an FM or an FFM.")
    accepts.integer(1).check("k", k)
    fm = model._model.fm_parameters()
    output = output_of(label, model.classes_ if len(fm.intercepts) > 1 else None)
    if feature_names is not None:
        feature_names = listed(feature_names, model.n_features_in_, "feature_names")
    given = None if X is None else model_input(estimator, X)
    holds = sp.csr_array(given.X if given else fm.slots[None]) != 0
    vectors = Vectors(fm, output, np.flatnonzero(np.bincount(holds.indices)))
    if not given:
        _refuse_endless_search(vectors, k)
    holds = holds[:, vectors.columns]
    pairs, weights = _search(vectors, holds, k)
    columns = np.sort(vectors.columns[pairs]).tolist()
    if given and given.parts and feature_names is None:
        by_column = holds.tocsc()
        rows = [by_column[:, pair].sum(axis=1).argmax() for pair in pairs]
        names = [
            [feature_name(given, [row], j, quotes_cells=True) for j in pair]
            for row, pair in zip(rows, columns, strict=True)
        ]
    else:
        known = input_names(estimator) if feature_names is None else feature_names
        names = [[column_name(known, j) for j in pair] for pair in columns]
    return [(a, b, weight) for (a, b), weight in zip(names, weights.tolist(), strict=True)]
