/* Compiler-specific help for the kernels, and elementary functions that vectorize. */
#ifndef SKLEARN_RECSYS_SIMD_H
#define SKLEARN_RECSYS_SIMD_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* A VECTORIZED function is compiled twice, with all that it calls inlined, and the loader picks
   the AVX2 version where the CPU has it. That needs glibc's indirect functions. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__) \
    && !defined(SKLEARN_RECSYS_NO_AVX2)
#define VECTORIZED __attribute__((target_clones("avx2", "default"), flatten))
#else
#define VECTORIZED
#endif

#if defined(__GNUC__)
/* Without the empty asm, GCC finds a function that only prefetches useless, and drops its calls. */
#define prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
/* Only as far as the L2 cache, which can have more misses under way than the L1. */
#define prefetch_far(address) do { __builtin_prefetch(address, 0, 2); __asm__ volatile(""); } while (0)
#else
#define prefetch(address) ((void)(address))
#define prefetch_far(address) ((void)(address))
#endif

static inline uint64_t bits_of(double x) { uint64_t bits; memcpy(&bits, &x, 8); return bits; }
static inline double double_of(uint64_t bits) { double x; memcpy(&x, &bits, 8); return x; }

static inline int lowest_set_bit(uint64_t word) {
#if defined(__GNUC__)
    return __builtin_ctzll(word);
#else
    int position = 0;
    while (!(word >> position & 1)) position++;
    return position;
#endif
}

/* Adding this rounds a double below 2^51 to an integer, which then fills the low bits. */
#define ROUNDER 0x1.8p52

static inline int64_t vector_round(double x) { return bits_of(x + ROUNDER) - bits_of(ROUNDER); }

/* libm's functions are calls, which keep a loop scalar. These are branch-free, and accurate to a
   few units in the last place. */

/* exp(x) = two_to_k (1 + the result), for x up to 700. Below -700, x counts as -700. */
static inline double exp_in_parts(double x, double *two_to_k) {
    x = x < -700.0 ? -700.0 : x;
    double shifted = x * 0x1.71547652b82fep0 + ROUNDER, k = shifted - ROUNDER;
    double r = (x - k * 0x1.62e42feep-1) - k * 0x1.a39ef35793c76p-33; /* x = k ln 2 + r */
    double r2 = r * r, r4 = r2 * r2; /* Taylor terms in pairs, for a short dependency chain */
    double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
    double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
    double high = (1.0 / 3628800 + r * (1.0 / 39916800))
                  + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
    *two_to_k = double_of((bits_of(shifted) + 1023) << 52);
    return r + r2 * (low + r4 * (middle + r4 * high));
}

static inline double vector_exp(double x) {
    double two_to_k, rest = exp_in_parts(x, &two_to_k);
    return two_to_k * rest + two_to_k;
}

static inline double vector_expm1(double x) {
    double two_to_k, rest = exp_in_parts(x, &two_to_k);
    return two_to_k * rest + (two_to_k - 1.0);
}

/* log(1 + x) for finite x >= 0. */
static inline double vector_log1p(double x) {
    const uint64_t one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd;
    uint64_t exponent = (bits_of(1.0 + x) + (one - root_half)) >> 52;
    double k = double_of(exponent | 0x4330000000000000) - (0x1p52 + 1023);
    double two_to_k = double_of(exponent << 52);
    /* 1 + x = 2^k m with m near 1, and log m = 2 atanh(s). */
    double s = (x + (1.0 - two_to_k)) / (x + (1.0 + two_to_k));
    double q = s * s, q2 = q * q, q4 = q2 * q2;
    double low = (1.0 / 3 + q * (1.0 / 5)) + q2 * (1.0 / 7 + q * (1.0 / 9));
    double high = (1.0 / 11 + q * (1.0 / 13)) + q2 * (1.0 / 15 + q * (1.0 / 17));
    return k * 0x1.62e42fefa39efp-1 + 2.0 * (s + s * q * (low + q4 * (high + q4 * (1.0 / 19))));
}

#endif
