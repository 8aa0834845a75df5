/* usage: seeded FIRST COUNT
 *
 * Runs the random program of each seed, and prints a digest of all that its ranks observed. Every rank draws
 * the same numbers, and no result depends on timing, so all correct implementations print the same. */
#include <stdint.h>

#include "check.h"

enum { STEPS = 25, MESSAGES = 12, MOST = 16 };
static uint64_t state, digest;

static int draw(int bound) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % bound;
}

static uint64_t mixed(uint64_t hash, uint64_t value) { return (hash ^ value ^ hash >> 29) * 0x100000001b3u; }

/* Items of a random type, all made of unsigned ints that do not overlap. */
struct buffer { MPI_Datatype type; int count, words, length; unsigned *memory; };

static MPI_Datatype random_type(int depth) {
    MPI_Datatype type;
    if (depth == 0) return MPI_Type_dup(MPI_UNSIGNED, &type), type;
    MPI_Datatype old = random_type(depth - 1);
    MPI_Aint lb, extent;
    MPI_Type_get_extent(old, &lb, &extent);
    int a = 1 + draw(3), b = 1 + draw(3), gap = draw(3), lengths[] = {a, b}, order = draw(2);
    MPI_Aint bytes[] = {b * extent + 4 * gap, 0};
    switch (draw(8)) {
    case 0: MPI_Type_contiguous(a, old, &type); break;
    case 1: MPI_Type_vector(a, b, b + gap, old, &type); break;
    case 2: MPI_Type_create_hvector(a, b, bytes[0], old, &type); break;
    case 3: MPI_Type_indexed(2, lengths, (int[]){b + gap, 0}, old, &type); break;
    case 4: MPI_Type_create_hindexed(2, lengths, bytes, old, &type); break;
    case 5: MPI_Type_create_struct(2, lengths, bytes, (MPI_Datatype[]){old, old}, &type); break;
    case 6: MPI_Type_create_resized(old, 0, extent + 4 * gap, &type); break;
    default:
        MPI_Type_create_subarray(2, (int[]){a + gap, b + 1}, lengths, (int[]){gap, 0},
                                 order ? MPI_ORDER_C : MPI_ORDER_FORTRAN, old, &type);
    }
    MPI_Type_free(&old);
    return type;
}

/* Room for at least `words`, `copies` times over. */
static struct buffer with_type(MPI_Datatype type, int words, int copies) {
    MPI_Aint lb, extent;
    int bytes, salt = draw(1000);
    MPI_Type_commit(&type);
    MPI_Type_size(type, &bytes);
    MPI_Type_get_extent(type, &lb, &extent);
    digest = mixed(mixed(mixed(digest, bytes), lb), extent);
    int count = (4 * words + bytes - 1) / bytes, length = count * copies * extent / 4 + 1;
    struct buffer buffer = {type, count, count * bytes / 4, length, malloc(4 * length)};
    EACH(i, length) buffer.memory[i] = (i + salt) * 2654435761u + rank * 40503u;
    return buffer;
}

static struct buffer any_buffer(int words, int copies) { return with_type(random_type(draw(4)), words, copies); }
static struct buffer plain_buffer(int words, int copies) { return with_type(random_type(0), words, copies); }

static int any_size(void) {
    int bounds[] = {2, 16, 16, 300, 3000, 40000};
    return draw(bounds[draw(LENGTH(bounds))]);
}

static void observe_and_free(struct buffer buffer) {
    EACH(i, buffer.length) digest = mixed(digest, buffer.memory[i]);
    free(buffer.memory);
    MPI_Type_free(&buffer.type);
}

/* Each rank hears from one other, so wildcards leave no choice but the standard's order. */
static void messages(MPI_Comm comm, int me, int n) {
    __typeof__(&MPI_Isend) modes[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Send_init, MPI_Ssend_init};
    struct buffer out[MESSAGES], in[MESSAGES];
    MPI_Request sends[MESSAGES], receives[MESSAGES];
    MPI_Status statuses[MESSAGES], status;
    int count = 1 + draw(MESSAGES), hop = draw(n), from = (me + n - hop) % n, backwards = draw(2), index;
    EACH(i, count) {
        int mode = draw(LENGTH(modes));
        out[i] = any_buffer(any_size(), 1);
        modes[mode](out[i].memory, out[i].count, out[i].type, (me + hop) % n, i, comm, &sends[i]);
        if (mode >= 3) MPI_Start(&sends[i]);
    }
    EACH(turn, count) {
        int i = backwards ? count - 1 - turn : turn, source = draw(2) ? from : MPI_ANY_SOURCE;
        int tag = backwards || draw(2) ? i : MPI_ANY_TAG;
        MPI_Message message;
        struct buffer to = in[i] = any_buffer(out[i].words + draw(3), 1);
        receives[i] = MPI_REQUEST_NULL;
        switch (draw(4)) {
        case 0: MPI_Probe(source, tag, comm, &status), digest = mixed(digest, count_of(&status, MPI_UNSIGNED));
            /* fall through */
        case 1: MPI_Recv(to.memory, to.count, to.type, source, tag, comm, &statuses[i]); break;
        case 2: MPI_Irecv(to.memory, to.count, to.type, source, tag, comm, &receives[i]); break;
        default:
            MPI_Mprobe(source, tag, comm, &message, &status);
            MPI_Imrecv(to.memory, to.count, to.type, &message, &receives[i]);
        }
    }
    while (MPI_Waitany(count, receives, &index, &status), index != MPI_UNDEFINED) statuses[index] = status;
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    EACH(i, count) {
        int elements;
        MPI_Get_elements(&statuses[i], in[i].type, &elements);
        digest = mixed(mixed(digest, statuses[i].MPI_SOURCE), statuses[i].MPI_TAG);
        digest = mixed(mixed(digest, elements), count_of(&statuses[i], in[i].type));
        if (sends[i] != MPI_REQUEST_NULL) MPI_Request_free(&sends[i]);
        observe_and_free(out[i]), observe_and_free(in[i]);
    }
    MPI_Barrier(comm);
}

static void movement(MPI_Comm comm, int me, int n) {
    struct buffer a = any_buffer(any_size(), n), b = plain_buffer(a.words, n);
    int root = draw(n), counts[MOST], displs[MOST], seed = draw(1000), unit = a.count ? a.words / a.count : 0;
    EACH(i, n) counts[i] = (seed + 7 * i) % (a.count + 1), displs[i] = (n - 1 - i) * a.count;
    switch (draw(8)) {
    case 0: MPI_Bcast(a.memory, a.count, a.type, root, comm); break;
    case 1: MPI_Gather(b.memory, b.count, b.type, a.memory, a.count, a.type, root, comm); break;
    case 2: MPI_Scatter(a.memory, a.count, a.type, b.memory, b.count, b.type, root, comm); break;
    case 3: MPI_Allgather(a.memory, a.count, a.type, b.memory, b.count, b.type, comm); break;
    case 4: MPI_Alltoall(b.memory, b.count, b.type, a.memory, a.count, a.type, comm); break;
    case 5: MPI_Alltoall(MPI_IN_PLACE, 0, b.type, a.memory, a.count, a.type, comm); break;
    case 6: MPI_Allgatherv(b.memory, counts[me] * unit, b.type, a.memory, counts, displs, a.type, comm); break;
    default: MPI_Scatterv(a.memory, counts, displs, a.type, b.memory, counts[me] * unit, b.type, root, comm);
    }
    observe_and_free(a), observe_and_free(b);
}

static void reduction(MPI_Comm comm, int n) {
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR}, op = ops[draw(LENGTH(ops))];
    MPI_Datatype types[] = {MPI_UNSIGNED, MPI_UINT16_T, MPI_UINT8_T}, type = types[draw(LENGTH(types))];
    struct buffer a = plain_buffer(any_size(), n), b = plain_buffer(a.words, n);
    MPI_Request request;
    switch (draw(6)) {
    case 0: MPI_Reduce(a.memory, b.memory, a.count, type, op, draw(n), comm); break;
    case 1: MPI_Allreduce(a.memory, b.memory, a.count, type, op, comm); break;
    case 2: MPI_Allreduce(MPI_IN_PLACE, b.memory, a.count, type, op, comm); break;
    case 3: MPI_Scan(a.memory, b.memory, a.count, type, op, comm); break;
    case 4: MPI_Reduce_scatter_block(a.memory, b.memory, a.count, type, op, comm); break;
    default:
        MPI_Iallreduce(a.memory, b.memory, a.count, type, op, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    observe_and_free(a), observe_and_free(b);
}

int main(int argc, char **argv) {
    uint64_t digests[MOST];
    start();
    CHECK(argc == 3 && size <= MOST);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int seed = atoi(argv[1]); seed < atoi(argv[1]) + atoi(argv[2]); seed++) {
        MPI_Comm comm;
        int me, n;
        state = mixed(seed, 12345), digest = 0;
        int colors = 1 + draw(2), order = draw(2) ? 1 : -1;
        MPI_Comm_split(WORLD, rank % colors, order * rank, &comm);
        MPI_Comm_rank(comm, &me), MPI_Comm_size(comm, &n);
        EACH(step, STEPS) {
            int kind = draw(3);
            if (kind == 0) messages(comm, me, n);
            if (kind == 1) movement(comm, me, n);
            if (kind == 2) reduction(comm, n);
        }
        MPI_Comm_free(&comm);
        MPI_Gather(&digest, 1, MPI_UINT64_T, digests, 1, MPI_UINT64_T, 0, WORLD);
        if (rank == 0) EACH(i, size) printf("seed %d rank %d: %016llx\n", seed, i, (unsigned long long)digests[i]);
    }
    return MPI_Finalize();
}
