"""What to know before a kernel runs: whether it may trust an input, and what OpenMP allows."""

from libc.math cimport INFINITY, fabs, fabsf

from sklearn_recsys._core.simd cimport vectorized_size
from sklearn_recsys._core.types cimport index_t, real_t
from sklearn_recsys._core.views cimport address_of


cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define BUILT_WITH_OPENMP 1
    #else
    #define omp_get_max_threads() 1
    #define omp_get_num_procs() 1
    #define BUILT_WITH_OPENMP 0
    #endif
    #if BUILT_WITH_OPENMP && __GNUC__ >= 9 && !defined(__clang__)
    #define end_pool() omp_pause_resource_all(omp_pause_soft)
    #else
    #define end_pool() ((void)0)
    #endif
    """
    int omp_get_max_threads()
    int omp_get_num_procs()
    void end_pool() nogil
    bint BUILT_WITH_OPENMP

HAS_OPENMP = BUILT_WITH_OPENMP


def max_threads():
    """Follows OMP_NUM_THREADS, threadpoolctl and joblib's workers."""
    return omp_get_max_threads()


def n_cores():
    """Those of the CPU affinity or, if OpenMP binds threads, those that it had before."""
    return omp_get_num_procs()


def end_idle_threads():
    """GCC's OpenMP starts them again when it needs them. Other runtimes survive a fork."""
    with nogil:
        end_pool()


cdef vectorized_size count_unbounded(const real_t* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(n):
        if real_t is float:
            count += not fabsf(values[i]) < <float>INFINITY
        else:
            count += not fabs(values[i]) < INFINITY
    return count


def all_finite(const real_t[::1] values):
    """Whether there is neither NaN nor infinity."""
    return count_unbounded(<real_t*>address_of(values), values.shape[0]) == 0


cdef vectorized_size count_descents(const index_t* indices, Py_ssize_t n,
                                    Py_ssize_t width) noexcept nogil:
    """How many entries fail to exceed the one before, or -1 if one lies outside the width."""
    cdef Py_ssize_t i, descents = 0
    cdef index_t lowest = indices[0], highest = indices[0]
    for i in range(1, n):
        descents += indices[i] <= indices[i - 1]
        lowest = min(lowest, indices[i])
        highest = max(highest, indices[i])
    return descents if lowest >= 0 and highest < width else -1


def compressed_structure(const index_t[::1] indptr, const index_t[::1] indices, Py_ssize_t width):
    """Classify the index arrays of a CSR or CSC matrix, whose indptr is not empty."""
    cdef Py_ssize_t i, start, descents, n_lines = indptr.shape[0] - 1, n = indptr[n_lines]
    if indptr[0] != 0 or n > indices.shape[0]:
        return "bad indptr"
    for i in range(n_lines):
        if indptr[i] > indptr[i + 1]:
            return "bad indptr"
    if n == 0:
        return "canonical"
    with nogil:
        # One flat loop vectorizes where a loop per line would not. A descent is only allowed
        # where a line starts, so those are taken off afterwards.
        descents = count_descents(&indices[0], n, width)
        if descents > 0:
            for i in range(1, n_lines):
                start = indptr[i]
                if 0 < start < indptr[i + 1]:
                    descents -= indices[start] <= indices[start - 1]
    if descents < 0:
        return "bad index"
    return "unsorted" if descents else "canonical"
