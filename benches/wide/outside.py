"""OSU's and Intel's benchmarks, as the binaries that come with MVAPICH and Intel MPI. Both have MPICH's ABI."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

from peers import PEERS, Contender, Figures
from tasks import (
    CROWDED_TCP,
    MPICH_ABI,
    SHM,
    Command,
    Effort,
    Setting,
    Task,
    cases_of,
    chunks,
    libraries,
    names_in,
    numbers,
    sizes_in,
)

# Both print hundredths of a microsecond.
RESOLUTION_NS = 10

OSU = PEERS / "mvapich/libexec/osu-micro-benchmarks/mpi"
OSU_FIRST = {"latency", "bw", "bibw", "mbw_mr", "put_latency", "get_bw", "allreduce", "iallreduce", "alltoall"}
OSU_PAIRS = {"mbw_mr", "multi_lat"}
OSU_ONE_COUNT = OSU_PAIRS | {"latency_mt"}
OSU_SHORT = 8192
OSU_ONE_SIZE = {"barrier", "ibarrier", "fop_latency", "cas_latency"}

COLLECTIVES = "Allgather Allgatherv Allreduce Alltoall Alltoallv Barrier Bcast Gather Gatherv Reduce Reduce_scatter" \
              " Scatter Scatterv"
# For each program: the benchmarks for any number of ranks, those for two, and those for many.
IMB = {
    "MPI1": (COLLECTIVES + " Reduce_scatter_block Sendrecv Exchange Uniband Biband",
             "PingPong PingPing PingPongAnySource PingPingAnySource Reduce_local", ""),
    # The other forms compute for as long as each library takes to communicate, so they cannot compare libraries.
    "NBC": (" ".join(f"I{name.lower()}_pure" for name in COLLECTIVES.split()), "", ""),
    "RMA": ("All_get_all All_put_all One_get_all One_put_all Exchange_get Exchange_put Put_all_local Get_all_local",
            ("Unidir_put Unidir_get Bidir_put Bidir_get Put_local Get_local Accumulate Get_accumulate Fetch_and_op"
            " Compare_and_swap Truly_passive_put"), ""),
    "P2P": ("PingPong PingPing Unirandom Birandom Corandom SendRecv_Replace", "", "Stencil2D Stencil3D"),
    "MT": ("SendRecvMT ExchangeMT BarrierMT BcastMT ReduceMT AllReduceMT", "PingPongMT PingPingMT UniBandMT BiBandMT", ""),
}
IMB_ONE_SIZE = {"Barrier", "Ibarrier_pure", "BarrierMT", "Fetch_and_op", "Compare_and_swap"}
# An iteration of these is a window of messages.
IMB_WINDOWED = {"Uniband", "Biband", "UniBandMT", "BiBandMT"}
# The first of these that a table has is its figure.
IMB_COLUMNS = ["t_max[usec]", "t[usec]", "t_ovrl[usec]", "Msg/sec"]


def uprooted(program: Path, work: Path) -> str:
    """A copy, so far down that the relative search path built into it leads to no library."""
    copy = work / "copies/far/from/home" / program.name
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(program, copy)
    return str(copy)


def osu_tasks(setting: Setting, effort: Effort, work: Path) -> Iterator[Task]:
    # The congestion tests need several hosts, and the scorecard times start-up.
    for program in sorted(path for kind in ("pt2pt", "one-sided", "collective") for path in (OSU / kind).rglob("osu_*")):
        name = program.name.removeprefix("osu_")
        for_many = program.parent.name == "collective" or name in OSU_PAIRS
        if (setting.crowded and not for_many) or ("neighbor" in name and not setting.crowded):
            continue
        priority = (name not in OSU_FIRST) * (1 if setting is SHM else 2) + (setting is CROWDED_TCP)
        sizes = [0] if name in OSU_ONE_SIZE else effort.sizes(setting)
        # Its sender doubles the size whatever it is told, and its receiver does not, so other factors break it.
        # It also never calls MPI_Finalize, so Rampion's job is listed as failed, after it has given its figures.
        if name == "latency_mt" and sizes[1:2] != [2 * sizes[0]]:
            sizes = sizes[:1]
        cases = cases_of([name], sizes)
        yield Task("osu", setting, cases, partial(osu_command, program, setting, effort, work),
                   partial(parse_osu, name), MPICH_ABI, priority, RESOLUTION_NS)


def osu_command(program: Path, setting: Setting, effort: Effort, work: Path, who: Contender, cases: list[str]) -> Command:
    name, sizes, every = names_in(cases)[0], sizes_in(cases), effort.sizes(setting)
    # A window has 64 messages, a nonblocking collective is run twice, and threads that spin take whole time slices.
    weight = 16 if "bw" in name else 300 if name == "latency_mt" else 3 if name.startswith("i") else 1
    flags = [] if name in OSU_ONE_SIZE else ["-m", f"{sizes[0]}:{sizes[-1]}:{every[1] // every[0] if every[1:] else 2}"]
    # One count serves short messages and one long ones, each chosen for a size in the upper part of its range.
    short, long = (effort.iterations(setting, min(size, sizes[-1]), weight) for size in (1024, every[-1] // 8))
    for flag, share in (("-i", 1), ("-x", 5)):
        counts = f"{OSU_SHORT}:{short // share + 1}:{long // share + 1}"
        if name in OSU_ONE_SIZE | OSU_ONE_COUNT:
            counts = str((long if name in OSU_PAIRS else short) // share + 1)
        flags += [flag, counts]
    return Command([uprooted(program, work), *flags], libraries(who, work))


def parse_osu(name: str, output: str) -> Figures:
    figures, heading = {}, ""
    for line in output.splitlines():
        heading = line if line.startswith("#") else heading
        if not (row := numbers(line)):
            continue
        size, values = (int(row[0]), row[1:]) if "Size" in heading else (0, row)
        column = 2 if "Pure Comm" in heading else 1 if "Messages/s" in heading else 0
        if column >= len(values):
            continue
        case, value = f"{name}:{0 if name in OSU_ONE_SIZE else size}", values[column]
        if "MB/s" not in heading:
            figures[case] = max(value * 1e3, RESOLUTION_NS / 2)
        elif value >= 0.2:  # a lower rate has too few digits
            figures[case] = 1e9 / value if column else size * 1e3 / value
    return figures


def imb_tasks(setting: Setting, effort: Effort, work: Path) -> Iterator[Task]:
    for program, (anywhere, for_two, for_many) in IMB.items():
        names, sizes = f"{anywhere} {for_many if setting.crowded else for_two}".split(), effort.sizes(setting)
        # One count serves a whole job, so longer messages get other jobs.
        bounds = [3 if program == "MT" else 0, 4096, 128 << 10, 1 << 40]
        parts = [[size for size in sizes if low < size <= high] for low, high in pairwise(bounds)]
        groups = [[name for name in names if name in IMB_WINDOWED], [name for name in names if name == "Truly_passive_put"]]
        groups += chunks([name for name in names if not any(name in group for group in groups)],
                         3 * effort.cases_per_job // len(sizes))
        for group in groups:
            for part in parts:
                cases = cases_of([name for name in group if name not in IMB_ONE_SIZE], part)
                cases += [f"{name}:0" for name in group if name in IMB_ONE_SIZE and part and part[0] <= 8]
                priority = (setting is CROWDED_TCP) + (setting.crowded and program != "MPI1")
                yield Task(f"imb-{program.lower()}", setting, cases, partial(imb_command, program, setting, effort, work),
                           parse_imb, MPICH_ABI, priority, RESOLUTION_NS)


def imb_command(program: str, setting: Setting, effort: Effort, work: Path, who: Contender, cases: list[str]) -> Command:
    names = list(dict.fromkeys(name.removesuffix(".aggregate") for name in names_in(cases)))
    sizes, weight = [size for size in sizes_in(cases) if size] or [8], 16 if IMB_WINDOWED & set(names) else 1
    lengths = work / "lengths"
    lengths.write_text("".join(f"{size}\n" for size in sizes))
    count = effort.iterations(setting, sizes[len(sizes) // 2], weight)
    if program == "MT":
        flags = ["-thread_level", "multiple", "-count", ",".join(str(size // 4) for size in sizes),
                 "-repeat", str(count), "-warmup", str(count // 5 + 1)]
    elif program == "P2P":
        flags = ["-msglen", str(lengths), "-iter", str(count), "-pause", "0"]
    else:
        flags = ["-msglen", str(lengths), "-iter", f"{count},{1 << 10},{count // 4 + 2}",
                 "-iter_policy", "off", "-npmin", str(setting.ranks)]
    # Ranks are bound to one core each, where more threads would only time the scheduler.
    env = libraries(who, work) | {"OMP_NUM_THREADS": "1"}
    return Command([uprooted(PEERS / f"impi/bin/IMB-{program}", work), *flags, *names], env)


def parse_imb(output: str) -> Figures:
    figures: Figures = {}
    name, mode, heading = "", "", [""]
    for line in output.splitlines():
        words = line.split()
        if words[:2] == ["#", "Benchmarking"] and len(words) > 2:
            name, mode = words[2], ""
        elif words == ["#", "MODE:", "AGGREGATE"]:
            mode = ".aggregate"
        elif "#repetitions" in words:
            heading = words
        elif len(row := numbers(line)) == len(heading):
            values = dict(zip(heading, row, strict=True))
            case = f"{name}{mode}:{0 if name in IMB_ONE_SIZE else int(values.get('#bytes', 0))}"
            column = next((column for column in IMB_COLUMNS if column in values), None)
            if column == "Msg/sec" and values[column] > 0:
                figures[case] = 1e9 / values[column]
            elif column and column != "Msg/sec":
                figures[case] = max(values[column] * 1e3, RESOLUTION_NS / 2)
    return figures
