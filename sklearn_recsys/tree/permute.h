/* Rearranges eight row numbers, for _partition.pyx. With AVX2 that is one instruction. */
#include <stdint.h>
#include <string.h>

/* `to` may overlap `from`. */
static inline void permute_eight(uint32_t *to, const uint32_t *from, const uint32_t *places) {
#if defined(__GNUC__) && !defined(__clang__)
    typedef uint32_t Eight __attribute__((vector_size(32), aligned(4), may_alias));
    *(Eight *)to = __builtin_shuffle(*(const Eight *)from, *(const Eight *)places);
#else
    uint32_t eight[8];
    for (int i = 0; i < 8; i++) eight[i] = from[places[i]];
    memcpy(to, eight, sizeof eight);
#endif
}
