/* Lets several jobs share one host in turns of a few milliseconds, so that all meet the same noise.
 *
 * BENCH_TURNS names a socket of bench/turns.py. A rank says there that its turn is over by sending the job's size.
 * It gets one byte when the whole job has said so, and another when the next turn begins. */
#include <errno.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>

static int usher = -1;

static void join_turns(void) {
    const char *path = getenv("BENCH_TURNS");
    if (path == NULL) return;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    require(strlen(path) < sizeof address.sun_path, "BENCH_TURNS is too long for a socket's name");
    strcpy(address.sun_path, path);
    usher = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    require(connect(usher, (struct sockaddr *)&address, sizeof address) == 0, "cannot connect to BENCH_TURNS");
}

static int hears_usher(int flags) {
    char byte;
    ssize_t got = recv(usher, &byte, 1, flags);
    require(got == 1 || (got < 0 && (errno == EAGAIN || errno == EINTR)), "BENCH_TURNS has hung up");
    return got == 1;
}

/* Every rank of the job calls this. */
static void await_turn(void) {
    if (usher < 0) return;
    require(send(usher, &size, sizeof size, MSG_NOSIGNAL) == sizeof size, "BENCH_TURNS has hung up");
    /* Another rank's turn may not end until our library has been called again. */
    for (int found; !hears_usher(MSG_DONTWAIT); sched_yield())
        MPI_Iprobe(MPI_ANY_SOURCE, TAG_NEVER, WORLD, &found, MPI_STATUS_IGNORE);
    while (!hears_usher(0)) {}
}

/* Takes its pages a mebibyte in each turn. The kernel gives out scattered pages first, and a job that got all of
 * those would copy long messages up to a tenth slower than the others. */
static uint64_t *new_words_in_turns(size_t bytes) {
    uint64_t *words = new_untouched_words(bytes);
    for (size_t i = 0; i < bytes / 8; i++) {
        if (i * 8 % (1 << 20) == 0) await_turn();
        words[i] = noise(i);
    }
    return words;
}
