/* The headline figures, in plain MPI.
 *
 * usage: headline CASE...      Rank 0 prints one "CASE VALUE" line for each case.
 * Every case checks the data that it moved, and aborts the job on a mismatch. */
#include "measure.h"

#include "distance.h"

enum { BATCHES = 15 };

/* Rank 0 learns a figure that rank 1 measured. */
static double from_receiver(double value) {
    if (rank == 1) MPI_Send(&value, 1, MPI_DOUBLE, 0, TAG_ACK, WORLD);
    if (rank == 0) MPI_Recv(&value, 1, MPI_DOUBLE, 1, TAG_ACK, WORLD, MPI_STATUS_IGNORE);
    return value;
}

/* Half a round trip, in microseconds. Both ends of the message change on every trip. */
static double latency(int bytes) {
    int trips = bytes <= 4096 ? 2000 : 200, last = bytes / 8 - 1;
    uint64_t *out = new_words(bytes), *in = new_words(bytes), stamp = 0;
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();
        for (int trip = 0; trip < trips; trip++) {
            out[0] = out[last] = ++stamp;
            if (rank == 0) MPI_Send(out, bytes, MPI_BYTE, 1, TAG_DATA, WORLD);
            MPI_Recv(in, bytes, MPI_BYTE, 1 - rank, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
            if (rank == 1) MPI_Send(out, bytes, MPI_BYTE, 0, TAG_DATA, WORLD);
            require(in[0] == stamp && in[last] == stamp, "latency: wrong data");
        }
        times[batch] = (now() - start) / trips / 2 * 1e6;
    }
    free(out), free(in);
    return median(times, BATCHES);
}

/* Messages per second, in windows of non-blocking sends that the receiver acknowledges. */
static double stream(int bytes, int window, int rounds) {
    size_t words = bytes / 8, total = (size_t)bytes * window;
    uint64_t *data = new_words(total), stamp = 0;
    MPI_Request *requests = malloc(window * sizeof *requests);
    double rates[BATCHES];
    if (rank == 1) memset(data, 0, total);
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();
        for (int round = 0; round < rounds; round++, stamp += window) {
            for (int i = 0; i < window; i++) {
                uint64_t *message = data + i * words;
                if (rank == 0) {
                    message[0] = message[words - 1] = stamp + i;
                    MPI_Isend(message, bytes, MPI_BYTE, 1, TAG_DATA, WORLD, &requests[i]);
                } else {
                    MPI_Irecv(message, bytes, MPI_BYTE, 0, TAG_DATA, WORLD, &requests[i]);
                }
            }
            MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
            if (rank == 0) {
                MPI_Recv(NULL, 0, MPI_BYTE, 1, TAG_ACK, WORLD, MPI_STATUS_IGNORE);
                continue;
            }
            for (int i = 0; i < window; i++)
                require(data[i * words] == stamp + i && data[(i + 1) * words - 1] == stamp + i,
                        "stream: wrong data or order");
            MPI_Send(NULL, 0, MPI_BYTE, 0, TAG_ACK, WORLD);
        }
        rates[batch] = (double)rounds * window / (now() - start);
    }
    for (size_t i = 0; i < total / 8; i++)
        if (i % words != 0 && i % words != words - 1)
            require(data[i] == i * 0x9e3779b97f4a7c15u, "stream: wrong payload");
    free(data), free(requests);
    return median(rates, BATCHES);
}

/* Microseconds a message with `depth` receives posted, matched in the reverse of their order. */
static double deep_match(int depth) {
    enum { RUNS = 3, FIRST_TAG = 100 };
    int *values = malloc(depth * sizeof *values);
    MPI_Request *requests = malloc(depth * sizeof *requests);
    double times[RUNS];
    for (int run = 0; run < RUNS; run++) {
        for (int i = 0; rank == 1 && i < depth; i++) {
            values[i] = -1;
            MPI_Irecv(&values[i], 1, MPI_INT, 0, FIRST_TAG + i, WORLD, &requests[i]);
        }
        MPI_Barrier(WORLD);
        double start = now();
        for (int i = depth - 1; rank == 0 && i >= 0; i--)
            MPI_Send(&i, 1, MPI_INT, 1, FIRST_TAG + i, WORLD);
        if (rank == 1) MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(WORLD);
        times[run] = (now() - start) / depth * 1e6;
        for (int i = 0; rank == 1 && i < depth; i++) require(values[i] == i, "match: wrong data");
    }
    free(values), free(requests);
    return median(times, RUNS);
}

/* The receiver's peak memory in MiB, when 1 GiB of small messages is sent while it polls for another. */
static double flood(void) {
    enum { COUNT = 1 << 20, WORDS = 128 };
    uint64_t message[WORDS] = {0};
    int found;
    for (double start = now(); rank == 1 && now() - start < 3;)
        MPI_Iprobe(0, TAG_NEVER, WORLD, &found, MPI_STATUS_IGNORE);
    for (uint64_t i = 0; i < COUNT; i++) {
        message[0] = rank == 0 ? i : ~i;
        if (rank == 0) MPI_Send(message, sizeof message, MPI_BYTE, 1, TAG_DATA, WORLD);
        else MPI_Recv(message, sizeof message, MPI_BYTE, 0, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
        require(message[0] == i, "flood: wrong data or order");
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return from_receiver(usage.ru_maxrss / 1024.0);
}

/* The percentage of a core that a rank burns while it waits a second for a message. */
static double idle(void) {
    int token = rank == 0 ? 7 : 0;
    MPI_Barrier(WORLD);
    double start = now(), cpu = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 0) sleep(1), MPI_Send(&token, 1, MPI_INT, 1, TAG_DATA, WORLD);
    else MPI_Recv(&token, 1, MPI_INT, 0, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
    require(token == 7, "idle: wrong data");
    return from_receiver((clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu) / (now() - start) * 100);
}

/* Milliseconds until a burst and a 16 MiB message arrive, while their sender makes no call for 500 ms. */
static double overlap(void) {
    enum { SMALL = 8, BYTES = 16 << 20 };
    uint64_t *large = new_words(BYTES), small[SMALL];
    MPI_Request requests[SMALL + 1];
    if (rank == 1) memset(large, 0, BYTES);
    MPI_Barrier(WORLD);
    double start = now();
    for (int i = 0; i <= SMALL; i++) {
        void *buffer = i == 0 ? large : &small[i - 1];
        int bytes = i == 0 ? BYTES : 8;
        if (i > 0) small[i - 1] = rank == 0 ? i : 0;
        if (rank == 0) MPI_Isend(buffer, bytes, MPI_BYTE, 1, TAG_DATA, WORLD, &requests[i]);
        else MPI_Irecv(buffer, bytes, MPI_BYTE, 0, TAG_DATA, WORLD, &requests[i]);
    }
    if (rank == 0) usleep(500000);
    MPI_Waitall(SMALL + 1, requests, MPI_STATUSES_IGNORE);
    double elapsed = (now() - start) * 1e3;
    require(large[BYTES / 8 - 1] == (BYTES / 8 - 1) * 0x9e3779b97f4a7c15u && small[SMALL - 1] == SMALL,
            "overlap: wrong data");
    free(large);
    return from_receiver(elapsed);
}

/* Microseconds a hop of a token around all ranks, for about a second. */
static double ring(void) {
    long token[2] = {0, 0}, laps = 0; /* hops so far, and whether this lap is the last */
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    double start = 0;
    for (; !token[1]; laps++) {
        if (laps == 1) start = now(); /* the first lap opens the connections */
        if (rank == 0) token[1] = laps > 1 && now() - start > 1;
        else MPI_Recv(token, 2, MPI_LONG, previous, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
        require(token[0]++ == laps * size + rank, "ring: wrong token");
        MPI_Send(token, 2, MPI_LONG, next, TAG_DATA, WORLD);
        if (rank == 0) MPI_Recv(token, 2, MPI_LONG, previous, TAG_DATA, WORLD, MPI_STATUS_IGNORE);
    }
    return (now() - start) / (laps - 1) / size * 1e6;
}

static double measure(const char *name) {
    if (!strcmp(name, "ring")) return ring();
    if (!strcmp(name, "start")) return 0; /* the caller times the whole job */
    require(size == 2, "this case needs 2 ranks");
    int number;
    char unit;
    if (sscanf(name, "latency-%d%c", &number, &unit) == 2 && strchr("BK", unit)) /* 8B, 64KiB */
        return latency(unit == 'K' ? number << 10 : number);
    if (!strcmp(name, "rate-8B")) return stream(8, 64, 100) / 1e6;
    if (!strcmp(name, "bandwidth-1MiB")) return stream(1 << 20, 8, 10) * (1 << 20) / 1e9;
    if (!strcmp(name, "match-16k")) return deep_match(16384);
    if (!strcmp(name, "flood")) return flood();
    if (!strcmp(name, "idle")) return idle();
    if (!strcmp(name, "overlap")) return overlap();
    require(0, "unknown case");
    return 0;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    watch_distance();
    for (int i = 1; i < argc; i++) {
        double value;
        do {
            reach_distance();
            MPI_Barrier(WORLD);
            value = measure(argv[i]);
        } while (!is_at_distance());
        if (rank == 0) printf("%s %.6g\n", argv[i], value), fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
