/* Bad arguments. With an argument, makes the one fatal mistake that it names. */
#include "check.h"

static void expect(int code, int expected, const char *call, const char *detail) {
    char text[MPI_MAX_ERROR_STRING], name[64];
    int len;
    MPI_Error_string(code, text, &len);
    snprintf(name, sizeof name, "%.*s:", (int)strcspn(call, "("), call);
    if (class_of(code) == expected && strstr(text, name) && strstr(text, detail)) return;
    fprintf(stderr, "%s gave \"%s\"\n", call, text);
    MPI_Abort(WORLD, 1);
}
#define FAILS(call, expected, detail) expect(call, expected, #call, detail)

static int data[4];

static void bad_arguments(void) {
    MPI_Datatype type;
    MPI_Request request;
    MPI_Group group, other;
    MPI_Comm comm;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Send(data, 1, MPI_INT, 99, 0, WORLD), MPI_ERR_RANK, "dest is 99");
    FAILS(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "dest is -1");
    FAILS(MPI_Irecv(data, 1, MPI_INT, -9, 0, WORLD, &request), MPI_ERR_RANK, "source is -9");
    FAILS(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "tag is -2");
    FAILS(MPI_Probe(0, -7, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TAG, "tag is -7");
    FAILS(MPI_Send(data, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "count is -1");
    FAILS(MPI_Send_c(data, 1LL << 62, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "count is 46");
    FAILS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "null");
    FAILS(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    FAILS(MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM, "MPI_COMM_NULL");
    FAILS(MPI_Isend(data, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "request");
    FAILS(MPI_Bsend(data, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_Buffer_attach");
    FAILS(MPI_Sendrecv(data, 1, MPI_INT, 99, 0, data + 1, 1, MPI_INT, 0, 0, WORLD, 0), MPI_ERR_RANK, "dest");
    FAILS(MPI_Bcast(data, 1, MPI_INT, 99, WORLD), MPI_ERR_ROOT, "root is 99");
    FAILS(MPI_Allreduce(data, data + 2, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP, "not defined");
    FAILS(MPI_Allreduce(data, data, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    FAILS(MPI_Comm_split(WORLD, -5, 0, &comm), MPI_ERR_ARG, "color is -5");
    FAILS(MPI_Cart_shift(WORLD, 0, 1, data, data + 1), MPI_ERR_TOPOLOGY, "Cartesian");
    FAILS(MPI_Pack(data, 2, MPI_INT, data + 2, 7, (int[]){0}, WORLD), MPI_ERR_TRUNCATE, "outsize is 7");
    MPI_Type_contiguous(2, MPI_INT, &type);
    FAILS(MPI_Send(data, 1, type, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_Type_commit");
    MPI_Type_free(&type);
    MPI_Comm_group(WORLD, &group);
    FAILS(MPI_Group_incl(group, 2, (int[]){0, 0}, &other), MPI_ERR_RANK, "twice");
    FAILS(MPI_Group_range_incl(group, 1, (int[][3]){{0, 2147483647, 1}}, &other), MPI_ERR_RANK, "ranges");
    MPI_Group_free(&group);
}

static void stale_and_made_up_handles(void) {
    MPI_Comm comm, stale, world = WORLD;
    MPI_Request request, copy, wild = (MPI_Request)data, zero = 0;
    MPI_Comm_dup(WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    FAILS(MPI_Barrier(stale), MPI_ERR_COMM, "freed");
    MPI_Comm_free(&comm);
    FAILS(MPI_Comm_free(&world), MPI_ERR_COMM, "predefined");
    FAILS(MPI_Barrier((MPI_Comm)data), MPI_ERR_COMM, "not valid");
    FAILS(MPI_Type_size((MPI_Datatype)0, data), MPI_ERR_TYPE, "not valid");
    FAILS(MPI_Wait(&wild, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "not valid");
    FAILS(MPI_Wait(&zero, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "not valid");
    MPI_Irecv(data, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    copy = request;
    MPI_Send(data + 1, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    FAILS(MPI_Wait(&copy, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "not valid");
    FAILS(MPI_Free_mem(data), MPI_ERR_BASE, "MPI_Alloc_mem");
}

static void truncation_spoils_nothing_else(void) {
    int in[3] = {0, -1, 0};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    EACH(tag, 3) MPI_Send((int[]){5, 6}, tag < 2 ? 2 : 1, MPI_INT, right, tag, WORLD);
    FAILS(MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, statuses), MPI_ERR_TRUNCATE, "8 bytes");
    CHECK(statuses[0].MPI_SOURCE == left);
    EACH(i, 2) MPI_Irecv(&in[2 * i], 1, MPI_INT, left, 1 + i, WORLD, &requests[i]);
    FAILS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS, "request 0");
    CHECK(statuses[0].MPI_ERROR == MPI_ERR_TRUNCATE && statuses[1].MPI_ERROR == MPI_SUCCESS);
    CHECK(in[1] == -1 && in[2] == 5 && requests[0] == MPI_REQUEST_NULL);
}

static void unsupported_functions(void) {
    MPI_Win win;
    FAILS(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_ERR_UNSUPPORTED_OPERATION, "not support");
    FAILS(MPI_T_init_thread(0, data), MPI_ERR_UNSUPPORTED_OPERATION, "not support");
}

static MPI_Comm seen_on;
static int seen;
static void note(MPI_Comm *comm, int *code, ...) { seen_on = *comm, seen = *code; }

static void a_request_reports_to_the_handler_of_its_communicator(void) {
    MPI_Errhandler handler;
    MPI_Comm parent, comm;
    MPI_Request request;
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_dup(parent, &comm);
    MPI_Comm_free(&parent);
    MPI_Irecv(data, 1, MPI_INT, left, 0, comm, &request);
    MPI_Send(data + 2, 2, MPI_INT, right, 0, comm);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == seen && seen == MPI_ERR_TRUNCATE && seen_on == comm);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv) {
    void (*const cases[])(void) = {bad_arguments, stale_and_made_up_handles, truncation_spoils_nothing_else,
                                   unsupported_functions, a_request_reports_to_the_handler_of_its_communicator};
    if (argc == 1) return run(cases, LENGTH(cases));
    if (!strcmp(argv[1], "early")) MPI_Barrier(WORLD);
    start();
    if (rank == 1 && !strcmp(argv[1], "rank")) MPI_Send(data, 1, MPI_INT, 7, 0, WORLD);
    if (rank == 1 && !strcmp(argv[1], "abort")) printf("last words"), MPI_Abort(WORLD, 42);
    if (!strcmp(argv[1], "file")) MPI_File_open(WORLD, "x", MPI_MODE_RDONLY, MPI_INFO_NULL, (MPI_File[]){0});
    MPI_Barrier(WORLD);
    MPI_Finalize();
    return MPI_Barrier(WORLD);
}
