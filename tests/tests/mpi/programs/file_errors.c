/* Mistakes with files, and failures that strike some ranks only. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "scratch.h"

#define LAST (rank == size - 1)
#define FAILS(call, class, words) CHECK(says(call, class, words))

static int data[1024];

static int says(int code, int expected, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    if (class_of(code) == expected && strstr(text, words)) return 1;
    fprintf(stderr, "the error was: %s\n", text);
    return 0;
}

/* These take the place of the C library's, and fail on our file while they have an errno. */
static int fsync_errno, close_errno;

static int result(int fd, long number, int failure) {
    struct stat ours, theirs;
    int fails = failure && !stat(path, &ours) && !fstat(fd, &theirs) && ours.st_ino == theirs.st_ino;
    int outcome = syscall(number, fd);
    return fails ? (errno = failure, -1) : outcome;
}

int fsync(int fd) { return result(fd, SYS_fsync, fsync_errno); }
int close(int fd) { return result(fd, SYS_close, close_errno); }

static int try_open(const char *name, int amode) { return MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &file); }

static void opening(void) {
    FAILS(try_open(path, MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, path);
    CHECK(file == MPI_FILE_NULL);
    FAILS(MPI_File_delete(path, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, path);
    FAILS(try_open(folder, MPI_MODE_RDONLY), MPI_ERR_BAD_FILE, "directory");
    FAILS(try_open(path, MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE, "read-only");
    FAILS(try_open(path, LAST ? MPI_MODE_RDONLY | MPI_MODE_RDWR : NEW_FILE), MPI_ERR_AMODE, "exactly one");
    FAILS(try_open(LAST ? NULL : path, NEW_FILE), MPI_ERR_ARG, "filename is a null pointer");
    FAILS(MPI_File_sync(file), MPI_ERR_FILE, "MPI_FILE_NULL");
    open_as(MPI_MODE_CREATE | MPI_MODE_WRONLY);
    MPI_File stale = file;
    FAILS(MPI_File_read(file, data, 1, MPI_INT, &status), MPI_ERR_ACCESS, "only for writing");
    close_file();
    FAILS(MPI_File_sync(stale), MPI_ERR_FILE, "not valid");
    FAILS(try_open(path, NEW_FILE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS, path);
    open_as(MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    FAILS(MPI_File_write_all(file, data, 1, MPI_INT, &status), MPI_ERR_READ_ONLY, "only for reading");
    FAILS(MPI_File_set_size(file, 1), MPI_ERR_READ_ONLY, path);
    close_file();
}

static void arguments(void) {
    MPI_Datatype loose;
    MPI_Request request;
    MPI_Type_contiguous(2, MPI_INT, &loose);
    open_as(NEW_FILE);
    FAILS(MPI_File_set_view(file, 0, MPI_INT, LAST ? loose : MPI_INT, "native", MPI_INFO_NULL),
          LAST ? MPI_ERR_TYPE : MPI_ERR_ARG, "filetype: the datatype is not committed");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_TYPE, "whole number");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "xdr", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP, "xdr");
    FAILS(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_ARG,
          "sequential");
    MPI_Type_free(&loose);
    view(0, MPI_INT, dealt(1, MPI_INT), "native");
    FAILS(MPI_File_write(file, data, 3, MPI_BYTE, &status), MPI_ERR_TYPE, "whole number");
    FAILS(MPI_File_read_at(file, -1, data, 1, MPI_INT, &status), MPI_ERR_ARG, "offset is -1");
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "before the start");
    FAILS(MPI_File_seek_shared(file, -1, MPI_SEEK_END), MPI_ERR_ARG, "before the start");
    CHECK(MPI_File_write_all(file, data, LAST ? -1 : 9, MPI_INT, &status) == (LAST ? MPI_ERR_COUNT : MPI_SUCCESS));
    CHECK(MPI_File_iwrite_all(file, data, LAST ? -1 : 9, MPI_INT, &request) == (LAST ? MPI_ERR_COUNT : MPI_SUCCESS));
    OK(MPI_Wait(&request, &status));
    FAILS(MPI_File_read_all_end(file, data, &status), MPI_ERR_IO, "no split access");
    OK(MPI_File_write_all_begin(file, data, 1, MPI_INT));
    FAILS(MPI_File_read_all_begin(file, data, 1, MPI_INT), MPI_ERR_IO, "MPI_File_write_all_end first");
    FAILS(MPI_File_read_all_end(file, data, &status), MPI_ERR_IO, "MPI_File_write_all_end");
    OK(MPI_File_write_all_end(file, data, &status));
    /* A request cannot be cancelled, and one that is freed ends before the file is closed. */
    OK(MPI_File_iwrite(file, data, 1024, MPI_INT, &request));
    OK(MPI_Cancel(&request) | MPI_Wait(&request, &status));
    CHECK(count_of(&status, MPI_INT) == 1024);
    OK(MPI_File_iwrite(file, data, 1024, MPI_INT, &request));
    OK(MPI_Request_free(&request));
    close_file();
}

static void sequential(void) {
    MPI_Offset disp;
    MPI_Datatype types[2];
    open_as(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE);
    FAILS(MPI_File_write(file, data, 1, MPI_INT, &status), MPI_ERR_UNSUPPORTED_OPERATION, "sequential");
    OK(MPI_File_write_shared(file, data, 3, MPI_BYTE, &status));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    OK(MPI_File_get_view(file, &disp, types, types + 1, (char[MPI_MAX_DATAREP_STRING]){0}));
    OK(MPI_File_write_ordered(file, data, 1, MPI_INT, &status));
    publish();
    CHECK(disp == 3 * size && file_size() == 7 * size);
    close_file();
}

static void a_read_past_the_end_counts_what_was_there(void) {
    open_as(NEW_FILE);
    hint("cb_buffer_size", "64");
    /* Each rank has ten blocks, and the first has most of another. */
    OK(MPI_File_set_size(file, 10 * 12 * size + 9));
    view(0, MPI_INT, dealt(3, MPI_INT), "native");
    memset(data, 1, sizeof data);
    OK(MPI_File_read_all(file, data, 1000, MPI_INT, &status));
    int bytes = count_of(&status, MPI_BYTE);
    CHECK(bytes == 120 + (rank == 0 ? 9 : 0) && ((char *)data)[bytes - 1] == 0 && ((char *)data)[bytes] == 1);
    close_file();
}

/* The limit falls in the bytes of the last rank, whoever writes them. */
static void a_limit_on_the_size(void) {
    struct rlimit old, limit;
    MPI_Request request;
    open_as(NEW_FILE);
    hint("collective_buffering", "true");
    view(0, MPI_INT, dealt(1, MPI_INT), "native");
    signal(SIGXFSZ, SIG_IGN), getrlimit(RLIMIT_FSIZE, &old);
    limit = old, limit.rlim_cur = 4096 * size - 2, setrlimit(RLIMIT_FSIZE, &limit);
    int code = MPI_File_write_at_all(file, 0, data, 1024, MPI_INT, &status);
    CHECK(LAST ? says(code, MPI_ERR_IO, "File too large") && says(code, MPI_ERR_IO, path) : code == MPI_SUCCESS);
    OK(MPI_File_iwrite_at(file, 0, data, 1024, MPI_INT, &request));
    CHECK(MPI_Wait(&request, &status) == (LAST ? MPI_ERR_IO : MPI_SUCCESS));
    FAILS(MPI_File_preallocate(file, 1 << 20), MPI_ERR_IO, "File too large");
    setrlimit(RLIMIT_FSIZE, &old);
    close_file();
}

static int heard;

static void hear(MPI_File *which, int *code, ...) { heard = *code; }

static void a_failed_sync_or_close_is_heard_by_all(void) {
    MPI_Errhandler handler;
    MPI_File_create_errhandler(hear, &handler);
    EACH(step, 3) {
        open_as(MPI_MODE_CREATE | MPI_MODE_WRONLY);
        MPI_File_set_errhandler(file, handler);
        OK(MPI_File_write_at(file, rank, data, 1, MPI_BYTE, &status));
        *(step < 2 ? &fsync_errno : &close_errno) = LAST ? EDQUOT : 0, heard = 0;
        FAILS(step == 0 ? MPI_File_sync(file) : MPI_File_close(&file), MPI_ERR_QUOTA, step < 2 ? "cannot sync" : "cannot close");
        CHECK(heard == MPI_ERR_QUOTA && (file == MPI_FILE_NULL) == (step > 0));
        fsync_errno = close_errno = 0;
        if (step == 0) close_file();
    }
    MPI_Errhandler_free(&handler);
    if (rank == 0) OK(MPI_File_delete(path, MPI_INFO_NULL));
}

MAIN(make_folder, opening, arguments, sequential, a_read_past_the_end_counts_what_was_there, a_limit_on_the_size,
     a_failed_sync_or_close_is_heard_by_all, remove_folder)
