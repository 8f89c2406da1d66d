"""What the OpenMP runtime allows, if there is one."""

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define BUILT_WITH_OPENMP 1
    #else
    #define omp_get_max_threads() 1
    #define BUILT_WITH_OPENMP 0
    #endif
    """
    int omp_get_max_threads()
    bint BUILT_WITH_OPENMP

HAS_OPENMP = BUILT_WITH_OPENMP


def max_threads():
    """Follows OMP_NUM_THREADS, threadpoolctl and joblib's workers."""
    return omp_get_max_threads()
