/* MPICH's own functions say that there is no GPU, or fail on the right communicator. */
#include <assert.h>
#include <mpi.h>

int main(void) {
    int supported = 1;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Init(0, 0);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported);
    assert(!supported && !MPIX_Query_cuda_support() && !MPIX_Query_hip_support() && !MPIX_Query_ze_support());
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    assert(MPIX_Isend_enqueue(0, 0, MPI_INT, 0, 0, comm, &request) == MPI_ERR_UNSUPPORTED_OPERATION);
    assert(MPIX_Allreduce_enqueue(0, 0, 0, MPI_INT, MPI_SUM, comm) == MPI_ERR_UNSUPPORTED_OPERATION);
    assert(MPIX_Comm_revoke(comm) == MPI_ERR_UNSUPPORTED_OPERATION);
    return MPIX_Waitall_enqueue(0, &request, MPI_STATUSES_IGNORE);
}
