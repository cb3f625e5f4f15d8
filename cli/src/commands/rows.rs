//! `rows`: streams a version.

use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::json;
use serde_json::value::RawValue;

use super::lists::route_endpoint;
use crate::args::{RowFormat, RowsArgs};
use crate::client::{Client, Endpoint};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, count};

/// What stands before, between and after the rows.
struct Framing {
    open: &'static str,
    between: &'static str,
    end_of_row: &'static str,
    close: &'static str,
}

const JSON_LINES: Framing = Framing { open: "", between: "", end_of_row: "\n", close: "" };
const JSON_ARRAY: Framing = Framing { open: "[", between: ",\n", end_of_row: "", close: "]\n" };

pub(super) async fn rows(client: &Client, args: RowsArgs, output: &mut Output) -> Result<Exit> {
    let RowFormat::Jsonl = args.format;
    let endpoint = route_endpoint(&args.of, "rows").with("version", args.version).with("held", Some(args.held));
    match &args.output {
        Some(path) => {
            let rows = write_file(client, endpoint, path).await?;
            let file = path.display().to_string();
            output.show(&json!({"file": file, "rows": rows}), |_| {
                vec![format!("Wrote {} to {file}.", count(rows, "row", "rows"))]
            })?;
        }
        None => {
            let framing = if output.json { JSON_ARRAY } else { JSON_LINES };
            stream(client, endpoint, framing, |text| output.write_json(text)).await?;
        }
    }
    Ok(Exit::Done)
}

/// Writes beside the file and renames, so that a failure leaves an earlier export as it was.
async fn write_file(client: &Client, endpoint: Endpoint, path: &Path) -> Result<u64> {
    let failed = |error: std::io::Error| Failure::failed(format!("`{}` cannot be written: {error}", path.display()));
    if path.exists() && !path.is_file() {
        return Err(Failure::wrong_call(format!(
            "`{}` is not a plain file; leave out --output to print",
            path.display()
        )));
    }
    let folder = std::path::absolute(path).map_err(failed)?.with_file_name("");
    let create = |unfinished: &Path| std::fs::File::create_new(unfinished);
    let mut unfinished = tempfile::Builder::new().prefix(".erpsync-rows").make_in(folder, create).map_err(failed)?;
    let mut writer = BufWriter::new(unfinished.as_file_mut());
    let rows = stream(client, endpoint, JSON_LINES, |text| writer.write_all(text.as_bytes()).map_err(failed)).await?;
    writer.flush().map_err(failed)?;
    drop(writer);
    unfinished.persist(path).map_err(|error| failed(error.error))?;
    Ok(rows)
}

async fn stream(
    client: &Client,
    endpoint: Endpoint,
    framing: Framing,
    mut write: impl FnMut(&str) -> Result<()>,
) -> Result<u64> {
    let mut rows = 0;
    let take = |part: Vec<Box<RawValue>>| {
        for row in part {
            write(if rows == 0 { framing.open } else { framing.between })?;
            write(row.get())?;
            write(framing.end_of_row)?;
            rows += 1;
        }
        Ok(true)
    };
    client.each_part(endpoint, take).await?;
    if rows == 0 {
        write(framing.open)?;
    }
    write(framing.close)?;
    Ok(rows)
}
