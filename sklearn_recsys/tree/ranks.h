/* Ranks values among up to 255 rising bounds, by binary searches that run side by side. */
#ifndef SKLEARN_RECSYS_RANKS_H
#define SKLEARN_RECSYS_RANKS_H

#include "simd512.h"

enum { RANKS_AT_ONCE = 64, LEAST_HEAP = 16 };

/* The bounds are searched as a heap: node k has the children 2 k and 2 k + 1, and 1 is the root.
   It has 2^depth entries, and at least LEAST_HEAP must be readable. */
static inline int heap_depth(Py_ssize_t n_bounds) {
    int depth = 0;
    while (n_bounds >> depth) depth++;
    return depth;
}

static inline void fill_heap(double *heap, const double *bounds, Py_ssize_t n_bounds) {
    const int depth = heap_depth(n_bounds);
    for (int level = 0; level < depth; level++)
        for (int k = 0; k < 1 << level; k++) {
            const int place = ((2 * k + 1) << (depth - 1 - level)) - 1;
            heap[(1 << level) + k] = place < n_bounds ? bounds[place] : INFINITY;
        }
}

/* Count the bounds below each of RANKS_AT_ONCE values. NaN gets the rank `missing`. */
static inline void rank_values_plain(const double *values, const double *heap, int depth,
                                     uint8_t missing, uint8_t *ranks) {
    for (int first = 0; first < RANKS_AT_ONCE; first += 8) {
        size_t nodes[8] = {1, 1, 1, 1, 1, 1, 1, 1};
        for (int level = 0; level < depth; level++)
            for (int i = 0; i < 8; i++) nodes[i] += nodes[i] + (heap[nodes[i]] < values[first + i]);
        for (int i = 0; i < 8; i++)
            ranks[first + i] = isnan(values[first + i]) ? missing : nodes[i] - (1u << depth);
    }
}

#ifdef AVX512
static AVX512 void rank_values_avx512(const double *values, const double *heap, int depth,
                                      uint8_t missing, uint8_t *ranks) {
    const __m512i one = _mm512_set1_epi64(1);
    __m512i nodes[8] = {one, one, one, one, one, one, one, one};
#pragma GCC unroll 8
    for (int level = 0; level < 8; level++) {
        if (level == depth) break;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            __m512d bound = level < 4 ? look_up(heap, LEAST_HEAP, nodes[i])
                                      : look_up(heap + (1 << level), 1 << level, nodes[i]);
            __mmask8 is_below = _mm512_cmplt_pd_mask(bound, _mm512_loadu_pd(values + 8 * i));
            __m512i left = _mm512_slli_epi64(nodes[i], 1);
            nodes[i] = _mm512_mask_add_epi64(left, is_below, left, one);
        }
    }
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) {
        __m512d value = _mm512_loadu_pd(values + 8 * i);
        __m512i found = _mm512_mask_sub_epi64(_mm512_set1_epi64(missing),
                                              _mm512_cmpord_pd_mask(value, value), nodes[i],
                                              _mm512_set1_epi64(1 << depth));
        _mm_storel_epi64((__m128i *)(ranks + 8 * i), _mm512_cvtepi64_epi8(found));
    }
}
#endif

#define rank_values(uses_avx512, ...) EITHER(uses_avx512, rank_values)(__VA_ARGS__)

#endif
