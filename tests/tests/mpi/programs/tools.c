/* The tool interface, before, between and after MPI_Init and MPI_Finalize. No error reaches a handler. */
#include "check.h"

typedef unsigned long long Figure;

static MPI_T_pvar_session session;

static MPI_T_cvar_handle control(const char *name, MPI_Datatype expected, MPI_T_enum *words) {
    int index, count;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, words, NULL, NULL, NULL, NULL));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(type == expected && (count == 1) == (type != MPI_CHAR));
    return handle;
}

static void controls(void) {
    char text[1024];
    int len = sizeof text, number, flag;
    Figure bytes;
    double seconds;
    MPI_T_enum words;
    MPI_T_cvar_handle handle = control("pml.budget", MPI_UNSIGNED_LONG_LONG, &words), stale = handle;
    OK(MPI_T_cvar_read(handle, &bytes));
    CHECK(bytes == 24 << 20 && words == MPI_T_ENUM_NULL);
    CHECK(MPI_T_cvar_write(handle, &(Figure){1ull << 50}) == MPI_T_ERR_INVALID);
    MPI_Error_string(MPI_T_ERR_INVALID, text, &number);
    CHECK(strstr(text, "for pml.budget") && MPI_T_cvar_read(handle, NULL) == MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_handle_free(&handle));
    CHECK(handle == MPI_T_CVAR_HANDLE_NULL && MPI_T_cvar_read(stale, &bytes) == MPI_T_ERR_INVALID_HANDLE);

    handle = control("hang.warn_after", MPI_DOUBLE, NULL);
    OK(MPI_T_cvar_write(handle, &(double){90.5}));
    OK(MPI_T_cvar_read(handle, &seconds));
    CHECK(seconds == 90.5 && MPI_T_cvar_write(handle, &(double){-1}) == MPI_T_ERR_INVALID);

    handle = control("wait.mode", MPI_INT, &words);
    OK(MPI_T_cvar_read(handle, &flag));
    OK(MPI_T_enum_get_info(words, &number, text, &len));
    CHECK(strcmp(text, "wait.mode") == 0 && len == 10 && flag < number);
    CHECK(MPI_T_cvar_write(handle, &number) == MPI_T_ERR_INVALID);
    CHECK(MPI_T_enum_get_item(words, number, &flag, text, &len) == MPI_T_ERR_INVALID_INDEX);
    OK(MPI_T_enum_get_item(words, 1, &flag, text, &len));
    CHECK(flag == 1 && strcmp(text, "spin") == 0);

    handle = control("tcp.if_include", MPI_CHAR, NULL);
    OK(MPI_T_cvar_write(handle, "lo"));
    OK(MPI_T_cvar_read(handle, text));
    CHECK(strcmp(text, "lo") == 0 && MPI_T_cvar_get_index("no.such", &number) == MPI_T_ERR_INVALID_NAME);
    OK(MPI_T_cvar_write(control("pml.strict", MPI_INT, NULL), &(int){1}));
}

/* Every variable is in one category, has a description, and is found by its name. */
static void catalog(void) {
    int categories, controls, figures, index, class, len, members[200], cvars, pvars;
    char category[32], name[100], help[8];
    OK(MPI_T_category_get_num(&categories) | MPI_T_cvar_get_num(&controls) | MPI_T_pvar_get_num(&figures));
    CHECK(MPI_T_cvar_get_info(controls, 0, 0, 0, 0, 0, 0, 0, 0, 0) == MPI_T_ERR_INVALID_INDEX);
    EACH(i, categories) {
        OK(MPI_T_category_get_info(i, category, &(int){32}, NULL, &len, &cvars, &pvars, NULL));
        OK(MPI_T_category_get_index(category, &index));
        CHECK(index == i && len > sizeof help);
        OK(MPI_T_category_get_cvars(i, 200, members));
        EACH(n, cvars) {
            len = sizeof help;
            OK(MPI_T_cvar_get_info(members[n], name, &(int){100}, 0, 0, 0, help, &len, 0, 0));
            OK(MPI_T_cvar_get_index(name, &index));
            CHECK(index == members[n] && strstr(name, category) == name && len == sizeof help && strlen(help) == 7);
        }
        OK(MPI_T_category_get_pvars(i, 200, members));
        EACH(n, pvars) {
            OK(MPI_T_pvar_get_info(members[n], name, &(int){100}, 0, &class, 0, 0, 0, 0, 0, 0, 0, 0));
            OK(MPI_T_pvar_get_index(name, class, &index));
            CHECK(index == members[n] && strstr(name, category) == name);
        }
        controls -= cvars, figures -= pvars;
    }
    CHECK(categories >= 6 && controls == 0 && figures == 0);
}

static MPI_T_pvar_handle meter(const char *name, int class) {
    int index;
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    if (MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS)
        OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &(int){0}));
    return handle;
}

static Figure value(MPI_T_pvar_handle handle) {
    Figure figure;
    OK(MPI_T_pvar_read(session, handle, &figure));
    return figure;
}

static void queues(MPI_T_pvar_handle posted) {
    MPI_Request requests[6];
    int done;
    EACH(i, 5) MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, requests + i);
    CHECK(value(posted) == 5 && MPI_T_pvar_stop(session, posted) == MPI_T_ERR_PVAR_NO_STARTSTOP);
    EACH(i, 5) MPI_Send(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF);
    MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
    CHECK(value(posted) == 0 && MPI_T_pvar_reset(session, posted) == MPI_T_ERR_PVAR_NO_WRITE);
    CHECK(value(meter("pml.posted_peak", MPI_T_PVAR_CLASS_HIGHWATERMARK)) >= 5);
    /* pml.strict was written, so this send waits for its receive. */
    MPI_Isend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF, requests);
    MPI_Test(requests, &done, MPI_STATUS_IGNORE);
    CHECK(!done && value(meter("pml.unexpected", MPI_T_PVAR_CLASS_LEVEL)) >= 1);
    MPI_Recv(&done, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void pass_on(void) {
    char bytes[2][1000] = {0};
    MPI_Sendrecv(bytes[0], 1000, MPI_BYTE, right, 0, bytes[1], 1000, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
}

static void counters(void) {
    MPI_T_pvar_handle sent = meter("shm.bytes_sent", MPI_T_PVAR_CLASS_COUNTER);
    if (sent == MPI_T_PVAR_HANDLE_NULL) sent = meter("tcp.bytes_sent", MPI_T_PVAR_CLASS_COUNTER);
    Figure counted;
    pass_on();
    CHECK(value(sent) == 0);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    EACH(i, 10) pass_on();
    OK(MPI_T_pvar_stop(session, sent));
    Figure stopped = value(sent);
    pass_on();
    OK(MPI_T_pvar_readreset(session, sent, &counted));
    CHECK(counted == stopped && counted >= 10000 && counted < 20000 && value(sent) == 0);
    OK(MPI_T_pvar_write(session, sent, &(Figure){7}));
    CHECK(value(sent) == 7 && MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &counted) == MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_handle_free(session, &sent));
}

static void events(void) {
    int count = 1;
    MPI_T_event_registration registration = NULL;
    CHECK(MPI_T_event_get_num(&count) == MPI_SUCCESS && count == 0);
    CHECK(MPI_T_event_get_index("any", &count) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &registration) == MPI_T_ERR_INVALID_INDEX);
    CHECK(MPI_T_event_handle_free(registration, NULL, NULL) == MPI_T_ERR_INVALID_HANDLE);
    CHECK(MPI_T_source_get_timestamp(0, &(MPI_Count){0}) == MPI_T_ERR_INVALID_INDEX);
}

int main(void) {
    int number, before, after;
    CHECK(MPI_T_cvar_get_num(&number) == MPI_T_ERR_NOT_INITIALIZED);
    EACH(i, 2) OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &number));
    OK(MPI_T_finalize());
    controls(), catalog(), events();
    OK(MPI_T_pvar_session_create(&session) | MPI_T_category_changed(&before));
    MPI_T_pvar_handle posted = meter("pml.posted", MPI_T_PVAR_CLASS_LEVEL);

    start();
    MPI_T_cvar_handle strict = control("pml.strict", MPI_INT, NULL);
    OK(MPI_T_cvar_read(strict, &number) | MPI_T_category_changed(&after));
    CHECK(number == 1 && MPI_T_cvar_write(strict, &(int){0}) == MPI_T_ERR_CVAR_SET_NEVER);
    catalog(), queues(posted);
    if (size > 1) {
        CHECK(after > before);
        counters();
    }
    MPI_Finalize();

    catalog();
    MPI_T_pvar_session stale = session;
    OK(MPI_T_pvar_session_free(&session));
    CHECK(MPI_T_pvar_start(stale, MPI_T_PVAR_ALL_HANDLES) == MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_finalize());
    CHECK(MPI_T_finalize() == MPI_T_ERR_NOT_INITIALIZED);
    if (rank == 0) puts("ok");
    return 0;
}
