import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from sklearn_recsys._core.rows import Rows


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("n_rows", "width"), [(0, 5), (3, 5), (40, 2**31 - 1), (40_000, 2**17), (40_000, 2**26)]
)
def test_used_columns_come_once_and_not_before_their_row(n_rows, width, dtype):
    rng = np.random.default_rng(0)
    pool = np.append(rng.integers(width, size=2 * n_rows), [0, width - 1])
    entries = rng.integers(n_rows + 1, size=4 * n_rows), rng.choice(pool, 4 * n_rows)
    X = sp.csr_array((np.ones(4 * n_rows), entries), (n_rows + 1, width))
    X.indices, X.indptr = X.indices.astype(dtype), X.indptr.astype(dtype)
    arrivals = {}
    for row, column in zip(*(part.tolist() for part in X.nonzero()), strict=True):
        arrivals.setdefault(column, row)
    rows = Rows(X)
    assert_array_equal(rows.used_columns(), list(arrivals))
    assert [column for _, columns in rows.cohorts(1) for column in columns] == list(arrivals)
    assert all(row <= arrivals[columns[0]] for row, columns in rows.cohorts(1))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_threads_find_the_columns_in_the_same_order(dtype):
    indices = (2**18 * np.random.default_rng(0).random(2**22) ** 4).astype(dtype)
    X = sp.csr_array((np.ones(2**22, np.float32), indices, np.arange(2**22 + 1, dtype=dtype)))
    first_rows = np.full(X.shape[1], 2**22)
    np.minimum.at(first_rows, indices, np.arange(2**22))
    cohorts = Rows(X).cohorts(3)
    found = np.concatenate([columns for _, columns in cohorts])
    assert_array_equal(found, indices[np.sort(first_rows[first_rows < 2**22])])
    assert all(row <= first_rows[columns[0]] for row, columns in cohorts)
    assert cohorts[-1][0] > 0
