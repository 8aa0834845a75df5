/* What the programs about files share: a path that all ranks know, in a folder that goes away at the end. */
#include <unistd.h>

#include "check.h"

#define NEW_FILE (MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)

static char folder[200], path[256];
static MPI_File file;
static MPI_Status status;

static void make_folder(void) {
    snprintf(folder, sizeof folder, "%s/rankwire-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    CHECK(rank > 0 || mkdtemp(folder));
    MPI_Bcast(folder, sizeof folder, MPI_CHAR, 0, WORLD);
    snprintf(path, sizeof path, "%s/data", folder);
}

static inline void remove_folder(void) { CHECK(rank > 0 || rmdir(folder) == 0); }

static void open_as(int amode) { OK(MPI_File_open(WORLD, path, amode, MPI_INFO_NULL, &file)); }

static void close_file(void) {
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    MPI_Barrier(WORLD);
}

/* Lets every rank see what the others have written. */
static inline void publish(void) {
    OK(MPI_File_sync(file));
    MPI_Barrier(WORLD);
    OK(MPI_File_sync(file));
}

static inline void hint(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

/* Sets a view, and frees its filetype. */
static inline void view(MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype, const char *datarep) {
    MPI_Type_commit(&filetype);
    OK(MPI_File_set_view(file, disp, etype, filetype, datarep, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

/* The blocks of `len` elements that this rank gets when they are dealt in turn. */
static inline MPI_Datatype dealt(int len, MPI_Datatype element) {
    MPI_Datatype type;
    MPI_Type_create_subarray(1, (int[]){len * size}, &len, (int[]){len * rank}, MPI_ORDER_C, element, &type);
    return type;
}

static inline MPI_Offset file_size(void) {
    MPI_Offset bytes;
    OK(MPI_File_get_size(file, &bytes));
    return bytes;
}

/* Reads the file without MPI. */
static inline size_t load(void *bytes, size_t most) {
    FILE *stream = fopen(path, "rb");
    CHECK(stream);
    size_t len = fread(bytes, 1, most, stream);
    fclose(stream);
    return len;
}
