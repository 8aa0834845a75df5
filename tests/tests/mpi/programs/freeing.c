/* One thread frees a datatype and a communicator while another's blocking call uses them. It takes two ranks. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

enum { COUNT = 200000, BCAST = 0, GATHER, SENDRECV, DUP, SEND, RECV, CALLS };
static int sent[2 * COUNT], received[4 * COUNT];
static MPI_Comm comm;
static MPI_Datatype type;
static pid_t caller;

static void *call(void *which) {
    MPI_Comm copy;
    __atomic_store_n(&caller, gettid(), __ATOMIC_RELEASE);
    switch ((intptr_t)which) {
    case BCAST: MPI_Bcast(rank ? sent : received, 1, type, 1, comm); break;
    case GATHER: MPI_Gather(sent, 1, type, received, 1, type, 0, comm); break;
    case SENDRECV: MPI_Sendrecv(sent, 1, type, right, 0, received, 1, type, left, 0, comm, MPI_STATUS_IGNORE); break;
    case DUP: MPI_Comm_dup(comm, &copy), MPI_Barrier(copy), MPI_Comm_free(&copy); break;
    default:
        if (rank == ((intptr_t)which == RECV)) MPI_Send(sent, 1, type, right, 0, comm);
        else MPI_Recv(received, 1, type, left, 0, comm, MPI_STATUS_IGNORE);
    }
    return NULL;
}

/* The thread sleeps only deep inside its call. */
static int is_asleep(pid_t thread) {
    char path[64];
    long number = -1;
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread);
    FILE *file = fopen(path, "r");
    CHECK(file);
    int found = fscanf(file, "%ld", &number);
    fclose(file);
    return found == 1 && (number == SYS_ppoll || number == SYS_futex);
}

static void freed_objects_outlive_the_calls_that_use_them(void) {
    EACH(i, 2 * COUNT) sent[i] = i;
    EACH(which, CALLS) {
        pthread_t thread;
        void *litter[256];
        MPI_Comm_dup(WORLD, &comm);
        MPI_Type_vector(COUNT, 1, 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        memset(received, 0, sizeof received);
        if (rank == 1) {
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
            call((void *)(intptr_t)which);
        } else {
            caller = 0;
            CHECK(!pthread_create(&thread, NULL, call, (void *)(intptr_t)which));
            while (!__atomic_load_n(&caller, __ATOMIC_ACQUIRE) || !is_asleep(caller)) usleep(200);
        }
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
        EACH(i, LENGTH(litter)) litter[i] = memset(malloc(8 + 8 * i), 0xff, 8 + 8 * i);
        if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD), pthread_join(thread, NULL);
        if (rank == 0 && which != DUP && which != SEND) EACH(i, COUNT) CHECK(received[2 * i] == 2 * i);
        EACH(i, LENGTH(litter)) free(litter[i]);
    }
}

MAIN(freed_objects_outlive_the_calls_that_use_them)
