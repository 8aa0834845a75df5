#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 3, ROUNDS = 20 };
static MPI_Comm comms[THREADS];

static void *work(void *argument) {
    int id = (intptr_t)argument, is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    EACH(round, ROUNDS) {
        int out[3] = {id, -1, round}, in[2], sum;
        MPI_Datatype ends;
        MPI_Request request;
        MPI_Comm copy;
        MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
        MPI_Type_commit(&ends);
        MPI_Issend(out, 1, ends, right, id, WORLD, &request);
        MPI_Type_free(&ends);
        MPI_Recv(in, 2, MPI_INT, left, id, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_dup(comms[id], &copy);
        MPI_Iallreduce(&id, &sum, 1, MPI_INT, MPI_SUM, copy, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_free(&copy);
        CHECK(in[0] == id && in[1] == round && sum == id * size);
    }
    return NULL;
}

static void threads_communicate_at_once(void) {
    pthread_t threads[THREADS];
    EACH(id, THREADS) MPI_Comm_dup(WORLD, &comms[id]);
    EACH(id, THREADS) CHECK(!pthread_create(&threads[id], NULL, work, (void *)(intptr_t)id));
    EACH(id, THREADS) pthread_join(threads[id], NULL), MPI_Comm_free(&comms[id]);
}

static MPI_Group everyone;

static void *create_with_tag(void *argument) {
    int id = (intptr_t)argument, ids[2] = {id, -id}, most[2];
    EACH(round, ROUNDS) {
        MPI_Comm made;
        if (id == rank % 2) usleep(500);
        MPI_Comm_create_group(WORLD, everyone, 5 | id << 30, &made);
        MPI_Allreduce(ids, most, 2, MPI_INT, MPI_MAX, made);
        CHECK(most[0] == id && most[1] == -id);
        MPI_Comm_free(&made);
    }
    return NULL;
}

static void tags_that_differ_in_the_top_bit_keep_groups_apart(void) {
    pthread_t threads[2];
    int *most, found;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &most, &found);
    if (*most < (5 | 1 << 30)) return;
    MPI_Comm_group(WORLD, &everyone);
    EACH(id, 2) CHECK(!pthread_create(&threads[id], NULL, create_with_tag, (void *)(intptr_t)id));
    EACH(id, 2) pthread_join(threads[id], NULL);
    MPI_Group_free(&everyone);
}

MAIN(threads_communicate_at_once, tags_that_differ_in_the_top_bit_keep_groups_apart)
