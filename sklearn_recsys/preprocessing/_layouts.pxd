from sklearn_recsys.preprocessing._encoder cimport Encoder, Field


cdef int add_seconds(Encoder encoder, Field field, double seconds) except -1
cdef int add_cell(Encoder encoder, Field field, cell) except -1
