/* The C ranks of with_c_ranks.rs. */
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

struct report {
    uint8_t language;
    double share;
};

int main(void) {
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    MPI_Datatype type, fields[] = {MPI_UINT8_T, MPI_DOUBLE};
    MPI_Aint offsets[] = {offsetof(struct report, language), offsetof(struct report, share)};
    MPI_Type_create_struct(2, (int[]){1, 1}, offsets, fields, &type);
    MPI_Type_commit(&type);

    double work = rank + 1, total;
    MPI_Allreduce(&work, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    struct report report = {'C', work / total};
    MPI_Gather(&report, 1, type, NULL, 0, type, 0, MPI_COMM_WORLD);

    MPI_Type_free(&type);
    return MPI_Finalize();
}
