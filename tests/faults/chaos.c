/* Works at checked messages, collectives and windows while chaos.py has something killed.
 *
 *     chaos LOCK_FILE SURVIVORS FIRST_ROUND [RANK:VICTIM:MOMENT:MICROSECONDS]...
 *
 * That rank kills itself or its agent so long after a moment: start, init or finalize. With fault tolerance on, the
 * job shrinks until there are SURVIVORS, which then print the sum of their ranks. Otherwise it works until it is ended.
 */
#include <mpi.h>
#include <mpi-ext.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
/* A step returns whether it worked. A call may fail only by a fault, and one that succeeds must be right. */
#define TRY(call) do { if (!worked(call)) return 0; } while (0)
#define CHECK(condition) do { if (!(condition)) wrong(#condition, __LINE__); } while (0)

enum { MOST = 1 << 16, STEPS = 20, ALL_WORKED = 1 << 30 };
static MPI_Comm comm;
static int world_rank, rank, size, serial, is_tolerant;
static int given[MOST], got[MOST], *mapped;

static void wrong(const char *what, int line) {
    fprintf(stderr, "wrong: rank %d, line %d: %s\n", world_rank, line, what);
    MPI_Abort(MPI_COMM_WORLD, 3);
}

static int worked(int code) {
    MPI_Error_class(code, &code);
    CHECK(code == MPI_SUCCESS || code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED);
    return code == MPI_SUCCESS;
}

static struct { pid_t victim; unsigned delay; } order;

static void *strike(void *unused) {
    usleep(order.delay);
    kill(order.victim, SIGKILL);
    return unused;
}

static void reach(const char *now, char **orders) {
    for (; *orders; orders++) {
        char victim[16], moment[16];
        int killer;
        unsigned delay;
        CHECK(sscanf(*orders, "%d:%15[a-z]:%15[a-z]:%u", &killer, victim, moment, &delay) == 4);
        if (killer != world_rank || strcmp(moment, now)) continue;
        order.victim = strcmp(victim, "agent") ? getpid() : getppid(), order.delay = delay;
        CHECK(!pthread_create(&(pthread_t){0}, NULL, strike, NULL));
    }
}

static int value(int from, int index) { return (from + 1) * 1000 + (serial + index) % 997; }

static int *filled(int *data, int count) {
    for (int index = 0; index < count; index++) data[index] = value(rank, index);
    return data;
}

static int is_from(int from, const int *data, int count) {
    while (count-- > 0)
        if (data[count] != value(from, count)) return 0;
    return 1;
}

static int pass_on(int *data, int count) {
    int before = (rank + size - 1) % size;
    TRY(MPI_Sendrecv(filled(data, count), count, MPI_INT, (rank + 1) % size, 0, got, count, MPI_INT, before, 0, comm,
                     MPI_STATUS_IGNORE));
    CHECK(is_from(before, got, count));
    return 1;
}

static int short_messages(void) {
    for (int count = 0; count < 20; count++)
        if (!pass_on(given, count)) return 0;
    return 1;
}

static int pooled_message(void) { return pass_on(given, 12000); }
static int long_message(void) { return pass_on(given, MOST); }
static int mapped_messages(void) { return pass_on(mapped, 4000) && pass_on(mapped, MOST); }

static int wildcards(void) {
    MPI_Status status;
    if (rank != serial % size) return worked(MPI_Ssend(filled(given, 3000), 3000, MPI_INT, serial % size, serial, comm));
    for (int others = 1; others < size; others++) {
        TRY(MPI_Recv(got, 3000, MPI_INT, MPI_ANY_SOURCE, serial, comm, &status));
        CHECK(is_from(status.MPI_SOURCE, got, 3000));
    }
    return 1;
}

static int reductions(void) {
    for (int count = 1; count <= MOST / 2; count *= 32) {
        TRY(MPI_Allreduce(filled(given, count), got, count, MPI_INT, MPI_SUM, comm));
        for (int index = 0; index < count; index++) CHECK(got[index] == size * value(0, index) + 500 * size * (size - 1));
    }
    return worked(MPI_Barrier(comm));
}

static int broadcast(void) {
    MPI_Request request;
    MPI_Ibcast(filled(given, MOST / 2), MOST / 2, MPI_INT, serial % size, comm, &request);
    TRY(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK(is_from(serial % size, given, MOST / 2));
    TRY(MPI_Allgather(filled(given, 100), 100, MPI_INT, got, 100, MPI_INT, comm));
    for (int from = 0; from < size; from++) CHECK(is_from(from, got + 100 * from, 100));
    return 1;
}

/* Each rank adds one to all of rank 0's memory twice: under an exclusive lock, and under a shared one. */
static int epochs(MPI_Win win, int *memory, int count) {
    memset(memory, 0, count * sizeof *memory);
    for (int index = 0; index < count; index++) given[index] = 1;
    TRY(MPI_Win_fence(0, win));
    TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    for (int turn = 0; turn < 2; turn++) {
        TRY(MPI_Win_lock(turn ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, 0, 0, win));
        TRY(MPI_Accumulate(given, count, MPI_INT, 0, 0, count, MPI_INT, MPI_SUM, win));
        TRY(MPI_Win_unlock(0, win));
    }
    TRY(MPI_Win_fence(0, win));
    TRY(MPI_Win_fence(0, win));
    TRY(MPI_Get(got, count, MPI_INT, 0, 0, count, MPI_INT, win));
    TRY(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
    for (int index = 0; index < count; index++) CHECK(got[index] == 2 * size);
    return 1;
}

static int window(void) {
    static int own[MOST / 2];
    int *memory = own;
    MPI_Win win;
    TRY(serial % 2 ? MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, comm, &win)
                   : MPI_Win_allocate(sizeof own, 1, MPI_INFO_NULL, comm, &memory, &win));
    if (is_tolerant) MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    int has_worked = epochs(win, memory, LENGTH(own));
    has_worked &= worked(MPI_Win_free(&win));
    CHECK(win == MPI_WIN_NULL);
    return has_worked;
}

static int work(int round, int *sum) {
    static int (*const steps[])(void) = {short_messages, pooled_message, long_message, mapped_messages,
                                         wildcards,      reductions,     broadcast,    window};
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size);
    for (int step = 0; step < STEPS; step++) {
        serial = (round * STEPS + step) % 30000;
        if (!steps[serial * 2654435761u >> 29]()) return 0;
    }
    return worked(MPI_Allreduce(&world_rank, sum, 1, MPI_INT, MPI_SUM, comm));
}

int main(int argc, char **argv) {
    CHECK(argc >= 4);
    int survivors = atoi(argv[2]), sum, *attribute, found;
    /* The lock shows that some process of this job is left. The file is gone if the launcher has been for long. */
    if (flock(open(argv[1], O_RDONLY), LOCK_SH)) return 4;
    world_rank = atoi(getenv("PMI_RANK"));
    reach("start", argv + 4);
    MPI_Init(NULL, NULL);
    reach("init", argv + 4);
    if (world_rank == 0) puts("working"), fflush(stdout);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_FT, &attribute, &found);
    is_tolerant = found && *attribute;
    if (is_tolerant) MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Alloc_mem(sizeof given, MPI_INFO_NULL, &mapped);

    /* All survivors must tell the same story of every agreement. */
    unsigned story = 0;
    comm = MPI_COMM_WORLD;
    for (int round = atoi(argv[3]);; round++) {
        int flag = ~(1 << world_rank);
        if (!work(round, &sum)) MPIX_Comm_revoke(comm), flag &= ~ALL_WORKED;
        int is_whole = worked(MPIX_Comm_agree(comm, &flag));
        CHECK(!(flag & 1 << world_rank));
        story = (story * 31 + flag) * 2 + is_whole;
        if (is_whole && flag & ALL_WORKED) {
            if (size == survivors) break;
            continue;
        }
        MPI_Comm old = comm;
        CHECK(MPIX_Comm_shrink(old, &comm) == MPI_SUCCESS);
        if (old != MPI_COMM_WORLD) MPI_Comm_free(&old);
    }
    printf("rank %d: sum %d, story %x\n", world_rank, sum, story), fflush(stdout);
    reach("finalize", argv + 4);
    CHECK(MPI_Finalize() == MPI_SUCCESS);
    return 0;
}
