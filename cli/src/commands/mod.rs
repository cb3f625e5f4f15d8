mod audit;
mod configure;
mod connect;
mod control;
mod demo;
mod diff;
mod editing;
mod follow;
mod init;
mod lists;
mod mend;
mod plan;
mod push;
mod queue;
mod results;
mod retention;
mod rows;
mod run;
mod serve;
mod subscribe;
mod tokens;
mod trace;
mod unapplied;
mod webhooks;

use crate::args::{Cli, Command, QueueCommand, SecretCommand, TokenCommand, WebhooksCommand};
use crate::failure::{Exit, Result};
use crate::installation::Installation;
use crate::output::Output;

pub(crate) async fn execute(cli: Cli, output: &mut Output) -> Result<Exit> {
    let at = Installation::new(cli.data, cli.url)?;
    match cli.command {
        Command::Demo { name, serve, listen } => {
            at.folder("demo")?;
            demo::demo(name, serve.then_some(listen.as_str()), output).await
        }
        Command::Init(args) => init::init(&args, &at, output).await,
        Command::Schema => editing::schema(output),
        Command::Completions { shell } => editing::completions(shell, output),
        Command::Check { file, connect } => configure::check(&file, connect, &at, output).await,
        Command::Apply { file, activate } => configure::apply(&file, activate, &at, output).await,
        Command::Secret(SecretCommand::Set { name }) => configure::set_secret(&name, &at, output).await,
        Command::Plan { route } => at.open_existing(async |api| plan::plan(api, route, output).await).await,
        Command::Activate => at.open_existing(async |api| configure::activate(api, output).await).await,
        Command::Rollback => at.open_existing(async |api| configure::rollback(api, output).await).await,
        Command::Resume { route } => at.open_existing(async |api| control::resume(api, &route, output).await).await,
        Command::Pause { route } => at.open_existing(async |api| control::pause(api, &route, output).await).await,
        Command::Cancel { run } => at.open_existing(async |api| control::cancel(api, &run, output).await).await,
        Command::Run(args) => at.open_existing(async |api| run::run(api, &args, output).await).await,
        Command::Remap(args) => at.open_existing(async |api| run::remap(api, &args, output).await).await,
        Command::Push(args) => at.open_existing(async |api| push::push(api, &args, output).await).await,
        Command::Webhooks(command) => {
            at.open_existing(async |api| match command {
                WebhooksCommand::List(of) => webhooks::list(api, &of, output).await,
                WebhooksCommand::Subscribe(of) => subscribe::subscribe(api, &of, output).await,
                WebhooksCommand::AssumeLive(of) => webhooks::assume_live(api, &of, output).await,
            })
            .await
        }
        Command::Connect { connection, redirected_to, no_wait } => {
            at.open_existing(async |api| connect::connect(api, &connection, redirected_to, no_wait, output).await).await
        }
        Command::Audit { limit } => at.open_existing(async |api| audit::audit(api, limit, output).await).await,
        Command::Diff { of, from, to } => {
            at.open_existing(async |api| diff::diff(api, &of, from, to, output).await).await
        }
        Command::CleanUp => at.open_existing(async |api| retention::clean_up(api, output).await).await,
        Command::Removed => at.open_existing(async |api| retention::removed(api, output).await).await,
        Command::Purge { route } => at.open_existing(async |api| retention::purge(api, &route, output).await).await,
        Command::Status => at.open_existing(async |api| lists::status(api, output).await).await,
        Command::Runs { route, limit } => {
            at.open_existing(async |api| lists::runs(api, route, limit, output).await).await
        }
        Command::Partitions { of, state } => {
            at.open_existing(async |api| lists::partitions(api, of, state, output).await).await
        }
        Command::Versions(of) => at.open_existing(async |api| lists::versions(api, of, output).await).await,
        Command::Rows(args) => at.open_existing(async |api| rows::rows(api, args, output).await).await,
        Command::Queue(command) => {
            at.open_existing(async |api| match command {
                QueueCommand::List { of, each, limit } => queue::list(api, &of, each, limit, output).await,
                QueueCommand::Show { of, limit } => queue::show(api, &of, limit, output).await,
                QueueCommand::Sync(args) => mend::sync(api, args, output).await,
                QueueCommand::Retry(args) => mend::retry(api, &args, output).await,
                QueueCommand::Skip(args) => mend::skip(api, &args, output).await,
            })
            .await
        }
        Command::Trace(record) => at.open_existing(async |api| trace::trace(api, &record, output).await).await,
        Command::Link(command) => at.open_existing(async |api| mend::link(api, command, output).await).await,
        Command::Token(TokenCommand::Create(args)) => {
            at.open(async |api| tokens::create(api, &args, output).await).await
        }
        Command::Token(TokenCommand::List) => at.open_existing(async |api| tokens::list(api, output).await).await,
        Command::Token(TokenCommand::Revoke { name }) => {
            at.open_existing(async |api| tokens::revoke(api, &name, output).await).await
        }
        Command::Serve { listen } => serve::serve(&listen, at.folder("serve")?, output).await,
    }
}
