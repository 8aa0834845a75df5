/* Checked eager, rendezvous, collective and one-sided traffic, in rounds, until the file argv[1] exists.
   Rank 0 prints a line after each round. Every payload has the marker in it. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST = 3 << 20, WINDOW = 400000, BURST = 24, SHORT = 20000, SUMS = 5000 };
static const char MARKER[] = "the-ranks-own-marker";
static unsigned char pattern[LONGEST + 4096], incoming[LONGEST], burst[BURST][SHORT];
static int rank, size, turn;

static uint32_t mixed(uint32_t salt) {
    uint64_t x = ((uint64_t)turn << 32 | salt) * 0x9e3779b97f4a7c15u;
    return (uint32_t)((x ^ x >> 29) * 0xbf58476d1ce4e5b9u >> 32);
}

/* What a rank sends in one step of this round. It differs between ranks, steps and rounds. */
static unsigned char *payload(int from, int step) { return pattern + mixed(1000 * from + step) % 4096; }

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: wrong %s in round %d\n", rank, what, turn);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void check(const void *got, int from, int step, int len, const char *what) {
    require(memcmp(got, payload(from, step), len) == 0, what);
}

static void eager(int to, int from) {
    MPI_Request sends[BURST];
    for (int i = 0; i < BURST; i++)
        MPI_Isend(payload(rank, i), mixed(i) % (i % 4 ? 100 : SHORT), MPI_BYTE, to, i, MPI_COMM_WORLD, &sends[i]);
    for (int i = 0; i < BURST; i++) {
        MPI_Status status;
        int len;
        MPI_Recv(burst[i], SHORT, MPI_BYTE, from, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &len);
        require(status.MPI_TAG == i && (uint32_t)len == mixed(i) % (i % 4 ? 100 : SHORT), "order");
        check(burst[i], from, i, len, "short message");
    }
    MPI_Waitall(BURST, sends, MPI_STATUSES_IGNORE);
}

/* The buffer is spoiled as soon as the send has ended, so a later replay from it would show. */
static void rendezvous(int to, int from) {
    static unsigned char outgoing[LONGEST];
    int len = mixed(100) % LONGEST;
    MPI_Request receive;
    memcpy(outgoing, payload(rank, 100), len);
    MPI_Irecv(incoming, len, MPI_BYTE, from, 100, MPI_COMM_WORLD, &receive);
    MPI_Send(outgoing, len, MPI_BYTE, to, 100, MPI_COMM_WORLD);
    memset(outgoing, 0, len);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    check(incoming, from, 100, len, "long message");
}

static void collectives(void) {
    static int sums[SUMS];
    int root = turn % size, len = mixed(101) % 500000, count = 1 + mixed(102) % SUMS;
    MPI_Bcast(rank == root ? payload(root, 101) : incoming, len, MPI_BYTE, root, MPI_COMM_WORLD);
    if (rank != root) check(incoming, root, 101, len, "broadcast");
    for (int i = 0; i < count; i++) sums[i] = i + rank;
    MPI_Allreduce(MPI_IN_PLACE, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++) require(sums[i] == i * size + size * (size - 1) / 2, "sum");
}

/* An update that was applied twice, or not at all, would show in the counter. */
static void one_sided(MPI_Win window, unsigned char *base, int to, int from) {
    int len = mixed(103) % (WINDOW - 8);
    int64_t one = 1, before;
    MPI_Win_fence(0, window);
    MPI_Put(payload(rank, 103), len, MPI_BYTE, to, 8, len, MPI_BYTE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    check(base + 8, from, 103, len, "put");
    MPI_Win_lock(MPI_LOCK_SHARED, to, 0, window);
    MPI_Get(incoming, len, MPI_BYTE, to, 8, len, MPI_BYTE, window);
    MPI_Fetch_and_op(&one, &before, MPI_INT64_T, to, 0, MPI_SUM, window);
    MPI_Win_unlock(to, window);
    check(incoming, rank, 103, len, "get");
    require(before == turn, "counter");
}

int main(int argc, char **argv) {
    unsigned char *base;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (size_t at = 0; at < sizeof pattern; at++) pattern[at] = mixed(at);
    for (size_t at = 0; at + sizeof MARKER < sizeof pattern; at += 1000) memcpy(pattern + at, MARKER, sizeof MARKER);
    MPI_Win_allocate(WINDOW, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    memset(base, 0, WINDOW);
    for (int is_over = 0; !is_over; turn++) {
        int shift = 1 + turn % (size - 1), to = (rank + shift) % size, from = (rank + size - shift) % size;
        eager(to, from);
        rendezvous(to, from);
        collectives();
        one_sided(window, base, to, from);
        is_over = rank == 0 && access(argv[1], F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        if (rank == 0) printf("%d\n", (int)getpid());
        fflush(stdout);
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
