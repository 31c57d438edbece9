/* Several threads in MPI at once. */
#include "cases.h"
#include <pthread.h>

enum { THREADS = 4 };
static void (*job)(int);

static void *work(void *thread) {
    int is_main;
    MPI_Is_thread_main(&is_main), EXPECT(is_main, 0);
    job((int)(intptr_t)thread);
    return NULL;
}

static void in_threads(int count, void (*each)(int)) {
    pthread_t threads[THREADS];
    job = each;
    for (intptr_t i = 0; i < count; i++) EXPECT(pthread_create(threads + i, NULL, work, (void *)i), 0);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void exchange(int thread) {
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    EACH(count, 1, 500, 5000, 40000) for (int round = 0; round < 10; round++) {
        int *data = values(rank * THREADS + thread + round, count);
        MPI_Sendrecv_replace(data, count, MPI_INT, next, thread, previous, thread, WORLD, MPI_STATUS_IGNORE);
        expect_values(data, previous * THREADS + thread + round, count);
        free(data);
    }
}

THREADED_CASE(a_tag_for_each_thread, 1, 2, 3) { in_threads(THREADS, exchange); }

enum { MESSAGES = 200 };
static int received[THREADS * MESSAGES];

static void take_whatever_comes(int thread) {
    for (int i = 0; i < MESSAGES; i++) {
        int id = thread * MESSAGES + i;
        MPI_Request send;
        MPI_Message message;
        MPI_Status status;
        MPI_Isend(&id, 1, MPI_INT, (rank + 1) % ranks, id, WORLD, &send);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        int got, tag = status.MPI_TAG;
        MPI_Mrecv(&got, 1, MPI_INT, &message, &status), MPI_Wait(&send, MPI_STATUS_IGNORE);
        EXPECT(got, tag), received[got]++;
    }
}

THREADED_CASE(each_message_is_matched_once, 1, 2) {
    in_threads(THREADS, take_whatever_comes);
    for (int id = 0; id < LENGTH(received); id++) EXPECT(received[id], 1);
}

static MPI_Comm comms[THREADS];

static void make_communicators(int thread) {
    MPI_Group everyone;
    MPI_Comm_group(WORLD, &everyone);
    for (int round = 0; round < 30; round++) {
        MPI_Comm made;
        if (round % 3 == 0) MPI_Comm_dup(comms[thread], &made);
        if (round % 3 == 1) MPI_Comm_split(comms[thread], 0, -rank, &made);
        if (round % 3 == 2) MPI_Comm_create_group(WORLD, everyone, thread, &made);
        int sum = thread + round;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, made), EXPECT(sum, ranks * (thread + round));
        MPI_Comm_free(&made);
    }
    MPI_Group_free(&everyone);
}

THREADED_CASE(communicators_are_made_at_once, 2, 3) {
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, comms + i);
    in_threads(THREADS, make_communicators);
}

static MPI_Request awaited[2];
static int query(void *state, MPI_Status *status) { return (void)state, (void)status, MPI_SUCCESS; }
static int release(void *state) { return (void)state, MPI_SUCCESS; }
static int give_up(void *state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

static void wait_or_end(int thread) {
    MPI_Request copies[2] = {awaited[0], awaited[1]};
    MPI_Status statuses[2];
    int cancelled;
    if (thread == 0) MPI_Waitall(2, copies, statuses), MPI_Test_cancelled(statuses, &cancelled), EXPECT(cancelled, 1);
    if (thread == 1) usleep(20000), MPI_Cancel(copies), usleep(20000), MPI_Grequest_complete(copies[1]);
}

THREADED_CASE(another_thread_ends_a_wait, 1) {
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, awaited);
    MPI_Grequest_start(query, release, give_up, NULL, awaited + 1);
    in_threads(2, wait_or_end);
}
