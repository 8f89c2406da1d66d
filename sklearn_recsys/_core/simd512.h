/* What the AVX-512 twins of the plain loops share. Each gives the same bits as its plain loop. */
#ifndef SKLEARN_RECSYS_SIMD512_H
#define SKLEARN_RECSYS_SIMD512_H

#include <stdlib.h>

#include "simd.h"

#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__) \
    && !defined(SKLEARN_RECSYS_NO_AVX2)
#include <immintrin.h>

/* As VECTORIZED, with a third copy: for the few loops that arithmetic bounds, and not memory. */
#define WIDELY_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default"), flatten))

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,popcnt")))
#define EITHER(uses_avx512, name) ((uses_avx512) ? name##_avx512 : name##_plain)

/* VBMI came with Ice Lake and Zen 4, which have all the rest. Call this with the GIL. */
static inline int may_use_avx512(void) {
    return __builtin_cpu_supports("avx512vbmi") && !getenv("SKLEARN_RECSYS_NO_AVX512");
}

/* table[index % size] in each lane, for a constant size of 16, 32, 64 or 128. It beats a gather. */
static inline AVX512 __attribute__((always_inline)) __m512d
look_up(const double *table, int size, __m512i index) {
    __m512d found[8];
    for (int i = 0; i < size / 16; i++) {
        __m512d low = _mm512_loadu_pd(table + 16 * i), high = _mm512_loadu_pd(table + 16 * i + 8);
        found[i] = _mm512_permutex2var_pd(low, index, high);
    }
    for (int bit = 16; bit < size; bit *= 2) {
        __mmask8 is_set = _mm512_test_epi64_mask(index, _mm512_set1_epi64(bit));
        for (int i = 0; i < size / bit / 2; i++)
            found[i] = _mm512_mask_blend_pd(is_set, found[2 * i], found[2 * i + 1]);
    }
    return found[0];
}

/* table[index] in each byte, for a table of 256. */
static inline AVX512 __m512i look_up_bytes(const void *table, __m512i index) {
    __m512i parts[4];
    for (int i = 0; i < 4; i++) parts[i] = _mm512_loadu_si512((const char *)table + 64 * i);
    return _mm512_mask_blend_epi8(_mm512_movepi8_mask(index),
                                  _mm512_permutex2var_epi8(parts[0], index, parts[1]),
                                  _mm512_permutex2var_epi8(parts[2], index, parts[3]));
}

#else
#define WIDELY_VECTORIZED
#define EITHER(uses_avx512, name) ((void)(uses_avx512), name##_plain)
static inline int may_use_avx512(void) { return 0; }
#endif

#endif
