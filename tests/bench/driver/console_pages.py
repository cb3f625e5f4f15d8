"""The pages that the console's benchmark asks for, with what each must show and may read."""

from dataclasses import dataclass

PARTITIONS = 2_000
ENTRIES = 100_000
LAST = f"c{PARTITIONS - 1:04}"
TO_THE_END = 1_000

# The bounds on items read. None grows with the number of entries.
FEW = 1_000
# For each partition of a route: its state, its job and its loop.
ONE_ROUTE = 3 * PARTITIONS + FEW
# Each of the two routes also counts up to 1,000 entries, and as many that are parked.
OVERVIEW = 2 * (ONE_ROUTE + 2_000)
# A job for each lane, and a search through up to 2,000 entries of each route.
QUEUE = PARTITIONS + 2 * 2_000 + FEW
# These parts end by the clock. The bound is what a search of both routes reads if it never has to stop.
TIMED = 2 * 5 * PARTITIONS + FEW


@dataclass(frozen=True)
class Page:
    address: str
    # Text that its last part must have, so that an empty or wrong page cannot pass.
    shows: str
    most_items: int = FEW
    # How many parts are asked for, by following its links to the next.
    parts: int = 1
    status: int = 200


def pages(ended: str, running: str) -> list[Page]:
    large, small = f"route=heaped&partition={LAST}", f"route=spread&partition={LAST}"
    return [
        Page("sign-in", "token"),
        Page("", "spread", OVERVIEW),
        Page("runs", "spread", parts=2),
        Page("runs?route=heaped", "heaped"),
        Page(f"run?id={ended}", LAST, parts=PARTITIONS // 50),
        Page(f"run?id={ended}&trouble=1", "None of these", 2 * FEW, TO_THE_END),
        Page(f"run?id={running}", "c0000"),
        Page(f"run?id={running}&trouble=1", "None of these", 3 * FEW, TO_THE_END),
        Page("audit", "benchmark", parts=3),
        Page("partitions?route=spread", LAST, parts=TO_THE_END),
        Page("partitions?route=spread&name=199", LAST),
        Page("partitions?route=spread&name=nowhere", "No partition"),
        Page("partitions?route=heaped&showing=ready", "c0100", ONE_ROUTE, 3),
        Page("partitions?route=heaped&showing=held", "No partition", ONE_ROUTE),
        Page(f"partition?{small}", "Version 1<", parts=TO_THE_END),
        Page(f"partition?{large}", "Version 2<"),
        Page(f"rows?{large}", "IT-000100", parts=3),
        Page(f"rows?{large}&version=1&after=IT-{ENTRIES - 10:06}", f"IT-{ENTRIES - 1:06}"),
        Page(f"rows?{large}&held=1", LAST),
        Page(f"diff?{large}&from=1&to=2", "Edited", parts=3),
        Page(f"diff?{small}&from=1&to=61", "Edit 59"),
        Page("queue", "c0200", QUEUE, 3),
        Page("queue?route=spread", "c0004", QUEUE, 3),
        Page(f"queue?{large}", "IT-000200", QUEUE, 3),
        Page("queue?lane=shops&partition=c1000", "c1000", QUEUE),
        Page("queue?route=heaped&status=new", "Edited", QUEUE, 3),
        Page("queue?error=price", "missing required values", QUEUE, 3),
        Page("queue?error=nowhere", "entry matches", QUEUE, TO_THE_END),
        Page("queue?route=spread&parked=1", "entry matches", QUEUE, TO_THE_END),
        Page("queue?status=skip", "No entry", QUEUE),
        Page(f"pass?run={running}", "is running", PARTITIONS + FEW),
        Page("verification?route=spread", "not been verified", PARTITIONS + FEW),
        Page("records", "Type a key"),
        Page("records?text=IT-000000", "IT-000000", TIMED, 3),
        Page("records?text=nowhere", "No present record", TIMED, TO_THE_END),
        Page(f"records?text=nowhere&{large}", "No present record", parts=TO_THE_END),
        Page(f"records?text=article+9&{large}", "Article 9", parts=3),
        Page(f"record?{large}&key=IT-{ENTRIES - 1:06}", "price"),
        Page(f"record?{small}&key=IT-000000", "Edit 59"),
        Page(f"record?{large}&key=nowhere", "knows nothing", status=404),
        Page("configuration", "number:"),
        Page("configuration?revision=1", "sku:"),
        Page("plan", "spread", 2 * PARTITIONS + FEW),
        Page("plan-part?revision=2&route=spread", "number", TIMED),
        Page(f"plan-part?revision=2&route=heaped&after={LAST}%09", "price", TIMED),
        Page("connections", "shops"),
        Page("connect?connection=erp&id=nowhere", "no such consent", status=404),
        Page("tokens", "token-9", parts=2),
    ]
