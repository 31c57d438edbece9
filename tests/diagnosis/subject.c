/* Programs that hang, that only seem to, and that mismatch their collectives: subject ACT. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
enum { LONG = 1 << 20 };

static int rank, ranks, left, right, in[LONG], out[LONG];
static sem_t never;

static void take(int from) { MPI_Recv(in, 1, MPI_INT, from, 0, WORLD, IGNORE); }
static void give(int to) { MPI_Send(out, 1, MPI_INT, to, 0, WORLD); }
static void relay(void) { take(left), give(right); }
static void await_go(void) { while (access("go", F_OK)) usleep(50000); }

static pthread_t thread(void *(*body)(void *)) {
    pthread_t id;
    pthread_create(&id, NULL, body, NULL);
    return id;
}

/* ---- Deadlocks ---- */

static void ring(void) { relay(); }

static void tags(void) {
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 7, WORLD);
    if (rank == 1) MPI_Probe(0, 8, WORLD, IGNORE);
}

static void sends(void) {
    MPI_Comm halo;
    MPI_Comm_split(WORLD, 0, -rank, &halo);
    MPI_Comm_set_name(halo, "halo");
    MPI_Send(out, LONG, MPI_INT, rank, 3, halo);
}

static void *idle(void *unused) { return sem_wait(&never), unused; }
static void *relaying(void *unused) { return relay(), unused; }
static void threads(void) { thread(idle), pthread_join(thread(relaying), NULL); }

/* By now the ranks meet in shared memory, and no receive is posted. */
static void absent(void) {
    for (int i = 0; i < 40; i++) MPI_Barrier(WORLD);
    if (rank == 1) take(MPI_ANY_SOURCE);
    MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, WORLD);
}

static void listeners(void) { MPI_Bcast(in, 1, MPI_INT, 1 - rank, WORLD); }

/* ---- Waits that end once the file "go" exists ---- */

static void slow(void) { if (rank == 0) await_go(), give(right), take(left); else relay(); }

static void *late(void *unused) { return await_go(), give(right), unused; }
static void late_thread(void) { if (rank == 0) thread(late), take(left); else relay(); }

static void on_signal(int signal) { (void)signal, sem_post(&never); }
static void *signalled(void *unused) { while (sem_wait(&never)) {} return give(right), unused; }
static void late_signal(void) {
    pid_t parent = getpid();
    if (rank > 0) return relay();
    signal(SIGUSR1, on_signal);
    if (fork() == 0) await_go(), kill(parent, SIGUSR1), _exit(0);
    thread(signalled), take(left);
}

/* The thread is inside MPI, and the kernel holds it there until the pipe has a writer. */
static void *opening(void *unused) {
    MPI_File file;
    if (!MPI_File_open(MPI_COMM_SELF, "pipe", MPI_MODE_RDONLY, MPI_INFO_NULL, &file)) MPI_File_close(&file);
    return give(right), unused;
}
static void slow_file(void) {
    if (rank > 0) return relay();
    mkfifo("pipe", 0600);
    if (fork() == 0) await_go(), fclose(fopen("pipe", "w")), _exit(0);
    thread(opening), take(left);
}

static void server(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port), printf("%s\n", port), fflush(stdout);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &client);
    MPI_Comm_disconnect(&client);
}

static void client(void) {
    MPI_Comm server;
    MPI_Comm_connect(getenv("PORT"), MPI_INFO_NULL, 0, WORLD, &server);
    MPI_Comm_disconnect(&server);
}

/* Rank 1 waits, and is stopped before its message comes. Rank 0 then waits for the answer. */
static void stopped(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (rank == 1) return relay();
    sleep(2), kill(pid, SIGSTOP), usleep(200000);
    if (fork() == 0) await_go(), kill(pid, SIGCONT), _exit(0);
    give(right), take(left);
}

/* The test holds up the network after "linked" appears, and says so with "send". */
static void delayed(void) {
    MPI_Barrier(WORLD);
    if (rank == 1) return relay();
    fclose(fopen("linked", "w"));
    while (access("send", F_OK)) usleep(50000);
    give(right), take(left);
}

/* ---- Collectives that differ. With WARM set, they run in shared memory. ---- */

static void calls(void) { rank ? MPI_Barrier(WORLD) : MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD); }
static void operations(void) { MPI_Allreduce(out, in, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD); }
static void roots(void) { MPI_Bcast(out, 1, MPI_INT, rank, WORLD); }
static void roots_then_barrier(void) { roots(), MPI_Barrier(WORLD); }
static void sizes(void) { MPI_Bcast(out, 1 + rank, MPI_INT, 0, WORLD); }
static void extra(void) { if (rank == 0) MPI_Barrier(WORLD); }

static void freed(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, "solver");
    MPI_Allreduce(out, in, LONG, MPI_INT, rank ? MPI_MAX : MPI_SUM, comm);
    MPI_Comm_free(&comm);
}

static void add(void *from, void *to, int *count, MPI_Datatype *type) { (void)from, (void)to, (void)count, (void)type; }
static void add_too(void *from, void *to, int *count, MPI_Datatype *type) { add(from, to, count, type); }

/* All that may differ does. It needs four ranks. */
static void lawful(void) {
    int counts[] = {0, 1, 2, 3}, places[] = {0, 4, 8, 12}, own[] = {rank, rank, rank, rank};
    MPI_Datatype pair;
    MPI_Comm half, across;
    MPI_Op op;
    MPI_Type_contiguous(2, MPI_INT, &pair), MPI_Type_commit(&pair);
    MPI_Op_create(rank ? add : add_too, 1, &op);
    MPI_Comm_split(WORLD, rank / 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 0, &across);
    int root = rank == 1 ? MPI_ROOT : rank == 0 ? MPI_PROC_NULL : 1;
    for (int i = 0; i < 20; i++) {
        MPI_Bcast(out, rank ? 2 : 1, rank ? MPI_INT : pair, 0, WORLD);
        MPI_Gatherv(out, rank, MPI_INT, in, counts, places, MPI_INT, 2, WORLD);
        MPI_Alltoallv(out, counts, places, MPI_INT, in, own, places, MPI_INT, WORLD);
        MPI_Reduce(rank ? out : MPI_IN_PLACE, rank ? NULL : in, 2, MPI_INT, op, 0, WORLD);
        MPI_Exscan(out, rank ? in : NULL, 2, MPI_INT, MPI_SUM, WORLD);
        MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, root, across);
        MPI_Bcast(out, 1, MPI_INT, root, across);
        MPI_Barrier(across);
        if (rank < 2) MPI_Barrier(half);
    }
    MPI_Comm_free(&across), MPI_Type_free(&pair), MPI_Op_free(&op);
    if (rank % 2) MPI_Comm_free(&half);
}

/* ---- Other mistakes, and work for a memory checker ---- */

static void bad_rank(void) { if (rank == 0) give(9); else take(0); }
static void too_long(void) { if (rank == 0) MPI_Send(out, 2, MPI_INT, 1, 0, WORLD); else take(0); }
static void early_exit(void) { if (rank == 1) exit(3); else take(1); }
static void aborted(void) { if (rank == 1) MPI_Abort(WORLD, 4); else take(1); }
static void crash(void) { if (rank == 1) raise(SIGKILL); else take(1); }
static void late_call(void) { MPI_Finalize(), give(0); }
static void bad_count(void) { MPI_Send(out, -1, MPI_INT, 0, 0, WORLD); }
static void null_comm(void) { MPI_Barrier(MPI_COMM_NULL); }
static void bad_operation(void) { MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_BAND, WORLD); }
static void no_buffer(void) { MPI_Bsend(out, 1, MPI_INT, 0, 0, WORLD); }
static void no_topology(void) { MPI_Cart_shift(WORLD, 0, 1, &left, &right); }

static void uncommitted(void) {
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Send(out, 1, pair, 0, 0, WORLD);
}

static void put(int is_fenced) {
    MPI_Win win;
    MPI_Win_create(in, 16, 4, MPI_INFO_NULL, WORLD, &win);
    if (is_fenced) MPI_Win_fence(0, win);
    MPI_Put(out, 2, MPI_INT, 0, 3 * is_fenced, 2, MPI_INT, win);
}
static void no_epoch(void) { put(0); }
static void past_window(void) { put(1); }

static void no_file(void) {
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "absent.dat", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
}

/* Every byte that is received into fresh memory decides a branch. */
static void fresh_memory(void) {
    for (size_t count = 1; count <= LONG; count *= 8) {
        int *mine = malloc(count * sizeof *mine), *theirs = malloc(count * sizeof *mine), *sum = malloc(count * sizeof *sum);
        for (size_t i = 0; i < count; i++) mine[i] = rank;
        if (rank == 0) MPI_Send(mine, count, MPI_INT, right, 0, WORLD);
        MPI_Recv(theirs, count, MPI_INT, left, 0, WORLD, IGNORE);
        if (rank != 0) MPI_Send(mine, count, MPI_INT, right, 0, WORLD);
        for (int i = 0; i < (count == 8 ? 20 : 1); i++) MPI_Allreduce(mine, sum, count, MPI_INT, MPI_SUM, WORLD);
        for (size_t i = 0; i < count; i++)
            if (theirs[i] != left || sum[i] != ranks * (ranks - 1) / 2) MPI_Abort(WORLD, 9);
        if (MPI_Wtime() < 0) MPI_Abort(WORLD, 9);
        free(mine), free(theirs), free(sum);
    }
}

static void overrun(void) {
    volatile char *bytes = malloc(8);
    bytes[7 + ranks] = 1;
}

#define ACT(name) {#name, name}
static const struct { const char *name; void (*run)(void); } acts[] = {
    ACT(ring), ACT(tags), ACT(sends), ACT(threads), ACT(absent), ACT(listeners),
    ACT(slow), ACT(late_thread), ACT(late_signal), ACT(slow_file), ACT(server), ACT(client), ACT(stopped), ACT(delayed),
    ACT(calls), ACT(operations), ACT(roots), ACT(roots_then_barrier), ACT(sizes), ACT(extra), ACT(freed), ACT(lawful),
    ACT(bad_rank), ACT(too_long), ACT(early_exit), ACT(aborted), ACT(fresh_memory), ACT(overrun),
    ACT(crash), ACT(late_call), ACT(bad_count), ACT(null_comm), ACT(bad_operation), ACT(no_buffer), ACT(no_topology),
    ACT(uncommitted), ACT(no_epoch), ACT(past_window), ACT(no_file),
};

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    sem_init(&never, 0, 0);
    for (int i = 0; getenv("WARM") && i < 40; i++) MPI_Barrier(WORLD);
    for (size_t i = 0; i < sizeof acts / sizeof *acts; i++)
        if (!strcmp(argv[1], acts[i].name)) return acts[i].run(), MPI_Finalize();
    return 2;
}
