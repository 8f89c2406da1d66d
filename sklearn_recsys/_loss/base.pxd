cdef enum:
    BLOCK = 1024  # rows; sums are taken by block, so the number of threads cannot change them


cdef struct Block:
    Py_ssize_t start, size, stride, output
    const double* scores  # of output 0; the next output's are `stride` further on
    const double* targets


cdef class Loss:
    cdef readonly Py_ssize_t n_outputs
    cdef readonly double delta

    cdef double row(self, const double* scores, double y, double* gradients,
                    double* hessian) noexcept nogil
    cdef void evaluate(self, const Block* block, double* losses) noexcept nogil
    cdef void differentiate(self, const Block* block, double* gradients,
                            double* hessians) noexcept nogil
    cdef void sum_block(self, Block block, const double* weights, double* total) noexcept nogil
    cdef void sum_and_differentiate(self, Block block, const double* weights, double* total,
                                    double* gradients, double* hessians) noexcept nogil
    cdef void write_block(self, Block block, const double* weights, bint with_hessians,
                          double* pairs) noexcept nogil


cdef void sum_weighted(double* values, const double* weights, Py_ssize_t n,
                       double* total) noexcept nogil
