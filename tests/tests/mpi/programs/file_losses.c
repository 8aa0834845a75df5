/* Collective writes that cannot end well. With no argument the disk is full, and with one that rank dies. */
#include <signal.h>

#include "scratch.h"

enum { LEN = 4 << 20 };
static char data[LEN];

static void die(int signal) { raise(SIGKILL); }

/* TMPDIR is on a file system of 1 MiB. */
static void full_disk(void) {
    char text[MPI_MAX_ERROR_STRING];
    int code = MPI_File_write_all(file, data, LEN, MPI_BYTE, &status);
    MPI_Error_string(code, text, &(int){0});
    CHECK(code == MPI_ERR_NO_SPACE && strstr(text, path) && strstr(text, "No space left"));
    CHECK(MPI_File_preallocate(file, LEN) == MPI_ERR_NO_SPACE);
    OK(MPI_File_set_size(file, 0));
    OK(MPI_File_write_at_all(file, 0, data, 4096, MPI_BYTE, &status));
    close_file();
}

static void meet_survivors(int victim) {
    MPI_Request requests[2 * size];
    int count = 0;
    EACH(other, size) if (other != victim) {
        MPI_Isend(NULL, 0, MPI_INT, other, 0, WORLD, requests + count++);
        MPI_Irecv(NULL, 0, MPI_INT, other, 0, WORLD, requests + count++);
    }
    EACH(i, count) OK(MPI_Wait(requests + i, &status));
}

/* It dies at any point of a short write, so that the others may hear of it at different points of theirs. */
static void lost_rank(int victim) {
    int code;
    signal(SIGALRM, die);
    /* Not before the others have left the last collective, which a loss would fail. */
    if (rank != victim) OK(MPI_Send(NULL, 0, MPI_INT, victim, 1, WORLD));
    else {
        EACH(other, size - 1) OK(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &status));
        ualarm(20000, 0);
    }
    do code = MPI_File_write_at_all(file, 0, data, LEN / 64, MPI_BYTE, &status);
    while (code == MPI_SUCCESS);
    CHECK(code == MPI_ERR_PROC_ABORTED);
    CHECK(MPI_File_write_shared(file, data, 1, MPI_BYTE, &status) == (victim == 0 ? code : MPI_SUCCESS));
    /* A rank that closed or finalized early would free the others, or fail them for a second cause. */
    meet_survivors(victim);
    CHECK(MPI_File_close(&file) == MPI_ERR_PROC_ABORTED);
    meet_survivors(victim);
}

int main(int argc, char **argv) {
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    make_folder();
    open_as(NEW_FILE);
    hint("cb_nodes", "2");
    hint("cb_buffer_size", "65536");
    view(0, MPI_BYTE, dealt(1024, MPI_BYTE), "native");
    argc == 1 ? full_disk() : lost_rank(atoi(argv[1]));
    printf("rank %d went on\n", rank);
    MPI_Finalize();
    return 0;
}
