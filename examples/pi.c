/* Computes pi as the area under 4 / (1 + x^2) from 0 to 1. Each rank sums a share of the strips.
 *
 *     mpicc pi.c -o pi && mpiexec -n 4 ./pi
 */
#include <mpi.h>
#include <stdio.h>

enum { STRIPS = 10000000 };

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    double share = 0, pi;
    for (int strip = rank; strip < STRIPS; strip += ranks) {
        double x = (strip + 0.5) / STRIPS;
        share += 4 / (1 + x * x) / STRIPS;
    }
    MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("pi is about %.10f, from %d ranks\n", pi, ranks);

    MPI_Finalize();
    return 0;
}
