/* Long messages into memory that was never written, of which every byte then decides a branch. */
#include "check.h"

static void into_fresh_memory(void) {
    enum { BYTES = 4 << 20 };
    EACH(round, 12) {
        char *bytes = malloc(BYTES);
        if (rank == 0) memset(bytes, round, BYTES), MPI_Send(bytes, BYTES, MPI_BYTE, 1, 0, WORLD);
        if (rank == 1) MPI_Recv(bytes, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        for (int at = 0; rank < 2 && at < BYTES; at += 1000) CHECK(bytes[at] == round);
        free(bytes);
    }
}

MAIN(into_fresh_memory)
