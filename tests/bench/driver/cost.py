"""The monthly bill on AWS, computed from what the engine uses in sample hours. docs/cost.md has the method."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import measure
from report import Target, print_table

HOURS = 730
DAYS = HOURS / 24
WORKING_DAYS = 22
GB = 1 << 30

# As in template.yaml.
MEMORY_GB = {"scheduler": 0.25, "webhook": 0.25, "worker": 1.0}
ALARMS = 6
# With MaximumConcurrency set, Lambda keeps five pollers, and each asks every 20 seconds.
IDLE_RECEIVES = 5 * HOURS * 3600 / 20
# Lambda's own three lines, the usage line, and an invocation's share of the others.
LOG_BYTES_PER_INVOCATION = 1000
METRICS_OF_RUNS = 2
DAYS_OF_VERSIONS = 7
DAYS_OF_REMOVED_FILES = 35


@dataclass(frozen=True)
class Price:
    """In US dollars, on demand in us-east-1."""

    each: float
    free: float = 0


PRICES = {
    "DynamoDB write units": Price(0.625e-6),
    "DynamoDB read units": Price(0.125e-6),
    "DynamoDB GB stored": Price(0.25, 25),
    "DynamoDB GB of recovery": Price(0.20),
    "S3 puts": Price(5e-6),
    "S3 lists": Price(5e-6),
    "S3 gets": Price(0.4e-6),
    "S3 GB stored": Price(0.023),
    "SQS requests": Price(0.4e-6, 1e6),
    "EventBridge events": Price(1e-6),
    "Lambda invocations": Price(0.2e-6, 1e6),
    "Lambda GB-seconds": Price(0.0000166667, 400_000),
    "KMS requests": Price(3e-6),
    "Log GB": Price(0.50 + 0.03, 5),
    "Custom metrics": Price(0.30, 10),
    "Alarms": Price(0.10, 10),
}

# How much there is of each thing that has a price.
Amounts = dict[str, float]


def total(*parts: tuple[float, Amounts]) -> Amounts:
    return {name: sum(times * amounts.get(name, 0) for times, amounts in parts) for name in PRICES}


def beyond(sample: Amounts, quiet: Amounts) -> Amounts:
    return total((1, sample), (-1, quiet))


def dollars(amounts: Amounts, with_free_tiers: bool = False) -> float:
    if with_free_tiers:
        return sum(max(0, amount - PRICES[name].free) * PRICES[name].each for name, amount in amounts.items())
    return sum(amount * PRICES[name].each for name, amount in amounts.items())


def of_function(usage: dict[str, int], memory_gb: float) -> Amounts:
    return {
        "DynamoDB write units": usage["write_units"],
        "DynamoDB read units": usage["read_units"],
        "S3 puts": usage["object_puts"],
        "S3 lists": usage["object_lists"],
        "S3 gets": usage["object_gets"],
        "SQS requests": usage["messages_sent"] + usage["messages_received"] + usage["messages_deleted"],
        "EventBridge events": usage["outcomes"],
        "Lambda invocations": usage["invocations"],
        "Lambda GB-seconds": usage["millis"] / 1000 * memory_gb,
        "Log GB": usage["invocations"] * LOG_BYTES_PER_INVOCATION / GB,
    }


def of_storage(stored: dict[str, int]) -> Amounts:
    table = stored["table_bytes"] / GB
    return {
        "DynamoDB GB stored": table,
        "DynamoDB GB of recovery": table,
        "S3 GB stored": stored["bucket_bytes"] / GB,
    }


def at_rest(stored: Amounts, days_between_full_runs: int) -> Amounts:
    """A full run writes all rows to files that it removes again, and the bucket keeps those for a while."""
    copies = 1 + DAYS_OF_REMOVED_FILES / days_between_full_runs
    return {**stored, "S3 GB stored": stored["S3 GB stored"] * copies}


def of_exact_connector(traffic: dict[str, int]) -> Amounts:
    """A read claims and returns its share of two limits, renews both every 3 s and looks at them twice a second.

    Each request first looks up the endpoint's errors.
    """
    reads, seconds = traffic["source_reads"], traffic["source_millis"] / 1000
    return {
        "DynamoDB write units": 4 * reads + 2 * seconds / 3,
        "DynamoDB read units": 4 * reads + 4 * seconds + traffic["source_requests"],
        "Lambda GB-seconds": 0.05 * reads,
    }


def of_sample(sample: dict[str, Any], is_exact: bool) -> Amounts:
    # Records stay for a month, so a month's growth is what is stored in the long run.
    growth = beyond(of_storage(sample["stored"]), of_storage(sample["stored before"]))
    growth["S3 GB stored"] *= (DAYS_OF_VERSIONS + DAYS_OF_REMOVED_FILES) / DAYS
    return total(
        *((1, of_function(sample[function], memory)) for function, memory in MEMORY_GB.items()),
        (1, of_function(sample["clean-up"], MEMORY_GB["worker"])),
        (1, growth),
        (1, {"KMS requests": sample["traffic"]["secret_reads"]}),
        (is_exact, of_exact_connector(sample["traffic"])),
    )


def standing(hours_with_runs: float) -> Amounts:
    """A metric is billed for the hours in which it gets a value."""
    metrics = METRICS_OF_RUNS * hours_with_runs / HOURS
    return {"SQS requests": IDLE_RECEIVES, "Alarms": ALARMS, "Custom metrics": metrics}


def take_samples(scenario: str) -> tuple[dict[str, Amounts], dict[str, Amounts]]:
    """Gives what each sample hour uses, and what was stored before it."""
    samples = json.loads(measure([os.environ["BENCH_COST"], scenario], Path.cwd())[1])
    used = {name: of_sample(sample, scenario == "companies") for name, sample in samples.items()}
    return used, {name: of_storage(sample["stored before"]) for name, sample in samples.items()}


def idle() -> dict[str, Amounts]:
    used, _ = take_samples("idle")
    return {
        "Alarms, metrics and polling": standing(0),
        "Ticks": total((HOURS, used["quiet"])),
    }


def shops() -> dict[str, dict[str, Amounts]]:
    """The shop that the aim is for, and the same one with a run every 15 minutes in place of events."""
    used, stored = take_samples("shop")
    busy_hours, samples_in_catalog = 10 * DAYS, 50

    def causes(quiet: Amounts, busy: Amounts, hours_with_runs: float) -> dict[str, Amounts]:
        return {
            "Alarms, metrics and polling": standing(hours_with_runs),
            "Ticks, and runs that find no change": total((HOURS, quiet)),
            "Changes": total((busy_hours, beyond(busy, quiet))),
            "Nightly full runs": total((DAYS, beyond(used["night"], used["quiet"]))),
            "Rows and links at rest": total((samples_in_catalog, at_rest(stored["quiet"], 1))),
        }

    return {
        "Shop": causes(used["quiet"], used["busy"], busy_hours + DAYS),
        "Shop, every 15m": causes(used["quiet, polling"], used["busy, polling"], HOURS),
    }


def companies() -> dict[str, Amounts]:
    used, stored = take_samples("companies")
    count, sampled, quiet = 1500, 25, used["quiet"]
    groups = count / sampled
    each_further = total((1 / (9 * sampled), beyond(used["quiet, ten times as many"], quiet)))
    # Not sampled: upkeep's daily look at one division's subscriptions, with its share of the limits.
    look = {
        "DynamoDB write units": 12,
        "DynamoDB read units": 8,
        "Lambda GB-seconds": 0.1,
    }
    # The wake-ups of spread runs and of upkeep come from the tick, in about three hours a day.
    reminders = {"Custom metrics": 3 / 24}
    return {
        "Alarms, metrics and polling": total((1, standing(HOURS)), (1, reminders)),
        "Ticks, and runs that find a company quiet": total((HOURS, quiet), (HOURS * (count - sampled), each_further)),
        "Events and their reads": total((WORKING_DAYS * groups, beyond(used["busy"], quiet))),
        "Daily incremental runs": total((DAYS * groups, beyond(used["morning"], quiet))),
        "Weekly full runs": total((DAYS / 7 * groups, beyond(used["sunday"], quiet))),
        "Subscriptions": total((DAYS * count, look)),
        "Rows at rest": total((groups, at_rest(stored["quiet"], 7))),
    }


def cost() -> list[Target]:
    aims = {"Idle": 1, "Shop": 3, "Companies": 25}
    causes = {"Idle": idle(), **shops(), "Companies": companies()}
    bills = {name: total(*((1, amounts) for amounts in parts.values())) for name, parts in causes.items()}
    print("US dollars a month: computed, not billed.\n")
    lines = [["", *(heading for name in bills for heading in (name, "$"))]]
    for item, price in PRICES.items():
        amounts = [bill[item] for bill in bills.values()]
        cells = [(f"{amount:,.{0 if amount > 99 else 2}f}", f"{amount * price.each:.2f}") for amount in amounts]
        lines.append([item, *(cell for pair in cells for cell in pair)])
    for name, is_free in [("Total", False), ("With free tiers", True)]:
        lines.append(
            [
                name,
                *(cell for bill in bills.values() for cell in ("", f"{dollars(bill, is_free):.2f}")),
            ]
        )
    print_table(lines)
    for name, parts in causes.items():
        print_table(
            [
                [name, "$"],
                *([cause, f"{dollars(amounts):.2f}"] for cause, amounts in parts.items()),
            ]
        )
    return [
        Target(
            f"the bill of `{name}` without free tiers",
            100 * dollars(bills[name]),
            100 * aim,
            " cents",
        )
        for name, aim in aims.items()
    ]
