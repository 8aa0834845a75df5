#include "check.h"

static int rank_in(MPI_Comm comm) {
    int value;
    return MPI_Comm_rank(comm, &value), value;
}

static int size_of(MPI_Comm comm) {
    int value;
    return MPI_Comm_size(comm, &value), value;
}

static int compared(MPI_Comm comm) {
    int result;
    return MPI_Comm_compare(WORLD, comm, &result), result;
}

static void duplicates_and_splits(void) {
    MPI_Comm copy, reversed, most, host;
    MPI_Request request;
    int flag, got;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_split(WORLD, rank ? 1 : MPI_UNDEFINED, 0, &most);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    CHECK(compared(WORLD) == MPI_IDENT && compared(copy) == MPI_CONGRUENT && compared(host) == MPI_CONGRUENT);
    CHECK(rank_in(reversed) == size - 1 - rank && (size == 1 || compared(reversed) == MPI_SIMILAR));
    CHECK(rank ? size_of(most) == size - 1 : most == MPI_COMM_NULL);
    MPI_Irecv(&got, 1, MPI_INT, left, 0, copy, &request);
    MPI_Send(&rank, 1, MPI_INT, right, 0, copy);
    MPI_Comm_free(&copy);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(!flag && got == left && copy == MPI_COMM_NULL);
    MPI_Comm_free(&reversed), MPI_Comm_free(&host);
    if (rank) MPI_Comm_free(&most);
}

static void groups(void) {
    MPI_Group all, even, odd, none, both;
    MPI_Comm comm;
    int result, translated[2];
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{0, size - 1, 2}}, &even);
    MPI_Group_difference(all, even, &odd);
    MPI_Group_intersection(even, odd, &none);
    MPI_Group_union(odd, even, &both);
    MPI_Group_compare(all, both, &result);
    CHECK(none == MPI_GROUP_EMPTY && result == (size > 1 ? MPI_SIMILAR : MPI_IDENT));
    MPI_Group_translate_ranks(all, 2, (int[]){rank, MPI_PROC_NULL}, odd, translated);
    CHECK(translated[0] == (rank % 2 ? rank / 2 : MPI_UNDEFINED) && translated[1] == MPI_PROC_NULL);
    MPI_Comm_create(WORLD, rank % 2 ? odd : even, &comm);
    CHECK(rank_in(comm) == rank / 2);
    MPI_Comm_free(&comm);
    if (rank % 2 == 0) {
        MPI_Comm_create_group(WORLD, even, 7, &comm);
        MPI_Allreduce((int[]){1}, &result, 1, MPI_INT, MPI_SUM, comm);
        CHECK(result == (size + 1) / 2);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&all), MPI_Group_free(&even), MPI_Group_free(&odd), MPI_Group_free(&none), MPI_Group_free(&both);
}

static void intercommunicators(void) {
    MPI_Comm half, inter, merged;
    int odd = rank % 2, remote, got = -1, all[16];
    if (size == 1) return;
    MPI_Comm_split(WORLD, odd, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !odd, 3, &inter);
    MPI_Comm_remote_size(inter, &remote);
    CHECK(remote + size_of(inter) == size);
    if ((rank ^ 1) < size) {
        MPI_Sendrecv(&rank, 1, MPI_INT, rank / 2, 0, &got, 1, MPI_INT, rank / 2, 0, inter, MPI_STATUS_IGNORE);
        CHECK(got == (rank ^ 1));
    }
    got = rank;
    MPI_Bcast(&got, 1, MPI_INT, !odd ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, inter);
    CHECK(got == (odd ? rank : 1));
    MPI_Allreduce((int[]){1}, &got, 1, MPI_INT, MPI_SUM, inter);
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, inter);
    CHECK(got == remote && all[remote - 1] == 2 * (remote - 1) + !odd);
    MPI_Intercomm_merge(inter, !odd, &merged);
    CHECK(rank_in(merged) == rank / 2 + (odd ? 0 : remote));
    MPI_Comm_free(&half), MPI_Comm_free(&inter), MPI_Comm_free(&merged);
}

static void grids(void) {
    int dims[2] = {0, 0}, periods[2] = {1, 0}, at[2], source, dest, kind, three[3] = {0, 0, 0};
    MPI_Comm grid, copy, row;
    MPI_Dims_create(24, 3, three);
    CHECK(three[0] == 4 && three[1] == 3 && three[2] == 2);
    MPI_Dims_create(size, 2, dims);
    int mapped;
    MPI_Cart_map(WORLD, 2, (int[]){2, 0}, periods, &mapped);
    CHECK(mapped == MPI_UNDEFINED);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &grid);
    MPI_Request request;
    MPI_Comm_idup(grid, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Topo_test(copy, &kind);
    MPI_Cart_get(copy, 2, dims, periods, at);
    CHECK(kind == MPI_CART && at[0] == rank / dims[1] && at[1] == rank % dims[1] && periods[0] && !periods[1]);
    MPI_Cart_shift(grid, 0, 1, &source, &dest);
    CHECK(dest == (rank + dims[1]) % size);
    MPI_Cart_rank(grid, (int[]){at[0] - 1, at[1]}, &dest);
    CHECK(dest == source);
    MPI_Cart_shift(grid, 1, 1, &source, &dest);
    CHECK(source == (at[1] ? rank - 1 : MPI_PROC_NULL));
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    CHECK(rank_in(row) == at[1] && size_of(row) == dims[1]);
    MPI_Comm_free(&grid), MPI_Comm_free(&copy), MPI_Comm_free(&row);
}

static int copy_next(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    (void)comm, (void)key, (void)state;
    *(char **)copy = (char *)value + 1;
    *keep = 1;
    return MPI_SUCCESS;
}

static int count_deletion(MPI_Comm comm, int key, void *value, void *deleted) {
    (void)comm, (void)key, (void)value;
    ++*(int *)deleted;
    return MPI_SUCCESS;
}

static void attributes_names_and_info(void) {
    char text[MPI_MAX_OBJECT_NAME], *value;
    int key, flag, deleted = 0, *bound, len;
    MPI_Comm copy;
    MPI_Info info;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag);
    CHECK(flag && *bound >= 32767);
    MPI_Sendrecv_replace(&flag, 1, MPI_INT, right, *bound, left, *bound, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_create_keyval(copy_next, count_deletion, &key, &deleted);
    MPI_Comm_set_attr(WORLD, key, text);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_get_attr(copy, key, &value, &flag);
    CHECK(flag && value == text + 1);
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_set_name(copy, "halo");
    MPI_Comm_get_name(copy, text, &len);
    CHECK(len == 4 && !strcmp(text, "halo"));
    MPI_Comm_free(&copy);
    CHECK(deleted == 2);

    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "old"), MPI_Info_set(info, "key", "value");
    len = 4;
    MPI_Info_get_string(info, "key", &len, text, &flag);
    CHECK(flag && len == 6 && !strcmp(text, "val"));
    MPI_Info_free(&info);
}

/* Libraries clean up this way, and communicate as they do. */
static int at_finalize(MPI_Comm comm, int key, void *value, void *state) {
    int finalized;
    (void)comm, (void)key, (void)value, (void)state;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    MPI_Barrier(WORLD);
    if (rank == 0) puts("ok");
    return MPI_SUCCESS;
}

int main(void) {
    int key;
    start();
    duplicates_and_splits(), groups(), intercommunicators(), grids(), attributes_names_and_info();
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    return MPI_Finalize();
}
