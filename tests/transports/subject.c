/* The program that tests/scripts/transports and transports-across-hosts run. */
#include "../mpi/cases.h"
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void touch(const char *name) { close(open(name, O_CREAT | O_WRONLY, 0600)); }

/* Waits outside MPI. */
static void await(const char *name) {
    while (access(name, F_OK)) usleep(1000);
}

/* Each rank sends a million bytes to the next, in messages too short to be copied directly. */
CASE(ring, 2) {
    int *out = values(rank, 1000), *in = blank(1000, sizeof *in), previous = (rank + ranks - 1) % ranks;
    for (int i = 0; i < 250; i++) {
        MPI_Sendrecv(out, 1000, MPI_INT, (rank + 1) % ranks, 0, in, 1000, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        EXPECT(in[4 * i], value(previous, 4 * i));
    }
}

/* Every pair connects from both ends at once. */
CASE(everyone, 2) {
    EACH(count, 1, 3000, 100000) {
        int *out = values(rank, count), *in = blank((size_t)ranks * count, sizeof *in);
        MPI_Request *requests = blank(2 * ranks, sizeof *requests);
        for (int peer = 0; peer < ranks; peer++) {
            MPI_Isend(out, count, MPI_INT, peer, 0, WORLD, requests + 2 * peer);
            MPI_Irecv(in + peer * count, count, MPI_INT, peer, 0, WORLD, requests + 2 * peer + 1);
        }
        MPI_Waitall(2 * ranks, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < ranks * count; i++) EXPECT(in[i], value(i / count, i % count));
    }
}

/* Neither rank calls MPI again until the data is there. */
CASE(computing, 2) {
    enum { LONG = 8 << 20, BURST = 40 };
    int *data = rank == 0 ? values(0, LONG) : blank(LONG, sizeof *data);
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(data, LONG, MPI_INT, 1, 0, WORLD, &request);
        await("long");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < BURST; i++) MPI_Send(&i, 1, MPI_INT, 1, 0, WORLD);
        await("burst");
    } else {
        MPI_Irecv(data, LONG, MPI_INT, 0, 0, WORLD, &request);
        while (((volatile int *)data)[LONG - 1] == UNTOUCHED) usleep(1000);
        touch("long");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < LONG; i++) EXPECT(data[i], value(0, i));
        for (int i = 0, got; i < BURST; i++) MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE), EXPECT(got, i);
        touch("burst");
    }
}

/* The ranks wait in MPI, connected or not, until the file "go" appears. */
CASE(hold, 2) {
    MPI_Barrier(WORLD);
    if (rank == 0) touch("ready"), await("go");
    MPI_Barrier(WORLD);
    everyone();
}

/* The program takes every descriptor below the soft limit, which only sometimes can be raised. */
static void exhaust(rlim_t hard) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, hard});
    while (dup(2) >= 0) {}
    if (rank == 1) mkdir("full", 0700);
    await("full");
    ring();
}

CASE(soft_limit, 2) { exhaust(256); }
CASE(hard_limit, 2) { exhaust(64); }
