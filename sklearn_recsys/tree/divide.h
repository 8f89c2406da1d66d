/* Divides a node's rows by a column of bytes, for _partition.pyx, which has the plain `divide`. */
#include "simd512.h"

#ifdef AVX512
enum { SIXTEENS_AT_ONCE = 64, ROWS_AHEAD = 128 };

/* The bins of sixteen rising rows, each in the top byte of its lane. The first row is at least 3,
   and the column goes on to `last`. */
static inline AVX512 __m512i bins_of(const uint32_t *order, const uint8_t *column, uint32_t last) {
    const __m512i rows = _mm512_loadu_si512(order);
    const uint32_t first = order[0];
    if (order[15] - first >= 128 || last - first < 128)
        return _mm512_i32gather_epi32(rows, column - 3, 1);
    const __m512i places = _mm512_slli_epi32(_mm512_sub_epi32(rows, _mm512_set1_epi32(first)), 24);
    return _mm512_permutex2var_epi8(_mm512_loadu_si512(column + first), places,
                                    _mm512_loadu_si512(column + first + 64));
}

/* Move those of `n` rising rows that go left to the front, keeping their order, and count them. */
static AVX512 Py_ssize_t divide_avx512(uint32_t *order, uint32_t *scratch, Py_ssize_t n,
                                       const uint8_t *column, const uint8_t *goes_right,
                                       Py_ssize_t n_bins) {
    uint8_t sides[256] = {0};
    uint16_t masks[SIXTEENS_AT_ONCE];
    memcpy(sides, goes_right, n_bins < 256 ? n_bins : 256);
    const uint32_t last = n ? order[n - 1] : 0;
    const Py_ssize_t span = n ? last - order[0] : 0;
    const int step = span < 4 * n ? 16 : span < 16 * n ? 4 : 2; /* about one for each cache line */
    Py_ssize_t i = 0, n_right = 0;
    while (i < n) {
        Py_ssize_t size = order[i] < 3 ? 0 : (n - i) / 16;
        if (!size) {
            const uint32_t row = order[i];
            order[i - n_right] = scratch[n_right] = row;
            n_right += sides[column[row]], i += 1;
            continue;
        }
        size = size < SIXTEENS_AT_ONCE ? size : SIXTEENS_AT_ONCE;
        /* Reading comes first and alone: a gather would wait for the stores before it. */
        for (Py_ssize_t k = 0, at = i; k < size; k++, at += 16) {
            if (at + ROWS_AHEAD + 16 <= n)
                for (int j = 0; j < 16; j += step) prefetch(column + order[at + ROWS_AHEAD + j]);
            const __m512i side = look_up_bytes(sides, bins_of(order + at, column, last));
            masks[k] = _mm512_test_epi32_mask(side, _mm512_set1_epi32(1 << 24));
        }
        for (Py_ssize_t k = 0; k < size; k++, i += 16) {
            const __m512i rows = _mm512_loadu_si512(order + i);
            const __mmask16 right = masks[k], left = ~masks[k];
            _mm512_storeu_si512(scratch + n_right, _mm512_mask_compress_epi32(rows, right, rows));
            _mm512_storeu_si512(order + i - n_right, _mm512_mask_compress_epi32(rows, left, rows));
            n_right += __builtin_popcount(right);
        }
    }
    memcpy(order + n - n_right, scratch, n_right * sizeof(uint32_t));
    return n - n_right;
}
#else
#define divide_avx512(...) 0 /* may_use_avx512 never lets it be called */
#endif
