/* The patterns that real programs are made of, in plain MPI, for any implementation and any cluster.
 *
 * usage: suite [GROUP...]      With no group, it runs all of them.
 *
 * Rank 0 prints one "GROUP/PARAMETER MICROSECONDS" line for each measurement, as it ends: the median
 * time of one step over several batches. Groups for two ranks use the first and the last one.
 * Every step checks the data that it moved, and aborts the job on a mismatch. */
#include "measure.h"

#include "batches.h"

enum { BATCHES = 9, KIB = 1 << 10, MIB = 1 << 20, LARGEST = 64 * MIB };

static MPI_Comm pair; /* the first and the last rank */
static int side;      /* our rank in `pair` */
static uint64_t *out, *in;
static volatile uint64_t sink;

static void mark(long bytes) {
    if (bytes > 0) ((char *)out)[0] = ((char *)out)[bytes - 1] = (char)stamp;
}

static void check(long bytes) {
    require(bytes == 0 || (((char *)in)[0] == (char)stamp && ((char *)in)[bytes - 1] == (char)stamp), "wrong data");
}

static void compute(double microseconds) {
    for (double end = now() + microseconds * 1e-6; now() < end;) {}
}

static void trip(long bytes, int source, int tag) {
    mark(bytes);
    if (side == 0) MPI_Send(out, bytes, MPI_BYTE, 1, TAG_DATA, pair);
    MPI_Recv(in, bytes, MPI_BYTE, source, tag, pair, MPI_STATUS_IGNORE);
    if (side == 1) MPI_Send(out, bytes, MPI_BYTE, 0, TAG_DATA, pair);
    check(bytes);
}

static void ping_pong(long bytes) { trip(bytes, !side, TAG_DATA); }

static void wildcard(long bytes) { trip(bytes, MPI_ANY_SOURCE, MPI_ANY_TAG); }

static void both_ways(long bytes) {
    mark(bytes);
    MPI_Sendrecv(out, bytes, MPI_BYTE, !side, TAG_DATA, in, bytes, MPI_BYTE, !side, TAG_DATA, pair, MPI_STATUS_IGNORE);
    check(bytes);
}

/* A round trip in which each message has come before its receive is posted. */
static void late_receive(long bytes) {
    MPI_Request request;
    mark(bytes);
    for (int sender = 0; sender < 2; sender++) {
        if (side == sender) {
            MPI_Isend(out, bytes, MPI_BYTE, !side, TAG_DATA, pair, &request);
            MPI_Send(NULL, 0, MPI_BYTE, !side, TAG_ACK, pair);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(NULL, 0, MPI_BYTE, !side, TAG_ACK, pair, MPI_STATUS_IGNORE);
            MPI_Recv(in, bytes, MPI_BYTE, !side, TAG_DATA, pair, MPI_STATUS_IGNORE);
        }
    }
    check(bytes);
}

/* A round trip in which the sender writes every word first, and the receiver reads every word after. */
static void fresh(long bytes) {
    for (int sender = 0; sender < 2; sender++) {
        uint64_t sum = 0, words = bytes / 8, value = stamp, *data = side == sender ? out : in;
        if (side == sender) {
            for (uint64_t i = 0; i < words; i++) data[i] = value;
            MPI_Send(data, bytes, MPI_BYTE, !side, TAG_DATA, pair);
        } else {
            MPI_Recv(data, bytes, MPI_BYTE, !side, TAG_DATA, pair, MPI_STATUS_IGNORE);
            for (uint64_t i = 0; i < words; i++) sum += data[i];
            require(sum == value * words, "fresh: wrong data");
        }
    }
}

/* Every other rank sends a burst to rank 0, which takes them as they come and then answers each. */
static void incast(long bytes) {
    enum { BURST = 16 };
    mark(bytes);
    for (int i = 0; rank != 0 && i < BURST; i++) MPI_Send(out, bytes, MPI_BYTE, 0, TAG_DATA, WORLD);
    for (int i = 0; rank == 0 && i < BURST * (size - 1); i++) {
        MPI_Recv(in, bytes, MPI_BYTE, MPI_ANY_SOURCE, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
        check(bytes);
    }
    for (int to = 1; rank == 0 && to < size; to++) MPI_Send(NULL, 0, MPI_BYTE, to, TAG_ACK, WORLD);
    if (rank != 0) MPI_Recv(NULL, 0, MPI_BYTE, 0, TAG_ACK, WORLD, MPI_STATUS_IGNORE);
}

/* The edge columns of an n by n block go to the neighbours on a ring. */
static void halo(long n) {
    static MPI_Datatype column;
    static long column_of;
    long width = n + 2;
    if (column_of != n) {
        if (column_of != 0) MPI_Type_free(&column);
        MPI_Type_vector(n, 1, width, MPI_UINT64_T, &column);
        MPI_Type_commit(&column);
        column_of = n;
    }
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    uint64_t *last_row = in + (n - 1) * width;
    MPI_Request requests[4];
    in[1] = last_row[n] = stamp;
    MPI_Irecv(in, 1, column, left, TAG_DATA, WORLD, &requests[0]);
    MPI_Irecv(in + n + 1, 1, column, right, TAG_ACK, WORLD, &requests[1]);
    MPI_Isend(in + n, 1, column, right, TAG_DATA, WORLD, &requests[2]);
    MPI_Isend(in + 1, 1, column, left, TAG_ACK, WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    require(last_row[0] == stamp && in[n + 1] == stamp, "halo: wrong data");
}

static void all_reduce(long bytes) {
    long last = bytes / 8 - 1;
    out[0] = out[last] = stamp;
    MPI_Allreduce(out, in, last + 1, MPI_UINT64_T, MPI_SUM, WORLD);
    require(in[0] == stamp * size && in[last] == stamp * size, "allreduce: wrong sum");
}

/* An exchange around a fixed amount of arithmetic, a few milliseconds' worth, on both ranks. */
static void overlap(long bytes) {
    MPI_Request requests[2];
    mark(bytes);
    MPI_Irecv(in, bytes, MPI_BYTE, !side, TAG_DATA, pair, &requests[0]);
    MPI_Isend(out, bytes, MPI_BYTE, !side, TAG_DATA, pair, &requests[1]);
    uint64_t state = stamp;
    for (int i = 0; i < 3000000; i++) state = (state ^ state >> 29) * 0x9e3779b97f4a7c15u;
    sink = state;
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check(bytes);
}

/* A sender starts 1 MiB that it has just written, and computes. The receiver waits for it, and then computes as long. */
static void away(long microseconds) {
    MPI_Request request;
    for (int sender = 0; sender < 2; sender++) {
        if (side == sender) {
            memset(out, (char)stamp, MIB);
            MPI_Isend(out, MIB, MPI_BYTE, !side, TAG_DATA, pair, &request);
            compute(microseconds);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(in, MIB, MPI_BYTE, !side, TAG_DATA, pair, MPI_STATUS_IGNORE);
            compute(microseconds);
        }
    }
    check(MIB);
}

/* Rank 0 sends twice and computes; rank 1 receives, computes as long, and answers. */
static void pipeline(long microseconds) {
    MPI_Request requests[2];
    out[0] = out[1] = stamp;
    for (int sender = 0; sender < 2; sender++) {
        if (side == sender) {
            for (int i = 0; i < 2; i++) MPI_Isend(&out[i], 8, MPI_BYTE, !side, TAG_DATA, pair, &requests[i]);
            compute(microseconds);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        } else {
            for (int i = 0; i < 2; i++) MPI_Recv(&in[i], 8, MPI_BYTE, !side, TAG_DATA, pair, MPI_STATUS_IGNORE);
            require(in[0] == stamp && in[1] == stamp, "pipeline: wrong data");
            compute(microseconds);
        }
    }
}

static void late_reply(long microseconds) {
    mark(8);
    if (side == 0) MPI_Send(out, 8, MPI_BYTE, 1, TAG_DATA, pair);
    MPI_Recv(in, 8, MPI_BYTE, !side, TAG_DATA, pair, MPI_STATUS_IGNORE);
    if (side == 1) compute(microseconds), MPI_Send(out, 8, MPI_BYTE, 0, TAG_DATA, pair);
    check(8);
}

/* Every power of two, and both sides of each length that some implementation changes protocol at. */
#define SIZES                                                                                                \
    0, 1, 2, 4, 8, 16, 32, 40, 41, 64, 128, 256, 257, 512, KIB, 2 * KIB, 2 * KIB + 1, 4 * KIB, 4 * KIB + 1,  \
        8 * KIB, 8 * KIB + 1, 16 * KIB, 16 * KIB + 1, 32 * KIB, 32 * KIB + 1, 64 * KIB, 64 * KIB + 1,        \
        128 * KIB, 256 * KIB, 256 * KIB + 1, 512 * KIB, MIB - 1, MIB, 2 * MIB - 1, 2 * MIB, 4 * MIB,         \
        8 * MIB, 16 * MIB, 32 * MIB, LARGEST

static const struct Group {
    const char *name;
    Step *step;
    int all_ranks;
    int parts;           /* a step is this many of what is reported */
    long parameters[48]; /* ends with -1 */
} GROUPS[] = {
    {"pingpong", ping_pong, 0, 2, {SIZES, -1}},
    {"bothways", both_ways, 0, 1, {8, 4 * KIB, 64 * KIB, MIB, 16 * MIB, -1}},
    {"fresh", fresh, 0, 2, {4 * KIB, 32 * KIB, 64 * KIB, 256 * KIB, MIB, 16 * MIB, -1}},
    {"late", late_receive, 0, 2, {8, 4 * KIB, 64 * KIB, 256 * KIB, MIB - 1, MIB, -1}},
    {"wildcard", wildcard, 0, 2, {8, 4 * KIB, -1}},
    {"incast", incast, 1, 1, {8, 4 * KIB, 64 * KIB, -1}},
    {"halo", halo, 1, 1, {64, 512, 2048, -1}},
    {"allreduce", all_reduce, 1, 1, {8, KIB, 64 * KIB, MIB, 16 * MIB, -1}},
    {"overlap", overlap, 0, 1, {64 * KIB, MIB, 16 * MIB, -1}},
    {"away", away, 0, 2, {10, 200, 3000, -1}},
    {"pipeline", pipeline, 0, 2, {10, 100, 2000, -1}},
    {"reply", late_reply, 0, 1, {50, 1000, 10000, -1}},
};
enum { GROUP_COUNT = sizeof GROUPS / sizeof *GROUPS };

static void run(const struct Group *group) {
    MPI_Comm comm = group->all_ranks ? WORLD : pair;
    for (const long *parameter = group->parameters; *parameter >= 0; parameter++) {
        double seconds = time_step(comm, group->step, *parameter, BATCHES) / group->parts;
        if (rank == 0) printf("%s/%ld %.6g\n", group->name, *parameter, seconds * 1e6), fflush(stdout);
    }
    MPI_Bcast(&stamp, 1, MPI_UINT64_T, 0, WORLD);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(size >= 2, "this needs 2 ranks or more");
    side = rank != 0;
    watch_distance();
    join_turns();
    MPI_Comm_split(WORLD, rank == 0 || rank == size - 1 ? 0 : MPI_UNDEFINED, rank, &pair);
    out = new_words_in_turns(LARGEST), in = new_words_in_turns(LARGEST);
    for (int group = 0; argc == 1 && group < GROUP_COUNT; group++) run(&GROUPS[group]);
    for (int i = 1; i < argc; i++) {
        int group = 0;
        while (group < GROUP_COUNT && strcmp(argv[i], GROUPS[group].name) != 0) group++;
        require(group < GROUP_COUNT, "unknown group; the source lists them");
        run(&GROUPS[group]);
    }
    await_turn();
    MPI_Finalize();
    return 0;
}
