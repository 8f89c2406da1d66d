from libc.stdint cimport int64_t, uint32_t, uint64_t

from sklearn_recsys.tree._bins cimport Bins, Feature
from sklearn_recsys.tree._partition cimport Partition, Range
from sklearn_recsys.tree._sums cimport Sums


cdef class HistogramBuilder:
    cdef Bins bins
    cdef Partition partition
    cdef const int64_t[:, ::1] row_sums
    cdef object all_spans
    cdef const int64_t[:, ::1] spans  # of the chosen features, in words of four
    cdef Py_ssize_t n_words
    cdef int64_t[::1] spares  # a histogram for each thread but the first
    cdef int64_t[:, :, ::1] listed_sums
    cdef uint64_t[:, ::1] listed_marks

    cdef int choose(self, allowed) except -1
    cdef Sums total(self, Py_ssize_t node, const Sums* histogram) noexcept nogil
    cdef void add_rows(self, Range part, Py_ssize_t word, Py_ssize_t last_word,
                       Sums* histogram) noexcept nogil
    cdef void build(self, Py_ssize_t node, Sums* histogram, Sums* parent) noexcept nogil
    cdef void build_words(self, Py_ssize_t node, Py_ssize_t word, Py_ssize_t last_word,
                          Sums* histogram, Sums* parent) noexcept nogil
    cdef void share_rows(self, Py_ssize_t node, Sums* histogram, Sums* parent,
                         int n_adders) noexcept nogil
    cdef Py_ssize_t list_bins(self, Py_ssize_t node, const Feature* feature, int thread, Sums* sums,
                              uint32_t* bins) noexcept nogil
