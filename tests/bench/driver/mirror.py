"""A first mirror of a million rows, beside psql's own COPY of them."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import Cost, expect, measure, median_of
from programs import HERE, ORDERED, Erpsync, Server, scratch, serve
from report import Target, print_table

REPEATS = 3
COPY, MIRROR, WHOLE = "psql's COPY", "erpsync, from the stored version", "erpsync, with the read of the source"


@dataclass(frozen=True)
class Database:
    url: str
    programs: str

    def run(self, statement: str) -> tuple[Cost, str]:
        return measure([f"{self.programs}/psql", "-XqAt", "--dbname", self.url, "--command", statement], HERE)

    def drop(self, table: str) -> None:
        """The checkpoint keeps one load's writes from slowing down the next."""
        self.run(f"DROP TABLE {table}")
        self.run("CHECKPOINT")


@contextmanager
def postgres() -> Iterator[Database]:
    script = HERE.parents[2] / "infra/servers/postgres"
    with (
        scratch() as folder,
        subprocess.Popen([script, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        assert process.stdout
        yield Database(**json.loads(process.stdout.readline()))


def mirror_of(server: Server, database: Database, folder: Path, *commands: list[str]) -> Cost:
    """Gives the cost of the last command."""
    erpsync = Erpsync(folder, server, ORDERED)
    config = (folder / "erpsync.yaml").read_text()
    config = config.replace("connections:", "connections:\n  reports: {type: postgres, url: '${secrets.URL}'}")
    config = config.replace("  ordered:", "  ordered:\n    target: {connection: reports, table: items}")
    (folder / "erpsync.yaml").write_text(config)
    subprocess.run(
        [erpsync.program, "secret", "set", "URL"],
        input=database.url.encode(),
        cwd=folder,
        check=True,
        capture_output=True,
    )
    costs = [measure([erpsync.program, *command], folder)[0] for command in (["apply", "--activate"], *commands)]
    expect("the table's rows", int(database.run("SELECT count(*) FROM items")[1]), server.rows)
    return costs[-1]


def mirror() -> list[Target]:
    costs: dict[str, list[Cost]] = defaultdict(list)
    with serve(1_000_000) as server, postgres() as database:
        for _ in range(REPEATS):
            with scratch() as folder:
                read = ["run", "ordered", "--no-deliver"]
                costs[MIRROR].append(mirror_of(server, database, folder, read, ["queue", "sync"]))
                database.run(f"\\copy items TO '{folder}/rows'")
                database.run("CREATE TABLE copied (LIKE items INCLUDING ALL)")
                database.drop("items")
                costs[COPY].append(database.run(f"\\copy copied FROM '{folder}/rows'")[0])
                database.drop("copied")
            with scratch() as folder:
                costs[WHOLE].append(mirror_of(server, database, folder, ["run", "ordered"]))
                database.drop("items")
    typical = {name: median_of(repeats) for name, repeats in costs.items()}
    lines = [[name, f"{cost.wall_seconds:.2f}", f"{cost.peak_mib:.0f}"] for name, cost in typical.items()]
    print_table([["Load", "Wall s", "Peak MiB"], *lines])
    ratio = typical[MIRROR].wall_seconds / typical[COPY].wall_seconds
    peak = max(cost.peak_mib for name in (MIRROR, WHOLE) for cost in costs[name])
    return [
        Target("the mirror's time against psql's", ratio, 2, " times"),
        Target("the highest peak", peak, 200, " MiB"),
    ]
