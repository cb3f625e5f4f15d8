"""The limits of docs/expressions.md and docs/delivery.md, each met while a record is delivered."""

import json

from trial import Json, Refused, Trial, compact, expect, limit, service

PUSHED = {"push": True, "key": "id"}


def deliver(trial: Trial, mapping: Json, row: Json, others: list[list[Json]] | None = None, **requests: str) -> Json:
    """Gives the payload that the target got. `others` are the rows of the route `others`, push by push."""
    with service() as (url, received):
        target = {"connection": "shop", "upsert": "PUT /items/${id}", **requests}
        routes = {"others": {"source": PUSHED}, "items": {"source": PUSHED, "map": mapping, "target": target}}
        trial.activate({"connections": {"shop": {"type": "rest", "url": url}}, "routes": routes})
        for part in others or []:
            trial.call("push", "others", given=compact(part))
            trial.call("run", "others")
        # Only the delivery is timed.
        trial.seconds = 0
        trial.call("push", "items", given=compact({"id": 1, **row}))
        try:
            trial.call("run", "items")
        except Refused as refusal:
            entries = json.loads(trial.call("queue", "list", "--json"))
            raise Refused(" ".join(entry["error"] or "" for entry in entries) or str(refusal)) from None
    expect(len(received), 1)
    return received[0]


@limit("Number, digits", 100, "100 digits")
def digits(trial: Trial, size: int) -> None:
    expect(deliver(trial, {"a": "${n + 1}"}, {"n": int("1" * size)}), {"a": int("1" * size) + 1})


@limit("Expression, levels", 64, "64")
def nesting(trial: Trial, size: int) -> None:
    expect(deliver(trial, {"a": "${" + "text(" * (size - 1) + "id" + ")" * (size - 1) + "}"}, {}), {"a": "1"})


@limit("Work, steps", 9_900_000, "10000000 steps", above=10_100_000)
def steps(trial: Trial, size: int) -> None:
    # Each turn reads a text of 10,000 steps.
    row = {"turns": [0] * (size // 10_000), "text": "x" * 320_000}
    expect(deliver(trial, {"a": {"$each": "${turns}", "$where": "${len(text) == 0}"}}, row), {"a": []})


@limit("Data built, bytes", 66_000_000, "64 MiB", above=68_000_000)
def built(trial: Trial, size: int) -> None:
    row = {"text": "x" * 1000, "long": "y" * (size // 1000)}
    expect(deliver(trial, {"a": "${len(replace(text, 'x', long))}"}, row), {"a": size})


@limit("Records looked up", 10_000, "10000")
def lookups(trial: Trial, size: int) -> None:
    mapping = {"a": {"$each": "${keys}", "$map": "${lookup('others', item).id}"}}
    keys = list(range(size))
    expect(deliver(trial, mapping, {"keys": keys}, [[{"id": key} for key in keys]]), {"a": keys})


@limit("Rows of 200 kB looked up", 300, "64 MiB", above=6000, mib=512)
def large_lookups(trial: Trial, size: int) -> None:
    mapping = {"a": {"$each": "${keys}", "$map": "${lookup('others', item).id}"}}
    keys, text = list(range(size)), "x" * 200_000
    others = [[{"id": key, "text": text} for key in keys[start : start + 300]] for start in range(0, size, 300)]
    expect(deliver(trial, mapping, {"keys": keys}, others), {"a": keys})


@limit("Look-ups in a chain", 32, "32")
def chain(trial: Trial, size: int) -> None:
    mapping = {"a": "${" + "lookup('others', " * size + "0" + ").next" * size + "}"}
    expect(deliver(trial, mapping, {}, [[{"id": key, "next": key + 1} for key in range(size)]]), {"a": size})


@limit("Date format, bytes", 256, "256")
def date_format(trial: Trial, size: int) -> None:
    expect(deliver(trial, {"a": "${format_date(0, form)}"}, {"form": "x" * size}), {"a": "x" * size})


@limit("Payload fields that `delete` needs, bytes", 99_900, "100000 bytes", above=100_100)
def kept_fields(trial: Trial, size: int) -> None:
    payload = deliver(trial, {"a": "${text}"}, {"text": "x" * size}, delete="DELETE /items/${id}?n=${len(payload.a)}")
    expect(len(payload["a"]), size)
