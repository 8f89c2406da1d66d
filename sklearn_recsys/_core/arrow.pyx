"""Reads a string column of pandas, polars or Arrow in place, without making Python strings."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from sklearn_recsys._core.simd cimport prefetch_far
from sklearn_recsys._core.types cimport index_t


cdef inline void cut(const index_t* offsets, const uint8_t* data, Py_ssize_t n,
                     Text* texts) noexcept:
    cdef Py_ssize_t i
    cdef index_t[2] ends
    for i in range(n):
        prefetch_far(offsets + n + i)  # columns take turns: too many streams for the hardware
        memcpy(ends, <const char*>(offsets + i), 2 * sizeof(index_t))  # buffers may be unaligned
        texts[i] = Text(data + ends[0], ends[1] - ends[0])


@cython.final
cdef class TextStream:
    """The strings of an object with `__arrow_c_stream__`, one after another."""

    def __init__(self, column):
        cdef ArrowSchema schema
        self.capsule = column.__arrow_c_stream__()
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

    cdef int next_chunk(self) except -1:
        if self.chunk.release != NULL:
            self.chunk.release(&self.chunk)
        if self.stream.get_next(self.stream, &self.chunk) or self.chunk.release == NULL:
            raise ValueError("An Arrow column ended before its frame did.")
        self.position = 0
        return 0

    cdef Py_ssize_t read(self, Text* texts, Py_ssize_t most) except -1:
        """Locate the next strings, at least one, and return how many. They last until next call."""
        cdef int32_t[4] view
        cdef Py_ssize_t i
        while self.position == self.chunk.length:
            self.next_chunk()
        cdef Py_ssize_t first = self.chunk.offset + self.position
        cdef Py_ssize_t n = min(most, self.chunk.length - self.position)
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
