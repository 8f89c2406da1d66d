/* The default rules for a sparse row and one output, four weights at a time.

   They join the gathering, `weigh` and the dot product into one loop, and the gradients, `update`
   and the writing back into another, which halves the instructions. They give the bits of those
   plain loops, which dense rows take, and so does every row without GCC's or clang's vectors. */
#ifndef SKLEARN_RECSYS_FUSED_H
#define SKLEARN_RECSYS_FUSED_H

#include "simd.h"

typedef enum { NOT_FUSED, FUSED_FTRL, FUSED_RDA, FUSED_FOBOS } Fusion; /* FOBOS without penalties */

typedef struct {
    double rate, inverse_rate, beta, l1, l2, n_rows;
    double *table;
    double *scratch; /* for each four: the two slots that the rule reads, and the weights */
    Py_ssize_t size, size_ahead;
    const int32_t *columns, *columns_ahead; /* both can be read up to a multiple of four */
    const double *values;
} FusedRow;

#if defined(__clang__) || __GNUC__ >= 12
#define CAN_FUSE 1
#pragma GCC diagnostic ignored "-Wpsabi" /* no vector is passed to a function that is not inlined */
#define INLINED static inline __attribute__((always_inline))

typedef double two __attribute__((vector_size(16), aligned(8), may_alias));
typedef double four __attribute__((vector_size(32), aligned(8), may_alias));
typedef int64_t four_bits __attribute__((vector_size(32)));

#define SHUFFLE __builtin_shufflevector
#define MAGNITUDE(x) ((four)((four_bits)(x) & INT64_MAX))
#define ROOT(x) ((four){sqrt((x)[0]), sqrt((x)[1]), sqrt((x)[2]), sqrt((x)[3])})

INLINED double *entry_of(Fusion rule, double *table, int32_t column) {
    return table + (Py_ssize_t)column * (rule == FUSED_FOBOS ? 3 : 2);
}

INLINED void fetch_entry(Fusion rule, double *table, int32_t column) {
    prefetch(entry_of(rule, table, column));
    if (rule == FUSED_FOBOS) prefetch(entry_of(rule, table, column) + 2); /* it may cross a line */
}

INLINED void soften(four *x, double threshold) {
    four excess = MAGNITUDE(*x) - threshold;
    *x = (four)(((four_bits)excess & ~(excess < 0)) | ((four_bits)*x & INT64_MIN));
}

/* Return the row's score. Both functions spread the prefetches of the later row among their work. */
INLINED double fused_score(Fusion rule, FusedRow row) {
    double threshold = rule == FUSED_RDA ? row.n_rows * row.l1 : row.l1;
    double floor = rule == FUSED_RDA ? row.beta + row.rate * row.n_rows * row.l2
                                     : row.beta * row.inverse_rate + row.l2;
    four sums = {0}, *scratch = (four *)row.scratch;
    Py_ssize_t i, j;
    for (j = 0; j < row.size; j += 4, scratch += 3) {
        const double *a = entry_of(rule, row.table, row.columns[j]),
                     *b = entry_of(rule, row.table, row.columns[j + 1]),
                     *c = entry_of(rule, row.table, row.columns[j + 2]),
                     *d = entry_of(rule, row.table, row.columns[j + 3]);
        fetch_entry(rule, row.table, row.columns_ahead[j]);
        four ac = SHUFFLE(*(two *)a, *(two *)c, 0, 1, 2, 3);
        four bd = SHUFFLE(*(two *)b, *(two *)d, 0, 1, 2, 3);
        four first = SHUFFLE(ac, bd, 0, 4, 2, 6), weights = first;
        four last = SHUFFLE(ac, bd, 1, 5, 3, 7);
        if (rule == FUSED_FOBOS) last = (four){a[2], b[2], c[2], d[2]};
        else soften(&weights, threshold);
        if (rule == FUSED_FTRL) weights = -weights / (floor + last * row.inverse_rate);
        if (rule == FUSED_RDA) weights = -row.rate * weights / (floor + ROOT(last));
        scratch[0] = first, scratch[1] = last, scratch[2] = weights;
        if (j + 4 <= row.size) sums += weights * *(four *)(row.values + j);
    }
    double first_sum = sums[0];
    for (i = row.size & -4; i < row.size; i++) first_sum += scratch[-1][i & 3] * row.values[i];
    for (i = 1; i < j; i += 4) fetch_entry(rule, row.table, row.columns_ahead[i]);
    for (; j < row.size_ahead; j++) fetch_entry(rule, row.table, row.columns_ahead[j]);
    return (first_sum + sums[1]) + (sums[2] + sums[3]);
}

INLINED void store_slots(Fusion rule, const FusedRow *row, Py_ssize_t j, two slots) {
    double *entry = entry_of(rule, row->table, row->columns[j]);
    if (rule == FUSED_FOBOS) entry[0] = slots[0], entry[1] = row->n_rows, entry[2] = slots[1];
    else *(two *)entry = slots;
}

/* Update the weights just scored. Return whether a gradient fails to be below the limit. */
INLINED int fused_learn(Fusion rule, FusedRow row, double score_gradient, double limit) {
    const four *scratch = (four *)row.scratch;
    four_bits are_small = {-1, -1, -1, -1};
    for (Py_ssize_t j = 0; j < row.size; j += 4, scratch += 3) {
        fetch_entry(rule, row.table, row.columns_ahead[j + 2]);
        fetch_entry(rule, row.table, row.columns_ahead[j + 3]);
        four first = scratch[0], old = scratch[1], weights = scratch[2];
        four gradients = score_gradient * *(four *)(row.values + j);
        four last = old + gradients * gradients, squares = old * old + gradients * gradients;
        if (rule != FUSED_RDA) last = ROOT(squares);
        if (rule == FUSED_FTRL) first += gradients - (last - old) * row.inverse_rate * weights;
        if (rule == FUSED_RDA) first += gradients;
        if (rule == FUSED_FOBOS) first = weights - row.rate * gradients / (row.beta + last);
        four ac = SHUFFLE(first, last, 0, 4, 2, 6), bd = SHUFFLE(first, last, 1, 5, 3, 7);
        four_bits is_small = MAGNITUDE(gradients) < limit;
        Py_ssize_t n = row.size - j;
        if (n < 4) is_small |= (four_bits){0, 1, 2, 3} >= (int64_t)n;
        are_small &= is_small;
        store_slots(rule, &row, j, SHUFFLE(ac, ac, 0, 1));
        if (n > 1) store_slots(rule, &row, j + 1, SHUFFLE(bd, bd, 0, 1));
        if (n > 2) store_slots(rule, &row, j + 2, SHUFFLE(ac, ac, 2, 3));
        if (n > 3) store_slots(rule, &row, j + 3, SHUFFLE(bd, bd, 2, 3));
    }
    return !(are_small[0] & are_small[1] & are_small[2] & are_small[3]);
}

#else
#define CAN_FUSE 0
#define fused_score(rule, row) 0.0
#define fused_learn(rule, row, score_gradient, limit) 0
#endif

#endif
