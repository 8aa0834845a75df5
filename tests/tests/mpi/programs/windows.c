/* Windows of every flavor, in every kind of epoch. */
#include <pthread.h>

#include "check.h"

enum { LONG = 50000, ROUNDS = 40, THREADS = 3 };

/* A window of LONG doubles on each rank, whose first is at displacement at[rank]. */
static MPI_Win win;
static double *own;
static MPI_Aint *at;
#define AT(rank, index) (at[rank] + (MPI_Aint)sizeof(double) * (index))

static void puts_and_gets_in_a_fence(void) {
    static double out[LONG], in[LONG];
    for (int count = 1; count <= LONG; count = count * 37 + 1) {
        EACH(i, count) out[i] = rank + i + count;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
        MPI_Put(out, count, MPI_DOUBLE, right, AT(right, 0), count, MPI_DOUBLE, win);
        MPI_Put(out, count, MPI_DOUBLE, MPI_PROC_NULL, 0, count, MPI_DOUBLE, win);
        MPI_Win_fence(0, win);
        MPI_Get(in, count, MPI_DOUBLE, right, AT(right, 0), count, MPI_DOUBLE, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        EACH(i, count) CHECK(own[i] == left + i + count && in[i] == out[i]);
    }
}

/* Each rank writes a column of its right neighbour's matrix, from every other element of its own buffer. */
static void datatypes_between_post_and_wait(void) {
    enum { ROWS = 5000, COLUMNS = 10 };
    static double out[2 * ROWS], in[2 * ROWS];
    MPI_Datatype column, spaced;
    MPI_Type_vector(ROWS, 1, COLUMNS, MPI_DOUBLE, &column), MPI_Type_commit(&column);
    MPI_Type_vector(ROWS, 1, 2, MPI_DOUBLE, &spaced), MPI_Type_commit(&spaced);
    MPI_Group all, origin, target;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &left, &origin), MPI_Group_incl(all, 1, &right, &target);
    EACH(i, LONG) own[i] = 1;
    EACH(i, 2 * ROWS) out[i] = rank + i, in[i] = -1;

    MPI_Win_post(origin, 0, win), MPI_Win_start(target, 0, win);
    MPI_Put(out, 1, spaced, right, AT(right, 3), 1, column, win);
    MPI_Get_accumulate(out, 1, spaced, in, 1, spaced, right, AT(right, 4), 1, column, MPI_SUM, win);
    MPI_Type_free(&column), MPI_Type_free(&spaced);
    MPI_Win_complete(win);
    for (int is_over = 0; !is_over;) MPI_Win_test(win, &is_over);

    EACH(i, LONG) {
        double sent = left + 2 * (i / COLUMNS);
        CHECK(own[i] == (i % COLUMNS == 3 ? sent : i % COLUMNS == 4 ? sent + 1 : 1));
    }
    EACH(i, 2 * ROWS) CHECK(in[i] == (i % 2 ? -1 : 1));
    MPI_Group_free(&all), MPI_Group_free(&origin), MPI_Group_free(&target);
}

static void *count_up(void *unused) {
    double one = 1, old, last = -1;
    EACH(i, ROUNDS) {
        MPI_Fetch_and_op(&one, &old, MPI_DOUBLE, 0, AT(0, 0), MPI_SUM, win);
        MPI_Win_flush(0, win);
        CHECK(old > last);
        last = old;
    }
    return unused;
}

/* The owner of a cell and all others, with several threads each, add to it. */
static void atomics_from_threads(void) {
    pthread_t threads[THREADS];
    own[0] = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    EACH(i, THREADS) pthread_create(&threads[i], NULL, count_up, NULL);
    EACH(i, THREADS) pthread_join(threads[i], NULL);
    MPI_Barrier(WORLD);
    double total;
    MPI_Request request;
    MPI_Rget_accumulate(NULL, 0, MPI_DOUBLE, &total, 1, MPI_DOUBLE, 0, AT(0, 0), 1, MPI_DOUBLE, MPI_NO_OP, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock_all(win);
    CHECK(total == size * THREADS * ROUNDS);
}

/* One swap wins, and pairs keep the rank of the largest value. */
static void swaps_and_pairs(void) {
    struct { double value; int rank; } pair = {rank % 3, rank}, largest = {-1, -1};
    long long none = 0, ours = rank + 1, old;
    memset(own, 0, sizeof none), memcpy(own + 2, &largest, sizeof largest);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Compare_and_swap(&ours, &none, &old, MPI_LONG_LONG, 0, AT(0, 0), win);
    MPI_Accumulate(&pair, 1, MPI_DOUBLE_INT, 0, AT(0, 2), 1, MPI_DOUBLE_INT, MPI_MAXLOC, win);
    MPI_Win_unlock(0, win);
    int winners = old == 0;
    MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Get(&largest, 1, MPI_DOUBLE_INT, 0, AT(0, 2), 1, MPI_DOUBLE_INT, win);
    MPI_Win_unlock(0, win);
    CHECK(winners == 1 && largest.rank == (size < 3 ? size - 1 : 2) && largest.value == largest.rank);
}

static void use(int flavor) {
    int *found, is_there;
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &found, &is_there);
    CHECK(is_there && *found == flavor);
    MPI_Aint start = 0;
    if (flavor == MPI_WIN_FLAVOR_DYNAMIC) MPI_Get_address(own, &start);
    at = malloc(size * sizeof *at);
    MPI_Allgather(&start, 1, MPI_AINT, at, 1, MPI_AINT, WORLD);
    void (*const uses[])(void) = {puts_and_gets_in_a_fence, datatypes_between_post_and_wait, atomics_from_threads, swaps_and_pairs};
    EACH(i, LENGTH(uses)) uses[i](), MPI_Barrier(WORLD);
    if (flavor == MPI_WIN_FLAVOR_DYNAMIC) MPI_Win_detach(win, own);
    MPI_Win_free(&win), free(at);
    CHECK(win == MPI_WIN_NULL);
}

static void flavors(void) {
    static double given[LONG];
    MPI_Win_allocate(sizeof given, 1, MPI_INFO_NULL, WORLD, &own, &win);
    use(MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_create(own = given, sizeof given, 1, MPI_INFO_NULL, WORLD, &win);
    use(MPI_WIN_FLAVOR_CREATE);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_Win_attach(win, given, sizeof given);
    use(MPI_WIN_FLAVOR_DYNAMIC);
}

/* The parts of a shared window follow each other, and each rank loads what the others have stored. */
static void shared(void) {
    MPI_Comm host;
    int place, places, *part, *first, unit;
    MPI_Aint len;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &place), MPI_Comm_size(host, &places);
    MPI_Win_allocate_shared(place * sizeof(int), sizeof(int), MPI_INFO_NULL, host, &part, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    EACH(i, place) part[i] = place;
    MPI_Win_sync(win), MPI_Barrier(host), MPI_Win_sync(win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &len, &unit, &first);
    CHECK(len == (places > 1 ? (MPI_Aint)sizeof(int) : 0));
    EACH(owner, places) EACH(i, owner) CHECK(*first++ == owner);
    MPI_Win_unlock_all(win), MPI_Win_free(&win), MPI_Comm_free(&host);
}

static int count_deletion(MPI_Win window, int key, void *value, void *state) {
    (void)window, (void)key, (void)state;
    ++*(int *)value;
    return MPI_SUCCESS;
}

static void attributes(void) {
    int key, deletions = 0, *found, is_there;
    MPI_Win_create(NULL, 0, 4, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Win_set_attr(win, key, &deletions), MPI_Win_get_attr(win, key, &found, &is_there);
    CHECK(is_there && found == &deletions);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &found, &is_there);
    CHECK(*found == 4);
    MPI_Win_free(&win), MPI_Win_free_keyval(&key);
    CHECK(deletions == 1);
}

MAIN(flavors, shared, attributes)
