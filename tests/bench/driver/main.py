"""Runs benchmarks by name. `infra/bench` builds what they need and starts this."""

import argparse
import sys
from collections.abc import Callable

import loads
import trickle
from cold_start import cold_start
from console import console
from cost import cost
from delivery import delivery
from measure import Broken
from mirror import mirror
from report import Target
from verify import verify
from webhooks import webhooks

BENCHMARKS: dict[str, Callable[[], list[Target]]] = {
    "first-load": loads.first_load,
    "scale": loads.scale,
    "slow-source": loads.slow_source,
    "mirror": mirror,
    "verify": verify,
    "cold-start": cold_start,
    "webhooks": webhooks,
    "companies": trickle.companies,
    "console": console,
    "cost": cost,
    # Last, since they make this process large, which would count in the peak memory of later children.
    "delivery": delivery,
    "one-row": trickle.one_row,
}


def main() -> None:
    known = ", ".join(BENCHMARKS)
    parser = argparse.ArgumentParser(prog="infra/bench", add_help=False, usage=f"%(prog)s [NAME...], out of: {known}")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--check", action="store_true", help="only check the names")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    if arguments.check:
        return

    missed = []
    for name in [name for name in BENCHMARKS if name in (arguments.names or BENCHMARKS)]:
        print(f"\n## {name}\n", flush=True)
        try:
            targets = BENCHMARKS[name]()
        except Broken as error:
            sys.exit(f"bench: {name}: {error}")
        print(*targets, sep="\n", flush=True)
        if not all(target.is_met() for target in targets):
            missed.append(name)
    if missed:
        sys.exit(f"bench: missed a target in {', '.join(missed)}")


if __name__ == "__main__":
    main()
