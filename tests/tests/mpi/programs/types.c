/* Under --strict, a receive of one predefined type fails on a message of another. Otherwise it gets the bytes. */
#include "check.h"

static int is_strict(void) { return getenv("RANKWIRE_PML_STRICT") != NULL; }

static void check_outcome(int code, int is_mistyped) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    CHECK(class_of(code) == (is_mistyped && is_strict() ? MPI_ERR_TYPE : MPI_SUCCESS));
    MPI_Error_string(code, text, &len);
    CHECK(code == MPI_SUCCESS || (strstr(text, "message of MPI_INT ") && strstr(text, "buffer of MPI_DOUBLE")));
}

static void each_way_of_receiving(void) {
    static int ints[1 << 18];
    static double into[1 << 17];
    struct { MPI_Datatype type; int size, is_mistyped; } cases[] = {{MPI_DOUBLE, 8, 1}, {MPI_INT32_T, 4, 0}, {MPI_BYTE, 1, 0}};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    EACH(i, LENGTH(cases)) EACH(is_long, 2) EACH(way, 4) {
        int sent = is_long ? LENGTH(ints) : 2, count = sent * 4 / cases[i].size, code = -1;
        MPI_Datatype type = cases[i].type;
        MPI_Request send = MPI_REQUEST_NULL, receive;
        MPI_Message message;
        if (way != 0) MPI_Isend(ints, sent, MPI_INT, right, 0, WORLD, &send);
        if (way == 0) code = MPI_Sendrecv(ints, sent, MPI_INT, right, 0, into, count, type, left, 0, WORLD, MPI_STATUS_IGNORE);
        if (way == 1) code = MPI_Recv(into, count, type, left, 0, WORLD, MPI_STATUS_IGNORE);
        if (way == 2) MPI_Irecv(into, count, type, left, 0, WORLD, &receive), code = MPI_Wait(&receive, MPI_STATUS_IGNORE);
        if (way == 3) MPI_Mprobe(left, 0, WORLD, &message, MPI_STATUS_IGNORE), code = MPI_Mrecv(into, count, type, &message, MPI_STATUS_IGNORE);
        check_outcome(code, cases[i].is_mistyped);
        CHECK(MPI_Wait(&send, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    }
}

MAIN(each_way_of_receiving)
