"""The benchmarks of reading a whole source."""

import json
import time
from collections import defaultdict
from contextlib import closing
from http.client import HTTPConnection
from math import log
from statistics import median
from urllib.parse import urlsplit

from programs import LISTED, ORDERED, RANDOM, Erpsync, Load, Server, dlt_load, erpsync_load, scratch, serve, serve_list
from report import Target, print_loads, print_table, typical

REPEATS = 3


def first_load() -> list[Target]:
    loads: dict[str, list[Load]] = defaultdict(list)
    with serve(200_000) as server:
        # Taking turns spreads any other load on the machine over all programs.
        for _ in range(REPEATS):
            loads["erpsync"].append(erpsync_load(server, ORDERED))
            loads["dlt"].append(dlt_load(server, ORDERED))
            loads["dlt with Arrow"].append(dlt_load(server, ORDERED, "dlt_arrow.py"))
            loads[f"erpsync, {RANDOM.name}"].append(erpsync_load(server, RANDOM))
    print_loads(server, loads)

    def lead(peer: str, least: float) -> Target:
        times = typical(loads[peer]).cpu_seconds / typical(loads["erpsync"]).cpu_seconds
        return Target(f"the CPU time of {peer} against erpsync's", times, least, " times", is_least=True)

    return [lead("dlt", 10), lead("dlt with Arrow", 2)]


def scale() -> list[Target]:
    loads: dict[int, dict[str, list[Load]]] = {rows: defaultdict(list) for rows in (1_000_000, 10_000_000)}
    for rows, of_size in loads.items():
        with serve_list(rows) as server:
            # A short run is more at the mercy of a moment's other load.
            for source in [LISTED, RANDOM] * (REPEATS if rows == min(loads) else 1):
                with scratch() as folder:
                    erpsync = Erpsync(folder, server, source)
                    of_size[f"first load, {source.name}"].append(erpsync.first_load())
                    of_size[f"no change, {source.name}"].append(erpsync.unchanged_full_run())
        print_loads(server, of_size)
    (few, small), (many, large) = loads.items()
    allowed = round(many * log(many) / (few * log(few)), 1)
    growth = {name: typical(large[name]).cpu_seconds / typical(small[name]).cpu_seconds for name in small}
    highest = max(typical(repeats).peak_mib for of_size in loads.values() for repeats in of_size.values())
    targets = [Target(f"the growth of CPU time ({name})", times, allowed, " times") for name, times in growth.items()]
    return [*targets, Target("the highest peak memory of any run", highest, 200, " MiB")]


def requests_alone(server: Server) -> float:
    """The seconds that it takes to fetch every page, parsing only the link at its start."""
    began, address = time.monotonic(), urlsplit(server.url)
    with closing(HTTPConnection(address.netloc)) as connection:
        path: str | None = f"/nl/{LISTED.path}"
        while path:
            connection.request("GET", path)
            link = json.loads(connection.getresponse().read().partition(b',"data"')[0] + b"}")["next"]
            path = link and link.removeprefix(server.url)
    return time.monotonic() - began


def slow_source() -> list[Target]:
    lines, targets = [["Pages", "Requests alone, s", "Run, s"]], []
    for page_size in 1_000, 5_000:
        with serve_list(200_000, page_size, delay_ms=100) as server:
            pairs = [(requests_alone(server), erpsync_load(server, LISTED).cost.wall_seconds) for _ in range(REPEATS)]
        alone, run = (median(times) for times in zip(*pairs, strict=True))
        lines.append([f"{server.rows // page_size} of {page_size:,} rows", f"{alone:.2f}", f"{run:.2f}"])
        targets.append(Target(f"the time added to pages of {page_size:,} rows", 100 * (run / alone - 1), 10, "%"))
    print_table(lines)
    return targets
