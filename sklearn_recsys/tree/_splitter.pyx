"""Finds the best split of a node. Ties go to the lowest feature, then to the lowest bin."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, uint32_t
from libc.stdlib cimport free

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._gain cimport (
    SIDES_AT_ONCE, any_side_may_beat, cut_may_beat, scan, to_beat
)
from sklearn_recsys.tree._histogram cimport MOST_NODES
from sklearn_recsys.tree._sorting cimport keep_extremes, sort_items
from sklearn_recsys.tree._sums cimport minus

import numpy as np

cdef enum:
    BINS_PER_GROUP = 1024
    RUNS_PER_THREAD = 16  # of groups
    MIN_BINS_FOR_THREADS = 1500
    FEW_CATEGORIES = 16  # the best of their sets does not overfit


cdef inline bint has_many_categories(const Feature* feature) noexcept nogil:
    return feature.is_categorical and feature.n_values > FEW_CATEGORIES


cdef inline float smoothed_lead(Sums sums, Sums total, double smoothing) noexcept nogil:
    """How far a category's value is above its node's, shrunk toward 0."""
    cdef double expected = <double>total.gradient / total.hessian * sums.hessian
    return <float>((expected - sums.gradient) / (sums.hessian + smoothing))


@cython.final
cdef class Splitter:
    """`directions` holds each feature's monotonic constraint."""

    def __init__(self, HistogramBuilder builder, directions):
        self.bins = builder.bins
        self.builder = builder
        self.directions = directions
        # Threads take groups of features that do not depend on their number, so ties do not either.
        sizes = np.asarray(self.bins.features)["n_values"]
        groups = (np.cumsum(sizes) - sizes) // BINS_PER_GROUP
        self.group_starts = np.append(np.unique(groups, return_index=True)[1], len(sizes))
        self.group_splits = <Split*>allocate(MOST_NODES * len(self.group_starts) * sizeof(Split))
        offsets = np.asarray(self.bins.features)["offset"]
        self.n_without_cells = np.count_nonzero(np.asarray(builder.offsets) < 0)
        self.first_cells = np.append(offsets, self.bins.histogram_size).astype(np.uint32)
        n_threads, n_bins = builder.partition.n_threads, self.bins.most_bins + 8
        self.sums, self.ordered = np.empty((2, n_threads, n_bins, 2), np.int64)
        self.items = np.empty((n_threads, 2 * n_bins, 2), np.int64)
        self.entry_bins = np.empty((n_threads, n_bins), np.uint32)

    def __dealloc__(self):
        free(self.group_splits)

    cdef Py_ssize_t offset_of(self, const Feature* feature) noexcept nogil:
        return self.builder.offsets[feature - &self.bins.features[0]]

    cdef bint is_listed(self, const Search* search, const Feature* feature) noexcept nogil:
        return search.histogram == NULL or self.offset_of(feature) < 0

    cdef Py_ssize_t list_entries(self, const Search* search, const Feature* feature, int thread,
                                 const Sums** entries) noexcept nogil:
        """Point at a feature's sums and count them. A listed feature's bins go to `entry_bins`."""
        cdef Py_ssize_t i, n = feature.n_values + feature.has_missing
        cdef Sums* sums = <Sums*>&self.sums[thread, 0, 0]
        cdef Sums rest = search.total
        entries[0] = sums
        if self.is_listed(search, feature):
            return self.builder.list_bins(search.node, feature, thread, sums,
                                          &self.entry_bins[thread, 0])
        cdef const Sums* cells = search.histogram + self.offset_of(feature)
        if not self.bins.is_sparse:
            entries[0] = cells
            return n
        for i in range(n - 1):
            sums[i + (i >= feature.zero_bin)] = cells[i]
            rest = minus(rest, cells[i])
        sums[feature.zero_bin] = rest
        return n if search.total.hessian - rest.hessian >= self.penalty.min_hessian else 0

    cdef Py_ssize_t order_categories(self, const Search* search, const Feature* feature,
                                     int thread) noexcept nogil:
        """Sort the categories by the value that each would get alone: the best set is a prefix.

        Their sums go to `ordered` and their bins to `items`. Missing values are one more category.
        """
        cdef const Sums* entries
        cdef Item* items = <Item*>&self.items[thread, 0, 0]
        cdef Sums* ordered = <Sums*>&self.ordered[thread, 0, 0]
        cdef const uint32_t* bins = (
            &self.entry_bins[thread, 0] if self.is_listed(search, feature) else NULL
        )
        cdef Py_ssize_t i, n = 0, n_entries = self.list_entries(search, feature, thread, &entries)
        cdef Sums rest = search.total
        if has_many_categories(feature):
            if n_entries and (bins[n_entries - 1] if bins else n_entries - 1) == feature.n_values:
                n_entries -= 1
            n = self.keep_telling(search, entries, n_entries, items, &rest)
        else:
            for i in range(n_entries):
                if entries[i].hessian:  # in single precision, so that near-ties keep their order
                    items[n] = Item(
                        <float>(-entries[i].gradient / (entries[i].hessian + self.penalty.l2)), i
                    )
                    n += 1
        sort_items(items, n, items + n)
        for i in range(n):
            if items[i].id == n_entries:
                ordered[i], items[i].id = rest, feature.n_values
            else:
                ordered[i] = entries[items[i].id]
                items[i].id = bins[items[i].id] if bins else items[i].id
        return n

    cdef Py_ssize_t keep_telling(self, const Search* search, const Sums* entries, Py_ssize_t n,
                                 Item* items, Sums* rest) noexcept nogil:
        """List the categories that stand out, take them from `rest`, and list that as entry `n`.

        Of many rare categories, some set would always fit the noise.
        """
        cdef const SetRules* rules = &self.set_rules
        cdef Py_ssize_t i, n_kept = 0, most = rules.most_categories
        for i in range(n):
            if entries[i].hessian > rules.min_hessian:
                items[n_kept] = Item(smoothed_lead(entries[i], search.total, rules.smoothing), i)
                n_kept += 1
        if n_kept > 2 * most:
            keep_extremes(items, n_kept, most)
            n_kept = 2 * most
        for i in range(n_kept):
            rest[0] = minus(rest[0], entries[items[i].id])
        items[n_kept] = Item(smoothed_lead(rest[0], search.total, rules.smoothing + 1), n)
        return n_kept + (rest.hessian > 0)

    cdef void try_feature(self, const Search* search, Py_ssize_t index, int thread,
                          Split* best) noexcept nogil:
        cdef const Feature* feature = &self.bins.features[index]
        cdef const uint32_t* bins = (
            &self.entry_bins[thread, 0] if self.is_listed(search, feature) else NULL
        )
        cdef const Sums* entries = <Sums*>&self.ordered[thread, 0, 0]
        cdef Sums missing = Sums(0, 0)
        cdef Py_ssize_t n, following
        cdef Penalty penalty = self.penalty
        if has_many_categories(feature):
            penalty.l2 += self.set_rules.smoothing
        if feature.is_categorical:
            n = self.order_categories(search, feature, thread)
        else:
            n = self.list_entries(search, feature, thread, &entries)
            if n and (bins[n - 1] if bins else n - 1) == feature.n_values:
                n -= 1
                missing = entries[n]
        if not scan(entries, n, missing, search.total, &penalty, search.limits,
                    self.directions[index], &best.cut):
            return
        best.feature = index
        following = best.cut.position + 1
        while following < n and entries[following].hessian == 0:
            following += 1
        best.last_left_bin = bins[best.cut.position] if bins else best.cut.position
        if following == n:  # only the missing values go right
            best.first_right_bin = feature.n_values
        else:
            best.first_right_bin = bins[following] if bins else following

    cdef Split best_of_group(self, const Search* search, Py_ssize_t group,
                             int thread) noexcept nogil:
        cdef const uint32_t* cells = <uint32_t*>address_of(self.first_cells)
        cdef const Sums* histogram = search.histogram
        cdef Sums total = search.total
        cdef Penalty penalty = self.penalty
        cdef bint is_sparse = self.bins.is_sparse
        cdef Py_ssize_t index, start = self.group_starts[group], stop
        cdef Split best
        best.feature, best.cut.score = -1, search.bar
        while start < self.group_starts[group + 1]:
            stop = min(start + SIDES_AT_ONCE, self.group_starts[group + 1])
            # A one-hot feature has one cell and one cut. Nearly all are ruled out in vectors.
            if (is_sparse and cells[stop] - cells[start] == stop - start == SIDES_AT_ONCE
                    and not any_side_may_beat(histogram + cells[start], total, penalty.l2,
                                              penalty.min_hessian, best.cut.score)):
                start = stop
            for index in range(start, stop):
                if search.allowed[index] and (
                    not is_sparse or cells[index + 1] > cells[index] + 1
                    or cut_may_beat(histogram[cells[index]], total, &penalty, best.cut.score)
                ):
                    self.try_feature(search, index, thread, &best)
            start = stop
        return best

    cdef void find(self, Search** searches, Py_ssize_t n) noexcept nogil:
        """Find the `best` split that beats the `bar`, for up to `MOST_NODES` nodes."""
        cdef Py_ssize_t i, k, n_listed, n_groups = self.group_starts.shape[0] - 1, n_bins = 0
        cdef int n_threads = self.builder.partition.n_threads
        cdef Split* best
        for k in range(n if n_threads > 1 else 0):
            n_listed = self.bins.features.shape[0]
            if searches[k].histogram != NULL:
                n_bins, n_listed = n_bins + self.builder.n_cells, self.n_without_cells
            # Listing a bin takes as long as scanning four.
            n_bins += 4 * n_listed * self.builder.partition.size(searches[k].node)
        # Sparse groups take equally long, and a thread then scans the cells that it has merged.
        cdef Py_ssize_t n_runs = 1 if self.bins.is_sparse else RUNS_PER_THREAD
        cdef Py_ssize_t run = (n * n_groups - 1) // (n_runs * n_threads) + 1
        for i in prange(n * n_groups, num_threads=n_threads, schedule="dynamic", chunksize=run,
                        use_threads_if=n * n_groups > 1 and n_bins >= MIN_BINS_FOR_THREADS):
            self.group_splits[i] = self.best_of_group(searches[i % n], i // n, threadid())
        for k in range(n):
            best = &searches[k].best
            best.feature, best.cut.score = -1, searches[k].bar
            for i in range(n_groups):
                if self.group_splits[i * n + k].cut.score > to_beat(best.cut.score):
                    best[0] = self.group_splits[i * n + k]

    cdef Py_ssize_t list_categories(self, Search* search, int32_t* categories) noexcept nogil:
        """Write, in order, the categories that do not go with the missing values; return how many.

        Every other category, seen or not, goes with them.
        """
        cdef Split* split = &search.best
        cdef const Feature* feature = &self.bins.features[split.feature]
        cdef Item* items = <Item*>&self.items[0, 0, 0]
        cdef Py_ssize_t i, n = self.order_categories(search, feature, 0)
        cdef Py_ssize_t n_left = split.cut.position + 1
        for i in range(n):
            if items[i].id == feature.n_values:
                split.cut.missing_left = i < n_left
            items[i].key = items[i].id
        if split.cut.missing_left:
            items += n_left
            n -= n_left
        else:
            n = n_left
        sort_items(items, n, items + n)
        for i in range(n):
            categories[i] = items[i].id
        return n
