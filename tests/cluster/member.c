/* A rank for the tests of other launchers. Its argument says how the last rank misbehaves.
 *
 * With none, rank 0 prints each rank's host, how many ranks share memory with it, and its program's number.
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORD = 64, MOST_RANKS = 64, LONG_MESSAGE = 1 << 18 };

static void describe(int rank, int size) {
    static char words[MOST_RANKS][WORD];
    char word[WORD], host[MPI_MAX_PROCESSOR_NAME];
    int length, neighbours, *program, found;
    MPI_Comm shared;
    MPI_Get_processor_name(host, &length);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_size(shared, &neighbours);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &found);
    snprintf(word, WORD, "%.32s/%d/%d", host, neighbours, found ? *program : -1);
    MPI_Gather(word, WORD, MPI_CHAR, words, WORD, MPI_CHAR, 0, MPI_COMM_WORLD);
    for (int other = 0; rank == 0 && other < size; other++) printf("%s%c", words[other], other + 1 < size ? ' ' : '\n');
}

static void pass_round(MPI_Comm comm, int rank, int size) {
    static int values[LONG_MESSAGE];
    int left = (rank + size - 1) % size;
    for (int at = 0; at < LONG_MESSAGE; at++) values[at] = rank + at;
    MPI_Sendrecv_replace(values, LONG_MESSAGE, MPI_INT, (rank + 1) % size, 0, left, 0, comm, MPI_STATUS_IGNORE);
    for (int at = 0; at < LONG_MESSAGE; at++)
        if (values[at] != left + at) MPI_Abort(comm, 99);
}

static void start_again(int rank, int size, int abort) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "again", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    pass_round(comm, rank, size);
    if (abort) MPI_Abort(comm, 7);
    MPI_Barrier(comm);
    if (rank == 0) puts("started again");
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static void finalize(void) { MPI_Finalize(); }

#define MODE(name) (argc > 1 && !strcmp(argv[1], name))

int main(int argc, char **argv) {
    int rank, size;
    if (MODE("late")) atexit(finalize);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int last = rank == size - 1;

    /* The others wait for a message that never comes. Nobody has talked to the last rank. */
    if (last && MODE("abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (last && MODE("exit")) return 0;
    if (last && MODE("kill")) raise(SIGKILL);
    if (MODE("abort") || MODE("exit") || MODE("kill"))
        MPI_Recv(0, 0, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    if (rank == 0 && MODE("children")) {
        if (fork() == 0) exit(0);
        wait(0);
        if (system(argv[0]) != 0) MPI_Abort(MPI_COMM_WORLD, 98);
    }
    pass_round(MPI_COMM_WORLD, rank, size);
    if (argc == 1 || MODE("late")) describe(rank, size);
    if (!MODE("late")) MPI_Finalize();
    if (MODE("again") || MODE("again-abort")) start_again(rank, size, last && MODE("again-abort"));
    return 0;
}
