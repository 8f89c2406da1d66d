"""Hands the memory of freed arrays back to the system."""

import sys


cdef extern from *:
    """
    #include <stdlib.h>
    #ifdef __GLIBC__
    #include <malloc.h>
    #else
    #define malloc_trim(pad) 0
    #endif
    """
    int malloc_trim(size_t pad) nogil


def release_freed_memory():
    """glibc keeps a heap for each thread, where the larger arrays of a next stage would not fit.

    Arrow, which holds the text of pandas, has a heap of its own.
    """
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    with nogil:
        malloc_trim(0)
