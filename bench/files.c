/* Writes and reads of a file of 64 MiB in $TMPDIR, through the page cache. Each figure is a median in GB/s.
 *
 *   subarray    a 3-D array of doubles, cut along every axis that the number of ranks allows, the fastest first
 *   records     records of 1 KiB, dealt to the ranks in turn
 *   contiguous  a slab for each rank, in pieces of 4 KiB and of 1 MiB, beside the same with pwrite
 *
 * "write" fills an empty file, and "rewrite" one that has its pages already. Each word of the file depends on its
 * place, and is checked. FILES_HINTS gives hints, as in "cb_buffer_size=4194304,cb_nodes=1". */
#include "measure.h"

enum { BYTES = 64 << 20, WORDS = BYTES / 8, RECORD_WORDS = 128, REPEATS = 7 };

static char path[256];
static MPI_File file;
static int descriptor, own_words, piece_words;
static uint64_t *data, *back;

static void write_all(void) {
    require(!MPI_File_write_at_all(file, 0, data, own_words, MPI_DOUBLE, MPI_STATUS_IGNORE), "a write failed");
}

static void read_all(void) {
    require(!MPI_File_read_at_all(file, 0, back, own_words, MPI_DOUBLE, MPI_STATUS_IGNORE), "a read failed");
}

static off_t offset_of(int word) { return ((off_t)rank * own_words + word) * 8; }

static void write_pieces(void) {
    for (int at = 0; at < own_words; at += piece_words)
        require(!MPI_File_write_at(file, offset_of(at), data + at, 8 * piece_words, MPI_BYTE, MPI_STATUS_IGNORE),
                "a write failed");
}

static void pwrite_pieces(void) {
    for (int at = 0; at < own_words; at += piece_words)
        require(pwrite(descriptor, data + at, 8 * piece_words, offset_of(at)) == 8 * piece_words, "pwrite failed");
}

static void measure(const char *name, const char *cell, void (*access)(void), int starts_empty) {
    double seconds[REPEATS];
    for (int repeat = 0; repeat < REPEATS; repeat++) {
        if (starts_empty) require(!MPI_File_set_size(file, 0), "the file cannot be emptied");
        MPI_Barrier(WORLD);
        double began = now();
        access();
        MPI_Barrier(WORLD);
        seconds[repeat] = now() - began;
    }
    if (rank == 0) printf("%s/%s %.4g\n", name, cell, BYTES / median(seconds, REPEATS) / 1e9);
}

static void check_file(void) {
    require(pread(descriptor, back, 8 * own_words, offset_of(0)) == 8 * own_words, "the file is too short");
    for (int i = 0; i < own_words; i++) require(back[i] == noise(offset_of(i) / 8), "the file has a wrong word");
    MPI_Barrier(WORLD);
}

static void collectively(const char *name, MPI_Datatype filetype) {
    MPI_Type_commit(&filetype);
    require(!MPI_File_set_view(file, 0, MPI_DOUBLE, filetype, "native", MPI_INFO_NULL), "the view was refused");
    MPI_Type_free(&filetype);
    measure(name, "write", write_all, 1);
    measure(name, "rewrite", write_all, 0);
    check_file();
    measure(name, "read", read_all, 0);
    require(memcmp(data, back, 8 * own_words) == 0, "a read gave a wrong word");
}

static void subarray(void) {
    int sizes[] = {128, 256, 256}, cuts[3] = {0}, lens[3], starts[3], i = 0;
    MPI_Datatype box;
    MPI_Dims_create(size, 3, cuts);
    for (int axis = 2, rest = rank; axis >= 0; rest /= cuts[2 - axis--]) {
        lens[axis] = sizes[axis] / cuts[2 - axis];
        starts[axis] = rest % cuts[2 - axis] * lens[axis];
    }
    for (int x = starts[0]; x < starts[0] + lens[0]; x++)
        for (int y = starts[1]; y < starts[1] + lens[1]; y++)
            for (int z = starts[2]; z < starts[2] + lens[2]; z++) data[i++] = noise((x * sizes[1] + y) * sizes[2] + z);
    MPI_Type_create_subarray(3, sizes, lens, starts, MPI_ORDER_C, MPI_DOUBLE, &box);
    collectively("subarray", box);
}

static void records(void) {
    int len = RECORD_WORDS;
    MPI_Datatype record;
    for (int i = 0; i < own_words; i++) data[i] = noise((i / len * size + rank) * len + i % len);
    MPI_Type_create_subarray(1, (int[]){len * size}, &len, (int[]){len * rank}, MPI_ORDER_C, MPI_DOUBLE, &record);
    collectively("records", record);
}

static void contiguous(void) {
    for (int i = 0; i < own_words; i++) data[i] = noise(offset_of(i) / 8);
    for (int large = 0; large < 2; large++) {
        piece_words = (large ? 1 << 20 : 4096) / 8;
        measure("contiguous", large ? "pwrite-1MiB" : "pwrite-4KiB", pwrite_pieces, 1);
        measure("contiguous", large ? "write-1MiB" : "write-4KiB", write_pieces, 1);
        check_file();
    }
}

static MPI_Info hints(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    char *rest = getenv("FILES_HINTS"), *value;
    while (rest && (value = strsep(&rest, ",")) && strchr(value, '=')) {
        char *key = strsep(&value, "=");
        MPI_Info_set(info, key, value);
    }
    return info;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(argc == 2 && 64 % size == 0, "it takes one case, and a power of two of ranks up to 64");
    own_words = WORDS / size;
    data = new_words(8 * own_words), back = new_words(8 * own_words);
    snprintf(path, sizeof path, "%s/rankwire-bench-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (rank == 0) require(close(mkstemp(path)) == 0, "no file can be made in TMPDIR");
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, WORLD);
    MPI_Info info = hints();
    require(!MPI_File_open(WORLD, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, info, &file), "the file cannot be opened");
    descriptor = open(path, O_RDWR);

    if (strcmp(argv[1], "subarray") == 0) subarray();
    else if (strcmp(argv[1], "records") == 0) records();
    else if (strcmp(argv[1], "contiguous") == 0) contiguous();
    else require(0, "unknown case");

    close(descriptor);
    MPI_File_close(&file);
    MPI_Info_free(&info);
    MPI_Finalize();
    return 0;
}
