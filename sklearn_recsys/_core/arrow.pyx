"""Reads a string column of pandas, polars or Arrow in place, without making Python strings."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from sklearn_recsys._core.simd cimport prefetch_far
from sklearn_recsys._core.types cimport index_t


cdef inline void prefetch_lines(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(min(n_bytes // 64 + 1, 32)):
        prefetch_far(<const char*>start + 64 * line)


cdef inline void cut(const index_t* offsets, const uint8_t* data, Py_ssize_t n,
                     Text* texts) noexcept nogil:
    cdef Py_ssize_t i
    cdef index_t start, stop = 0
    for i in range(n):
        memcpy(&start, <const char*>(offsets + i), sizeof(index_t))  # buffers may be unaligned
        memcpy(&stop, <const char*>(offsets + i + 1), sizeof(index_t))
        texts[i] = Text(data + start, stop - start)
    # Columns take turns, which makes too many streams for the hardware to follow.
    prefetch_lines(offsets + n, n * sizeof(index_t))
    prefetch_lines(data + stop, data + stop - texts[0].start)


cdef int ended_early() except -1 with gil:
    raise ValueError("An Arrow column ended before its frame did.")


@cython.final
cdef class TextStream:
    """The strings of an object with `__arrow_c_stream__`, one after another."""

    def __init__(self, column):
        cdef ArrowSchema schema
        self.column, self.capsule = column, column.__arrow_c_stream__()
        self.stream = <ArrowArrayStream*>PyCapsule_GetPointer(self.capsule, "arrow_array_stream")
        if self.stream.get_schema(self.stream, &schema):
            raise ValueError("An Arrow column could not be read.")
        layout = <bytes>schema.format
        schema.release(&schema)
        if layout not in (b"u", b"U", b"vu"):  # 32-bit offsets, 64-bit offsets, views
            raise TypeError(f"Expected an Arrow column of strings, not of format {layout}.")
        self.layout = layout[0]

    def __dealloc__(self):
        if self.chunk.release != NULL:
            self.chunk.release(&self.chunk)

    def __getitem__(self, rows):
        return TextStream(self.column[rows])  # a stream of its own, for a slice

    cdef int next_chunk(self) except -1 nogil:
        if self.chunk.release != NULL:
            self.chunk.release(&self.chunk)
        if self.stream.get_next(self.stream, &self.chunk) or self.chunk.release == NULL:
            return ended_early()
        self.position = 0
        return 0

    cdef Py_ssize_t n_ready(self) except -1 nogil:
        """How many strings the next `read` can give: at least one."""
        while self.position == self.chunk.length:
            self.next_chunk()
        return self.chunk.length - self.position

    cdef Py_ssize_t read(self, Text* texts, Py_ssize_t most) except -1 nogil:
        """Locate the next strings, at least one, and return how many. They last until next call."""
        cdef int32_t[4] view
        cdef Py_ssize_t i, n = self.n_ready()
        n = min(n, most)
        cdef Py_ssize_t first = self.chunk.offset + self.position
        cdef const uint8_t** buffers = <const uint8_t**>self.chunk.buffers
        self.position += n
        if self.layout == c"u":
            cut(<const int32_t*>buffers[1] + first, buffers[2], n, texts)
        elif self.layout == c"U":
            cut(<const int64_t*>buffers[1] + first, buffers[2], n, texts)
        if self.layout != c"v" and buffers[0] == NULL:
            return n
        for i in range(n):
            if buffers[0] != NULL and not (buffers[0][(first + i) >> 3] >> ((first + i) & 7)) & 1:
                texts[i] = Text(NULL, 0)
            elif self.layout == c"v":  # a size, then the bytes or a prefix, buffer and offset
                memcpy(view, buffers[1] + 16 * (first + i), 16)
                if view[0] <= 12:
                    texts[i] = Text(buffers[1] + 16 * (first + i) + 4, view[0])
                else:
                    texts[i] = Text(buffers[2 + view[2]] + view[3], view[0])
        return n
