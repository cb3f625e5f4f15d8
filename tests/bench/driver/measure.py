"""What a process costs, as the kernel counts it."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

MIB = 1 << 20


class Broken(Exception):
    """A program failed or gave a wrong result, so its figures mean nothing."""


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float


def expect(what: str, actual: object, wanted: object) -> None:
    if actual != wanted:
        raise Broken(f"{what}: expected {wanted}, got {actual}")


def measure(command: Sequence[str | Path], folder: Path, wanted_status: int = 0) -> tuple[Cost, str]:
    """Runs a command, and gives its cost and output. The cost includes the children that it waited for.

    A child's peak memory starts at that of this process, which must therefore stay small.
    """
    began = time.monotonic()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    expect(f"the exit status of `{' '.join(map(str, command))}`", process.returncode, wanted_status)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - began, peak_bytes / MIB), output


def median_of(costs: Sequence[Cost]) -> Cost:
    return Cost(
        median(cost.cpu_seconds for cost in costs),
        median(cost.wall_seconds for cost in costs),
        median(cost.peak_mib for cost in costs),
    )


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
