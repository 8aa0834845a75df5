/* What the test programs share. Each runs on any number of ranks, and rank 0 prints "ok" at the end. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define CHECK(condition) \
    do { \
        if (condition) break; \
        fprintf(stderr, "%s:%d: rank %d: %s\n", __FILE__, __LINE__, rank, #condition); \
        MPI_Abort(WORLD, 1); \
    } while (0)

static int rank, size, left, right;

#define OK(call) CHECK((call) == MPI_SUCCESS)

static inline void start(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

static inline int run(void (*const cases[])(void), int count) {
    start();
    EACH(i, count) cases[i](), MPI_Barrier(WORLD);
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}

#define MAIN(...) \
    int main(void) { \
        void (*const cases[])(void) = {__VA_ARGS__}; \
        return run(cases, LENGTH(cases)); \
    }

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline int class_of(int code) {
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}
