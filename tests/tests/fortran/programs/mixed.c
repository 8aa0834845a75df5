/* The C half of mixed.F90. */
#include <mpi.h>
#include <stdint.h>
#include <string.h>

#define REQUIRE(condition) if (!(condition)) return __LINE__

static int answer = 42;
static MPI_Aint deleted;

intptr_t address_in_c(void) { return (intptr_t)&answer; }
intptr_t deleted_in_c(void) { return deleted; }

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    deleted = *(MPI_Aint *)value;
    return MPI_SUCCESS;
}

/* What a binding for another compiler would ask. */
static int about_fortran(void) {
    MPI_Info info;
    char size[8];
    int len = sizeof size, found, yes = -1, no = -1;
    MPI_Abi_get_fortran_info(&info);
    MPI_Info_get_string(info, "mpi_double_precision_size", &len, size, &found);
    REQUIRE(found && strcmp(size, "8") == 0);
    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &found);
    REQUIRE(found && yes == 1 && no == 0);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    REQUIRE(MPI_Abi_set_fortran_info(info) == MPI_ERR_ABI);
    REQUIRE(MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no) == MPI_ERR_ABI);
    return MPI_Info_free(&info);
}

int in_c(MPI_Fint *fortran_comm, int keys[2], MPI_Fint *fortran_status, void *ignored, MPI_Fint *fortran_request) {
    MPI_Comm comm = MPI_Comm_f2c(*fortran_comm);
    MPI_Request request;
    MPI_Status status;
    MPI_Aint *value;
    int rank, size, count, found;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Status_f2c(fortran_status, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    REQUIRE(count == 1 && status.MPI_TAG == 6 && (status.MPI_SOURCE + 1) % size == rank);
    REQUIRE(ignored == MPI_F_STATUS_IGNORE || ignored == MPI_F08_STATUS_IGNORE);

    MPI_Comm_get_attr(comm, keys[0], &value, &found);
    REQUIRE(found && *value == (MPI_Aint)1 << 40);
    MPI_Comm_set_attr(comm, keys[0], &answer);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, note_deletion, &keys[1], NULL);

    MPI_Isend(&answer, 1, MPI_INT, (rank + 1) % size, 7, comm, &request);
    *fortran_request = MPI_Request_c2f(request);
    return about_fortran();
}
