/* Times the parallel regions of GCC's OpenMP on two threads, for serial_share.py, which preloads it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

static long n_regions;
static double callers_time, busy[2];
static clockid_t workers_clock;
static __thread double waited;
static __thread int is_caller;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* The CPU time of all threads, without their waiting in OpenMP. */
double useful_seconds(void) {
    double in_openmp = n_regions ? callers_time + seconds(workers_clock) : 0;
    return seconds(CLOCK_PROCESS_CPUTIME_ID) - in_openmp + busy[0] + busy[1];
}

#define ORIGINAL(name) \
    static void (*original)(); \
    if (!original) original = dlsym(dlopen("libgomp.so.1", RTLD_NOW), name)

#define WAITS(name) \
    void name(void) { \
        ORIGINAL(#name); \
        waited -= seconds(CLOCK_MONOTONIC); \
        original(); \
        waited += seconds(CLOCK_MONOTONIC); \
    }

WAITS(GOMP_barrier)
WAITS(GOMP_loop_end)

typedef struct { void (*body)(void *); void *data; } Region;

static void run(Region *region) {
    if (!is_caller) pthread_getcpuclockid(pthread_self(), &workers_clock);
    double start = seconds(CLOCK_MONOTONIC) - waited;
    region->body(region->data);
    busy[is_caller] += seconds(CLOCK_MONOTONIC) - waited - start;
}

void GOMP_parallel(void (*body)(void *), void *data, unsigned n_threads, unsigned flags) {
    ORIGINAL("GOMP_parallel");
    if (n_threads == 1) return original(body, data, n_threads, flags);
    is_caller = 1, n_regions += 1;
    callers_time -= seconds(CLOCK_THREAD_CPUTIME_ID);
    original(run, &(Region){body, data}, n_threads, flags);
    callers_time += seconds(CLOCK_THREAD_CPUTIME_ID);
}
