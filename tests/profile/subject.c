/* Programs whose profiles are known beforehand: subject ACT. */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, ranks, left, right;
static char in[1 << 20], out[1 << 20];

static void shift(int bytes, int tag, MPI_Comm comm) {
    MPI_Sendrecv(out, bytes, MPI_BYTE, right, tag, in, bytes, MPI_BYTE, left, tag, comm, IGNORE);
}

/* Each rank sends 4 MiB in 1,030 messages by every protocol, and puts 1 KiB in 128 pieces. Rank 1 then dawdles. */
static void known(void) {
    MPI_Comm ring;
    MPI_Win win;
    char *base;
    MPI_Comm_dup(WORLD, &ring);
    MPI_Comm_set_name(ring, "<script>alert(\"&\")</script>");
    for (int i = 0; i < 1024; i++) shift(i % 2 ? 8 : 2040, 0, ring);
    for (int i = 0; i < 4; i++) shift(1 << 18, 0, ring);
    for (int i = 0; i < 2; i++) shift(1 << 20, 0, WORLD);
    MPI_Win_allocate(1024, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < 128; i++) MPI_Put(out, 8, MPI_BYTE, left, 8 * i, 8, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    for (int i = 0; i < 40; i++) MPI_Barrier(WORLD);
    MPI_Alltoall(out, 4096, MPI_BYTE, in, 4096, MPI_BYTE, WORLD);
    if (rank == 1) sleep(1);
    MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Comm_free(&ring);
}

static void *shifting(void *tag) {
    for (int i = 0; i < 50; i++) shift(8, (int)(long)tag, MPI_COMM_WORLD);
    return NULL;
}

/* A call from a callback is part of the call that ran it. */
static void nosy(void *from, void *to, int *count, MPI_Datatype *type) { (void)from, (void)to, MPI_Type_size(*type, count); }

static void threads(void) {
    pthread_t ids[3];
    MPI_Op op;
    for (long i = 0; i < 3; i++) pthread_create(&ids[i], NULL, shifting, (void *)i);
    for (int i = 0; i < 3; i++) pthread_join(ids[i], NULL);
    MPI_Op_create(nosy, 1, &op);
    MPI_Allreduce(out, in, 1, MPI_INT, op, WORLD);
}

/* More calls than a timeline has room for. */
static void many(void) { for (int i = 0; i < 140000; i++) MPI_Comm_rank(WORLD, &rank); }

static void stuck(void) { shift(1024, 0, WORLD), MPI_Recv(in, 1, MPI_BYTE, left, 0, WORLD, IGNORE); }

static void killed(void) {
    shift(1024, 0, WORLD), MPI_Barrier(WORLD);
    if (rank == 1) raise(SIGKILL);
    MPI_Recv(in, 1, MPI_BYTE, 1, 0, WORLD, IGNORE);
}

static void stubborn(void) {
    signal(SIGTERM, SIG_IGN), shift(1024, 0, WORLD), MPI_Barrier(WORLD);
    fclose(fopen("ready", "w"));
    pause();
}

#define ACT(name) {#name, name}
static const struct { const char *name; void (*run)(void); } acts[] = {
    ACT(known), ACT(threads), ACT(many), ACT(stuck), ACT(killed), ACT(stubborn),
};

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &ranks);
    left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    for (size_t i = 0; i < sizeof acts / sizeof *acts; i++)
        if (!strcmp(argv[1], acts[i].name)) return acts[i].run(), MPI_Finalize();
    return 2;
}
