/* Cases that neither OSU's nor Intel's benchmarks have. They are part of ../scorecard/scorecard.c when that is built
 * with -DMORE_CASES, and use its buffers and its harness. N is bytes unless a case says otherwise.
 */
#include <pthread.h>

#define IGNORED MPI_STATUS_IGNORE

/* ---- Ping-pongs that differ in their buffers, or in how they receive. ---- */

static int rally(const void *sent, void *received, void (*receive)(void *)) {
    if (rank % 2 == 0) MPI_Send(sent, n, MPI_BYTE, peer, 0, WORLD);
    receive(received);
    if (rank % 2 == 1) MPI_Send(sent, n, MPI_BYTE, peer, 0, WORLD);
    return 2;
}

static void receive_plainly(void *into) { MPI_Recv(into, n, MPI_BYTE, peer, 0, WORLD, IGNORED); }
static void receive_any(void *into) { MPI_Recv(into, n, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &(MPI_Status){0}); }

static void receive_by_test(void *into) {
    MPI_Irecv(into, n, MPI_BYTE, peer, 0, WORLD, requests);
    for (int done = 0; !done;) MPI_Test(requests, &done, IGNORED);
}

static void receive_by_iprobe(void *into) {
    for (int found = 0; !found;) MPI_Iprobe(peer, 0, WORLD, &found, &(MPI_Status){0});
    receive_plainly(into);
}

static int wildcard(void) { return rally(out, in, receive_any); }
static int test_poll(void) { return rally(out, in, receive_by_test); }
static int iprobe_poll(void) { return rally(out, in, receive_by_iprobe); }

static int unaligned(void) { return rally((char *)out + 1, (char *)in + 3, receive_plainly); }

static void check_unaligned(void) {
    for (int i = 0; i < n; i++) {
        double sent = value(peer, (i + 1) / 8);
        expect(((char *)in)[i + 3], ((char *)&sent)[(i + 1) % 8]);
    }
}

/* Each message is written just before it is sent, and read as soon as it has come. */
static int fresh(void) {
    for (int turn = 0; turn < 2; turn++) {
        if (turn == rank % 2) {
            double zero = sink * 0; /* the compiler cannot know, so the stores happen */
            for (int i = 0; i < doubles; i++) out[i] += zero;
            MPI_Send(out, n, MPI_BYTE, peer, 0, WORLD);
        } else {
            receive_plainly(in);
            double sum = 0;
            for (int i = 0; i < doubles; i += 8) sum += in[i];
            sink = sum;
        }
    }
    return 2;
}

/* Each message has buffers of its own, in memory that is larger than the caches. */
enum { COLD_BYTES = 96 << 20 };
static char *cold_out, *cold_in;
static size_t cold_at;

static void open_cold(void) {
    if (cold_out) return;
    cold_out = memset(malloc(COLD_BYTES), rank + 1, COLD_BYTES), cold_in = memset(malloc(COLD_BYTES), -1, COLD_BYTES);
}

static int cold(void) {
    cold_at = (cold_at + n + 4160) / 64 * 64 % (COLD_BYTES - n);
    return rally(cold_out + cold_at, cold_in + cold_at, receive_plainly);
}

static void check_cold(void) {
    memset(cold_in + cold_at, -1, n);
    rally(cold_out, cold_in + cold_at, receive_plainly);
    for (int i = 0; i < n; i++) expect(cold_in[cold_at + i], (char)(peer + 1));
}

/* ---- Many requests, and many threads. ---- */

/* N receives, collected one at a time. */
static int waitany(void) {
    for (int tag = 0; tag < n && rank % 2 == 1; tag++) MPI_Irecv(in + tag, 1, MPI_DOUBLE, peer, tag, WORLD, requests + tag);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, n, NULL, 0, MPI_BYTE, peer, n, WORLD, IGNORED);
    for (int tag = 0, index; tag < n; tag++) {
        if (rank % 2 == 0) MPI_Send(out + tag, 1, MPI_DOUBLE, peer, tag, WORLD);
        else MPI_Waitany(n, requests, &index, IGNORED);
    }
    return n;
}

/* Threads stream at once, each with a tag of its own. N is at most 65536. */
enum { THREADS = 4, THREAD_WINDOW = WINDOW / THREADS, THREAD_ROUNDS = 16 };

static void *stream_one_tag(void *argument) {
    MPI_Request posted[THREAD_WINDOW];
    int tag = (int)(size_t)argument;
    for (int round = 0; round < THREAD_ROUNDS; round++) {
        for (size_t i = 0, at = (size_t)tag * THREAD_WINDOW * doubles; i < THREAD_WINDOW; i++, at += doubles) {
            if (rank % 2 == 0) MPI_Isend(out + at, n, MPI_BYTE, peer, tag, WORLD, posted + i);
            else MPI_Irecv(in + at, n, MPI_BYTE, peer, tag, WORLD, posted + i);
        }
        MPI_Waitall(THREAD_WINDOW, posted, MPI_STATUSES_IGNORE);
    }
    return NULL;
}

static int thread_stream(void) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) expect(pthread_create(threads + i, NULL, stream_one_tag, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    MPI_Barrier(WORLD);
    return WINDOW * THREAD_ROUNDS;
}

/* ---- The v and w collectives. An even rank's blocks are half as long as an odd one's, which have N bytes. ---- */

static int *counts, *own_counts, *places, *byte_places;
static MPI_Datatype *types;

static void open_uneven(void) {
    counts = malloc(4 * ranks * sizeof *counts), types = malloc(ranks * sizeof *types);
    own_counts = counts + ranks, places = own_counts + ranks, byte_places = places + ranks;
    for (int r = 0; r < ranks; r++) counts[r] = r % 2 ? doubles : (doubles + 1) / 2;
    for (int r = 0; r < ranks; r++)
        own_counts[r] = counts[rank], places[r] = r * doubles, byte_places[r] = 8 * places[r], types[r] = MPI_DOUBLE;
}

static void close_uneven(void) { free(counts), free(types); }

static int allgatherv(void) { MPI_Allgatherv(out, counts[rank], MPI_DOUBLE, in, counts, places, MPI_DOUBLE, WORLD); return 1; }
static int alltoallv(void) { MPI_Alltoallv(out, own_counts, places, MPI_DOUBLE, in, counts, places, MPI_DOUBLE, WORLD); return 1; }
static int alltoallw(void) { MPI_Alltoallw(out, own_counts, byte_places, types, in, counts, byte_places, types, WORLD); return 1; }

static int gatherv(void) {
    for (int root = 0; root < ranks; root++) MPI_Gatherv(out, counts[rank], MPI_DOUBLE, in, counts, places, MPI_DOUBLE, root, WORLD);
    return ranks;
}

static int scatterv(void) {
    for (int root = 0; root < ranks; root++) MPI_Scatterv(out, counts, places, MPI_DOUBLE, in, counts[rank], MPI_DOUBLE, root, WORLD);
    return ranks;
}

static void check_gathered(void) { for (int r = 0; r < ranks; r++) expect_block(in + places[r], r, 0, counts[r]); }
static void check_dealt(void) { for (int r = 0; r < ranks; r++) expect_block(in + places[r], r, places[rank], counts[r]); }
static void check_scattered(void) { expect_block(in, ranks - 1, places[rank], counts[rank]); }

/* ---- The halo of a cube with N doubles on an edge. On each axis, one face goes round the ring of ranks. ---- */

static double *cube;
static MPI_Datatype faces[3][2];

static void open_cube(void) {
    int edge = n + 2;
    cube = malloc(sizeof *cube * edge * edge * edge);
    for (int i = 0; i < edge * edge * edge; i++) cube[i] = rank * 1e7 + i;
    for (int axis = 0; axis < 3; axis++)
        for (int is_ghost = 0; is_ghost < 2; is_ghost++) {
            int lengths[] = {n, n, n}, starts[] = {1, 1, 1};
            lengths[axis] = 1, starts[axis] = is_ghost ? 0 : n;
            MPI_Type_create_subarray(3, (int[]){edge, edge, edge}, lengths, starts, MPI_ORDER_C, MPI_DOUBLE, &faces[axis][is_ghost]);
            MPI_Type_commit(&faces[axis][is_ghost]);
        }
}

static int subarray(void) {
    for (int axis = 0; axis < 3; axis++)
        MPI_Sendrecv(cube, 1, faces[axis][0], (rank + 1) % ranks, 0, cube, 1, faces[axis][1], (rank + ranks - 1) % ranks, 0, WORLD, IGNORED);
    return 1;
}

static void check_cube(void) {
    int edge = n + 2, strides[] = {edge * edge, edge, 1};
    for (int axis = 0; axis < 3; axis++)
        for (int i = 0; i < n * n; i++) {
            int ghost = (i / n + 1) * strides[(axis + 1) % 3] + (i % n + 1) * strides[(axis + 2) % 3];
            expect(cube[ghost], (rank + ranks - 1) % ranks * 1e7 + ghost + n * strides[axis]);
        }
}

static void close_cube(void) {
    for (int axis = 0; axis < 3; axis++) MPI_Type_free(&faces[axis][0]), MPI_Type_free(&faces[axis][1]);
    free(cube);
}

/* ---- Reading a file in which the ranks' N bytes are interleaved, together or alone. ---- */

static void store(void) { write_all(), MPI_File_sync(file), MPI_Barrier(WORLD), MPI_File_sync(file); }
static void open_stored(void) { open_file(), memset(out, 0, n), store(); }
static int read_all(void) { MPI_File_read_at_all(file, 0, in, doubles, MPI_DOUBLE, IGNORED); return 1; }
static int read_alone(void) { MPI_File_read_at(file, 0, in, doubles, MPI_DOUBLE, IGNORED); return 1; }
static void check_read_all(void) { store(), read_all(), expect_block(in, rank, 0, doubles); }
static void check_read_alone(void) { MPI_Barrier(WORLD), store(), read_alone(), expect_block(in, rank, 0, doubles); }

/* ---- Overlap. Every library gets the same work to hide N bytes behind, so the whole time compares them. ---- */

static void compute(void) {
    double x = sink;
    for (int i = 0; i < n / 8; i++) x = x * 0.5 + 1;
    sink = x;
}

static int overlap_send(void) {
    if (rank % 2 == 0) MPI_Isend(out, n, MPI_BYTE, peer, 0, WORLD, requests);
    else MPI_Irecv(in, n, MPI_BYTE, peer, 0, WORLD, requests);
    compute();
    MPI_Wait(requests, IGNORED);
    MPI_Barrier(WORLD);
    return 1;
}

static void check_received(void) { if (rank % 2 == 1) check_peer(); }

static int overlap_allreduce(void) {
    MPI_Iallreduce(out, in, doubles, MPI_DOUBLE, MPI_SUM, WORLD, requests);
    compute();
    MPI_Wait(requests, IGNORED);
    return 1;
}

#include "everyday.h"

#define MORE_ROWS \
    EVERYDAY_ROWS \
    {"wildcard", wildcard, check_peer}, \
    {"test_poll", test_poll, check_peer}, \
    {"iprobe_poll", iprobe_poll, check_peer}, \
    {"unaligned", unaligned, check_unaligned}, \
    {"odd", latency, check_peer}, \
    {"fresh", fresh, check_peer}, \
    {"cold", cold, check_cold, open_cold}, \
    {"waitany", waitany, check_queue}, \
    {"thread_stream", thread_stream, check_stream}, \
    {"allgatherv", allgatherv, check_gathered, open_uneven, close_uneven}, \
    {"gatherv", gatherv, check_gathered, open_uneven, close_uneven}, \
    {"scatterv", scatterv, check_scattered, open_uneven, close_uneven}, \
    {"alltoallv", alltoallv, check_dealt, open_uneven, close_uneven}, \
    {"alltoallw", alltoallw, check_dealt, open_uneven, close_uneven}, \
    {"subarray", subarray, check_cube, open_cube, close_cube}, \
    {"read_all", read_all, check_read_all, open_stored, close_file}, \
    {"read_alone", read_alone, check_read_alone, open_stored, close_file}, \
    {"overlap_send", overlap_send, check_received}, \
    {"overlap_allreduce", overlap_allreduce, check_sum},
