"""The contributions of linear models and FMs, whose scores are sums of products of entries.

Sharing each product equally among its entries gives the Shapley values against a row of zeros.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.blocks import blocks
from ..fm._mcmc import SampledFM
from ..fm._parameters import FMParameters
from ..linear._model import LinearModel
from ._tree_contributions import Output


def term_contributions(estimator: Any, X: Any) -> Iterator[Output]:
    """X is checked. If it is sparse, the contributions have the same stored entries."""
    model = estimator._model
    scores = model.scores(X)  # which also refuses values that overflow
    entries = sp.csr_array(X)
    if isinstance(model, LinearModel):
        intercepts = model.intercepts()
        outputs = (weights[entries.indices] * entries.data for weights in model.coefficients())
    else:
        fm = model.fm_parameters()
        intercepts = fm.intercepts
        outputs = (_by_entry(fm, k, entries) for k in range(len(intercepts)))
    for k, contributions in enumerate(outputs):
        result = sp.csr_array(
            (contributions, entries.indices.copy(), entries.indptr.copy()), X.shape
        )
        baselines = np.full(X.shape[0], intercepts[k])
        if isinstance(model, SampledFM) and model.objective.n_classes:
            _stretch(baselines, result, scores[:, k], np.log(0.5) * (len(intercepts) > 1))
        yield baselines, result if sp.issparse(X) else result.toarray()


def _stretch(baselines: np.ndarray, contributions: Any, scores: np.ndarray, middle: float) -> None:
    """MCMC's score is a rising curve of the FM's sum, and `middle` where that is 0."""
    sums = baselines + contributions.sum(axis=1)
    factors = np.divide(scores - middle, sums, out=np.ones(len(sums)), where=abs(sums) > 1e-12)
    contributions.data *= np.repeat(factors, np.diff(contributions.indptr))
    baselines[:] = middle + factors * baselines


def _by_entry(fm: FMParameters, output: int, X: Any) -> np.ndarray:
    contributions = np.empty(X.nnz)
    n_fields, n_factors = fm.factors.shape[2:]
    size = max(X.nnz / X.shape[0], n_fields) * n_fields * (n_factors + 1)
    for block in blocks(X.shape[0], 64 * size):  # small blocks stay in the cache
        starts = X.indptr[block.start : block.stop + 1]
        span = slice(starts[0], starts[-1])
        rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        slots = fm.slots[X.indices[span]]
        x = X.data[span].astype(np.float64) * fm.shrinks[slots]
        terms = fm.factors[slots, output] * (fm.factor_unit * x)[:, None, None]
        if fm.fields is None:
            shares = _shares(terms[:, 0], rows, fm.degree)
        else:
            shares = _field_aware_shares(terms, rows, fm.fields[slots])
        contributions[span] = fm.weight_unit * x * fm.weights[slots, output] + shares
    return contributions


def _sums(terms: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    n = len(terms)
    return sp.csc_array((np.ones(n), groups, np.arange(n + 1)), (n_groups, n)) @ terms


def _shares(terms: np.ndarray, rows: np.ndarray, degree: int) -> np.ndarray:
    """`products` totals, for each entry and factor, the products of `order` terms that hold it."""
    shares, products, n_rows = np.zeros(len(terms)), terms, rows.max(initial=0) + 1
    for order in range(1, min(degree, np.bincount(rows).max(initial=0))):
        without = _sums(products, rows, n_rows)[rows] / order - products
        products = terms * without
        shares += products.sum(axis=1) / (order + 1)
    return shares


def _field_aware_shares(terms: np.ndarray, rows: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """`sums[row, f, g]` totals the vectors that the terms of field f hold for field g."""
    (n, n_fields, n_factors), n_rows = terms.shape, rows.max(initial=0) + 1
    flat = terms.reshape(n, n_fields * n_factors)
    sums = _sums(flat, rows * n_fields + fields, n_rows * n_fields)
    partners = sums.reshape(n_rows, n_fields, n_fields, n_factors)[rows, :, fields]
    partners[np.arange(n), fields] -= terms[np.arange(n), fields]
    return np.einsum("igf,igf->i", terms, partners) / 2
