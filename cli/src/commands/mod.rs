//! The commands. Each calls the API through a `Client`, and prints the reply as text or as JSON.

mod access;
mod configure;
mod connect;
mod control;
mod demo;
mod editor_support;
mod findings;
mod fix;
mod follow;
mod init;
mod lists;
mod plan;
mod preview;
mod push;
mod queue;
mod results;
mod retention;
mod rows;
mod run;
mod serve;
mod trace;
mod verify;
mod webhooks;

use futures::FutureExt;

use crate::args::{Cli, Command, QueueCommand, SecretCommand, TokenCommand, WebhooksCommand};
use crate::failure::{Exit, Result};
use crate::installation::Installation;
use crate::output::Output;

pub(crate) async fn execute(cli: Cli, output: &mut Output) -> Result<Exit> {
    let at = Installation::new(cli.data, cli.url)?;
    // Runs a command that needs the API of an installation that exists already.
    macro_rules! with_api {
        ($command:path $(, $argument:expr)*) => {
            at.existing()?.open(async |api| $command(api, $($argument,)* output).await).await
        };
    }
    match cli.command {
        Command::Demo { name, serve, listen } => {
            at.folder("demo")?;
            demo::demo(name, serve.then_some(listen.as_str()), output).boxed_local().await
        }
        Command::Init(args) => init::init(&args, &at, output).boxed_local().await,
        Command::Schema => editor_support::schema(output),
        Command::Completions { shell } => editor_support::completions(shell, output),
        Command::Check { file, connect } => configure::check(&file, connect, &at, output).await,
        Command::Apply { file, activate } => configure::apply(&file, activate, &at, output).await,
        Command::Secret(SecretCommand::Set { name }) => configure::set_secret(&name, &at, output).await,
        Command::Plan { route, connect } => with_api!(plan::plan, route, connect),
        Command::Activate => with_api!(configure::activate),
        Command::Rollback => with_api!(configure::rollback),
        Command::Resume { route } => with_api!(control::resume, &route),
        Command::Pause { route } => with_api!(control::pause, &route),
        Command::Cancel { run } => with_api!(control::cancel, &run),
        Command::Run(args) => with_api!(run::run, &args),
        Command::Remap(args) => with_api!(run::remap, &args),
        Command::Verify(args) => with_api!(verify::verify, &args),
        Command::Push(args) => with_api!(push::push, &args),
        Command::Webhooks(WebhooksCommand::List(of)) => with_api!(webhooks::list, &of),
        Command::Webhooks(WebhooksCommand::Subscribe(of)) => with_api!(webhooks::subscribe, &of),
        Command::Webhooks(WebhooksCommand::AssumeLive(of)) => with_api!(webhooks::assume_live, &of),
        Command::Connect { connection, redirected_to, no_wait } => {
            with_api!(connect::connect, &connection, redirected_to, no_wait)
        }
        Command::Audit { limit } => with_api!(access::audit, limit),
        Command::Diff { of, from, to } => with_api!(lists::diff, &of, from, to),
        Command::CleanUp => with_api!(retention::clean_up),
        Command::Removed => with_api!(retention::removed),
        Command::Purge { route } => with_api!(retention::purge, &route),
        Command::Status => with_api!(lists::status),
        Command::Runs { route, limit } => with_api!(lists::runs, route, limit),
        Command::Partitions { of, state } => with_api!(lists::partitions, of, state),
        Command::Versions(of) => with_api!(lists::versions, of),
        Command::Rows(args) => with_api!(rows::rows, args),
        Command::Queue(QueueCommand::List { of, each, limit }) => with_api!(queue::list, &of, each, limit),
        Command::Queue(QueueCommand::Show { of, limit }) => with_api!(queue::show, &of, limit),
        Command::Queue(QueueCommand::Sync(args)) => with_api!(fix::sync, args),
        Command::Queue(QueueCommand::Retry(args)) => with_api!(fix::retry, &args),
        Command::Queue(QueueCommand::Skip(args)) => with_api!(fix::skip, &args),
        Command::Queue(QueueCommand::Resolve(args)) => with_api!(fix::resolve, args),
        Command::Trace(record) => with_api!(trace::trace, &record),
        Command::Link(command) => with_api!(fix::link, command),
        Command::Token(TokenCommand::Create(args)) => {
            at.open(async |api| access::create_token(api, &args, output).await).await
        }
        Command::Token(TokenCommand::List) => with_api!(access::tokens),
        Command::Token(TokenCommand::Revoke { name }) => with_api!(access::revoke_token, &name),
        Command::Serve { listen } => serve::serve(&listen, at.folder("serve")?, output).boxed_local().await,
    }
}
