"""The benchmark of webhooks under `serve`."""

import json
import os
from pathlib import Path
from statistics import median, quantiles

from measure import measure
from report import Target


def webhooks() -> list[Target]:
    figures = json.loads(measure([os.environ["BENCH_WEBHOOKS"], os.environ["BENCH_ERPSYNC"]], Path.cwd())[1])
    latencies, burst = figures["latencies_ms"], figures["burst"]
    print(f"{len(latencies)} single events: median {median(latencies):.0f} ms, longest {max(latencies):.0f} ms")
    print(
        f"a burst of {burst['events']:,} events: acknowledged in {burst['acknowledged_seconds']:.1f} s,",
        f"delivered in {burst['delivered_seconds']:.1f} s\n",
    )
    return [
        Target("the time from webhook to target at p95", quantiles(latencies, n=20)[-1], 250, " ms"),
        Target("the number of the burst's events that were lost", burst["lost"], 0, ""),
    ]
