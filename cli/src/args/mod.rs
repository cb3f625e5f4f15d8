//! The commands and flags. The doc comments on them are the help text.

mod access;
mod delivery;
mod demo;
mod inbox;
mod init;
mod rows;
mod run;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use erpsync_engine::PartitionState;
use erpsync_systems::SYSTEMS;
use serde::de::DeserializeOwned;

pub(crate) use self::access::{NewTokenArgs, SecretCommand, TokenCommand};
pub(crate) use self::delivery::{FixArgs, LinkCommand, QueueCommand, RecordArgs, ResolveArgs, Selection, SyncArgs};
pub(crate) use self::demo::DemoName;
pub(crate) use self::inbox::{LoopArgs, PushArgs, WebhooksCommand};
pub(crate) use self::init::InitArgs;
pub(crate) use self::rows::{RowFormat, RowsArgs};
pub(crate) use self::run::{DeliveryArgs, RunArgs, VerifyArgs};

const DEFAULT_FILE: &str = "erpsync.yaml";
const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

const EXIT_STATUSES: &str = "\
Exit status:
  0  done
  1  a partition failed or is still waiting
  2  wrong call or configuration
  3  done, but deletes are held, entries are left in the queue, or the target differs";

/// Keeps ERP systems, shops and reporting databases in step.
#[derive(Parser)]
#[command(name = "erpsync", version, after_help = EXIT_STATUSES)]
pub(crate) struct Cli {
    /// The folder that holds versions, the queue and secrets [default: .erpsync]
    #[arg(long, global = true, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// Work on the deployment at this address instead, with the token in ERPSYNC_TOKEN
    #[arg(long, global = true, value_name = "URL")]
    pub url: Option<String>,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Sync a sandbox ERP to a sandbox shop, change things, and show what happens
    Demo {
        /// One of the examples, against simulated systems
        name: Option<DemoName>,
        /// Open the web console on it until stopped. Without NAME, on data that keeps changing
        #[arg(long)]
        serve: bool,
        /// Port 0 takes any free one
        #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS, requires = "serve")]
        listen: String,
    },
    /// Write a configuration to start from, or one for an OData service
    Init(Box<InitArgs>),
    /// Print the configuration's JSON Schema, for editors
    Schema,
    /// Print a script with which a shell completes commands and flags
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Check a configuration
    Check {
        #[arg(default_value = DEFAULT_FILE)]
        file: PathBuf,
        /// Also try each connection
        #[arg(long)]
        connect: bool,
    },
    /// Save a configuration as the draft
    Apply {
        #[arg(default_value = DEFAULT_FILE)]
        file: PathBuf,
        /// Make it the active configuration at once
        #[arg(long)]
        activate: bool,
    },
    /// Show what the draft would change and send; only --connect asks any system
    Plan {
        /// Count only this route's records
        route: Option<String>,
        /// Also read the targets, and show which records match, would be overwritten, are new, or are only there
        #[arg(long)]
        connect: bool,
    },
    /// Make the draft the active configuration
    Activate,
    /// Go back to the configuration that was active before
    Rollback,
    /// Let a route's triggers start runs, and process what it has collected
    Resume { route: String },
    /// Keep a route from running by itself
    Pause { route: String },
    /// Read routes into versions, deliver the changes, and wait for the end
    Run(RunArgs),
    /// Apply the active mapping to delivered records, without reading the source
    Remap(DeliveryArgs),
    /// Read a route's target, and compare it field by field with the mapped rows
    Verify(VerifyArgs),
    /// Push JSON records to a route, and wait for its run unless it is paused
    Push(PushArgs),
    /// Stop a run
    Cancel { run: String },
    /// Show all routes at a glance
    Status,
    /// List runs, newest first
    Runs {
        route: Option<String>,
        /// How many to list
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// Show the state of each company of a route
    Partitions {
        #[command(flatten)]
        of: RouteArgs,
        /// Only those in this state
        #[arg(long, ignore_case = true)]
        #[arg(value_parser = one_of::<PartitionState>(&["new", "ready", "running", "waiting", "failed"]))]
        state: Option<PartitionState>,
    },
    /// List a route's versions
    Versions(RouteArgs),
    /// Write a version's rows as JSON lines, CSV or Parquet
    Rows(RowsArgs),
    /// Inspect and fix records that wait for their target
    #[command(subcommand)]
    Queue(QueueCommand),
    /// Show one record's history: versions, payload, link, attempts and errors
    Trace(RecordArgs),
    /// Say by hand which record of the target a row is
    #[command(subcommand)]
    Link(LinkCommand),
    /// Inspect webhook loops, subscribe to events, or assume that loops are live
    #[command(subcommand)]
    Webhooks(WebhooksCommand),
    /// Show the rows that differ between two versions
    Diff {
        #[command(flatten)]
        of: RouteArgs,
        from: u64,
        to: u64,
    },
    /// Remove the versions, files and runs that have expired; `serve` and `run` do so by themselves
    CleanUp,
    /// List the routes that have left the configuration, and still hold data
    Removed,
    /// Remove all data of a route that has left the configuration, for good; its target is left as it is
    Purge { route: String },
    /// List who activated, switched, started, skipped or approved what, newest first
    Audit {
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
    },
    /// Keep credentials out of the configuration
    #[command(subcommand)]
    Secret(SecretCommand),
    #[command(about = format!("Give erpsync your consent to use {}", SYSTEMS.titles(|it| it.needs_consent)))]
    Connect {
        connection: String,
        /// Finish with the address that your browser was sent to, where no `erpsync serve` answers there
        #[arg(long, value_name = "URL")]
        redirected_to: Option<String>,
        /// Print the address to open, and end
        #[arg(long, conflicts_with = "redirected_to")]
        no_wait: bool,
    },
    /// Say who may use the API
    #[command(subcommand)]
    Token(TokenCommand),
    /// Run schedules, webhooks, workers and the API until stopped
    Serve {
        /// Port 0 takes any free one
        #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
        listen: String,
    },
}

#[derive(Args)]
pub(crate) struct RouteArgs {
    pub route: String,
    /// Only this company
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
}

/// Parses one of `words`, which are an enum's variants as JSON writes them.
fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    words: &[&'static str],
) -> impl TypedValueParser<Value = T> + use<T> {
    PossibleValuesParser::new(words).try_map(|word| serde_json::from_value(word.to_lowercase().into()))
}
