/* What the benchmark programs share. */
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { TAG_DATA = 1, TAG_ACK = 2, TAG_NEVER = 3 };

static int rank, size;

static double clock_seconds(clockid_t id) {
    struct timespec t;
    clock_gettime(id, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static inline double now(void) { return clock_seconds(CLOCK_MONOTONIC); }

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "benchmark: rank %d: %s\n", rank, what);
    MPI_Abort(WORLD, 3);
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static inline double median(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

static uint64_t noise(size_t index) { return index * 0x9e3779b97f4a7c15u; }

static uint64_t *new_untouched_words(size_t bytes) {
    uint64_t *words = aligned_alloc(4096, (bytes + 4095) / 4096 * 4096);
    require(words != NULL, "out of memory");
    return words;
}

static inline uint64_t *new_words(size_t bytes) {
    uint64_t *words = new_untouched_words(bytes);
    for (size_t i = 0; i < bytes / 8; i++) words[i] = noise(i);
    return words;
}
