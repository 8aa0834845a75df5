/* Requests are started until memory ends, which is an error that the program survives. It takes one rank.
 * With an argument memory is not limited, and the handles end instead. */
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

enum { RECEIVE, SEND, PERSISTENT, KINDS, MOST = 1 << 24 };
static MPI_Request *requests;
static int byte;

static void leave_memory(rlim_t bytes) {
    struct rlimit limit;
    unsigned long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes && fscanf(sizes, "%lu", &pages) == 1 && !fclose(sizes) && !getrlimit(RLIMIT_AS, &limit));
    limit.rlim_cur = pages * sysconf(_SC_PAGESIZE) + bytes;
    CHECK(!setrlimit(RLIMIT_AS, &limit));
}

static int exhaust(int kind) {
    int open = 0, code = MPI_SUCCESS, sum;
    for (; open < MOST && code == MPI_SUCCESS; open++) {
        if (kind == RECEIVE) code = MPI_Irecv(&byte, 1, MPI_BYTE, 0, 0, WORLD, requests + open);
        if (kind == SEND) code = MPI_Issend(&byte, 1, MPI_BYTE, 0, 0, WORLD, requests + open);
        if (kind == PERSISTENT) code = MPI_Recv_init(&byte, 1, MPI_BYTE, 0, 0, WORLD, requests + open);
    }
    CHECK(class_of(code) == MPI_ERR_NO_MEM && requests[--open] == MPI_REQUEST_NULL);
    CHECK(!MPI_Allreduce(&size, &sum, 1, MPI_INT, MPI_SUM, WORLD));
    EACH(i, open) {
        if (kind == RECEIVE) CHECK(!MPI_Send(&sum, 1, MPI_BYTE, 0, 0, WORLD));
        if (kind == SEND) CHECK(!MPI_Recv(&sum, 1, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(!(kind == PERSISTENT ? MPI_Request_free(requests + i) : MPI_Wait(requests + i, MPI_STATUS_IGNORE)));
    }
    return open;
}

int main(int argc, char **argv) {
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    requests = malloc(MOST * sizeof *requests);
    if (argc > 1) CHECK(exhaust(RECEIVE) >= 16000000);
    else EACH(kind, KINDS) {
        /* The sends then find room for their requests, and none for their messages. */
        leave_memory((kind == RECEIVE ? 256 : 48) << 20);
        CHECK(exhaust(kind) > 10000);
    }
    MPI_Finalize();
    puts("ok");
}
