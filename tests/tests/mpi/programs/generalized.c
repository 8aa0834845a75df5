/* Generalized requests. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

typedef struct {
    MPI_Request request;
    int queries, frees, cancels, was_complete, delay;
} Job;

static int query(void *state, MPI_Status *status) {
    Job *job = state;
    job->queries++;
    status->MPI_SOURCE = 3;
    status->MPI_TAG = 7;
    MPI_Status_set_elements(status, MPI_INT, 5);
    return MPI_Status_set_cancelled(status, job->cancels > 0);
}

static int release(void *state) {
    ((Job *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    Job *job = state;
    job->cancels++;
    job->was_complete = complete;
    return MPI_SUCCESS;
}

static MPI_Request begin(Job *job) {
    memset(job, 0, sizeof *job);
    MPI_Grequest_start(query, release, cancel, job, &job->request);
    return job->request;
}

static void callbacks_run_in_their_order(void) {
    Job job;
    MPI_Status status;
    MPI_Request request = begin(&job);
    int flag;
    MPI_Test(&request, &flag, &status);
    MPI_Cancel(&request);
    CHECK(!flag && job.queries == 0 && job.cancels == 1 && !job.was_complete);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    CHECK(flag && job.was_complete && job.queries == 1 && job.frees == 0);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(request == MPI_REQUEST_NULL && job.queries == 2 && job.frees == 1 && flag);
    CHECK(status.MPI_SOURCE == 3 && status.MPI_TAG == 7 && count_of(&status, MPI_INT) == 5);
}

static void the_later_of_free_and_complete_frees(void) {
    Job job;
    MPI_Request request = begin(&job);
    MPI_Grequest_complete(request);
    CHECK(job.frees == 0);
    MPI_Request_free(&request);
    CHECK(job.frees == 1 && job.queries == 0);

    request = begin(&job);
    MPI_Request_free(&request);
    CHECK(request == MPI_REQUEST_NULL && job.frees == 0);
    MPI_Grequest_complete(job.request);
    CHECK(job.frees == 1 && job.queries == 0);
}

static void *complete_later(void *state) {
    Job *job = state;
    usleep(job->delay);
    MPI_Grequest_complete(job->request);
    return NULL;
}

/* The delays find the waiter spinning, yielding and asleep. No message ever comes to wake it. */
static void another_thread_wakes_the_waiter(void) {
    const int delays[] = {0, 10, 500, 30000};
    EACH(i, 2 * LENGTH(delays)) {
        Job job;
        pthread_t thread;
        int index = 1, nothing;
        MPI_Request requests[2] = {MPI_REQUEST_NULL, begin(&job)};
        job.delay = delays[i / 2];
        MPI_Irecv(&nothing, 1, MPI_INT, left, 99, WORLD, &requests[0]);
        pthread_create(&thread, NULL, complete_later, &job);
        if (i % 2) MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        else MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        pthread_join(thread, NULL);
        CHECK(index == 1 && job.queries == 1 && job.frees == 1);
        MPI_Cancel(&requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
}

static int refuse(void *state, MPI_Status *status) {
    (void)state, (void)status;
    return MPI_ERR_IO;
}

static void a_failed_query_is_the_error_of_the_wait(void) {
    Job job = {0};
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Grequest_start(refuse, release, cancel, &job, &job.request);
    MPI_Grequest_complete(job.request);
    CHECK(class_of(MPI_Wait(&job.request, MPI_STATUS_IGNORE)) == MPI_ERR_IO && job.frees == 1);
}

MAIN(callbacks_run_in_their_order, the_later_of_free_and_complete_frees, another_thread_wakes_the_waiter,
     a_failed_query_is_the_error_of_the_wait)
