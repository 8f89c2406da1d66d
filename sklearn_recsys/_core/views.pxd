cdef extern from * nogil:
    "#define address_of(view) ((void*)(view).data)"
    # `&view[0]` for a memoryview that may be empty, which a build that checks bounds would refuse.
    void* address_of(...)
