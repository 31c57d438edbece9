// A C++ program with a profiler linked in, an error handler that throws, and calls that MPI 3.0 removed.
#include <mpi.h>

#include <cstdio>

static int sends, waits;

int MPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
    return sends++, PMPI_Send(buf, count, type, dest, tag, comm);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) { return waits++, PMPI_Wait(request, status); }

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }

int main() {
    MPI_Errhandler handler;
    MPI_Init(nullptr, nullptr);
    MPI_Errhandler_create(throw_code, &handler);
    MPI_Errhandler_set(MPI_COMM_WORLD, handler);
    int out = 1, in = 0, caught = MPI_SUCCESS;
    try {
        MPI_Send(&out, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (int code) {
        MPI_Error_class(code, &caught);
    }
    MPI_Sendrecv(&out, 1, MPI_INT, 0, 0, &in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);

    int lengths[] = {1, 1};
    MPI_Aint places[] = {0, 24}, extent;
    MPI_Datatype parts[] = {MPI_INT, MPI_UB}, padded;
    MPI_Type_struct(2, lengths, places, parts, &padded);
    MPI_Type_extent(padded, &extent);
    std::printf("%d sends, %d waits, caught %d, got %d, extent %d, cuda %d\n", sends, waits, caught == MPI_ERR_RANK, in,
                static_cast<int>(extent), MPIX_Query_cuda_support());
    return MPI_Finalize();
}
