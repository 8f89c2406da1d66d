/* The inner loop of _sweeper.pyx, in C so that the compiler sees bytes and keeps them in vectors. */
#include "simd.h"

enum { SWEEP_BLOCK = 128 };

/* A test is five numbers: the row of `ranks`, the highest rank that goes left, the node, its left
   child, and its row of `sides` or -1. That row holds 1 for each of 256 ranks that goes right. */
static inline void sweep_block(const int32_t *tests, Py_ssize_t n_tests, const uint8_t *ranks,
                               const int8_t *sides, int32_t *leaves) {
    int8_t looked_up[SWEEP_BLOCK];
    uint8_t at[SWEEP_BLOCK] = {0};
    for (const int32_t *test = tests; test < tests + 5 * n_tests; test += 5) {
        const int8_t *row = (const int8_t *)ranks + (Py_ssize_t)test[0] * SWEEP_BLOCK;
        const int8_t highest = test[4] < 0 ? test[1] : 0;
        if (test[4] >= 0) {
            const int8_t *side = sides + (Py_ssize_t)test[4] * 256 + 128;
            for (int i = 0; i < SWEEP_BLOCK; i++) looked_up[i] = side[row[i]];
            row = looked_up;
        }
        const uint8_t node = test[2], left = test[3];
        for (int i = 0; i < SWEEP_BLOCK; i++) {
            uint8_t is_here = -(at[i] == node), step = left - node + (row[i] > highest);
            at[i] += is_here & step;
        }
        prefetch(test + 64); /* also keeps GCC from fusing tests, which it cannot vectorize */
    }
    for (int i = 0; i < SWEEP_BLOCK; i++) leaves[i] = at[i];
}
