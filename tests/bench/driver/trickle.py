"""The benchmarks of trickle runs: many quiet companies, and one changed row among many."""

import json
import os
import random
from pathlib import Path

from measure import expect, measure
from programs import scratch
from report import Target

PUSHED = "version: 1\nroutes:\n  items:\n    source: {push: true, key: Code}\n"
PHASES = {"the first 100 versions": 100, "the next 900": 900, "100 more": 100}


def companies() -> list[Target]:
    figures = json.loads(measure([os.environ["BENCH_COMPANIES"], os.environ["BENCH_ERPSYNC"]], Path.cwd())[1])
    for name, run in figures["runs"].items():
        expect("the companies that the run reports", run["reported"], figures["companies"])
        print(f"{name}: {run['seconds']:.2f} s, {run['requests']:,} source requests")
    live = figures["runs"]["live"]
    expect("the rows that the trickle updated", live["updated"], figures["with_events"])
    counts = [f"{count:,} {what.replace('_', ' ')}" for what, count in figures["counts"].items() if count]
    print("a live run takes", ", ".join(counts), "\n")
    return [Target("the number of companies without events that were asked", live["quiet_companies_asked"], 0, "")]


def stored_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet"))


def cpu_ms_per_version(rows: int) -> dict[str, float]:
    erpsync, text = os.environ["BENCH_ERPSYNC"], random.Random(rows)
    with scratch() as folder:
        (folder / "erpsync.yaml").write_text(PUSHED)
        with (folder / "rows.jsonl").open("w") as file:
            for row in range(rows):
                print(json.dumps({"Code": f"IT-{row:07}", "Name": text.randbytes(40).hex()}), file=file)
        for arguments in (["apply", "--activate"], ["push", "items", "rows.jsonl"], ["run", "items"]):
            cost, _ = measure([erpsync, *arguments], folder)
            print(f"{rows:,} rows, `{arguments[0]}`: {cost.wall_seconds:.1f} s")
        costs = {}
        for seed, (phase, versions) in enumerate(PHASES.items()):
            before = stored_bytes(folder)
            cost, _ = measure([os.environ["BENCH_VERSIONS"], str(rows), str(versions), str(seed)], folder)
            costs[phase] = cost.cpu_seconds / versions * 1000
            print(
                f"{rows:,} rows, {phase}, each: {costs[phase]:.1f} ms of CPU,",
                f"{cost.wall_seconds / versions * 1000:.1f} ms in all,",
                f"{(stored_bytes(folder) - before) / versions / 1000:.1f} kB of new segments",
            )
        cost, lines = measure([erpsync, "rows", "items"], folder)
        expect("the rows of the last version", lines.count("\n"), rows)
        print(f"{rows:,} rows, reading the last version: {cost.wall_seconds:.2f} s\n")
        return costs


def one_row() -> list[Target]:
    few, many = cpu_ms_per_version(1_000), cpu_ms_per_version(1_000_000)
    what = "the CPU time of one row among a million, against a thousand, in"
    return [Target(f"{what} {phase},", many[phase] / few[phase], 3, " times") for phase in PHASES]
