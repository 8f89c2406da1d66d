"""Reads stretches of a numeric array as doubles, whatever its type and stride."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

from sklearn_recsys._core.simd cimport vectorized_void

ctypedef fused number_t:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t


cdef struct Column:
    const char* first
    Py_ssize_t stride, itemsize
    bint is_float


cdef inline object describe(array, Column* column):
    """Return the array that `column` then points into: this one, or a copy in a known type."""
    cdef Py_buffer buffer
    dtype = array.dtype
    if not (dtype.char in "dfbhilq" and dtype.isnative and array.flags.aligned):
        array = array.astype("d")
    PyObject_GetBuffer(array, &buffer, PyBUF_RECORDS_RO)
    column[0] = Column(<char*>buffer.buf, buffer.strides[0], buffer.itemsize,
                       array.dtype.kind == "f")
    PyBuffer_Release(&buffer)
    return array


cdef inline void convert(const number_t* first, Py_ssize_t stride, Py_ssize_t n,
                         double* values) noexcept nogil:
    cdef Py_ssize_t i
    if stride == sizeof(number_t):
        for i in range(n):
            values[i] = first[i]
    else:
        for i in range(n):
            values[i] = (<const number_t*>(<const char*>first + i * stride))[0]


cdef inline vectorized_void read(const Column* column, Py_ssize_t start, Py_ssize_t n,
                                 double* values) noexcept nogil:
    cdef const char* first = column.first + start * column.stride
    if column.is_float and column.itemsize == 8:
        convert(<const double*>first, column.stride, n, values)
    elif column.is_float:
        convert(<const float*>first, column.stride, n, values)
    elif column.itemsize == 1:
        convert(<const int8_t*>first, column.stride, n, values)
    elif column.itemsize == 2:
        convert(<const int16_t*>first, column.stride, n, values)
    elif column.itemsize == 4:
        convert(<const int32_t*>first, column.stride, n, values)
    else:
        convert(<const int64_t*>first, column.stride, n, values)
