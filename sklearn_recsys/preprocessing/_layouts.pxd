from sklearn_recsys.preprocessing._encoder cimport PLAIN, Encoder, Field


cdef int add_seconds(Encoder encoder, Field field, double seconds) except -1 nogil
cdef int take_apart(Encoder encoder, Field field, cell) except -1


cdef inline int add_cell(Encoder encoder, Field field, cell) except -1:
    if field.layout == PLAIN:
        return encoder.add_object(field, cell)
    return take_apart(encoder, field, cell)
