/* usage: programs NAME...      Each checks its own results, and then rank 0 prints "NAME passed". */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? 0 : (fprintf(stderr, "failed: %s\n", #condition), MPI_Abort(WORLD, 3)))

static int rank, size;

static unsigned char byte_at(int seed, int at) { return seed + at + (at >> 8) * 7 + (at >> 16) * 13; }

static unsigned char *pattern(int seed, int len) {
    unsigned char *bytes = malloc(len + 1);
    for (int at = 0; at < len; at++) bytes[at] = byte_at(seed, at);
    return bytes;
}

static void check_and_free(unsigned char *bytes, int seed, int len) {
    for (int at = 0; at < len; at++) CHECK(bytes[at] == byte_at(seed, at));
    free(bytes);
}

/* Each rank sends each other one the lengths around an injection, an eager message and a remote read. */
static void every_size(void) {
    static const int lens[] = {0, 32, 33, 4064, 4065, 16400, 65536, 65537, 131072, 3000001};
    for (size_t i = 0; i < sizeof lens / sizeof *lens; i++)
        for (int step = 1; step < size; step++) {
            int len = lens[i], to = (rank + step) % size, from = (rank + size - step) % size;
            unsigned char *out = pattern(rank, len), *in = calloc(len + 1, 1);
            MPI_Sendrecv(out, len, MPI_BYTE, to, 1, in, len, MPI_BYTE, from, 1, WORLD, MPI_STATUS_IGNORE);
            check_and_free(in, from, len), free(out);
        }
}

/* Rank 1 answers a short first message with a long one. */
static void parting_reply(void) {
    enum { LEN = 60000 };
    unsigned char *bytes = pattern(rank, LEN);
    if (rank == 0) MPI_Sendrecv(NULL, 0, MPI_BYTE, 1, 2, bytes, LEN, MPI_BYTE, 1, 2, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, 0, 2, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(bytes, LEN, MPI_BYTE, 0, 2, WORLD);
    check_and_free(bytes, rank ? rank : 1, LEN);
}

/* A long message arrives while its sender stays out of the library, and then its receiver. */
static void overlap(void) {
    enum { LEN = 4 << 20 };
    for (int absent = 0; absent < 2 && rank < 2; absent++) {
        const char *done = absent ? "sent" : "received";
        unsigned char *bytes = pattern(rank ? 0 : 9, LEN);
        MPI_Request request;
        if (rank == 0) MPI_Isend(bytes, LEN, MPI_BYTE, 1, 3, WORLD, &request);
        else MPI_Irecv(bytes, LEN, MPI_BYTE, 0, 3, WORLD, &request);
        while (rank == absent && access(done, F_OK)) usleep(1000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_and_free(bytes, 9, LEN);
        fclose(fopen(done, "w"));
    }
}

/* A rank that waits for a message uses at most 2% of a core. */
static void idle_sleep(void) {
    enum { SECONDS = 3 };
    clock_t before = clock();
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 4, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) sleep(SECONDS), MPI_Send(NULL, 0, MPI_BYTE, 0, 4, WORLD);
    CHECK(clock() - before < CLOCKS_PER_SEC * SECONDS / 50);
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Neither end piles up the 128 MiB that rank 0 sends before rank 1 is ready for them. */
static void bounded_memory(void) {
    static int message[4096];
    long before = peak_kib();
    if (rank == 1) sleep(1);
    for (int number = 0; number < 8192 && rank < 2; number++) {
        message[4095] = rank ? -1 : number;
        if (rank == 0) MPI_Send(message, 4096, MPI_INT, 1, 5, WORLD);
        else MPI_Recv(message, 4096, MPI_INT, 0, 5, WORLD, MPI_STATUS_IGNORE);
        CHECK(message[4095] == number);
    }
    CHECK(peak_kib() - before < 48 << 10);
}

/* After traffic of all sizes, a rank's share of the memory that it has touched is under 20 MiB. */
static void small_footprint(void) {
    static char out[1 << 18], in[sizeof out], line[256];
    long kib = 0;
    for (int round = 0; round < 200; round++) {
        int len = sizeof out >> round % 4 * 2;
        MPI_Sendrecv(out, len, MPI_BYTE, 1 - rank, 7, in, len, MPI_BYTE, 1 - rank, 7, WORLD, MPI_STATUS_IGNORE);
    }
    FILE *sums = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, sums)) sscanf(line, "Pss: %ld", &kib);
    printf("%ld KiB, and a peak of %ld with shared pages\n", kib, peak_kib());
    CHECK(kib > 0 && kib < 20 << 10);
}

/* Rank 1 dies once rank 0 has begun to fetch its message. */
static void death_in_a_read(void) {
    static char message[1 << 20];
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 1) {
        MPI_Isend(message, sizeof message, MPI_BYTE, 0, 8, WORLD, &request);
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 8, WORLD, MPI_STATUS_IGNORE);
        _exit(7);
    }
    MPI_Probe(1, 8, WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(message, sizeof message, MPI_BYTE, 1, 8, WORLD, &request);
    MPI_Send(NULL, 0, MPI_BYTE, 1, 8, WORLD);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
}

/* Rank 1 prints its process id and stops itself while messages pass, which they do until an error. */
static void endless(void) {
    static int out[1 << 16], in[1 << 16];
    for (int round = 0;; round++, usleep(10000)) {
        out[0] = round;
        MPI_Sendrecv(out, 1 << 16, MPI_INT, 1 - rank, 6, in, 1 << 16, MPI_INT, 1 - rank, 6, WORLD, MPI_STATUS_IGNORE);
        CHECK(in[0] == round);
        if (rank == 1 && round == 1) printf("%d\n", getpid()), fflush(stdout), raise(SIGSTOP);
        if (rank == 0 && round == 10) puts("it is back"), fflush(stdout);
    }
}

/* The ranks spawn as many more, and each hears from all of the other job. */
static void other_job(void) {
    char self[4096] = "";
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    MPI_Barrier(WORLD);
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(self, (char *[]){"other_job", NULL}, size, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    for (int step = 0; step < size; step++) {
        int peer = (size + step - rank) % size, theirs = -1;
        MPI_Sendrecv(&rank, 1, MPI_INT, peer, 8, &theirs, 1, MPI_INT, peer, 8, other, MPI_STATUS_IGNORE);
        CHECK(theirs == peer);
    }
    MPI_Comm_disconnect(&other);
}

static void report_library(void) {
    char line[4096];
    int loaded = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) loaded |= strstr(line, "libfabric.so") != NULL;
    fclose(maps);
    struct sigaction action;
    sigaction(SIGTERM, NULL, &action);
    printf("loaded %d, SIGTERM caught %d\n", loaded, action.sa_handler != SIG_DFL);
}

int main(int argc, char **argv) {
#define PROGRAM(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {PROGRAM(every_size),     PROGRAM(parting_reply), PROGRAM(overlap),       PROGRAM(idle_sleep),
                    PROGRAM(bounded_memory), PROGRAM(endless),       PROGRAM(report_library), PROGRAM(small_footprint),
                    PROGRAM(death_in_a_read), PROGRAM(other_job)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (int argument = 1; argument < argc; argument++)
        for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
            if (!strcmp(argv[argument], programs[i].name)) {
                programs[i].run();
                if (rank == 0) printf("%s passed\n", programs[i].name);
            }
    return MPI_Finalize();
}
