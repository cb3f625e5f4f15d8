//! The flags of `rows`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::Serialize;

use super::RouteArgs;

#[derive(Args)]
pub(crate) struct RowsArgs {
    #[command(flatten)]
    pub of: RouteArgs,
    /// The version; by default the ready one
    #[arg(long, value_name = "N")]
    pub version: Option<u64>,
    /// Only the rows whose deletes are held
    #[arg(long, conflicts_with = "version")]
    pub held: bool,
    /// By default the one that --output's extension names; jsonl without a file
    #[arg(long, ignore_case = true)]
    pub format: Option<RowFormat>,
    /// Put each row's partition first, under this name. CSV and Parquet of several partitions have `_partition`.
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub partition_column: Option<String>,
    /// Begin CSV with a byte order mark, by which Excel recognises UTF-8
    #[arg(long)]
    pub bom: bool,
    /// Write to this file, which appears only once it is complete
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RowFormat {
    Jsonl,
    Csv,
    Parquet,
}
