#include <complex.h>

#include "check.h"

enum { MOST = 16, LARGE = 70001 };

/* One int in the space of two, so that every collective is also tried on a type with gaps. */
static MPI_Datatype spaced(void) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
    MPI_Type_commit(&type);
    return type;
}

/* Calls a collective as a blocking, a non-blocking or a persistent one. */
static int way;
static MPI_Request started;
#define EACH_WAY for (way = 0; way < 3; way++)
#define CALL(name, non_blocking, ...) \
    (way == 0   ? MPI_##name(__VA_ARGS__) \
     : way == 1 ? (MPI_##non_blocking(__VA_ARGS__, &started), MPI_Wait(&started, MPI_STATUS_IGNORE)) \
                : (MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &started), MPI_Start(&started), \
                   MPI_Wait(&started, MPI_STATUS_IGNORE), MPI_Request_free(&started)))

static void movement_with(MPI_Datatype type, int step, int in_place) {
    int mine[2 * MOST], all[2 * MOST * MOST], counts[MOST], displs[MOST], root = size - 1;
    void *from = in_place ? MPI_IN_PLACE : mine, *at_root = rank == root ? from : mine;
    EACH(i, size) counts[i] = i, displs[i] = (size - 1 - i) * MOST;
#define RESET() \
    EACH(i, LENGTH(all)) all[i] = -1; \
    EACH(i, LENGTH(mine)) mine[i] = 100 * rank + i

    RESET();
    CALL(Bcast, Ibcast, mine, 2, type, root, WORLD);
    CHECK(mine[step] == 100 * root + step && (step == 1 || mine[1] == 100 * rank + 1));
    RESET();
    CALL(Bcast, Ibcast, mine, 2, type, 0, WORLD);
    CHECK(mine[step] == step);
    EACH(everyone, 2) {
        RESET();
        if (in_place) all[rank * step] = mine[0];
        if (everyone) CALL(Allgather, Iallgather, from, 1, MPI_INT, all, 1, type, WORLD);
        else CALL(Gather, Igather, at_root, 1, MPI_INT, all, 1, type, root, WORLD);
        if (everyone || rank == root) EACH(i, size) CHECK(all[i * step] == 100 * i && all[size * step] == -1);
        RESET();
        if (in_place) EACH(i, rank) all[(displs[rank] + i) * step] = mine[i];
        if (everyone) CALL(Allgatherv, Iallgatherv, from, rank, MPI_INT, all, counts, displs, type, WORLD);
        else CALL(Gatherv, Igatherv, at_root, rank, MPI_INT, all, counts, displs, type, root, WORLD);
        if (everyone || rank == root)
            EACH(i, size) EACH(j, MOST) CHECK(all[(displs[i] + j) * step] == (j < i ? 100 * i + j : -1));
    }
    EACH(i, LENGTH(all)) all[i] = i;
    CALL(Scatter, Iscatter, all, 2, type, at_root, 2, MPI_INT, root, WORLD);
    CHECK(at_root == MPI_IN_PLACE || mine[1] == (2 * rank + 1) * step);
    CALL(Scatterv, Iscatterv, all, counts, displs, type, at_root, rank, MPI_INT, root, WORLD);
    EACH(i, rank) CHECK(at_root == MPI_IN_PLACE || mine[i] == (displs[rank] + i) * step);

    EACH(form, 3) {
        MPI_Datatype types[MOST], ints[MOST];
        int forward[MOST], bytes[MOST];
        RESET();
        EACH(i, size) counts[i] = 1, forward[i] = form == 2 ? i * 4 : i, types[i] = type, ints[i] = MPI_INT;
        EACH(i, size) displs[i] = form ? size - 1 - i : i, bytes[i] = displs[i] * step * 4;
        if (in_place) EACH(i, size) all[displs[i] * step] = mine[i];
        if (form == 0) CALL(Alltoall, Ialltoall, from, 1, MPI_INT, all, 1, type, WORLD);
        if (form == 1) CALL(Alltoallv, Ialltoallv, from, counts, forward, MPI_INT, all, counts, displs, type, WORLD);
        if (form == 2) CALL(Alltoallw, Ialltoallw, from, counts, forward, ints, all, counts, bytes, types, WORLD);
        EACH(i, size) CHECK(all[displs[i] * step] == 100 * i + rank);
    }
}

static void movement(void) {
    MPI_Datatype type = spaced();
    CHECK(size <= MOST);
    EACH_WAY EACH(in_place, 2) movement_with(MPI_INT, 1, in_place), movement_with(type, 2, in_place);
    MPI_Type_free(&type);
}

static void sums(void) {
    static long mine[LARGE], got[LARGE];
    long below = rank * (rank - 1) / 2, total = size * (size - 1) / 2;
    int counts[MOST];
    EACH(i, size) counts[i] = i;
    EACH_WAY EACH(large, 2) EACH(in_place, 2) EACH(form, 7) {
        int count = large ? LARGE : MOST * MOST, share = count / size;
        void *from = in_place ? MPI_IN_PLACE : mine;
        EACH(i, count) mine[i] = rank + i, got[i] = in_place ? mine[i] : -1;
        if (form == 0) CALL(Allreduce, Iallreduce, from, got, count, MPI_LONG, MPI_SUM, WORLD);
        if (form == 1) MPI_Allreduce_c(from, got, count, MPI_LONG, MPI_SUM, WORLD);
        if (form == 2) CALL(Reduce, Ireduce, rank ? mine : from, rank ? NULL : got, count, MPI_LONG, MPI_SUM, 0, WORLD);
        if (form < 2 || (form == 2 && rank == 0)) EACH(i, count) CHECK(got[i] == total + size * i);
        if (form == 3) CALL(Scan, Iscan, from, got, count, MPI_LONG, MPI_SUM, WORLD);
        if (form == 3) EACH(i, count) CHECK(got[i] == below + rank + (rank + 1) * i);
        if (form == 4) CALL(Exscan, Iexscan, from, got, count, MPI_LONG, MPI_SUM, WORLD);
        if (form == 4 && rank > 0) EACH(i, count) CHECK(got[i] == below + rank * i);
        if (form == 5) CALL(Reduce_scatter_block, Ireduce_scatter_block, from, got, share, MPI_LONG, MPI_SUM, WORLD);
        if (form == 5) EACH(i, share) CHECK(got[i] == total + size * (rank * share + i));
        if (form == 6) CALL(Reduce_scatter, Ireduce_scatter, from, got, counts, MPI_LONG, MPI_SUM, WORLD);
        if (form == 6) EACH(i, rank) CHECK(got[i] == total + size * (below + i));
    }
}

static void unusual_types(void) {
    struct { double value; int index; } pairs[2] = {{rank % 2, rank}, {-rank, rank}};
    long double precise = 1 + 0x1p-60L;
    double complex turn = I, turned = 1;
    MPI_Allreduce(MPI_IN_PLACE, pairs, 2, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(pairs[0].value == 0 && pairs[0].index == 0 && pairs[1].index == size - 1);
    MPI_Allreduce(MPI_IN_PLACE, &turn, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    EACH(i, size) turned *= I;
    CHECK(turn == turned);
    long double twice = precise;
    MPI_Reduce_local(&precise, &twice, 1, MPI_LONG_DOUBLE, MPI_SUM);
    CHECK(twice == 2 * precise);
}

/* Joins adjacent intervals, and spoils the result if it is given them in the wrong order. */
struct interval { int from, gap, to; };
static void join(void *in, void *inout, int *len, MPI_Datatype *type) {
    struct interval *a = in, *b = inout;
    (void)type;
    EACH(i, *len) b[i].from = a[i].to == b[i].from ? a[i].from : -1;
}

static void an_operation_that_does_not_commute(void) {
    static struct interval got[LARGE];
    MPI_Datatype type;
    MPI_Op op;
    MPI_Op_create(join, 0, &op);
    EACH(gaps, 2) {
        if (gaps) MPI_Type_vector(2, 1, 2, MPI_INT, &type);
        else MPI_Type_contiguous(3, MPI_INT, &type);
        MPI_Type_commit(&type);
        EACH(scan, 2) {
            EACH(i, LARGE) got[i] = (struct interval){i + rank, rank, i + rank + 1};
            (scan ? MPI_Scan : MPI_Allreduce)(MPI_IN_PLACE, got, LARGE, type, op, WORLD);
            EACH(i, LARGE) CHECK(got[i].from == i && got[i].to == i + (scan ? rank + 1 : size));
            CHECK(!gaps || got[1].gap == rank);
        }
        MPI_Type_free(&type);
    }
    MPI_Op_free(&op);
}

/* The barrier must advance while its ranks are blocked in other calls. */
static void a_barrier_in_the_background(void) {
    MPI_Request requests[2];
    int token = 0, index;
    MPI_Ibarrier(WORLD, &requests[0]);
    if (rank == 0) MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    else MPI_Recv(&token, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    if (right != 0) MPI_Send(&token, 1, MPI_INT, right, 0, WORLD);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    MPI_Irecv(&token, 1, MPI_INT, rank, 1, WORLD, &requests[0]);
    MPI_Ibarrier(WORLD, &requests[1]);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index == 1);
    MPI_Send(&index, 1, MPI_INT, rank, 1, WORLD);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

/* A ring, in which both neighbours may be one rank, by a line of one rank, which has none. */
static void neighbours(void) {
    MPI_Comm grid;
    MPI_Cart_create(WORLD, 2, (int[]){size, 1}, (int[]){1, 0}, 0, &grid);
    int mine[4], ones[] = {1, 1, 1, 1}, places[] = {0, 1, 2, 3};
    MPI_Aint bytes[] = {0, 4, 8, 12};
    MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    EACH(i, 4) mine[i] = 10 * rank + i;
    EACH_WAY EACH(form, 5) {
        int got[] = {-1, -1, -1, -1};
        if (form == 0) CALL(Neighbor_allgather, Ineighbor_allgather, mine, 1, MPI_INT, got, 1, MPI_INT, grid);
        if (form == 1)
            CALL(Neighbor_allgatherv, Ineighbor_allgatherv, mine, 1, MPI_INT, got, ones, places, MPI_INT, grid);
        if (form == 2) CALL(Neighbor_alltoall, Ineighbor_alltoall, mine, 1, MPI_INT, got, 1, MPI_INT, grid);
        if (form == 3)
            CALL(Neighbor_alltoallv, Ineighbor_alltoallv, mine, ones, places, MPI_INT, got, ones, places, MPI_INT, grid);
        if (form == 4)
            CALL(Neighbor_alltoallw, Ineighbor_alltoallw, mine, ones, bytes, ints, got, ones, bytes, ints, grid);
        CHECK(got[0] == 10 * left + (form > 1) && got[1] == 10 * right && got[2] == -1 && got[3] == -1);
    }
    MPI_Comm_free(&grid);
}

static void persistent_ones_read_their_buffers_anew(void) {
    int value, mine, sum;
    MPI_Request requests[3];
    MPI_Bcast_init(&value, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Allreduce_init(&mine, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &requests[2]);
    EACH(round, 4) {
        value = rank ? -1 : round, mine = round;
        MPI_Startall(3, requests);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        CHECK(value == round && sum == round * size);
    }
    EACH(i, 3) MPI_Request_free(&requests[i]);
}

MAIN(movement, sums, unusual_types, an_operation_that_does_not_commute, a_barrier_in_the_background, neighbours,
     persistent_ones_read_their_buffers_anew)
