// The C++ bindings that MPI 3.0 removed, as Open MPI 4's mpi.h has them.
#include <mpi.h>

int main() {
    MPI::Init();
    MPI::Comm &world = MPI::COMM_WORLD.Clone();
    double ranks = 1;
    world.Allreduce(MPI::IN_PLACE, &ranks, 1, MPI::DOUBLE, MPI::SUM);
    const MPI::Comm *volatile self = &MPI::COMM_SELF;
    bool right = ranks == MPI::COMM_WORLD.Get_size() && self->Get_size() == 1 && world != MPI::COMM_NULL;
    MPI::Finalize();
    return !right;
}
