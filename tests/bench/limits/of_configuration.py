"""The limits of docs/configuration.md, and of secrets and `init`. Nothing here makes a request to `URL`."""

import json

from trial import MIB, Json, Trial, compact, expect, limit, nested, padded, service

URL = "http://127.0.0.1"
LISTED = {"connection": "erp", "key": "id", "list": "GET /items"}
TARGET = {"connection": "erp", "upsert": "PUT /items/${id}"}


def config(connection: Json = None, **route: Json) -> Json:
    erp = {"type": "rest", "url": URL, **(connection or {})}
    return {"version": 1, "connections": {"erp": erp}, "routes": {"items": {"source": LISTED, **route}}}


@limit("File, bytes", MIB, "the limit is 1048576")
def file_size(trial: Trial, size: int) -> None:
    trial.activate(padded(compact(config()) + "\n# ", size, "\n"))


def repeating(copies: int) -> str:
    """A file with so many copies of 100,000 bytes."""
    listed = f" [&text {'x' * 100_000}{', *text' * (copies - 1)}]"
    return compact(config(map={"a": "LIST"}, target=TARGET)).replace('"LIST"', listed)


@limit("File with aliases written out, bytes", 16_700_000, "16 MiB", above=16_800_000)
def aliases(trial: Trial, size: int) -> None:
    # It can be checked, but is too large to store.
    trial.write("erpsync.yaml", repeating(size // 100_000))
    trial.call("check")


@limit("File as stored, bytes", 3_400_000, "the limit is 3500000", above=3_500_000)
def stored_size(trial: Trial, size: int) -> None:
    # Its text is stored too.
    trial.activate(repeating(size // 100_000 - 1))


@limit("File, levels", 64, "64")
def file_depth(trial: Trial, size: int) -> None:
    trial.activate(config(map={"a": nested(size - 4)}, target=TARGET))


@limit("Partitions", 10_000, "10000")
def partitions(trial: Trial, size: int) -> None:
    trial.activate(config({"partitions": [f"p{number}" for number in range(size)]}))


@limit("Partition's name, bytes", 128, "128")
def partition_name(trial: Trial, size: int) -> None:
    trial.activate(config({"partitions": ["p" * size]}, source={"push": True, "key": "id", "connection": "erp"}))
    trial.call("push", "items", given='{"id": 1}')
    trial.call("run", "items")
    expect(trial.rows(), [{"id": 1}])


@limit("`concurrency`", 1024, "1024")
def concurrency(trial: Trial, size: int) -> None:
    with service('[{"id": 1}]') as (url, received):
        trial.activate(config({"url": url, "limits": {"concurrency": size}}, target=TARGET))
        trial.call("run", "items")
        expect(received, [{"id": 1}])


@limit("Page `size`", 1_000_000, "1000000")
def page_size(trial: Trial, size: int) -> None:
    page = '{"data":[' + ",".join(f'{{"id":{number}}}' for number in range(size)) + "]}"
    with service(page) as (url, _):
        paging = {"type": "next_link", "path": "next", "size": size, "size_param": "top"}
        trial.activate(config({"url": url}, source={**LISTED, "rows": "data", "paging": paging}))
        expect(json.loads(trial.call("run", "items", "--json"))["partitions"][0]["inserted"], size)


@limit("Batch `size`, as a setting", 1000, "1000")
def batch_size(trial: Trial, size: int) -> None:
    target = {"connection": "erp", "entity": "Items", "match": "id", "on_delete": "keep", "batch": {"size": size}}
    trial.activate(config({"type": "odata"}, source={"push": True, "key": "id"}, target=target))


@limit("`max_items`, as a setting", 10**9, "1000000000")
def max_items(trial: Trial, size: int) -> None:
    source = {"connection": "erp", "key": "id", "next": "GET /queue", "ack": "DELETE /queue/${key}"}
    trial.activate(config(source=source, triggers=[{"every": "1h", "max_items": size}]))


@limit("Duration, seconds", 365 * 86_400, "365d")
def duration(trial: Trial, size: int) -> None:
    trial.activate(config(triggers=[{"every": f"{size}s"}]))


@limit("Magento filter, parts", 8, "8 parts")
def filter_parts(trial: Trial, size: int) -> None:
    magento_filter(trial, " and ".join(f"field{number} = 1" for number in range(size)))


@limit("Magento filter, alternatives", 10, "10 alternatives")
def filter_alternatives(trial: Trial, size: int) -> None:
    magento_filter(trial, " or ".join(f"field{number} = 1" for number in range(size)))


def magento_filter(trial: Trial, text: str) -> None:
    shop = {"type": "magento", "auth": {"type": "bearer", "token": "${secrets.TOKEN}"}}
    trial.activate(config(shop, source={"connection": "erp", "entity": "orders", "filter": text}))


@limit("Secret, bytes", 4096, "4096")
def secret(trial: Trial, size: int) -> None:
    trial.call("secret", "set", "A", given="x" * size + "\n")


@limit("Secret's name, characters", 128, "128")
def secret_name(trial: Trial, size: int) -> None:
    trial.call("secret", "set", "A" * size, given="x\n")


def metadata(sets: int) -> str:
    listed = "".join(f'<EntitySet Name="Items{number}" EntityType="E.Item"/>' for number in range(sets))
    return f"""<edmx:Edmx Version="4.0" xmlns:edmx="e"><edmx:DataServices><Schema Namespace="E">
<EntityType Name="Item"><Key><PropertyRef Name="id"/></Key><Property Name="id" Type="Edm.Int32"/></EntityType>
<EntityContainer Name="All">{listed}</EntityContainer></Schema></edmx:DataServices></edmx:Edmx>"""


@limit("`$metadata` for `init`, bytes", 128 * MIB, "128 MiB")
def metadata_size(trial: Trial, size: int) -> None:
    with service(padded("<!--", size, "-->" + metadata(1))) as (url, _):
        trial.call("init", "--from", url)


@limit("Routes from `init`", 1000, "1000")
def init_routes(trial: Trial, size: int) -> None:
    with service(metadata(size)) as (url, _):
        trial.call("init", "--from", url)
    trial.call("check")
    expect((trial.folder / "erpsync.yaml").read_text().count("entity: Items"), size)
