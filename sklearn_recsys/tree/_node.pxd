from libc.stdint cimport int32_t, int64_t


cdef packed struct Node:  # as NODE in _forest.py
    double threshold
    double value
    double gain
    double weight
    int64_t first_category
    int32_t n_categories
    int32_t column
    int32_t left
    int32_t missing_left
