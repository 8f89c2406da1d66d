"""Histograms, reused from node to node and from tree to tree, within a budget."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from sklearn_recsys._core.allocation cimport allocate

cdef Py_ssize_t BUDGET = 256 * 2**20  # bytes


@cython.final
cdef class HistogramPool:
    def __init__(self, Py_ssize_t histogram_size, Py_ssize_t max_nodes):
        self.n_bytes = histogram_size * sizeof(Sums)
        self.capacity = 3 + min(max_nodes, BUDGET // self.n_bytes)
        self.made = <Sums**>allocate(2 * self.capacity * sizeof(Sums*))
        self.spare = self.made + self.capacity

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_made):
            free(self.made[i])
        free(self.made)

    cdef Sums* borrow(self) except NULL nogil:
        if self.n_lent == self.n_made:
            with gil:
                self.made[self.n_made] = self.spare[self.n_made] = <Sums*>allocate(self.n_bytes)
            self.n_made += 1
        self.n_lent += 1
        return self.spare[self.n_lent - 1]

    cdef void give_back(self, Sums* histogram) noexcept nogil:
        self.n_lent -= 1
        self.spare[self.n_lent] = histogram

    cdef void recall_all(self) noexcept nogil:
        self.n_lent = 0
        memcpy(self.spare, self.made, self.n_made * sizeof(Sums*))

    cdef bint is_low(self) noexcept nogil:
        """Whether a waiting leaf must give up its histogram, to leave two for the next split."""
        return self.n_lent > self.capacity - 2
