"""Has dlt load the OData items as Arrow tables, which spares it its work on each row."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dlt
import pyarrow
import pyarrow.json
from dlt.sources.helpers import requests

base_url, path, rows_at, link_at = sys.argv[1:]


def items() -> Iterator[Any]:
    url = base_url + path
    while url:
        head, _, rest = requests.get(url).content.partition(f'"{rows_at}":['.encode())
        rows, _, tail = rest.rpartition(b"]")
        url = json.loads(head + b'"":0' + tail).get(link_at.strip("'"))
        # As JSON lines, Arrow parses the rows itself, and none becomes a Python object.
        lines = pyarrow.BufferReader(rows.replace(b',{"@odata.etag"', b'\n{"@odata.etag"'))
        yield pyarrow.json.read_json(lines, pyarrow.json.ReadOptions(use_threads=False)).drop_columns("@odata.etag")


pipeline = dlt.pipeline(
    pipeline_name="bench",
    pipelines_dir=str(Path.cwd() / "pipelines"),
    destination=dlt.destinations.filesystem(bucket_url=(Path.cwd() / "output").as_uri()),
    dataset_name="erp",
)
pipeline.run(dlt.resource(items, name="items"), loader_file_format="parquet")
