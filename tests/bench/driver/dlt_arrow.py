"""Has dlt load the OData items as Arrow tables, which spares it its work on each row."""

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
        body = requests.get(url).content
        # Arrow parses the whole reply as one record, so no row becomes a Python object.
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(body) + 1)
        reply = pyarrow.json.read_json(pyarrow.BufferReader(body), read_options=options)
        link = link_at.strip("'")
        url = reply[link][0].as_py() if link in reply.column_names else ""
        yield pyarrow.Table.from_struct_array(reply[rows_at][0].values).drop_columns("@odata.etag")


pipeline = dlt.pipeline(
    pipeline_name="bench",
    pipelines_dir=str(Path.cwd() / "pipelines"),
    destination=dlt.destinations.filesystem(bucket_url=(Path.cwd() / "output").as_uri()),
    dataset_name="erp",
)
pipeline.run(dlt.resource(items, name="items"), loader_file_format="parquet")
