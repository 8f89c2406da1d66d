"""A hash of each row's content, the same for dense and sparse.

Stored LeafEncoders depend on it, so it must never change.
"""

from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t, uint64_t

from sklearn_recsys._core.mixing cimport mix
from sklearn_recsys._core.rows cimport Row, Rows
from sklearn_recsys._core.simd cimport bits_of

import numpy as np
import scipy.sparse as sp

from .._core.blocks import blocks
from .._core.threads import map_in_threads
from .encoded import as_matrix


def row_keys_of(X, *, rounds, n_threads=1):
    """Of an encoded table. If it `rounds`, float32 and float64 give the same keys."""
    def keys_in(block):
        return row_keys(Rows(as_matrix(X, block)), rounds)

    n_cells = X.nnz / X.shape[0] if sp.issparse(X) else X.shape[1]
    parts = list(blocks(X.shape[0], 16 * n_cells))
    return np.concatenate(map_in_threads(keys_in, parts, min(n_threads, len(parts))))


cdef row_keys(Rows rows, bint rounds):
    cdef uint64_t[::1] keys = np.zeros(rows.n_rows, np.uint64)
    cdef int32_t[::1] columns = np.empty(rows.longest_row + 1, np.int32)
    cdef double[::1] values = np.empty(rows.longest_row + 1)
    cdef Row row = Row(0, &columns[0], &values[0])
    cdef Py_ssize_t i, j
    cdef double value
    with nogil:
        for i in range(rows.n_rows):
            rows.load(i, &row)
            for j in range(row.size):
                value = <float>values[j] if rounds else values[j]
                if value != 0:
                    keys[i] += mix(mix(columns[j]) ^ bits_of(NAN if isnan(value) else value))
            keys[i] = mix(keys[i])
    return np.asarray(keys)
