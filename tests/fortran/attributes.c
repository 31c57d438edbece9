/* The C side of the attributes in calls.F90. */
#include <mpi.h>

void set_in_c(MPI_Fint comm, int key, MPI_Aint *address) {
    static MPI_Aint value = 42;
    *address = (MPI_Aint)&value;
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), key, &value);
}

MPI_Aint read_in_c(MPI_Fint comm, int key) {
    MPI_Aint *value;
    int found;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key, &value, &found);
    return found ? *value : -1;
}
