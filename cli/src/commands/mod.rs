mod configure;
mod demo;
mod lists;
mod rows;
mod run;

use std::path::Path;

use crate::args::{Command, QueueCommand, SecretCommand};
use crate::client::{Client, with_folder};
use crate::failure::{Exit, Failure, Result};
use crate::output::Output;

pub(crate) async fn execute(command: Command, data: &Path, output: &mut Output) -> Result<Exit> {
    match command {
        Command::Demo => demo::demo(output).await,
        Command::Init { file } => configure::init(&file, output),
        Command::Check { file, connect } => configure::check(&file, connect, data, output).await,
        Command::Apply { file, activate } => configure::apply(&file, activate, data, output).await,
        Command::Secret(SecretCommand::Set { name }) => configure::set_secret(&name, data, output).await,
        Command::Activate => with_existing(data, async |client| configure::activate(client, output).await).await,
        Command::Run(args) => with_existing(data, async |client| run::run(client, &args, output).await).await,
        Command::Status => with_existing(data, async |client| lists::status(client, output).await).await,
        Command::Runs { route, limit } => {
            with_existing(data, async |client| lists::runs(client, route, limit, output).await).await
        }
        Command::Partitions { of, state } => {
            with_existing(data, async |client| lists::partitions(client, of, state, output).await).await
        }
        Command::Versions(of) => with_existing(data, async |client| lists::versions(client, of, output).await).await,
        Command::Rows(args) => with_existing(data, async |client| rows::rows(client, args, output).await).await,
        Command::Queue(QueueCommand::List { route, keys, partition }) => {
            with_existing(data, async |client| lists::queue(client, route, &keys, partition, output).await).await
        }
    }
}

/// A mistyped `--data`, or a call from the wrong directory, must not leave an empty data folder.
async fn with_existing(data: &Path, calls: impl AsyncFnOnce(&Client) -> Result<Exit>) -> Result<Exit> {
    if !data.exists() {
        return Err(Failure::wrong_call(format!(
            "there is no data folder `{}`; run `erpsync apply --activate` first, or name another with --data",
            data.display()
        )));
    }
    with_folder(data, calls).await
}
