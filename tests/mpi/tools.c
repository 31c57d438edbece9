/* The tool interface. */
#include "cases.h"

typedef unsigned long long number;

static MPI_T_cvar_handle control(const char *name) {
    MPI_T_cvar_handle handle;
    int index, count;
    MUST(MPI_T_cvar_get_index(name, &index));
    MUST(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

BARE_CASE(settings_are_control_variables, 0) {
    int provided, flag;
    unsigned seconds;
    char text[1024];
    setenv("RAMPION_GRACE", "17", 1), setenv("RAMPION_BACKTRACE", "no", 1);
    MUST(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    MPI_T_cvar_handle grace = control("RAMPION_GRACE"), backtrace = control("RAMPION_BACKTRACE");
    MPI_T_cvar_handle transport = control("RAMPION_TRANSPORT"), freed = grace;
    MUST(MPI_T_cvar_read(grace, &seconds)), MUST(MPI_T_cvar_read(backtrace, &flag));
    EXPECT(seconds == 17 && flag == 0, 1);
    EXPECT(MPI_T_cvar_write(grace, &(unsigned){1}), MPI_T_ERR_CVAR_SET_NEVER);
    EXPECT(MPI_T_cvar_write(transport, "pigeon"), MPI_T_ERR_INVALID);
    MUST(MPI_T_cvar_write(transport, "shm"));
    MUST(MPI_T_cvar_handle_free(&grace));
    EXPECT(MPI_T_cvar_read(freed, &seconds), MPI_T_ERR_INVALID_HANDLE);

    MPI_Init(NULL, NULL);
    return_errors();
    REFUSED(MPI_Open_port(MPI_INFO_NULL, text), MPI_ERR_OTHER); /* which needs TCP */
    EXPECT(MPI_T_cvar_write(transport, "all"), MPI_T_ERR_CVAR_SET_NEVER);
    MUST(MPI_T_cvar_read(transport, text));
    EXPECT(strcmp(text, "shm"), 0);
    MPI_Finalize(), MPI_T_finalize();
}

BARE_CASE(everything_is_listed_and_in_one_category, 0) {
    int provided, controls, gauges, categories, index, length, total[2] = {0, 0}, items;
    char name[64];
    MPI_T_enum choices;
    MUST(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    MUST(MPI_T_cvar_get_num(&controls)), MUST(MPI_T_pvar_get_num(&gauges)), MUST(MPI_T_category_get_num(&categories));
    for (int category = 0; category < categories; category++) {
        int counts[2], indices[256], needed = 0;
        MUST(MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, counts, counts + 1, NULL));
        MUST(MPI_T_category_get_cvars(category, LENGTH(indices), indices));
        for (int i = 0; i < counts[0]; i++) {
            MUST(MPI_T_cvar_get_info(indices[i], NULL, &needed, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
            length = needed;
            MUST(MPI_T_cvar_get_info(indices[i], name, &length, NULL, NULL, &choices, NULL, NULL, NULL, NULL));
            MUST(MPI_T_cvar_get_index(name, &index));
            EXPECT(index, indices[i]);
            if (choices != MPI_T_ENUM_NULL) MUST(MPI_T_enum_get_info(choices, &items, NULL, NULL)), EXPECT(items, 2);
        }
        total[0] += counts[0], total[1] += counts[1];
    }
    EXPECT(total[0] == controls && total[1] == gauges, 1);
    EXPECT(MPI_T_cvar_get_info(controls, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    MPI_T_finalize();
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle gauge(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    MUST(MPI_T_pvar_get_index(name, class, &index));
    MUST(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static number reading(MPI_T_pvar_handle handle) {
    number got;
    MUST(MPI_T_pvar_read(session, handle, &got));
    return got;
}

CASE(counters_follow_the_traffic, 1) {
    int provided, data[25] = {0};
    number got;
    MUST(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided)), MUST(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle waiting = gauge("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle bytes = gauge("bytes_sent_shm", MPI_T_PVAR_CLASS_AGGREGATE);
    for (int tag = 0; tag < 3; tag++) {
        if (tag == 1) MUST(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
        if (tag == 2) MUST(MPI_T_pvar_stop(session, bytes));
        MPI_Send(data, 25, MPI_INT, 0, tag, WORLD), MPI_Probe(0, tag, WORLD, MPI_STATUS_IGNORE);
    }
    EXPECT(reading(waiting), 3);
    MUST(MPI_T_pvar_readreset(session, bytes, &got));
    EXPECT(got, sizeof data), EXPECT(reading(bytes), 0);
    EXPECT(MPI_T_pvar_stop(session, waiting), MPI_T_ERR_PVAR_NO_STARTSTOP);
    EXPECT(MPI_T_pvar_reset(session, waiting), MPI_T_ERR_PVAR_NO_WRITE);
    for (int tag = 0; tag < 3; tag++) MPI_Recv(data, 25, MPI_INT, 0, tag, WORLD, MPI_STATUS_IGNORE);
    EXPECT(reading(waiting), 0);
    MUST(MPI_T_pvar_session_free(&session));
    EXPECT(MPI_T_pvar_read(session, bytes, &got), MPI_T_ERR_INVALID_SESSION);
    MPI_T_finalize();
}

#if MPI_VERSION >= 4
static int heard, missed, retired;

static void hear(MPI_T_event_instance event, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *count) {
    number all[3], size;
    (void)registration;
    MUST(MPI_T_event_copy(event, all)), MUST(MPI_T_event_read(event, 2, &size));
    EXPECT(safety == MPI_T_CB_REQUIRE_THREAD_SAFE && all[1] == (number)rank && size == (number)ranks, 1);
    ++*(int *)count;
}

static void miss(MPI_Count count, MPI_T_event_registration registration, int source, MPI_T_cb_safety safety, void *data) {
    (void)registration, (void)source, (void)safety, (void)data;
    missed += count;
}

static void retire(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *flag) {
    (void)registration, (void)safety;
    *(int *)flag = 1;
}

THREADED_CASE(events_reach_callbacks_that_are_safe_enough, 2) {
    int provided, index;
    MPI_T_event_registration registration;
    MPI_Comm comm;
    MUST(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided)), MUST(MPI_T_event_get_index("communicator_created", &index));
    MUST(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    MUST(MPI_T_event_set_dropped_handler(registration, miss));
    EACH(safety, MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_THREAD_SAFE) {
        MUST(MPI_T_event_register_callback(registration, safety, MPI_INFO_NULL, &heard, hear));
        MPI_Comm_dup(WORLD, &comm), MPI_Comm_free(&comm);
    }
    MUST(MPI_T_event_handle_free(registration, &retired, retire));
    MPI_Comm_dup(WORLD, &comm), MPI_Comm_free(&comm);
    EXPECT(heard, 1), EXPECT(missed, 1), EXPECT(retired, 1);
    MPI_T_finalize();
}
#endif
