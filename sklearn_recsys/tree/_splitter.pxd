from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t

from sklearn_recsys.tree._bins cimport Bins, Feature
from sklearn_recsys.tree._gain cimport Cut, Limits, Penalty
from sklearn_recsys.tree._histogram cimport HistogramBuilder
from sklearn_recsys.tree._sorting cimport Item
from sklearn_recsys.tree._sums cimport Sums


cdef struct Split:
    Py_ssize_t feature  # -1 if there is none
    Cut cut
    Py_ssize_t last_left_bin, first_right_bin  # non-empty ones, of a numeric feature


cdef struct Search:
    Py_ssize_t node
    Sums total
    Limits limits
    Sums* histogram  # NULL for a node of few rows, whose bins are listed from its rows
    const uint8_t* allowed  # a mark for each feature
    double bar  # the score to beat
    Split best


cdef struct SetRules:  # for a feature of many categories; the first two are sums of Hessians
    double min_hessian  # a lighter category goes where missing values go
    double smoothing  # a further L2 penalty, when categories are ordered and a set is scored
    Py_ssize_t most_categories  # at either end of that order; those between go as the light ones


cdef class Splitter:
    cdef Bins bins
    cdef HistogramBuilder builder
    cdef Penalty penalty
    cdef SetRules set_rules
    cdef const int8_t[::1] directions
    cdef const int64_t[::1] group_starts
    cdef const uint32_t[::1] first_cells  # the offsets of sparse features, close together
    cdef Py_ssize_t n_without_cells
    cdef Split* group_splits
    cdef int64_t[:, :, ::1] sums, ordered, items
    cdef uint32_t[:, ::1] entry_bins

    cdef Py_ssize_t offset_of(self, const Feature* feature) noexcept nogil
    cdef bint is_listed(self, const Search* search, const Feature* feature) noexcept nogil
    cdef Py_ssize_t list_entries(self, const Search* search, const Feature* feature, int thread,
                                 const Sums** entries) noexcept nogil
    cdef Py_ssize_t order_categories(self, const Search* search, const Feature* feature,
                                     int thread) noexcept nogil
    cdef Py_ssize_t keep_telling(self, const Search* search, const Sums* entries, Py_ssize_t n,
                                 Item* items, Sums* rest) noexcept nogil
    cdef void try_feature(self, const Search* search, Py_ssize_t index, int thread,
                          Split* best) noexcept nogil
    cdef Split best_of_group(self, const Search* search, Py_ssize_t group,
                             int thread) noexcept nogil
    cdef void find(self, Search** searches, Py_ssize_t n) noexcept nogil
    cdef Py_ssize_t list_categories(self, Search* search, int32_t* categories) noexcept nogil
