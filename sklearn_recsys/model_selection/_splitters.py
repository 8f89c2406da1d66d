"""Each splitter gives every row the period in which it is tested."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .._core import parameters as accepts
from .._data.metadata import check_time
from .._data.table import read_columns
from .._data.values import number_values

Split = tuple[np.ndarray, np.ndarray]


def _column(X: Any, column: Any, parameter: str) -> Any:
    table = read_columns(X)
    return table.columns[accepts.position_of(parameter, column, table.names)].source


def _times(X: Any, time: Any) -> np.ndarray:
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if time is None:
        return np.arange(n_rows)
    return check_time(_column(X, time, "time") if np.ndim(time) == 0 else time, n_rows)


class _Splitter:
    n_splits: int

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits. The arguments are ignored."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the positions of the training rows and the test rows, the latest split last."""
        accepts.integer(1).check("n_splits", self.n_splits)
        periods = self._periods(X)
        for period in reversed(range(self.n_splits)):
            train, test = np.flatnonzero(periods > period), np.flatnonzero(periods == period)
            if not (len(train) and len(test)):
                raise ValueError(
                    f"{type(self).__name__} leaves a split without training or test rows. Make "
                    "fewer or smaller splits, or pass more rows with distinct times."
                )
            yield train, test

    def _periods(self, X: Any) -> np.ndarray:
        """For each row, the split that tests it, counted from the latest."""
        raise NotImplementedError


@dataclass(eq=False)
class TimeSplit(_Splitter):
    """Test on the latest rows, and train on all that came before them.

    Rows with equal times stay together, so a test part may be a little larger than asked.

    Parameters
    ----------
    time : array-like of shape (n_samples,), str or int, default=None
        Each row's number or date, or the column of X that holds them. None is the order of X.
    test_size : float, default=0.1
        The share of the rows in each test part.
    n_splits : int, default=1
        The number of consecutive test parts.

    Examples
    --------
    >>> from sklearn_recsys.model_selection import TimeSplit
    >>> bought = [["ann", "tea"], ["bob", "jam"], ["ann", "jam"], ["bob", "figs"]]
    >>> next(TimeSplit([9, 2, 4, 1], test_size=0.25).split(bought))
    (array([1, 2, 3]), array([0]))
    """

    time: Any = None
    _: KW_ONLY
    test_size: float = 0.1
    n_splits: int = 1

    def _periods(self, X: Any) -> np.ndarray:
        accepts.OPEN_FRACTION.check("test_size", self.test_size)
        time = _times(X, self.time)
        n_later = len(time) - np.searchsorted(np.sort(time), time, side="right")
        return n_later // max(1, round(self.test_size * len(time)))


@dataclass(eq=False)
class LeaveLastOut(_Splitter):
    """Test on each user's latest rows, and train on the earlier ones.

    A user's first row always trains. One user's training rows may be later than another's test
    rows, so `TimeSplit` is closer to what a live system meets.

    Parameters
    ----------
    time : array-like of shape (n_samples,), str or int, default=None
        Each row's number or date, or the column of X that holds them. None is the order of X,
        which also breaks ties.
    user : str or int, default=0
        The name or position of the column of X that holds the users.
    n_last : int, default=1
        How many rows of each user are in a test part.
    n_splits : int, default=1
        The number of consecutive test parts.

    Examples
    --------
    >>> from sklearn_recsys.model_selection import LeaveLastOut
    >>> bought = [["ann", "tea"], ["bob", "jam"], ["ann", "jam"], ["bob", "figs"], ["cy", "tea"]]
    >>> next(LeaveLastOut().split(bought))
    (array([0, 1, 4]), array([2, 3]))
    """

    time: Any = None
    _: KW_ONLY
    user: int | str = 0
    n_last: int = 1
    n_splits: int = 1

    def _periods(self, X: Any) -> np.ndarray:
        accepts.integer(1).check("n_last", self.n_last)
        users = number_values(_column(X, self.user, "user"), "user")
        order = np.lexsort((_times(X, self.time), users))
        users, places = users[order], np.arange(len(order))
        n_later = np.searchsorted(users, users, side="right") - 1 - places
        always_trains = (np.searchsorted(users, users) == places) | (users < 0)
        periods = np.empty(len(order), np.intp)
        periods[order] = np.where(always_trains, self.n_splits, n_later // self.n_last)
        return periods
