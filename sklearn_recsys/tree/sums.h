/* The sums of gradients and Hessians, in fixed point.

   Integer addition is exact and associative. So a sibling's histogram can be had by subtraction,
   and neither the number of threads nor the order of the rows can change a bit of a tree. */
#ifndef SKLEARN_RECSYS_SUMS_H
#define SKLEARN_RECSYS_SUMS_H

#include <stdint.h>
#include <string.h>

typedef struct { int64_t gradient, hessian; } Sums;

#if defined(__GNUC__) /* one vector addition, which GCC does not find by itself */
typedef int64_t SumsVector __attribute__((vector_size(16), aligned(8), may_alias));
static inline SumsVector load_sums(const Sums *sums) { return *(const SumsVector *)sums; }
static inline void add_to(Sums *total, SumsVector sums) { *(SumsVector *)total += sums; }
#else
typedef Sums SumsVector;
static inline SumsVector load_sums(const Sums *sums) { return *sums; }
static inline void add_to(Sums *total, SumsVector sums) {
    total->gradient += sums.gradient;
    total->hessian += sums.hessian;
}
#endif

/* When most features have many bins, their histograms lie this far apart, so that a cell's address
   needs no table. With 256, the same bin of every feature would compete for one cache set. */
#define SPACING 260
#define WORDS_PER_PASS 16 /* of four features; more, and a histogram would leave the L2 cache */

/* Hides a value from the optimizer, which would rearrange the addresses below into longer code. */
#if defined(__GNUC__)
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))
#else
#define OPAQUE(value)
#endif

/* Add one row to evenly spaced histograms. Unrolled, a cell takes four instructions. */
static inline void add_row(Sums *histogram, const uint8_t *bins, Py_ssize_t n_words,
                           SumsVector sums) {
    char *base = (char *)histogram;
    OPAQUE(base);
#if defined(__GNUC__)
#pragma GCC unroll 16
#endif
    for (int word = 0; word < WORDS_PER_PASS; word++) {
        if (word == n_words) break;
        for (int j = 4 * word; j < 4 * word + 4; j++) {
            size_t offset = bins[j] * sizeof(Sums);
            OPAQUE(offset);
            add_to((Sums *)(base + offset) + SPACING * j, sums);
        }
    }
}

#endif
