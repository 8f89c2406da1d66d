/* Divides a node's rows by a column of bytes, for _partition.pyx, which has the plain `divide`. */
#include "simd512.h"

#ifdef AVX512
enum { ROWS_AHEAD = 128 };

/* Move those of `n` rising rows that go left to the front, keeping their order, and count them. */
static AVX512 Py_ssize_t divide_avx512(uint32_t *order, uint32_t *scratch, Py_ssize_t n,
                                       const uint8_t *column, const uint8_t *goes_right,
                                       Py_ssize_t n_bins) {
    uint8_t sides[256] = {0};
    memcpy(sides, goes_right, n_bins < 256 ? n_bins : 256);
    Py_ssize_t n_left = 0, n_right = 0;
    const Py_ssize_t span = n ? order[n - 1] - order[0] : 0;
    const int step = span < 4 * n ? 16 : span < 16 * n ? 4 : 2; /* about one for each cache line */
    for (Py_ssize_t i = 0; i < n;) {
        /* A gather reads four bytes, which end at the row's own. The first rows lack three. */
        if (i + 16 <= n && order[i] >= 3) {
            if (i + 16 + ROWS_AHEAD <= n)
                for (int k = 0; k < 16; k += step) prefetch(column + order[i + ROWS_AHEAD + k]);
            const __m512i rows = _mm512_loadu_si512(order + i);
            const __m512i words = _mm512_i32gather_epi32(rows, column - 3, 1);
            const __mmask16 right =
                _mm512_test_epi32_mask(look_up_bytes(sides, words), _mm512_set1_epi32(1 << 24));
            _mm512_storeu_si512(scratch + n_right, _mm512_maskz_compress_epi32(right, rows));
            _mm512_storeu_si512(order + n_left, _mm512_maskz_compress_epi32(~right, rows));
            n_right += __builtin_popcount(right), i += 16;
        } else {
            const uint32_t row = order[i];
            order[n_left] = scratch[n_right] = row;
            n_right += sides[column[row]], i += 1;
        }
        n_left = i - n_right;
    }
    memcpy(order + n_left, scratch, n_right * sizeof(uint32_t));
    return n_left;
}
#else
#define divide_avx512(...) 0 /* may_use_avx512 never lets it be called */
#endif
