"""Prints how many rows and distinct keys a folder of dlt's Parquet files holds."""

import sys

import pyarrow.parquet

keys = pyarrow.parquet.read_table(sys.argv[1], columns=["no"])["no"]
print([len(keys), len(keys.unique())])
