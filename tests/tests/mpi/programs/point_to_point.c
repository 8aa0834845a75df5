#include "check.h"

enum { LARGE = 300000 };
static int out[LARGE], in[LARGE];

static void fill(int count, int salt) {
    EACH(i, count) out[i] = rank + 7 * i + salt, in[i] = -1;
}

static void verify(const MPI_Status *status, int count, int salt) {
    CHECK(status->MPI_SOURCE == left && status->MPI_TAG == salt && count_of(status, MPI_INT) == count);
    EACH(i, count) CHECK(in[i] == left + 7 * i + salt);
}

static void every_mode_in_every_form(void) {
    __typeof__(&MPI_Send) blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    __typeof__(&MPI_Isend) immediate[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    __typeof__(&MPI_Isend) persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    int counts[] = {0, 1, 3000, LARGE}, room = sizeof out + MPI_BSEND_OVERHEAD;
    void *attached = malloc(room);
    EACH(c, LENGTH(counts)) EACH(mode, 4) EACH(form, 3) {
        int count = counts[c], tag = 4 * form + mode;
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Status statuses[2];
        MPI_Buffer_attach(attached, room);
        fill(count, tag);
        MPI_Irecv(in, LARGE, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
        MPI_Barrier(WORLD);
        if (form == 0) blocking[mode](out, count, MPI_INT, right, tag, WORLD);
        if (form == 1) immediate[mode](out, count, MPI_INT, right, tag, WORLD, &requests[1]);
        if (form == 2) persistent[mode](out, count, MPI_INT, right, tag, WORLD, &requests[1]);
        if (form == 2) MPI_Start(&requests[1]);
        MPI_Waitall(2, requests, statuses);
        verify(&statuses[0], count, tag);
        CHECK(requests[0] == MPI_REQUEST_NULL && (requests[1] == MPI_REQUEST_NULL) == (form < 2));
        if (form == 2) MPI_Request_free(&requests[1]);
        MPI_Buffer_detach(&attached, &room);
    }
    free(attached);
}

static void persistent_requests_restart(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int index, flag;
    MPI_Recv_init(in, 9, MPI_INT, left, 5, WORLD, &requests[0]);
    MPI_Send_init_c(out, 9, MPI_INT, right, 5, WORLD, &requests[1]);
    EACH(round, 3) {
        MPI_Testany(2, requests, &index, &flag, statuses);
        CHECK(flag && index == MPI_UNDEFINED);
        fill(9, 5);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        verify(&statuses[0], 9, 5);
    }
    EACH(i, 2) MPI_Request_free(&requests[i]);
}

static void buffered_sends_are_local(void) {
    void *buffer;
    MPI_Count room;
    MPI_Status status;
    MPI_Request flushed;
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    EACH(tag, 3) fill(LARGE, tag), MPI_Bsend(out, LARGE, MPI_INT, right, tag, WORLD);
    memset(out, 0, sizeof out);
    MPI_Comm_iflush_buffer(WORLD, &flushed);
    EACH(tag, 3) MPI_Recv(in, LARGE, MPI_INT, left, tag, WORLD, &status), verify(&status, LARGE, tag);
    MPI_Wait(&flushed, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer_c(WORLD, &buffer, &room);
    CHECK(buffer == MPI_BUFFER_AUTOMATIC);
}

static void exchanges(void) {
    MPI_Status status;
    MPI_Request request;
    fill(LARGE, 1);
    MPI_Sendrecv(out, LARGE, MPI_INT, right, 1, in, LARGE, MPI_INT, left, 1, WORLD, &status);
    verify(&status, LARGE, 1);
    memcpy(in, out, sizeof in);
    MPI_Sendrecv_replace(in, LARGE, MPI_INT, right, 1, left, 1, WORLD, &status);
    verify(&status, LARGE, 1);
    fill(LARGE, 2);
    MPI_Isendrecv(out, LARGE, MPI_INT, right, 2, in, LARGE, MPI_INT, left, 2, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in[LARGE - 1] == left + 7 * (LARGE - 1) + 2);
    MPI_Isendrecv_replace(in, LARGE, MPI_INT, left, 2, right, 2, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(!memcmp(in, out, sizeof in));
}

static void a_matched_message_is_hidden_from_other_probes(void) {
    MPI_Request sends[2], receive;
    MPI_Message first, second;
    MPI_Status status;
    int flag = 0;
    fill(LARGE, 3);
    MPI_Isend(out, LARGE, MPI_INT, right, 3, WORLD, &sends[0]);
    MPI_Isend(out, 2, MPI_INT, right, 3, WORLD, &sends[1]);
    MPI_Mprobe(MPI_ANY_SOURCE, 3, WORLD, &first, &status);
    CHECK(count_of(&status, MPI_INT) == LARGE);
    MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
    CHECK(count_of(&status, MPI_INT) == 2 && count_of(&status, MPI_C_DOUBLE_COMPLEX) == MPI_UNDEFINED);
    while (!flag) MPI_Improbe(left, 3, WORLD, &flag, &second, &status);
    MPI_Iprobe(left, 3, WORLD, &flag, &status);
    CHECK(!flag);
    MPI_Mrecv(in, 2, MPI_INT, &second, &status);
    verify(&status, 2, 3);
    MPI_Imrecv(in, LARGE, MPI_INT, &first, &receive);
    MPI_Wait(&receive, &status);
    verify(&status, LARGE, 3);
    CHECK(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL);
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
}

static void completion_forms(void) {
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    int flag, index, count, indices[3];
    EACH(form, 6) {
        for (int i = 1; i < 3; i++) MPI_Irecv(&in[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
        MPI_Testsome(3, requests, &count, indices, statuses);
        CHECK(count == 0);
        MPI_Barrier(WORLD);
        MPI_Send(&form, 1, MPI_INT, right, 2, WORLD);
        index = -1, flag = count = 0;
        if (form == 0) MPI_Waitany(3, requests, &index, statuses);
        if (form == 1) MPI_Waitsome(3, requests, &count, &index, statuses);
        while (form == 2 && !flag) MPI_Testany(3, requests, &index, &flag, statuses);
        while (form == 3 && !count) MPI_Testsome(3, requests, &count, &index, statuses);
        while (form == 4 && !flag) MPI_Request_get_status_any(3, requests, &index, &flag, statuses);
        while (form == 5 && !count) MPI_Request_get_status_some(3, requests, &count, &index, statuses);
        CHECK(index == 2 && statuses[0].MPI_TAG == 2 && in[2] == form);
        MPI_Testall(3, requests, &flag, statuses);
        CHECK(!flag && (requests[2] == MPI_REQUEST_NULL) == (form < 4));
        MPI_Barrier(WORLD);
        MPI_Send(&form, 1, MPI_INT, right, 1, WORLD);
        while (!flag) MPI_Request_get_status_all(3, requests, &flag, statuses);
        CHECK(requests[1] != MPI_REQUEST_NULL);
        MPI_Testall(3, requests, &flag, statuses);
        CHECK(flag && statuses[0].MPI_TAG == MPI_ANY_TAG && statuses[1].MPI_TAG == 1);
        MPI_Waitsome(3, requests, &count, indices, statuses);
        CHECK(count == MPI_UNDEFINED);
    }
}

static void cancelled_and_freed_requests(void) {
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Irecv(in, 1, MPI_INT, left, 9, WORLD, &request);
    request = MPI_Request_fromint(MPI_Request_toint(request));
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    MPI_Barrier(WORLD);
    fill(LARGE, 9);
    MPI_Isend(out, LARGE, MPI_INT, right, 9, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(in, LARGE, MPI_INT, left, 9, WORLD, &status);
    verify(&status, LARGE, 9);
}

static void the_null_process(void) {
    MPI_Request requests[2];
    MPI_Status statuses[4];
    MPI_Message message;
    MPI_Isend(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Waitall(2, requests, statuses);
    MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &statuses[1]);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &statuses[2]);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 1, MPI_INT, &message, &statuses[3]);
    for (int i = 1; i < 4; i++) CHECK(statuses[i].MPI_SOURCE == MPI_PROC_NULL && statuses[i].MPI_TAG == MPI_ANY_TAG);
    EACH(i, 4) CHECK(count_of(&statuses[i], MPI_INT) == 0);
}

static void allocated_memory(void) {
    int *from, *to;
    MPI_Alloc_mem(sizeof out, MPI_INFO_NULL, &from);
    MPI_Alloc_mem(sizeof out, MPI_INFO_NULL, &to);
    EACH(i, LARGE) from[i] = rank + i;
    MPI_Sendrecv_c(from, LARGE, MPI_INT, right, 0, to, LARGE, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    EACH(i, LARGE) CHECK(to[i] == left + i);
    MPI_Free_mem(from), MPI_Free_mem(to);
}

MAIN(every_mode_in_every_form, persistent_requests_restart, buffered_sends_are_local, exchanges,
     a_matched_message_is_hidden_from_other_probes, completion_forms, cancelled_and_freed_requests,
     the_null_process, allocated_memory)
