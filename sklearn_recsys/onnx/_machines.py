"""The graphs of the linear models and the factorization machines."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from ..fm._mcmc import SampledFM
from ..fm._parameters import FMParameters
from ..linear._model import LinearModel
from ._graph import Tensor
from ._rows import DenseRows, Rows, at_least_one

TAIL_DEGREE = 22  # of the polynomial in `_log_ndtr`, which is then exact to 1e-13


def linear_scores(model: LinearModel, rows: Rows) -> Tensor:
    weights = model.coefficients().T
    columns = at_least_one(np.flatnonzero(weights.any(axis=1)))
    if isinstance(rows, DenseRows):
        return rows.matrix(columns) @ weights[columns] + model.intercepts()
    table = np.pad(weights[columns], ((1, 0), (0, 0)))
    return _weighted_sum(*rows.entries(columns), table) + model.intercepts()


def fm_scores(model: Any, rows: Rows) -> Tensor:
    fm = model.fm_parameters()
    columns = at_least_one(np.flatnonzero(fm.slots))
    slots, (places, values) = np.append(0, fm.slots[columns]), rows.entries(columns)
    scores = _scores(fm, slots, places, values)
    if not (isinstance(model, SampledFM) and model.objective.n_classes):
        return scores
    # The classes of MCMC follow a probit, which the spread of the draws flattens.
    shares = model._shares()
    draws = [model._mixture(draw[None], np.ones(1)) for draw in model.draws[shares > 0]]
    drawn = _scores(_side_by_side(draws), slots, places, values)
    errors = drawn.reshape([0, len(draws), -1]) - scores.with_axes(1)
    variances = (errors * errors).sum(1) / float(len(draws)) + shares @ model.noise
    for_class, against = _log_ndtr(scores / variances.apply("Sqrt"))
    return for_class if model.objective.n_classes > 2 else for_class - against


def _side_by_side(fms: list[FMParameters]) -> FMParameters:
    """One FM with the outputs of all."""
    return fms[0]._replace(
        intercepts=np.concatenate([fm.intercepts for fm in fms]),
        weights=np.concatenate([fm.weights for fm in fms], axis=1),
        factors=np.concatenate([fm.factors for fm in fms], axis=1),
    )


def _weighted_sum(places: Tensor, values: Tensor, table: np.ndarray) -> Tensor:
    return (places.rows_of(table) * values.with_axes(2)).sum(1)


def _scores(fm: FMParameters, slots: np.ndarray, places: Tensor, values: Tensor) -> Tensor:
    """`slots` has the FM's slot for each place."""
    shrinks = fm.shrinks[slots].astype(np.float64)
    weights = fm.weights[slots] * (fm.weight_unit * shrinks[:, None])
    scores = _weighted_sum(places, values, weights) + fm.intercepts
    if not fm.factors.size:
        return scores
    factors, values = fm.factors[slots], values * places.rows_of(fm.factor_unit * shrinks)
    if fm.fields is not None:
        return scores + _field_pairs(factors, fm.fields[slots], places, values)
    terms = places.rows_of(factors[:, :, 0]).cast(np.float64) * values.with_axes(2, 3)
    products = terms  # by row, entry, output and factor: of the sets that end with the entry
    for _ in range(fm.degree - 1):
        products = terms * products.apply("CumSum", 1, exclusive=1)
        scores += products.sum(1).sum(2)
    return scores


def _field_pairs(factors: np.ndarray, fields: np.ndarray, places: Tensor, values: Tensor) -> Tensor:
    """`sums[f, g]` totals the vectors that the entries of field f hold for field g."""
    n_slots, n_outputs, n_fields, n_factors = factors.shape
    vectors = places.rows_of(factors.swapaxes(1, 2).reshape(n_slots, -1)).cast(np.float64)
    is_in_field = (
        places.rows_of(fields).with_axes(1).equals(np.arange(n_fields, dtype="i4")[:, None])
    )
    sums = (is_in_field.cast(np.float64) * values.with_axes(1)) @ vectors
    sums = sums.reshape([0, n_fields**2, n_outputs * n_factors])
    swapped = np.arange(n_fields**2).reshape(n_fields, n_fields).T.ravel()
    products = (sums * sums.columns(swapped)).sum(1).reshape([0, n_outputs, n_factors])
    own = factors[np.arange(n_slots), :, fields].astype(np.float64)
    with_themselves = _weighted_sum(places, values * values, (own**2).sum(axis=2))
    return (products.sum(2) - with_themselves) * 0.5


def _log_ndtr(z: Tensor) -> tuple[Tensor, Tensor]:
    """The logarithm of the normal distribution function at z and at -z.

    ONNX's Erf would lose the tails. With x = |z| / sqrt(2) and u = 2 / (2 + x), the tail is
    u exp(-x^2) times a smooth function of u, whose logarithm a polynomial fits.
    """

    def smooth_part(w: Any) -> Any:
        u = (w + 1) / 2
        return np.log(erfcx(2 / u - 2) / (2 * u))

    x = z.apply("Abs") / math.sqrt(2)
    u = z.graph.constant(2.0) / (x + 2.0)
    w, fitted = u * 2.0 - 1.0, z.graph.constant(0.0)
    powers = chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth_part, TAIL_DEGREE))
    for coefficient in powers[::-1]:
        fitted = fitted * w + coefficient
    tail = fitted + u.apply("Log") - x * x
    bulk = (z.graph.constant(1.0) - tail.apply("Exp")).apply("Log")
    is_high = z >= 0.0
    return is_high.where(bulk, tail), is_high.where(tail, bulk)
