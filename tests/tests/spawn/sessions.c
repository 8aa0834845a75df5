/* Sessions in every order. Each letter of the argument is a step. */
#include "../mpi/programs/check.h"

static MPI_Comm comm_of(MPI_Session session, const char *set) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, set, &group);
    MPI_Comm_create_from_group(group, "rankwire.test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static MPI_Session begin(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    return session;
}

static void use(MPI_Session session) {
    MPI_Comm comm = comm_of(session, "mpi://WORLD");
    int sum;
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == size * (size - 1) / 2);
    MPI_Comm_free(&comm);
}

static void end(MPI_Session session) {
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

static void sets(MPI_Session session) {
    char name[16], value[32];
    int count, len = 0, found;
    MPI_Info info;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &len, NULL);
    CHECK(count == 2 && len == sizeof "mpi://WORLD");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &(int){8}, name);
    CHECK(!strcmp(name, "mpi://S"));
    MPI_Session_get_pset_info(session, "mpi://WORLD", &info);
    MPI_Info_get_string(info, "mpi_size", &(int){sizeof value}, value, &found);
    CHECK(found && atoi(value) == size);
    MPI_Session_get_info(session, &info);
    MPI_Info_get_string(info, "thread_level", &(int){sizeof value}, value, &found);
    CHECK(found && !strcmp(value, "MPI_THREAD_MULTIPLE"));
}

/* The even ranks and the odd ones, each led by its last. */
static void halves(MPI_Session session) {
    MPI_Group world, half[2];
    MPI_Comm inter;
    int own = rank % 2, sizes[] = {(size + 1) / 2, size / 2}, sum;
    if (size == 1) return;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    EACH(i, 2) MPI_Group_range_incl(world, 1, (int[][3]){{i, size - 1, 2}}, &half[i]);
    MPI_Intercomm_create_from_groups(half[own], sizes[own] - 1, half[!own], sizes[!own] - 1, "halves", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &inter);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, inter);
    CHECK(sum == sizes[!own]);
    MPI_Comm_free(&inter);
}

/* A session's buffer serves what comes from that session, by whatever way, and nothing else. */
static void buffers(MPI_Session session) {
    static char room[100 + MPI_BSEND_OVERHEAD], message[100];
    MPI_Session other = begin();
    MPI_Comm own, foreign = comm_of(other, "mpi://SELF"), first = comm_of(session, "mpi://SELF"), second;
    MPI_Group group, part;
    void *address;
    int len;
    MPI_Comm_dup(first, &second);
    MPI_Comm_group(second, &group), MPI_Group_incl(group, 1, (int[]){0}, &part);
    MPI_Comm_create_from_group(part, "own", MPI_INFO_NULL, MPI_ERRORS_RETURN, &own);
    MPI_Comm_set_errhandler(foreign, MPI_ERRORS_RETURN);
    MPI_Session_attach_buffer(session, room, sizeof room);
    CHECK(class_of(MPI_Bsend(message, 100, MPI_CHAR, 0, 0, foreign)) == MPI_ERR_BUFFER);
    CHECK(class_of(MPI_Bsend(room, 101, MPI_CHAR, 0, 0, own)) == MPI_ERR_BUFFER);
    CHECK(MPI_Bsend(message, 100, MPI_CHAR, 0, 0, own) == MPI_SUCCESS);
    MPI_Recv(message, 100, MPI_CHAR, 0, 0, own, MPI_STATUS_IGNORE);
    MPI_Session_detach_buffer(session, &address, &len);
    CHECK(address == room && len == sizeof room);
    end(other);
}

static int heard;

static void on_error(MPI_Comm *comm, int *code, ...) {
    heard = *comm == MPI_COMM_NULL ? class_of(*code) : -1;
}

/* An error in making an object goes to the handler that was meant for it. */
static void errors(MPI_Session session) {
    MPI_Errhandler handler;
    MPI_Session failed;
    MPI_Group group;
    MPI_Comm comm;
    CHECK(class_of(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL)) == MPI_ERR_ARG);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &failed);
    CHECK(class_of(MPI_Group_from_session_pset(failed, "mpi://NOBODY", &group)) == MPI_ERR_ARG);
    end(failed);
    MPI_Comm_create_errhandler(on_error, &handler);
    CHECK(MPI_Comm_create_from_group(MPI_GROUP_NULL, "", MPI_INFO_NULL, handler, &comm) && heard == MPI_ERR_GROUP);
    MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "", MPI_INFO_NULL, handler, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

/* The end of the last session completes a send whose request was freed, so that its buffer may go. */
static void let_go(void) {
    enum { COUNT = 1 << 20 };
    MPI_Session session = begin();
    MPI_Comm comm = comm_of(session, "mpi://WORLD");
    MPI_Request request;
    char *message = memset(malloc(COUNT), rank == 0, COUNT);
    if (rank == 0 && size > 1) MPI_Isend(message, COUNT, MPI_CHAR, 1, 0, comm, &request), MPI_Request_free(&request);
    if (rank == 1) {
        for (double until = MPI_Wtime() + 0.1; MPI_Wtime() < until;) {}
        MPI_Recv(message, COUNT, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE);
        EACH(i, COUNT) CHECK(message[i] == 1);
    }
    end(session);
    memset(message, 2, COUNT);
}

int main(int argc, char **argv) {
    MPI_Session open[8], session;
    int depth = 0, inits = 0, finalizes = 0, flag;
    for (char *step = argv[argc - 1]; *step; step++) {
        switch (*step) {
        case 'I': MPI_Init(NULL, NULL), inits++; break;
        case 'F': MPI_Barrier(WORLD), MPI_Finalize(), finalizes++; break;
        case '(': use(open[depth++] = begin()); break;
        case ')': use(open[--depth]), end(open[depth]); break;
        /* The next session, which on the odd ranks overlaps the last. */
        case '~':
            if (rank % 2) session = begin(), end(open[depth - 1]);
            else end(open[depth - 1]), session = begin();
            use(open[depth - 1] = session);
            break;
        case 'a': session = open[depth - 1], sets(session), halves(session), buffers(session), errors(session); break;
        case 'g': let_go(); break;
        case 'w': MPI_Barrier(WORLD); break;
        }
        CHECK(MPI_Initialized(&flag) == MPI_SUCCESS && flag == inits);
        CHECK(MPI_Finalized(&flag) == MPI_SUCCESS && flag == finalizes);
    }
    if (rank == 0) puts("ok");
}
