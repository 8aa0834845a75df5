/* Parents and their children, which are this program again. The first argument names what both do. */
#include "../mpi/programs/check.h"
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static char **words;
static MPI_Comm parents;

/* The children of WORLD, or in a child the parents. */
static MPI_Comm relatives(int count, MPI_Info info) {
    MPI_Comm children = parents;
    if (parents == MPI_COMM_NULL)
        MPI_Comm_spawn(words[0], words + 1, count, info, size - 1, WORLD, &children, MPI_ERRCODES_IGNORE);
    return children;
}

static MPI_Info info_of(char **pairs) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (; *pairs; pairs += 2) MPI_Info_set(info, pairs[0], pairs[1]);
    return info;
}

static int attribute(int key) {
    int *value, found;
    MPI_Comm_get_attr(WORLD, key, &value, &found);
    CHECK(found);
    return *value;
}

/* Every process of one group sends each of the other a long message, and all then act as one. */
static void talk(void) {
    enum { COUNT = 100000 };
    static int out[COUNT], in[COUNT];
    MPI_Comm other = relatives(2, MPI_INFO_NULL), all, half, bridged, again;
    int others, is_child = parents != MPI_COMM_NULL, place, sum, count, len;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_remote_size(other, &others);
    CHECK((is_child ? size : others) == 2);
    EACH(peer, others) {
        EACH(i, COUNT) out[i] = i + rank;
        MPI_Sendrecv(out, COUNT, MPI_INT, peer, 0, in, COUNT, MPI_INT, peer, 0, other, MPI_STATUS_IGNORE);
        EACH(i, COUNT) CHECK(in[i] == i + peer);
    }
    MPI_Intercomm_merge(other, is_child, &all);
    MPI_Comm_rank(all, &place);
    MPI_Allreduce(&place, &sum, 1, MPI_INT, MPI_SUM, all);
    count = size + others;
    CHECK(place == (is_child ? others : 0) + rank && sum == count * (count - 1) / 2);

    /* Groups that each have parents and children in them. */
    MPI_Comm_split(all, place % 2, 0, &half);
    MPI_Intercomm_create(half, 0, all, 1 - place % 2, 5, &bridged);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, bridged);
    CHECK(sum == (count + place % 2) / 2);
    MPI_Comm_free(&bridged), MPI_Comm_free(&half), MPI_Comm_free(&all);

    MPI_Comm_get_name(other, name, &len);
    MPI_Comm_get_parent(&again);
    CHECK(again == parents && !strcmp(name, is_child ? "MPI_COMM_PARENT" : ""));
    MPI_Comm_disconnect(&other);
    MPI_Comm_get_parent(&again);
    CHECK(again == MPI_COMM_NULL);
    printf("%s %d of %d\n", is_child ? "child" : "parent", rank, size);
}

/* Two programs with arguments and keys of their own, in one world. The second is called `twin`, in the folder words[2]. */
static void multiple(void) {
    char here[4096], *commands[] = {words[0], "twin"}, *first[] = {"multiple", "a b", NULL};
    char *second[] = {"multiple", "", NULL}, **arguments[] = {first, second};
    int counts[] = {1, 2}, codes[] = {-1, -1, -1, -1};
    MPI_Comm children;
    if (parents != MPI_COMM_NULL) {
        printf("%d of %d: program %d, \"%s\", in %s, %s\n", rank, size, attribute(MPI_APPNUM), words[2],
               getcwd(here, sizeof here), getenv("COLOUR") ? getenv("COLOUR") : "plain");
        return;
    }
    char *keys[] = {"path", words[2], "wdir", "/", "env", "A=1\nCOLOUR=red=ish", NULL};
    MPI_Info infos[] = {MPI_INFO_NULL, info_of(keys)};
    MPI_Comm_spawn_multiple(2, commands, arguments, counts, infos, 0, WORLD, &children, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[2] == MPI_SUCCESS && codes[3] == -1);
}

/* Each generation joins the merged communicator of all earlier ones, and the whole spawns the next. */
static void generations(void) {
    MPI_Comm all = WORLD, children;
    int count, sum;
    if (parents != MPI_COMM_NULL) MPI_Intercomm_merge(parents, 1, &all);
    for (MPI_Comm_size(all, &count); count < 4; count++) {
        MPI_Comm_spawn(words[0], words + 1, 1, MPI_INFO_NULL, count - 1, all, &children, MPI_ERRCODES_IGNORE);
        MPI_Intercomm_merge(children, 0, &all);
    }
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, all);
    printf("%s met %d\n", getenv("RANKWIRE_JOB_RANK") ? getenv("RANKWIRE_JOB_RANK") : "0", sum);
}

/* Two children that were spawned apart have never met, and all are told so. Each is "left" or "right". */
static void strangers(void) {
    MPI_Comm with[2], merged[2], inter;
    int is_parent = parents == MPI_COMM_NULL, is_right = !is_parent && !strcmp(words[2], "right");
    EACH(i, is_parent ? 2 : 1) {
        char *arguments[] = {"strangers", i ? "right" : "left", NULL};
        if (is_parent) MPI_Comm_spawn(words[0], arguments, 1, MPI_INFO_NULL, 0, WORLD, &with[i], MPI_ERRCODES_IGNORE);
        MPI_Intercomm_merge(is_parent ? with[i] : parents, !is_parent, &merged[i]);
    }
    MPI_Comm own = is_right ? WORLD : merged[0];
    MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
    CHECK(MPI_Intercomm_create(own, 0, merged[is_parent], is_parent, 0, &inter) != MPI_SUCCESS);
    puts("refused");
}

/* The parents end at once, and a child with the keys that follow goes on. */
static void outlive(void) {
    if (relatives(1, info_of(words + 2)) == parents) usleep(300000), puts("still here");
}

/* Says where words[2] children run, with the keys that follow. */
static void place(void) {
    MPI_Comm other = relatives(atoi(words[2]), info_of(words + 3));
    if (parents != MPI_COMM_NULL) printf("%d on %s of %d\n", rank, getenv("HOST"), attribute(MPI_UNIVERSE_SIZE));
    MPI_Barrier(other);
}

/* Tries two of the command words[2] with the keys that follow, which must fail. */
static void attempt(void) {
    char text[MPI_MAX_ERROR_STRING];
    int codes[2] = {0}, len;
    MPI_Comm children;
    if (parents == MPI_COMM_NULL) {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        int code = MPI_Comm_spawn(words[2], MPI_ARGV_NULL, 2, info_of(words + 3), 0, WORLD, &children, codes);
        CHECK(class_of(code) == MPI_ERR_SPAWN && children == MPI_COMM_NULL);
        CHECK(rank != 0 || (codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN));
        MPI_Error_string(code, text, &len);
        puts(text);
    }
}

/* The same, and a good spawn works afterwards. */
static void refused(void) {
    attempt();
    CHECK(MPI_Barrier(relatives(1, MPI_INFO_NULL)) == MPI_SUCCESS);
}

/* The last child ends as words[2] says, while the parents wait for it. */
static void fail(void) {
    MPI_Comm other = relatives(2, MPI_INFO_NULL);
    int is_late = !strcmp(words[2], "late");
    if (is_late) MPI_Comm_disconnect(&other);
    if (parents != MPI_COMM_NULL && rank == 1) {
        if (is_late) MPI_Finalize();
        if (is_late) usleep(100000);
        if (!strcmp(words[2], "abort")) MPI_Abort(WORLD, 9);
        exit(7);
    } else if (parents == MPI_COMM_NULL && !is_late) {
        if (words[3]) MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
        CHECK(class_of(MPI_Recv(NULL, 0, MPI_INT, 1, 0, other, MPI_STATUS_IGNORE)) == MPI_ERR_PROC_ABORTED);
        puts("survived");
    }
}

static void deadlock(void) {
    MPI_Recv(NULL, 0, MPI_INT, 0, parents == MPI_COMM_NULL ? 1 : 2, relatives(1, MPI_INFO_NULL), MPI_STATUS_IGNORE);
}

static void note_signal(int number) {
    (void)!write(1, number == SIGUSR1 ? "usr1\n" : "other\n", number == SIGUSR1 ? 5 : 6);
}

/* All print their process ids. The children wait for the parent, and that for the end of its input. */
static void linger(void) {
    MPI_Comm other = relatives(2, MPI_INFO_NULL);
    signal(SIGUSR1, note_signal);
    printf("%d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF) {}
    if (parents != MPI_COMM_NULL) MPI_Recv(NULL, 0, MPI_INT, 0, 3, other, MPI_STATUS_IGNORE);
    else EACH(child, 2) MPI_Send(NULL, 0, MPI_INT, child, 3, other);
}

/* Rank 0 offers the service words[2], and answers one client. */
static void offer(void) {
    char port[MPI_MAX_PORT_NAME], found[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK(class_of(MPI_Lookup_name(words[2], MPI_INFO_NULL, found)) == MPI_ERR_NAME);
        CHECK(MPI_Publish_name(words[2], MPI_INFO_NULL, port) == MPI_SUCCESS);
    }
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    CHECK(MPI_Lookup_name(words[2], MPI_INFO_NULL, found) == MPI_SUCCESS && !strcmp(found, port));
    CHECK(class_of(MPI_Publish_name(words[2], MPI_INFO_NULL, "another")) == MPI_ERR_SERVICE);
    CHECK(class_of(MPI_Unpublish_name(words[2], MPI_INFO_NULL, "another")) == MPI_ERR_SERVICE);
    puts("published"), fflush(stdout);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
    MPI_Comm_disconnect(&client);
    if (rank == size - 1) CHECK(MPI_Unpublish_name(words[2], MPI_INFO_NULL, port) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK(class_of(MPI_Lookup_name(words[2], MPI_INFO_NULL, found)) == MPI_ERR_NAME);
}

static void seek(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm server;
    if (rank == 0) MPI_Lookup_name(words[2], MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &server);
    MPI_Comm_disconnect(&server);
}

/* Joins whoever is at the other end of the socket, which is the program's again afterwards. */
static void join(int socket) {
    MPI_Comm other;
    int own = getpid(), by_mpi, by_socket;
    MPI_Comm_join(socket, &other);
    MPI_Sendrecv(&own, 1, MPI_INT, 0, 0, &by_mpi, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
    CHECK(write(socket, &own, sizeof own) == sizeof own && read(socket, &by_socket, sizeof own) == sizeof own);
    CHECK(by_mpi == by_socket && by_mpi != own);
    MPI_Comm_disconnect(&other);
    close(socket);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Comm_join(-1, &other)) == MPI_ERR_ARG && MPI_Comm_join(1, &other) != MPI_SUCCESS);
    puts("joined");
}

int main(int argc, char **argv) {
    int sockets[2], side = 0, joins = argc > 1 && !strcmp(argv[1], "join");
    if (joins && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0) side = fork() == 0;
    words = argv;
    start();
    MPI_Comm_get_parent(&parents);
    if (joins) join(sockets[side]);
#define CASE(name) if (argc > 1 && !strcmp(argv[1], #name)) name();
    CASE(talk) CASE(multiple) CASE(generations) CASE(place) CASE(refused) CASE(fail) CASE(deadlock) CASE(linger)
    CASE(strangers) CASE(attempt) CASE(outlive) CASE(offer) CASE(seek)
    MPI_Finalize();
}
