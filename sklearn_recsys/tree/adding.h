/* The inner loop of dense histograms: most of the time of a fit. */
#include "simd.h"
#include "sums.h"

enum {
    /* Rows are added to a tally, in which features lie this many cells apart, so that a cell's
       address needs no table. With 256, the same bin of every feature would share a cache set. */
    SPACING = 264,
    WORDS_PER_PASS = 16, /* of four features; more, and a tally would leave the L2 cache */
    /* Packed rows are tallied in 32 bits each for gradient and Hessian, which hold so many. */
    MOST_PACKED_ROWS = 65536,
    FAR_AHEAD = 64, /* rows. Fetching in two stages nearly halves the time of a deep node. */
    NEAR_AHEAD = 4,
};

#if defined(__GNUC__)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
/* Hides a value from the optimizer, which would rearrange the addresses below into longer code. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))
#else
#define ALWAYS_INLINE inline
#define UNROLLED
#define OPAQUE(value)
#endif

typedef struct {
    const uint32_t *order; /* the rows to add */
    Py_ssize_t size;
    const uint8_t *bins; /* of all rows, `stride` bytes apart */
    Py_ssize_t stride;
    const Sums *sums; /* of all rows, unless they are `packed` */
    const int32_t *packed;
} Rows;

static ALWAYS_INLINE void add_words(Rows rows, int n_words, int is_packed, char *tally) {
    const char *amounts = is_packed ? (const char *)rows.packed : (const char *)rows.sums;
    const size_t amount_size = is_packed ? sizeof(int32_t) : sizeof(Sums);
    const int may_straddle = 64 % rows.stride != 0; /* two cache lines */
    OPAQUE(tally);
    for (Py_ssize_t i = 0; i < rows.size && i < FAR_AHEAD; i++) {
        prefetch_far(rows.bins + rows.order[i] * rows.stride);
        prefetch_far(amounts + rows.order[i] * amount_size);
    }
    for (Py_ssize_t i = 0; i < rows.size; i++) {
        if (i + FAR_AHEAD < rows.size) {
            const size_t far = rows.order[i + FAR_AHEAD], near = rows.order[i + NEAR_AHEAD];
            prefetch_far(rows.bins + far * rows.stride);
            if (may_straddle) prefetch_far(rows.bins + far * rows.stride + 4 * n_words - 1);
            prefetch_far(amounts + far * amount_size);
            prefetch(rows.bins + near * rows.stride);
            prefetch(amounts + near * amount_size);
        }
        const size_t row = rows.order[i];
        const Sums own = is_packed ? unpack(rows.packed[row]) : rows.sums[row];
        const uint64_t both = ((uint64_t)own.gradient << 32) + own.hessian;
        const SumsVector vector = load_sums(is_packed ? &own : rows.sums + row);
        UNROLLED for (int word = 0; word < n_words; word++) {
            uint32_t four; /* one load and shifts are quicker than four loads */
            memcpy(&four, rows.bins + row * rows.stride + 4 * word, 4);
            UNROLLED for (int k = 0; k < 4; k++) {
                size_t bin = (four >> 8 * k & 255) * (is_packed ? 1 : sizeof(Sums));
                OPAQUE(bin);
                if (is_packed) ((uint64_t *)tally)[SPACING * (4 * word + k) + bin] += both;
                else add_to((Sums *)(tally + bin) + SPACING * (4 * word + k), vector);
            }
        }
    }
}

/* Each number of words gets a loop of its own, without a branch inside a row. */
static VECTORIZED void add_rows(Rows rows, int n_words, void *tally) {
#define CASE(n) \
    case n: rows.packed ? add_words(rows, n, 1, tally) : add_words(rows, n, 0, tally); break;
    switch (n_words) {
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8)
        CASE(9) CASE(10) CASE(11) CASE(12) CASE(13) CASE(14) CASE(15) CASE(16)
    }
#undef CASE
}
