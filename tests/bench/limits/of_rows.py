"""The limits of reading, of fields and of exports."""

import gzip
from collections.abc import Callable

from trial import MIB, Trial, compact, expect, limit, nested, padded, service


def read(trial: Trial, page: str, warning: str = "", encode: Callable[[bytes], bytes] | None = None) -> None:
    with service(page, encode) as (url, _):
        source = {"connection": "erp", "key": "id", "list": "GET /items"}
        trial.activate({"connections": {"erp": {"type": "rest", "url": url}}, "routes": {"items": {"source": source}}})
        trial.call("run", "items", refusal=warning)


def read_back(trial: Trial, row: str, warning: str = "") -> None:
    read(trial, f"[{row}]", warning)
    expect(trial.call("rows", "items"), row + "\n")


@limit("Key, bytes", 512, "512")
def key(trial: Trial, size: int) -> None:
    read_back(trial, compact({"id": "k" * size}))


@limit("Row, bytes", 16 * MIB, "16 MiB")
def row_size(trial: Trial, size: int) -> None:
    read_back(trial, padded('{"id":1,"text":"', size, '"}'))


@limit("130 rows that are delivered, bytes of each", 10_000_000, "16 MiB", above=16 * MIB + 1, mib=512)
def large_deliveries(trial: Trial, size: int) -> None:
    def row_after(path: str) -> str:
        number = int(path.partition("offset=")[2] or 0)
        return "[" + padded(f'{{"id":{number},"text":"', size, '"}') + "]" if number < 130 else "[]"

    with service(row_after, keep=len) as (url, received):
        paging = {"type": "offset", "param": "offset"}
        source = {"connection": "erp", "key": "id", "list": "GET /items", "paging": paging}
        route = {"source": source, "target": {"connection": "erp", "upsert": "PUT /items/${id}"}}
        trial.activate({"connections": {"erp": {"type": "rest", "url": url}}, "routes": {"items": route}})
        trial.call("run", "items", "--no-deliver")
        trial.call("queue", "sync")
    expect(received, [size] * 130)


@limit("Row, levels", 100, "100 levels")
def row_depth(trial: Trial, size: int) -> None:
    read_back(trial, compact({"id": 1, "deep": nested(size - 1)}))


@limit("Row of small values that is mapped, bytes", 16 * MIB, "16 MiB")
def mapped_row(trial: Trial, size: int) -> None:
    count = size // 2 - 50
    row = padded('{"id":1,"list":[' + "0," * count + '"', size, '"]}')
    with service(f"[{row}]") as (url, received):
        source = {"connection": "erp", "key": "id", "list": "GET /items"}
        target = {"connection": "erp", "upsert": "PUT /items/${id}"}
        route = {"source": source, "map": {"n": "${len(list)}"}, "target": target}
        trial.activate({"connections": {"erp": {"type": "rest", "url": url}}, "routes": {"items": route}})
        trial.call("run", "items")
    expect(received, [{"n": count + 1}])


def page(size: int) -> str:
    rows = "".join(padded(f'{{"id":{number},"text":"', 1000, '"},') for number in range(size // 1000 - 1))
    return padded(f'[{rows}{{"id":-1,"text":"', size, '"}]')


@limit("Reply, bytes", 128 * MIB, "128 MiB")
def reply(trial: Trial, size: int) -> None:
    read(trial, page(size))


@limit("Reply after decompression, bytes", 128 * MIB, "128 MiB")
def compressed_reply(trial: Trial, size: int) -> None:
    read(trial, page(size), encode=lambda body: gzip.compress(body, 1))


@limit("Reply, rows", 3_000_000, "3000000 rows")
def reply_rows(trial: Trial, size: int) -> None:
    read(trial, "[" + ",".join(f'{{"id":{number}}}' for number in range(size)) + "]")


def wide_row(fields: int, name_bytes: int = 6) -> str:
    return compact({"id": 1} | {f"{number:f>{name_bytes}}": 1 for number in range(fields - 1)})


@limit("Fields that are followed (a warning)", 2000, "2000 fields")
def fields(trial: Trial, size: int) -> None:
    read_back(trial, wide_row(size), warning="fields")


@limit("Their names, bytes (a warning)", 64_000, "64000 bytes of names")
def field_names(trial: Trial, size: int) -> None:
    # Each name counts with its quotes.
    last = "z" * (size - len('"id"') - 639 * 100 - 2)
    read_back(trial, wide_row(640, name_bytes=98)[:-1] + f',"{last}":1}}', warning="fields")


@limit("Columns of CSV", 16_384, "16384")
def csv_columns(trial: Trial, size: int) -> None:
    read(trial, f"[{wide_row(size)}]")
    expect([line.count(",") + 1 for line in trial.call("rows", "items", "--format", "csv").splitlines()], [size] * 2)


@limit("Columns of Parquet", 16_384, "16384")
def parquet_columns(trial: Trial, size: int) -> None:
    read(trial, f"[{wide_row(size)}]")
    trial.call("rows", "items", "--output", "items.parquet")
