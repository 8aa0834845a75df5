/* Holds the distance between two ranks' cores steady, on a virtual machine.
 *
 * The host may run the two virtual cores under one last-level cache or under two, and changes its mind when it
 * wakes one. That alters every implementation's shared-memory figures threefold. With BENCH_CORES=near or far, a
 * measurement counts only if a bare cache line was that quick or that slow both before and after it. */
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static const double FAR_SECONDS = 150e-9, LONGEST_SEARCH = 60;
enum { SLOTS = 64, SLOT_WORDS = 32, BELL = 2 * SLOTS * SLOT_WORDS, SHARED_BYTES = 1 << 16 };

static _Atomic int *shared; /* NULL if any distance will do */
static int wants_far;

static void watch_distance(void) {
    const char *wanted = getenv("BENCH_CORES");
    if (wanted == NULL || size != 2) return;
    wants_far = strcmp(wanted, "far") == 0;
    require(wants_far || strcmp(wanted, "near") == 0, "BENCH_CORES is neither near nor far");
    char name[] = "/dev/shm/rankwire-bench-XXXXXX";
    int file = rank == 0 ? mkstemp(name) : -1;
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, WORLD);
    if (rank == 1) file = open(name, O_RDWR), unlink(name);
    require(file >= 0 && ftruncate(file, SHARED_BYTES) == 0, "BENCH_CORES needs both ranks on one host");
    shared = mmap(NULL, SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(shared != MAP_FAILED, "cannot map shared memory");
    MPI_Barrier(WORLD);
}

/* Both ranks call this, and get the same answer. */
static int is_at_distance(void) {
    enum { WARM = 2 * SLOTS, TRIPS = 500 };
    static int trips;
    if (shared == NULL) return 1;
    double start = 0;
    MPI_Barrier(WORLD);
    for (int i = 0; i < WARM + TRIPS; i++) {
        if (i == WARM) start = now();
        _Atomic int *ping = shared + ++trips % SLOTS * 2 * SLOT_WORDS, *pong = ping + SLOT_WORDS;
        if (rank == 0) atomic_store_explicit(ping, trips, memory_order_release);
        while (atomic_load(rank == 0 ? pong : ping) != trips) {}
        if (rank == 1) atomic_store_explicit(pong, trips, memory_order_release);
    }
    int is_far = (now() - start) / TRIPS / 2 > FAR_SECONDS;
    MPI_Bcast(&is_far, 1, MPI_INT, 0, WORLD);
    return is_far == wants_far;
}

/* Lets the cores fall asleep and wake, until the host has put them at the wanted distance. */
static void reach_distance(void) {
    static int rings;
    for (double start = now(); !is_at_distance();) {
        require(now() - start < LONGEST_SEARCH, "the cores never come to the distance of BENCH_CORES");
        if (wants_far) usleep(300);
        if (++rings % 2 == rank) {
            for (double end = now() + 300e-6; now() < end;) {}
            shared[BELL] = rings;
            syscall(SYS_futex, &shared[BELL], FUTEX_WAKE, 1, NULL);
        }
        while (shared[BELL] != rings) syscall(SYS_futex, &shared[BELL], FUTEX_WAIT, rings - 1, NULL);
    }
}
