from libc.string cimport memcpy


cdef struct Item:
    double key
    Py_ssize_t id


cdef inline void sort_items(Item* items, Py_ssize_t n, Item* scratch) noexcept nogil:
    """A stable merge sort, linear on sorted input. `scratch` has room for n / 2 items."""
    cdef Py_ssize_t i, j, half = n // 2
    cdef Item item
    cdef bint from_right
    if n <= 12:
        for i in range(1, n):
            item, j = items[i], i
            while j and item.key < items[j - 1].key:
                items[j] = items[j - 1]
                j -= 1
            items[j] = item
        return
    sort_items(items, half, scratch)
    sort_items(items + half, n - half, scratch)
    if items[half - 1].key <= items[half].key:
        return
    memcpy(scratch, items, half * sizeof(Item))
    i, j = 0, half
    while i < half and j < n:
        from_right = items[j].key < scratch[i].key
        items[i + j - half] = (&items[j] if from_right else &scratch[i])[0]
        j += from_right
        i += not from_right
    memcpy(items + i + j - half, scratch + i, (half - i) * sizeof(Item))


cdef inline void keep_extremes(Item* items, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Leave at the front the first and the last `k` of a stable sort. There is room for n + k."""
    cdef Py_ssize_t i, j
    cdef Item item
    sort_items(items, 2 * k, items + n)
    for i in range(2 * k, n):
        item = items[i]
        if item.key < items[k - 1].key:
            j = k - 1
            while j and item.key < items[j - 1].key:
                items[j] = items[j - 1]
                j -= 1
            items[j] = item
        elif item.key >= items[k].key:
            j = k
            while j < 2 * k - 1 and item.key >= items[j + 1].key:
                items[j] = items[j + 1]
                j += 1
            items[j] = item
