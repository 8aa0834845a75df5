/* Checked traffic between ranks.
 *
 *   traffic all                every rank exchanges messages of several sizes with every other
 *   traffic bulk KIB COUNT     rank 0 sends to rank 1, a message at a time, and prints MB/s
 *   traffic endless KIB        the same until it fails; rank 1 prints its process id
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static void fill(unsigned *words, int count, unsigned seed) {
    for (int i = 0; i < count; i++) words[i] = seed * 2654435761u + i;
}

static void check(const unsigned *words, int count, unsigned seed) {
    for (int i = 0; i < count; i++) {
        if (words[i] != seed * 2654435761u + i) {
            fprintf(stderr, "rank %d: word %d of %d is wrong\n", rank, i, count);
            MPI_Abort(MPI_COMM_WORLD, 3);
        }
    }
}

static void all(void) {
    enum { MOST = 1 << 20 };
    unsigned *out = malloc(MOST * sizeof *out), *in = malloc(MOST * sizeof *in);
    for (int count = 1; count <= MOST; count *= 16) {
        fill(out, count, rank);
        for (int step = 1; step < size; step++) {
            int to = (rank + step) % size, from = (rank + size - step) % size;
            MPI_Sendrecv(out, count, MPI_UNSIGNED, to, 0, in, count, MPI_UNSIGNED, from, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            check(in, count, from);
        }
    }
    free(out);
    free(in);
}

/* Rank 1 checks a message after it has asked for the next, so that the network stays busy. */
static void transfer(unsigned *words, int count) {
    if (rank == 0) {
        MPI_Send(words, count, MPI_UNSIGNED, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Recv(words, count, MPI_UNSIGNED, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        check(words, count, 7);
        memset(words, 0, count * sizeof *words);
    }
}

/* With no limit on the messages when `messages` is negative. */
static void bulk(int kib, long messages) {
    int count = kib * 256;
    unsigned *words = calloc(count + 1, sizeof *words);
    if (rank == 0) fill(words, count, 7);
    /* The links come up, and learn their rates. */
    for (int i = 0; i < 3; i++) transfer(words, count);
    if (messages < 0 && rank == 1) {
        printf("%d\n", (int)getpid());
        fflush(stdout);
    }
    double start = MPI_Wtime();
    for (long i = 0; i != messages; i++) transfer(words, count);
    if (rank == 0) printf("%.1f\n", kib * 1024e-6 * messages / (MPI_Wtime() - start));
    free(words);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc == 2 && !strcmp(argv[1], "all")) {
        all();
    } else if (argc == 4 && !strcmp(argv[1], "bulk")) {
        bulk(atoi(argv[2]), atol(argv[3]));
    } else if (argc == 3 && !strcmp(argv[1], "endless")) {
        bulk(atoi(argv[2]), -1);
    } else {
        fprintf(stderr, "usage: traffic all | bulk KIB COUNT | endless KIB\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Finalize();
    return 0;
}
