"""The regularized objective of a leaf, and the scan of a feature's bins for the best cut.

All in the fixed-point units of the sums. A side's score is twice the fall in the objective,
G^2 / (H + l2) when nothing constrains it, which is XGBoost's convention.
"""

from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport int64_t

from sklearn_recsys.tree._sums cimport Sums, minus


cdef extern from "gain.h" nogil:
    enum:
        CUTS_AT_ONCE
        SIDES_AT_ONCE

    bint any_side_may_beat(const Sums* sides, Sums total, double l2, int64_t least, double score)
    Py_ssize_t best_free_cut(const Sums* entries, Py_ssize_t n, Sums* left, Sums total, double l2,
                             int64_t least, double bar, double* score, Sums* chosen)


cdef enum:
    FEW_ENTRIES = 4


cdef struct Penalty:
    double l1, l2
    int64_t min_hessian  # of a child; at least 1
    int64_t min_count, count_mask  # of a child, and the bits of a Hessian that count its rows


cdef struct Limits:
    double low, high  # on a leaf's value


cdef struct Cut:
    double score  # of both sides together
    Py_ssize_t position  # of the last entry on the left
    Sums left
    bint missing_left


cdef inline double to_beat(double score) noexcept nogil:
    """Scores within rounding of each other are tied, and the earlier candidate keeps its place."""
    return score + 1e-11 * fabs(score)


cdef inline bint is_too_small(int64_t hessian, const Penalty* penalty) noexcept nogil:
    return (hessian & penalty.count_mask) < penalty.min_count


cdef inline double leaf_value(Sums sums, const Penalty* penalty, Limits limits) noexcept nogil:
    cdef double pull = copysign(max(fabs(<double>sums.gradient) - penalty.l1, 0.0), sums.gradient)
    return max(limits.low, min(-pull / max(sums.hessian + penalty.l2, 1.0), limits.high))


cdef inline double leaf_score(Sums sums, double value, const Penalty* penalty) noexcept nogil:
    return -(2 * (sums.gradient * value + penalty.l1 * fabs(value))
             + (sums.hessian + penalty.l2) * value * value)


cdef inline bint cut_may_beat(Sums side, Sums total, const Penalty* penalty,
                              double score) noexcept nogil:
    """Without a division. It ignores constraints, which only lower a score."""
    cdef Sums other = minus(total, side)
    cdef double a = side.gradient, b = other.gradient
    if penalty.l1:
        a, b = max(fabs(a) - penalty.l1, 0.0), max(fabs(b) - penalty.l1, 0.0)
    cdef double curve_a = side.hessian + penalty.l2, curve_b = other.hessian + penalty.l2
    return (
        (min(side.hessian, other.hessian) >= penalty.min_hessian)
        & (a * a * curve_b + b * b * curve_a > score * curve_a * curve_b)
    )


cdef inline bint may_beat(const Sums* entries, Py_ssize_t n, Sums left, Sums total,
                          const Penalty* penalty, double score) noexcept nogil:
    """For a few bins, this is far cheaper than scoring in vectors."""
    cdef Py_ssize_t i
    for i in range(n):
        left.gradient += entries[i].gradient
        left.hessian += entries[i].hessian
        if cut_may_beat(left, total, penalty, score):
            return True
    return False


cdef inline bint scan_freely(const Sums* entries, Py_ssize_t start, Py_ssize_t n, Sums left,
                             Sums total, const Penalty* penalty, Cut* best) noexcept nogil:
    cdef Py_ssize_t position
    cdef bint improved = False
    if n <= FEW_ENTRIES and not may_beat(entries + start, n - start, left, total, penalty,
                                         best.score):
        return False
    while start < n:
        position = best_free_cut(
            entries + start, min(n - start, <Py_ssize_t>CUTS_AT_ONCE), &left, total, penalty.l2,
            penalty.min_hessian, to_beat(best.score), &best.score, &best.left,
        )
        if position >= 0:
            best.position, improved = start + position, True
        start += CUTS_AT_ONCE
    return improved


cdef inline bint scan_one_way(const Sums* entries, Py_ssize_t start, Py_ssize_t n, Sums left,
                              Sums total, const Penalty* penalty, Limits limits, int direction,
                              Cut* best) noexcept nogil:
    cdef Py_ssize_t i, found = -1
    cdef int64_t rest
    if penalty.min_count:  # leave out the cuts at either end
        while start < n and is_too_small(left.hessian + entries[start].hessian, penalty):
            left.gradient += entries[start].gradient
            left.hessian += entries[start].hessian
            start += 1
        rest, i = total.hessian - left.hessian, start
        while i < n and not is_too_small(rest - entries[i].hessian, penalty):
            rest -= entries[i].hessian
            i += 1
        n = i
    if direction == 0 and penalty.l1 == 0 and limits.low == -INFINITY and limits.high == INFINITY:
        return scan_freely(entries, start, n, left, total, penalty, best)
    cdef double bar = to_beat(best.score), score, a, b
    cdef int64_t least = penalty.min_hessian, most = total.hessian - least
    cdef Sums right
    for i in range(start, n):
        left.gradient += entries[i].gradient
        left.hessian += entries[i].hessian
        if left.hessian < least:
            continue
        if left.hessian > most:
            break
        right = minus(total, left)
        a, b = leaf_value(left, penalty, limits), leaf_value(right, penalty, limits)
        score = leaf_score(left, a, penalty) + leaf_score(right, b, penalty)
        if score > bar and direction * (b - a) >= 0:
            found, bar = i, to_beat(score)
            best.score, best.position, best.left = score, i, left
    return found >= 0


cdef inline bint scan(const Sums* entries, Py_ssize_t n, Sums missing, Sums total,
                      const Penalty* penalty, Limits limits, int direction,
                      Cut* best) noexcept nogil:
    """Try each cut with the missing values on either side. Return whether `best` was beaten."""
    cdef Py_ssize_t start = 0
    cdef bint improved = scan_one_way(
        entries, 0, n, Sums(0, 0), total, penalty, limits, direction, best
    )
    if improved:  # with none missing here, later ones go the way that most rows went
        best.missing_left = not missing.hessian and best.left.hessian > 0.5000001 * total.hessian
    if missing.hessian:
        while start < n and entries[start].hessian == 0:
            start += 1
        if scan_one_way(entries, start, n, missing, total, penalty, limits, direction, best):
            best.missing_left = improved = True
    return improved
