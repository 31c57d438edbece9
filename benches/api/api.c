/* The cases of src/main.rs, through the C interface. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { TRIALS = 15 };

static int rank, other, count, effort;
static double *data, *room;

static void round_trip(void) {
    if (rank % 2 == 0) MPI_Send(data, count, MPI_DOUBLE, other, 0, MPI_COMM_WORLD);
    MPI_Recv(room, count, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank % 2 == 1) MPI_Send(data, count, MPI_DOUBLE, other, 0, MPI_COMM_WORLD);
}

static void exchange(void) {
    MPI_Request requests[2];
    MPI_Irecv(room, count, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(data, count, MPI_DOUBLE, other, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void allreduce(void) { MPI_Allreduce(data, room, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); }

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Prints the median time of a call. */
static inline void time_calls(const char *name, void (*call)(void)) {
    int bytes = 8 * count, calls = effort / (bytes + 2000) + 1;
    double trials[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int done = 0; done < calls; done++) call();
        trials[trial] = (MPI_Wtime() - start) / calls;
    }
    qsort(trials, TRIALS, sizeof *trials, ascending);
    if (rank == 0) printf("%s/%d %.1f\n", name, bytes, trials[TRIALS / 2] * 1e9);
}

/* The argument is about how many bytes a trial moves. */
int main(int argc, char **argv) {
    static const int counts[] = {1, 128, 8192, 524288};
    if (argc != 2) return 2;
    effort = atoi(argv[1]);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    other = rank ^ 1;
    for (size_t size = 0; size < sizeof counts / sizeof *counts; size++) {
        count = counts[size];
        data = malloc(count * sizeof *data);
        room = malloc(count * sizeof *room);
        if (!data || !room) MPI_Abort(MPI_COMM_WORLD, 1);
        for (int index = 0; index < count; index++) data[index] = 1, room[index] = 2;
        time_calls("round-trip", round_trip);
        time_calls("exchange", exchange);
        time_calls("allreduce", allreduce);
        free(data);
        free(room);
    }
    return MPI_Finalize();
}
