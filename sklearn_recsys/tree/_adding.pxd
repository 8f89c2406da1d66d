"""The inner loops of histograms."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from sklearn_recsys._core.simd cimport prefetch, prefetch_span, vectorized_void
from sklearn_recsys.tree._sums cimport Sums, SumsVector, add_to, load_sums, unpack


cdef extern from "adding.h" nogil:
    enum:
        SPACING
        WORDS_PER_PASS
        MOST_PACKED_ROWS

    ctypedef struct Rows:
        const uint32_t* order
        Py_ssize_t size
        const uint8_t* bins
        Py_ssize_t stride
        const Sums* sums
        const int32_t* packed

    void add_rows(Rows rows, int n_words, void* tally)


cdef inline vectorized_void empty_tally(void* tally, Py_ssize_t feature, bint is_packed,
                                        Sums* cells, Py_ssize_t n, bint adds) noexcept nogil:
    """Write a feature's `n` cells, or add to them, and leave its tally zero."""
    cdef uint64_t* packed = <uint64_t*>tally + SPACING * feature
    cdef Sums* wide = <Sums*>tally + SPACING * feature
    cdef int64_t kept = -<int64_t>adds
    cdef Py_ssize_t i
    if is_packed:
        for i in range(n):
            cells[i].gradient = (cells[i].gradient & kept) + <int32_t>(packed[i] >> 32)
            cells[i].hessian = (cells[i].hessian & kept) + <uint32_t>packed[i]
        memset(packed, 0, max(n, 1) * sizeof(uint64_t))  # padding has no cell, but fills one
    else:
        for i in range(2 * n):
            (<int64_t*>cells)[i] = ((<int64_t*>cells)[i] & kept) + (<int64_t*>wide)[i]
        memset(wide, 0, max(n, 1) * sizeof(Sums))


cdef inline void add_wide(Rows rows, const uint32_t* column, Sums* cells) noexcept nogil:
    cdef Py_ssize_t i, row
    cdef Sums own
    for i in range(rows.size):
        prefetch(column + rows.order[min(i + 32, rows.size - 1)])
        row = rows.order[i]
        own = unpack(rows.packed[row]) if rows.packed else rows.sums[row]
        add_to(cells + column[row], load_sums(&own))


cdef inline vectorized_void add_sparse(Rows rows, const int64_t* starts, const uint32_t* cells,
                                       Sums* histogram, uint32_t first,
                                       uint32_t n_cells) noexcept nogil:
    """Add only to `n_cells` cells, from `first` on."""
    cdef Py_ssize_t i, j, coming
    cdef SumsVector sums
    for i in range(rows.size):
        prefetch(starts + rows.order[min(i + 8, rows.size - 1)])
        coming = rows.order[min(i + 4, rows.size - 1)]
        prefetch_span(cells + starts[coming], 192)
        prefetch(rows.sums + coming)
        sums = load_sums(rows.sums + rows.order[i])
        for j in range(starts[rows.order[i]], starts[rows.order[i] + 1]):
            if <uint32_t>(cells[j] - first) < n_cells:
                add_to(histogram + cells[j], sums)


cdef inline vectorized_void combine(Sums* total, const Sums* part, Py_ssize_t start,
                                    Py_ssize_t stop, bint subtracts) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(2 * start, 2 * stop):
        (<int64_t*>total)[i] += -(<int64_t*>part)[i] if subtracts else (<int64_t*>part)[i]
