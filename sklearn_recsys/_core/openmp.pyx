"""What the OpenMP runtime allows, if the build found one."""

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
