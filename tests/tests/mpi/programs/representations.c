/* Files in external32, and in a representation of the program's. */
#include <pthread.h>
#include <stddef.h>

#include "scratch.h"

enum { N = 300 };

static MPI_Aint extent_in_file(MPI_Datatype type) {
    MPI_Aint extent;
    OK(MPI_File_get_type_extent(file, type, &extent));
    MPI_Type_free(&type);
    return extent;
}

/* A long has 4 bytes in external32. Distances in elements follow that, and distances in bytes do not. */
static void extents(void) {
    MPI_Datatype type, inner;
    int lens[] = {2, 3}, places[] = {1, 10};
    MPI_Aint bytes[] = {4, 100};
    open_as(NEW_FILE);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
#define HAS(extent, constructor) CHECK(constructor == MPI_SUCCESS && extent_in_file(type) == (extent))
    HAS(4, MPI_Type_dup(MPI_LONG, &type));
    HAS(12, MPI_Type_dup(MPI_DOUBLE_INT, &type));
    HAS(20, MPI_Type_contiguous_c(5, MPI_LONG, &type));
    HAS(48, MPI_Type_vector(3, 2, 5, MPI_LONG, &type));
    HAS(48, MPI_Type_vector_c(3, 2, 5, MPI_LONG, &type));
    HAS(208, MPI_Type_create_hvector(3, 2, 100, MPI_LONG, &type));
    HAS(48, MPI_Type_indexed(2, lens, places, MPI_LONG, &type));
    HAS(108, MPI_Type_create_hindexed(2, lens, bytes, MPI_LONG, &type));
    HAS(108, MPI_Type_create_hindexed_c(2, (MPI_Count[]){2, 3}, (MPI_Count[]){4, 100}, MPI_LONG, &type));
    HAS(44, MPI_Type_create_indexed_block(2, 2, places, MPI_LONG, &type));
    HAS(104, MPI_Type_create_hindexed_block(2, 2, bytes, MPI_LONG, &type));
    HAS(99, MPI_Type_create_struct(2, lens, bytes, (MPI_Datatype[]){MPI_LONG, MPI_CHAR}, &type));
    HAS(7, MPI_Type_create_resized(MPI_LONG, 0, 7, &type));
    HAS(160, MPI_Type_create_subarray_c(2, (MPI_Count[]){4, 10}, (MPI_Count[]){1, 2}, (MPI_Count[]){1, 1},
                                        MPI_ORDER_FORTRAN, MPI_LONG, &type));
    HAS(36, MPI_Type_create_darray(3, 1, 1, (int[]){9}, (int[]){MPI_DISTRIBUTE_CYCLIC}, lens, (int[]){3}, MPI_ORDER_C,
                                   MPI_LONG, &type));
    MPI_Type_vector(2, 1, 3, MPI_LONG, &inner), MPI_Type_contiguous(2, inner, &type), MPI_Type_free(&inner);
    CHECK(extent_in_file(type) == 32);
    close_file();
}

static void portable_numbers(void) {
    long data[N], back[N + 5];
    unsigned char bytes[4 * N * size + 1];
    EACH(i, N) data[i] = -(i * size + rank);
    open_as(NEW_FILE);
    hint("cb_buffer_size", "256");
    view(0, MPI_LONG, dealt(1, MPI_LONG), "external32");
    OK(MPI_File_write_all(file, data, N, MPI_LONG, &status));
    publish();
    CHECK(count_of(&status, MPI_LONG) == N && load(bytes, sizeof bytes) == 4 * N * size);
    EACH(i, N * size) EACH(byte, 4) CHECK(bytes[4 * i + byte] == (unsigned char)(-i >> (24 - 8 * byte)));
    OK(MPI_File_read_at_all(file, 0, back, N + 5, MPI_LONG, &status));
    CHECK(count_of(&status, MPI_LONG) == N && memcmp(data, back, sizeof data) == 0);
    close_file();
}

static void portable_records(void) {
    struct record { char mark; long number; double weight; } data[2] = {{'a', -2, 1.0}, {'b', rank, -2.0}}, back[2];
    MPI_Aint places[] = {offsetof(struct record, mark), offsetof(struct record, number), offsetof(struct record, weight)};
    MPI_Datatype record;
    unsigned char bytes[13];
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, places, (MPI_Datatype[]){MPI_CHAR, MPI_LONG, MPI_DOUBLE}, &record);
    MPI_Type_commit(&record);
    open_as(NEW_FILE);
    OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL));
    OK(MPI_File_write_ordered(file, data, 2, record, &status));
    publish();
    CHECK(file_size() == 26 * size && load(bytes, 13) == 13 && memcmp(bytes, "a\xff\xff\xff\xfe\x3f\xf0\0\0\0\0\0\0", 13) == 0);
    OK(MPI_File_read_at(file, 26 * rank, back, 2, record, &status));
    CHECK(count_of(&status, record) == 2 && back[1].mark == 'b' && back[1].number == rank && back[1].weight == -2.0);
    MPI_Type_free(&record);
    close_file();
}

/* In the representation "text", an int is six digits. A negative one cannot be written. */
static pthread_t caller;

static int text_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 6;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int write_text(void *memory, MPI_Datatype type, int count, void *text, MPI_Offset position, void *state) {
    CHECK(pthread_equal(caller, pthread_self()) && state == &caller && count <= 100);
    EACH(i, count) {
        char digits[16];
        int value = ((int *)memory)[position + i];
        if (value < 0) return MPI_ERR_OTHER;
        sprintf(digits, "%06d", value);
        memcpy((char *)text + 6 * i, digits, 6);
    }
    return MPI_SUCCESS;
}

static int read_text(void *memory, MPI_Datatype type, int count, void *text, MPI_Offset position, void *state) {
    CHECK(pthread_equal(caller, pthread_self()));
    EACH(i, count) {
        char digits[7] = "";
        ((int *)memory)[position + i] = atoi(memcpy(digits, (char *)text + 6 * i, 6));
    }
    return MPI_SUCCESS;
}

static int read_text_c(void *memory, MPI_Datatype type, MPI_Count count, void *text, MPI_Offset position, void *state) {
    return read_text(memory, type, (int)count, text, position, state);
}

static void own_representation(void) {
    int data[N], back[N];
    char text[13] = "";
    MPI_Datatype whole;
    MPI_Request request;
    caller = pthread_self();
    OK(MPI_Register_datarep("text", read_text, write_text, text_extent, &caller));
    OK(MPI_Register_datarep_c("read text", read_text_c, MPI_CONVERSION_FN_NULL_C, text_extent, NULL));
    CHECK(MPI_Register_datarep("text", read_text, write_text, text_extent, NULL) == MPI_ERR_DUP_DATAREP);
    CHECK(MPI_Register_datarep("native", read_text, write_text, text_extent, NULL) == MPI_ERR_DUP_DATAREP);
    EACH(i, N) data[i] = i * size + rank;
    MPI_Type_contiguous(N, MPI_INT, &whole), MPI_Type_commit(&whole);
    open_as(NEW_FILE);
    hint("cb_buffer_size", "600");
    view(0, MPI_INT, dealt(1, MPI_INT), "text");
    OK(MPI_File_write_all(file, data, 1, whole, &status));
    publish();
    CHECK(file_size() == 6 * N * size && load(text, 12) == 12 && strcmp(text, "000000000001") == 0);
    if (rank == 0) data[N / 2] = -1;
    CHECK(MPI_File_write_at_all(file, 0, data, N, MPI_INT, &status) == (rank == 0 ? MPI_ERR_CONVERSION : MPI_SUCCESS));
    CHECK(MPI_File_write_at(file, 0, data, 1, MPI_FLOAT, &status) == MPI_ERR_CONVERSION);
    view(0, MPI_INT, dealt(1, MPI_INT), "read text");
    OK(MPI_File_iread_all(file, back, 1, whole, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status, whole) == 1);
    EACH(i, N) CHECK(back[i] == i * size + rank);
    CHECK(MPI_File_write(file, data, 1, MPI_INT, &status) == MPI_ERR_CONVERSION);
    MPI_Type_free(&whole);
    close_file();
}

MAIN(make_folder, extents, portable_numbers, portable_records, own_representation, remove_folder)
