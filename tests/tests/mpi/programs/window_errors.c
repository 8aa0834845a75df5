/* Each mistake with a window or a partitioned request has its class, and leaves the object usable. */
#include "check.h"

#define FAILS(call, class) CHECK(class_of(call) == MPI_ERR_##class)

static void windows(void) {
    long *own, value = 1, pair[2];
    MPI_Win win;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Win_allocate(-1, 1, MPI_INFO_NULL, WORLD, &own, &win), SIZE);
    FAILS(MPI_Win_allocate(8, 0, MPI_INFO_NULL, WORLD, &own, &win), DISP);
    CHECK(MPI_Win_allocate((MPI_Aint)(rank == 0) << 62, 1, MPI_INFO_NULL, WORLD, &own, &win) != MPI_SUCCESS);
    CHECK(win == MPI_WIN_NULL && MPI_Win_allocate(8, 8, MPI_INFO_NULL, WORLD, &own, &win) == MPI_SUCCESS);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);

    FAILS(MPI_Put(&value, 1, MPI_LONG, right, 0, 1, MPI_LONG, win), RMA_SYNC);
    FAILS(MPI_Win_unlock(right, win), RMA_SYNC);
    FAILS(MPI_Win_flush(right, win), RMA_SYNC);
    FAILS(MPI_Win_complete(win), RMA_SYNC);
    FAILS(MPI_Win_wait(win), RMA_SYNC);
    FAILS(MPI_Win_lock(-77, right, 0, win), LOCKTYPE);
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), RANK);
    FAILS(MPI_Win_fence(-1, win), ASSERT);
    FAILS(MPI_Win_attach(win, pair, 8), RMA_FLAVOR);

    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    FAILS(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), RMA_SYNC);
    FAILS(MPI_Win_fence(0, win), RMA_SYNC);
    FAILS(MPI_Win_free(&win), RMA_SYNC);
    FAILS(MPI_Put(pair, 2, MPI_LONG, right, 0, 1, MPI_LONG, win), TRUNCATE);
    FAILS(MPI_Put(NULL, 1, MPI_LONG, right, 0, 1, MPI_LONG, win), BUFFER);
    FAILS(MPI_Accumulate(&value, 1, MPI_LONG, right, 0, 1, MPI_DOUBLE, MPI_SUM, win), TYPE);
    FAILS(MPI_Accumulate(&value, 1, MPI_DOUBLE, right, 0, 1, MPI_DOUBLE, MPI_BOR, win), OP);
    for (MPI_Aint displacement = -1; displacement <= 1; displacement += 2) {
        int now = MPI_Put(&value, 1, MPI_LONG, right, displacement, 1, MPI_LONG, win);
        FAILS(now != MPI_SUCCESS ? now : MPI_Win_flush(right, win), RMA_RANGE);
    }
    CHECK(MPI_Put(&value, 1, MPI_LONG, right, 0, 1, MPI_LONG, win) == MPI_SUCCESS);
    CHECK(MPI_Win_unlock(right, win) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK(*own == 1 && MPI_Win_free(&win) == MPI_SUCCESS);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, pair, sizeof pair);
    FAILS(MPI_Win_attach(win, pair + 1, 8), RMA_ATTACH);
    FAILS(MPI_Win_detach(win, pair + 1), BASE);
    MPI_Win_free(&win);
}

static void partitions(void) {
    int out[4] = {0}, in[4], flag;
    MPI_Request send, receive;
    FAILS(MPI_Psend_init(out, 0, 1, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &send), ARG);
    FAILS(MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &receive), RANK);
    MPI_Psend_init(out, 4, 1, MPI_INT, right, 0, WORLD, MPI_INFO_NULL, &send);
    MPI_Precv_init(in, 3, 1, MPI_INT, left, 0, WORLD, MPI_INFO_NULL, &receive);
    FAILS(MPI_Pready(0, send), REQUEST);
    MPI_Start(&send), MPI_Pready(0, send);
    FAILS(MPI_Pready(4, send), ARG);
    FAILS(MPI_Pready(0, receive), REQUEST);
    FAILS(MPI_Parrived(send, 0, &flag), REQUEST);
    MPI_Start(&receive);
    FAILS(MPI_Wait(&receive, MPI_STATUS_IGNORE), TRUNCATE);
    FAILS(MPI_Wait(&send, MPI_STATUS_IGNORE), TRUNCATE);
    MPI_Request_free(&send), MPI_Request_free(&receive);
}

MAIN(windows, partitions)
