/* Times one step of a pattern, as the median over batches of a few milliseconds. Each batch is a turn. */
#include "distance.h"
#include "turns.h"

static const double BATCH_SECONDS = 0.004;

static uint64_t stamp; /* counts the steps */

typedef void Step(long parameter);

static double batch(MPI_Comm comm, Step *step, long parameter, long steps) {
    MPI_Barrier(comm);
    double start = now(), longest;
    for (long i = 0; i < steps; i++) stamp++, step(parameter);
    double elapsed = now() - start;
    MPI_Allreduce(&elapsed, &longest, 1, MPI_DOUBLE, MPI_MAX, comm);
    return longest;
}

/* How many steps make a batch. Finding that also warms the path up. One long batch may only have met a stall. */
static long batch_length(MPI_Comm comm, Step *step, long parameter) {
    long steps = 1;
    for (int long_batches = 0; long_batches < 3;) {
        if (batch(comm, step, parameter, steps) >= BATCH_SECONDS) long_batches++;
        else long_batches = 0, steps *= 2;
    }
    return steps;
}

/* Seconds for one step, or 0 on a rank that has no part in it. */
static double time_step(MPI_Comm comm, Step *step, long parameter, int batches) {
    double times[batches];
    memset(times, 0, sizeof times);
    await_turn();
    long steps = comm == MPI_COMM_NULL ? 0 : batch_length(comm, step, parameter);
    for (int i = 0; i < batches; i++) {
        await_turn();
        if (steps == 0) continue;
        do {
            reach_distance();
            if (usher >= 0) batch(comm, step, parameter, (steps + 1) / 2); /* the caches are another job's */
            times[i] = batch(comm, step, parameter, steps) / steps;
        } while (!is_at_distance());
    }
    return median(times, batches);
}
