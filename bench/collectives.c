/* The time of one collective at each length, in plain MPI, on any number of ranks.
 *
 * usage: collectives CASE [BYTES...]
 *
 * CASE is in the table below, or has an "i" in front for the non-blocking form, which is waited for at once. BYTES is
 * the length of the data, or of one block where there is one for each rank. Rank 0 prints one "CASE/BYTES MICROSECONDS"
 * line for each. Calls follow each other with no barrier, and the root moves on by one rank each time. The timed loops
 * do not touch the data. Afterwards one more call works on new data, and every word of its result is checked. */
#include "measure.h"

#include "batches.h"

enum { BATCHES = 5, WARM_UP = 16 };
#define WORD MPI_UINT64_T

static uint64_t *out, *in;
static int waits, root;
static MPI_Comm ring;
static MPI_Request request;

#define CALL(name, non_blocking, ...) \
    (waits ? (MPI_##non_blocking(__VA_ARGS__, &request), MPI_Wait(&request, MPI_STATUS_IGNORE)) : MPI_##name(__VA_ARGS__))

static int next_root(void) { return root = root + 1 == size ? 0 : root + 1; }

static void barrier(long n) { (void)n, CALL(Barrier, Ibarrier, WORLD); }
static void bcast(long n) { next_root(), CALL(Bcast, Ibcast, rank == root ? out : in, n, WORD, root, WORLD); }
static void reduce(long n) { next_root(), CALL(Reduce, Ireduce, out, in, n, WORD, MPI_SUM, root, WORLD); }
static void allreduce(long n) { CALL(Allreduce, Iallreduce, out, in, n, WORD, MPI_SUM, WORLD); }
static void allgather(long n) { CALL(Allgather, Iallgather, out, n, WORD, in, n, WORD, WORLD); }
static void alltoall(long n) { CALL(Alltoall, Ialltoall, out, n, WORD, in, n, WORD, WORLD); }
static void reduce_scatter(long n) { CALL(Reduce_scatter_block, Ireduce_scatter_block, out, in, n, WORD, MPI_SUM, WORLD); }
static void neighbor(long n) { CALL(Neighbor_alltoall, Ineighbor_alltoall, out, n, WORD, in, n, WORD, ring); }

static const struct {
    const char *name;
    Step *step;
} CASES[] = {
    {"barrier", barrier},     {"bcast", bcast},       {"reduce", reduce},                 {"allreduce", allreduce},
    {"allgather", allgather}, {"alltoall", alltoall}, {"reduce_scatter", reduce_scatter}, {"neighbor", neighbor},
};

static uint64_t word(int sender, size_t index) { return noise(index + 1) + sender; }

static uint64_t sum(size_t index) { return noise(index + 1) * size + size * (size - 1) / 2; }

/* How many blocks a rank sends, or receives. */
static size_t blocks(Step *step, int receives) {
    return step == neighbor ? 2 : step == alltoall || step == (receives ? allgather : reduce_scatter) ? size : 1;
}

/* A word of the block that has this index. */
static uint64_t expected(Step *step, long n, int block, size_t i) {
    if (step == bcast) return rank == root ? 0 : word(root, i);
    if (step == reduce) return rank == root ? sum(i) : in[i];
    if (step == allreduce) return sum(i);
    if (step == reduce_scatter) return sum(rank * n + i);
    if (step == allgather) return word(block, i);
    if (step == alltoall) return word(block, rank * n + i);
    if (step != neighbor) return 0;
    /* Where both neighbours are one rank, Open MPI's non-blocking form delivers the two blocks the other way round. */
    int crossed = size > 2 || in[0] != word(!rank, 0);
    return word((rank + (block ? 1 : size - 1)) % size, (block ^ crossed) * n + i);
}

static void check(Step *step, long n) {
    for (size_t i = 0; i < blocks(step, 0) * n; i++) out[i] = word(rank, i);
    memset(in, 0, blocks(step, 1) * n * 8);
    step(n);
    for (size_t block = 0; block < blocks(step, 1); block++)
        for (long i = 0; i < n; i++) require(in[block * n + i] == expected(step, n, block, i), "wrong data");
}

int main(int argc, char **argv) {
    static char *every_length[] = {"8", "128", "2048", "32768", "524288", "4194304", NULL}, *no_length[] = {"0", NULL};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    Step *step = NULL;
    waits = argc > 1 && argv[1][0] == 'i';
    for (size_t i = 0; argc > 1 && i < sizeof CASES / sizeof *CASES; i++)
        if (strcmp(argv[1] + waits, CASES[i].name) == 0) step = CASES[i].step;
    require(step != NULL, "unknown case; the source lists them");
    if (step == neighbor) MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    for (int i = 0; i < WARM_UP; i++) MPI_Barrier(WORLD);

    char **lengths = step == barrier ? no_length : argc > 2 ? argv + 2 : every_length;
    long longest = 8;
    for (char **length = lengths; *length != NULL; length++) {
        require(atol(*length) >= 0 && atol(*length) % 8 == 0, "a length is a multiple of 8");
        if (atol(*length) > longest) longest = atol(*length);
    }
    watch_distance();
    join_turns();
    out = new_words_in_turns(blocks(step, 0) * longest), in = new_words_in_turns(blocks(step, 1) * longest);

    for (char **length = lengths; *length != NULL; length++) {
        double seconds = time_step(WORLD, step, atol(*length) / 8, BATCHES);
        check(step, atol(*length) / 8);
        if (rank == 0) printf("%s/%s %.6g\n", argv[1], *length, seconds * 1e6), fflush(stdout);
    }
    await_turn();
    if (step == neighbor) MPI_Comm_free(&ring);
    MPI_Finalize();
    return 0;
}
