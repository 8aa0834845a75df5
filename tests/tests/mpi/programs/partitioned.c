/* Partitioned sends and receives. */
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, EACH_THREAD = 3, PARTS = THREADS * EACH_THREAD, LONGEST = 100000 };

static MPI_Request requests[2];
static int out[PARTS * LONGEST], in[PARTS * LONGEST], count, round_number;

static void start_both(void) { MPI_Startall(2, requests); }

static void end_both(void) {
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    CHECK(statuses[1].MPI_SOURCE == left && count_of(&statuses[1], MPI_INT) == PARTS * count);
}

static void free_both(void) { EACH(i, 2) MPI_Request_free(&requests[i]); }

static void *fill_and_mark(void *first) {
    for (int part = (int)(size_t)first; part < PARTS; part += THREADS) {
        EACH(i, count) out[part * count + i] = rank + round_number + part * count + i;
        MPI_Pready(part, requests[0]);
    }
    return NULL;
}

/* Threads mark partitions, and the receiver cuts the buffer in another way. */
static void threads_and_rounds(void) {
    for (count = 1; count <= LONGEST; count *= 316) {
        MPI_Psend_init(out, PARTS, count, MPI_INT, right, 5, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(in, THREADS, EACH_THREAD * count, MPI_INT, left, 5, WORLD, MPI_INFO_NULL, &requests[1]);
        for (round_number = 0; round_number < 3; round_number++) {
            pthread_t threads[THREADS];
            start_both();
            EACH(i, THREADS) pthread_create(&threads[i], NULL, fill_and_mark, (void *)(size_t)i);
            EACH(i, THREADS) pthread_join(threads[i], NULL);
            end_both();
            EACH(i, PARTS * count) CHECK(in[i] == left + round_number + i);
        }
        free_both();
    }
}

/* The last partition arrives while the others are not ready. */
static void one_goes_ahead(void) {
    int is_there = 0;
    count = 2, out[2 * PARTS - 1] = rank;
    MPI_Psend_init(out, PARTS, count, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, PARTS, count, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    start_both();
    MPI_Pready(PARTS - 1, requests[0]);
    while (!is_there) MPI_Parrived(requests[1], PARTS - 1, &is_there);
    MPI_Parrived(requests[1], 0, &is_there);
    CHECK(!is_there && in[2 * PARTS - 1] == left);
    MPI_Barrier(WORLD);
    MPI_Pready_range(0, PARTS - 2, requests[0]);
    end_both(), free_both();
}

/* Requests with one tag pair up in the order of their making, and never meet a plain message. */
static void order_and_datatypes(void) {
    int values[2][4] = {{1, -1, 2, -1}, {3, -1, 4, -1}}, got[2][2], plain = 0, both[] = {1, 0};
    MPI_Request all[5];
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced), MPI_Type_commit(&spaced);
    MPI_Irecv(&plain, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &all[4]);
    EACH(i, 2) MPI_Psend_init(values[i], 2, 1, spaced, right, 0, WORLD, MPI_INFO_NULL, &all[i]);
    EACH(i, 2) MPI_Precv_init(got[i], 1, 2, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &all[2 + i]);
    EACH(i, 4) MPI_Start(&all[3 - i]);
    EACH(i, 2) MPI_Pready_list(2, both, all[1 - i]);
    MPI_Send(both, 1, MPI_INT, right, 0, WORLD);
    MPI_Waitall(5, all, MPI_STATUSES_IGNORE);
    CHECK(got[0][0] == 1 && got[0][1] == 2 && got[1][0] == 3 && got[1][1] == 4 && plain == 1);
    EACH(i, 4) MPI_Request_free(&all[i]);
    MPI_Type_free(&spaced);
}

MAIN(threads_and_rounds, one_goes_ahead, order_and_datatypes)
