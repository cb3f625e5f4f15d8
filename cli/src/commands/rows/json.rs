//! Streams rows as JSON, exactly as the source wrote them.

use std::io::Write;

use erpsync_core::fields::fields_of;
use erpsync_engine::{ExportedRow, PartitionRows};
use serde_json::json;

use super::destination::Destination;
use super::download::{Download, Downloaded};
use crate::failure::{Failure, Result};

/// What stands before, between and after the rows.
struct Framing {
    open: &'static str,
    between: &'static str,
    end_of_row: &'static str,
    close: &'static str,
}

const JSON_LINES: Framing = Framing { open: "", between: "", end_of_row: "\n", close: "" };
const JSON_ARRAY: Framing = Framing { open: "[", between: ",\n", end_of_row: "", close: "]\n" };

pub(super) async fn write(
    download: Download<'_>,
    partition_field: Option<&str>,
    as_array: bool,
    destination: &mut Destination<'_>,
) -> Result<Vec<Downloaded>> {
    let framing = if as_array { JSON_ARRAY } else { JSON_LINES };
    let mut is_first = true;
    let mut write = |text: &str| destination.write_all(text.as_bytes()).map_err(|error| destination.failure(error));
    let write_part = |part: &PartitionRows| {
        for row in &part.rows {
            let added = partition_field.map(|field| with_partition(row, field, &part.partition)).transpose()?;
            write(if std::mem::take(&mut is_first) { framing.open } else { framing.between })?;
            write(added.as_deref().unwrap_or(row.row.get()))?;
            write(framing.end_of_row)?;
        }
        Ok(())
    };
    let partitions = download.each(write_part).await?;
    if is_first {
        write(framing.open)?;
    }
    write(framing.close)?;
    Ok(partitions)
}

fn with_partition(ExportedRow { key, row }: &ExportedRow, field: &str, partition: &str) -> Result<String> {
    if fields_of(row.get().as_bytes()).is_ok_and(|fields| fields.iter().any(|it| it.name == field)) {
        return Err(Failure::wrong_call(format!(
            "key `{key}` in partition `{partition}` has a field `{field}` already; give --partition-column another name"
        )));
    }
    // A row has at least its key, so a comma may follow.
    Ok(format!("{{{}:{},{}", json!(field), json!(partition), row.get().strip_prefix('{').unwrap_or_default()))
}
