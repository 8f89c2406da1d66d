"""Sums the gradients and Hessians of nodes' rows by feature and bin."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from sklearn_recsys._core.allocation cimport allocate
from sklearn_recsys._core.simd cimport lowest_set_bit
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._adding cimport (
    MOST_PACKED_ROWS, SPACING, WORDS_PER_PASS, Rows,
    add_rows, add_sparse, add_wide, combine, empty_tally,
)
from sklearn_recsys.tree._partition cimport Range
from sklearn_recsys.tree._sums cimport add_to, load_sums, unpack

import numpy as np

from .._core.memory import aligned_zeros

cdef enum:
    LEAST_TASK = 10_000  # additions
    TASKS_PER_THREAD = 8  # if all were of the smallest size
    # A node's rows are shared out only in parts that add this many times to an average cell.
    LEAST_DENSE_FILL = 16
    LEAST_SPARSE_FILL = 4
    GOOD_FILL = 32  # parts are only smaller than this if a thread would be idle
    SPARE_BYTES = 64 << 20
    SPARSE_SPAN = 4096  # cells


cdef inline Sums sums_of(RowSums rows, Py_ssize_t row) noexcept nogil:
    return unpack(rows.packed[row]) if rows.packed else rows.sums[row]


cdef inline Range overlap(Range rows, Py_ssize_t n_before, const Task* task) noexcept nogil:
    """A task's part of a range, which follows `n_before` rows of its node."""
    cdef Py_ssize_t size = rows.stop - rows.start
    return Range(rows.start + min(max(task.first_row - n_before, 0), size),
                 rows.start + min(max(task.last_row - n_before, 0), size))


@cython.final
cdef class HistogramBuilder:
    """A histogram has `size` cells. `offsets` has each feature's first, or -1 if it has none.

    Wide features of up to `most_wide_bins` get cells after the others. `spans` has the range of
    cells of each feature that is summed: the narrow ones in words of four, and then the wide ones.
    A sparse histogram is summed whole, and cut into spans of equal size, which count as its words.
    """

    def __init__(self, Partition partition, RowSums row_sums, Py_ssize_t most_wide_bins=0):
        self.bins = bins = partition.bins
        self.partition, self.row_sums, n_threads = partition, row_sums, partition.n_threads
        self.table, self.wide_slots = RowTable(bins, n_threads), np.empty(0, np.int32)
        features = np.asarray(bins.features)
        self.offsets = offsets = features["offset"].copy()
        sizes = features["n_values"].astype(np.int64) + features["has_missing"]
        self.is_narrow = offsets >= 0
        self.has_wide_cells = wide = (offsets < 0) & (sizes <= most_wide_bins)
        offsets[wide] = bins.histogram_size + np.cumsum(sizes[wide]) - sizes[wide]
        self.size = self.n_cells = size = bins.histogram_size + sizes[wide].sum()
        self.spans = self.all_spans = np.column_stack([offsets, offsets + sizes])
        if bins.is_sparse:
            starts = np.arange(0, size, SPARSE_SPAN)
            self.spans = np.column_stack([starts, np.append(starts[1:], size)])
            self.n_words = len(starts)
            self.row_size = bins.row_cells.shape[0] // max(bins.n_rows, 1) + 1

        n_spares = min(TASKS_PER_THREAD * (n_threads - 1),
                       max(SPARE_BYTES // (size * sizeof(Sums)), n_threads - 1))
        self.spares = np.empty((n_spares, size, 2), np.int64)
        self.tasks = <Task*>allocate((MOST_NODES + n_spares) * n_threads * sizeof(Task))
        n_tallied = 0 if bins.is_sparse else min(bins.narrow.shape[0] + 3, 4 * WORDS_PER_PASS)
        self.tallies = aligned_zeros((n_threads, n_tallied * SPACING * sizeof(Sums)), np.uint8)
        n_listed = 0 if bins.is_sparse else bins.most_bins
        self.listed_sums = np.zeros((n_threads, n_listed + 8, 2), np.int64)
        self.listed_marks = np.zeros((n_threads, n_listed // 64 + 16), np.uint64)

    def __dealloc__(self):
        free(self.tasks)

    cdef int choose(self, allowed) except -1:
        """Sum only the allowed features from now on. Call it before `build`."""
        if self.bins.is_sparse:
            return 0
        allowed = np.asarray(allowed).view(bool)
        if np.array_equal(allowed, self.chosen):
            return 0
        narrow, wide = allowed & self.is_narrow, allowed & self.has_wide_cells
        if np.count_nonzero(narrow) >= 0.75 * self.bins.narrow.shape[0]:  # a new table cannot pay
            narrow = self.is_narrow
        slots = np.asarray(self.bins.features)["slot"]
        self.table.hold(slots[narrow].astype(np.int64))
        self.chosen, self.wide_slots = allowed.copy(), slots[wide]
        padding = np.zeros((-np.count_nonzero(narrow) % 4, 2), np.int64)
        self.spans = spans = np.vstack([self.all_spans[narrow], padding, self.all_spans[wide]])
        self.n_words = (len(spans) - len(self.wide_slots)) // 4
        self.n_cells = (spans[:, 1] - spans[:, 0]).sum()
        self.row_size = 4 * (self.n_words + len(self.wide_slots)) or 1
        return 0

    cdef Sums total(self, Py_ssize_t node, const Sums* histogram) noexcept nogil:
        """The sums of a node's rows. A narrow feature's bins give them without a pass."""
        cdef Py_ssize_t shard, i
        cdef int64_t gradient = 0, hessian = 0
        cdef const uint32_t* order = &self.partition.order[0]
        cdef Range rows
        cdef Sums own
        if self.n_words and not self.bins.is_sparse:
            for i in range(self.spans[0, 0], self.spans[0, 1]):
                gradient += histogram[i].gradient
                hessian += histogram[i].hessian
            return Sums(gradient, hessian)
        for shard in prange(self.partition.n_shards, num_threads=self.partition.n_threads,
                            schedule="static", use_threads_if=self.bins.n_rows >= 2 * LEAST_TASK):
            rows = self.partition.ranges_of(node)[shard]
            for i in range(rows.start, rows.stop):
                own = sums_of(self.row_sums, order[i])
                gradient += own.gradient
                hessian += own.hessian
        return Sums(gradient, hessian)

    cdef void build(self, const Order* orders, Py_ssize_t n) noexcept nogil:
        """Fill up to `MOST_NODES` histograms."""
        cdef Py_ssize_t k, n_spans = self.spans.shape[0]
        cdef int n_threads = self.partition.n_threads
        if not n_spans:
            return
        self.plan(orders, n)
        for k in prange(self.n_tasks, num_threads=n_threads, schedule="dynamic",
                        use_threads_if=self.n_tasks > 1):
            if self.bins.is_sparse:
                self.sum_sparse(self.tasks[k])
            else:
                self.sum_dense(self.tasks[k], &self.tallies[threadid(), 0])
        for k in prange(self.n_merges * n_spans, num_threads=n_threads, schedule="static"):
            self.merge(self.merges[k % self.n_merges], k // self.n_merges)

    cdef void plan(self, const Order* orders, Py_ssize_t n) noexcept nogil:
        """Cut the work into ever smaller tasks, so that threads end together.

        A node is cut by features, which reads its rows again, or by rows, which needs a merge.
        """
        cdef Py_ssize_t n_threads = self.partition.n_threads, row_size = self.row_size
        cdef Py_ssize_t fill = LEAST_SPARSE_FILL if self.bins.is_sparse else LEAST_DENSE_FILL
        cdef Py_ssize_t least_rows = max(fill * self.n_cells // row_size, 1)
        cdef Py_ssize_t k, part, size, row, n_rows, n_parts, least, grain, left = 0, n_spares = 0
        cdef Py_ssize_t n_passes = 1 if self.bins.is_sparse else self.n_words // WORDS_PER_PASS
        cdef Py_ssize_t first_spare, n_wide = self.wide_slots.shape[0]
        cdef Sums* histogram
        cdef Sums* parent
        for k in range(n):
            left += self.partition.size(orders[k].node) * row_size + self.n_cells
        least = max(left // (TASKS_PER_THREAD * n_threads), <Py_ssize_t>LEAST_TASK,
                    min(GOOD_FILL * self.n_cells, left // n_threads))
        self.n_tasks = self.n_merges = 0
        for k in range(n):
            size, histogram = self.partition.size(orders[k].node), orders[k].histogram
            n_parts = (size * row_size + self.n_cells) // max(left // n_threads, least)
            n_parts = max(n_parts // max(size // least_rows, 1), min(n_parts, n_passes))
            n_parts = max(min(n_parts, max(self.n_words, n_wide), n_threads), 1)
            row, first_spare, parent = 0, n_spares, orders[k].parent
            while True:
                grain = max(left // (n_threads + 1), least)
                n_rows = max(grain * n_parts // row_size, least_rows)
                if size - row < max(n_rows, 2 * least_rows) or n_spares == self.spares.shape[0]:
                    n_rows = size - row
                else:  # the parent has to wait for the merge
                    n_rows, parent = min(n_rows, size - row - least_rows), NULL
                for part in range(n_parts):
                    self.tasks[self.n_tasks] = Task(
                        orders[k].node, row, row + n_rows, self.n_words * part // n_parts,
                        self.n_words * (part + 1) // n_parts, n_wide * part // n_parts,
                        n_wide * (part + 1) // n_parts, histogram, parent,
                    )
                    self.n_tasks += 1
                row, left = row + n_rows, left - n_rows * row_size
                if row == size:
                    break
                histogram, n_spares = <Sums*>&self.spares[n_spares, 0, 0], n_spares + 1
            left -= self.n_cells
            if n_spares > first_spare:
                self.merges[self.n_merges] = Merge(orders[k], first_spare, n_spares)
                self.n_merges += 1

    cdef void sum_sparse(self, Task task) noexcept nogil:
        cdef const Range* ranges = self.partition.ranges_of(task.node)
        cdef Py_ssize_t shard, n_before = 0
        cdef Range part
        cdef Rows rows = Rows(NULL, 0, NULL, 0, self.row_sums.sums, NULL)
        cdef Py_ssize_t start = self.spans[task.word, 0], stop = self.spans[task.last_word - 1, 1]
        memset(task.histogram + start, 0, (stop - start) * sizeof(Sums))
        for shard in range(self.partition.n_shards):
            part = overlap(ranges[shard], n_before, &task)
            n_before += ranges[shard].stop - ranges[shard].start
            rows.order, rows.size = &self.partition.order[0] + part.start, part.stop - part.start
            add_sparse(rows, &self.bins.row_starts[0], <uint32_t*>address_of(self.bins.row_cells),
                       task.histogram, start, stop - start)
        if task.parent != NULL:
            combine(task.parent, task.histogram, start, stop, True)

    cdef void sum_dense(self, Task task, void* tally) noexcept nogil:
        """Rows go into the thread's own tally, which stays in its cache, and is zero when idle."""
        cdef const Range* ranges = self.partition.ranges_of(task.node)
        cdef Py_ssize_t k, shard, n_before, room, last_word = task.last_word
        cdef bint adds
        cdef Range part
        cdef Rows rows = Rows(NULL, 0, NULL, self.table.stride, self.row_sums.sums,
                              self.row_sums.packed)
        cdef Py_ssize_t most = MOST_PACKED_ROWS if rows.packed else self.bins.n_rows
        while task.word < last_word:
            task.last_word = min(task.word + WORDS_PER_PASS, last_word)
            rows.bins, n_before, room, adds = &self.table.cells[4 * task.word], 0, most, False
            for shard in range(self.partition.n_shards):
                part = overlap(ranges[shard], n_before, &task)
                n_before += ranges[shard].stop - ranges[shard].start
                while part.start < part.stop:
                    if not room:
                        self.hand_over(task, tally, adds, False)
                        room, adds = most, True
                    rows.order = &self.partition.order[part.start]
                    rows.size = min(<Py_ssize_t>(part.stop - part.start), room)
                    add_rows(rows, task.last_word - task.word, tally)
                    part.start, room = part.start + rows.size, room - rows.size
            self.hand_over(task, tally, adds, True)
            task.word = task.last_word
        for k in range(task.first_wide, task.last_wide):
            self.sum_wide(task, k)

    cdef void sum_wide(self, Task task, Py_ssize_t k) noexcept nogil:
        cdef const Range* ranges = self.partition.ranges_of(task.node)
        cdef const uint32_t* column = &self.bins.wide[self.wide_slots[k], 0]
        cdef const int64_t* span = &self.spans[4 * self.n_words + k, 0]
        cdef Py_ssize_t shard, n_before = 0
        cdef Range part
        cdef Rows rows = Rows(NULL, 0, NULL, 0, self.row_sums.sums, self.row_sums.packed)
        memset(task.histogram + span[0], 0, (span[1] - span[0]) * sizeof(Sums))
        for shard in range(self.partition.n_shards):
            part = overlap(ranges[shard], n_before, &task)
            n_before += ranges[shard].stop - ranges[shard].start
            rows.order, rows.size = &self.partition.order[0] + part.start, part.stop - part.start
            add_wide(rows, column, task.histogram + span[0])
        if task.parent != NULL:
            combine(task.parent, task.histogram, span[0], span[1], True)

    cdef void hand_over(self, Task task, void* tally, bint adds, bint is_last) noexcept nogil:
        cdef Py_ssize_t i, start, stop
        for i in range(4 * task.word, 4 * task.last_word):
            start, stop = self.spans[i, 0], self.spans[i, 1]
            empty_tally(tally, i - 4 * task.word, self.row_sums.packed != NULL,
                        task.histogram + start, stop - start, adds)
            if is_last and task.parent != NULL:
                combine(task.parent, task.histogram, start, stop, True)

    cdef void merge(self, Merge merge, Py_ssize_t span) noexcept nogil:
        cdef Py_ssize_t k, start = self.spans[span, 0], stop = self.spans[span, 1]
        for k in range(merge.first_spare, merge.last_spare):
            combine(merge.order.histogram, <Sums*>&self.spares[k, 0, 0], start, stop, False)
        if merge.order.parent != NULL:
            combine(merge.order.parent, merge.order.histogram, start, stop, True)

    cdef Py_ssize_t list_bins(self, Py_ssize_t node, const Feature* feature, int thread, Sums* sums,
                              uint32_t* bins) noexcept nogil:
        """List the non-empty bins of a dense feature in order, with their sums; return how many.

        A bit for each bin finds them without a sort. The scratch space is left all zero.
        """
        cdef Sums* table = <Sums*>&self.listed_sums[thread, 0, 0]
        cdef uint64_t* marks = &self.listed_marks[thread, 0]
        cdef const uint32_t* wide = NULL
        cdef const uint8_t* narrow = NULL
        cdef Py_ssize_t stride = self.table.stride
        cdef const uint32_t* order = &self.partition.order[0]
        cdef Sums own
        cdef Py_ssize_t shard, i, index, n = 0
        cdef uint64_t word
        cdef Range rows
        if feature.offset < 0:
            wide = &self.bins.wide[feature.slot, 0]
        else:
            narrow = &self.table.cells[self.table.places[feature.slot]]
        for shard in range(self.partition.n_shards):
            rows = self.partition.ranges_of(node)[shard]
            for i in range(rows.start, rows.stop):
                index = wide[order[i]] if wide else narrow[order[i] * stride]
                own = sums_of(self.row_sums, order[i])
                add_to(table + index, load_sums(&own))
                marks[index >> 6] |= <uint64_t>1 << (index & 63)
        for i in range(feature.n_values // 64 + 1):
            word, marks[i] = marks[i], 0
            while word:
                index = 64 * i + lowest_set_bit(word)
                word &= word - 1
                bins[n], sums[n], table[index] = index, table[index], Sums(0, 0)
                n += 1
        return n
