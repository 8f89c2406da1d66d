"""Reads a string column of pandas, polars or Arrow in place, without making Python strings."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t

from sklearn_recsys._core.simd cimport prefetch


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

    cdef Py_ssize_t next(self, const uint8_t** text) except -1:
        """Return the size of the next string and point `text` at it. A null sets it to NULL."""
        cdef int64_t i, start, stop
        cdef const uint8_t* valid
        cdef const int32_t* view
        while self.position == self.chunk.length:
            self.next_chunk()
        i = self.chunk.offset + self.position
        self.position += 1
        valid = <const uint8_t*>self.chunk.buffers[0]
        if valid != NULL and not (valid[i >> 3] >> (i & 7)) & 1:
            text[0] = NULL
            return 0
        # Readers of a frame take turns, which is more streams than the hardware follows.
        if self.layout == c"v":  # size, then 12 bytes in place, or a prefix, buffer and offset
            view = <const int32_t*>self.chunk.buffers[1] + 4 * i
            prefetch(view + 32)
            if view[0] <= 12:
                text[0] = <const uint8_t*>(view + 1)
            else:
                text[0] = <const uint8_t*>self.chunk.buffers[2 + view[2]] + view[3]
            return view[0]
        if self.layout == c"u":
            start = (<const int32_t*>self.chunk.buffers[1])[i]
            stop = (<const int32_t*>self.chunk.buffers[1])[i + 1]
        else:
            prefetch(<const int64_t*>self.chunk.buffers[1] + i + 16)
            start = (<const int64_t*>self.chunk.buffers[1])[i]
            stop = (<const int64_t*>self.chunk.buffers[1])[i + 1]
        text[0] = <const uint8_t*>self.chunk.buffers[2] + start
        prefetch(text[0] + 128)
        return stop - start
