#include <sys/resource.h>

#include "check.h"

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void memory_grows_by_less_than_half_the_message(void) {
    enum { BLOCK = 7, COUNT = 1 << 20 };
    long(*rows)[BLOCK + 1] = malloc(COUNT * sizeof *rows);
    MPI_Datatype type;
    EACH(i, COUNT) EACH(j, BLOCK + 1) rows[i][j] = rank ? -1 : i + j;
    MPI_Type_vector(COUNT, BLOCK, BLOCK + 1, MPI_LONG, &type);
    MPI_Type_commit(&type);
    long before = peak_kib();
    if (rank == 0) MPI_Send(rows, 1, type, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(rows, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(peak_kib() - before < (long)(COUNT * BLOCK * sizeof(long) / 2048));
    if (rank == 1) EACH(i, COUNT) EACH(j, BLOCK + 1) CHECK(rows[i][j] == (j < BLOCK ? i + j : -1));
    MPI_Type_free(&type);
    free(rows);
}

MAIN(memory_grows_by_less_than_half_the_message)
