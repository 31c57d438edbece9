"""Says which MPI mpi4py has found, and uses it."""

from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]

world = MPI.COMM_WORLD
total = world.allreduce(world.rank)
if world.rank == 0:
    print(f"{MPI.Get_library_version().split()[0]}: {world.size} ranks sum to {total}")
