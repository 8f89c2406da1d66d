"""Finds the best split of each of some nodes.

A node's rows are tallied by bin, one feature at a time: in a histogram if that is smaller than the
node, and otherwise by a radix sort. Threads share out the features of a large node, and take small
nodes whole. Each feature is scored alone and the choice is made in order, so they change no bit.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport int8_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memmove, memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.simd cimport prefetch
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.decision_tree._amounts cimport Amounts
from sklearn_recsys.decision_tree._draft cimport Draft
from sklearn_recsys.decision_tree._node cimport ENTROPY, SQUARED_ERROR
from sklearn_recsys.decision_tree._scanner cimport Scanner, Tally
from sklearn_recsys.tree._bins cimport Feature
from sklearn_recsys.tree._draws cimport keep_some
from sklearn_recsys.tree._keys cimport key_of, position_of, sort_keys, value_of

import numpy as np
from scipy.special import xlogy

from sklearn_recsys.tree._rules import directions_by_feature

cdef enum:
    MIN_STEPS_FOR_THREADS = 10_000
    MIN_STEPS_TO_SHARE_OUT = 100_000
    STEPS_PER_TASK = 1 << 22
    INFORMATION_TABLE = 1 << 18
    LOOKAHEAD = 48  # rows

ctypedef fused bin_t:
    uint8_t
    uint32_t


@cython.final
cdef class Worker:
    """One thread's room."""

    cdef Bins bins
    cdef Scanner scanner
    cdef double many_values
    cdef uint64_t[::1] keys
    cdef const int8_t[::1] directions
    cdef uint8_t[::1] is_drawn, is_stored  # by feature, and by position
    cdef Tally* tallies
    cdef Candidate* candidates
    cdef const Job* job
    cdef double mean, drift  # the drift is what rounding has left of the distances from the mean

    def __init__(self, Bins bins, Scanner scanner, double many_values, directions):
        self.directions, self.is_drawn = directions, np.empty(len(directions), np.uint8)
        self.is_stored = np.zeros(bins.n_rows * scanner.follows_rows, np.uint8)
        self.bins, self.scanner, self.many_values = bins, scanner, many_values
        self.keys = np.empty(2 * (len(bins.row_cells) if bins.is_sparse else bins.n_rows) + 1, "u8")
        self.tallies = <Tally*>allocate((bins.n_rows + len(scanner.labels)) * sizeof(Tally))
        self.candidates = <Candidate*>allocate(len(bins.features) * sizeof(Candidate))

    def __dealloc__(self):
        free(self.tallies)
        free(self.candidates)

    cdef void start(self, const Job* job) noexcept nogil:
        cdef Py_ssize_t i
        cdef double drift = 0
        self.job, self.mean = job, job.sums[0]
        self.scanner.start_node(job.sums, job.weight, job.impurity)
        self.scanner.lowest, self.scanner.highest = job.lowest, job.highest
        if self.scanner.follows_rows:
            self.scanner.amounts.start(job.entries, job.size, job.sums, self.scanner.scale,
                                       job.impurity * self.scanner.weight)
        elif self.scanner.criterion == SQUARED_ERROR:
            for i in range(job.size):
                drift += job.entries[i].weight * (job.entries[i].target - self.mean)
            self.drift = drift / job.weight

    cdef inline Tally tally_of(self, Py_ssize_t position, uint32_t bin) noexcept nogil:
        cdef const Entry* entry = &self.job.entries[position]
        cdef double weight = entry.weight * self.scanner.scale
        if self.scanner.follows_rows:
            return Tally(bin, position, weight, 0)
        if self.scanner.criterion == SQUARED_ERROR:
            return Tally(bin, 0, weight, weight * (entry.target - self.mean - self.drift))
        return Tally(bin, self.scanner.labels[<Py_ssize_t>entry.target], weight, 0)

    cdef Py_ssize_t tally_column(self, const bin_t* bins, Py_ssize_t n_bins) noexcept nogil:
        cdef Py_ssize_t i, n = 0, size = self.job.size, n_labels = self.scanner.n_labels
        cdef uint64_t* keys = &self.keys[0]
        cdef Tally* cell
        cdef Tally tally
        if n_bins * n_labels > size or self.scanner.follows_rows:
            for i in range(size):
                prefetch(&bins[self.job.entries[min(i + LOOKAHEAD, size - 1)].row])
                keys[i] = key_of(bins[self.job.entries[i].row], i)
            keys = sort_keys(keys, size, n_bins - 1)
            for i in range(size):
                prefetch(&self.job.entries[position_of(keys[min(i + LOOKAHEAD, size - 1)])])
                self.tallies[i] = self.tally_of(position_of(keys[i]), value_of(keys[i]))
            return size
        memset(self.tallies, 0, n_bins * n_labels * sizeof(Tally))
        for i in range(size):
            tally = self.tally_of(i, bins[self.job.entries[i].row])
            cell = &self.tallies[tally.bin * n_labels + tally.label]
            cell.bin, cell.label = tally.bin, tally.label
            cell.weight += tally.weight
            cell.deviation += tally.deviation
        for i in range(n_bins * n_labels):
            self.tallies[n] = self.tallies[i]
            n += self.tallies[i].weight > 0
        return n

    cdef Candidate try_dense(self, const Feature* feature) noexcept nogil:
        cdef Py_ssize_t n, n_bins = feature.n_values + feature.has_missing
        if feature.offset < 0:
            n = self.tally_column(&self.bins.wide[feature.slot, 0], n_bins)
        else:
            n = self.tally_column(&self.bins.narrow[feature.slot, 0], n_bins)
        return self.scanner.scan(feature, self.tallies, n)

    cdef Candidate try_sparse(self, const Feature* feature, const uint64_t* keys, Py_ssize_t n,
                              uint32_t first_cell) noexcept nogil:
        """The keys count cells from `first_cell`. The bin of zero holds what they do not."""
        cdef Py_ssize_t i, n_below = 0, n_zeros = self.scanner.n_labels * (n < self.job.size)
        cdef uint32_t shift = first_cell - feature.offset, zero = feature.zero_bin
        cdef Tally tally
        while n_below < n and <uint32_t>(value_of(keys[n_below]) + shift) < zero:
            n_below += 1
        cdef Tally* zeros = self.tallies + n_below
        if self.scanner.follows_rows:
            n_zeros = self.tally_zeros(keys, n, zero, zeros)
        else:
            for i in range(n_zeros):
                zeros[i] = Tally(zero, i, self.scanner.totals[i], 0)
        for i in range(n):
            tally = self.tally_of(position_of(keys[i]), value_of(keys[i]) + shift + (i >= n_below))
            self.tallies[i + n_zeros * (i >= n_below)] = tally
            if n_zeros and not self.scanner.follows_rows:
                zeros[tally.label].weight -= tally.weight
                zeros[tally.label].deviation -= tally.deviation
        return self.scanner.scan(feature, self.tallies, n + n_zeros)

    cdef Py_ssize_t tally_zeros(self, const uint64_t* keys, Py_ssize_t n, uint32_t bin,
                                Tally* zeros) noexcept nogil:
        """Give each row that has no key a tally of its own, and count them."""
        cdef Py_ssize_t i, n_zeros = 0
        for i in range(n):
            self.is_stored[position_of(keys[i])] = True
        for i in range(self.job.size):
            if not self.is_stored[i]:
                zeros[n_zeros] = self.tally_of(i, bin)
                n_zeros += 1
            self.is_stored[i] = False
        return n_zeros

    cdef Py_ssize_t list_cells(self, uint32_t first_cell, uint32_t last_cell) noexcept nogil:
        """Make a key of each of the node's sparse entries in a range, and count them."""
        cdef const uint32_t* cells = <uint32_t*>address_of(self.bins.row_cells)
        cdef Py_ssize_t i, row, at, end, middle, n = 0
        for i in range(self.job.size):
            row = self.job.entries[i].row
            at, end = self.bins.row_starts[row], self.bins.row_starts[row + 1]
            while at < end and cells[at] < first_cell:
                middle = (at + end) // 2
                at, end = (middle + 1, end) if cells[middle] < first_cell else (at, middle)
            while at < self.bins.row_starts[row + 1] and cells[at] <= last_cell:
                self.keys[n] = key_of(cells[at] - first_cell, i)
                n, at = n + 1, at + 1
        return n

    cdef Py_ssize_t try_features(self, const Job* job, Py_ssize_t first, Py_ssize_t stop,
                                 Candidate* found) noexcept nogil:
        """Write the candidates of those features that have one, and count them."""
        cdef const Feature* features = &self.bins.features[0]
        cdef Py_ssize_t j = first, start, end = 0, n_keys, half, size, n = 0
        cdef uint32_t first_cell, last_cell
        cdef uint64_t* keys
        if first == stop:
            return 0
        self.start(job)
        cdef bint takes_all = job.n_drawn >= self.is_drawn.shape[0]
        if not takes_all:
            self.is_drawn[:] = True
            keep_some(&self.is_drawn[0], self.is_drawn.shape[0], job.n_drawn, job.key)
        if not self.bins.is_sparse:
            for j in range(first, stop):
                if not (takes_all or self.is_drawn[j]):
                    continue
                self.scanner.direction = self.directions[j]
                found[n] = self.try_dense(&features[j])
                found[n].feature = j
                n += found[n].gain >= 0
            return n
        first_cell, last_cell = features[first].offset, last_cell_of(&features[stop - 1])
        n_keys = self.list_cells(first_cell, last_cell)
        keys = sort_keys(&self.keys[0], n_keys, last_cell - first_cell)
        while end < n_keys:
            start, size = end, stop - j
            while size > 1 and last_cell_of(&features[j]) < first_cell + value_of(keys[start]):
                half = size // 2
                j += half * (features[j + half].offset <= first_cell + value_of(keys[start]))
                size -= half
            while end < n_keys and first_cell + value_of(keys[end]) <= last_cell_of(&features[j]):
                end += 1
            if takes_all or self.is_drawn[j]:
                self.scanner.direction = self.directions[j]
                found[n] = self.try_sparse(&features[j], keys + start, end - start, first_cell)
                found[n].feature = j
                n += found[n].gain >= 0
            j += 1
        return n

    cdef Candidate choose(self, const Candidate* found, Py_ssize_t n,
                          Py_ssize_t max_branches) noexcept nogil:
        """The highest gain. C4.5 takes the highest gain ratio among gains that reach the mean."""
        cdef Candidate best = Candidate(-1, 0, -1, 0, 0, 0, 0)
        cdef const Feature* feature
        cdef Py_ssize_t i, n_counted = 0
        cdef double score, to_beat = -1, least = 0, tolerance = self.scanner.tolerance
        if self.scanner.is_c45:
            for i in range(n):
                feature = &self.bins.features[found[i].feature]
                if found[i].n_branches <= max_branches and not (
                    feature.is_categorical and feature.n_values >= self.many_values
                ):
                    least += found[i].gain
                    n_counted += 1
            if n_counted == 0:
                return best
            least = max(least / n_counted - 1e-3 * self.scanner.weight, tolerance)
            to_beat = tolerance = tolerance / self.scanner.weight
        for i in range(n):
            score = found[i].gain
            if self.scanner.is_c45:
                score /= found[i].split_information
            if score > to_beat and found[i].gain >= least and found[i].n_branches <= max_branches:
                best, to_beat = found[i], score + tolerance
        best.gain /= self.scanner.weight
        return best

    cdef void search(self, Job* job, Py_ssize_t max_branches) noexcept nogil:
        cdef Py_ssize_t n = self.try_features(job, 0, self.bins.features.shape[0], self.candidates)
        job.best = self.choose(self.candidates, n, max_branches)


cdef inline uint32_t last_cell_of(const Feature* feature) noexcept nogil:
    return feature.offset + feature.n_values + feature.has_missing - 2  # zero has no cell


@cython.final
cdef class Searcher:
    """C4.5's mean gain leaves out categorical features with `many_values` or more."""

    def __init__(self, Bins bins, Draft draft, rules, Py_ssize_t n_classes, double many_values,
                 int n_threads):
        features = np.asarray(bins.features)
        counts = np.arange(min(bins.n_rows + 1, INFORMATION_TABLE) * (draft.criterion == ENTROPY))
        informations = xlogy(counts, counts) / np.log(2)
        most_groups = (features["n_values"] * features["is_categorical"]).max(initial=0) + 1
        self.bins, self.n_threads, self.workers = bins, n_threads, []
        self.by_thread = <void**>allocate(n_threads * sizeof(void*))
        directions, amounts = directions_by_feature(rules.directions, features), None
        for thread in range(n_threads):
            if draft.amounts is not None:
                amounts = Amounts(draft.criterion, np.asarray(draft.amounts.targets))
            scanner = Scanner(
                rules, draft.criterion, draft.n_sums, n_classes, most_groups, informations, amounts
            )
            self.workers.append(Worker(bins, scanner, many_values, directions))
            self.by_thread[thread] = <void*>self.workers[thread]
        self.candidates = <Candidate*>allocate(len(features) * sizeof(Candidate))
        if bins.is_sparse:
            steps = np.diff(bins.column_starts)[features["slot"]] + draft.n_sums
        else:
            steps = np.full(len(features), bins.n_rows)
        self.steps_before = np.append(0, np.cumsum(steps, dtype=np.int64))
        self.steps_per_row = 1 + steps.sum() / bins.n_rows

    def __dealloc__(self):
        free(self.by_thread)
        free(self.candidates)

    cdef int search(self, Job* jobs, Py_ssize_t n_jobs, Py_ssize_t max_branches) except -1:
        cdef Py_ssize_t i, n_rows = 0, large = <Py_ssize_t>(
            MIN_STEPS_TO_SHARE_OUT / self.steps_per_row
        )
        for i in range(n_jobs):
            if jobs[i].size > large:
                self.share_out(&jobs[i], max_branches)
            else:
                n_rows += jobs[i].size
        cdef bint pays = n_jobs > 1 and n_rows * self.steps_per_row >= MIN_STEPS_FOR_THREADS
        for i in prange(n_jobs, num_threads=self.n_threads, nogil=True, schedule="dynamic",
                        use_threads_if=pays):
            if jobs[i].size <= large:
                (<Worker>self.by_thread[threadid()]).search(&jobs[i], max_branches)
        return 0

    cdef int share_out(self, Job* job, Py_ssize_t max_branches) except -1:
        """Search a node in tasks of about equal cost, with a turn for Ctrl-C between them."""
        cdef Py_ssize_t task, wave, n = 0, n_threads = self.n_threads
        cdef Py_ssize_t n_waves = 1 + <Py_ssize_t>(
            job.size * self.steps_per_row / (STEPS_PER_TASK * n_threads)
        )
        n_features = len(self.steps_before) - 1
        shares = np.arange(n_waves * n_threads) / (n_waves * n_threads)
        cdef Py_ssize_t[::1] firsts = np.append(
            np.searchsorted(self.steps_before, shares * self.steps_before[n_features]), n_features
        )
        cdef Py_ssize_t[::1] counts = np.empty(n_waves * n_threads, np.intp)
        for wave in range(n_waves):
            for task in prange(wave * n_threads, (wave + 1) * n_threads, num_threads=n_threads,
                               nogil=True):
                counts[task] = (<Worker>self.by_thread[threadid()]).try_features(
                    job, firsts[task], firsts[task + 1], self.candidates + firsts[task]
                )
            PyErr_CheckSignals()
        for task in range(n_waves * n_threads):
            memmove(self.candidates + n, self.candidates + firsts[task],
                    counts[task] * sizeof(Candidate))
            n += counts[task]
        cdef Worker worker = self.workers[0]
        worker.start(job)
        job.best = worker.choose(self.candidates, n, max_branches)
        return 0

    cdef list set_of(self, const Job* job):
        """The codes that the chosen split by sets does not send where missing values go."""
        cdef Worker worker = self.workers[0]
        cdef Scanner scanner = worker.scanner
        cdef Py_ssize_t group
        worker.start(job)
        scanner.direction = 0
        worker.try_dense(&self.bins.features[job.best.feature])
        codes = []
        for group in range(scanner.n_groups):
            if scanner.goes_left[group] == job.best.missing_branch:
                codes.append(worker.tallies[scanner.group_starts[group]].bin)
        return codes
