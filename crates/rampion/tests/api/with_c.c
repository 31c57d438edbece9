/* The C library of with_c.rs. */
#include <mpi.h>

/* Sends ten times its rank to the right, and gives what came from the left. */
int pass_right(MPI_Comm comm) {
    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int value = 10 * rank;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + 1) % size, 0, (rank + size - 1) % size, 0, comm, MPI_STATUS_IGNORE);
    return value;
}

static MPI_Comm reversed(MPI_Comm comm) {
    int rank;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_split(comm, 0, -rank, &comm);
    return comm;
}

/* Lends a communicator to `borrower`, and then uses and frees it. */
int lend(int (*borrower)(MPI_Comm)) {
    MPI_Comm comm = reversed(MPI_COMM_WORLD);
    int value = borrower(comm);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, comm);
    MPI_Comm_free(&comm);
    return value;
}

static int frees;

static int count_free(MPI_Comm comm, int key, void *value, void *state) {
    frees++;
    return MPI_SUCCESS;
}

MPI_Comm give(void) {
    int key;
    MPI_Comm comm = reversed(MPI_COMM_WORLD);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_free, &key, 0);
    MPI_Comm_set_attr(comm, key, 0);
    return comm;
}

int given_and_freed(void) { return frees; }

MPI_Comm bridge(void) {
    int rank;
    MPI_Comm half, both;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank == 0, 0, &both);
    return both;
}

MPI_Group all_but_first(MPI_Group group) {
    MPI_Group_excl(group, 1, (int[]){0}, &group);
    return group;
}

int misbehave(MPI_Comm comm) { return MPI_Send(0, 0, MPI_INT, 99, 0, comm); }
