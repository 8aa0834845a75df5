/* usage: messages COUNT SEED
 *
 * Passes COUNT checked messages of mixed sizes, modes and wildcards among all ranks, and fails unless memory,
 * mappings and descriptors stay flat. Some more go from a rank to itself. Those use no transport, and do not count.
 *
 * Every rank draws the same plan for each round. A receiver takes its messages in an order of its own, so only the
 * standard's rules say which message each receive may get, and a message's bytes follow from its place in the plan. */
#include <dirent.h>
#include <malloc.h>
#include <stdint.h>

#include "../tests/tests/mpi/programs/check.h"

enum { ROUND = 256, TAGS = 4, LONGEST = 3 << 20, GUARD = 16, PARTS = 10 };
/* In a shorter run the pools are still filling. */
enum { FEWEST_JUDGED = 100000 };
/* Bounded pools go on filling slowly. In ten million messages, a leak at every tenth is past this. */
enum { HEAP_SLACK_KIB = 2048, RESIDENT_SLACK_KIB = 4096 };

enum mode { STANDARD, SYNCHRONOUS, BUFFERED, PERSISTENT, BLOCKING_BUFFERED, MODES };
/* A rank's receives have the same wildcards for a round, so that none takes a message that another needs. */
enum { ANY_SOURCE = 1, ANY_TAG = 2 };

struct message {
    int from, to, tag, length, mode, strided;
    uint64_t salt;
};

struct receive {
    unsigned char *memory;
    int room, strided;
    MPI_Status status;
};

static struct message plan[ROUND];
static int planned;
static uint64_t shared_state, own_state, bytes_checked;
/* Every other byte. */
static MPI_Datatype spaced;

static unsigned draw(uint64_t *state, unsigned bound) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 33) % bound;
}

/* Mostly short, and often just beside a power of two, where protocols switch. */
static int any_length(void) {
    unsigned kind = draw(&shared_state, 1000);
    if (kind < 700) return draw(&shared_state, 130);
    if (kind < 900) return draw(&shared_state, 3000);
    if (kind < 990) return (256 << draw(&shared_state, 9)) + 24 - (int)draw(&shared_state, 48);
    return draw(&shared_state, kind < 999 ? 300000 : LONGEST);
}

/* In some rounds all send to one rank, or one sends to all. Returns how many messages are between two ranks. */
static int draw_plan(long most) {
    int shape = draw(&shared_state, 4), hub = draw(&shared_state, size), crossing = 0;
    planned = 1 + draw(&shared_state, most < ROUND ? most : ROUND);
    EACH(i, planned) {
        struct message *message = &plan[i];
        int one = shape < 2 ? hub : (int)draw(&shared_state, size);
        int other = draw(&shared_state, 32) == 0 ? one : (one + 1 + (int)draw(&shared_state, size - 1)) % size;
        message->from = shape == 0 ? one : other;
        message->to = shape == 0 ? other : one;
        crossing += one != other;
        message->tag = draw(&shared_state, TAGS);
        message->length = any_length();
        message->mode = draw(&shared_state, 2) ? STANDARD : draw(&shared_state, MODES);
        message->strided = draw(&shared_state, 32) == 0;
        message->salt = shared_state;
    }
    return crossing;
}

static inline unsigned char byte_of(uint64_t salt, int at) { return (salt + at) * 0x9e3779b97f4a7c15u >> 56; }

static MPI_Datatype type_of(int strided) { return strided ? spaced : MPI_BYTE; }

static unsigned char *start_send(const struct message *message, MPI_Request *request) {
    __typeof__(&MPI_Isend) calls[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Send_init};
    int length = message->length, strided = message->strided;
    unsigned char *memory = malloc((length << strided) + 1);
    EACH(at, length) memory[at << strided] = byte_of(message->salt, at);
    if (message->mode == BLOCKING_BUFFERED) {
        MPI_Bsend(memory, length, type_of(strided), message->to, message->tag, WORLD);
        *request = MPI_REQUEST_NULL;
    } else {
        calls[message->mode](memory, length, type_of(strided), message->to, message->tag, WORLD, request);
    }
    if (message->mode == PERSISTENT) MPI_Start(request);
    return memory;
}

static int fits(const struct message *message, int source, int tag) {
    return message->to == rank && (source == MPI_ANY_SOURCE || source == message->from) &&
           (tag == MPI_ANY_TAG || tag == message->tag);
}

/* Before the rank's own sends have started, it may not block. */
static void start_receive(int source, int tag, int may_block, struct receive *receive, MPI_Request *request) {
    int way = may_block ? draw(&own_state, 5) : 0, room = 0, strided = draw(&own_state, 32) == 0;
    MPI_Message matched;
    MPI_Status probed;
    EACH(i, planned) if (fits(&plan[i], source, tag) && plan[i].length > room) room = plan[i].length;
    if (way == 2) MPI_Probe(source, tag, WORLD, &probed), source = probed.MPI_SOURCE, tag = probed.MPI_TAG;
    if (way >= 3) MPI_Mprobe(source, tag, WORLD, &matched, &probed);
    if (way >= 2) room = count_of(&probed, MPI_BYTE);
    *receive = (struct receive){.memory = malloc((room << strided) + GUARD), .room = room, .strided = strided};
    memset(receive->memory + (room << strided), 0xa5, GUARD);
    *request = MPI_REQUEST_NULL;
    switch (way) {
    case 0: MPI_Irecv(receive->memory, room, type_of(strided), source, tag, WORLD, request); break;
    case 3: MPI_Mrecv(receive->memory, room, type_of(strided), &matched, &receive->status); break;
    case 4: MPI_Imrecv(receive->memory, room, type_of(strided), &matched, request); break;
    default: MPI_Recv(receive->memory, room, type_of(strided), source, tag, WORLD, &receive->status);
    }
}

/* Messages do not overtake: it has to be the first from its source that the receive's tag could match. */
static void check_receive(const struct receive *receive, int wildcards) {
    int source = receive->status.MPI_SOURCE, tag = receive->status.MPI_TAG, wrong = 0;
    struct message *message = plan;
    while (message < plan + planned && !fits(message, source, wildcards & ANY_TAG ? MPI_ANY_TAG : tag)) message++;
    CHECK(message < plan + planned && message->from == source && message->tag == tag);
    CHECK(count_of(&receive->status, MPI_BYTE) == message->length);
    EACH(at, message->length) wrong |= receive->memory[at << receive->strided] ^ byte_of(message->salt, at);
    EACH(at, GUARD) wrong |= receive->memory[(receive->room << receive->strided) + at] ^ 0xa5;
    CHECK(!wrong);
    bytes_checked += message->length;
    message->to = -1;
}

static void play_round(void) {
    struct receive receives[ROUND];
    MPI_Request receiving[ROUND], sending[ROUND];
    MPI_Status status;
    unsigned char *sent[ROUND];
    int order[ROUND], incoming = 0, outgoing = 0, wildcards = draw(&own_state, 4), done;
    EACH(i, planned) if (plan[i].to == rank) {
        int place = draw(&own_state, incoming + 1);
        order[incoming] = i;
        order[incoming++] = order[place];
        order[place] = i;
    }
    int early = draw(&own_state, incoming + 1);
    EACH(turn, incoming + 1) {
        if (turn == early) EACH(i, planned) if (plan[i].from == rank) {
            sent[outgoing] = start_send(&plan[i], &sending[outgoing]);
            outgoing++;
        }
        if (turn == incoming) break;
        const struct message *message = &plan[order[turn]];
        start_receive(wildcards & ANY_SOURCE ? MPI_ANY_SOURCE : message->from,
                      wildcards & ANY_TAG ? MPI_ANY_TAG : message->tag, turn >= early, &receives[turn], &receiving[turn]);
    }
    while (MPI_Waitany(incoming, receiving, &done, &status), done != MPI_UNDEFINED) receives[done].status = status;
    MPI_Waitall(outgoing, sending, MPI_STATUSES_IGNORE);
    EACH(i, outgoing) {
        if (sending[i] != MPI_REQUEST_NULL) MPI_Request_free(&sending[i]);
        free(sent[i]);
    }
    EACH(turn, incoming) check_receive(&receives[turn], wildcards), free(receives[turn].memory);
    /* No message of the next round may meet a wildcard of this one. */
    MPI_Barrier(WORLD);
}

/* Blocking sends, which the rounds could deadlock on, go around a ring. Returns how many there were. */
static int play_ring(void) {
    struct message message = {.length = any_length(), .salt = shared_state, .mode = draw(&shared_state, 2)};
    unsigned char *memory = calloc(message.length + 1, 1);
    int wrong = 0;
    if (rank == 0) EACH(at, message.length) memory[at] = byte_of(message.salt, at);
    if (rank != 0) MPI_Recv(memory, message.length, MPI_BYTE, left, TAGS, WORLD, MPI_STATUS_IGNORE);
    (message.mode ? MPI_Ssend : MPI_Send)(memory, message.length, MPI_BYTE, right, TAGS, WORLD);
    if (rank == 0) memset(memory, 0, message.length);
    if (rank == 0) MPI_Recv(memory, message.length, MPI_BYTE, left, TAGS, WORLD, MPI_STATUS_IGNORE);
    EACH(at, message.length) wrong |= memory[at] ^ byte_of(message.salt, at);
    CHECK(!wrong);
    free(memory);
    bytes_checked += message.length;
    MPI_Barrier(WORLD);
    return size;
}

enum { HEAP, RESIDENT, MAPPINGS, DESCRIPTORS, GAUGES };

/* The most that any rank uses, with memory in KiB. */
static void measure(long gauges[GAUGES]) {
    char line[4096];
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    gauges[HEAP] = (heap.uordblks + heap.hblkhd) >> 10;
    gauges[RESIDENT] = gauges[MAPPINGS] = gauges[DESCRIPTORS] = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file)) sscanf(line, "VmRSS: %ld", &gauges[RESIDENT]);
    fclose(file);
    file = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, file)) gauges[MAPPINGS]++;
    fclose(file);
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) gauges[DESCRIPTORS]++;
    closedir(folder);
    MPI_Allreduce(MPI_IN_PLACE, gauges, GAUGES, MPI_LONG, MPI_MAX, WORLD);
}

/* Pools and queues fill in the first half. A leak lifts even the lowest of the last three samples above that. */
static int report(long samples[PARTS][GAUGES]) {
    const char *names[] = {"heap KiB", "resident KiB", "mappings", "descriptors"};
    long slack[] = {HEAP_SLACK_KIB, RESIDENT_SLACK_KIB, 8, 0};
    int grew = 0;
    EACH(gauge, GAUGES) {
        long before = 0, after = samples[PARTS - 1][gauge];
        EACH(i, PARTS / 2) if (samples[i][gauge] > before) before = samples[i][gauge];
        for (int i = PARTS - 3; i < PARTS; i++) if (samples[i][gauge] < after) after = samples[i][gauge];
        printf("  %-12s", names[gauge]);
        EACH(i, PARTS) printf(" %6ld", samples[i][gauge]);
        puts(after > before + slack[gauge] ? "  GREW" : "");
        grew |= after > before + slack[gauge];
    }
    return grew;
}

/* Long messages are rare, so what a transport makes for its first ones would look like a leak. */
static void warm_up(void) {
    int right = (rank + 1) % size, left = (rank + size - 1) % size;
    unsigned char *out = calloc(2, LONGEST), *in = out + LONGEST;
    CHECK(out != NULL);
    MPI_Sendrecv(out, LONGEST, MPI_BYTE, right, 0, in, LONGEST, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    free(out);
}

int main(int argc, char **argv) {
    long samples[PARTS][GAUGES], passed = 0;
    start();
    CHECK(argc == 3 && size >= 2);
    long count = atol(argv[1]);
    shared_state = strtoull(argv[2], NULL, 10), own_state = (shared_state + rank + 1) * 0x9e3779b97f4a7c15u;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    warm_up();
    double began = MPI_Wtime();
    EACH(part, PARTS) {
        for (long goal = count * (part + 1) / PARTS; passed < goal;) {
            if (draw(&shared_state, 4) == 0 && goal - passed > size) passed += play_ring();
            passed += draw_plan(goal - passed);
            play_round();
        }
        measure(samples[part]);
        double seconds = MPI_Wtime() - began;
        if (rank == 0 && part + 1 < PARTS && seconds > 30 * (part + 1))
            fprintf(stderr, "  %ld messages after %.0f s\n", passed, seconds);
    }
    MPI_Allreduce(MPI_IN_PLACE, &bytes_checked, 1, MPI_UINT64_T, MPI_SUM, WORLD);
    if (rank == 0) printf("  %ld messages, %.0f MB, %.1f s\n", passed, bytes_checked * 1e-6, MPI_Wtime() - began);
    MPI_Finalize();
    return rank == 0 && report(samples) && count >= FEWEST_JUDGED;
}
