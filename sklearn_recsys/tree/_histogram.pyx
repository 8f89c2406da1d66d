"""Sums the gradients and Hessians of a node's rows by feature and bin."""

cimport cython
from cython.parallel cimport prange, threadid
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from sklearn_recsys._core.simd cimport lowest_set_bit
from sklearn_recsys._core.views cimport address_of
from sklearn_recsys.tree._adding cimport Rows, Span, add_narrow, add_sparse, combine
from sklearn_recsys.tree._sums cimport WORDS_PER_PASS, add_to, load_sums

import numpy as np

cdef enum:
    MIN_CELLS_FOR_THREADS = 20_000
    N_PIECES = 4  # of a shard


cdef inline Py_ssize_t share_of(Py_ssize_t n, int n_before, int n_threads) noexcept nogil:
    """Where a thread's part of `n` things starts. The first, which sets out first, gets most."""
    return (n * n_before + n_threads - 1) // n_threads


cdef inline Range piece_of(Range rows, Py_ssize_t k) noexcept nogil:
    """Most of a shard, and then ever smaller pieces, which a faster thread can take over."""
    cdef uint32_t size = rows.stop - rows.start
    return Range(
        rows.stop - (size >> (k + 1) if k else size),
        rows.stop - (size >> (k + 2) if k < N_PIECES - 1 else 0),
    )


@cython.final
cdef class HistogramBuilder:
    """`row_sums` holds each row's gradient and Hessian in fixed point."""

    def __init__(self, Partition partition, row_sums):
        self.bins = bins = partition.bins
        self.partition = partition
        self.row_sums = row_sums
        offsets = np.asarray(bins.narrow_offsets)
        stops = np.append(offsets, bins.histogram_size)[1:]
        self.all_spans = np.column_stack([np.arange(len(offsets)), offsets, stops])
        self.spans, self.n_words = self.all_spans, len(offsets) // 4
        n_listed = 0 if bins.is_sparse else bins.most_bins
        self.spares = np.empty((partition.n_shards - 1) * bins.histogram_size * 2, np.int64)
        self.listed_sums = np.zeros((partition.n_shards, n_listed + 8, 2), np.int64)
        self.listed_marks = np.zeros((partition.n_shards, n_listed // 64 + 16), np.uint64)

    cdef int choose(self, allowed) except -1:
        """Sum only the allowed narrow features from now on, and others to fill the last word."""
        self.spans = self.all_spans
        if len(self.all_spans) and not np.asarray(allowed).all():
            is_narrow = np.asarray(self.bins.features)["offset"] >= 0
            is_chosen = np.zeros(len(self.all_spans), bool)
            is_chosen[np.flatnonzero(np.asarray(allowed)[is_narrow])] = True
            n = np.count_nonzero(is_chosen)
            is_chosen[np.flatnonzero(~is_chosen)[:-n % 4]] = True
            if n < 0.75 * len(is_chosen):  # neighbours are quicker to sum
                self.spans = self.all_spans[is_chosen]
        self.n_words = self.spans.shape[0] // 4
        return 0

    cdef Sums total(self, Py_ssize_t node, const Sums* histogram) noexcept nogil:
        """The sums of a node's rows. A narrow feature's bins give them without a pass."""
        cdef Py_ssize_t shard, i, n_shards = self.partition.n_shards
        cdef int64_t gradient = 0, hessian = 0
        cdef const uint32_t* order = &self.partition.order[0]
        cdef const Sums* row_sums = <const Sums*>&self.row_sums[0, 0]
        cdef Range rows
        cdef const Span* spans = <Span*>address_of(self.spans)
        if self.n_words:
            for i in range(spans[0].start, spans[0].stop):
                gradient += histogram[i].gradient
                hessian += histogram[i].hessian
            return Sums(gradient, hessian)
        for shard in prange(n_shards, num_threads=n_shards, schedule="static",
                            use_threads_if=self.bins.n_rows >= MIN_CELLS_FOR_THREADS):
            rows = self.partition.ranges_of(node)[shard]
            for i in range(rows.start, rows.stop):
                gradient += row_sums[order[i]].gradient
                hessian += row_sums[order[i]].hessian
        return Sums(gradient, hessian)

    cdef void add_rows(self, Range part, Py_ssize_t word, Py_ssize_t last_word,
                       Sums* histogram) noexcept nogil:
        cdef Rows rows = Rows(&self.partition.order[0] + part.start, part.stop - part.start,
                              <const Sums*>&self.row_sums[0, 0])
        if self.bins.is_sparse:
            add_sparse(rows, &self.bins.row_starts[0], <uint32_t*>address_of(self.bins.row_cells),
                       histogram)
        while word < last_word:
            add_narrow(rows, &self.bins.narrow_by_row[0, 0], self.bins.narrow_by_row.shape[1],
                       <Span*>&self.spans[4 * word, 0], min(WORDS_PER_PASS, last_word - word),
                       self.bins.is_evenly_spaced, histogram)
            word += WORDS_PER_PASS

    cdef void build(self, Py_ssize_t node, Sums* histogram, Sums* parent) noexcept nogil:
        """Also subtract it from `parent`, unless that is NULL, which leaves the sibling's there.

        A thread clears, subtracts and later scans the same cells, which so stay in its cache.
        """
        cdef Py_ssize_t size = self.bins.histogram_size, n_words = self.n_words
        cdef Py_ssize_t row_size = 4 * n_words + self.bins.row_cells.shape[0] // self.bins.n_rows
        cdef Py_ssize_t n_cells = self.partition.size(node) * row_size
        cdef int thread, n_threads = self.partition.n_shards
        # Threads share out either the rows, and then merge their histograms, or the features.
        cdef Py_ssize_t least_fill = 1 if not n_words else 4 if n_words < 2 * n_threads else 48
        cdef bint merging_pays = n_cells >= max(MIN_CELLS_FOR_THREADS, least_fill * size)
        if merging_pays or not n_words:
            self.share_rows(node, histogram, parent, n_threads if merging_pays else 1)
            return
        for thread in prange(n_threads, num_threads=n_threads, schedule="static",
                             use_threads_if=n_cells + 4 * size >= MIN_CELLS_FOR_THREADS):
            self.build_words(node, share_of(n_words, thread, n_threads),
                             share_of(n_words, thread + 1, n_threads), histogram, parent)

    cdef void build_words(self, Py_ssize_t node, Py_ssize_t word, Py_ssize_t last_word,
                          Sums* histogram, Sums* parent) noexcept nogil:
        cdef Py_ssize_t i, next_word
        cdef const Span* spans = <Span*>&self.spans[0, 0]
        while word < last_word:
            next_word = min(word + WORDS_PER_PASS, last_word)
            for i in range(4 * word, 4 * next_word):
                memset(histogram + spans[i].start, 0,
                       (spans[i].stop - spans[i].start) * sizeof(Sums))
            for i in range(self.partition.n_shards):
                self.add_rows(self.partition.ranges_of(node)[i], word, next_word, histogram)
            if parent != NULL:
                for i in range(4 * word, 4 * next_word):
                    combine(parent, histogram, spans[i].start, spans[i].stop, True)
            word = next_word

    cdef void share_rows(self, Py_ssize_t node, Sums* histogram, Sums* parent,
                         int n_adders) noexcept nogil:
        """Each of `n_adders` threads adds rows to a histogram of its own."""
        cdef const Range* ranges = self.partition.ranges_of(node)
        cdef Sums* spares = <Sums*>address_of(self.spares)
        cdef Py_ssize_t k, start, stop, size = self.bins.histogram_size
        cdef int thread, n_threads = self.partition.n_shards
        cdef bint is_large = n_adders > 1 or 4 * size >= MIN_CELLS_FOR_THREADS
        for thread in prange(n_threads, num_threads=n_threads, schedule="static",
                             use_threads_if=is_large):
            start, stop = share_of(size, thread, n_threads), share_of(size, thread + 1, n_threads)
            if n_adders > 1:
                memset(spares + (thread - 1) * size if thread else histogram, 0,
                       size * sizeof(Sums))
            else:
                memset(histogram + start, 0, (stop - start) * sizeof(Sums))
        for k in prange(N_PIECES * n_threads, num_threads=n_adders, schedule="dynamic"):
            self.add_rows(
                piece_of(ranges[k % n_threads], k // n_threads), 0, self.n_words,
                spares + (threadid() - 1) * size if threadid() else histogram,
            )
        for thread in prange(n_threads, num_threads=n_threads, schedule="static",
                             use_threads_if=is_large):
            start, stop = share_of(size, thread, n_threads), share_of(size, thread + 1, n_threads)
            for k in range(n_adders - 1):
                combine(histogram, spares + k * size, start, stop, False)
            if parent != NULL:
                combine(parent, histogram, start, stop, True)

    cdef Py_ssize_t list_bins(self, Py_ssize_t node, const Feature* feature, int thread, Sums* sums,
                              uint32_t* bins) noexcept nogil:
        """List the non-empty bins of a dense feature in order, with their sums; return how many.

        A bit for each bin finds them without a sort. The scratch space is left all zero.
        """
        cdef Sums* table = <Sums*>&self.listed_sums[thread, 0, 0]
        cdef uint64_t* marks = &self.listed_marks[thread, 0]
        cdef const uint32_t* wide = NULL
        cdef const uint8_t* narrow = NULL
        cdef Py_ssize_t stride = self.bins.narrow_by_row.shape[1]
        cdef const uint32_t* order = &self.partition.order[0]
        cdef const Sums* row_sums = <const Sums*>&self.row_sums[0, 0]
        cdef Py_ssize_t shard, i, index, n = 0
        cdef uint64_t word
        cdef Range rows
        if feature.offset < 0:
            wide = &self.bins.wide[feature.slot, 0]
        else:
            narrow = &self.bins.narrow_by_row[0, feature.slot]
        for shard in range(self.partition.n_shards):
            rows = self.partition.ranges_of(node)[shard]
            for i in range(rows.start, rows.stop):
                index = wide[order[i]] if wide else narrow[order[i] * stride]
                add_to(table + index, load_sums(row_sums + order[i]))
                marks[index >> 6] |= <uint64_t>1 << (index & 63)
        for i in range(feature.n_values // 64 + 1):
            word, marks[i] = marks[i], 0
            while word:
                index = 64 * i + lowest_set_bit(word)
                word &= word - 1
                bins[n], sums[n], table[index] = index, table[index], Sums(0, 0)
                n += 1
        return n
