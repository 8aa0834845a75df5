/* A collective write of 4 MiB a rank that cannot end well. The argument says why: "disk" or "rank". */
#include <signal.h>
#include <sys/resource.h>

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

/* Rank 1 dies in the middle of the write, when it first passes its limit. */
static void lost_rank(void) {
    signal(SIGXFSZ, die);
    if (rank == 1) setrlimit(RLIMIT_FSIZE, &(struct rlimit){LEN, LEN});
    CHECK(MPI_File_write_all(file, data, LEN, MPI_BYTE, &status) == MPI_ERR_PROC_ABORTED);
    OK(MPI_File_write_shared(file, data, 1, MPI_BYTE, &status));
    if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, &status);
    if (rank == 2) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    CHECK(MPI_File_close(&file) == MPI_ERR_PROC_ABORTED);
}

int main(int argc, char **argv) {
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    make_folder();
    open_as(NEW_FILE);
    hint("cb_nodes", "2");
    view(0, MPI_BYTE, dealt(1024, MPI_BYTE), "native");
    strcmp(argv[1], "disk") == 0 ? full_disk() : lost_rank();
    remove_folder();
    printf("rank %d went on\n", rank);
    MPI_Finalize();
    return 0;
}
