//! `rows` as CSV and Parquet. `tests/contracts/test_duckdb.py` has a reader that shares no code with the writer.

mod files;
mod large;
mod spreadsheets;
mod types;

use std::fs::File;

use erpsync_sandbox::{Entity, TimestampStyle, Type};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::Value;

use crate::support::{ODATA, Project, Scene, Setup};

/// The route `orders` takes pushed records, for each of `partitions`.
pub(crate) fn pushed(partitions: &str) -> Project {
    let project = Project::with(&format!(
        "version: 1
connections:
  firm: {{type: rest, url: 'http://127.0.0.1:9', partitions: [{partitions}]}}
routes:
  orders:
    source: {{push: true, key: id, connection: firm}}"
    ));
    project.call(&["resume", "orders"]).exits(0);
    project
}

/// Makes a version from JSON lines.
#[track_caller]
pub(crate) fn push(project: &Project, partition: &str, rows: &str) {
    project.call_with_input(&["push", "orders", "--partition", partition], rows).exits(0);
}

/// Items with a field of each type, in Amsterdam's zone.
fn typed_scene(service: &str) -> Scene {
    let fields = [
        ("Count", Type::Int64),
        ("Amount", Type::Decimal),
        ("Active", Type::Boolean),
        ("Id", Type::Guid),
        ("Day", Type::Date),
        ("At", Type::TimeOfDay),
        ("Note", Type::String),
    ];
    let entity =
        fields.iter().fold(Entity::new("Items").key("Code", Type::String), |it, (name, kind)| it.field(name, *kind));
    let setup = Setup { service, erp: "timezone: Europe/Amsterdam", target: "", ..ODATA };
    let scene = Scene::of(entity.timestamp("ModifiedAt", TimestampStyle::Zoned), setup);
    let row = r#"{"Code": "A", "Count": -9007199254740993, "Amount": -12345678901234567.89, "Active": true,
        "Id": "01234567-89ab-cdef-0123-456789abcdef", "Day": "2031-05-06", "At": "13:20:00", "Note": "-5"}"#;
    scene.items.put(serde_json::from_str(row).expect("the row is JSON"));
    scene.sync();
    scene
}

/// Each column's name and type, from the document of `--output` with `--json`.
fn columns(document: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().expect("a text").to_owned();
    let columns = document["columns"].as_array().expect("it lists its columns");
    columns.iter().map(|column| format!("{} {}", text(&column["name"]), text(&column["type"]))).collect()
}

fn read_parquet(project: &Project, file: &str) -> Vec<Vec<String>> {
    let reader = SerializedFileReader::new(File::open(project.path(file)).expect("the file is there"));
    let reader = reader.expect("the file is Parquet");
    let rows = reader.get_row_iter(None).expect("its rows can be read").map(|row| row.expect("a row"));
    rows.map(|row| row.get_column_iter().map(|(_, value)| value.to_string()).collect()).collect()
}

/// With the header.
fn read_csv(text: &str) -> Vec<Vec<String>> {
    let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.into_records().map(|record| record.expect("a record").iter().map(str::to_owned).collect()).collect()
}
