//! The arguments of `push` and `webhooks`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use erpsync_systems::SYSTEMS;

#[derive(Args)]
pub(crate) struct PushArgs {
    pub route: String,
    /// One object, an array, or JSON lines [default: standard input]
    pub file: Option<PathBuf>,
    /// The company, if the route has several
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
    /// Delete these records, of which the key fields are enough
    #[arg(long)]
    pub delete: bool,
}

#[derive(Subcommand)]
pub(crate) enum WebhooksCommand {
    /// Show where events come in, and whether each company's loop is proven
    List(LoopArgs),
    #[command(about = format!("Register with {}; it is safe to repeat", SYSTEMS.titles(|it| it.subscriptions.is_some())))]
    Subscribe(LoopArgs),
    /// Declare that events announce every change, so that runs may trickle
    AssumeLive(LoopArgs),
}

#[derive(Args)]
pub(crate) struct LoopArgs {
    /// By default, every route that collects events
    pub route: Option<String>,
    /// Only this company
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
}
