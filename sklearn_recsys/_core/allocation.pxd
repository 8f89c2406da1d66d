from libc.stdlib cimport malloc


cdef inline void* allocate(size_t n_bytes) except NULL:
    """Scratch space, for the caller to free. Far cheaper than an array behind a memoryview."""
    cdef void* memory = malloc(n_bytes + 1)
    if memory == NULL:
        raise MemoryError(f"Could not allocate {n_bytes} bytes of working memory.")
    return memory
