/* A forked child never acts for its rank, and shares no memory with it. */
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { LONG = 1 << 20 };
static char *memory;
static int got;
static MPI_Comm copy;
static MPI_Request pending, persistent;

static void finalize(void) { MPI_Finalize(); }

static int status_of(int (*child)(void)) {
    int status;
    pid_t pid = fork();
    if (pid == 0) exit(child());
    CHECK(waitpid(pid, &status, 0) == pid && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int scribble(void) { return memset(memory, 2, LONG), MPI_Free_mem(memory); }
static int give_up(void) { return MPI_Abort(WORLD, 9); }
static int make_a_fatal_call(void) { return close(STDERR_FILENO), MPI_Barrier(MPI_COMM_SELF); }

static int ask(void) {
    int seen = -1, finalized = 0;
    MPI_Comm_rank(copy, &seen), MPI_Finalized(&finalized), MPI_Comm_free(&copy);
    return seen != rank || !finalized;
}

static int refused(int code) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    return code == MPI_ERR_OTHER && strstr(text, "forked child");
}

static int communicate(void) {
    int wrong = -1;
    MPI_Request request;
    MPI_Comm other;
    return !(refused(MPI_Send(&wrong, 1, MPI_INT, right, 0, WORLD)) &&
             refused(MPI_Isend(&wrong, 1, MPI_INT, right, 0, copy, &request)) &&
             refused(MPI_Recv(&wrong, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE)) &&
             refused(MPI_Start(&persistent)) && refused(MPI_Wait(&pending, MPI_STATUS_IGNORE)) &&
             refused(MPI_Barrier(copy)) && refused(MPI_Comm_dup(WORLD, &other)));
}

int main(void) {
    start();
    atexit(finalize);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Alloc_mem(LONG, MPI_INFO_NULL, &memory);
    memset(memory, 1, LONG);
    MPI_Irecv(&got, 1, MPI_INT, left, 0, WORLD, &pending);
    MPI_Send_init(&rank, 1, MPI_INT, right, 0, WORLD, &persistent);

    CHECK(status_of(scribble) == 0 && memory[0] == 1 && memory[LONG - 1] == 1);
    CHECK(status_of(give_up) == 9 && status_of(make_a_fatal_call) == MPI_ERR_OTHER);
    CHECK(status_of(ask) == 0 && status_of(communicate) == 0);

    /* This child lives until the rank has ended. */
    int ends[2];
    CHECK(!pipe(ends));
    if (fork() == 0) close(ends[1]), exit(read(ends[0], &got, 1));

    CHECK(!MPI_Start(&persistent) && !MPI_Wait(&persistent, MPI_STATUS_IGNORE));
    CHECK(!MPI_Wait(&pending, MPI_STATUS_IGNORE) && got == left && !MPI_Barrier(copy));
    if (rank == 0) puts("ok");
    return 0;
}
