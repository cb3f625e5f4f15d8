//! The `erpsync` program.
//!
//! `args` parses the command line, and `commands` carries it out. Nearly every command is a client of the HTTP API:
//! with `--url` that of a deployment, and otherwise a router in this process, over an engine on the data folder.
//! So a command behaves the same in both places. `installation` makes that choice, and `output` prints the results.

mod args;
mod client;
mod commands;
mod failure;
mod input;
mod installation;
mod output;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::failure::Failure;
use crate::output::Output;

fn main() -> ExitCode {
    // glibc gives each thread its own heap. A read moves between threads, and would grow every heap to its peak size.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "it takes no pointer, and no other thread exists yet")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
    run()
}

#[tokio::main]
async fn run() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() => return refuse_call(&error),
        Err(help) => help.exit(),
    };
    let mut output = Output::new(cli.json);
    let ended = commands::execute(cli, &mut output).await;
    let exit = ended.and_then(|exit| output.finish().map(|()| exit)).unwrap_or_else(|failure| output.report(failure));
    ExitCode::from(exit as u8)
}

/// With `--json`, even a command line that cannot be parsed gets a JSON error.
fn refuse_call(error: &clap::Error) -> ExitCode {
    if !std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json") {
        error.exit();
    }
    let text = error.to_string();
    let exit = Output::new(true).report(Failure::wrong_call(text.trim_start_matches("error: ").trim_end()));
    ExitCode::from(exit as u8)
}
