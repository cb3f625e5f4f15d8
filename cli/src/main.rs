//! The `erpsync` program.

mod args;
mod client;
mod commands;
mod failure;
mod input;
mod output;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::output::Output;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    let mut output = Output::new(cli.json);
    let ended = commands::execute(cli.command, &cli.data, &mut output).await;
    let exit = match ended.and_then(|exit| output.flush().map(|()| exit)) {
        Ok(exit) => exit,
        Err(failure) => output.report(failure),
    };
    ExitCode::from(exit as u8)
}
