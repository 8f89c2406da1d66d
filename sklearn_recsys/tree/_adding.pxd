"""The inner loops of histograms."""

from libc.stdint cimport int64_t, uint8_t, uint32_t

from sklearn_recsys._core.simd cimport prefetch, prefetch_far, prefetch_span, vectorized_void
from sklearn_recsys.tree._sums cimport WORDS_PER_PASS, Sums, SumsVector, add_row, add_to, load_sums


cdef enum:
    FAR_AHEAD = 96  # rows. Fetching in two stages nearly halves the time of a deep node.
    NEAR_AHEAD = 4


cdef struct Rows:
    const uint32_t* order
    Py_ssize_t size
    const Sums* sums  # of all rows


cdef struct Span:  # a narrow feature's byte in a row, and its cells in a histogram
    int64_t slot, start, stop


cdef inline vectorized_void add_narrow(Rows rows, const uint8_t* table, Py_ssize_t stride,
                                       const Span* spans, Py_ssize_t n_words,
                                       bint is_evenly_spaced, Sums* histogram) noexcept nogil:
    cdef Sums* starts[4 * WORDS_PER_PASS]
    cdef Py_ssize_t[4 * WORDS_PER_PASS] slots
    cdef const uint8_t* bins
    cdef SumsVector sums
    cdef Py_ssize_t i, j, k, coming, last = spans[4 * n_words - 1].slot - spans[0].slot
    cdef bint are_neighbours = last == 4 * n_words - 1
    table += spans[0].slot
    for i in range(min(FAR_AHEAD, rows.size)):
        prefetch_far(table + rows.order[i] * stride)
        prefetch_far(rows.sums + rows.order[i])
    for j in range(4 * n_words):
        starts[j], slots[j] = histogram + spans[j].start, spans[j].slot - spans[0].slot
    for i in range(rows.size):
        coming = rows.order[min(i + FAR_AHEAD, rows.size - 1)]
        prefetch_far(table + coming * stride)
        if stride != 32:
            for j in range(last, 0, -64):
                prefetch_far(table + coming * stride + j)
        prefetch_far(rows.sums + coming)
        coming = rows.order[min(i + NEAR_AHEAD, rows.size - 1)]
        prefetch(table + coming * stride)
        prefetch(rows.sums + coming)
        sums = load_sums(rows.sums + rows.order[i])
        bins = table + rows.order[i] * stride
        if not are_neighbours:
            for j in range(n_words):
                for k in range(4):
                    add_to(starts[4 * j + k] + bins[slots[4 * j + k]], sums)
        elif is_evenly_spaced:
            add_row(starts[0], bins, n_words, sums)
        else:
            for j in range(n_words):
                for k in range(4):
                    add_to(starts[4 * j + k] + bins[4 * j + k], sums)


cdef inline vectorized_void add_sparse(Rows rows, const int64_t* starts, const uint32_t* cells,
                                       Sums* histogram) noexcept nogil:
    cdef Py_ssize_t i, j, coming
    cdef SumsVector sums
    for i in range(rows.size):
        prefetch(starts + rows.order[min(i + 8, rows.size - 1)])
        coming = rows.order[min(i + 4, rows.size - 1)]
        prefetch_span(cells + starts[coming], 192)
        prefetch(rows.sums + coming)
        sums = load_sums(rows.sums + rows.order[i])
        for j in range(starts[rows.order[i]], starts[rows.order[i] + 1]):
            add_to(histogram + cells[j], sums)


cdef inline vectorized_void combine(Sums* total, const Sums* part, Py_ssize_t start,
                                    Py_ssize_t stop, bint subtracts) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(2 * start, 2 * stop):
        (<int64_t*>total)[i] += -(<int64_t*>part)[i] if subtracts else (<int64_t*>part)[i]
