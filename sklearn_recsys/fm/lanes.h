/* Eight floats that the arithmetic operators treat as one number, where the compiler allows it.
   The plain branch, at the end, says what each helper means. */
#ifndef SKLEARN_RECSYS_LANES_H
#define SKLEARN_RECSYS_LANES_H

#include <math.h>
#include <stddef.h>

#if defined(__GNUC__)
typedef float Lanes __attribute__((vector_size(32), aligned(4), may_alias));
#define N_LANES 8
#define splat(x) ((x) - (Lanes){0})
#define lane_sum(v) ((((v)[0] + (v)[4]) + ((v)[2] + (v)[6])) + (((v)[1] + (v)[5]) + ((v)[3] + (v)[7])))
#define lane_roots(v) ((Lanes){sqrtf((v)[0]), sqrtf((v)[1]), sqrtf((v)[2]), sqrtf((v)[3]), \
                               sqrtf((v)[4]), sqrtf((v)[5]), sqrtf((v)[6]), sqrtf((v)[7])})

#if defined(__clang__)
#define pick __builtin_shufflevector
#else
#define pick(a, b, ...) __builtin_shuffle(a, b, (int __attribute__((vector_size(32)))){__VA_ARGS__})
#endif

/* Four columns. A half of `rows[j]` holds them for row j, and the other half for row j + 4. */
static inline void transpose_halves(float *to, ptrdiff_t stride, const Lanes *rows) {
    Lanes ab_low = pick(rows[0], rows[1], 0, 1, 8, 9, 4, 5, 12, 13);
    Lanes ab_high = pick(rows[0], rows[1], 2, 3, 10, 11, 6, 7, 14, 15);
    Lanes cd_low = pick(rows[2], rows[3], 0, 1, 8, 9, 4, 5, 12, 13);
    Lanes cd_high = pick(rows[2], rows[3], 2, 3, 10, 11, 6, 7, 14, 15);
    *(Lanes *)to = pick(ab_low, cd_low, 0, 2, 8, 10, 4, 6, 12, 14);
    *(Lanes *)(to + stride) = pick(ab_low, cd_low, 1, 3, 9, 11, 5, 7, 13, 15);
    *(Lanes *)(to + 2 * stride) = pick(ab_high, cd_high, 0, 2, 8, 10, 4, 6, 12, 14);
    *(Lanes *)(to + 3 * stride) = pick(ab_high, cd_high, 1, 3, 9, 11, 5, 7, 13, 15);
}

/* It takes four columns or eight, and reads the eight floats that end with the last. */
static inline void transpose(float *to, ptrdiff_t stride, float *const *rows, ptrdiff_t first,
                             int n_columns) {
    Lanes left[4], right[4];
    for (int j = 0; j < 4; j++) {
        Lanes upper = *(const Lanes *)(rows[j] + first + n_columns - 8);
        Lanes lower = *(const Lanes *)(rows[j + 4] + first + n_columns - 8);
        left[j] = pick(upper, lower, 0, 1, 2, 3, 8, 9, 10, 11);
        right[j] = pick(upper, lower, 4, 5, 6, 7, 12, 13, 14, 15);
    }
    if (n_columns == 8) transpose_halves(to, stride, left);
    transpose_halves(to + (n_columns - 4) * stride, stride, right);
}
#undef pick

#else
typedef float Lanes;
#define N_LANES 1
#define splat(x) (x)
#define lane_sum(v) (v)
#define lane_roots(v) sqrtf(v)

static inline void transpose(float *to, ptrdiff_t stride, float *const *rows, ptrdiff_t first,
                             int n_columns) {
    for (int j = 0; j < N_LANES; j++)
        for (int i = 0; i < n_columns; i++) to[i * stride + j] = rows[j][first + i];
}
#endif

#endif
