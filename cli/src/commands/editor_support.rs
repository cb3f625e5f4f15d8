//! `schema` and `completions`: what editors and shells need to know of erpsync.

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::args::Cli;
use crate::failure::{Exit, Result};
use crate::output::Output;

pub(super) fn schema(output: &mut Output) -> Result<Exit> {
    output.write_json(&erpsync_config::schema(erpsync_systems::SYSTEMS))?;
    Ok(Exit::Done)
}

pub(super) fn completions(shell: Shell, output: &mut Output) -> Result<Exit> {
    // The generator panics if it cannot write, so it writes to a buffer, and not to a pipe that may be closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "erpsync", &mut script);
    if output.json {
        let document = json!({"shell": shell.to_string(), "script": String::from_utf8_lossy(&script)});
        return output.done(&document, |_| Vec::new());
    }
    output.write(&script).map(|()| Exit::Done)
}
