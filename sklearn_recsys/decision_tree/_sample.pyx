"""The weighted rows that reach a node.

A child's rows are a stretch of its parent's. Only where C4.5 sends unknown values down every branch
does a child need a copy, which is made when its turn comes.
"""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy

from sklearn_recsys._core.allocation cimport allocate


cdef Sample with_room(Rows X, Py_ssize_t size):
    cdef Sample sample = Sample.__new__(Sample)
    sample.X, sample.size = X, size
    sample.entries = <Entry*>allocate(size * sizeof(Entry))
    return sample


def sample_of(Rows X, const double[::1] targets, const double[::1] weights):
    """All rows of X. `weights` may be None."""
    cdef Sample sample = with_room(X, X.n_rows)
    cdef Py_ssize_t row
    for row in range(X.n_rows):
        sample.entries[row] = Entry(1 if weights is None else weights[row], targets[row], row)
    return sample


@cython.final
@cython.no_gc
cdef class Sample:
    def __dealloc__(self):
        if self.owner is None:
            free(self.entries)

    cdef Sample part(self, Py_ssize_t start, Py_ssize_t stop):
        cdef Sample part = Sample.__new__(Sample)
        part.X, part.entries, part.size = self.X, self.entries + start, stop - start
        part.owner = self if self.owner is None else self.owner
        return part

    cdef Sample without(self, Sample part):
        cdef Sample rest = with_room(self.X, self.size - part.size)
        cdef Py_ssize_t before = part.entries - self.entries
        memcpy(rest.entries, self.entries, before * sizeof(Entry))
        memcpy(rest.entries + before, part.entries + part.size,
               (rest.size - before) * sizeof(Entry))
        return rest

    cdef Sample merged(self):
        """With its share of the unknown rows among its entries."""
        if self.share == 0:
            return self
        cdef Sample whole = with_room(self.X, self.size + self.unknown.size)
        cdef Py_ssize_t i
        memcpy(whole.entries, self.entries, self.size * sizeof(Entry))
        for i in range(self.unknown.size):
            whole.entries[self.size + i] = self.unknown.entries[i]
            whole.entries[self.size + i].weight *= self.share
        return whole

    cdef double own_weight(self) noexcept:
        cdef double weight = 0
        cdef Py_ssize_t i
        for i in range(self.size):
            weight += self.entries[i].weight
        return weight

    cdef void add_class_weights(self, double* sums, double factor) noexcept:
        cdef Py_ssize_t i
        for i in range(self.size):
            sums[<Py_ssize_t>self.entries[i].target] += factor * self.entries[i].weight
        if self.share:
            self.unknown.add_class_weights(sums, factor * self.share)

    cdef double mean_power(self, double center, int power, double weight) noexcept:
        """The first or second powers of the targets' distances from `center`, per `weight`."""
        cdef double distance, total = 0
        cdef Py_ssize_t i
        for i in range(self.size):
            distance = self.entries[i].target - center
            total += self.entries[i].weight / weight * distance * (distance if power == 2 else 1)
        return total
