#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod delivery;
mod differences;
mod dispatch;
mod expressions;
mod feeds;
mod files;
mod listing;
mod mappings;
mod pairs;
mod problems;
mod properties;
mod related;
mod schedules;
mod support;
mod trickle;
mod triggers;
mod urls;
mod verification;

use support::{check, json};

const SYSTEMS: erpsync_config::Systems = erpsync_config::Systems::GENERIC;
