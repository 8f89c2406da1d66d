from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from sklearn_recsys.tree._bins cimport Bins, Feature
from sklearn_recsys.tree._fixed_point cimport RowSums
from sklearn_recsys.tree._partition cimport Partition
from sklearn_recsys.tree._row_table cimport RowTable
from sklearn_recsys.tree._sums cimport Sums

cdef enum:
    MOST_NODES = 256  # that are summed, or searched, at once


cdef struct Order:  # for the histogram of a node
    Py_ssize_t node
    Sums* histogram
    Sums* parent  # NULL, or a histogram to subtract it from, which leaves the sibling's there


cdef struct Task:  # what a thread sums at a time
    Py_ssize_t node, first_row, last_row, word, last_word  # rows are counted within the node
    Py_ssize_t first_wide, last_wide
    Sums* histogram
    Sums* parent


cdef struct Merge:  # of the spare histograms that hold some of a node's rows
    Order order
    Py_ssize_t first_spare, last_spare


cdef class HistogramBuilder:
    cdef Bins bins
    cdef Partition partition
    cdef RowSums row_sums
    cdef RowTable table
    cdef object is_narrow, has_wide_cells, all_spans, chosen
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] wide_slots
    cdef const int64_t[:, ::1] spans
    cdef Py_ssize_t size, n_words, n_cells, row_size
    cdef Task* tasks
    cdef Merge[MOST_NODES] merges
    cdef Py_ssize_t n_tasks, n_merges
    cdef int64_t[:, :, ::1] spares, listed_sums
    cdef uint8_t[:, ::1] tallies
    cdef uint64_t[:, ::1] listed_marks

    cdef int choose(self, allowed) except -1
    cdef Sums total(self, Py_ssize_t node, const Sums* histogram) noexcept nogil
    cdef void build(self, const Order* orders, Py_ssize_t n) noexcept nogil
    cdef void plan(self, const Order* orders, Py_ssize_t n) noexcept nogil
    cdef void sum_sparse(self, Task task) noexcept nogil
    cdef void sum_dense(self, Task task, void* tally) noexcept nogil
    cdef void sum_wide(self, Task task, Py_ssize_t k) noexcept nogil
    cdef void hand_over(self, Task task, void* tally, bint adds, bint is_last) noexcept nogil
    cdef void merge(self, Merge merge, Py_ssize_t span) noexcept nogil
    cdef Py_ssize_t list_bins(self, Py_ssize_t node, const Feature* feature, int thread, Sums* sums,
                              uint32_t* bins) noexcept nogil
