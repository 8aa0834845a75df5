/* Each way to read and write a file, and the calls around them. */
#include "scratch.h"

enum { N = 6 };
static MPI_Request request;

/* The ways 0 to 9 take their place from an offset or from the rank's own pointer. */
#define ACCESS(verb, way, data) \
    switch (way) { \
    case 0: OK(MPI_File_##verb(file, data, N, MPI_INT, &status)); break; \
    case 1: OK(MPI_File_##verb##_all(file, data, N, MPI_INT, &status)); break; \
    case 2: OK(MPI_File_i##verb(file, data, N, MPI_INT, &request)); break; \
    case 3: OK(MPI_File_i##verb##_all_c(file, data, N, MPI_INT, &request)); break; \
    case 4: \
        OK(MPI_File_##verb##_all_begin(file, data, N, MPI_INT)); \
        OK(MPI_File_##verb##_all_end(file, data, &status)); \
        break; \
    case 5: OK(MPI_File_##verb##_at_c(file, way * N, data, N, MPI_INT, &status)); break; \
    case 6: OK(MPI_File_##verb##_at_all(file, way * N, data, N, MPI_INT, &status)); break; \
    case 7: OK(MPI_File_i##verb##_at(file, way * N, data, N, MPI_INT, &request)); break; \
    case 8: OK(MPI_File_i##verb##_at_all(file, way * N, data, N, MPI_INT, &request)); break; \
    default: \
        OK(MPI_File_##verb##_at_all_begin(file, way * N, data, N, MPI_INT)); \
        OK(MPI_File_##verb##_at_all_end(file, data, &status)); \
    } \
    if (request != MPI_REQUEST_NULL) OK(MPI_Wait(&request, &status)); \
    CHECK(count_of(&status, MPI_INT) == N)

static int number(int index) { return index / 2 * 2 * size + 2 * rank + index % 2; }

static void every_way(void) {
    int data[N], all[10 * N * size + 1];
    MPI_Offset at;
    request = MPI_REQUEST_NULL;
    open_as(NEW_FILE);
    view(0, MPI_INT, dealt(2, MPI_INT), "native");
    EACH(way, 10) {
        EACH(i, N) data[i] = number(way * N + i);
        ACCESS(write, way, data);
    }
    publish();
    CHECK(load(all, sizeof all) == 10 * N * size * sizeof(int));
    EACH(i, 10 * N * size) CHECK(all[i] == i);
    OK(MPI_File_get_position(file, &at));
    CHECK(at == 5 * N);
    OK(MPI_File_get_byte_offset(file, 3, &at));
    CHECK(at == number(3) * 4);
    OK(MPI_File_seek(file, -5 * N, MPI_SEEK_CUR));
    EACH(way, 10) {
        ACCESS(read, way, data);
        EACH(i, N) CHECK(data[i] == number(way * N + i));
    }
    close_file();
    CHECK(access(path, F_OK) != 0);
}

static void shared_pointer(void) {
    int data[2] = {rank, rank}, all[8 * size], seen = 0, len = rank % 2 + 1, total = size + size / 2;
    MPI_Offset at;
    open_as(NEW_FILE);
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    OK(MPI_File_write_ordered(file, data, len, MPI_INT, &status));
    OK(MPI_File_write_ordered_begin(file, data, len, MPI_INT));
    OK(MPI_File_write_ordered_end(file, data, &status));
    MPI_Barrier(WORLD);
    OK(MPI_File_write_shared(file, data, 2, MPI_INT, &status));
    OK(MPI_File_iwrite_shared(file, data, 2, MPI_INT, &request));
    OK(MPI_Wait(&request, &status));
    publish();
    OK(MPI_File_get_position_shared(file, &at));
    CHECK(at == 2 * total + 4 * size && load(all, sizeof all) == at * sizeof(int));
    EACH(i, 4 * size) seen += all[2 * total + i] == rank;
    CHECK(seen == 4 && all[rank + rank / 2] == rank && all[total + rank + rank / 2] == rank);
    MPI_Barrier(WORLD);
    OK(MPI_File_seek_shared(file, 0, MPI_SEEK_SET));
    OK(MPI_File_read_ordered(file, all, len, MPI_INT, &status));
    OK(MPI_File_read_ordered_begin(file, all + 2, len, MPI_INT));
    OK(MPI_File_read_ordered_end(file, all + 2, &status));
    CHECK(all[len - 1] == rank && all[2] == rank && count_of(&status, MPI_INT) == len);
    MPI_Barrier(WORLD);
    OK(MPI_File_read_shared(file, all, 2, MPI_INT, &status));
    OK(MPI_File_iread_shared(file, all + 2, 2, MPI_INT, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(all[0] == all[1] && all[2] == all[3]);
    close_file();
}

/* A block with a halo in memory, and without one in the file. */
static void checkpoint(void) {
    enum { X = 5, Y = 40, Z = 30 };
    static double block[X + 2][Y + 2][Z + 2], back[X + 2][Y + 2][Z + 2];
    MPI_Datatype inner, part;
    int lens[] = {X, Y, Z};
    MPI_Type_create_subarray(3, (int[]){X + 2, Y + 2, Z + 2}, lens, (int[]){1, 1, 1}, MPI_ORDER_C, MPI_DOUBLE, &inner);
    MPI_Type_create_subarray(3, (int[]){X, Y, Z * size}, lens, (int[]){0, 0, Z * rank}, MPI_ORDER_C, MPI_DOUBLE, &part);
    MPI_Type_commit(&inner);
    EACH(x, X) EACH(y, Y) EACH(z, Z) block[x + 1][y + 1][z + 1] = ((x * Y + y) * size + rank) * Z + z;
    open_as(NEW_FILE);
    hint("cb_buffer_size", "32768");
    view(0, MPI_DOUBLE, part, "native");
    OK(MPI_File_write_all(file, block, 1, inner, MPI_STATUS_IGNORE));
    publish();
    OK(MPI_File_iread_at_all(file, 0, back, 1, inner, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Type_free(&inner);
    CHECK(memcmp(block, back, sizeof block) == 0);
    double *all = malloc(size * sizeof block);
    CHECK(load(all, size * sizeof block) == X * Y * Z * size * sizeof(double));
    EACH(i, X * Y * Z * size) CHECK(all[i] == i);
    free(all);
    close_file();
}

static void properties(void) {
    MPI_Group group, everyone;
    MPI_Datatype etype, filetype;
    MPI_Offset disp;
    MPI_Aint lower, extent;
    MPI_Info info;
    char text[MPI_MAX_DATAREP_STRING];
    int value;
    open_as(MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY);
    OK(MPI_File_get_amode(file, &value));
    CHECK(value == (MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY));
    OK(MPI_File_get_group(file, &group));
    MPI_Comm_group(WORLD, &everyone), MPI_Group_compare(group, everyone, &value);
    CHECK(value == MPI_IDENT);
    MPI_Group_free(&group), MPI_Group_free(&everyone);
    OK(MPI_File_set_atomicity(file, 1) | MPI_File_get_atomicity(file, &value));
    CHECK(value == 1);
    hint("cb_buffer_size", "8192");
    OK(MPI_File_get_info(file, &info));
    MPI_Info_get_string(info, "cb_buffer_size", &(int){sizeof text}, text, &value);
    CHECK(value && strcmp(text, "8192") == 0);
    MPI_Info_free(&info);
    view(12, MPI_INT, dealt(3, MPI_INT), "native");
    OK(MPI_File_get_view(file, &disp, &etype, &filetype, text));
    MPI_Type_get_extent(filetype, &lower, &extent);
    CHECK(disp == 12 && etype == MPI_INT && extent == 12 * size && strcmp(text, "native") == 0);
    MPI_Type_free(&filetype);
    OK(MPI_File_set_size(file, 100));
    close_file();

    open_as(MPI_MODE_RDWR | MPI_MODE_APPEND);
    OK(MPI_File_get_position(file, &disp));
    CHECK(disp == 100);
    OK(MPI_File_get_position_shared(file, &disp));
    CHECK(disp == 100);
    OK(MPI_File_preallocate(file, 10));
    CHECK(file_size() == 100);
    MPI_Barrier(WORLD);
    OK(MPI_File_preallocate(file, 300));
    OK(MPI_File_seek(file, -20, MPI_SEEK_END));
    OK(MPI_File_read(file, text, 50, MPI_BYTE, &status));
    CHECK(file_size() == 300 && count_of(&status, MPI_BYTE) == 20);
    close_file();
    if (rank == 0) OK(MPI_File_delete(path, MPI_INFO_NULL));
}

MAIN(make_folder, every_way, shared_pointer, checkpoint, properties, remove_folder)
