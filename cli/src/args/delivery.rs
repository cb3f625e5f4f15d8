//! The arguments of `queue`, `trace` and `link`.

use std::num::NonZeroUsize;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use erpsync_core::config::Side;
use erpsync_engine::EntryStatus;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::one_of;

#[derive(Subcommand)]
pub(crate) enum QueueCommand {
    /// List entries, with similar errors on one line
    List {
        #[command(flatten)]
        of: Selection,
        /// A line for each entry
        #[arg(long)]
        each: bool,
        /// How many entries of each route to take [default: 1000; with --json, all]
        #[arg(long, value_name = "N")]
        limit: Option<NonZeroUsize>,
    },
    /// Show entries with their source row, their payload and the target's answer
    Show {
        #[command(flatten)]
        of: Selection,
        /// How many entries of each route to show [default: 5; with keys or --json, all]
        #[arg(long, value_name = "N")]
        limit: Option<NonZeroUsize>,
    },
    /// Make one delivery pass, and wait for its end
    Sync(SyncArgs),
    /// Give entries fresh attempts, and deliver
    Retry(FixArgs),
    /// Take entries out of the queue until their rows change
    Skip(FixArgs),
    /// Let one side win a conflict of a two-way pair, and deliver
    Resolve(ResolveArgs),
}

/// Selects the entries that meet every condition given.
#[derive(Args, Clone)]
pub(crate) struct Selection {
    pub route: Option<String>,
    /// Only these records
    #[arg(value_name = "KEY")]
    pub keys: Vec<String>,
    /// Only the routes of this lane: a route's `lane`, or else its target connection
    #[arg(long, value_name = "NAME")]
    pub lane: Option<String>,
    /// Only this company
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
    /// Only this status; `skip`, `unreleased` and `kept` take the records that have left the queue in that way
    #[arg(long, value_parser = status)]
    pub status: Option<EntryStatus>,
    /// Only those that are no longer tried
    #[arg(long)]
    pub parked: bool,
    /// Only those with this text in their error, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub error: Option<String>,
}

fn status(text: &str) -> Result<EntryStatus, String> {
    EntryStatus::deserialize(StrDeserializer::<Error>::new(&text.to_lowercase()))
        .map_err(|error| error.to_string().replace("unknown variant", "there is no status"))
}

#[derive(Args)]
pub(crate) struct FixArgs {
    #[command(flatten)]
    pub of: Selection,
    /// Every entry, of the route if one is named
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub(crate) struct ResolveArgs {
    pub route: String,
    #[arg(value_name = "KEY", required_unless_present = "all")]
    pub keys: Vec<String>,
    /// The side whose values win, as this route sees it
    #[arg(long, value_name = "SIDE", ignore_case = true, value_parser = one_of::<Side>(&["source", "target"]))]
    pub take: Side,
    /// Every conflict of the route
    #[arg(long, conflicts_with = "keys")]
    pub all: bool,
    /// Only this company
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
}

#[derive(Args)]
pub(crate) struct SyncArgs {
    pub route: Option<String>,
    /// Accepted only so that the error can point to `queue retry`.
    #[arg(hide = true)]
    pub keys: Vec<String>,
    /// Only the routes of this lane: a route's `lane`, or else its target connection
    #[arg(long, value_name = "NAME")]
    pub lane: Option<String>,
    /// Only this company
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
    /// Read the routes' changes first
    #[arg(long)]
    pub detect: bool,
}

#[derive(Args)]
pub(crate) struct RecordArgs {
    pub route: String,
    pub key: String,
    /// The company, if the route has several
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum LinkCommand {
    /// Say that the target has the record under this id, and deliver
    Set {
        #[command(flatten)]
        record: RecordArgs,
        id: String,
        /// Keep an id of digits as text, where payloads would get it as a number
        #[arg(long)]
        text: bool,
    },
    /// Say that the target does not have the record, and deliver
    Clear(RecordArgs),
    /// Say that a target with another address is the same system, so that its links are kept
    Keep {
        route: String,
        /// The removed route whose links it takes over
        #[arg(long, value_name = "OLD_ROUTE")]
        from: Option<String>,
        /// Only this company
        #[arg(long, value_name = "P")]
        partition: Option<String>,
    },
    /// Say that the target is another system, so that every record is sent to it as a new one
    Reset {
        route: String,
        /// Also where the address has not changed, as for a shop that was emptied
        #[arg(long)]
        force: bool,
        /// Only this company
        #[arg(long, value_name = "P")]
        partition: Option<String>,
    },
}
