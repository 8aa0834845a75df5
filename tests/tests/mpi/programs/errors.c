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
    FAILS(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, MPI_ANY_SOURCE == -1 ? "dest is -1" : "dest is -2");
    FAILS(MPI_Irecv(data, 1, MPI_INT, -9, 0, WORLD, &request), MPI_ERR_RANK, "source is -9");
    FAILS(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, MPI_ANY_TAG == -1 ? "tag is -1" : "tag is -2");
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
    MPI_Request request, copy, wild = (MPI_Request)(size_t)data, zero = 0;
    MPI_Comm_dup(WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    FAILS(MPI_Barrier(stale), MPI_ERR_COMM, "freed");
    MPI_Comm_free(&comm);
    FAILS(MPI_Comm_free(&world), MPI_ERR_COMM, "predefined");
    FAILS(MPI_Barrier((MPI_Comm)(size_t)data), MPI_ERR_COMM, "not valid");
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

#define GIVES_NULL(handle, null, call) \
    do { \
        memset(&handle, 0x55, sizeof handle); \
        CHECK(call != MPI_SUCCESS && handle == null); \
    } while (0)

static void a_failed_constructor_gives_the_null_handle(void) {
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Errhandler handler;
    MPI_File file;
    MPI_Group group;
    MPI_Info info;
    MPI_Message message;
    MPI_Op op;
    MPI_Request request;
    MPI_Win win;
    int key;
    GIVES_NULL(comm, MPI_COMM_NULL, MPI_Cart_create(WORLD, 1, (int[]){size + 1}, (int[]){0}, 0, &comm));
    GIVES_NULL(request, MPI_REQUEST_NULL, MPI_Comm_idup(MPI_COMM_NULL, &comm, &request));
    GIVES_NULL(type, MPI_DATATYPE_NULL, MPI_Type_indexed(2, (int[]){1, -1}, (int[]){0, 1}, MPI_INT, &type));
    GIVES_NULL(handler, MPI_ERRHANDLER_NULL, MPI_Comm_create_errhandler(NULL, &handler));
    GIVES_NULL(file, MPI_FILE_NULL, MPI_File_open(WORLD, "/", 0, MPI_INFO_NULL, &file));
    GIVES_NULL(group, MPI_GROUP_NULL, MPI_Comm_remote_group(WORLD, &group));
    GIVES_NULL(info, MPI_INFO_NULL, MPI_Info_dup(MPI_INFO_NULL, &info));
    GIVES_NULL(message, MPI_MESSAGE_NULL, MPI_Mprobe(99, 0, WORLD, &message, MPI_STATUS_IGNORE));
    GIVES_NULL(op, MPI_OP_NULL, MPI_Op_create(NULL, 0, &op));
    GIVES_NULL(request, MPI_REQUEST_NULL, MPI_Isend(data, 1, MPI_INT, 99, 0, WORLD, &request));
    GIVES_NULL(request, MPI_REQUEST_NULL, MPI_Irecv(data, -1, MPI_INT, 0, 0, WORLD, &request));
    GIVES_NULL(request, MPI_REQUEST_NULL, MPI_Recv_init(data, 1, MPI_INT, 99, 0, WORLD, &request));
    GIVES_NULL(win, MPI_WIN_NULL, MPI_Win_create(data, -1, 1, MPI_INFO_NULL, WORLD, &win));
    comm = WORLD, type = MPI_INT, key = MPI_TAG_UB;
    CHECK(MPI_Comm_free(&comm) && MPI_Type_free(&type) && MPI_Comm_free_keyval(&key));
    CHECK(comm == WORLD && type == MPI_INT && key == MPI_TAG_UB);
}

/* The root alone makes the rooted calls, as they fail before any message. */
static void overlapping_buffers_are_refused(void) {
    int all[size], ones[size], at[size], bytes[size], *own = all + rank;
    MPI_Datatype ints[size];
    EACH(i, size) ones[i] = 1, at[i] = i, bytes[i] = 4 * i, ints[i] = MPI_INT;
#define REFUSED(call, buffer) expect(call, MPI_ERR_BUFFER, #call, "MPI_IN_PLACE as " buffer)
    REFUSED(MPI_Gather(all, 1, MPI_INT, all, 1, MPI_INT, rank, WORLD), "sendbuf");
    REFUSED(MPI_Gather(own, 1, MPI_INT, all, 1, MPI_INT, rank, WORLD), "sendbuf");
    REFUSED(MPI_Scatter(all, 1, MPI_INT, all, 1, MPI_INT, rank, WORLD), "recvbuf");
    REFUSED(MPI_Scatter(all, 1, MPI_INT, own, 1, MPI_INT, rank, WORLD), "recvbuf");
    REFUSED(MPI_Gatherv(own, 1, MPI_INT, all, ones, at, MPI_INT, rank, WORLD), "sendbuf");
    REFUSED(MPI_Scatterv(all, ones, at, MPI_INT, own, 1, MPI_INT, rank, WORLD), "recvbuf");
    REFUSED(MPI_Allgather(own, 1, MPI_INT, all, 1, MPI_INT, WORLD), "sendbuf");
    REFUSED(MPI_Allgatherv(own, 1, MPI_INT, all, ones, at, MPI_INT, WORLD), "sendbuf");
    REFUSED(MPI_Alltoall(all, 1, MPI_INT, all, 1, MPI_INT, WORLD), "sendbuf");
    REFUSED(MPI_Alltoallv(all, ones, at, MPI_INT, all, ones, at, MPI_INT, WORLD), "sendbuf");
    REFUSED(MPI_Alltoallw(all, ones, bytes, ints, all, ones, bytes, ints, WORLD), "sendbuf");
    REFUSED(MPI_Reduce(all, all, 1, MPI_INT, MPI_SUM, rank, WORLD), "sendbuf");
    REFUSED(MPI_Exscan(all, all, 1, MPI_INT, MPI_SUM, WORLD), "sendbuf");
    REFUSED(MPI_Reduce_scatter_block(all, all, 1, MPI_INT, MPI_SUM, WORLD), "sendbuf");
}

static void one_address_is_no_overlap(void) {
    int from = 7, to = 0;
    MPI_Aint places[2];
    MPI_Datatype types[2];
    MPI_Get_address(&from, places), MPI_Get_address(&to, places + 1);
    EACH(i, 2) MPI_Type_create_hindexed_block(1, 1, places + i, MPI_INT, types + i), MPI_Type_commit(types + i);
    CHECK(!MPI_Gather(MPI_BOTTOM, 1, types[0], MPI_BOTTOM, 1, types[1], 0, MPI_COMM_SELF) && to == 7);
    CHECK(!MPI_Gather(data, 0, MPI_INT, data, 0, MPI_INT, 0, WORLD));
    EACH(i, 2) MPI_Type_free(types + i);
}

static void no_items_need_no_datatype(void) {
    const MPI_Datatype none = MPI_DATATYPE_NULL;
    int zeros[size], len = -1;
    MPI_Request request;
    EACH(i, size) zeros[i] = 0;
    CHECK(!MPI_Recv(NULL, 0, none, MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE));
    CHECK(!MPI_Irecv(NULL, 0, none, left, 0, WORLD, &request) && !MPI_Send(NULL, 0, none, right, 0, WORLD));
    CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE) && !MPI_Bcast(NULL, 0, none, 0, WORLD));
    CHECK(!MPI_Allgather(NULL, 0, none, NULL, 0, none, WORLD));
    CHECK(!MPI_Alltoallv(NULL, zeros, zeros, none, NULL, zeros, zeros, none, WORLD));
    CHECK(!MPI_Allreduce(NULL, NULL, 0, none, MPI_MAXLOC, WORLD));
    CHECK(!MPI_Reduce_scatter(NULL, NULL, zeros, none, MPI_SUM, WORLD));
    CHECK(!MPI_Pack_size(0, none, WORLD, &len) && len == 0 && !MPI_Pack(NULL, 0, none, data, 4, &len, WORLD));
}

static void the_leaders_of_an_intercommunicator_leave_receives_alone(void) {
    MPI_Comm half, inter;
    MPI_Request request;
    if (size == 1) return;
    MPI_Irecv(data, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    CHECK(!MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 3, &inter));
    MPI_Send(&rank, 1, MPI_INT, right, 3, WORLD);
    CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE) && data[0] == left);
    MPI_Comm_free(&inter), MPI_Comm_free(&half);
}

static void allocated_memory_is_aligned_and_plentiful(void) {
    static char *blocks[70000];
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", " 1048576 ");
    CHECK(!MPI_Alloc_mem(100, info, blocks) && (size_t)blocks[0] % 1048576 == 0 && !MPI_Free_mem(blocks[0]));
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "48");
    FAILS(MPI_Alloc_mem(100, info, blocks), MPI_ERR_INFO_VALUE, "power of two");
    FAILS(MPI_Alloc_mem(1L << 62, MPI_INFO_NULL, blocks), MPI_ERR_NO_MEM, "cannot allocate");
    MPI_Info_free(&info);
    if (size != 3 || rank != 0) return;
    EACH(i, LENGTH(blocks)) CHECK(!MPI_Alloc_mem(16 << 10, MPI_INFO_NULL, blocks + i));
    EACH(i, LENGTH(blocks)) CHECK(!MPI_Free_mem(blocks[i]));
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
                                   a_failed_constructor_gives_the_null_handle,
                                   overlapping_buffers_are_refused, one_address_is_no_overlap,
                                   no_items_need_no_datatype, allocated_memory_is_aligned_and_plentiful,
                                   the_leaders_of_an_intercommunicator_leave_receives_alone,
                                   a_request_reports_to_the_handler_of_its_communicator};
    if (argc == 1) return run(cases, LENGTH(cases));
    if (!strcmp(argv[1], "early")) MPI_Barrier(WORLD);
    start();
    if (rank == 1 && !strcmp(argv[1], "rank")) MPI_Send(data, 1, MPI_INT, 7, 0, WORLD);
    if (rank == 1 && !strcmp(argv[1], "abort")) printf("last words"), MPI_Abort(WORLD, 42);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    return MPI_Barrier(WORLD);
}
