/* What only MPICH's ABI has. */
#include "check.h"

static void the_library_is_ours(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int len;
    MPI_Get_library_version(text, &len);
    CHECK(strstr(text, "rankwire"));
}

static void a_status_has_mpichs_layout(void) {
    MPI_Status status = {0}, copy;
    MPI_Fint integers[MPI_F_STATUS_SIZE];
    MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    MPI_Status_set_elements_x(&status, MPI_BYTE, (3LL << 32) + 5);
    MPI_Status_set_cancelled(&status, 1);
    CHECK(status.count_lo == 5 && status.count_hi_and_cancelled == 7);
    MPI_Status_c2f(&status, integers), MPI_Status_f2c(integers, &copy);
    CHECK(integers[MPI_F_SOURCE] == MPI_PROC_NULL && integers[MPI_F_TAG] == MPI_ANY_TAG);
    CHECK(!memcmp(&status, &copy, sizeof copy));
}

static void removed_functions_work(void) {
    MPI_Datatype types[3];
    MPI_Aint extent, lower, upper;
    MPI_Type_hvector(2, 1, 12, MPI_INT, types);
    MPI_Type_hindexed(1, (int[]){2}, (MPI_Aint[]){8}, types[0], types + 1);
    MPI_Type_struct(2, (int[]){1, 1}, (MPI_Aint[]){100, 4}, types, types + 2);
    MPI_Type_extent(types[2], &extent), MPI_Type_lb(types[2], &lower), MPI_Type_ub(types[2], &upper);
    CHECK(lower == 12 && upper == 116 && extent == 104);
    EACH(i, 3) MPI_Type_free(types + i);
}

MAIN(the_library_is_ours, a_status_has_mpichs_layout, removed_functions_work)
