/* The scores of many unconstrained cuts at once, for _gain.pxd. In C, so that it vectorizes. */
#include "simd512.h"
#include "sums.h"

enum { CUTS_AT_ONCE = 256 };

/* The same as a cast, for which AVX2 has no instruction. */
static inline double to_double(int64_t x) {
    double high = double_of(((uint64_t)x >> 32) ^ 0x4530000080000000) - (0x1p84 + 0x1p63 + 0x1p52);
    return high + double_of(((uint64_t)x & 0xffffffff) | 0x4330000000000000);
}

/* Add up to CUTS_AT_ONCE entries to `left`, and score a cut after each that is not empty. If
   the highest beats `bar`, write the first cut that is tied with it and return its position. */
static WIDELY_VECTORIZED Py_ssize_t
best_free_cut(const Sums *entries, Py_ssize_t n, Sums *left, Sums total, double l2, int64_t least,
              double bar, double *score, Sums *chosen) {
    int64_t gradients[CUTS_AT_ONCE], hessians[CUTS_AT_ONCE], scores[CUTS_AT_ONCE];
    int64_t gradient = left->gradient, hessian = left->hessian, highest = 0;
    const int64_t before = hessian, most = total.hessian - least;
    Py_ssize_t n_cuts = 0, i;
    for (i = 0; i < n; i++) {
        prefetch(entries + i + 96); /* another thread may have summed them */
        gradients[n_cuts] = gradient += entries[i].gradient;
        hessians[n_cuts] = hessian += entries[i].hessian;
        n_cuts += entries[i].hessian != 0;
    }
    left->gradient = gradient, left->hessian = hessian;
    for (i = 0; i < n_cuts; i++) { /* scores are not negative, so their bits keep their order */
        double a = to_double(gradients[i]), b = to_double(total.gradient - gradients[i]);
        double curve_a = to_double(hessians[i]) + l2;
        double curve_b = to_double(total.hessian - hessians[i]) + l2;
        int64_t is_allowed = -(int64_t)((hessians[i] >= least) & (hessians[i] <= most));
        scores[i] = bits_of((a * a * curve_b + b * b * curve_a) / (curve_a * curve_b)) & is_allowed;
        highest = scores[i] > highest ? scores[i] : highest;
    }
    if (!(double_of(highest) > bar && highest)) return -1;
    const double tied = double_of(highest) * (1 - 1e-11);
    for (i = 0; double_of(scores[i]) < tied; i++) continue;
    *score = double_of(scores[i]);
    chosen->gradient = gradients[i], chosen->hessian = hessians[i];
    for (i = 0, hessian = before; (hessian += entries[i].hessian) < chosen->hessian; i++) continue;
    return i;
}

enum { SIDES_AT_ONCE = 16 };

/* Whether any of SIDES_AT_ONCE cuts may beat `score`, each with one entry on a side by itself.
   As `cut_may_beat` in _gain.pxd, but without the L1 penalty, which only lowers a score. */
static WIDELY_VECTORIZED int any_side_may_beat(const Sums *sides, Sums total, double l2,
                                               int64_t least, double score) {
    int64_t any = 0;
    for (int i = 0; i < SIDES_AT_ONCE; i++) {
        const int64_t gradient = sides[i].gradient, hessian = sides[i].hessian;
        double a = to_double(gradient), b = to_double(total.gradient - gradient);
        double curve_a = to_double(hessian) + l2, curve_b = to_double(total.hessian - hessian) + l2;
        int64_t beats = a * a * curve_b + b * b * curve_a > score * curve_a * curve_b ? -1 : 0;
        any |= hessian >= least ? beats : 0;
    }
    return any != 0;
}
