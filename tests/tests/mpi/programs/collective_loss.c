/* Rank 2 dies. The others hear of that outside any collective, and then call two that do not belong together. */
#include <signal.h>

#include "check.h"

int main(void) {
    int words[2] = {0};
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    EACH(i, 16) OK(MPI_Barrier(WORLD));
    if (rank == 2) {
        EACH(other, 2) OK(MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE));
        raise(SIGKILL);
    }
    OK(MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD));
    CHECK(MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE) == MPI_ERR_PROC_ABORTED);
    if (rank == 0) MPI_Bcast(words, 1, MPI_INT, 0, WORLD);
    OK(MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 0, NULL, 0, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE));
    if (rank == 1) CHECK(MPI_Bcast(words, 2, MPI_INT, 0, WORLD) == MPI_ERR_PROC_ABORTED);
    printf("rank %d went on\n", rank);
    MPI_Finalize();
    return 0;
}
