"""NDCG, and LambdaMART's derivatives of it (Burges 2010), query by query."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.math cimport fabs, log2
from libc.stdint cimport int64_t

from sklearn_recsys._core.simd cimport vector_exp
from sklearn_recsys.tree._sorting cimport Item, sort_items

import numpy as np

cdef enum:
    MIN_ROWS_FOR_THREADS = 2000


@cython.final
cdef class Queries:
    """`order` lists the rows query by query, and `starts` tells where each query begins in it."""

    cdef const int64_t[::1] order, starts
    cdef const double[::1] gains, discounts
    cdef int64_t[:, :, ::1] items
    cdef int n_threads

    def __init__(self, order, starts, gains, int n_threads):
        longest = np.diff(starts).max()
        self.order, self.starts, self.gains = order, starts, gains
        self.discounts = 1 / np.log2(np.arange(longest) + 2)
        self.n_threads = n_threads if len(order) >= MIN_ROWS_FOR_THREADS else 1
        self.items = np.empty((self.n_threads, 2 * longest, 2), np.int64)

    cdef Item* ranked(self, Py_ssize_t query, const double* scores, int thread) noexcept nogil:
        """The query's rows, best first. A key is minus the score."""
        cdef Item* items = <Item*>&self.items[thread, 0, 0]
        cdef Py_ssize_t i, start = self.starts[query], n = self.starts[query + 1] - start
        for i in range(n):
            items[i] = Item(-scores[self.order[start + i]], self.order[start + i])
        sort_items(items, n, items + n)
        return items

    cdef double dcg_of(self, const Item* items, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
        """Tied rows share their places, so the order of the rows earns nothing."""
        cdef Py_ssize_t first = 0, i = 0
        cdef double total = 0, gain, discount
        while first < min(n, k):
            gain = discount = 0
            while i == first or (i < n and items[i].key == items[first].key):
                gain += self.gains[items[i].id]
                discount += self.discounts[i] if i < k else 0
                i += 1
            total += gain / (i - first) * discount
            first = i
        return total

    def dcg(self, const double[::1] scores, Py_ssize_t k):
        """Each query's discounted gain over its first `k` places."""
        cdef Py_ssize_t query
        cdef double[::1] totals = np.empty(self.starts.shape[0] - 1)
        for query in prange(totals.shape[0], num_threads=self.n_threads, nogil=True,
                            schedule="guided"):
            totals[query] = self.dcg_of(self.ranked(query, &scores[0], threadid()),
                                        self.starts[query + 1] - self.starts[query], k)
        return np.asarray(totals)

    cdef void pull(self, const Item* items, Py_ssize_t n, Py_ssize_t depth, double ideal,
                   double[:, ::1] pairs) noexcept nogil:
        cdef Py_ssize_t i, j, better, worse
        cdef double difference, lead, stake, wrong, total = 0, scale
        cdef bint has_order = items[0].key != items[n - 1].key
        for i in range(n):
            pairs[items[i].id, 0] = pairs[items[i].id, 1] = 0
        for i in range(min(n, depth)):
            for j in range(i + 1, n):
                better, worse, lead = items[i].id, items[j].id, items[j].key - items[i].key
                difference = self.gains[better] - self.gains[worse]
                if difference == 0:
                    continue
                if difference < 0:
                    better, worse, lead = worse, better, -lead
                stake = fabs(difference) * (self.discounts[i] - self.discounts[j]) / ideal
                if has_order:  # a close pair is the likelier to swap
                    stake /= 0.01 + fabs(lead)
                wrong = 1 / (1 + vector_exp(min(lead, 700.0)))
                pairs[better, 0] -= stake * wrong
                pairs[worse, 0] += stake * wrong
                pairs[better, 1] += stake * wrong * (1 - wrong)
                pairs[worse, 1] += stake * wrong * (1 - wrong)
                total += 2 * stake * wrong
        # A query with many pairs counts only logarithmically more.
        scale = log2(1 + total) / total if total > 0 else 0
        for i in range(n):
            pairs[items[i].id, 0] *= scale
            pairs[items[i].id, 1] *= scale

    def derivatives(self, const double[::1] scores, Py_ssize_t depth, const double[::1] ideal,
                    double[:, ::1] pairs):
        """From the pairs with a row in the first `depth` places. `ideal` is the best DCG there."""
        cdef Py_ssize_t query
        for query in prange(ideal.shape[0], num_threads=self.n_threads, nogil=True,
                            schedule="guided"):
            self.pull(self.ranked(query, &scores[0], threadid()),
                      self.starts[query + 1] - self.starts[query], depth, ideal[query], pairs)
