"""Prints figures as Markdown tables, and checks them against their targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from measure import Cost, median_of
from programs import Load, Server


@dataclass(frozen=True)
class Target:
    what: str
    actual: float
    limit: float
    unit: str
    is_least: bool = False

    def is_met(self) -> bool:
        return self.actual >= self.limit if self.is_least else self.actual <= self.limit

    def __str__(self) -> str:
        verdict = "met" if self.is_met() else "MISSED"
        bound = f"at {'least' if self.is_least else 'most'} {self.limit:g}{self.unit}"
        return f"{verdict}: {self.what} is {self.actual:.1f}{self.unit}; the target is {bound}"


def typical(loads: Sequence[Load]) -> Cost:
    return median_of([load.cost for load in loads])


def print_loads(server: Server, loads: Mapping[str, Sequence[Load]]) -> None:
    print(f"{server.rows:,} rows, {server.json_bytes / 1e6:.1f} MB of JSON\n")
    lines = [["Run", "CPU s", "CPU s, range", "Wall s", "Peak MiB", "Stored MB"]]
    for name, repeats in loads.items():
        cost, seconds = typical(repeats), [load.cost.cpu_seconds for load in repeats]
        times = [f"{cost.cpu_seconds:.2f}", f"{min(seconds):.2f}-{max(seconds):.2f}", f"{cost.wall_seconds:.2f}"]
        lines.append([name, *times, f"{cost.peak_mib:.0f}", f"{repeats[-1].stored_bytes / 1e6:.1f}"])
    print_table(lines)


def print_table(lines: list[list[str]]) -> None:
    """The first line has the headings."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|")
    print()
