"""The regression criteria that follow single rows: Poisson, absolute error, and several targets.

A node's impurity is the mean over the targets, as in scikit-learn. For the absolute error, a side's
median and its distances from that are read off a Fenwick tree, so a cut costs log n.
"""

cimport cython
from libc.math cimport fabs, log, log1p
from libc.string cimport memset

from sklearn_recsys.decision_tree._node cimport ABSOLUTE_ERROR, POISSON
from sklearn_recsys.tree._sorting cimport Item, sort_items

import numpy as np

cdef enum:
    PADDING = 16  # keeps the threads' small arrays off each other's cache lines

# Where the weight splits evenly, the median is the mean of the values on either side.
cdef double UNDER_HALF = 0.5 - 1e-10, OVER_HALF = 0.5 + 1e-10


cdef inline void add_at(double* tree, Py_ssize_t size, Py_ssize_t rank, double weight,
                        double deviation) noexcept nogil:
    while rank < size:
        tree[2 * rank] += weight
        tree[2 * rank + 1] += weight * deviation
        rank |= rank + 1


cdef double value_past(const Entry* entries, const Item* items, Py_ssize_t size,
                       double weight) noexcept nogil:
    """The first of the sorted values at which the running weight reaches `weight`."""
    cdef Py_ssize_t i = 0
    while i < size - 1 and entries[items[i].id].weight < weight:
        weight -= entries[items[i].id].weight
        i += 1
    return items[i].key


@cython.final
cdef class Amounts:
    """`targets` has a row for each row of X. A position counts the entries of the node at hand."""

    def __init__(self, int criterion, targets):
        self.criterion, self.targets, self.n_targets = criterion, targets, targets.shape[1]
        self.totals, self.left = np.empty((2, self.n_targets + PADDING))
        if criterion == ABSOLUTE_ERROR:
            shape = targets.shape[::-1]
            self.items = np.empty((2 * len(targets), 2))
            self.ranks, self.ordered = np.empty(shape, np.uint32), np.empty(shape)
            self.all_sums, self.left_sums = np.empty((2, *shape, 2))

    cdef void sort(self, const Entry* entries, Py_ssize_t size, Py_ssize_t k) noexcept nogil:
        cdef Item* items = <Item*>&self.items[0, 0]
        cdef Py_ssize_t i
        for i in range(size):
            items[i] = Item(self.targets[entries[i].row, k], i)
        sort_items(items, size, items + size)

    cdef double describe(self, const Entry* entries, Py_ssize_t size, double weight,
                         double* values) noexcept nogil:
        """Write the mean or median of each target, and return the impurity."""
        cdef Py_ssize_t i, k, _
        cdef double y, value, step, loss, impurity = 0
        for k in range(self.n_targets):
            value = 0
            if self.criterion == ABSOLUTE_ERROR:
                self.sort(entries, size, k)
                value += value_past(entries, <Item*>&self.items[0, 0], size, UNDER_HALF * weight)
                value += value_past(entries, <Item*>&self.items[0, 0], size, OVER_HALF * weight)
                value /= 2
            else:
                for _ in range(2):  # the second pass takes out the rounding
                    step = 0
                    for i in range(size):
                        y = self.targets[entries[i].row, k]
                        step += entries[i].weight / weight * (y - value)
                    value += step
            for i in range(size):
                y = self.targets[entries[i].row, k]
                if self.criterion == POISSON:
                    loss = max(y * log(y / value) - (y - value), 0) if y and value else value
                else:
                    loss = fabs(y - value) if self.criterion == ABSOLUTE_ERROR else (y - value) ** 2
                impurity += entries[i].weight / weight * loss
            values[k] = value
        return impurity / self.n_targets

    cdef void start(self, const Entry* entries, Py_ssize_t size, const double* values,
                    double scale, double risk) noexcept nogil:
        """Weights count times `scale`. `risk` is the impurity times the weight."""
        cdef const Item* items
        cdef Py_ssize_t i, k
        self.entries, self.size, self.values, self.risk = entries, size, values, risk
        self.top_step = 1
        while 2 * self.top_step <= size:
            self.top_step *= 2
        for k in range(self.n_targets):
            self.totals[k] = 0
            for i in range(size):
                self.totals[k] += entries[i].weight * scale * self.deviation(i, k)
            if self.criterion != ABSOLUTE_ERROR:
                continue
            self.sort(entries, size, k)
            items = <Item*>&self.items[0, 0]
            memset(&self.all_sums[k, 0, 0], 0, size * sizeof(Sum))
            for i in range(size):
                self.ranks[k, items[i].id], self.ordered[k, i] = i, items[i].key - values[k]
                add_at(&self.all_sums[k, 0, 0], size, i, entries[items[i].id].weight * scale,
                       self.ordered[k, i])

    cdef void all_right(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_targets):
            self.left[k] = 0
            if self.criterion == ABSOLUTE_ERROR:
                memset(&self.left_sums[k, 0, 0], 0, self.size * sizeof(Sum))

    cdef double deviation(self, Py_ssize_t position, Py_ssize_t k) noexcept nogil:
        return self.targets[self.entries[position].row, k] - self.values[k]

    cdef void move(self, Py_ssize_t position, double weight) noexcept nogil:
        """To the left."""
        cdef Py_ssize_t k
        cdef double deviation
        for k in range(self.n_targets):
            deviation = self.deviation(position, k)
            self.left[k] += weight * deviation
            if self.criterion == ABSOLUTE_ERROR:
                add_at(&self.left_sums[k, 0, 0], self.size, self.ranks[k, position], weight,
                       deviation)

    cdef double gain(self, double left, double right) noexcept nogil:
        """For sides of these weights. -1 if a Poisson mean would be 0."""
        cdef Py_ssize_t k, is_right
        cdef double weight, deviation, median, expected, gain = 0
        cdef Sum below
        for k in range(self.n_targets):
            for is_right in range(2):
                weight = right if is_right else left
                deviation = self.totals[k] - self.left[k] if is_right else self.left[k]
                if self.criterion == ABSOLUTE_ERROR:
                    median = self.descend(k, is_right, weight / 2, &below)
                    gain -= deviation - 2 * below.deviation - median * (weight - 2 * below.weight)
                elif self.criterion == POISSON:
                    expected = weight * self.values[k]
                    if expected + deviation <= 1e-11 * (left + right) * self.values[k]:
                        return -1
                    gain += (expected + deviation) * log1p(deviation / expected) - deviation
                else:
                    gain += deviation * (deviation / weight)
        return max(gain / self.n_targets + self.risk * (self.criterion == ABSOLUTE_ERROR), 0)

    cdef double value(self, bint is_right, double weight) noexcept nogil:
        """What a side of this weight would predict for the first target."""
        cdef Sum below
        if self.criterion == ABSOLUTE_ERROR:
            return self.values[0] + (
                self.descend(0, is_right, UNDER_HALF * weight, &below)
                + self.descend(0, is_right, OVER_HALF * weight, &below)
            ) / 2
        cdef double deviation = self.totals[0] - self.left[0] if is_right else self.left[0]
        return self.values[0] + deviation / weight

    cdef double descend(self, Py_ssize_t k, bint is_right, double weight,
                        Sum* below) noexcept nogil:
        """The deviation at which a side's running weight reaches `weight`, and the sums before."""
        cdef const Sum* whole = <Sum*>&self.all_sums[k, 0, 0]
        cdef const Sum* left = <Sum*>&self.left_sums[k, 0, 0]
        cdef Py_ssize_t at, rank = 0, step = self.top_step
        cdef Sum part, total = Sum(0, 0)
        while step:
            at = rank + step - 1
            if at < self.size - 1:
                part = left[at]
                if is_right:
                    part = Sum(whole[at].weight - part.weight, whole[at].deviation - part.deviation)
                if total.weight + part.weight < weight:
                    total = Sum(total.weight + part.weight, total.deviation + part.deviation)
                    rank += step
            step >>= 1
        below[0] = total
        return self.ordered[k, rank]
