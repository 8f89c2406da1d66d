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

/* A row's gradient and Hessian in 16 bits each, with the gradient above. */
static inline int32_t pack(int64_t gradient, int64_t hessian) {
    return (int32_t)(((uint64_t)gradient << 16) + hessian);
}

static inline Sums unpack(int32_t packed) { return (Sums){packed >> 16, packed & 0xffff}; }

#endif
