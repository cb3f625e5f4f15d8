//! `rows`: writes a version as JSON lines, CSV or Parquet.

mod destination;
mod download;
mod json;

use std::io::IsTerminal;
use std::path::Path;

use erpsync_replica::{Export, ExportOptions, Exported};
use jiff::tz::TimeZone;
use serde_json::{Map, json};

use self::destination::Destination;
use self::download::{Download, Downloaded};
use crate::args::{RowFormat, RowsArgs};
use crate::client::Client;
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, a_few, count, tell};

const PARTITION_COLUMN: &str = "_partition";

/// Extensions that JSON lines may have, since they promise no other format. A `.json` file gets one array.
const NEUTRAL_EXTENSIONS: [&str; 8] = ["ndjson", "json", "txt", "log", "out", "dat", "tmp", "bak"];

pub(super) async fn rows(client: &Client, args: RowsArgs, output: &mut Output) -> Result<Exit> {
    let extension = args.output.as_deref().and_then(Path::extension).unwrap_or_default();
    let extension = extension.to_string_lossy().to_lowercase();
    let format = args.format.map_or_else(|| format_of(&extension), Ok)?;
    check(&args, format, output)?;
    let as_array = (output.json && args.output.is_none()) || (args.format.is_none() && extension == "json");
    let mut destination = Destination::open(args.output.as_deref(), format, output)?;
    let download = Download::begin(client, &args).await?;
    let (partitions, mut exported) = match format {
        RowFormat::Jsonl => {
            let field = args.partition_column.as_deref();
            (json::write(download, field, as_array, &mut destination).await?, Exported::default())
        }
        RowFormat::Csv | RowFormat::Parquet => write_table(download, &args, format, &mut destination).await?,
    };
    destination.finish()?;

    exported.warnings.extend(lacking_versions(&partitions));
    exported.warnings.iter().for_each(|warning| tell(&format!("warning: {warning}")));
    if let Some(path) = &args.output {
        let (file, rows) = (path.display().to_string(), partitions.iter().map(|partition| partition.rows).sum());
        let Exported { columns, warnings } = exported;
        let document = json!({
            "file": file, "format": format, "rows": rows, "partitions": partitions, "columns": columns, "warnings": warnings
        });
        output.show(&document, |_| vec![format!("Wrote {} to {file}.", count(rows, "row", "rows"))])?;
    }
    Ok(Exit::Done)
}

fn format_of(extension: &str) -> Result<RowFormat> {
    // A date or a number after the last dot names no format.
    if NEUTRAL_EXTENSIONS.contains(&extension) || !extension.contains(char::is_alphabetic) {
        return Ok(RowFormat::Jsonl);
    }
    clap::ValueEnum::from_str(extension, true).map_err(|_| {
        Failure::wrong_call(format!(
            "`rows` cannot write a .{extension} file; end the name in .csv (with --bom for Excel), .parquet, .json \
             or .jsonl, or say with --format what a file of this name is to hold"
        ))
    })
}

fn check(args: &RowsArgs, format: RowFormat, output: &Output) -> Result<()> {
    let prints = args.output.is_none();
    Err(Failure::wrong_call(if args.bom && format != RowFormat::Csv {
        "--bom is only for CSV"
    } else if prints && output.json && format != RowFormat::Jsonl {
        "--json and --format both want standard output; give --output FILE for the rows"
    } else if prints && format == RowFormat::Parquet && std::io::stdout().is_terminal() {
        "Parquet is not for a terminal; give --output FILE, or redirect standard output"
    } else {
        return Ok(());
    }))
}

async fn write_table(
    download: Download<'_>,
    args: &RowsArgs,
    format: RowFormat,
    destination: &mut Destination<'_>,
) -> Result<(Vec<Downloaded>, Exported)> {
    let about = download.about();
    let options = ExportOptions {
        zone: TimeZone::get(&about.timezone).map_err(Failure::failed)?,
        key_fields: about.key_fields.clone(),
        partition_column: args.partition_column.clone().or((about.partitions > 1).then(|| PARTITION_COLUMN.into())),
    };
    let mut export = Export::new(destination.spool()?, options);
    let partitions = download
        .each(|part| {
            part.types.iter().for_each(|declared| export.declare(&part.partition, &declared.field, declared.kind));
            let mut rows = part.rows.iter();
            rows.try_for_each(|it| export.push(&part.partition, it.key.as_str(), it.row.get()))
                .map_err(|error| destination.export_failure(error))
        })
        .await?;
    let exported = if format == RowFormat::Csv {
        export.write_csv(destination, args.bom)
    } else {
        let versions = Map::from_iter(partitions.iter().map(|it| (it.partition.clone(), it.version.into())));
        let properties = [("erpsync.route", args.of.route.clone()), ("erpsync.versions", json!(versions).to_string())];
        export.write_parquet(destination, properties.map(|(name, value)| (name.to_owned(), value)).into())
    };
    Ok((partitions, exported.map_err(|error| destination.export_failure(error))?))
}

/// Warns of partitions without rows, since totals over such an export would be wrong without anyone noticing.
fn lacking_versions(partitions: &[Downloaded]) -> Option<String> {
    let lacking = Vec::from_iter(partitions.iter().filter(|it| it.version.is_none()).map(|it| it.partition.as_str()));
    if partitions.is_empty() {
        return Some("the route has no known partition yet; its first run lists them".into());
    }
    let how_many = count(lacking.len() as u64, "partition has", "partitions have");
    (!lacking.is_empty()).then(|| format!("{how_many} no version yet, and so no rows: {}", a_few(lacking.into_iter())))
}
