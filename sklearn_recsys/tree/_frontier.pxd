"""The leaves that wait to be split, in a binary heap."""


cdef struct Waiting:
    double priority
    Py_ssize_t node


cdef inline bint comes_before(Waiting a, Waiting b) noexcept nogil:
    return a.priority > b.priority or (a.priority == b.priority and a.node < b.node)


cdef inline void push(Waiting* heap, Py_ssize_t size, Waiting leaf) noexcept nogil:
    while size and comes_before(leaf, heap[(size - 1) // 2]):
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size] = leaf


cdef inline Py_ssize_t pop(Waiting* heap, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t first = heap[0].node, hole = 0, child = 1
    size -= 1
    while child < size:
        child += child + 1 < size and comes_before(heap[child + 1], heap[child])
        if not comes_before(heap[child], heap[size]):
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = heap[size]
    return first
