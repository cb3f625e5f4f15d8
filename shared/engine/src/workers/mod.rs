//! The workers: one module for each kind of job, and below them the logic that several share.
//!
//! A `run` requests a `read` of each partition, which publishes a version and queues entries, which `deliver` sends.
//! `verify` compares a version with its target, `events` sorts webhooks into inboxes, `upkeep` keeps tokens and
//! subscriptions alive, and `retention` cleans up. These seven never import each other: they talk through stored
//! records and job requests.

pub(crate) mod activation;
pub(crate) mod approach;
pub(crate) mod brake;
pub(crate) mod deliver;
pub(crate) mod events;
pub(crate) mod join;
pub(crate) mod pager;
pub(crate) mod planning;
pub(crate) mod queue_depth;
pub(crate) mod read;
pub(crate) mod retention;
pub(crate) mod run;
pub(crate) mod target;
pub(crate) mod upkeep;
pub(crate) mod verify;
pub(crate) mod waking;
