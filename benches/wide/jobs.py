"""Runs one job so that, whatever it does, it ends on time and leaves no process spinning."""

import contextlib
import ctypes
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 2


@dataclass
class Ended:
    output: str
    # Empty if it succeeded.
    fault: str
    hung: bool


def children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(path.read_bytes().rsplit(b") ", 1)[1].split()[1]) == os.getpid():
                found.append(int(path.parent.name))
    return found


def run(command: list[str], env: dict[str, str], folder: Path, seconds: float) -> Ended:
    # Launchers put ranks in sessions of their own. This way any that outlive their launcher become our children.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    output, errors, hung, others = folder / "output", folder / "errors", False, set(children())
    with output.open("wb") as out, errors.open("wb") as err:
        job = subprocess.Popen(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err,
                               start_new_session=True)
    try:
        job.wait(seconds)
    except subprocess.TimeoutExpired:
        hung = True
    finally:
        job.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(GRACE_SECONDS)
        job.kill()
        job.wait()
        while orphans := set(children()) - others:
            for pid in orphans:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    complaint = " ".join(errors.read_text(errors="replace").split())[:200]
    fault = f"no end after {seconds:.0f} s" if hung else f"exit {job.returncode}: {complaint}" if job.returncode else ""
    # A line that was cut short could pass for a smaller figure.
    return Ended(output.read_text(errors="replace").rpartition("\n")[0], fault, hung)
