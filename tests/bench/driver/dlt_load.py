"""Has dlt load the items into Parquet files below ./output, with its default settings."""

import sys
from pathlib import Path

import dlt
from dlt.sources.rest_api import rest_api_source

base_url, path, rows_at, link_at = sys.argv[1:]
source = rest_api_source(
    {
        "client": {"base_url": base_url, "paginator": {"type": "json_link", "next_url_path": link_at}},
        "resources": [{"name": "items", "endpoint": {"path": path, "data_selector": rows_at}}],
    }
)
pipeline = dlt.pipeline(
    pipeline_name="bench",
    pipelines_dir=str(Path.cwd() / "pipelines"),
    destination=dlt.destinations.filesystem(bucket_url=(Path.cwd() / "output").as_uri()),
    dataset_name="erp",
)
pipeline.run(source, loader_file_format="parquet")
