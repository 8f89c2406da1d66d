"""Signs of sessions and clocks in a log that came without `groups` and `time`.

A random split of such a log validates on near relatives of the training rows. Whether that flatters
the model depends on what it will be asked, which only the caller knows. So this warns.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._core.warn import warn
from .dataset import Dataset
from .encoded import ColumnTable
from .fields import attached_fields

FEWEST_ROWS = 500
SAMPLE_SIZE = 2**14  # rows, in which the columns are examined
MOST_COLUMNS = 200
LEAST_EVIDENCE = 4  # in standard errors
# Correlations of the targets: of neighbours over that of distant rows; along a clock; under one id.
IN_SESSIONS, ALONG_A_CLOCK, UNDER_AN_ID = 0.05, 0.02, 0.8
FEWEST_TICKS, FEWEST_IDS = 10, 100
CURE = (
    "so the validation loss may be too hopeful for new rows. Pass groups= for rows that belong "
    "together, such as a session's, or time= for their order in time."
)

Correlation = Callable[[Any, Any], float]


def warn_of_dependent_rows(
    X: Any,
    y: np.ndarray,
    classifies: bool,
    names: Sequence[Any] | None,
    rows: np.ndarray,
    warn: Callable[[str], None] = warn,
) -> list[int]:
    """`rows` are distinct, and in order. Return the columns that count up along the rows."""
    if len(rows) < FEWEST_ROWS or _is_sorted(y := y[rows], classifies):
        return []
    correlation, lag = _correlation_of(y, classifies), len(rows) // 20
    near = correlation(slice(1, None), slice(-1))
    clocks = _clocks(X, rows, names) if near > ALONG_A_CLOCK else {}
    signs = [f"Column {name!r} counts up like a clock, and y drifts" for name in clocks.values()]
    in_sessions = near - correlation(slice(lag, None), slice(-lag)) > IN_SESSIONS
    shuffled = np.random.default_rng(0).permutation(min(len(rows), SAMPLE_SIZE))
    for _, name, values in _columns(X, rows[:SAMPLE_SIZE], names):
        has_runs = in_sessions and _comes_in_runs(values)
        if has_runs or _agreement_within(values, shuffled, correlation) > UNDER_AN_ID:
            signs.append(f"Column {name!r} behaves like a session id, whose rows share a target")
    if in_sessions and not signs:
        signs.append("Neighbouring rows have similar targets, as in sessions")
    if signs:
        warn(f"{'. '.join(signs[:3])}, {CURE}")
    return list(clocks)


def clocks_in_order(
    data: Dataset,
    times: Sequence[int],
    classifies: bool,
    names: Sequence[Any] | None,
    warn: Callable[[str], None] = warn,
) -> list[int]:
    """Check the rows as they came. They may be out of order, so go by a column of `times` too."""
    check = partial(warn_of_dependent_rows, data.X, data.y, classifies, names, warn=warn)
    clocks = check(rows := np.flatnonzero(data.has_weight()))
    if not clocks and times:
        check(rows[np.argsort(data.X.columns[min(times)][rows], kind="stable")])
    return clocks


def _is_sorted(y: np.ndarray, classifies: bool) -> bool:
    steps = np.diff(y)
    if classifies:
        return bool(np.count_nonzero(steps) <= y.max())
    return bool(steps.min() >= 0 or steps.max() <= 0)


def _correlation_of(y: np.ndarray, classifies: bool) -> Correlation:
    """Of the targets of pairs of rows. It is 0 where chance could explain it."""
    if classifies:
        labels = y.astype(np.intp)
        shares = np.bincount(labels) / len(y)
        own, chance = shares[labels], shares @ shares
        variance = 1 - chance
    else:
        y = y - y.mean()
        y = y / np.abs(y).max()
        variance = y.var()

    def correlation(a: Any, b: Any) -> float:
        # With classes, this is the dot product of the two rows' centered indicators.
        products = (y[a] == y[b]) - own[a] - own[b] + chance if classifies else y[a] * y[b]
        is_clear = products.sum() > LEAST_EVIDENCE * np.sqrt(np.square(products).sum())
        return float(products.mean() / variance) if is_clear else 0.0

    return correlation


def _columns(
    X: Any, rows: np.ndarray, names: Sequence[Any] | None
) -> Iterator[tuple[int, Any, np.ndarray]]:
    """Each column's position, name and values. A hashed matrix gives a number for each value."""
    if not sp.issparse(X):
        for j in range(min(X.shape[1], MOST_COLUMNS)):
            values = X.columns[j][rows] if isinstance(X, ColumnTable) else X[rows, j]
            yield j, j if names is None else names[j], values
    elif (fields := attached_fields(X)) and len(fields[0]) <= MOST_COLUMNS:
        marked = sp.csr_array((X.indices + 1.0, fields[1], X.indptr), (X.shape[0], len(fields[0])))
        yield from _columns(marked[rows].toarray(), np.arange(len(rows)), fields[0])


def _clocks(X: Any, rows: np.ndarray, names: Sequence[Any] | None) -> dict[int, Any]:
    """The columns that never fall, or never rise, by position."""
    return {
        j: name
        for j, name, values in _columns(X, rows[:: 1 + len(rows) // SAMPLE_SIZE], names)
        if np.count_nonzero(steps := np.diff(values.astype(float))) >= FEWEST_TICKS
        and ((steps >= 0).all() or (steps <= 0).all())
        and (values == np.floor(values.astype(float))).all()
    }


def _agreement_within(values: np.ndarray, shuffled: np.ndarray, correlation: Correlation) -> float:
    order = shuffled[np.argsort(values[shuffled], kind="stable")]
    is_same = values[order[1:]] == values[order[:-1]]
    if np.count_nonzero(is_same[1:] & ~is_same[:-1]) < FEWEST_IDS:
        return 0
    within, across = (correlation(order[1:][at], order[:-1][at]) for at in (is_same, ~is_same))
    return within if across < within / 2 else 0  # a quantity's next value agrees too, an id's not


def _comes_in_runs(values: np.ndarray) -> bool:
    """Whether a value seldom returns once its run has ended."""
    n_runs = 1 + np.count_nonzero(values[1:] != values[:-1])
    return bool(FEWEST_TICKS <= n_runs < min(0.8 * len(values), 1.5 * len(np.unique(values))))
