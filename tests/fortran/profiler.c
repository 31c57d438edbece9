/* Counts the barriers of profiled.f90 at each language's entry point. */
#include <mpi.h>

static int seen[3];

void pmpi_barrier_(MPI_Fint *comm, MPI_Fint *ierror);
void pmpi_barrier_f08_(MPI_Fint *comm, MPI_Fint *ierror);

int MPI_Barrier(MPI_Comm comm) { return seen[0]++, PMPI_Barrier(comm); }
void mpi_barrier_(MPI_Fint *comm, MPI_Fint *ierror) { seen[1]++, pmpi_barrier_(comm, ierror); }
void mpi_barrier_f08_(MPI_Fint *comm, MPI_Fint *ierror) { seen[2]++, pmpi_barrier_f08_(comm, ierror); }

int times_seen(int language) { return seen[language]; }
void barrier_in_c(void) { MPI_Barrier(MPI_COMM_WORLD); }
