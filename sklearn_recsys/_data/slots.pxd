"""An open-addressing hash table from well-mixed 64-bit keys to positions."""

from libc.stdint cimport int32_t, uint64_t


cdef packed struct Slot:
    uint64_t key
    int32_t position  # -1 while the slot is free


cdef struct Slots:
    Slot* slots
    uint64_t size


cdef inline Py_ssize_t slots_for(Py_ssize_t n_keys) noexcept nogil:
    return 2 * n_keys + 8


cdef inline Slot* home_of(Slots table, uint64_t key) noexcept nogil:
    """Where the search for a key starts. A table has fewer than 2**32 slots."""
    return table.slots + ((key >> 32) * table.size >> 32)


cdef inline Slot* probe(Slots table, uint64_t key) noexcept nogil:
    """The slot that holds the key, or else the free one that it would take."""
    cdef Slot* slot = home_of(table, key)
    while slot.key != key and slot.position >= 0:
        slot = slot + 1 if slot + 1 < table.slots + table.size else table.slots
    return slot
