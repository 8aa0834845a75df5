/* One-sided calls from rank 0 to rank 1, in microseconds each, on a window of either flavor.
 *
 * usage: onesided allocated|created|computing [BYTES...]
 *
 * "computing" times a get of 8 bytes while the target makes no call. Other MPIs may never finish it, so `compare`
 * leaves it out.
 */
#include "measure.h"
#include "batches.h"

enum { BATCHES = 9, SAMPLES = 1001 };
static const long LENGTHS[] = {8, 64, 512, 4096, 32768, 262144, 1 << 20, 4 << 20};

static MPI_Win win;
static uint64_t *exposed, *words, additions;

static void put(long count) {
    if (rank != 0) return;
    words[0] = words[count - 1] = stamp;
    MPI_Put(words, count, MPI_UINT64_T, 1, 0, count, MPI_UINT64_T, win);
    MPI_Win_flush(1, win);
}

static void get(long count) {
    if (rank != 0) return;
    words[count - 1] = 1;
    MPI_Get(words, count, MPI_UINT64_T, 1, 0, count, MPI_UINT64_T, win);
    MPI_Win_flush(1, win);
    require(words[count - 1] == noise(count - 1), "a get has the wrong data");
}

static void accumulate(long count) {
    additions++;
    if (rank != 0) return;
    words[count - 1] = 1;
    MPI_Accumulate(words, count, MPI_UINT64_T, 1, 0, count, MPI_UINT64_T, MPI_SUM, win);
    MPI_Win_flush(1, win);
}

static void fetch_and_op(long count) {
    uint64_t one = count, old;
    additions++;
    if (rank != 0) return;
    MPI_Fetch_and_op(&one, &old, MPI_UINT64_T, 1, 0, MPI_SUM, win);
    MPI_Win_flush(1, win);
    require(old == noise(0) + additions - 1, "a fetch has the wrong value");
}

static void lock_and_unlock(long count) {
    if (rank != 0) return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    MPI_Put(&stamp, count, MPI_UINT64_T, 1, 0, count, MPI_UINT64_T, win);
    MPI_Win_unlock(1, win);
}

static void fence(long count) {
    if (rank == 0) MPI_Put(&stamp, count, MPI_UINT64_T, 1, 0, count, MPI_UINT64_T, win);
    MPI_Win_fence(0, win);
}

/* Times a step inside the epoch that it needs, and checks the last word that it has written. */
static void cell(const char *flavor, const char *name, Step *step, long count) {
    int is_passive = step != lock_and_unlock && step != fence;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    for (long i = 0; i < count; i++) exposed[i] = noise(i);
    MPI_Win_unlock(rank, win);
    MPI_Barrier(WORLD);
    additions = 0;
    if (is_passive && rank == 0) MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    if (step == fence) MPI_Win_fence(0, win);
    double seconds = time_step(WORLD, step, count, BATCHES);
    if (step == fence) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (is_passive && rank == 0) MPI_Win_unlock(1, win);
    MPI_Barrier(WORLD);
    uint64_t expected = additions != 0 || step == get ? noise(count - 1) + additions : stamp;
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    require(rank != 1 || exposed[count - 1] == expected, "the window has the wrong data");
    MPI_Win_unlock(rank, win);
    if (rank == 0) printf("%s/%s/%ld %.4f\n", flavor, name, 8 * count, 1e6 * seconds), fflush(stdout);
}

/* The target polls its own memory, with no call, until the origin is done. */
static void get_from_a_computing_target(void) {
    static double times[SAMPLES];
    exposed[0] = noise(0), exposed[1] = 0;
    MPI_Barrier(WORLD);
    if (rank == 1) while (((volatile uint64_t *)exposed)[1] == 0) {}
    if (rank != 0) return;
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    for (int i = 0; i < SAMPLES; i++) {
        double start = now();
        get(1);
        times[i] = now() - start;
    }
    stamp = 1, put(2);
    MPI_Win_unlock(1, win);
    printf("computing/median %.2f\n", 1e6 * median(times, SAMPLES));
    printf("computing/99th %.2f\n", 1e6 * times[SAMPLES * 99 / 100]);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    require(argc > 1 && size > 1, "usage: onesided allocated|created|computing [BYTES...], on two ranks");
    int cells = argc > 2 ? argc - 2 : (int)(sizeof LENGTHS / sizeof *LENGTHS);
    long lengths[cells], longest = 16;
    for (int i = 0; i < cells; i++) {
        lengths[i] = argc > 2 ? (atol(argv[2 + i]) + 7) / 8 * 8 : LENGTHS[i];
        require(lengths[i] > 0, "a length must be positive");
        if (lengths[i] > longest) longest = lengths[i];
    }
    watch_distance();
    join_turns();
    words = new_words_in_turns(longest);
    if (strcmp(argv[1], "allocated") == 0) MPI_Win_allocate(longest, 8, MPI_INFO_NULL, WORLD, &exposed, &win);
    else MPI_Win_create(exposed = new_words_in_turns(longest), longest, 8, MPI_INFO_NULL, WORLD, &win);

    if (strcmp(argv[1], "computing") == 0) get_from_a_computing_target();
    else {
        require(strcmp(argv[1], "allocated") == 0 || strcmp(argv[1], "created") == 0, "unknown case");
        for (int i = 0; i < cells; i++) {
            cell(argv[1], "put", put, lengths[i] / 8);
            cell(argv[1], "get", get, lengths[i] / 8);
            cell(argv[1], "accumulate", accumulate, lengths[i] / 8);
        }
        cell(argv[1], "fetch-and-op", fetch_and_op, 1);
        cell(argv[1], "lock-put-unlock", lock_and_unlock, 1);
        cell(argv[1], "put-fence", fence, 1);
    }
    MPI_Win_free(&win);
    await_turn();
    MPI_Finalize();
}
