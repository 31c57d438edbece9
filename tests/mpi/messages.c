/* Sends, receives and probes. */
#include "cases.h"

static MPI_Status status;
static int next(void) { return (rank + 1) % ranks; }
static int previous(void) { return (rank + ranks - 1) % ranks; }

typedef int Send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Post(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

CASE(every_mode_and_form, 1, 2, 3) {
    Send *blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    Post *immediate[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    Post *persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    EACH(count, 0, 1, 9, 1000, 16384, 16385, 100000, 300000) EACH(mode, 0, 1, 2, 3) EACH(form, 0, 1, 2) {
        DURING("%d ints, mode %d, form %d", count, mode, form);
        int size = count * sizeof(int) + MPI_BSEND_OVERHEAD, *out = values(rank, count), *in = blank(count + 1, sizeof *in);
        void *attached = malloc(size), *detached;
        MPI_Request receive, send = MPI_REQUEST_NULL;
        MPI_Buffer_attach(attached, size);
        MPI_Irecv(in, count + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);
        MPI_Barrier(WORLD);
        if (form == 0) blocking[mode](out, count, MPI_INT, next(), mode, WORLD);
        if (form == 1) immediate[mode](out, count, MPI_INT, next(), mode, WORLD, &send);
        if (form == 2) persistent[mode](out, count, MPI_INT, next(), mode, WORLD, &send), MPI_Start(&send);
        MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_Wait(&receive, &status);
        EXPECT(send != MPI_REQUEST_NULL, form == 2);
        if (form == 2) MPI_Request_free(&send);
        EXPECT(status.MPI_SOURCE, previous()), EXPECT(status.MPI_TAG, mode), EXPECT(count_of(&status, MPI_INT), count);
        expect_values(in, previous(), count), EXPECT(in[count], UNTOUCHED);
        int detached_size;
        MPI_Buffer_detach(&detached, &detached_size);
        EXPECT(detached == attached, 1), EXPECT(detached_size, size);
        free(out), free(in), free(attached);
    }
}

/* The standard calls this unsafe, but programs do it, and it works on other MPIs. */
CASE(both_send_first, 1, 2, 3) {
    EACH(count, 0, 1, 8, 255, 1024, 2048, 4096, 8191, 16384) for (int round = 0; round < 8; round++) {
        DURING("%d ints, round %d", count, round);
        int *out = values(rank + round, count), *in = blank(count, sizeof *in);
        MPI_Send(out, count, MPI_INT, next(), 0, WORLD);
        memset(out, 0, count * sizeof *out);
        MPI_Recv(in, count, MPI_INT, previous(), 0, WORLD, MPI_STATUS_IGNORE);
        expect_values(in, previous() + round, count);
        free(out), free(in);
    }
}

/* Each rank posts a megabyte or more before it receives any. */
CASE(two_way_stream_into_full_queues, 2) {
    enum { LONGEST = 4096, ROUNDS = 2, COUNT = ROUNDS * (LONGEST + 1) };
    static MPI_Request sends[COUNT];
    char *out = (char *)values(rank, COUNT), *theirs = (char *)values(next(), COUNT), in[LONGEST + 1];
    for (int i = 0; i < COUNT; i++) MPI_Isend(out + i, i % (LONGEST + 1), MPI_BYTE, next(), i, WORLD, sends + i);
    for (int i = 0; i < COUNT; i++) {
        int bytes = i % (LONGEST + 1);
        DURING("message %d", i);
        in[bytes] = UNTOUCHED;
        MPI_Recv(in, sizeof in, MPI_BYTE, next(), MPI_ANY_TAG, WORLD, &status);
        EXPECT(status.MPI_TAG, i), EXPECT(count_of(&status, MPI_BYTE), bytes);
        EXPECT(memcmp(in, theirs + i, bytes), 0), EXPECT(in[bytes], (char)UNTOUCHED);
    }
    MPI_Waitall(COUNT, sends, MPI_STATUSES_IGNORE);
}

CASE(synchronous_send_needs_its_receive, 1, 2) {
    MPI_Request send;
    int done, in;
    MPI_Issend(&rank, 1, MPI_INT, next(), 0, WORLD, &send);
    MPI_Probe(previous(), 0, WORLD, &status);
    MPI_Barrier(WORLD);
    MPI_Test(&send, &done, MPI_STATUS_IGNORE), EXPECT(done, 0);
    MPI_Barrier(WORLD);
    MPI_Recv(&in, 1, MPI_INT, previous(), 0, WORLD, MPI_STATUS_IGNORE), MPI_Wait(&send, MPI_STATUS_IGNORE);
    EXPECT(in, previous());
}

CASE(exchanges, 1, 2, 3) {
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced), MPI_Type_commit(&spaced);
    EACH(count, 0, 3, 5000, 100000, 300000) for (int form = 0; form < (MPI_VERSION >= 4 ? 4 : 2); form++) {
        DURING("%d ints, form %d", count, form);
        int *out = values(rank, 2 * count), *in = values(rank, 2 * count);
        if (form == 0) MPI_Sendrecv(out, count, spaced, next(), 4, in, count, spaced, previous(), 4, WORLD, &status);
        if (form == 1) MPI_Sendrecv_replace(in, count, spaced, next(), 4, previous(), 4, WORLD, &status);
#if MPI_VERSION >= 4
        MPI_Request request;
        if (form == 2) MPI_Isendrecv(out, count, spaced, next(), 4, in, count, spaced, previous(), 4, WORLD, &request);
        if (form == 3) MPI_Isendrecv_replace(in, count, spaced, next(), 4, previous(), 4, WORLD, &request);
        if (form >= 2) MPI_Wait(&request, &status);
#endif
        EXPECT(status.MPI_SOURCE, previous()), EXPECT(status.MPI_TAG, 4), EXPECT(count_of(&status, spaced), count);
        for (int i = 0; i < 2 * count; i++) EXPECT(in[i], value(i % 2 ? rank : previous(), i));
        free(out), free(in);
    }
}

CASE(probes, 1, 2) {
    EACH(count, 1, 3000, 100000, 300000) {
        int *out = values(rank, count + 2), *in = blank(count + 2, sizeof *in), found;
        MPI_Request sends[3], receive;
        MPI_Message first, second;
        MPI_Iprobe(MPI_ANY_SOURCE, 99, WORLD, &found, &status), EXPECT(found, 0);
        MPI_Improbe(MPI_ANY_SOURCE, 99, WORLD, &found, &first, &status), EXPECT(found, 0);
        for (int i = 0; i < 3; i++) MPI_Isend(out, count + i, MPI_INT, next(), 5, WORLD, sends + i);
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status), EXPECT(count_of(&status, MPI_INT), count);
        MPI_Mprobe(previous(), 5, WORLD, &first, &status), EXPECT(count_of(&status, MPI_INT), count);
        do MPI_Improbe(previous(), 5, WORLD, &found, &second, &status); while (!found);
        EXPECT(count_of(&status, MPI_INT), count + 1);
        do MPI_Iprobe(previous(), 5, WORLD, &found, &status); while (!found);
        MPI_Recv(in, count + 2, MPI_INT, previous(), 5, WORLD, &status), EXPECT(count_of(&status, MPI_INT), count + 2);
        memset(in, 0, count * sizeof *in);
        MPI_Imrecv(in, count + 1, MPI_INT, &second, &receive), MPI_Wait(&receive, &status);
        EXPECT(count_of(&status, MPI_INT), count + 1), expect_values(in, previous(), count + 1);
        memset(in, 0, count * sizeof *in);
        MPI_Mrecv(in, count, MPI_INT, &first, &status), expect_values(in, previous(), count);
        EXPECT(first == MPI_MESSAGE_NULL && second == MPI_MESSAGE_NULL, 1);
        MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
        free(out), free(in);
    }
}

CASE(truncation, 1, 2) {
    return_errors();
    EACH(count, 2, 3000, 100000, 300000) {
        int *out = values(rank, count), *in = blank(count, sizeof *in);
        REFUSED(MPI_Sendrecv(out, count, MPI_INT, next(), 8, in, count - 1, MPI_INT, previous(), 8, WORLD, &status), MPI_ERR_TRUNCATE);
        EXPECT(status.MPI_SOURCE, previous()), EXPECT(status.MPI_TAG, 8), EXPECT(in[count - 1], UNTOUCHED);
        free(out), free(in);
    }
}

CASE(bad_arguments, 1) {
    int word = 0;
    MPI_Datatype uncommitted;
    MPI_Type_contiguous(1, MPI_INT, &uncommitted);
    return_errors();
    REFUSED(MPI_Send(&word, 1, MPI_INT, ranks, 0, WORLD), MPI_ERR_RANK);
    REFUSED(MPI_Send(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    REFUSED(MPI_Recv(&word, 1, MPI_INT, -77, 0, WORLD, &status), MPI_ERR_RANK);
    REFUSED(MPI_Send(&word, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    REFUSED(MPI_Probe(0, -77, WORLD, &status), MPI_ERR_TAG);
    REFUSED(MPI_Send(&word, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    REFUSED(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    REFUSED(MPI_Send(&word, 1, uncommitted, 0, 0, WORLD), MPI_ERR_TYPE);
    REFUSED(MPI_Send(&word, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE);
    MUST(MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD, &status));
    REFUSED(MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    REFUSED(MPI_Bsend(&word, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER);
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(MPI_Send(&word, 1, MPI_INT, 4321, 0, WORLD), text, &word);
    EXPECT(strstr(text, "dest is 4321, but MPI_COMM_WORLD has ranks 0 to 0") != NULL, 1);
}

/* Too long to leave before its receive is posted. */
enum { LONG = 300000 };

static void receive_long(MPI_Comm comm, int count) {
    int *in = blank(LONG, sizeof *in);
    for (int i = 0; i < count; i++) MPI_Recv(in, LONG, MPI_INT, previous(), 0, comm, &status), expect_values(in, previous(), LONG);
    free(in);
}

CASE(attached_buffer_fills_and_empties, 1, 2) {
    int size = 2 * (LONG * sizeof(int) + MPI_BSEND_OVERHEAD);
    void *attached = malloc(size);
    return_errors();
    MUST(MPI_Buffer_attach(attached, size));
    REFUSED(MPI_Buffer_attach(attached, size), MPI_ERR_BUFFER);
    int *out = values(rank, LONG);
    for (int i = 0; i < 2; i++) MUST(MPI_Bsend(out, LONG, MPI_INT, next(), 0, WORLD));
    REFUSED(MPI_Bsend(out, LONG, MPI_INT, next(), 0, WORLD), MPI_ERR_BUFFER);
    memset(out, 0, LONG * sizeof *out);
    MPI_Barrier(WORLD);
    receive_long(WORLD, 2);
    MPI_Buffer_detach(&attached, &size);

    /* MPI_Finalize delivers what is still in the buffer. */
    MUST(MPI_Buffer_attach(attached, size));
    if (rank == 0) MUST(MPI_Bsend(values(rank, LONG), LONG, MPI_INT, next(), 0, WORLD));
    if (previous() == 0) receive_long(WORLD, 1);
}

#ifdef MPI_BUFFER_AUTOMATIC
CASE(automatic_buffer_of_a_communicator, 1, 2) {
    MPI_Comm comm;
    MPI_Request flush;
    int *out = values(rank, LONG), done, size;
    void *address;
    return_errors();
    MPI_Comm_dup(WORLD, &comm);
    MUST(MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0));
    REFUSED(MPI_Bsend(out, 1, MPI_INT, next(), 0, WORLD), MPI_ERR_BUFFER);
    for (int i = 0; i < 5; i++) MUST(MPI_Bsend(out, LONG, MPI_INT, next(), 0, comm));
    MPI_Comm_iflush_buffer(comm, &flush);
    MUST(MPI_Bsend(out, LONG, MPI_INT, next(), 0, comm));
    MPI_Test(&flush, &done, MPI_STATUS_IGNORE), EXPECT(done, 0);
    MPI_Barrier(WORLD);
    receive_long(comm, 5);
    MUST(MPI_Wait(&flush, MPI_STATUS_IGNORE));
    receive_long(comm, 1);
    MUST(MPI_Comm_flush_buffer(comm)), MUST(MPI_Buffer_flush());
    MPI_Comm_detach_buffer(comm, &address, &size), EXPECT(address == MPI_BUFFER_AUTOMATIC, 1);
    MPI_Comm_free(&comm);
}
#endif

/* Checks the status, then spoils it for the next call. */
static void expect_from_nobody(const char *call) {
    DURING("%s", call);
    EXPECT(status.MPI_SOURCE, MPI_PROC_NULL);
    EXPECT(status.MPI_TAG, MPI_ANY_TAG);
    EXPECT(count_of(&status, MPI_INT), 0);
    memset(&status, 0x44, sizeof status);
}

static void check_completion(MPI_Request *request, int way, const char *call) {
    int done = 1, index = 0;
    if (way == 0) MPI_Wait(request, &status);
    if (way == 1) MPI_Waitall(1, request, &status);
    if (way == 2) MPI_Waitany(1, request, &index, &status);
    if (way == 3) MPI_Waitsome(1, request, &done, &index, &status);
    if (way == 4) do MPI_Test(request, &done, &status); while (!done);
    if (way == 5) do MPI_Testall(1, request, &done, &status); while (!done);
    if (way == 6) do MPI_Request_get_status(*request, &done, &status); while (!done);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    char name[64];
    snprintf(name, sizeof name, "%s, completed in way %d", call, way);
    expect_from_nobody(name);
    EXPECT(done, 1), EXPECT(index, 0);
}

/* Every receive from MPI_PROC_NULL reports that source, MPI_ANY_TAG and a count of 0. (mpich#6805) */
CASE(proc_null_statuses, 1, 2) {
    int out = 0, in = UNTOUCHED, found = 0;
    MPI_Message message;
    MPI_Request request;
    MPI_Recv(&in, 1, MPI_INT, MPI_PROC_NULL, 7, WORLD, &status), expect_from_nobody("Recv");
    MPI_Sendrecv(&out, 1, MPI_INT, MPI_PROC_NULL, 7, &in, 1, MPI_INT, MPI_PROC_NULL, 7, WORLD, &status);
    expect_from_nobody("Sendrecv");
    MPI_Sendrecv_replace(&in, 1, MPI_INT, MPI_PROC_NULL, 7, MPI_PROC_NULL, 7, WORLD, &status);
    expect_from_nobody("Sendrecv_replace");
    MPI_Probe(MPI_PROC_NULL, 7, WORLD, &status), expect_from_nobody("Probe");
    MPI_Iprobe(MPI_PROC_NULL, 7, WORLD, &found, &status), expect_from_nobody("Iprobe");
    EXPECT(found, 1);
    MPI_Mprobe(MPI_PROC_NULL, 7, WORLD, &message, &status), expect_from_nobody("Mprobe");
    EXPECT(message == MPI_MESSAGE_NO_PROC, 1);
    MPI_Mrecv(&in, 1, MPI_INT, &message, &status), expect_from_nobody("Mrecv");
    for (int way = 0; way < 7; way++) {
        MPI_Irecv(&in, 1, MPI_INT, MPI_PROC_NULL, 7, WORLD, &request), check_completion(&request, way, "Irecv");
        message = MPI_MESSAGE_NO_PROC;
        MPI_Imrecv(&in, 1, MPI_INT, &message, &request), check_completion(&request, way, "Imrecv");
        MPI_Recv_init(&in, 1, MPI_INT, MPI_PROC_NULL, 7, WORLD, &request);
        for (int round = 0; round < 2; round++) MPI_Start(&request), check_completion(&request, way, "Recv_init");
        MPI_Request_free(&request);
    }
    EXPECT(in, UNTOUCHED);
}

#if MPI_VERSION >= 4
/* Rank 0 has a partitioned send open to every other rank at once, all with one tag. (ompi#12969) */
CASE(partitioned_two_peers, 2, 3, 4) {
    EACH(parts, 1, 4) EACH(per_part, 1, 20000) {
        int ints = parts * per_part, open = rank == 0 ? ranks - 1 : 1, *data = blank(open * ints, sizeof *data);
        MPI_Request requests[open];
        for (int i = 0; i < open; i++) {
            if (rank == 0) MPI_Psend_init(data + i * ints, parts, per_part, MPI_INT, i + 1, 5, WORLD, MPI_INFO_NULL, requests + i);
            else MPI_Precv_init(data, parts, per_part, MPI_INT, 0, 5, WORLD, MPI_INFO_NULL, requests);
        }
        for (int round = 0; round < 3; round++) {
            DURING("%d partitions of %d ints, round %d", parts, per_part, round);
            MPI_Startall(open, requests);
            for (int part = parts - 1; part >= 0 && rank == 0; part--) for (int to = 0; to < open; to++) {
                for (int i = to * ints + part * per_part, end = i + per_part; i < end; i++) data[i] = value(round, i);
                MPI_Pready(part, requests[to]);
            }
            for (int i = 0; i < open; i++) MPI_Wait(requests + i, MPI_STATUS_IGNORE);
            for (int i = 0; i < ints && rank > 0; i++) EXPECT(data[i], value(round, (rank - 1) * ints + i));
        }
        for (int i = 0; i < open; i++) MPI_Request_free(requests + i);
        free(data);
    }
}

/* Partitioned requests match in the order of their creation, whatever the order of their starts. */
CASE(partitions_differ_between_the_sides, 1, 2) {
    int *out = values(rank, 24), in[24], arrived;
    MPI_Request requests[4];
    for (int i = 0; i < 2; i++) {
        MPI_Psend_init(out + 12 * i, 4, 3, MPI_INT, next(), 1, WORLD, MPI_INFO_NULL, requests + i);
        MPI_Precv_init(in + 12 * i, 6, 2, MPI_INT, previous(), 1, WORLD, MPI_INFO_NULL, requests + 2 + i);
    }
    return_errors();
    REFUSED(MPI_Pready(0, requests[0]), MPI_ERR_REQUEST);
    for (int round = 0; round < 2; round++) {
        memset(in, 0, sizeof in);
        MPI_Startall(4, requests);
        MPI_Parrived(requests[2], 0, &arrived), EXPECT(arrived, 0);
        MPI_Barrier(WORLD);
        MUST(MPI_Pready_range(0, 3, requests[1])), MUST(MPI_Pready_list(3, (int[]){3, 0, 1}, requests[0]));
        REFUSED(MPI_Pready(4, requests[0]), MPI_ERR_ARG), REFUSED(MPI_Pready(3, requests[0]), MPI_ERR_ARG);
        MUST(MPI_Pready(2, requests[0]));
        do MPI_Parrived(requests[2], 5, &arrived); while (!arrived);
        EXPECT(in[11], value(previous(), 11));
        MUST(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
        expect_values(in, previous(), 24);
    }
    for (int i = 0; i < 4; i++) MPI_Request_free(requests + i);
}
#endif

/* Ranks that exchange mapped memory read each other's buffers, even if one is late. */
CASE(mapped_exchange, 2, 3) {
    enum { MOST = 300000 };
    int *out, *in, next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    MPI_Alloc_mem(MOST * sizeof *out, MPI_INFO_NULL, &out), MPI_Alloc_mem((MOST + 1) * sizeof *in, MPI_INFO_NULL, &in);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    EACH(count, 1100, 16384, 16385, MOST) for (int turn = 0; turn < 12; turn++) {
        DURING("%d ints, turn %d", count, turn);
        int room = turn % 4 == 3 ? count - 7 : count;
        for (int i = 0; i < count; i++) out[i] = value(rank, i + turn);
        memset(in, UNTOUCHED, (count + 1) * sizeof *in);
        MPI_Barrier(WORLD);
        if (turn == 5 && rank == 0) usleep(5000);
        REFUSED(MPI_Sendrecv(out, count, MPI_INT, next, 0, in, room, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE),
                room < count ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        memset(out, 0, count * sizeof *out);
        for (int i = 0; i <= count; i++) EXPECT(in[i], i < room ? value(previous, i + turn) : UNTOUCHED);
    }
    MPI_Free_mem(out), MPI_Free_mem(in);
}

/* Messages from a buffer that is rewritten each time change from direct copies to streams, and now and then back. */
CASE(rewritten_mapped_buffers, 2) {
    enum { MOST = 20000 };
    int *out, *in;
    MPI_Alloc_mem(MOST * sizeof *out, MPI_INFO_NULL, &out), MPI_Alloc_mem(MOST * sizeof *in, MPI_INFO_NULL, &in);
    EACH(count, 2000, MOST) for (int turn = 0; turn < 200; turn++) {
        DURING("%d ints, turn %d", count, turn);
        if (turn % 2 == rank) {
            for (int i = 0; i < count; i++) out[i] = turn + i;
            MPI_Send(out, count, MPI_INT, !rank, 0, WORLD);
        } else {
            MPI_Recv(in, count, MPI_INT, !rank, 0, WORLD, MPI_STATUS_IGNORE);
            for (int i = 0; i < count; i++) EXPECT(in[i], turn + i);
        }
    }
    MPI_Free_mem(out), MPI_Free_mem(in);
}

CASE(long_sends_to_oneself_need_no_receive, 1, 2) {
    EACH(count, 1025, 16385, 50000) {
        int *out = values(rank, count), *in = blank(count, sizeof *in);
        MPI_Send(out, count, MPI_INT, rank, 0, WORLD);
        memset(out, 0, count * sizeof *out);
        MPI_Recv(in, count, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
        expect_values(in, rank, count);
        free(out), free(in);
    }
}

/* It is erroneous, but programs do it. */
CASE(one_buffer_to_oneself, 1) {
    int *data = values(0, 8000);
    MPI_Datatype spaced;
    MPI_Type_vector(4000, 1, 2, MPI_INT, &spaced), MPI_Type_commit(&spaced);
    MPI_Sendrecv(data, 4000, MPI_INT, 0, 0, data, 1, spaced, 0, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 4000; i++) EXPECT(data[2 * i], value(0, i));
    MPI_Type_free(&spaced), free(data);
}
