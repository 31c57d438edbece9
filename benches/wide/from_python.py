"""Times a few operations through mpi4py, on buffers and on pickled objects.

    mpiexec -n 2 python from_python.py BATCH_SECONDS latency:8 pickled_latency:1024 ...

Rank 0 prints "CASE:BYTES nanoseconds", as scorecard.c does.
"""

import statistics
import sys
from array import array
from collections.abc import Callable

from mpi4py import MPI  # type: ignore[import-not-found, unused-ignore]

BATCHES = 7
WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size
PEER = RANK ^ 1


def run(step: Callable[[], object], steps: int) -> float:
    """The slowest rank's seconds."""
    WORLD.Barrier()
    started = MPI.Wtime()
    for _ in range(steps):
        step()
    return float(WORLD.allreduce(MPI.Wtime() - started, MPI.MAX))


def measure(name: str, size: int, batch_seconds: float) -> float:
    def filled(value: float) -> "array[float]":
        return array("d", [value]) * (size // 8)

    sent, received = filled(RANK + 1), filled(0)

    def latency() -> object:
        if RANK % 2 == 0:
            WORLD.Send(sent, PEER)
        WORLD.Recv(received, PEER)
        if RANK % 2 == 1:
            WORLD.Send(sent, PEER)
        return received

    def exchange() -> object:
        MPI.Request.Waitall([WORLD.Irecv(received, PEER), WORLD.Isend(sent, PEER)])
        return received

    def allreduce() -> object:
        WORLD.Allreduce(sent, received)
        return received

    def pickled_latency() -> object:
        if RANK % 2 == 0:
            WORLD.send(sent, PEER)
        got = WORLD.recv(source=PEER)
        if RANK % 2 == 1:
            WORLD.send(sent, PEER)
        return got

    def pickled_allgather() -> object:
        return WORLD.allgather(sent)[PEER]

    step = {it.__name__: it for it in (latency, exchange, allreduce, pickled_latency, pickled_allgather)}[name]
    if step() != filled(RANKS * (RANKS + 1) // 2 if step is allreduce else PEER + 1):
        print(f"rank {RANK}: wrong data in {name}", file=sys.stderr)
        WORLD.Abort(3)
    steps = 1
    while run(step, steps) < batch_seconds:
        steps *= 2
    operations = steps * (2 if name.endswith("latency") else 1)
    return statistics.median(run(step, steps) for _ in range(BATCHES)) / operations * 1e9


def main() -> None:
    for case in sys.argv[2:]:
        name, size = case.split(":")
        figure = measure(name, int(size), float(sys.argv[1]))
        if RANK == 0:
            print(f"{case} {figure:.1f}", flush=True)


if __name__ == "__main__":
    main()
