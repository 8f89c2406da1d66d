/* Eight floats that the arithmetic operators treat as one number, where the compiler allows it. */
#if defined(__GNUC__)
typedef float Lanes __attribute__((vector_size(32), aligned(4), may_alias));
#define N_LANES 8
#define splat(x) ((x) - (Lanes){0})
#define lane_sum(v) ((((v)[0] + (v)[4]) + ((v)[2] + (v)[6])) + (((v)[1] + (v)[5]) + ((v)[3] + (v)[7])))
#else
typedef float Lanes;
#define N_LANES 1
#define splat(x) (x)
#define lane_sum(v) (v)
#endif
