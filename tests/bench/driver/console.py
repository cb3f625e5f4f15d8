"""The benchmark of the console: how long each page takes over a large store, and how much of it the page reads."""

import html
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from console_pages import ENTRIES, PARTITIONS, Page, pages
from measure import Broken, expect, measure
from programs import HERE, scratch
from report import Target, print_table

MOST_MS = 300
REPEATS = 5
NEXT_PART = re.compile(r'(?:rel="next"|data-more><a) href="([^"]*)"')


@dataclass(frozen=True)
class Answer:
    ms: float
    reads: int
    items: int


class Visitor:
    def __init__(self, connection: HTTPConnection, token: str) -> None:
        self.connection = connection
        connection.request("POST", "/sign-in", urlencode({"token": token}))
        response = connection.getresponse()
        response.read()
        expect("the status of signing in", response.status, 303)
        self.cookie = response.headers["set-cookie"].partition(";")[0]
        self.get("counts")

    def get(self, address: str, status: int = 200) -> str:
        self.connection.request("GET", f"/{address}", headers={"cookie": self.cookie})
        response = self.connection.getresponse()
        text = response.read().decode()
        expect(f"the status of /{address}", response.status, status)
        return text

    def walk(self, page: Page) -> Iterator[Answer]:
        address, text = page.address, ""
        for _ in range(page.parts):
            began = time.monotonic()
            text = self.get(address, page.status)
            ms = (time.monotonic() - began) * 1000
            counts = json.loads(self.get("counts"))
            yield Answer(ms, counts["reads"], counts["items_read"])
            if not (link := NEXT_PART.search(text)):
                break
            address = html.unescape(link[1])
        if page.shows.lower() not in text.lower():
            raise Broken(f"/{address} does not show `{page.shows}`")


def visit(folder: Path, asked: list[Page]) -> dict[Page, list[Answer]]:
    """Nothing is warmed up, so the first answers count too. Each round asks for every page once."""
    command = [os.environ["BENCH_CONSOLE"]]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        server = json.loads(process.stdout.readline())
        answers: dict[Page, list[Answer]] = {page: [] for page in asked}
        with closing(HTTPConnection(server["address"])) as connection:
            visitor = Visitor(connection, server["token"])
            for page in asked * REPEATS:
                answers[page] += visitor.walk(page)
        return answers


def check_targets(answers: dict[Page, list[Answer]]) -> list[Target]:
    """Gives the targets that are missed, or else the closest of each kind."""
    lines, times, items = [["Page", "Parts", "Median ms", "Worst ms", "Reads", "Items", "Bound"]], [], []
    for page, own in answers.items():
        times.append(Target(f"the worst time of /{page.address}", max(it.ms for it in own), MOST_MS, " ms"))
        items.append(
            Target(f"the most read by /{page.address}", max(it.items for it in own), page.most_items, " items")
        )
        figures = [len(own) / REPEATS, median(it.ms for it in own), times[-1].actual, max(it.reads for it in own)]
        figures += [items[-1].actual, page.most_items]
        lines.append([f"/{page.address}", *(f"{figure:,.0f}" for figure in figures)])
    print_table(lines)
    closest = [max(kind, key=lambda target: target.actual / target.limit) for kind in (times, items)]
    return [target for target in times + items if target in closest or not target.is_met()]


def console() -> list[Target]:
    with scratch() as folder:
        (folder / "erpsync.yaml").write_text((HERE / "console.yaml").read_text())
        cost, runs = measure([os.environ["BENCH_CONSOLE"], str(PARTITIONS), str(ENTRIES)], folder)
        print(f"filling two routes of {PARTITIONS:,} partitions and {ENTRIES:,} entries: {cost.wall_seconds:.0f} s\n")
        return check_targets(visit(folder, pages(**json.loads(runs))))
