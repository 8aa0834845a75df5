/* The program's operation in MPI_Iallreduce runs on the program's threads, whatever they wait in. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static _Thread_local int is_ours;

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    volatile char frame[3 << 20];
    CHECK(is_ours && *type == MPI_INT);
    for (size_t i = 0; i < sizeof frame; i += 4096) frame[i] = 0;
    EACH(i, *count) ((int *)inout)[i] += ((int *)in)[i];
}

enum { COUNT = 100000 };
static int ones[COUNT], sums[COUNT];
static MPI_Comm side;

/* The last rank comes late, while the others are away or asleep in `meanwhile`. It joins that only once its
   reduction has ended, which needs the others' operations to run in there. */
static void reduce_during(void (*meanwhile)(void)) {
    MPI_Op op;
    MPI_Request request;
    is_ours = 1;
    MPI_Op_create(add, 1, &op);
    MPI_Comm_dup(WORLD, &side);
    EACH(i, COUNT) ones[i] = 1, sums[i] = 0;
    if (rank == size - 1) usleep(30000);
    MPI_Iallreduce(ones, sums, COUNT, MPI_INT, op, WORLD, &request);
    if (rank == size - 1) MPI_Wait(&request, MPI_STATUS_IGNORE);
    meanwhile();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EACH(i, COUNT) CHECK(sums[i] == size);
    MPI_Comm_free(&side);
    MPI_Op_free(&op);
}

static void compute(void) { usleep(100000); }
static void barrier(void) { MPI_Barrier(side); }
static void compute_then_barrier(void) { compute(), barrier(); }

static void tell_all(int tag) {
    if (rank == size - 1) EACH(to, size) MPI_Send(NULL, 0, MPI_INT, to, tag, side);
}

static void *receive_tag(void *tag) {
    is_ours = 1;
    MPI_Recv(NULL, 0, MPI_INT, size - 1, *(int *)tag, side, MPI_STATUS_IGNORE);
    return NULL;
}

static void receive(void) { tell_all(0), receive_tag(&(int){0}); }

static void probe_in_a_loop(void) {
    compute(), tell_all(0);
    for (int found = 0; !found;) MPI_Iprobe(size - 1, 0, side, &found, MPI_STATUS_IGNORE);
    receive_tag(&(int){0});
}

/* With several waiters, all of them sleep while the library's thread drives the engine. */
static void receive_on_threads(void) {
    pthread_t threads[2];
    pthread_attr_t roomy;
    int tags[2] = {1, 2};
    pthread_attr_init(&roomy), pthread_attr_setstacksize(&roomy, 8 << 20);
    EACH(i, 2) CHECK(!pthread_create(&threads[i], &roomy, receive_tag, &tags[i]));
    EACH(i, 2) tell_all(tags[i]);
    EACH(i, 2) pthread_join(threads[i], NULL);
}

static void in_every_kind_of_wait(void) {
    void (*const kinds[])(void) = {compute, barrier, compute_then_barrier, receive, probe_in_a_loop,
                                   receive_on_threads};
    EACH(i, LENGTH(kinds)) reduce_during(kinds[i]);
}

MAIN(in_every_kind_of_wait)
