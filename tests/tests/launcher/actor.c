/* A rank for the launcher's tests. The first argument names its part. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

/* Swaps ranks with the peers `step` places away, and returns MPI's error code. */
static int shift(int step) {
    int from = (rank + size - step) % size, got = -1;
    int error = MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &got, 1, MPI_INT, from, 0,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!error && got != from)
        exit(99);
    return error;
}

/* Point to point, so that every pair of ranks has a link. */
static void all_to_all(void) {
    int got[size];
    MPI_Request requests[2 * size];
    for (int step = 0; step < size; step++) {
        int peer = (rank + step) % size;
        MPI_Irecv(&got[peer], 1, MPI_INT, peer, 2, MPI_COMM_WORLD, &requests[2 * step]);
        MPI_Isend(&rank, 1, MPI_INT, peer, 2, MPI_COMM_WORLD, &requests[2 * step + 1]);
    }
    for (int index = 0; index < 2 * size; index++)
        MPI_Wait(&requests[index], MPI_STATUS_IGNORE);
    for (int peer = 0; peer < size; peer++)
        if (got[peer] != peer)
            exit(99);
}

static volatile sig_atomic_t signals;

static void count_signal(int number) { signals++; }

static void wait_for(int peer) { MPI_Recv(NULL, 0, MPI_INT, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

int main(int argc, char **argv) {
    const char *part = argv[1];
    int number = argc > 2 ? atoi(argv[2]) : 0;
    setvbuf(stdout, NULL, _IOLBF, 0);
    alarm(600); /* in case the test itself is killed */
    if (getenv("BEFORE_INIT") && !atoi(getenv("RANKWIRE_RANK"))) {
        char *command = strdup(getenv("BEFORE_INIT"));
        unsetenv("BEFORE_INIT");
        if (system(command))
            return 98;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int last = size - 1;
    shift(1);

    if (!strcmp(part, "hello")) {
        printf("%d of %d\n", rank, size);
    } else if (!strcmp(part, "all-to-all")) {
        all_to_all();
        printf("%d\n", rank);
    } else if (!strcmp(part, "forever")) {
        printf("%d %d\n", rank, getpid());
        for (;; usleep(1000))
            shift(1);
    } else if (!strcmp(part, "hold")) {
        printf("%d\n", getpid());
        if (rank == 0)
            getchar();
        MPI_Barrier(MPI_COMM_WORLD);
    } else if (!strcmp(part, "late-send")) {
        /* Once its input has ended, rank 0 sends to rank 1, which it has talked to, and to rank 2, which it has not. */
        if (rank == 0)
            getchar();
        for (int peer = 1; peer <= 2 && rank == 0; peer++)
            MPI_Send(&rank, 1, MPI_INT, peer, 3, MPI_COMM_WORLD);
        printf("%d finalizes\n", rank);
        MPI_Finalize();
        printf("%d has finalized\n", rank);
        return 0;
    } else if (!strcmp(part, "count")) {
        /* Counts SIGUSR1 until a second after the first. */
        signal(SIGUSR1, count_signal);
        puts("ready");
        for (int ticks = 0; ticks < 100; ticks += signals > 0)
            usleep(10000);
        printf("got %d\n", signals);
    } else if (!strcmp(part, "child")) {
        printf("%d\n", WEXITSTATUS(system(argv[2])));
    } else if (!strcmp(part, "survive")) {
        /* The last rank waits to be killed or cut off. The others notice, and go on among themselves. */
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        MPI_Barrier(MPI_COMM_WORLD);
        printf("%d %d\n", rank, getpid());
        if (rank == last)
            pause();
        int error = MPI_Recv(NULL, 0, MPI_INT, last, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        size--;
        if (error && !shift(1))
            printf("%d survived\n", rank);
    } else {
        /* The last rank fails as `part` says, while each other one waits for the next. */
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank != last)
            wait_for(rank + 1);
        else if (!strcmp(part, "abort"))
            MPI_Abort(MPI_COMM_WORLD, number);
        else if (!strcmp(part, "raise"))
            raise(number);
        exit(number);
    }
    MPI_Finalize();
    return 0;
}
