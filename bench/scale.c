/* The life of a large job, for bench/large and bench/simulation. The argument says what happens between init and
   finalize. Times are those of CLOCK_MONOTONIC, which namespaces of one machine share. */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, size;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void check(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "benchmark: %s on rank %d\n", what, rank);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

/* Each rank gives each a number of its own: by the collective, or with a message that needs a link for every pair. */
static void exchange(int by_pairs) {
    long *given = malloc(size * sizeof *given), *got = calloc(size, sizeof *got);
    MPI_Request *requests = malloc(2 * size * sizeof *requests);
    for (int peer = 0; peer < size; peer++)
        given[peer] = (long)rank * size + peer + 1;
    if (by_pairs) {
        for (int step = 0; step < size; step++) {
            int from = (rank + size - step) % size, to = (rank + step) % size;
            MPI_Irecv(&got[from], 1, MPI_LONG, from, 0, MPI_COMM_WORLD, &requests[2 * step]);
            MPI_Isend(&given[to], 1, MPI_LONG, to, 0, MPI_COMM_WORLD, &requests[2 * step + 1]);
        }
        for (int index = 0; index < 2 * size; index++)
            MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    } else {
        MPI_Alltoall(given, 1, MPI_LONG, got, 1, MPI_LONG, MPI_COMM_WORLD);
    }
    for (int peer = 0; peer < size; peer++)
        check(got[peer] == (long)peer * size + rank + 1, "wrong data");
    free(given), free(got), free(requests);
}

/* Talks to two neighbours, takes part in a sum, and prints the bytes of its heap. All then stay until the input ends. */
static void idle(void) {
    int from = (rank + size - 1) % size, got = -1, one = 1, sum = 0;
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &got, 1, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    check(got == from && sum == size, "wrong data");
    struct mallinfo2 heap = mallinfo2();
    printf("%zu\n", heap.uordblks + heap.hblkhd);
    fflush(stdout);
    if (rank == 0)
        getchar();
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    double times[2] = {now()}, last[2];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    check(argc == 2, "no case is named");
    if (!strcmp(argv[1], "idle")) {
        idle();
    } else {
        exchange(!strcmp(argv[1], "pairs"));
        times[1] = now();
        MPI_Reduce(times, last, 2, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
        if (rank == 0)
            printf("times %f %f\n", last[0], last[1]);
    }
    MPI_Finalize();
    return 0;
}
