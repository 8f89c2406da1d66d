/* The inner loops of _sweeper.pyx, in C so that the compiler sees bytes and keeps them in vectors. */
#include "simd512.h"

enum { SWEEP_BLOCK = 256 };

/* A split. Leaves are numbered from left to right, and a row that has come down to a node stands at
   that node's first leaf. So a row moves only when it goes right. The middle three are bytes, each
   repeated four times, which fills a vector in one load. */
typedef struct {
    int32_t row;             /* of `ranks` */
    int32_t highest;         /* rank that goes left */
    int32_t here, right;     /* the first leaves of the node and of its right child */
    int32_t set;             /* -1, or a row of `sides`, with 1 for each rank that goes right */
} Test;

static VECTORIZED void sweep_block_plain(const Test *tests, Py_ssize_t n_tests, const int8_t *ranks,
                                         const int8_t *sides, uint8_t *leaves) {
    int8_t looked_up[SWEEP_BLOCK];
    uint8_t at[SWEEP_BLOCK] = {0};
    for (const Test *test = tests; test < tests + n_tests; test++) {
        const int8_t *row = ranks + (Py_ssize_t)test->row * SWEEP_BLOCK;
        if (test->set >= 0) {
            const int8_t *side = sides + (Py_ssize_t)test->set * 256;
            for (int i = 0; i < SWEEP_BLOCK; i++) looked_up[i] = side[(uint8_t)row[i]];
            row = looked_up;
        }
        const int8_t highest = test->highest;
        const uint8_t here = test->here, step = (uint8_t)test->right - here;
        for (int i = 0; i < SWEEP_BLOCK; i++) {
            uint8_t is_here = -(at[i] == here), goes_right = -(row[i] > highest);
            at[i] += is_here & goes_right & step;
        }
        prefetch(test + 16); /* also keeps GCC from fusing tests, which it cannot vectorize */
    }
    memcpy(leaves, at, SWEEP_BLOCK);
}

/* Both may go on to a multiple of eight rows, and read 31 values past the last leaf's. */
static void add_values_plain(const double *values, Py_ssize_t n_leaves, const uint8_t *leaves,
                             Py_ssize_t n, double *scores) {
    for (Py_ssize_t i = 0; i < n; i++) scores[i] += values[leaves[i]];
}

#ifdef AVX512
static AVX512 void sweep_block_avx512(const Test *tests, Py_ssize_t n_tests, const int8_t *ranks,
                                      const int8_t *sides, uint8_t *leaves) {
    __m512i at[SWEEP_BLOCK / 64] = {{0}};
    for (const Test *test = tests; test < tests + n_tests; test++) {
        const int8_t *row = ranks + (Py_ssize_t)test->row * SWEEP_BLOCK;
        const __m512i highest = _mm512_set1_epi32(test->highest);
        const __m512i here = _mm512_set1_epi32(test->here), right = _mm512_set1_epi32(test->right);
        for (int i = 0; i < SWEEP_BLOCK / 64; i++) {
            __m512i rank = _mm512_loadu_si512(row + 64 * i);
            if (test->set >= 0) rank = look_up_bytes(sides + (Py_ssize_t)test->set * 256, rank);
            __mmask64 goes_right = _mm512_cmpgt_epi8_mask(rank, highest);
            __mmask64 moves = _mm512_mask_cmpeq_epi8_mask(goes_right, at[i], here);
            at[i] = _mm512_mask_mov_epi8(at[i], moves, right);
        }
    }
    for (int i = 0; i < SWEEP_BLOCK / 64; i++) _mm512_storeu_si512(leaves + 64 * i, at[i]);
}

static inline AVX512 __attribute__((always_inline)) void
add_from_table(const double *values, int size, const uint8_t *leaves, Py_ssize_t n, double *scores) {
    double table[64]; /* a copy cannot alias the scores, and so stays in registers */
    memcpy(table, values, size * sizeof(double));
    for (Py_ssize_t i = 0; i < n; i += 8) {
        __m512i index = _mm512_cvtepu8_epi64(_mm_loadl_epi64((const __m128i *)(leaves + i)));
        _mm512_storeu_pd(scores + i, _mm512_loadu_pd(scores + i) + look_up(table, size, index));
    }
}

static AVX512 void add_values_avx512(const double *values, Py_ssize_t n_leaves,
                                     const uint8_t *leaves, Py_ssize_t n, double *scores) {
    if (n_leaves <= 16) add_from_table(values, 16, leaves, n, scores);
    else if (n_leaves <= 32) add_from_table(values, 32, leaves, n, scores);
    else if (n_leaves <= 64) add_from_table(values, 64, leaves, n, scores);
    else add_values_plain(values, n_leaves, leaves, n, scores);
}
#endif

#define sweep_block(uses_avx512, ...) EITHER(uses_avx512, sweep_block)(__VA_ARGS__)
#define add_values(uses_avx512, ...) EITHER(uses_avx512, add_values)(__VA_ARGS__)
