/* Programs that go wrong with a window. The argument names one. */
#include <signal.h>
#include <sys/mman.h>

#include "../mpi/programs/check.h"

static MPI_Win win;

/* Rank 2 holds rank 0's lock, and dies inside an accumulate, whose operand it may not read. */
static void death(void) {
    long one = 1, old;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 2) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win), MPI_Win_lock(MPI_LOCK_SHARED, 1, MPI_MODE_NOCHECK, win);
    MPI_Barrier(WORLD);
    if (rank == 2) {
        EACH(from, 2) MPI_Recv(NULL, 0, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
        signal(SIGSEGV, SIG_DFL);
        void *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        MPI_Accumulate(unreadable, 1, MPI_LONG, 1, 0, 1, MPI_LONG, MPI_SUM, win);
        raise(SIGKILL);
    }
    MPI_Send(NULL, 0, MPI_INT, 2, 0, WORLD);
    CHECK(class_of(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win)) == MPI_ERR_PROC_ABORTED);
    CHECK(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win) == MPI_SUCCESS);
    MPI_Fetch_and_op(&one, &old, MPI_LONG, 1, 0, MPI_SUM, win);
    CHECK(MPI_Win_unlock(1, win) == MPI_SUCCESS && old <= 1);
    MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 0, NULL, 0, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(MPI_Win_free(&win) != MPI_SUCCESS && MPI_Win_free(&win) == MPI_SUCCESS);
    puts("survived");
}

static void crossed(void) {
    MPI_Win_set_name(win, "grid");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
}

static void unready(void) {
    int out, in;
    MPI_Request requests[2];
    MPI_Precv_init(&in, 1, 1, MPI_INT, left, 3, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(&out, 1, 1, MPI_INT, right, 3, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    long *own;
    start();
    MPI_Win_allocate(sizeof *own, sizeof *own, MPI_INFO_NULL, WORLD, &own, &win);
    CHECK(argc == 2);
    if (strcmp(argv[1], "death") == 0) death();
    if (strcmp(argv[1], "crossed") == 0) crossed();
    if (strcmp(argv[1], "unready") == 0) unready();
    MPI_Finalize();
}
