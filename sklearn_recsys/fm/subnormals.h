/* Under a penalty, factors that explain nothing shrink for ever. On x86, arithmetic on the
   subnormal numbers that they reach is several times slower, so a thread takes those for zero while
   it learns. MSVC gets the plain branch, as in the other headers. */
#ifdef __x86_64__
#include <xmmintrin.h>

enum { FLUSH_TO_ZERO = 0x8000 };

/* Return the mode to restore. */
static inline unsigned flush_subnormals(void) {
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_TO_ZERO);
    return mode;
}

static inline void restore_mode(unsigned mode) { _mm_setcsr(mode); }
#else
static inline unsigned flush_subnormals(void) { return 0; }
static inline void restore_mode(unsigned mode) { (void)mode; }
#endif
