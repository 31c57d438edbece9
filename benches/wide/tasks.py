"""What there is to measure, in pieces that each take one job of each contender. A case is NAME:SIZE."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from peers import CORES, OURS, PEERS, Contender, Figures

MPICH_ABI = frozenset({OURS, "mpich", "mvapich", "impi"})
EVERYONE = MPICH_ABI | {"openmpi"}


@dataclass(frozen=True)
class Setting:
    name: str
    ranks: int
    tcp: bool
    # Roughly what an operation costs, to choose counts of iterations that are the same for every contender.
    latency_ns: float
    byte_ns: float
    # The first size, the factor between sizes and the last size, in the whole run.
    sizes: tuple[int, int, int]

    @property
    def crowded(self) -> bool:
        return self.ranks > 2


SHM = Setting("shm", 2, False, 600, 0.12, (1, 2, 4 << 20))
TCP = Setting("tcp", 2, True, 12_000, 0.4, (8, 4, 2 << 20))
CROWDED = Setting("crowded", 8 * CORES, False, 100_000, 20, (8, 8, 256 << 10))
CROWDED_TCP = Setting("crowded-tcp", 8 * CORES, True, 600_000, 40, (8, 64, 32 << 10))
SETTINGS = [SHM, TCP, CROWDED, CROWDED_TCP]


@dataclass(frozen=True)
class Effort:
    minutes: float
    # For one size of one benchmark.
    sample_seconds: float
    # After this a job counts as hung.
    job_seconds: float
    # The least factor between sizes.
    factor: int
    cases_per_job: int
    # Tasks that are less urgent are left out.
    last_priority: int

    def sizes(self, setting: Setting, least_factor: int = 1) -> list[int]:
        size, factor, last = setting.sizes
        if max(self.factor, least_factor) > factor:
            size, factor = 8, max(self.factor, least_factor)
        found = []
        while size <= last:
            found.append(size)
            size *= factor
        return found

    def iterations(self, setting: Setting, size: int, weight: float = 1) -> int:
        return max(2, round(self.sample_seconds * 1e9 / weight / (setting.latency_ns + size * setting.byte_ns)))

    @property
    def batch_seconds(self) -> float:
        return self.sample_seconds / 3


FULL = Effort(minutes=29, sample_seconds=0.0025, job_seconds=15, factor=2, cases_per_job=60, last_priority=9)
QUICK = Effort(minutes=5, sample_seconds=0.0025, job_seconds=12, factor=64, cases_per_job=60, last_priority=1)
SMOKE = Effort(minutes=5, sample_seconds=0, job_seconds=30, factor=1 << 12, cases_per_job=60, last_priority=9)


@dataclass
class Command:
    words: list[str]
    env: dict[str, str] = field(default_factory=dict)


@dataclass
class Task:
    family: str
    setting: Setting
    cases: list[str]
    # What a rank runs for some of the cases. It builds the program if need be.
    command: Callable[[Contender, list[str]], Command]
    parse: Callable[[str], Figures]
    packages: frozenset[str] = EVERYONE
    # When time runs short, the higher numbers go without.
    priority: int = 0
    # The program prints times to this many nanoseconds.
    resolution: float = 0

    def title(self, case: str) -> str:
        return f"{self.family}/{self.setting.name}/{case}"


def cases_of(names: Iterable[str], sizes: list[int]) -> list[str]:
    return [f"{name}:{size}" for name in names for size in sizes]


def names_in(cases: list[str]) -> list[str]:
    return list(dict.fromkeys(case.split(":")[0] for case in cases))


def sizes_in(cases: list[str]) -> list[int]:
    return sorted({int(case.split(":")[1]) for case in cases})


def chunks(items: list[str], most: int) -> Iterator[list[str]]:
    """Nearly equal pieces."""
    count = -(-len(items) // most)
    return (items[len(items) * index // count:len(items) * (index + 1) // count] for index in range(count))


def numbers(line: str) -> list[float]:
    """The line's words if all are numbers, or else nothing."""
    try:
        return [float(word) for word in line.split()]
    except ValueError:
        return []


def libraries(contender: Contender, work: Path) -> dict[str, str]:
    """Variables under which a binary that names the library of any MPI with its ABI gets this contender's."""
    folder, lib = work / f"lib-{contender.package}", contender.prefix / "lib"
    if not folder.exists():
        folder.mkdir()
        (folder / "libiomp5.so").symlink_to(PEERS / "impi/lib/libiomp5.so")
        if contender.package in MPICH_ABI - {OURS}:
            for name in ("libmpi.so.0", "libmpi.so.12"):
                (folder / name).symlink_to((lib / "libmpi.so").resolve())
    return {"LD_LIBRARY_PATH": str(folder) if contender.package == OURS else f"{folder}:{lib}"}
