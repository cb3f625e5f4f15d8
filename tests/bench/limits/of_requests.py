"""The limits of webhooks, of the API and of `push`."""

import json

from trial import MIB, SECRET, Json, Trial, compact, expect, limit, nested, padded, service

# Half of what the webhook function has on AWS.
WEBHOOK_MIB = 128


def announce(trial: Trial, body: str, count: int, **webhook: Json) -> None:
    with service("[]") as (url, _):
        erp = {"type": "rest", "url": url, "webhook": {"scheme": "token", "secret": "${secrets.HOOK}", **webhook}}
        source = {"connection": "erp", "key": "id", "list": "GET /items", "get": "GET /items/${key}"}
        route = {"source": source, "triggers": [{"event": "changed", "when": "${event.data != null}"}]}
        trial.activate({"connections": {"erp": erp}, "routes": {"items": route}})
        trial.call("secret", "set", "HOOK", given=SECRET)
        expect(trial.post("/hooks/erp", body), {"events": count})


@limit("Webhook body, bytes", 4 * MIB, "4194304 bytes", mib=WEBHOOK_MIB)
def webhook_body(trial: Trial, size: int) -> None:
    # Small values make the largest tree.
    announce(trial, padded('{"entity":"items","key":1,"more":[' + "0," * (size // 2 - 50) + '"', size, '"]}'), 1)


@limit("Webhook of small objects that are not kept, objects", 510_000, "4194304 bytes", 530_000, WEBHOOK_MIB)
def unread_objects(trial: Trial, size: int) -> None:
    announce(trial, compact({"entity": "items", "key": 1, "more": [{"a": 1}] * size}), 1)


@limit("Webhook of small objects that are kept, objects in an event", 46_000, "380000 bytes", 510_000, WEBHOOK_MIB)
def kept_objects(trial: Trial, size: int) -> None:
    count = 510_000 // size
    announce(trial, compact([{"entity": "items", "key": 1, "data": [{"a": 1}] * size}] * count), count)


@limit("Webhook of small objects that are events", 50_000, "50000 events", 510_000, WEBHOOK_MIB)
def small_events(trial: Trial, size: int) -> None:
    announce(trial, compact([{"a": 1}] * size), size, events={"entity": "items", "key": "/a"})


@limit("Webhook, events", 50_000, "50000 events")
def events(trial: Trial, size: int) -> None:
    announce(trial, compact([{"entity": "items", "key": key} for key in range(size)]), size)


@limit("Event as stored, bytes", 379_900, "380000 bytes", above=380_000)
def event_size(trial: Trial, size: int) -> None:
    announce(trial, compact({"entity": "items", "key": 1, "data": "x" * size}), 1)


@limit("Event's `data`, levels", 64, "64 levels")
def event_depth(trial: Trial, size: int) -> None:
    announce(trial, compact({"entity": "items", "key": 1, "data": nested(size)}), 1)


@limit("Webhook's events as stored, bytes", 16_500_000, "16777216 bytes", above=16_800_000)
def events_size(trial: Trial, size: int) -> None:
    # Each event is stored with the entity that the body states once.
    count = size // 10_000
    body = {"entity": "x" * 9920, "list": [{"key": key} for key in range(count)]}
    announce(trial, compact(body), count, events={"list": "/list", "entity": "/entity", "key": "/key"})


def pushed_route(trial: Trial) -> None:
    trial.activate({"routes": {"items": {"source": {"push": True, "key": "id"}}}})


def inserted(trial: Trial) -> Json:
    return json.loads(trial.call("run", "items", "--json"))["partitions"][0]["inserted"]


def call_api(trial: Trial, path: str, body: str) -> None:
    token = trial.call("token", "create", "limits", "--execution", "full").strip()
    trial.post(f"/api/v1/routes/items/{path}", body, token)


@limit("API body, bytes", 4 * MIB, "4 MiB")
def api_body(trial: Trial, size: int) -> None:
    pushed_route(trial)
    count = size // 100 - 1
    lines = "".join(padded(f'{{"id":{key},"text":"', 100, '"}\n') for key in range(count))
    call_api(trial, "records", padded(lines + '{"id":-1,"text":"', size, '"}'))
    expect(inserted(trial), count + 1)


@limit("Keys in `queue/skip`", 500, "500")
def queue_keys(trial: Trial, size: int) -> None:
    with service() as (url, _):
        route = {"source": {"push": True, "key": "id"}, "target": {"connection": "shop", "upsert": "PUT /items/${id}"}}
        trial.activate({"connections": {"shop": {"type": "rest", "url": url}}, "routes": {"items": route}})
        trial.call("push", "items", given=compact([{"id": key} for key in range(size)]))
        trial.call("run", "items", "--no-deliver")
        call_api(trial, "queue/skip", compact({"keys": [str(key) for key in range(size)]}))


@limit("Pushed record, bytes", 2_500_000, "the limit is 2500000")
def pushed_record(trial: Trial, size: int) -> None:
    pushed_route(trial)
    trial.call("push", "items", given=padded('{"id":1,"text":"', size, '"}'))
    expect(inserted(trial), 1)


@limit("Input of `push`, bytes", 500_000_000, "500 MB")
def pushed_input(trial: Trial, size: int) -> None:
    pushed_route(trial)
    count = size // 100_000
    with open(trial.folder / "items.jsonl", "w") as file:
        file.writelines(padded(f'{{"id":{key},"text":"', 100_000, '"}\n') for key in range(count))
        file.write("\n" * (size % 100_000))
    trial.call("push", "items", "items.jsonl")
    expect(inserted(trial), count)
