/* Latency, streams, a strided datatype and threads at each message length, in plain MPI, between two ranks.
 *
 * usage: sweep GROUP [BYTES...]      GROUP is latency, oneway, twoway, strided or threads-N.
 *
 * Rank 0 prints one "GROUP/BYTES MICROSECONDS" line for each cell: the time for one message. The timed loops do not
 * touch the data. Each cell has its own, and afterwards checks every word of what it received last. */
#include "measure.h"

#include <pthread.h>
#include <signal.h>

#include "batches.h"

enum { BATCHES = 5, MIB = 1 << 20, LONGEST = 16 * MIB, MOST_THREADS = 64, WIDEST = 64, STALL_SECONDS = 3 };

static uint64_t *out, *in;
static int threads; /* 0 unless the group is threads-N */

/* A word that `sender` sends in the cell of `bytes`. */
static uint64_t word(int sender, long bytes, size_t index) { return noise(index + 1) + 2 * bytes + sender; }

static void fill(long bytes, size_t words) {
    for (size_t i = 0; i < words; i++) out[i] = word(rank, bytes, i), in[i] = 0;
}

/* Every `stride`-th word has come from the peer, and those between are untouched. */
static void check(long bytes, size_t words, int stride) {
    for (size_t i = 0; i < words; i++) require(in[i] == (i % stride == 0 ? word(!rank, bytes, i) : 0), "wrong data");
}

static void trip(int count, MPI_Datatype type) {
    if (rank == 0) MPI_Send(out, count, type, 1, TAG_DATA, WORLD);
    MPI_Recv(in, count, type, !rank, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(out, count, type, 0, TAG_DATA, WORLD);
}

static void ping_pong(long bytes) { trip(bytes, MPI_BYTE); }

static double latency(long bytes) { return time_step(WORLD, ping_pong, bytes, BATCHES) / 2; }

static MPI_Datatype every_other_word;

static void strided_ping_pong(long count) { trip(count, every_other_word); }

static double strided(long bytes) {
    MPI_Type_vector(bytes / 8, 1, 2, MPI_UINT64_T, &every_other_word);
    MPI_Type_commit(&every_other_word);
    double seconds = time_step(WORLD, strided_ping_pong, 1, BATCHES) / 2;
    MPI_Type_free(&every_other_word);
    return seconds;
}

/* How many messages a stream has in flight. Each has its own buffer, so long ones are fewer. */
static long window(long bytes) {
    long fitting = 8 * MIB / bytes;
    return fitting > WIDEST ? WIDEST : fitting < 4 ? 4 : fitting;
}

static void move_window(long bytes, int sends, int receives) {
    MPI_Request requests[2 * WIDEST];
    int count = 0, messages = window(bytes);
    for (int i = 0; receives && i < messages; i++)
        MPI_Irecv((char *)in + i * bytes, bytes, MPI_BYTE, !rank, TAG_DATA, WORLD, &requests[count++]);
    for (int i = 0; sends && i < messages; i++)
        MPI_Isend((char *)out + i * bytes, bytes, MPI_BYTE, !rank, TAG_DATA, WORLD, &requests[count++]);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void one_way_window(long bytes) {
    move_window(bytes, rank == 0, rank == 1);
    if (rank == 1) MPI_Send(NULL, 0, MPI_BYTE, 0, TAG_ACK, WORLD);
    else MPI_Recv(NULL, 0, MPI_BYTE, 1, TAG_ACK, WORLD, MPI_STATUS_IGNORE);
}

static void two_way_window(long bytes) { move_window(bytes, 1, 1); }

static double one_way(long bytes) { return time_step(WORLD, one_way_window, bytes, BATCHES) / window(bytes); }

static double two_way(long bytes) { return time_step(WORLD, two_way_window, bytes, BATCHES) / window(bytes) / 2; }

/* A thread plays ping-pong with its peer thread, on a communicator of their own. Threads that share a core need many
 * time slices to settle, and may take several for one trip. So their batches are long, and end by the clock. */
static const double THREAD_BATCH_SECONDS = 0.025, THREAD_CELL_SECONDS = 0.25;
static struct Player {
    pthread_t thread;
    MPI_Comm comm;
    long bytes, trips;
} players[MOST_THREADS];
static pthread_barrier_t gate;
static double deadline;

static void *play(void *argument) {
    enum { TRIPS_PER_CLOCK = 16 };
    struct Player *player = argument;
    long bytes = player->bytes, first = (player - players) * (bytes / 8), trips = 0;
    uint64_t *ping = out + first, *pong = in + first, last_trip = word(0, bytes, first);
    pthread_barrier_wait(&gate);
    /* Rank 0 inverts the first word of every message but the last. It reads the clock seldom once trips prove quick. */
    for (int goes_on = 1; goes_on; trips++) {
        if (rank == 0) {
            goes_on = (trips > 4 * TRIPS_PER_CLOCK && trips % TRIPS_PER_CLOCK != 0) || now() < deadline;
            if (trips == 0 || !goes_on) ping[0] = goes_on ? ~last_trip : last_trip;
            MPI_Send(ping, bytes, MPI_BYTE, 1, TAG_DATA, player->comm);
        }
        MPI_Recv(pong, bytes, MPI_BYTE, !rank, TAG_DATA, player->comm, MPI_STATUS_IGNORE);
        if (rank == 1) {
            goes_on = pong[0] == ~last_trip;
            MPI_Send(ping, bytes, MPI_BYTE, 0, TAG_DATA, player->comm);
        }
    }
    player->trips = trips;
    return NULL;
}

static void give_up(int signal) {
    static const char message[] = "benchmark: the threads crawl: a batch of milliseconds has taken seconds\n";
    (void)signal, (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(3);
}

/* Seconds for one message, over all threads. Adds the time that it took to `spent`. The main thread plays too. */
static double thread_batch(long bytes, double *spent) {
    alarm(STALL_SECONDS);
    for (int i = 0; i < threads; i++) {
        players[i].bytes = bytes;
        require(i == 0 || pthread_create(&players[i].thread, NULL, play, &players[i]) == 0, "cannot start a thread");
    }
    MPI_Barrier(WORLD);
    double start = now();
    deadline = start + THREAD_BATCH_SECONDS;
    play(&players[0]);
    long trips = players[0].trips;
    for (int i = 1; i < threads; i++) pthread_join(players[i].thread, NULL), trips += players[i].trips;
    double elapsed = now() - start;
    MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, WORLD);
    alarm(0);
    *spent += elapsed;
    return elapsed / trips / 2;
}

/* An implementation that crawls sits out the turns that the cell has no time for. */
static double threaded(long bytes) {
    enum { THREAD_BATCHES = 3 };
    double times[THREAD_BATCHES], spent = 0;
    int count = 0;
    for (int i = 0; i < THREAD_BATCHES; i++) {
        await_turn();
        if (spent > THREAD_CELL_SECONDS) continue;
        do {
            reach_distance();
            times[count] = thread_batch(bytes, &spent);
        } while (!is_at_distance());
        count++;
    }
    /* Of two, the first also warmed the path up. */
    return count == 2 ? times[1] : median(times, count);
}

static void prepare_threads(void) {
    signal(SIGALRM, give_up);
    pthread_barrier_init(&gate, NULL, threads);
    for (int i = 0; i < threads; i++) MPI_Comm_dup(WORLD, &players[i].comm);
}

typedef double Group(long bytes);

static Group *find_group(const char *name) {
    if (!strcmp(name, "latency")) return latency;
    if (!strcmp(name, "oneway")) return one_way;
    if (!strcmp(name, "twoway")) return two_way;
    if (!strcmp(name, "strided")) return strided;
    return sscanf(name, "threads-%d", &threads) == 1 && threads >= 1 && threads <= MOST_THREADS ? threaded : NULL;
}

/* How many words of each buffer a cell uses. */
static size_t extent(Group *group, long bytes) {
    return bytes / 8 * (group == latency ? 1 : group == strided ? 2 : group == threaded ? threads : window(bytes));
}

int main(int argc, char **argv) {
    static char *every_length[] = {"8", "32", "128", "512", "2048", "8192", "32768", "131072", "524288", "2097152", "4194304", NULL};
    static char *few_lengths[] = {"8", "2048", "131072", NULL};
    Group *group = argc > 1 ? find_group(argv[1]) : NULL;
    int wanted = group == threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(group != NULL, "unknown group; the source lists them");
    require(size == 2, "this needs 2 ranks");
    require(provided >= wanted, "the library does not give MPI_THREAD_MULTIPLE");

    char **lengths = argc > 2 ? argv + 2 : group == threaded ? few_lengths : every_length;
    size_t most_words = 0;
    for (char **length = lengths, *end; *length != NULL; length++) {
        long bytes = strtol(*length, &end, 10);
        require(*end == 0 && bytes >= 8 && bytes <= LONGEST && bytes % 8 == 0, "a length is a multiple of 8, up to 16 MiB");
        if (extent(group, bytes) > most_words) most_words = extent(group, bytes);
    }
    if (group == threaded) prepare_threads();
    watch_distance();
    join_turns();
    out = new_words_in_turns(most_words * 8), in = new_words_in_turns(most_words * 8);

    for (char **length = lengths; *length != NULL; length++) {
        long bytes = atol(*length);
        size_t words = extent(group, bytes);
        fill(bytes, words);
        double seconds = group(bytes);
        if (group != one_way || rank == 1) check(bytes, words, group == strided ? 2 : 1);
        if (rank == 0) printf("%s/%ld %.6g\n", argv[1], bytes, seconds * 1e6), fflush(stdout);
    }
    await_turn();
    for (int i = 0; i < threads; i++) MPI_Comm_free(&players[i].comm);
    MPI_Finalize();
    return 0;
}
