/* The C twin of `bench-rust-api calls COUNT`: 8-byte latency and rate between two ranks. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { WINDOW = 64 };

static void ping_pong(int rank, long count) {
    uint64_t value = 0;
    for (long i = 0; i < count; i++) {
        if (rank == 0) {
            MPI_Send(&value, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(&value, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(&value, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Send(&value, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD);
        }
    }
}

static void stream(int rank, long windows) {
    uint64_t values[WINDOW] = {0};
    MPI_Request requests[WINDOW];
    for (long i = 0; i < windows; i++) {
        if (rank == 0) {
            for (int j = 0; j < WINDOW; j++)
                MPI_Isend(&values[j], 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, &requests[j]);
            MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            for (int j = 0; j < WINDOW; j++)
                MPI_Irecv(&values[j], 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, &requests[j]);
            MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        }
    }
}

/* The seconds for each of `count` rounds, after a tenth as many to warm up. */
static double measure(void (*rounds)(int, long), int rank, long count) {
    rounds(rank, count / 10);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    rounds(rank, count);
    return (MPI_Wtime() - start) / (double)count;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long count = argc == 2 ? atol(argv[1]) : 0;
    if (size != 2 || count < 8) {
        fputs("usage: rankwire run -n 2 calls COUNT\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    double round_trip = measure(ping_pong, rank, count);
    double window = measure(stream, rank, count / 8);
    if (rank == 0)
        printf("latency-c %.4f\nrate-c %.4f\n", round_trip * 1e6 / 2, WINDOW / window / 1e6);
    return MPI_Finalize();
}
