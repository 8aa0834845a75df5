/* Long arrays of requests, and types of many blocks. */
#include <sys/resource.h>

#include "check.h"

enum { REQUESTS = 100000, BLOCKS = 1000000 };
static int data[REQUESTS], indices[REQUESTS];
static MPI_Request requests[REQUESTS];

/* Some are persistent, in runs and alone. */
static int is_persistent(int i) { return i % 1000 < 3 || i % 1000 == 500; }

static void post_receives(int count) {
    EACH(i, count) {
        data[i] = -1;
        (is_persistent(i) ? MPI_Recv_init : MPI_Irecv)(data + i, 1, MPI_INT, 0, i, MPI_COMM_SELF, requests + i);
        if (is_persistent(i)) MPI_Start(requests + i);
    }
}

static void forget(int count) {
    EACH(i, count) if (is_persistent(i)) MPI_Request_free(requests + i);
    EACH(i, count) CHECK(data[i] == i && requests[i] == MPI_REQUEST_NULL);
}

static void a_search_finds_each_request_wherever_the_last_one_ended(void) {
    enum { COUNT = 2003 };
    int index, flag;
    post_receives(COUNT);
    EACH(round, COUNT) {
        int i = round * 500 % COUNT;
        MPI_Testany(COUNT, requests, &index, &flag, MPI_STATUS_IGNORE);
        CHECK(!flag && index == MPI_UNDEFINED);
        MPI_Testall(COUNT, requests, &flag, MPI_STATUSES_IGNORE);
        CHECK(!flag);
        MPI_Send(&i, 1, MPI_INT, 0, i, MPI_COMM_SELF);
        if (round % 2) MPI_Waitany(COUNT, requests, &index, MPI_STATUS_IGNORE);
        else MPI_Testsome(COUNT, requests, &flag, &index, MPI_STATUSES_IGNORE);
        CHECK(index == i);
    }
    MPI_Waitany(COUNT, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index == MPI_UNDEFINED);
    forget(COUNT);
}

/* A loop of searches from the array's start would be quadratic. */
static void waitany_goes_on_from_its_last_find(void) {
    post_receives(REQUESTS);
    EACH(i, REQUESTS) MPI_Send(&i, 1, MPI_INT, 0, i, MPI_COMM_SELF);
    int last = -1, index;
    EACH(i, REQUESTS) {
        MPI_Waitany(REQUESTS, requests, &index, MPI_STATUS_IGNORE);
        CHECK(last < 0 || index == (last + 1) % REQUESTS);
        /* A request that is done at once, just behind the search. */
        if (last >= 0 && !is_persistent(last))
            MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, requests + last);
        last = index;
    }
    MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
    forget(REQUESTS);
}

/* Each call looks at the whole array, so the calls must be few. */
static void a_loop_of_waitsome_takes_in_all_that_has_come(void) {
    int calls = 0, found;
    if (rank == 0) EACH(i, REQUESTS) MPI_Irecv(data + i, 1, MPI_INT, 1, 0, WORLD, requests + i);
    MPI_Barrier(WORLD);
    if (rank == 1) EACH(i, REQUESTS) MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
    for (int open = rank == 0 ? REQUESTS : 0; open > 0; open -= found, calls++)
        MPI_Waitsome(REQUESTS, requests, &found, indices, MPI_STATUSES_IGNORE);
    if (rank == 0) EACH(i, REQUESTS) CHECK(data[i] == i);
    CHECK(calls < 400);
}

static long peak(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss * 1024;
}

static void blocks_cost_little_memory(void) {
    static int lengths[BLOCKS], at[BLOCKS];
    static MPI_Aint bytes[BLOCKS];
    static MPI_Datatype olds[BLOCKS];
    MPI_Datatype types[4];
    if (rank != 0) return;
    EACH(i, BLOCKS) lengths[i] = 1 + i % 3, at[i] = 5 * i, bytes[i] = 20L * i, olds[i] = MPI_INT;
    long before;
#define COSTS(most, call) before = peak(), call; CHECK(peak() - before < most * BLOCKS)
    COSTS(32L, MPI_Type_indexed(BLOCKS, lengths, at, MPI_INT, types));
    COSTS(36L, MPI_Type_create_hindexed(BLOCKS, lengths, bytes, MPI_INT, types + 1));
    COSTS(20L, MPI_Type_create_indexed_block(BLOCKS, 2, at, MPI_INT, types + 2));
    COSTS(40L, MPI_Type_create_struct(BLOCKS, lengths, bytes, olds, types + 3));
    EACH(i, 4) MPI_Type_free(types + i);
}

MAIN(blocks_cost_little_memory, a_search_finds_each_request_wherever_the_last_one_ended,
     waitany_goes_on_from_its_last_find, a_loop_of_waitsome_takes_in_all_that_has_come)
