#include <stddef.h>

#include "check.h"

static void shift(const void *out, int sent, MPI_Datatype from, void *in, int room, MPI_Datatype to, MPI_Status *status) {
    MPI_Sendrecv(out, sent, from, right, 0, in, room, to, left, 0, WORLD, status);
}

static void a_transpose_whose_types_are_freed_in_flight(void) {
    enum { N = 300 };
    static double out[N][N], in[N][N];
    MPI_Datatype column, narrow;
    MPI_Request requests[2];
    EACH(i, N) EACH(j, N) out[i][j] = rank + i * N + j;
    MPI_Type_vector(N, 1, N, MPI_DOUBLE, &column);
    MPI_Type_create_resized(column, 0, sizeof(double), &narrow);
    MPI_Type_free(&column);
    MPI_Type_commit(&narrow);
    MPI_Isend(out, N, narrow, right, 0, WORLD, &requests[0]);
    MPI_Type_free(&narrow);
    MPI_Irecv(in, N * N, MPI_DOUBLE, left, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EACH(i, N) EACH(j, N) CHECK(in[j][i] == left + i * N + j);
}

static void structs_and_partial_items(void) {
    struct particle { char kind; double at[2]; short skipped; int id; } out[3], in[3];
    MPI_Aint at[] = {offsetof(struct particle, kind), offsetof(struct particle, at), offsetof(struct particle, id)};
    MPI_Datatype type, prefix, fields[] = {MPI_CHAR, MPI_DOUBLE, MPI_INT};
    MPI_Status status;
    MPI_Aint lb, extent;
    int elements;
    MPI_Type_create_struct(3, (int[]){1, 2, 1}, at, fields, &type);
    MPI_Type_create_struct(2, (int[]){1, 1}, at, fields, &prefix);
    MPI_Type_commit(&type), MPI_Type_commit(&prefix);
    MPI_Type_get_extent(type, &lb, &extent);
    CHECK(lb == 0 && extent == sizeof *out);
    EACH(i, 3) out[i] = (struct particle){'a' + i, {rank, i}, 1, -i}, in[i].skipped = 77;
    shift(out, 3, type, in, 3, type, &status);
    EACH(i, 3) CHECK(in[i].kind == 'a' + i && in[i].at[0] == left && in[i].skipped == 77 && in[i].id == -i);
    shift(out, 1, prefix, in, 3, type, &status);
    MPI_Get_elements(&status, type, &elements);
    CHECK(elements == 2 && count_of(&status, type) == MPI_UNDEFINED);
    MPI_Type_free(&type), MPI_Type_free(&prefix);
}

static void absolute_addresses(void) {
    static int first;
    long second = 10 + rank;
    MPI_Aint at[2];
    MPI_Datatype type;
    first = rank;
    MPI_Get_address(&first, &at[0]), MPI_Get_address(&second, &at[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, at, (MPI_Datatype[]){MPI_INT, MPI_LONG}, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, type, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(first == left && second == 10 + left);
    MPI_Type_free(&type);
}

static void arrays(void) {
    int grid[4][6], got[24];
    MPI_Datatype box, share;
    MPI_Status status;
    EACH(i, 4) EACH(j, 6) grid[i][j] = 10 * i + j;
    MPI_Type_create_subarray(2, (int[]){6, 4}, (int[]){2, 2}, (int[]){3, 1}, MPI_ORDER_FORTRAN, MPI_INT, &box);
    MPI_Type_create_darray(4, 3, 2, (int[]){4, 6}, (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
                           (int[]){MPI_DISTRIBUTE_DFLT_DARG, 2}, (int[]){2, 2}, MPI_ORDER_C, MPI_INT, &share);
    MPI_Type_commit(&box), MPI_Type_commit(&share);
    shift(grid, 1, box, got, 24, MPI_INT, &status);
    CHECK(count_of(&status, MPI_INT) == 4 && !memcmp(got, (int[]){13, 14, 23, 24}, 16));
    shift(grid, 1, share, got, 24, MPI_INT, &status);
    CHECK(count_of(&status, MPI_INT) == 4 && !memcmp(got, (int[]){22, 23, 32, 33}, 16));
    MPI_Type_free(&box), MPI_Type_free(&share);
}

static void packing(void) {
    char packed[64];
    unsigned char external[8];
    int position = 0, values[] = {1, 2, 3, 4}, got[2];
    double half = 0.5, back;
    MPI_Aint at = 0;
    MPI_Datatype reversed;
    MPI_Type_create_indexed_block(2, 1, (int[]){3, 0}, MPI_INT, &reversed);
    MPI_Type_commit(&reversed);
    MPI_Pack(values, 1, reversed, packed, sizeof packed, &position, WORLD);
    MPI_Pack(&half, 1, MPI_DOUBLE, packed, sizeof packed, &position, WORLD);
    MPI_Sendrecv_replace(packed, position, MPI_PACKED, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    position = 0;
    MPI_Unpack(packed, sizeof packed, &position, got, 2, MPI_INT, WORLD);
    MPI_Unpack(packed, sizeof packed, &position, &back, 1, MPI_DOUBLE, WORLD);
    CHECK(got[0] == 4 && got[1] == 1 && back == half);
    MPI_Pack_external("external32", values, 1, reversed, external, sizeof external, &at);
    CHECK(at == 8 && !memcmp(external, "\0\0\0\4\0\0\0\1", 8));
    MPI_Type_free(&reversed);
}

static void decoding_and_large_counts(void) {
    MPI_Datatype inner, outer, found;
    MPI_Count integers, addresses, counts, types, large[3], bytes;
    int combiner, small;
    MPI_Type_contiguous(3, MPI_SHORT, &inner);
    MPI_Type_create_hvector_c(1LL << 32, 1, 8, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_size(outer, &small), MPI_Type_size_c(outer, &bytes);
    CHECK(small == MPI_UNDEFINED && bytes == 6LL << 32);
    MPI_Type_get_envelope_c(outer, &integers, &addresses, &counts, &types, &combiner);
    CHECK(combiner == MPI_COMBINER_HVECTOR && integers == 0 && addresses == 0 && counts == 3 && types == 1);
    MPI_Type_get_contents_c(outer, 0, 0, 3, 1, NULL, NULL, large, &found);
    MPI_Type_size(found, &small);
    CHECK(large[0] == 1LL << 32 && large[1] == 1 && large[2] == 8 && small == 6);
    MPI_Type_free(&found), MPI_Type_free(&outer);
}

MAIN(a_transpose_whose_types_are_freed_in_flight, structs_and_partial_items, absolute_addresses, arrays, packing,
     decoding_and_large_counts)
