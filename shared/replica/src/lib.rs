//! Versions as sorted Parquet segments: write, scan, find, merge and compare.
