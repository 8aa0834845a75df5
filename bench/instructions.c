/* An 8-byte ping-pong for callgrind, which counts only inside rank 0's MPI_Send and rank 1's MPI_Recv.
 *
 * usage: instructions FOLDER      The folder holds the FIFOs "0" and "1". bench/instructions runs this.
 *
 * The ranks take turns through the FIFOs, so no call waits, and each receive finds one message in the transport.
 * Each batch ends with a dump named "WHAT CALLS". What counting itself costs is in the dump "nothing". */
#include "measure.h"

#include <valgrind/callgrind.h>

enum { BATCHES = 15, CALLS = 256, WARM_TRIPS = 1000, TRIPS_AFTER_DUMP = 16 };

static int fifos[2];
static uint64_t stamp;

#define COUNTED(call)             \
    do {                          \
        CALLGRIND_TOGGLE_COLLECT; \
        call;                     \
        CALLGRIND_TOGGLE_COLLECT; \
    } while (0)

static void pass_turn(void) { require(write(fifos[!rank], "", 1) == 1, "cannot write to the FIFO"); }

static void take_turn(void) {
    char byte;
    require(read(fifos[rank], &byte, 1) == 1, "cannot read from the FIFO");
}

static void trip(int in_turns, int counts) {
    uint64_t message = ++stamp;
    for (int sender = 0; sender < 2; sender++, counts = 0) {
        if (rank == sender) {
            if (counts) COUNTED(MPI_Send(&message, 8, MPI_BYTE, 1, TAG_DATA, WORLD));
            else MPI_Send(&message, 8, MPI_BYTE, !rank, TAG_DATA, WORLD);
            if (in_turns) pass_turn();
        } else {
            message = 0;
            if (in_turns) take_turn();
            if (counts) COUNTED(MPI_Recv(&message, 8, MPI_BYTE, 0, TAG_DATA, WORLD, MPI_STATUS_IGNORE));
            else MPI_Recv(&message, 8, MPI_BYTE, !rank, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
            require(message == stamp, "wrong data");
        }
    }
}

static void dump(const char *what) {
    char name[32];
    snprintf(name, sizeof name, "%s %d", what, CALLS);
    CALLGRIND_DUMP_STATS_AT(name);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(size == 2 && argc == 2, "this needs 2 ranks and a folder");
    for (int i = 0; i < 2; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%d", argv[1], i);
        require((fifos[i] = open(path, O_RDWR)) >= 0, "cannot open the FIFO");
    }
    /* The first sends may need the receiver's help to open a path, so those take no turns. */
    for (int i = 0; i < WARM_TRIPS; i++) trip(i >= 64, 0);
    CALLGRIND_START_INSTRUMENTATION;
    for (int i = 0; i < CALLS; i++) COUNTED();
    dump("nothing");
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = -TRIPS_AFTER_DUMP; i < CALLS; i++) trip(1, i >= 0);
        dump(rank == 0 ? "send" : "receive");
    }
    CALLGRIND_STOP_INSTRUMENTATION;
    MPI_Finalize();
    return 0;
}
