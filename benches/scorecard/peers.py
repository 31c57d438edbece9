"""The other MPIs: where they come from, how each is configured, and how to take turns with them fairly."""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SCORECARD = Path(__file__).resolve().with_name("scorecard.c")
PEERS = Path(os.environ.get("RAMPION_PEERS", Path.home() / ".cache/rampion-peers"))
PACKAGES = {"openmpi": "openmpi=5.0.11", "mpich": "mpich=5.0.2", "mvapich": "mvapich=4.1", "impi": "impi_rt=2021.17.0"}
OURS = "rampion"
FAR_NS = 135
CORES = len(os.sched_getaffinity(0))

Figures = dict[str, float]
Runs = dict[str, list[Figures]]


@dataclass
class Contender:
    name: str
    package: str
    prefix: Path
    flags: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)

    def launcher(self, ranks: int) -> list[str]:
        return [f"{self.prefix}/bin/mpiexec", *self.flags, "-n", str(ranks)]

    def environment(self) -> dict[str, str]:
        return os.environ | self.env | {"PATH": f"{self.prefix}/bin:{os.environ['PATH']}"}


def contenders(ranks: int, tcp: bool, timed: bool, prefix: Path | None) -> list[Contender]:
    crowded = ranks > CORES
    loopback = {"FI_TCP_IFACE": "lo", "UCX_NET_DEVICES": "lo", "PRTE_MCA_if_include": "lo"}
    ofi = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}
    ucx = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "tcp,self" if tcp else "sm,self"}
    btl = ["--mca", "btl", "tcp,self" if tcp else "sm,self", "--mca", "btl_tcp_if_include", "lo"]
    ompi = ["--allow-run-as-root", "--oversubscribe", "--mca", "osc", "^ucx"]
    ompi_ucx = ["--mca", "pml", "ucx", "--mca", "pml_ucx_tls", "any", "--mca", "pml_ucx_devices", "any"]
    hydra = ["-iface", "lo"] + ([] if crowded else ["-bind-to", "core"])
    remote = {"MPIR_CVAR_NOLOCAL": "1"} if tcp else {}
    intel = PEERS / "impi"
    intel_env = {
        "I_MPI_ROOT": str(intel), "FI_PROVIDER_PATH": f"{intel}/lib", "LD_LIBRARY_PATH": f"{intel}/lib",
        "I_MPI_HYDRA_IFACE": "lo", "I_MPI_FABRICS": "shm", "FI_PROVIDER": "tcp",
    }
    if tcp:
        intel_env |= {"I_MPI_FABRICS": "ofi", "I_MPI_COLL_INTRANODE": "pt2pt"}
    if crowded:
        intel_env |= {"I_MPI_SPIN_COUNT": "1", "I_MPI_THREAD_YIELD": "2"}

    def peer(name: str, flags: list[str], env: dict[str, str]) -> Contender:
        package = name.split("/")[0]
        return Contender(name, package, PEERS / package, flags, loopback | env)

    found = [
        peer("openmpi/ob1", ompi + btl + ["--mca", "pml", "ob1"], {}),
        peer("openmpi/ucx", ompi + btl + ompi_ucx + ["--mca", "io", "romio341"], ucx),
        peer("mpich/ofi", hydra, ofi | remote),
        peer("mpich/ucx", hydra, ucx | remote),
        peer("impi", [], intel_env),
    ] + ([] if tcp else [peer("mvapich", hydra, ucx)])
    if crowded and timed:  # MPICH and MVAPICH spin through whole time slices, and take minutes to come last
        found = [c for c in found if c.package in ("openmpi", "impi")]
    return found + ([Contender(OURS, OURS, prefix, btl if tcp else [])] if prefix else [])


def install_peers() -> None:
    for package, spec in PACKAGES.items():
        if not (PEERS / package / "bin/mpiexec").exists():
            print(f"installing {spec}", file=sys.stderr)
            subprocess.run(["micromamba", "create", "-qy", "-p", PEERS / package, "-c", "conda-forge", spec],
                           check=True, stdout=subprocess.DEVNULL)


def compile_for(package: str, prefix: Path, source: Path, program: Path, flags: Sequence[str] = ()) -> Path:
    """Builds a program in C or Fortran against one MPI, unless that has been done."""
    if program.exists():
        return program
    fortran = source.suffix == ".f90"
    if package == OURS:
        command = [f"{prefix}/bin/{'mpifort' if fortran else 'mpicc'}", "-O2", *flags, str(source)]
    else:
        headers = PEERS / "mpich" if package == "impi" else prefix  # one ABI
        bindings = ["-lmpi_mpifh" if package == "openmpi" else "-lmpifort"] if fortran else []
        command = ["gfortran" if fortran else "cc", "-O2", *flags, f"-I{headers}/include", str(source),
                   f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-Wl,--allow-shlib-undefined", *bindings, "-lmpi"]
    subprocess.run([*command, "-o", program], check=True)
    return program


def core_distance(work: Path) -> str:
    probe = work / "limits"
    if not probe.exists():
        subprocess.run(["cc", "-O2", SCORECARD.with_name("limits.c"), "-o", probe], check=True)
    nanoseconds = float(subprocess.check_output([probe, "distance"], text=True).split()[-2])
    return "far" if nanoseconds > FAR_NS else "near"


def sample(entrants: list[Contender], run: Callable[[Contender], Figures], rounds: int, work: Path) -> tuple[str, Runs]:
    """Runs contenders in turn until each has `rounds` runs at one core distance."""
    runs: dict[str, Runs] = defaultdict(lambda: {c.name: [] for c in entrants})
    before = core_distance(work)
    for _ in range(5 * rounds * len(entrants)):
        contender = min(entrants, key=lambda c: len(runs[before][c.name]))
        figures = run(contender)
        after = core_distance(work)
        runs["mixed"][contender.name].append(figures)
        if after == before:
            runs[after][contender.name].append(figures)
            if all(len(done) >= rounds for done in runs[after].values()):
                return after, runs[after]
        before = after
    return "mixed", runs["mixed"]
