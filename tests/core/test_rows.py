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
    assert [column for _, columns in rows.cohorts() for column in columns] == list(arrivals)
    assert all(row <= arrivals[columns[0]] for row, columns in rows.cohorts())
