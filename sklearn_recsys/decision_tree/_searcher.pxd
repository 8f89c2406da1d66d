cimport cython
from libc.stdint cimport int64_t, uint64_t

from sklearn_recsys.decision_tree._sample cimport Entry
from sklearn_recsys.decision_tree._scanner cimport Candidate
from sklearn_recsys.tree._bins cimport Bins


cdef struct Job:
    # A node to search, and the answer. Its gain is per unit of the node's weight.
    const Entry* entries
    Py_ssize_t size
    const double* sums
    double weight
    double impurity
    double lowest, highest  # of a prediction
    uint64_t key  # from which it draws its features
    Py_ssize_t n_drawn
    Candidate best


@cython.final
cdef class Searcher:
    cdef Bins bins
    cdef list workers
    cdef void** by_thread
    cdef int n_threads
    cdef double steps_per_row
    cdef const int64_t[::1] steps_before
    cdef Candidate* candidates

    cdef int search(self, Job* jobs, Py_ssize_t n_jobs, Py_ssize_t max_branches) except -1
    cdef int share_out(self, Job* job, Py_ssize_t max_branches) except -1
    cdef list set_of(self, const Job* job)
