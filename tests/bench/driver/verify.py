"""Verifying a target, beside loading it. BENCH_VERIFY_ROWS sets another number of rows than a million."""

import json
import os
import sqlite3
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from delivery import COUNT_WRITES, NEEDS_ATTENTION
from measure import Cost, expect, measure
from mirror import postgres
from programs import HERE, scratch, serve_list
from report import Target, print_table

# As the server's shop has it.
ROWS_PER_EDIT = 1_000
EDIT_TABLE = """UPDATE items SET "Name" = 'Edited' WHERE _key LIKE '%000'"""
# A job's collection has its checkpoint, its lease and its requests.
IS_CHECKPOINT = "collection LIKE 'verify#%' OR collection LIKE 'run#%' OR collection = 'alarms'"
SECONDS_BETWEEN_LOOKS = 0.05


def call(folder: Path, *arguments: str, status: int = 0) -> tuple[Cost, str]:
    return measure([os.environ["BENCH_ERPSYNC"], "--json", *arguments], folder, status)


@contextmanager
def files_seen(folder: Path) -> Iterator[set[Path]]:
    """Also those that are removed again before the block ends."""
    seen: set[Path] = set()
    ended = threading.Event()

    def look() -> None:
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            seen.update(segments(folder))

    watcher = threading.Thread(target=look)
    watcher.start()
    try:
        yield seen
    finally:
        ended.set()
        watcher.join()
        seen.update(segments(folder))


def segments(folder: Path) -> set[Path]:
    """Unlike `rglob`, `walk` passes over a folder that is removed meanwhile."""
    return {Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name.endswith(".parquet")}


def load(folder: Path, route: str, rows: int) -> Cost:
    cost, output = call(folder, "run", route)
    totals = json.loads(output)["totals"]
    expect(
        "the rows read and delivered", (totals["inserted"], totals["delivered"]), (rows, 0 if route == "read" else rows)
    )
    return cost


def verification(folder: Path, route: str, rows: int) -> tuple[Cost, int, list[str]]:
    """Gives its cost, its writes that are no checkpoints, and its last cells in the table."""
    before = segments(folder)
    with closing(sqlite3.connect(folder / ".erpsync/store.db", isolation_level=None)) as store:
        store.executescript(COUNT_WRITES)
        with files_seen(folder) as seen:
            cost, output = call(folder, "verify", route, status=NEEDS_ATTENTION)
        writes, checkpoints = store.execute(f"SELECT count(*), sum({IS_CHECKPOINT}) FROM writes").fetchone()
    report, edited = json.loads(output), len(range(0, rows, ROWS_PER_EDIT))
    wanted = {"matching": rows - edited, "differing": edited, "missing": 0, "extra": 0, "unknown": 0}
    expect("what `verify` found", {name: report[name] for name in wanted}, wanted)
    expect("the records that it lists", len(report["records"]), edited)
    counts = [checkpoints, writes - checkpoints, len(seen - before), len(segments(folder) - before)]
    return cost, writes - checkpoints, [f"{count:,}" for count in counts]


def verify() -> list[Target]:
    def line(name: str, cost: Cost, counts: list[str] | None = None) -> list[str]:
        return [
            name,
            f"{cost.cpu_seconds:.1f}",
            f"{cost.wall_seconds:.1f}",
            f"{cost.peak_mib:.0f}",
            *(counts or [""] * 4),
        ]

    rows = int(os.environ.get("BENCH_VERIFY_ROWS", 1_000_000))
    lines = [["Run", "CPU s", "Wall s", "Peak MiB", "Checkpoint writes", "Other writes", "Files", "Files kept"]]
    targets = []
    with serve_list(rows) as server, postgres() as database:
        for route in ("read", "shop", "table"):
            with scratch() as folder:
                (folder / "erpsync.yaml").write_text(
                    (HERE / "verify.yaml").read_text().replace("SERVER_URL", server.url)
                )
                set_secret = [os.environ["BENCH_ERPSYNC"], "secret", "set", "URL"]
                subprocess.run(set_secret, input=database.url.encode(), cwd=folder, check=True, capture_output=True)
                call(folder, "apply", "--activate")
                loaded = load(folder, route, rows)
                lines.append(line("The read alone" if route == "read" else f"Load the {route}", loaded))
                if route == "read":
                    continue
                if route == "table":
                    database.run(EDIT_TABLE)
                cost, writes, counts = verification(folder, route, rows)
            lines.append(line(f"Verify the {route}", cost, counts))
            targets += [
                Target(
                    f"the CPU time for the {route}, against its load,",
                    cost.cpu_seconds / loaded.cpu_seconds,
                    2,
                    " times",
                ),
                Target(f"the peak for the {route}", cost.peak_mib, 200, " MiB"),
                Target(f"the count of other writes for the {route}", writes, 100, ""),
            ]
    print(f"{rows:,} rows, of which one in {ROWS_PER_EDIT:,} differs\n")
    print_table(lines)
    return targets
