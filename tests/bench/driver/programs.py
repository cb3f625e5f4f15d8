"""The server, and the two programs that read it. Each load is checked after it is measured."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import Broken, Cost, expect, measure, size_of

PAGE_SIZE = 5_000
HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Server:
    url: str
    rows: int
    json_bytes: int


@dataclass(frozen=True)
class Source:
    """One way to read the server's items."""

    name: str
    route: str
    # For dlt: the first page, and where a page has its rows and its next link.
    path: str
    rows_at: str
    link_at: str


ORDERED = Source("ordered keys", "ordered", "odata/v4/Items?$orderby=No", "value", "'@odata.nextLink'")
LISTED = Source("ordered keys", "listed", "rest/Items", "data", "next")
RANDOM = Source("random keys", "random", "rest/Items", "data", "next")


@dataclass(frozen=True)
class Load:
    cost: Cost
    stored_bytes: int


def serve(rows: int) -> AbstractContextManager[Server]:
    """The sandbox ERP."""
    return _serve(rows, [os.environ["BENCH_SERVER"], str(rows), str(PAGE_SIZE)])


def serve_list(rows: int, page_size: int = PAGE_SIZE, delay_ms: int = 0) -> AbstractContextManager[Server]:
    """Only the REST list, of rows that repeat under new keys."""
    return _serve(rows, [os.environ["BENCH_PAGES"], str(rows), str(page_size), str(delay_ms)])


@contextmanager
def _serve(rows: int, command: list[str]) -> Iterator[Server]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        line = process.stdout.readline()
        if not line:
            raise Broken("the server did not start")
        ready = json.loads(line)
        yield Server(ready["url"], rows, ready["bytes"])


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="erpsync-bench-") as folder:
        yield Path(folder)


class Erpsync:
    """A new data folder with the benchmark's configuration."""

    def __init__(self, folder: Path, server: Server, source: Source) -> None:
        self.program, self.folder, self.server, self.route = os.environ["BENCH_ERPSYNC"], folder, server, source.route
        config = (HERE / "erpsync.yaml").read_text().replace("ERP_URL", server.url)
        (folder / "erpsync.yaml").write_text(config.replace("PAGE_SIZE", str(PAGE_SIZE)))
        measure([self.program, "apply", "--activate"], folder)

    def first_load(self) -> Load:
        return self._run("incremental", inserted=self.server.rows)

    def unchanged_full_run(self) -> Load:
        before = self._segments()
        load = self._run("full", inserted=0)
        expect("the files that a run without changes wrote or removed", len(before ^ self._segments()), 0)
        return load

    def _segments(self) -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in self.folder.rglob("*.parquet")}

    def _run(self, run_type: str, inserted: int) -> Load:
        cost, output = measure([self.program, "--json", "run", self.route, "--type", run_type], self.folder)
        [result] = json.loads(output)["partitions"]
        wanted = {"actual": "copy", "version": 1, "inserted": inserted, "updated": 0, "deleted": 0, "held_deletes": 0}
        expect("erpsync's report", {name: result[name] for name in wanted}, wanted)
        versions = json.loads(measure([self.program, "--json", "versions", self.route], self.folder)[1])
        expect("erpsync's versions", len(versions), 1)
        expect("the rows that erpsync holds, and their bytes", self._held(), (self.server.rows, self.server.json_bytes))
        return Load(cost, size_of(self.folder / ".erpsync"))

    def _held(self) -> tuple[int, int]:
        rows = json_bytes = 0
        with subprocess.Popen([self.program, "rows", self.route], cwd=self.folder, stdout=subprocess.PIPE) as process:
            assert process.stdout
            for line in process.stdout:
                rows += 1
                json_bytes += len(line) - 1
        expect("the exit status of `erpsync rows`", process.returncode, 0)
        return rows, json_bytes


def erpsync_load(server: Server, source: Source) -> Load:
    with scratch() as folder:
        return Erpsync(folder, server, source).first_load()


def dlt_load(server: Server, source: Source, script: str = "dlt_load.py") -> Load:
    python = os.environ["BENCH_DLT_PYTHON"]
    with scratch() as folder:
        arguments = [f"{server.url}/nl/", source.path, source.rows_at, source.link_at]
        cost, _ = measure([python, HERE / script, *arguments], folder)
        table = folder / "output/erp/items"
        _, counts = measure([python, HERE / "dlt_count.py", table], folder)
        expect("the rows that dlt holds, and their distinct keys", json.loads(counts), [server.rows, server.rows])
        return Load(cost, size_of(table))
