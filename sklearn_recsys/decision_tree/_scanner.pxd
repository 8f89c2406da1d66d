cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t

from sklearn_recsys.decision_tree._amounts cimport Amounts
from sklearn_recsys.tree._bins cimport Feature


cdef struct Tally:
    # What one or more rows of a class add to a bin.
    uint32_t bin
    uint32_t label  # for `Amounts`, the position of the one row
    double weight
    double deviation  # the weighted distance of a regression target from the node's mean


cdef struct Candidate:
    double gain  # in impurity times weight; below 0 if there is no split
    double split_information  # C4.5's, times weight
    int32_t feature
    int32_t n_branches
    int32_t missing_branch
    uint32_t low, high  # the bins on either side of a threshold


cdef struct Sides:
    double weight  # of both
    double left_weight
    double left_deviation  # for the squared error; for Gini with two labels, the second's weight
    double information  # for entropy: the gain, before the terms of the sides' weights
    double left_squares, right_squares  # for Gini with more: of the classes' weights
    double purity  # and those of the whole, per weight
    double recount_below  # a weight of the right side


@cython.final
cdef class Scanner:
    cdef int criterion
    cdef bint is_multiway, is_c45, is_constrained, follows_rows
    cdef Amounts amounts
    cdef double min_samples_leaf
    cdef Py_ssize_t n_classes
    cdef const double[::1] informations

    # The node at hand. Its classes are numbered by falling weight, and those numbers are labels.
    cdef Py_ssize_t n_labels
    cdef double scale, weight, min_weight, tolerance
    cdef double mean, lowest, highest  # monotonic constraints bound the sides' predictions
    cdef int direction  # of the feature at hand
    cdef int32_t[::1] labels
    cdef double[::1] totals

    cdef double[::1] known, left, terms
    cdef double[:, ::1] items
    cdef Py_ssize_t n_groups
    cdef Py_ssize_t[::1] group_starts
    cdef uint8_t[::1] goes_left

    cdef void start_node(self, const double* sums, double weight, double impurity) noexcept nogil
    cdef Candidate scan(self, const Feature* feature, const Tally* tallies,
                        Py_ssize_t n) noexcept nogil

    cdef inline double information(self, double weight) noexcept nogil
    cdef inline Sides all_right(self, const Tally* left_out, Py_ssize_t n) noexcept nogil
    cdef inline void move(self, Sides* sides, const Tally* tally, double sign) noexcept nogil
    cdef inline void move_sums(self, Sides* sides, const Tally* tally, double sign) noexcept nogil
    cdef inline double gain_of_sums(self, Sides* sides, double min_weight) noexcept nogil
    cdef inline double gain_of(self, Sides* sides, double min_weight) noexcept nogil
    cdef inline void recount(self, Sides* sides) noexcept nogil
    cdef bint keeps_order(self, double left_weight, double left_deviation) noexcept nogil
    cdef inline bint improves(self, Candidate* best, const Sides* sides, double gain) noexcept nogil
    cdef inline void record(self, Candidate* best, const Sides* sides, double gain) noexcept nogil
    cdef Py_ssize_t sweep_any(self, const Tally* tallies, Py_ssize_t n, Sides sides,
                              double min_weight, int missing_branch, Candidate* best) noexcept nogil
    cdef Py_ssize_t sweep(self, const Tally* tallies, Py_ssize_t n, Sides sides, double min_weight,
                          int missing_branch, Candidate* best) noexcept nogil
    cdef void scan_thresholds(self, const Tally* tallies, Py_ssize_t n_known, Py_ssize_t n,
                              Candidate* best) noexcept nogil
    cdef void scan_c45_thresholds(self, const Tally* tallies, Py_ssize_t n_known, Py_ssize_t n,
                                  Candidate* best) noexcept nogil
    cdef void find_groups(self, const Tally* tallies, Py_ssize_t n) noexcept nogil
    cdef inline void move_group(self, Sides* sides, const Tally* tallies, Py_ssize_t group,
                                double sign) noexcept nogil
    cdef void try_every_set(self, const Tally* tallies, Candidate* best) noexcept nogil
    cdef void try_ordered_sets(self, const Tally* tallies, uint32_t label,
                               Candidate* best) noexcept nogil
    cdef void scan_values(self, const Tally* tallies, Py_ssize_t n_known, Py_ssize_t n,
                          Py_ssize_t n_values, Candidate* best) noexcept nogil
