//! `init`: a configuration to start from, and the schema that editors check it with.

mod address;
mod connection;
mod from_service;
mod metadata;
mod routes;
mod timestamp;
mod yaml;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use erpsync_systems::SYSTEMS;
use serde_json::json;

use crate::args::InitArgs;
use crate::failure::{Exit, Failure, Result};
use crate::installation::Installation;
use crate::output::{Output, tell};

const STARTING_FILE: &str = include_str!("starting.yaml");
const SCHEMA_FILE: &str = "erpsync.schema.json";

pub(super) async fn init(args: &InitArgs, at: &Installation, output: &mut Output) -> Result<Exit> {
    // Before any request, which may take long or use up a login.
    if !args.list && args.file.exists() {
        return Err(exists(&args.file));
    }
    if let Some(from) = &args.from {
        return from_service::init(from, args, at.folder("init --from")?, output).await;
    }
    write(&args.file, &with_schema(STARTING_FILE))?;
    let name = args.file.display().to_string();
    let next = "Put in your own addresses and fields, then run `erpsync check`.";
    output.done(&json!({"file": name}), |_| vec![format!("Wrote {name}. {next}")])
}

fn with_schema(text: &str) -> String {
    format!("# yaml-language-server: $schema=./{SCHEMA_FILE}\n{text}")
}

/// Writes the configuration, and the schema beside it. Neither replaces a file.
fn write(file: &Path, text: &str) -> Result<()> {
    create(file, text).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => exists(file),
        _ => Failure::failed(format!("`{}` cannot be written: {error}", file.display())),
    })?;
    let schema = file.with_file_name(SCHEMA_FILE);
    let current = erpsync_config::schema(SYSTEMS);
    if let Err(error) = create(&schema, &current)
        && !fs::read_to_string(&schema).is_ok_and(|text| text == current)
    {
        let name = schema.display();
        tell(&format!("warning: `{name}` was not written ({error}); `erpsync schema` prints this version's"));
    }
    Ok(())
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    // Half a file would stand in the way of the next try.
    File::create_new(path)?.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}

fn exists(file: &Path) -> Failure {
    let name = file.display();
    Failure::wrong_call(format!("`{name}` exists already, and is left as it is; name another file after `init`"))
}
