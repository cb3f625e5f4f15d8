"""The benchmarks of reading a whole source."""

from collections import defaultdict

from programs import ORDERED, RANDOM, Erpsync, Load, dlt_load, erpsync_load, scratch, serve
from report import Target, print_loads, typical

REPEATS = 3


def first_load() -> list[Target]:
    loads: dict[str, list[Load]] = defaultdict(list)
    with serve(200_000) as server:
        # Taking turns spreads any other load on the machine over both programs.
        for _ in range(REPEATS):
            for source in ORDERED, RANDOM:
                loads[f"erpsync, {source.name}"].append(erpsync_load(server, source))
                loads[f"dlt, {source.name}"].append(dlt_load(server, source))
    print_loads(server, loads)

    def share(name: str) -> float:
        return 100 * typical(loads[f"erpsync, {name}"]).cpu_seconds / typical(loads[f"dlt, {name}"]).cpu_seconds

    print(f"no target: erpsync's share of dlt's CPU time with {RANDOM.name} is {share(RANDOM.name):.1f}%")
    return [Target(f"erpsync's share of dlt's CPU time with {ORDERED.name}", share(ORDERED.name), 10, "%")]


def million() -> list[Target]:
    loads: dict[str, list[Load]] = defaultdict(list)
    with serve(1_000_000) as server:
        for _ in range(REPEATS):
            for source in ORDERED, RANDOM:
                with scratch() as folder:
                    erpsync = Erpsync(folder, server, source)
                    loads[f"first load, {source.name}"].append(erpsync.first_load())
                    loads[f"no change, {source.name}"].append(erpsync.unchanged_full_run())
    print_loads(server, loads)
    highest = max(load.cost.peak_mib for repeats in loads.values() for load in repeats)
    return [Target("the highest peak memory of any run", highest, 200, " MiB")]
