/* Rank 0 enters MPI_Finalize with a buffered send and a freed one still unmatched. */
#include <unistd.h>

#include "check.h"

static int data[1 << 18];

int main(void) {
    MPI_Request request;
    start();
    if (rank == 0) {
        EACH(i, LENGTH(data)) data[i] = i;
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(data, LENGTH(data), MPI_INT, 1, 0, WORLD);
        MPI_Isend(data, LENGTH(data), MPI_INT, 1, 1, WORLD, &request);
        MPI_Request_free(&request);
    } else {
        usleep(200000);
        EACH(tag, 2) {
            memset(data, 0, sizeof data);
            MPI_Recv(data, LENGTH(data), MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
            EACH(i, LENGTH(data)) CHECK(data[i] == i);
        }
        puts("ok");
    }
    return MPI_Finalize();
}
