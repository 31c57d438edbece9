/* What each call of ULFM promises, with the last rank dying at a chosen place. It needs `--with-ft ulfm`, except for
 * the cases whose names begin with `healthy`. */
#include "../mpi/cases.h"
#include <signal.h>
#include <sys/mman.h>
#ifndef MPICH
#include <mpi-ext.h>
#endif

/* Each peer's header lacks some of these. */
int MPIX_Comm_ack_failed(MPI_Comm, int, int *), MPIX_Comm_get_failed(MPI_Comm, MPI_Group *);
int MPIX_Comm_iagree(MPI_Comm, int *, MPI_Request *), MPIX_Comm_ishrink(MPI_Comm, MPI_Comm *, MPI_Request *);
int MPIX_Comm_is_revoked(MPI_Comm, int *);

#define FAILED MPIX_ERR_PROC_FAILED
#define REVOKED MPIX_ERR_REVOKED
#define LAST (ranks - 1)
#define IGNORE MPI_STATUS_IGNORE
enum { LONG = 1 << 19, WORD = 77 };

/* True on the last rank, once every other has got here. Its death could fail a collective that one was still in. */
static int may_die(void) {
    return_errors();
    if (rank != LAST) MUST(MPI_Send(NULL, 0, MPI_INT, LAST, WORD, WORLD));
    for (int other = 0; rank == LAST && other < LAST; other++) MPI_Recv(NULL, 0, MPI_INT, other, WORD, WORLD, IGNORE);
    return rank == LAST;
}

static void lose_last(void) {
    if (may_die()) raise(SIGKILL);
}

static void await_death(void) { REFUSED(MPI_Recv(NULL, 0, MPI_INT, LAST, WORD, WORLD, IGNORE), FAILED); }

static int size_of(MPI_Group group) {
    int size;
    MPI_Group_size(group, &size);
    return size;
}

static void expect_sum(MPI_Comm comm, int members) {
    int sum;
    MUST(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    EXPECT(sum, members * (members - 1) / 2);
}

/* Memory whose second half kills whoever touches it. */
static void *trap(size_t bytes) {
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(mprotect(memory + bytes / 2, bytes / 2, PROT_NONE), 0);
    return memory;
}

CASE(healthy_agreement_and_shrinking, 1, 3) {
    MPI_Comm shrunk, half, inter;
    MPI_Request requests[2];
    int flag = ~(1 << rank), size;
    MPIX_Comm_iagree(WORLD, &flag, requests), MPIX_Comm_ishrink(WORLD, &shrunk, requests + 1);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT(flag, -(1 << ranks));
    expect_sum(shrunk, ranks);
    if (ranks == 1) return;
    MPI_Comm_split(WORLD, rank > 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &inter);
    flag = ~(1 << rank);
    MPIX_Comm_agree(inter, &flag);
    EXPECT(flag, rank == 0 ? ~6 : ~1);
    MPIX_Comm_shrink(inter, &shrunk), MPI_Comm_remote_size(shrunk, &size);
    EXPECT(size, rank == 0 ? 2 : 1);
}

CASE(healthy_revocation, 1, 3) {
    MPI_Request request;
    MPI_Comm shrunk;
    int flag, *attribute;
    return_errors();
#ifndef MPICH
    MPI_Comm_get_attr(WORLD, MPI_FT, &attribute, &flag);
    EXPECT(flag && *attribute == (getenv("RAMPION_FAULT_TOLERANCE") != NULL), 1);
#endif
    for (int call = 0; call < 40; call++) expect_sum(WORLD, ranks);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    MUST(MPIX_Comm_agree(WORLD, &flag));
    MUST(MPIX_Comm_revoke(WORLD)), MPIX_Comm_is_revoked(WORLD, &flag);
    EXPECT(flag, 1);
    REFUSED(MPI_Wait(&request, IGNORE), REVOKED);
    REFUSED(MPI_Barrier(WORLD), REVOKED);
    REFUSED(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD), REVOKED);
    MUST(MPI_Isend(NULL, 0, MPI_INT, 0, 0, WORLD, &request));
    REFUSED(MPI_Wait(&request, IGNORE), REVOKED);
    MUST(MPIX_Comm_shrink(WORLD, &shrunk));
    expect_sum(shrunk, ranks);
}

CASE(revocation_ends_every_wait, 6) {
    MPI_Comm comm;
    MPI_Win win;
    int flag = 1, *data = values(rank, LONG);
    return_errors();
    MPI_Comm_dup(WORLD, &comm), MPI_Barrier(WORLD);
    if (rank == 0) usleep(20000), MPIX_Comm_revoke(comm), MPIX_Comm_revoke(MPI_COMM_SELF);
    if (rank == 1) REFUSED(MPI_Recv(data, 1, MPI_INT, 0, 0, comm, IGNORE), REVOKED);
    if (rank == 2) REFUSED(MPI_Ssend(data, LONG, MPI_INT, 0, 0, comm), REVOKED);
    if (rank == 3) REFUSED(MPI_Probe(MPI_ANY_SOURCE, 0, comm, IGNORE), REVOKED);
    if (rank == 4) REFUSED(MPI_Allreduce(MPI_IN_PLACE, data, LONG, MPI_INT, MPI_BOR, comm), REVOKED);
    if (rank == 5) REFUSED(MPI_Win_create(data, 4, 1, MPI_INFO_NULL, comm, &win), REVOKED);
    MUST(MPIX_Comm_agree(comm, &flag));
    MPIX_Comm_is_revoked(MPI_COMM_SELF, &flag);
    EXPECT(flag, rank == 0);
    REFUSED(MPI_Barrier(MPI_COMM_SELF), rank == 0 ? REVOKED : MPI_SUCCESS);
    REFUSED(MPI_Allreduce(data, &flag, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF), rank == 0 ? REVOKED : MPI_SUCCESS);
    MPI_Comm_free(&comm);
    expect_sum(WORLD, ranks);
}

CASE(messages_to_and_from_the_dead, 3) {
    MPI_Request requests[300], persistent;
    int *data = values(rank, LONG), flag, started = 0;
    return_errors();
    /* The last rank is not there to take these. */
    if (rank == 0) MPI_Isend(data, LONG, MPI_INT, LAST, 1, WORLD, requests + started++);
    if (rank == LAST) MPI_Ssend(data, 5, MPI_INT, 1, 2, WORLD);
    if (rank == 1) MUST(MPI_Recv(data, 5, MPI_INT, LAST, 2, WORLD, IGNORE));
    MPI_Recv_init(data, 1, MPI_INT, LAST, 3, WORLD, &persistent);
    lose_last(), await_death();
    while (started < LENGTH(requests)) MUST(MPI_Isend(data, started, MPI_INT, LAST, 1, WORLD, requests + started)), started++;
    while (started--) REFUSED(MPI_Wait(requests + started, IGNORE), FAILED);
    EACH(count, 0, 5000, LONG) REFUSED(MPI_Send(data, count, MPI_INT, LAST, 0, WORLD), FAILED);
    REFUSED(MPI_Probe(LAST, 0, WORLD, IGNORE), FAILED);
    REFUSED(MPI_Iprobe(LAST, 0, WORLD, &flag, IGNORE), FAILED);
    MUST(MPI_Start(&persistent));
    REFUSED(MPI_Wait(&persistent, IGNORE), FAILED);
    data = values(rank, LONG);
    MUST(MPI_Sendrecv_replace(data, LONG, MPI_INT, !rank, 0, !rank, 0, WORLD, IGNORE));
    expect_values(data, !rank, LONG);
}

CASE(half_a_message_is_no_message, 3) {
    MPI_Datatype spaced;
    int *data = blank(LONG, sizeof *data), flag = 0;
    return_errors();
    MPI_Type_vector(LONG, 1, 2, MPI_INT, &spaced), MPI_Type_commit(&spaced);
    if (rank == LAST) MPI_Send(trap(2 * LONG * sizeof *data), 1, spaced, 0, 0, WORLD);
    if (rank == 0) REFUSED(MPI_Recv(data, LONG, MPI_INT, LAST, 0, WORLD, IGNORE), FAILED);
    REFUSED(MPIX_Comm_agree(WORLD, &flag), FAILED);
}

CASE(half_an_early_message_is_no_message, 2) {
    MPI_Datatype spaced;
    int count = 1 << 14, *data = blank(count, sizeof *data);
    return_errors();
    MPI_Type_vector(count, 1, 2, MPI_INT, &spaced), MPI_Type_commit(&spaced);
    if (rank == LAST) MPI_Send(trap(2 * count * sizeof *data), 1, spaced, 0, 0, WORLD);
    await_death();
    REFUSED(MPI_Recv(data, count, MPI_INT, LAST, 0, WORLD, IGNORE), FAILED);
}

CASE(a_wildcard_waits_on_once_the_failure_is_acknowledged, 3) {
    MPI_Request request;
    MPI_Status status;
    MPI_Group group, everyone;
    int got, flag, count, first = 0;
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    lose_last();
    REFUSED(MPI_Wait(&request, IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    REFUSED(MPI_Test(&request, &flag, IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    EXPECT(flag || request == MPI_REQUEST_NULL, 0);
    REFUSED(MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, IGNORE), FAILED);
    MPIX_Comm_get_failed(WORLD, &group), MPI_Comm_group(WORLD, &everyone);
    MPI_Group_translate_ranks(group, 1, &first, everyone, &got);
    EXPECT(size_of(group), 1), EXPECT(got, LAST);
    MPIX_Comm_ack_failed(WORLD, 0, &count), MPIX_Comm_failure_get_acked(WORLD, &group);
    EXPECT(count + size_of(group), 0);
    /* An agreement fails for all until all have acknowledged. */
    if (rank == 0) MPIX_Comm_ack_failed(WORLD, ranks, &count), EXPECT(count, 1);
    flag = ~(1 << rank);
    REFUSED(MPIX_Comm_agree(WORLD, &flag), FAILED);
    EXPECT(flag, ~3);
    MPIX_Comm_failure_ack(WORLD), MPIX_Comm_failure_get_acked(WORLD, &group);
    EXPECT(size_of(group), 1);
    MUST(MPIX_Comm_agree(WORLD, &flag));
    MUST(MPI_Send(&rank, 1, MPI_INT, !rank, 0, WORLD)), MUST(MPI_Wait(&request, &status));
    EXPECT(got, !rank), EXPECT(status.MPI_SOURCE, !rank), EXPECT(request == MPI_REQUEST_NULL, 1);
}

CASE(collectives_fail_only_where_a_member_has, 4) {
    MPI_Comm others, shrunk;
    MPI_Request requests[2];
    int sum, pending = 0;
    MPI_Comm_split(WORLD, rank == LAST, 0, &others);
    for (int call = 0; call < 40; call++) expect_sum(WORLD, ranks);
#if MPI_VERSION >= 4
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, requests);
    if (rank != LAST) MPI_Start(requests + pending++);
#endif
    if (rank != LAST) MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, requests + pending++);
    lose_last();
    REFUSED(MPI_Barrier(WORLD), FAILED);
    while (pending--) REFUSED(MPI_Wait(requests + pending, IGNORE), FAILED);
    REFUSED(MPI_Comm_split(WORLD, 0, 0, &shrunk), FAILED);
    expect_sum(others, LAST);
    MUST(MPIX_Comm_shrink(WORLD, &shrunk));
    expect_sum(shrunk, LAST);
}

CASE(an_intercommunicator_shrinks_on_both_sides, 4) {
    MPI_Comm half, inter, shrunk;
    int flag = ~(1 << rank), size;
    MPI_Comm_split(WORLD, rank / 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &inter);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    lose_last();
    REFUSED(MPIX_Comm_agree(inter, &flag), FAILED);
    EXPECT(flag, rank < 2 ? ~4 : ~3);
    MUST(MPIX_Comm_shrink(inter, &shrunk)), MUST(MPI_Barrier(shrunk));
    MPI_Comm_remote_size(shrunk, &size);
    EXPECT(size, rank < 2 ? 1 : 2);
}

static MPI_Win window(void) {
    MPI_Win win;
    void *memory;
    return_errors();
    MPI_Win_allocate(LONG * sizeof(int), 1, MPI_INFO_NULL, WORLD, &memory, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    return win;
}

/* The error comes from whichever call is the first to wait. */
static int add_under_lock(int kind, const int *data, MPI_Win win) {
    int code = MPI_Win_lock(kind, 0, 0, win);
    code = code ? code : MPI_Accumulate(data, LONG, MPI_INT, 0, 0, LONG, MPI_INT, MPI_BOR, win);
    return code ? code : MPI_Win_unlock(0, win);
}

static void expect_freed(MPI_Win win) {
    REFUSED(MPI_Win_free(&win), FAILED);
    EXPECT(win == MPI_WIN_NULL, 1);
}

CASE(the_dead_rank_holds_a_lock, 3) {
    MPI_Win win = window();
    int got;
    if (rank == LAST) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win), MPI_Get(&got, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_Win_flush(0, win);
        for (int other = 0; other < LAST; other++) MPI_Ssend(NULL, 0, MPI_INT, other, 0, WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, LAST, 0, WORLD, IGNORE);
    }
    lose_last();
    REFUSED(add_under_lock(MPI_LOCK_EXCLUSIVE, values(rank, LONG), win), FAILED);
    expect_freed(win);
}

CASE(the_dead_rank_is_halfway_through_an_accumulate, 3) {
    MPI_Win win = window();
    MPI_Datatype spaced;
    int code, *data = values(rank, LONG);
    if (may_die()) {
        /* Sent, it must be packed by the rank, since the kernel would only refuse. */
        int is_sent = getenv("RAMPION_TRANSPORT") != NULL;
        MPI_Type_vector(LONG, 1, 1 + is_sent, MPI_INT, &spaced), MPI_Type_commit(&spaced);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Accumulate(trap((1 + is_sent) * LONG * sizeof(int)), 1, spaced, 0, 0, LONG, MPI_INT, MPI_BOR, win);
    }
    while (!(code = add_under_lock(MPI_LOCK_SHARED, data, win))) continue;
    REFUSED(code, FAILED);
    expect_freed(win);
}

CASE(active_epochs_end, 3) {
    MPI_Win fenced = window(), posted = window();
    MPI_Group everyone, last;
    MPI_Comm_group(WORLD, &everyone), MPI_Group_incl(everyone, 1, &(int){LAST}, &last);
    lose_last();
    if (rank == 0) MUST(MPI_Win_post(last, 0, posted)), REFUSED(MPI_Win_wait(posted), FAILED);
    if (rank == 1) REFUSED(MPI_Win_start(last, 0, posted), FAILED);
    REFUSED(MPI_Win_fence(0, fenced), FAILED);
    expect_freed(fenced), expect_freed(posted);
}

CASE(files_fail_and_close, 3) {
    MPI_File file;
    MPI_Comm shrunk;
    MPI_Offset position;
    MUST(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    MUST(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    lose_last();
    REFUSED(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE), FAILED);
    REFUSED(MPI_File_close(&file), FAILED);
    MPIX_Comm_shrink(WORLD, &shrunk);
    MUST(MPI_File_open(shrunk, "data", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    MUST(MPI_File_get_size(file, &position)), MUST(MPI_File_close(&file));
    EXPECT(position, ranks * sizeof rank);
}

CASE(survivors_spawn_a_replacement, 3) {
    MPI_Comm parents, shrunk, merged;
    lose_last(), await_death();
    MPIX_Comm_shrink(WORLD, &shrunk);
    MUST(MPI_Comm_spawn(arguments[0], (char *[]){"replacement", "1", NULL}, 1, MPI_INFO_NULL, 0, shrunk, &parents,
                        MPI_ERRCODES_IGNORE));
    MUST(MPI_Intercomm_merge(parents, 0, &merged));
    expect_sum(merged, ranks);
}

/* With no count of ranks, it runs only when it is asked for. */
CASE(replacement) {
    MPI_Comm parents, merged;
    MPI_Comm_get_parent(&parents), MPI_Intercomm_merge(parents, 1, &merged);
    MPI_Comm_rank(merged, &rank);
    expect_sum(merged, rank + 1);
}

CASE(a_fatal_error) {
    if (rank == LAST) raise(SIGKILL);
    MPI_Barrier(WORLD);
}

CASE(everyone_dies) { raise(SIGKILL); }
