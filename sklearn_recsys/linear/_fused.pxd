from libc.stdint cimport int32_t


cdef extern from "fused.h" nogil:
    ctypedef enum Fusion:
        NOT_FUSED
        FUSED_FTRL
        FUSED_RDA
        FUSED_FOBOS

    ctypedef struct FusedRow:
        double rate, inverse_rate, beta, l1, l2, n_rows
        double* table
        double* scratch
        Py_ssize_t size, size_ahead
        const int32_t* columns
        const int32_t* columns_ahead
        const double* values

    bint CAN_FUSE
    double fused_score(Fusion rule, FusedRow row)
    bint fused_learn(Fusion rule, FusedRow row, double score_gradient, double limit)
