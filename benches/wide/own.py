"""This project's programs. Each checks its data, and prints a case and its nanoseconds on a line."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from peers import OURS, PEERS, SCORECARD, Contender, Figures, compile_for
from tasks import (
    CROWDED_TCP,
    EVERYONE,
    MPICH_ABI,
    SHM,
    Command,
    Effort,
    Setting,
    Task,
    cases_of,
    chunks,
    libraries,
    numbers,
)

HERE = Path(__file__).resolve().parent
MPI4PY = "mpi4py==4.1.2"

COLLECTIVES = "bcast reduce allreduce iallreduce allreduce_init reduce_scatter allgather alltoall"
UNEVEN = "allgatherv gatherv scatterv alltoallv alltoallw"
EVERYDAY = "synchronous buffered standing replace matched late consensus alone passing_buffer irregular passing_type" \
           " in_place user_sum maxloc scan exscan passing_copy passing_window passing_allocation posted_get locked_get"
FEW = cases_of(["latency", "allreduce"], [8, 1024, 65536]) + ["stream:8", "barrier:0"]


def parse(output: str) -> Figures:
    rows = (line.replace("/", ":").partition(" ") for line in output.splitlines())
    return {case: value[0] for case, _, rest in rows if ":" in case and len(value := numbers(rest)) == 1 and value[0] > 0}


def scorecard(effort: Effort, work: Path, who: Contender, cases: list[str], *, built_for: str | None = None,
              env: dict[str, str] | None = None, cross_memory: bool = True) -> Command:
    """The scorecard with more cases. With `built_for`, every contender runs the binary of that peer."""
    package, prefix = (built_for, PEERS / built_for) if built_for else (who.package, who.prefix)
    flags = [f"-I{HERE}", '-DMORE_CASES="cases.h"', f"-DBATCH_SECONDS={effort.batch_seconds}", "-pthread"]
    words = [str(compile_for(package, prefix, SCORECARD, work / f"cases-{package}", flags)), *cases]
    if not cross_memory:
        wrapper = work / "no_cross_memory"
        if not wrapper.exists():
            subprocess.run(["cc", "-O2", HERE / "no_cross_memory.c", "-o", wrapper], check=True)
        words.insert(0, str(wrapper))
    return Command(words, (libraries(who, work) if built_for else {}) | (env or {}))


def fortran(effort: Effort, work: Path, who: Contender, cases: list[str]) -> Command:
    program = compile_for(who.package, who.prefix, HERE / "from_fortran.f90", work / f"fortran-{who.package}")
    return Command([str(program), str(effort.batch_seconds), *cases])


def python(effort: Effort, work: Path, who: Contender, cases: list[str]) -> Command:
    home = PEERS / "mpi4py"
    if not any(home.glob("lib/*/site-packages/mpi4py")):
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", "--quiet", "--only-binary", ":all:", MPI4PY], check=True)
    env = libraries(who, work) | {"MPI4PY_MPIABI": "mpich" if who.package in MPICH_ABI else "openmpi"}
    return Command([f"{home}/bin/python", f"{HERE}/from_python.py", str(effort.batch_seconds), *cases], env)


@cache
def rust_program(profile: str) -> str:
    command = ["cargo", "build", "--quiet", "--profile", profile, "--package", "rampion-bench-api", "--message-format", "json"]
    messages = map(json.loads, subprocess.check_output(command, cwd=HERE, text=True).splitlines())
    return str([message["executable"] for message in messages if message.get("executable")][-1])


def rust(effort: Effort, work: Path, who: Contender, _cases: list[str]) -> Command:
    """The Rust API of this source tree, against the same calls in C on the peers. Both run all their cases."""
    if who.package == OURS:
        program = rust_program("release" if effort.sample_seconds else "dev")
    else:
        program = str(compile_for(who.package, who.prefix, HERE.parent / "api/api.c", work / f"api-{who.package}"))
    bytes_per_trial = round(effort.sample_seconds * 3e9) + 1
    return Command([program, str(bytes_per_trial)])


def own_tasks(setting: Setting, effort: Effort, work: Path) -> Iterator[Task]:
    sizes, some = effort.sizes(setting, 4), effort.sizes(setting, 16)
    long = [size for size in effort.sizes(setting, 8) if size >= 4096]
    plain = partial(scorecard, effort, work)

    def tasks(family: str, cases: list[str], command: Callable[[Contender, list[str]], Command] = plain,
              packages: frozenset[str] = EVERYONE, priority: int = 0) -> Iterator[Task]:
        for piece in chunks(cases, effort.cases_per_job):
            yield Task(family, setting, piece, command, parse, packages, priority + (setting is CROWDED_TCP))

    fixed = ["barrier:0", "comm_dup:8", "comm_split:8"]
    yield from tasks("collectives", cases_of(COLLECTIVES.split(), sizes) + fixed)
    yield from tasks("uneven", cases_of(UNEVEN.split(), some))
    yield from tasks("halos", cases_of(["halo"], sizes) + cases_of(["subarray"], [8, 32] + [128] * (not setting.crowded)))
    yield from tasks("polling", cases_of(["wildcard", "test_poll", "iprobe_poll"], some[:2] if setting.crowded else some))
    if not setting.tcp:
        lengths = [size for size in effort.sizes(setting, 64) if size < 1 << 20 or not setting.crowded]
        yield from tasks("everyday", cases_of(EVERYDAY.split(), lengths)
                         + ["strided_add:8192", "passing_grid:8", "passing_group:8", "pack_each:1024", "questions:0"])
    if setting.crowded:
        return
    yield from tasks("p2p", cases_of(["latency", "stream", "bistream"], sizes)
                     + cases_of(["posted", "unexpected", "waitany"], [64, 4096]))
    yield from tasks("buffers", cases_of(["unaligned", "fresh", "cold"], some) + cases_of(["odd"], [size + 5 for size in sizes]))
    yield from tasks("datatypes", cases_of(["vector", "records"], [size for size in sizes if size >= 32]))
    # Open MPI shares an allocated window's memory on one host, whatever transport is named.
    yield from tasks("rma", cases_of(["put", "accumulate", "fence"], some) + ["fetch_add:8"],
                     packages=MPICH_ABI if setting.tcp else EVERYONE)
    yield from tasks("overlap", cases_of(["overlap_send", "overlap_allreduce"], long))
    yield from tasks("threads", cases_of(["thread_stream"], [8, 4096]), partial(plain, env={"SCORECARD_THREADS": "1"}))
    if setting is not SHM:
        return
    yield from tasks("files", cases_of(["write_all", "read_all", "read_alone"], [size for size in long if size <= 1 << 20]))
    yield from tasks("mapped", cases_of(["latency", "fresh", "halo"], long), partial(plain, env={"SCORECARD_ALLOC_MEM": "1"}))
    yield from tasks("no-cross-memory", cases_of(["latency", "stream", "halo", "bcast", "alltoall"], long) + ["fence:262144"],
                     partial(plain, cross_memory=False))
    yield from tasks("abi-standard", FEW)
    yield from tasks("abi-mpich", FEW, partial(plain, built_for="mpich"), MPICH_ABI)
    yield from tasks("abi-openmpi", FEW, partial(plain, built_for="openmpi"), frozenset({OURS, "openmpi"}))
    calls = cases_of(["latency", "exchange", "allreduce"], [8, 1024, 65536])
    yield from tasks("fortran", [*calls, "barrier:0"], partial(fortran, effort, work))
    yield from tasks("mpi4py", calls + cases_of(["pickled_latency", "pickled_allgather"], [8, 65536]), partial(python, effort, work))
    # It starts with a release build, for which a quick run has no time.
    yield from tasks("rust", cases_of(["round-trip", "exchange", "allreduce"], [8, 1024, 65536, 4 << 20]),
                     partial(rust, effort, work), priority=2)
