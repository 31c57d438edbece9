"""Kills a rank, an agent or the launcher of each of many jobs, and checks what became of them.

tests/scripts/chaos runs this on the first of three hosts. A seed fixes a job's shape, its victims and their moments.
"""

import fcntl
import os
import random
import re
import select
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

HOSTS = ["node1", "node2", "node3"]
SCRATCH = Path("/run/cluster/chaos")
# One connection to each host serves every job, since a key exchange costs more than a run. It takes ten at once.
SSH = ["ssh", "-o", f"ControlPath={SCRATCH}/%h"]
AT_ONCE = 4
BATCH = 100
PATIENCE = 60


@dataclass
class Plan:
    seed: int
    hosts: list[str]  # By rank.
    is_tolerant: bool
    victim: str
    moment: str
    killers: list[int]
    # A rank that may die in MPI_Finalize.
    straggler: int | None = None
    flags: list[str] = field(default_factory=list)
    orders: list[str] = field(default_factory=list)
    # For the launcher.
    delay: float = 0
    weapon: signal.Signals = signal.SIGKILL

    def is_survived(self) -> bool:
        return self.is_tolerant and self.victim == "rank"


def draw(seed: int) -> Plan:
    dice = random.Random(seed)
    counts = [dice.randint(1, 2) for _ in HOSTS] if dice.random() < 0.5 else [dice.choice([2, 2, 3, 4, 6])]
    hosts = [host for host, count in zip(HOSTS, counts) for _ in range(count)]
    victim = dice.choices(["rank", "agent", "launcher"], [4, 1, 1])[0]
    moment = dice.choices(["start", "init"], [1, 5 if victim == "rank" else 2])[0]
    ranks = dice.sample(range(len(hosts)), len(hosts))
    plan = Plan(seed, hosts, dice.random() < 0.6, victim, moment, ranks[:1])
    delay = dice.randrange(8_000 if moment == "start" else 30_000)
    if plan.is_survived() and moment == "init":
        # Further deaths fall in or near the recovery from the first.
        plan.killers = ranks[: dice.randint(1, min(3, len(ranks) - 1))]
        if len(plan.killers) + 2 <= len(ranks) and dice.random() < 0.3:
            plan.straggler = ranks[-1]
            plan.orders.append(f"{plan.straggler}:rank:finalize:{dice.randrange(1000)}")
    if victim == "launcher":
        plan.delay, plan.weapon = delay / 1e6, dice.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
    else:
        plan.orders += [f"{rank}:{victim}:{moment}:{delay + dice.randrange(3000)}" for rank in plan.killers]
    plan.flags = ["-H", ",".join(f"{host}:{count}" for host, count in zip(HOSTS, counts)), "--bind-to", "none"]
    plan.flags += ["--with-ft", "ulfm"] * plan.is_tolerant + ["--transport", "tcp"] * (dice.random() < 0.1)
    return plan


def eventually(holds: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE / 3
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def is_unlocked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def judge(plan: Plan, status: int, out: str, err: str) -> str | None:
    """Says what is wrong with how a job ended."""
    named = {int(rank) for rank in re.findall(r"\brank (\d+)", err)}
    deaths = {f"rank {rank} on {plan.hosts[rank]} was killed by SIGKILL" for rank in plan.killers}
    if plan.victim == "launcher":
        is_right = status in (-plan.weapon, 128 + plan.weapon) and not named
        return None if is_right else "the launcher did not die alone"
    if plan.victim == "agent":
        is_right = status == 1 and not named and set(re.findall(r"node\d", err)) == {plan.hosts[plan.killers[0]]}
        return None if is_right else "the agent's host was not the one blamed"
    if named - {plan.straggler} != set(plan.killers) or not all(death in err for death in deaths):
        return "the victims were not the ones blamed"
    # A death before MPI_Init has returned may end the job.
    if not plan.is_tolerant or (plan.moment == "start" and "the other ranks go on" not in err):
        return None if status == 128 + signal.SIGKILL else "the status is not the victim's"
    survivors = [rank for rank in range(len(plan.hosts)) if rank not in plan.killers]
    results = re.findall(r"^rank (\d+): sum (\d+), story (\w+)$", out, re.MULTILINE)
    if status != 0 or sorted(int(rank) for rank, _, _ in results) != survivors:
        return "the survivors did not all finish"
    if {(int(total), story) for _, total, story in results} != {(sum(survivors), results[0][2])}:
        return "the survivors differ, or have the wrong sum"
    return None


def run(plan: Plan) -> str | None:
    lock = SCRATCH / str(plan.seed)
    lock.touch()
    survivors = len(plan.hosts) - len(plan.killers) if plan.is_survived() else 0
    command = ["mpiexec", *plan.flags, "./chaos", str(lock), str(survivors), str(plan.seed % 1000), *plan.orders]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True) as job:
        if plan.victim == "launcher":
            if plan.moment == "init" and job.stdout:
                select.select([job.stdout], [], [], PATIENCE)
            time.sleep(plan.delay)
            job.send_signal(plan.weapon)
        try:
            out, err = job.communicate(timeout=PATIENCE)
            fault = judge(plan, job.returncode, out, err)
        except subprocess.TimeoutExpired:
            asked = subprocess.run(["rampion", "ps", str(job.pid)], capture_output=True, text=True, check=False)
            job.kill()
            out, err, fault = asked.stdout, "", "it hangs"
    if not eventually(lambda: is_unlocked(lock)):
        fault = "a rank is left"
    lock.unlink()
    return fault and f"seed {plan.seed}: {fault}\n{' '.join(command)}\nexited with {job.returncode}\n{out}{err}"


def belongings() -> set[str]:
    """Every host's processes of a job, and the files in each place where a job might leave one."""
    found = set()
    for host in HOSTS:
        survey = f"grep -sxE 'chaos|mpiexec|rampion' /proc/[0-9]*/comm; find /dev/shm /run/cluster/{host}/tmp ~ {Path.cwd()}"
        command = ["sh", "-c", survey] if host == HOSTS[0] else [*SSH, host, survey]
        found |= {f"{host}: {line}" for line in subprocess.check_output(command, text=True).splitlines()}
    return found


def main(runs: int, first: int) -> int:
    SCRATCH.mkdir()
    os.environ["RAMPION_SSH"] = " ".join(SSH)
    for host in HOSTS[1:]:
        subprocess.run([*SSH, "-fNM", host], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    plans, before, failures = [draw(seed) for seed in range(first, first + runs)], belongings(), 0
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for start in range(0, runs, BATCH):
            for fault in filter(None, pool.map(run, plans[start : start + BATCH])):
                print(fault, flush=True)
                failures += 1
            if not eventually(lambda: belongings() <= before):
                print(f"left by the {BATCH} seeds from {first + start}:", *sorted(belongings() - before), sep="\n")
                return 1
    kinds = Counter((plan.victim, len(set(plan.hosts)), plan.is_tolerant) for plan in plans)
    for (victim, hosts, is_tolerant), count in sorted(kinds.items()):
        print(f"{count:5} killed the {victim} on {hosts} host(s), fault tolerance {'on' if is_tolerant else 'off'}")
    print(f"{runs} runs, {failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2])))
