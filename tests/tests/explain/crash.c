/* The last rank crashes as its argument says, while the others wait for it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static int *volatile nowhere;
static volatile int always = 1;

static void *fault(void *unused) {
#line 100 "/src/crash.c"
    *nowhere = 1;
    return unused;
}

static int descend(int depth) { return always ? descend(depth + 1) + depth : 0; }

/* The C library notices while it holds the heap's lock. */
static void spoil_heap(void) {
    char *volatile block = malloc(5000);
    memset(block, 0xff, always * 5100);
    free(block);
}

/* Leaves an unwinder a frame pointer and a return address that lead nowhere. */
static void spoil_stack(void) {
    memset(__builtin_frame_address(0), 0x41, always * sizeof(void *));
    abort();
}

/* Makes a write to the standard error wait for ever. */
static void clog_errors(void) {
    int ends[2];
    if (pipe2(ends, O_NONBLOCK))
        exit(2);
    while (write(ends[1], "x", 1) == 1)
        continue;
    fcntl(ends[1], F_SETFL, 0);
    dup2(ends[1], STDERR_FILENO);
}

/* Crashes in a thread whose stack for handlers holds little more than the kernel's frame, like those of Rust. */
static void *cramped(void *aborts) {
    size_t page = getpagesize(), len = sysconf(_SC_MINSIGSTKSZ) + 3072;
    char *guard = mmap(NULL, page + len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mprotect(guard, page, PROT_NONE) || sigaltstack(&(stack_t){.ss_sp = guard + page, .ss_size = len}, NULL))
        exit(2);
    if (aborts)
        abort();
    return fault(NULL);
}

static void own_handler(int number, siginfo_t *info, void *context) { _exit(42); }

int main(int argc, char **argv) {
    const char *way = argv[1];
    int rank, size;
    pthread_t threads[4];
    struct sigaction action = {.sa_sigaction = own_handler, .sa_flags = SA_SIGINFO};
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    alarm(600); /* in case the test itself is killed */
    if (!strcmp(way, "handler"))
        sigaction(SIGSEGV, &action, NULL);
    if (!strcmp(way, "stubborn"))
        signal(SIGTERM, SIG_IGN);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int peer = 0; peer < size - 1; peer++)
        if (rank == peer || rank == size - 1)
            MPI_Sendrecv(NULL, 0, MPI_INT, size - 1 + peer - rank, 0, NULL, 0, MPI_INT, size - 1 + peer - rank, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank < size - 1) {
        printf("unfinished line of %d", rank);
        MPI_Recv(NULL, 0, MPI_INT, size - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (!strcmp(way, "overflow")) {
        descend(0);
    } else if (!strcmp(way, "heap")) {
        spoil_heap();
    } else if (!strcmp(way, "stack")) {
        spoil_stack();
    } else if (!strcmp(way, "threads")) {
        for (int index = 0; index < 4; index++)
            pthread_create(&threads[index], NULL, fault, NULL);
        pause();
    } else if (!strncmp(way, "cramped", 7)) {
        pthread_create(&threads[0], NULL, cramped, strstr(way, "abort"));
        pause();
    } else if (!strcmp(way, "clogged")) {
        clog_errors();
        abort();
    } else if (!strcmp(way, "handler")) {
        sigaction(SIGSEGV, NULL, &action);
        if (action.sa_sigaction == own_handler)
            fault(NULL);
    } else {
#line 200 "/src/crash.c"
        fault(NULL);
    }
    return MPI_Finalize();
}
