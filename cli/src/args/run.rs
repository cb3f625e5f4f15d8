//! The flags of `run`, `remap` and `verify`.

use clap::Args;
use erpsync_core::config::Approach;
use erpsync_core::job::RunType;
use serde::Serialize;

use super::one_of;

/// What `run` and `remap` have in common.
#[derive(Args, Default, Serialize)]
pub(crate) struct DeliveryArgs {
    #[arg(value_name = "ROUTE", required_unless_present_any = ["all", "lane"])]
    pub routes: Vec<String>,
    /// Every route
    #[arg(long, conflicts_with = "routes")]
    pub all: bool,
    /// The routes of this lane: a route's `lane`, or else its target connection
    #[arg(long, value_name = "NAME")]
    pub lane: Option<String>,
    /// Only this company
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
    /// Send every record, also those that the target should have already
    #[arg(long)]
    pub resend: bool,
    /// Take every record as delivered, and write nothing to the target
    #[arg(long, conflicts_with = "resend")]
    pub baseline: bool,
    /// Only queue the changes
    #[arg(long)]
    pub no_deliver: bool,
    /// Let through what `max_deletes` holds or, if nothing is held, would hold
    #[arg(long)]
    pub allow_deletes: bool,
}

/// Serializes to the API's options for a run.
#[derive(Args, Default, Serialize)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    #[serde(flatten)]
    pub delivery: DeliveryArgs,
    /// A full run reads everything, and so finds deletes; a drain fetches from the route's queue
    #[arg(long = "type", value_name = "TYPE", default_value = "incremental", ignore_case = true)]
    #[arg(value_parser = one_of::<RunType>(&["incremental", "full", "drain"]))]
    #[serde(rename = "type")]
    pub run_type: RunType,
    /// How an incremental run reads, instead of the route's own approach
    #[arg(long, ignore_case = true, value_parser = one_of::<Approach>(&["trickle", "incremental", "copy"]))]
    pub approach: Option<Approach>,
    /// Read only this record; may be repeated
    #[arg(long = "key", value_name = "K")]
    pub keys: Vec<String>,
    /// Only the companies that have failed, or are waiting
    #[arg(long)]
    pub failed: bool,
    /// The most items that a drain fetches for each company [default: 100000]
    #[arg(long, value_name = "N")]
    pub max_items: Option<u64>,
}

/// Serializes to the API's options for a run, apart from its action and mode.
#[derive(Args, Serialize)]
pub(crate) struct VerifyArgs {
    #[arg(value_name = "ROUTE", required_unless_present_any = ["all", "lane"])]
    pub routes: Vec<String>,
    /// Every route that has a target
    #[arg(long, conflicts_with = "routes")]
    pub all: bool,
    /// The routes of this lane: a route's `lane`, or else its target connection
    #[arg(long, value_name = "NAME")]
    pub lane: Option<String>,
    /// Only this company
    #[arg(long, value_name = "P")]
    pub partition: Option<String>,
    /// Only this record; may be repeated
    #[arg(long = "key", value_name = "K")]
    pub keys: Vec<String>,
    /// Send again what differs or is missing; nothing is deleted
    #[arg(long)]
    #[serde(skip)]
    pub repair: bool,
}
