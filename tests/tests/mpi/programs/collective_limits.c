/* With no argument, long collectives take little memory. With one, rank 1 gives another operation than the rest. */
#include <sys/resource.h>

#include "check.h"

enum { MIB = 1 << 20, COUNT = 48 * MIB / sizeof(int) };

static long peak(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
}

static void long_ones_work_in_the_users_buffer(void) {
    int *data = malloc(COUNT * sizeof *data);
    MPI_Request request;
    memset(data, 1, COUNT * sizeof *data);
    EACH(i, 10) MPI_Barrier(WORLD);
    long before = peak();
    MPI_Iallreduce(MPI_IN_PLACE, data, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Ibcast(data, COUNT, MPI_INT, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, data, COUNT / size, MPI_INT, WORLD);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, data, COUNT / size, MPI_INT, MPI_MAX, WORLD);
    CHECK(data[0] == 0x01010101 * size && data[COUNT / size - 1] == data[0]);
    CHECK(peak() - before <= 8 * MIB);
    free(data);
}

static void another_operation(void) {
    int value = 1;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM, WORLD);
}

int main(int argc, char **argv) {
    (void)argv;
    void (*const chosen)(void) = argc > 1 ? another_operation : long_ones_work_in_the_users_buffer;
    return run(&chosen, 1);
}
