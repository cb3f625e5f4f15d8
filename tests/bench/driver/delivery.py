"""The benchmark of delivery: its rate, what waiting entries cost, and its writes to the store."""

import json
import os
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from measure import Broken, Cost, expect, measure
from programs import HERE, scratch
from report import Target
from shop import Seen, Shop

LATENCY_MS = 20
CONCURRENCY = 16
ALLOWED = CONCURRENCY * 1000 / LATENCY_MS
LISTINGS = 9
NEEDS_ATTENTION = 3

# Each commit marks what it puts with a revision of its own.
COUNT_WRITES = """
    CREATE TABLE writes (collection TEXT, revision INTEGER);
    CREATE TRIGGER puts AFTER INSERT ON items BEGIN INSERT INTO writes VALUES (new.collection, new.revision); END;
    CREATE TRIGGER deletes AFTER DELETE ON items BEGIN INSERT INTO writes VALUES (old.collection, NULL); END;
"""
WRITES_BY_KIND = """
    SELECT substr(collection, 1, instr(collection || '#', '#') - 1), count(*) FROM writes GROUP BY 1 ORDER BY 2 DESC
"""


@dataclass(frozen=True)
class Systems:
    erp_url: str
    shop: Shop

    def seen(self, records: int) -> Seen:
        """What the shop got since it was last asked, which must be each of so many records once."""
        seen = self.shop.take_seen()
        expect("the shop's requests and records", (len(seen.arrivals), len(seen.request_lines)), (records, records))
        if seen.most_at_once > CONCURRENCY:
            raise Broken(f"the shop had {seen.most_at_once} requests at once")
        if records and seen.mean_ms() < LATENCY_MS:
            raise Broken(f"the shop answered too soon, in {seen.mean_ms():.2f} ms")
        return seen


@dataclass(frozen=True)
class Project:
    systems: Systems
    folder: Path

    def call(self, *arguments: str, status: int = 0) -> tuple[Cost, str]:
        return measure([os.environ["BENCH_ERPSYNC"], *arguments], self.folder, status)

    def rate(self, what: str, route: str, records: int) -> Target:
        """From the arrival of the first request at the shop to its last answer."""
        cost, _ = self.call("run", route)
        seen = self.systems.seen(records)
        rate = records / seen.seconds()
        print(
            f"{what}: {records:,} records at {rate:.0f} a second;",
            f"the shop answered in {seen.mean_ms():.1f} ms;",
            f"the whole run took {cost.wall_seconds:.1f} s, and {cost.cpu_seconds:.1f} s of CPU",
        )
        return Target(f"the share of the allowed rate, {what},", rate / ALLOWED * 100, 85, "%", is_least=True)

    def let_wait(self, entries: int) -> None:
        cost, _ = self.call("run", "orphans", status=NEEDS_ATTENTION)
        self.systems.seen(0)
        waiting = json.loads(self.call("--json", "queue", "list", "--status", "parent_not_synced")[1])
        expect("the entries that wait for a parent", len(waiting), entries)
        print(f"reading {entries:,} records and finding that they must wait: {cost.wall_seconds:.1f} s")

    def listing_ms(self, entries: int) -> float:
        took = median(self.call("queue", "list")[0].wall_seconds for _ in range(LISTINGS)) * 1000
        print(f"`queue list` with {entries:,} waiting: {took:.0f} ms")
        return took

    def print_writes(self, records: int) -> None:
        """It cannot see the delete of an item that is not there, nor a commit that only deletes."""
        with closing(sqlite3.connect(self.folder / ".erpsync/store.db", isolation_level=None)) as store:
            store.executescript(COUNT_WRITES)
            for phase, arguments, sent in [
                ("queueing", ["run", "items", "--no-deliver"], 0),
                ("delivering", ["queue", "sync", "items"], records),
            ]:
                self.call(*arguments)
                self.systems.seen(sent)
                commits, writes = store.execute("SELECT count(DISTINCT revision), count(*) FROM writes").fetchone()
                kinds = [(kind, count / records) for kind, count in store.execute(WRITES_BY_KIND)]
                listed = ", ".join(f"{kind} {each:.2f}" for kind, each in kinds if each >= 0.005)
                print(f"{phase}, per record: {commits / records:.3f} commits, {writes / records:.2f} writes ({listed})")
                store.execute("DELETE FROM writes")


@contextmanager
def project(systems: Systems, orphans: str = "Few") -> Iterator[Project]:
    config = (HERE / "delivery.yaml").read_text().replace("CONCURRENCY", str(CONCURRENCY)).replace("ORPHANS", orphans)
    config = config.replace("ERP_URL", systems.erp_url).replace("SHOP_URL", systems.shop.url)
    with scratch() as folder:
        (folder / "erpsync.yaml").write_text(config)
        new = Project(systems, folder)
        new.call("apply", "--activate")
        yield new


def delivery(records: int = 10_000, few: int = 1_000, many: int = 100_000) -> list[Target]:
    """`few` fills the first page of `queue list`, so listing `many` has no more to show."""
    tables = [f"Items={records}", "Parents=0", f"Few={few}", f"Many={many}"]
    command = [os.environ["BENCH_DELIVERY"], *tables]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        systems = Systems(process.stdout.readline().strip(), Shop(LATENCY_MS))
        with project(systems) as quiet:
            targets = [quiet.rate("with nothing waiting", "items", records)]
            quiet.listing_ms(0)
            quiet.let_wait(few)
            short_listing = quiet.listing_ms(few)
        with project(systems, "Many") as crowded:
            crowded.let_wait(many)
            slowing = crowded.listing_ms(many) / short_listing
            targets += [
                crowded.rate("in another lane", "apart", records),
                crowded.rate("in the lane where they wait", "items", records),
                Target(f"the time of `queue list` with {many:,} waiting, against {few:,},", slowing, 1.5, " times"),
            ]
        with project(systems) as counted:
            counted.print_writes(records)
    print()
    return targets
